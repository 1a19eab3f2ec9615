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

_SAME_START = 60  # So many characters of a prompt must match. The rest of one that the CLI wrote may vary.
_KEPT_START = 300  # So many are stored, to tell apart prompts that begin alike.


class Relay:
    """The server that the binary takes for the API during one run. With no `upstream`, it only replays."""

    def __init__(self, take: Take, labels: Labels, upstream: Upstream | None) -> None:
        self.played: list[dict[str, Any]] = []  # The replies that it gave, as a cassette keeps them.
        self.requests: list[dict[str, Any]] = []  # The bodies of what it was asked.
        self.unfetched: dict[str, str] = {}  # For each request that the API did not answer, why.
        self.whole_prompts: dict[str, str] = {}  # By the start of each that a reply keeps.
        self._missed: list[dict[str, Any]] = []
        self._unplayed = list(take.replies)
        self._labels = labels
        self._upstream = upstream
        self._lock = threading.Lock()
        self.server = LoopbackServer(self._respond)

    def stale(self) -> list[str]:
        """Describes the first place where the run and the recorded replies did not fit, if there is one.

        Requests with no tools do not count. They are the CLI's own, as for a title, and vary by version.
        """
        if self._missed and self._missed[0]["has_tools"]:
            return [f"It has no reply for {self._missed[0]}."]
        for reply in self._unplayed:
            if reply["when"]["has_tools"]:
                return [f"The model is no longer asked for {reply['when']}."]
        return []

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
        if body.get("stream"):
            return wire.streamed(wire.replayed(message))
        return Response([json.dumps(message).encode()])

    def _when(self, body: dict[str, Any]) -> dict[str, Any]:
        """The request's place in its conversation, which is the key that its reply is stored under."""
        replies = [message["content"] for message in body["messages"] if message["role"] == "assistant"]
        call_ids = []
        if replies and isinstance(replies[-1], list):
            call_ids = [part["id"] for part in replies[-1] if part["type"] == "tool_use"]
        has_tools = bool(body.get("tools"))

        prompt = self._labels.hide(_first_prompt(body["messages"]))
        if has_tools:
            start = prompt[:_KEPT_START]
        else:
            start = prompt[:_SAME_START]
        self.whole_prompts[start] = prompt
        return {
            "prompt": start,
            "replies_before": len(replies),
            "after_calls": " ".join(call_ids),
            "has_tools": has_tools,
        }

    def _replayed(self, when: dict[str, Any]) -> dict[str, Any] | None:
        """Takes the recorded reply for this place. If several fit, it is the one whose prompt is most alike."""

        def likeness(reply: dict[str, Any]) -> int:
            pairs = zip(reply["when"]["prompt"], when["prompt"], strict=False)
            return sum(recorded == asked for recorded, asked in pairs)

        with self._lock:
            fitting = [reply for reply in self._unplayed if _shortened(reply["when"]) == _shortened(when)]
            if not fitting:
                return None
            reply = max(fitting, key=likeness)
            self._unplayed.remove(reply)
            self.played.append(reply)
        return reply

    def _fetched(self, request: Request, when: dict[str, Any]) -> dict[str, Any] | None:
        """Asks the API, and keeps its reply for the cassette. None means that there is nothing to give the CLI."""
        if self._upstream is None:
            return None
        if self._upstream.lacks_key:
            self.unfetched[str(when)] = "HOOKSPAN_RECORD_API_KEY is not set"
            return None
        try:
            status, answer = self._upstream.ask(request)
        except OSError as error:
            self.unfetched[str(when)] = str(error)
            return None
        answer = self._labels.hide(answer)
        if status == 200:
            reply = {"message": answer}
        else:
            reply = {"status": status, "error": answer.get("error", {})}
        if status in (200, 400):
            self.unfetched.pop(str(when), None)
            self.played.append({"when": when, **reply})
            return reply
        # Any other status says nothing about the test, so it is not kept. The CLI tries again where that may help.
        self.unfetched[str(when)] = f"it answered {status} {answer.get('error', '')}".strip()
        if status == 429 or status >= 500:
            return reply
        return None


def _first_prompt(messages: list[dict[str, Any]]) -> str:
    for message in messages:
        if message["role"] == "user" and (text := prompt_text(message)):
            return text
    return ""


def _shortened(when: dict[str, Any]) -> dict[str, Any]:
    """The part of a reply's key that must match exactly."""
    return {**when, "prompt": when["prompt"][:_SAME_START]}
