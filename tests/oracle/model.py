"""Serves a plan as the Messages API would, and notes what it was sent and what it served."""

import json
import re
import threading
import time
from collections import Counter

from hookspan.testing import HttpError, ServerToolCall, Text, Thinking, ToolCall
from hookspan.testing import _wire as wire
from hookspan.testing._server import LoopbackServer
from hookspan.testing._server import Response as HttpResponse
from oracle.cache import PromptCache
from oracle.plan import CONTEXT_TOKENS, PRICED_USAGE, PlannedCall, PlannedReply
from oracle.scenario import Response
from oracle.witnesses import Exchange, Heard, heard_in

LAST_ANSWER = PlannedReply(Response(text=True), calls=[])
RETRY_AT_ONCE = {"retry-after-ms": "1", "retry-after": "0"}
RETRIED = {"overloaded": HttpError(529, headers=RETRY_AT_ONCE), "rate limited": HttpError(429, headers=RETRY_AT_ONCE)}
STOP_REASONS = ("max_tokens", "stop_sequence", "refusal", "pause_turn")
ASKS_FOR_A_SUMMARY = re.compile(r"create a detailed summary of", re.IGNORECASE)


class Model:
    """`exchanges` has each request that was answered for good, in order of arrival."""

    def __init__(self, plan):
        self.exchanges = []
        self._plan = plan
        self._cache = PromptCache(plan)
        self._lock = threading.Lock()
        self._replies_given = Counter()
        self._refused = set()
        self._bad_requests = []
        self._server = LoopbackServer(self._respond)
        self.url = self._server.url
        self.close = self._server.close

    def _respond(self, request):
        if "count_tokens" in request.path:
            return HttpResponse([b'{"input_tokens": 100}'])
        if not request.path.startswith("/v1/messages"):
            return wire.refusal(HttpError(404))
        arrived = time.time_ns()
        body = json.loads(request.body)
        heard = heard_in(body["messages"])
        with self._lock:
            exchange = Exchange(
                number=len(self.exchanges),
                purpose=_purpose_of(body),
                mark=_latest_mark(heard),
                agent_id=request.headers.get("x-claude-code-agent-id"),
                arrived=arrived,
                heard=heard,
            )
            if exchange.purpose == "compaction" and "in vain" in json.dumps(body["messages"][-1]):
                return wire.refusal(HttpError(400))
            reply = self._next_reply(exchange)
            if isinstance(reply, HttpError):
                return wire.refusal(reply)
            self.exchanges.append(exchange)
        if reply.response.trouble == "bad request":
            exchange.status = 400
            exchange.ended = time.time_ns()
            return wire.refusal(HttpError(400))
        message = self._message(exchange, reply, body)
        if body.get("stream"):
            return wire.streamed(self._stream(exchange, reply.response, message))
        exchange.served = [(part, time.time_ns()) for part in message["content"]]
        exchange.ended = time.time_ns()
        return HttpResponse([json.dumps(message).encode()])

    def _next_reply(self, exchange):
        """A passing error comes once, and the same reply follows it."""
        if _gist_of(exchange) in self._bad_requests:  # The CLI tries again, each time with fewer features.
            return HttpError(400)
        replies = self._plan.replies.get(exchange.mark, [])
        place = exchange.mark, self._replies_given[exchange.mark]
        if exchange.purpose != "chat":
            return LAST_ANSWER
        if place[1] >= len(replies):
            return self._last_answer(exchange)
        reply = replies[place[1]]
        if reply.response.trouble in RETRIED and place not in self._refused:
            self._refused.add(place)
            return RETRIED[reply.response.trouble]
        if reply.response.trouble == "bad request":
            self._bad_requests.append(_gist_of(exchange))
        self._replies_given[exchange.mark] += 1
        return reply

    def _last_answer(self, exchange):
        """A structured answer is a call, after which the CLI asks the model nothing more."""
        if (
            self._plan.scenario.option != "structured output"
            or exchange.agent_id
            or exchange.mark in self._plan.launchers
        ):
            return LAST_ANSWER
        call = PlannedCall(f"answer_{exchange.number}", "StructuredOutput", {"is_done": True})
        return PlannedReply(Response(), calls=[call])

    def _message(self, exchange, reply, body):
        response = reply.response
        gateway = self._plan.scenario.gateway
        content = self._content(exchange, reply)
        exchange.id = "msg_gateway" if gateway == "one message id" else f"msg_{exchange.number}"
        exchange.stop_reason = _stop_reason(reply)
        if self._plan.scenario.counts == "made up":
            counts = _counts(exchange.number, response)
        else:
            with self._lock:
                counts = self._cache.counts(exchange, body, response, content)
        exchange.usage = wire.usage_of(counts, content) | PRICED_USAGE.get(response.pricing, {})
        message = {
            "id": exchange.id,
            "type": "message",
            "role": "assistant",
            "model": "gateway-model" if gateway == "renames the model" else body["model"],
            "content": content,
            "stop_reason": exchange.stop_reason,
            "stop_sequence": None,
            "usage": exchange.usage,
        }
        if exchange.stated_reason:
            reason = {"type": exchange.stated_reason, "cache_missed_input_tokens": exchange.lost}
            message["diagnostics"] = {"cache_miss_reason": reason}
        return message

    def _content(self, exchange, reply):
        response = reply.response
        if exchange.purpose == "compaction":  # The conversation is still known by its marks, and goes on from the last.
            topics = " ".join(f"<<summary of {mark}>>" for mark in _marks(exchange.heard) or [exchange.topic])
            return wire.content_of(Text(f"<summary>The work so far: {topics}</summary>"), "")
        if exchange.purpose == "side call" and self._plan.scenario.option == "broken prompt hook":
            return wire.content_of(Text("I cannot say."), "")
        if exchange.purpose == "side call":  # Such as that of a prompt hook.
            return wire.content_of(Text('{"ok": true, "reason": "It is."}'), "")
        blocks = []
        if response.thinks:
            blocks.append(Thinking("Hm."))
        if response.text:
            blocks.append(Text(f"Here is <<answer {exchange.number}>>"))
        if response.searches:
            blocks.append(ServerToolCall("web_search", {"query": "news"}, result=[]))
        calls = [ToolCall(call.name, _with_agent_ids(call.input, exchange.heard), call.id) for call in reply.calls]
        blocks += calls[:1]
        if response.comments:
            blocks.append(Text(f"And <<answer {exchange.number} goes on>>"))
        blocks += calls[1:]
        return [part for block in blocks for part in wire.content_of(block, f"toolu_{exchange.number}")]

    def _stream(self, exchange, response, message):
        is_late = self._plan.scenario.gateway == "late usage"
        opening = {"content": [], "stop_reason": None, "usage": wire.opening_usage(message["usage"], is_late)}
        yield {"type": "message_start", "message": message | opening}
        content = message["content"]
        for index, part in enumerate(content):
            time.sleep(response.pause)
            if response.trouble == "cut" and index == len(content) - 1:
                exchange.was_cut = True
                exchange.ended = time.time_ns()
                return
            exchange.served.append((part, time.time_ns()))
            yield from wire.events_of(part, index)
        exchange.ended = time.time_ns()
        yield {"type": "message_delta", "delta": {"stop_reason": message["stop_reason"]}, "usage": message["usage"]}
        yield {"type": "message_stop"}


