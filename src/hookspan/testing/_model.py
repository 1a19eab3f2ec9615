"""A stand-in for the Messages API that plays a script."""

from __future__ import annotations

import json
import re
import threading
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from . import _wire as wire
from ._script import HttpError, Reply, Script, Step, Thinking
from ._server import LoopbackServer, Request, Response

_REMINDER = re.compile(r"<system-reminder>.*?</system-reminder>", re.DOTALL)
_UNSCRIPTED = Reply("Done.")


@dataclass(frozen=True)
class Served:
    """The record of a response that a `ScriptedModel` sent whole, to hold a trace against.

    Attributes:
        id: The message's id, which a chat span has as `gen_ai.response.id`.
        marker: The key of the script under which the reply stands. It is empty if no marker was found.
        step: The number of replies that the conversation had had since that marker.
        model: The model that the request asked for.
        usage: The four token counts, under the API's names. Its input count leaves the cache out.
        tool_call_ids: The ids of the tool calls in the response.
    """

    id: str
    marker: str
    step: int
    model: str
    usage: Mapping[str, int]
    tool_call_ids: tuple[str, ...]


class ScriptedModel:
    """A stand-in for the Messages API, which serves a script on loopback while it is open as a context manager.

    The reply to a request is chosen by the latest marker in the conversation's prompts, and by how many replies have
    come since. So subagents may call in any order. Where the script is silent, the model says "Done.".

    Args:
        script: A mapping from each marker to the replies that follow a prompt which holds that text. A list is the
            replies of a whole conversation. A reply is a `Reply`, an `HttpError`, a single block or a string.

    Attributes:
        script: The script as a mapping. It may be changed while the model serves.
        requests: The body of each request for a message, in order of arrival.
        served: A `Served` for each response that was sent whole.
    """

    def __init__(self, script: Script | list[Step] | None = None) -> None:
        if isinstance(script, list):
            script = {"": script}
        self.script: dict[str, Sequence[Step]] = dict(script or {})
        self.requests: list[dict[str, Any]] = []
        self.served: list[Served] = []
        self._attempts: Counter[tuple[str, int]] = Counter()  # By marker and step.
        self._lock = threading.Lock()
        self._closing = threading.Event()  # Delays wait on it, so that closing cuts them short.
        self._server: LoopbackServer | None = None

    @property
    def url(self) -> str:
        """The server's address, for `ANTHROPIC_BASE_URL`.

        Raises:
            RuntimeError: The model is not open.
        """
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

        step = self._step_at(marker, index)
        if isinstance(step, HttpError):
            return wire.refusal(step)
        self._closing.wait(step.delay)
        if attempt < len(step.failures):
            return wire.refusal(step.failures[attempt])
        return self._answer(body, step, marker=marker, index=index, attempt=attempt)

    def _step_at(self, marker: str, index: int) -> Reply | HttpError:
        steps = self.script.get(marker, ())
        if index >= len(steps):
            return _UNSCRIPTED
        step = steps[index]
        if isinstance(step, (Reply, HttpError)):
            return step
        return Reply(step)

    def _answer(self, body: dict[str, Any], reply: Reply, *, marker: str, index: int, attempt: int) -> Response:
        """The response that carries `reply`, whole or as a stream."""
        # Ids and token counts are made from this name, so they are the same on every run.
        name = f"{zlib.crc32(marker.encode()):08x}_{index}_{attempt}"
        may_think = body.get("thinking", {}).get("type") in ("enabled", "adaptive")
        parts = _parts(reply, name, thinks=may_think and index > 0 and not reply.cut)
        content = [part for _, part in parts]
        served = Served(
            id=f"msg_{name}",
            marker=marker,
            step=index,
            model=body["model"],
            usage=wire.counts_for(name, reply.usage),
            tool_call_ids=tuple(part["id"] for part in content if part["type"] == "tool_use"),
        )
        message = _message(served)
        message["usage"] = wire.usage_of(served.usage, content) | reply.usage
        if not body.get("stream"):
            self.served.append(served)
            return Response([json.dumps({**message, "content": content}).encode()])
        is_cut = reply.cut and attempt == len(reply.failures)
        return wire.streamed(self._events(reply, message, parts, served, is_cut))

    def _position(self, messages: list[dict[str, Any]]) -> tuple[str, int]:
        """The latest marker in a prompt, and the number of replies after it."""
        replies = 0
        for message in reversed(messages):
            if message["role"] == "assistant":
                replies += 1
            elif message["role"] == "user":
                text = prompt_text(message)
                found = [marker for marker in self.script if marker and marker in text]
                if found:
                    # The marker that ends last wins, and of two that end together, the longer.
                    latest = max(found, key=lambda marker: (text.rfind(marker) + len(marker), len(marker)))
                    return latest, replies
        return "", replies

    def _events(
        self, reply: Reply, message: wire.Part, parts: list[tuple[float, wire.Part]], served: Served, is_cut: bool
    ) -> Iterator[wire.Part]:
        """The events of the reply's stream, each after its delay."""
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
    if not isinstance(content, str):
        content = "\n".join(block["text"] for block in content if block["type"] == "text")
    return _REMINDER.sub("", content).strip()


def _parts(reply: Reply, name: str, thinks: bool) -> list[tuple[float, wire.Part]]:
    """The response's content, each part with the delay before it. With `thinks`, it opens with a thought."""
    parts = []
    for number, block in enumerate(reply.blocks):
        for part in wire.content_of(block, f"toolu_{name}_{number}"):
            parts.append((block.delay, part))
    if not (thinks and parts):
        return parts
    delay, first = parts[0]
    if first["type"] == "thinking":
        return parts
    # The added thought takes over the first delay, so the first output still comes when the script says.
    (thought,) = wire.content_of(Thinking(""), "")
    return [(delay, thought), (0, first), *parts[1:]]


def _message(served: Served) -> wire.Part:
    """A message's fields, but for its content and usage."""
    stop_reason = "end_turn"
    if served.tool_call_ids:
        stop_reason = "tool_use"
    return {
        "id": served.id,
        "type": "message",
        "role": "assistant",
        "model": served.model,
        "stop_reason": stop_reason,
        "stop_sequence": None,
    }
