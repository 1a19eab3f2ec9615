"""A stand-in for the Messages API that plays a script."""

from __future__ import annotations

import json
import re
import threading
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from . import _wire as wire
from ._script import HttpError, Reply, Script, Step, Thinking
from ._server import LoopbackServer, Request, Response

_REMINDER = re.compile(r"<system-reminder>.*?</system-reminder>", re.DOTALL)
_UNSCRIPTED = Reply("Done.")


@dataclass(frozen=True)
class Served:
    """A response that was sent whole. `usage` is in the API's terms: its input count leaves the cache out."""

    id: str
    marker: str
    step: int
    model: str
    usage: Mapping[str, int]
    tool_call_ids: tuple[str, ...]


class ScriptedModel:
    """Serves `script` on loopback while it is open as a context manager.

    A script maps a marker to the replies that follow a prompt holding that marker. The reply is chosen by how many
    the conversation has had since, so subagents may call in any order. Where the script is silent, the model says
    "Done.". A list is the replies of a whole conversation.
    """

    def __init__(self, script: Script | list[Step] | None = None) -> None:
        self.script = {"": script} if isinstance(script, list) else dict(script or {})
        self.requests: list[dict[str, Any]] = []
        self.served: list[Served] = []
        self._attempts: Counter[tuple[str, int]] = Counter()
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._server: LoopbackServer | None = None

    @property
    def url(self) -> str:
        if self._server is None:
            raise RuntimeError("The model is not serving: use it as `with ScriptedModel(script) as model`.")
        return self._server.url

    def __enter__(self) -> ScriptedModel:
        self._closing.clear()
        self._server = LoopbackServer(self._respond)
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._closing.set()
        if self._server:
            self._server.close()
        self._server = None

    def _respond(self, request: Request) -> Response:
        if "count_tokens" in request.path:
            return Response([b'{"input_tokens": 100}'])
        if not request.path.startswith("/v1/messages"):
            return wire.refusal(HttpError(404, f"The scripted model does not serve {request.path}."))
        body = json.loads(request.body)
        marker, index = self._position(body["messages"])
        with self._lock:
            self.requests.append(body)
            attempt = self._attempts[marker, index]
            self._attempts[marker, index] += 1
        steps = self.script.get(marker, ())
        step = steps[index] if index < len(steps) else _UNSCRIPTED
        if isinstance(step, HttpError):
            return wire.refusal(step)
        reply = step if isinstance(step, Reply) else Reply(step)
        self._closing.wait(reply.delay)
        if attempt < len(reply.failures):
            return wire.refusal(reply.failures[attempt])
        name = f"{zlib.crc32(marker.encode()):08x}_{index}_{attempt}"
        thinks = body.get("thinking", {}).get("type") in ("enabled", "adaptive") and index > 0 and not reply.cut
        parts = _parts(reply, name, thinks)
        content = [part for _, part in parts]
        calls = tuple(part["id"] for part in content if part["type"] == "tool_use")
        served = Served(f"msg_{name}", marker, index, body["model"], wire.counts_for(name, reply.usage), calls)
        message = _message(served) | {"usage": wire.usage_of(served.usage, content) | reply.usage}
        if not body.get("stream"):
            self.served.append(served)
            return Response([json.dumps({**message, "content": content}).encode()])
        is_cut = reply.cut and attempt == len(reply.failures)
        return wire.streamed(self._events(reply, message, parts, served, is_cut))

    def _position(self, messages: list[dict[str, Any]]) -> tuple[str, int]:
        """The latest marker in a prompt, and the number of replies after it."""
        replies = 0
        for message in reversed(messages):
            replies += message["role"] == "assistant"
            if message["role"] == "user":
                text = prompt_text(message)
                if found := [marker for marker in self.script if marker and marker in text]:
                    return max(found, key=lambda marker: (text.rfind(marker) + len(marker), len(marker))), replies
        return "", replies

    def _events(
        self, reply: Reply, message: wire.Part, parts: list[tuple[float, wire.Part]], served: Served, is_cut: bool
    ) -> Iterator[wire.Part]:
        usage = wire.opening_usage(message["usage"], reply.gateway)
        yield {"type": "message_start", "message": message | {"content": [], "stop_reason": None, "usage": usage}}
        for index, (delay, part) in enumerate(parts):
            self._closing.wait(delay)
            if is_cut and index == len(parts) - 1:
                return
            yield from wire.events_of(part, index)
        self._closing.wait(reply.linger)
        self.served.append(served)
        ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
        yield {"type": "message_delta", "delta": ending, "usage": message["usage"]}
        yield {"type": "message_stop"}


def prompt_text(message: Mapping[str, Any]) -> str:
    """The text of a user message, without tool results and what the CLI added."""
    content = message["content"]
    texts = [content] if isinstance(content, str) else [b["text"] for b in content if b["type"] == "text"]
    return _REMINDER.sub("", "\n".join(texts)).strip()


def _parts(reply: Reply, name: str, thinks: bool) -> list[tuple[float, wire.Part]]:
    """The response's content, each part with the delay before it."""
    parts = [
        (block.delay, part)
        for number, block in enumerate(reply.blocks)
        for part in wire.content_of(block, f"toolu_{name}_{number}")
    ]
    if thinks and parts and parts[0][1]["type"] != "thinking":
        parts.insert(0, (parts[0][0], wire.content_of(Thinking(""), "")[0]))
        parts[1] = 0, parts[1][1]
    return parts


def _message(served: Served) -> wire.Part:
    return {
        "id": served.id,
        "type": "message",
        "role": "assistant",
        "model": served.model,
        "stop_reason": "tool_use" if served.tool_call_ids else "end_turn",
        "stop_sequence": None,
    }