def _purpose_of(body):
    if ASKS_FOR_A_SUMMARY.search(json.dumps(body["messages"][-2:])):
        return "compaction"
    return "chat" if body.get("tools") else "side call"


def _gist_of(exchange):
    return exchange.agent_id, {(each.kind, each.name) for each in exchange.heard}


def _marks(heard: list[Heard]):
    return [each.name for each in heard if each.kind in ("prompt", "task", "summary")]


def _latest_mark(heard):
    marks = _marks(heard)
    return marks[-1] if marks else ""


def _stop_reason(reply):
    if reply.response.trouble in STOP_REASONS:
        return reply.response.trouble
    return "tool_use" if reply.calls else "end_turn"


def _counts(number, response):
    """No two responses have the same counts, so one that is on the wrong span shows."""
    fresh = CONTEXT_TOKENS.get(response.pricing, 100)
    return {
        "input_tokens": fresh + 7 * number,
        "output_tokens": 40 + 3 * number,
        "cache_read_input_tokens": 1000 + 11 * number,
        "cache_creation_input_tokens": 200 + 5 * number,
    }


def _with_agent_ids(tool_input, heard):
    wanted = re.fullmatch(r"@AGENT OF (\w+)@", str(tool_input.get("to")))
    if wanted is None:
        return tool_input
    results = "".join(each.text for each in heard if each.kind == "result" and each.name == wanted[1])
    told = re.search(r"agentId: (\w+)", results)
    return tool_input | {"to": told[1] if told else "nobody"}
