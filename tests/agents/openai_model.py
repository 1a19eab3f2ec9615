"""The scripted model, in OpenAI's two dialects: Responses (Codex) and chat completions (Copilot, opencode)."""

import json
import zlib

from hookspan.testing import HttpError, Reply, ScriptedModel, Served, Text, ToolCall
from hookspan.testing._server import Response
from hookspan.testing._wire import counts_for, refusal


class AnyModel(ScriptedModel):
    """`served` counts as the Messages API does, whatever the dialect. Calls with no tools, as for a title, are not."""

    def _respond(self, request):
        if request.path.startswith("/v1/messages"):
            return super()._respond(request)
        body = json.loads(request.body)
        self.requests.append(body)
        marker, index = self._position(_conversation(body)) if body.get("tools") else ("", 0)
        step = (*self.script.get(marker, ())[index:], "Done.")[0]
        if isinstance(step, HttpError):
            return refusal(step)
        reply = step if isinstance(step, Reply) else Reply(step)
        self._closing.wait(reply.delay)
        name = f"{zlib.crc32(marker.encode()):08x}_{index}"
        calls = {b.id or f"call_{name}_{n}": b for n, b in enumerate(reply.blocks) if isinstance(b, ToolCall)}
        usage = counts_for(name, {}) | {"cache_creation_input_tokens": 0}
        served = Served(f"resp_{name}", marker, index, body["model"], usage, tuple(calls))
        if body.get("tools"):
            self.served.append(served)
        text = "".join(block.text for block in reply.blocks if isinstance(block, Text))
        if "input" not in body and not body.get("stream"):
            choice = {"index": 0, "message": _message(text, calls), "finish_reason": "tool_calls" if calls else "stop"}
            whole = {"id": served.id, "model": served.model, "choices": [choice], "usage": _counts(served, "prompt")}
            return Response([json.dumps(whole).encode()])
        events = (_responses if "input" in body else _completions)(served, text, calls)
        lines = [f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode() for event in events]
        return Response(lines, content_type="text/event-stream")


def _conversation(body):
    messages = []
    for item in body.get("input") or body["messages"]:
        is_reply = item.get("role") == "assistant" or item.get("type") in ("function_call", "custom_tool_call")
        if not (is_reply and messages and messages[-1]["role"] == "assistant"):
            role = "assistant" if is_reply else item.get("role", "tool")
            messages.append({"role": role, "content": json.dumps(item.get("content"), ensure_ascii=False)})
    return messages


def _counts(served, word):
    cached, output = served.usage["cache_read_input_tokens"], served.usage["output_tokens"]
    total = served.usage["input_tokens"] + cached
    return {
        f"{word}_tokens": total,
        f"{word}_tokens_details": {"cached_tokens": cached},
        "completion_tokens" if word == "prompt" else "output_tokens": output,
        "total_tokens": total + output,
    }


def _responses(served, text, calls):
    said = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
    items = [said | {"id": f"msg_{served.id}"}] if text else []
    for id_, call in calls.items():
        namespace, _, name = call.name.rpartition(".")
        item = {"call_id": id_, "name": name} | ({"namespace": namespace} if namespace else {})
        if call.name == "apply_patch":
            items.append(item | {"type": "custom_tool_call", "input": call.input["patch"]})
        else:
            items.append(item | {"type": "function_call", "arguments": json.dumps(call.input)})
    yield {"type": "response.created", "response": {"id": served.id}}
    yield from ({"type": "response.output_item.done", "item": item} for item in items)
    yield {"type": "response.completed", "response": {"id": served.id, "usage": _counts(served, "input")}}


def _message(text, calls):
    listed = [
        {"index": n, "id": id_, "type": "function", "function": {"name": c.name, "arguments": json.dumps(c.input)}}
        for n, (id_, c) in enumerate(calls.items())
    ]
    return {"role": "assistant", "content": text or None} | ({"tool_calls": listed} if calls else {})


def _completions(served, text, calls):
    chunk = {"id": served.id, "object": "chat.completion.chunk", "created": 1, "model": served.model}
    yield chunk | {"choices": [{"index": 0, "delta": _message(text, calls), "finish_reason": None}]}
    last = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if calls else "stop"}
    yield chunk | {"choices": [last], "usage": _counts(served, "prompt")}
    yield "[DONE]"
