"""Stands between the binary and a cassette: it replays the model's replies, or fetches them and keeps them.

No two requests have the same body, since the CLI puts dates and ids in them. A reply is found instead by how its
conversation began, how many replies it has had, which calls the last of those made, and whether it has tools.
"""

from __future__ import annotations

import json
import threading
from typing import Any

from . import _wire as wire
from ._cassette import Take
from ._labels import Labels
from ._model import prompt_text
from ._script import HttpError
from ._server import LoopbackServer, Request, Response
from ._upstream import Upstream

_SAME_START = 60  # The rest of a prompt that the CLI wrote may vary.
_KEPT_START = 300


class Relay:
    """With no `upstream`, it only replays. `played` are the replies that it gave, and `requests` what it was asked."""

    def __init__(self, take: Take, labels: Labels, upstream: Upstream | None) -> None:
        self.played: list[dict[str, Any]] = []
        self.requests: list[dict[str, Any]] = []
        self.unfetched: dict[str, str] = {}  # Why, by request.
        self.whole_prompts: dict[str, str] = {}  # By the start of each that a reply keeps.
        self._missed: list[dict[str, Any]] = []
        self._unplayed = list(take.replies)
        self._labels = labels
        self._upstream = upstream
        self._lock = threading.Lock()
        self.server = LoopbackServer(self._respond)

    def stale(self) -> list[str]:
        """A request with no tools is one of the CLI's own, as for a title, and those vary by version."""
        lacking = [f"It has no reply for {when}." for when in self._missed[:1] if when["has_tools"]]
        unplayed = [reply["when"] for reply in self._unplayed if reply["when"]["has_tools"]]
        return lacking or [f"The model is no longer asked for {when}." for when in unplayed[:1]]

    def _respond(self, request: Request) -> Response:
        if "count_tokens" in request.path:
            return Response([b'{"input_tokens": 100}'])
        if not request.path.startswith("/v1/messages"):
            return wire.refusal(HttpError(404, "A cassette has only messages."))
        body = json.loads(request.body)
        when = self._when(body)
        self.requests.append(body)
        reply = self._replayed(when) or self._fetched(request, when)
        if reply is None:
            self._missed.append(when)
            return wire.refusal(HttpError(400, "The cassette has no reply for this."))  # The CLI would retry a 500.
        if "message" not in reply:
            return Response([json.dumps({"type": "error", "error": reply["error"]}).encode()], reply["status"])
        message = self._labels.fill(reply["message"])
        return wire.streamed(wire.replayed(message)) if body.get("stream") else Response([json.dumps(message).encode()])

    def _when(self, body: dict[str, Any]) -> dict[str, Any]:
        replies = [message["content"] for message in body["messages"] if message["role"] == "assistant"]
        last = replies[-1] if replies and isinstance(replies[-1], list) else []
        prompts = (prompt_text(message) for message in body["messages"] if message["role"] == "user")
        prompt = self._labels.hide(next(filter(None, prompts), ""))
        start = prompt[: _KEPT_START if body.get("tools") else _SAME_START]
        self.whole_prompts[start] = prompt
        return {
            "prompt": start,
            "replies_before": len(replies),
            "after_calls": " ".join(part["id"] for part in last if part["type"] == "tool_use"),
            "has_tools": bool(body.get("tools")),
        }

    def _replayed(self, when: dict[str, Any]) -> dict[str, Any] | None:
        def likeness(reply: dict[str, Any]) -> int:
            return sum(map(str.__eq__, reply["when"]["prompt"], when["prompt"]))

        def start(of: dict[str, Any]) -> dict[str, Any]:
            return {**of, "prompt": of["prompt"][:_SAME_START]}

        with self._lock:
            reply = max(
                (each for each in self._unplayed if start(each["when"]) == start(when)), key=likeness, default=None
            )
            if reply:
                self._unplayed.remove(reply)
                self.played.append(reply)
        return reply

    def _fetched(self, request: Request, when: dict[str, Any]) -> dict[str, Any] | None:
        if self._upstream is None:
            return None
        try:
            if self._upstream.lacks_key:
                raise OSError("HOOKSPAN_RECORD_API_KEY is not set")
            status, answer = self._upstream.ask(request)
        except OSError as error:
            self.unfetched[str(when)] = str(error)
            return None
        answer = self._labels.hide(answer)
        reply = {"message": answer} if status == 200 else {"status": status, "error": answer.get("error", {})}
        if status in (200, 400):
            self.unfetched.pop(str(when), None)
            self.played.append({"when": when, **reply})
            return reply
        # That says nothing of the test. The CLI tries again where that may help.
        self.unfetched[str(when)] = f"it answered {status} {answer.get('error', '')}".strip()
        return reply if status == 429 or status >= 500 else None
