"""The real API, for as long as a cassette is being recorded."""

from __future__ import annotations

import json
from typing import Any

import httpx

from ._server import Request

_FORWARDED = ("content-type", "anthropic-version", "anthropic-beta")
# For each kind of delta, the field that it adds text to.
_JOINED = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}


class Upstream:
    """A client of the API that replies are recorded from. It sends the real key, which the binary never gets."""

    def __init__(self, url: str, key: str, needs_key: bool) -> None:
        self.url = url
        self.key = key
        self.lacks_key = needs_key and not key
        self._client: httpx.Client | None = None

    def open(self) -> None:
        """Makes the HTTP client. Call it before a sandbox hides the proxy variables."""
        self._client = httpx.Client(timeout=600)

    def close(self) -> None:
        if self._client:
            self._client.close()

    def ask(self, request: Request) -> tuple[int, dict[str, Any]]:
        """Forwards the request, and returns the status with the whole message or error. Raises OSError if neither
        comes.
        """
        assert self._client is not None
        headers = {name: request.headers[name] for name in _FORWARDED if name in request.headers}
        headers["x-api-key"] = self.key or "none"
        try:
            answer = self._client.post(self.url + request.path, content=request.body, headers=headers)
            if answer.text.lstrip().startswith("{"):
                return answer.status_code, answer.json()
            if answer.status_code == 200:
                return 200, _assembled(answer.text)
            return answer.status_code, {}
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise OSError(f"it cannot be reached ({type(error).__name__})") from error
        except (ValueError, LookupError, TypeError) as error:
            raise OSError("its answer was no whole message") from error


def _assembled(stream: str) -> dict[str, Any]:
    """The message that a stream adds up to. A cassette keeps that, since a path can be split between two deltas."""
    message: dict[str, Any] = {}
    for line in stream.split("\n"):
        if not line.startswith("data:"):
            continue
        event = json.loads(line.removeprefix("data:"))
        if event["type"] == "message_start":
            message = {**event["message"], "content": []}
        elif event["type"] == "content_block_start":
            message["content"].append(event["content_block"])
        elif event["type"] == "content_block_delta":
            _add(message["content"][event["index"]], event["delta"])
        elif event["type"] == "message_delta":
            message |= event["delta"]
            message["usage"] |= {name: count for name, count in event["usage"].items() if count is not None}
    if not message["stop_reason"]:
        raise ValueError("The stream broke off.")
    for part in message["content"]:
        if text := part.pop("partial_json", None):
            part["input"] = json.loads(text)
    return {name: value for name, value in message.items() if value is not None}


def _add(part: dict[str, Any], delta: dict[str, Any]) -> None:
    """Applies one delta to the part of the content that it belongs to."""
    if name := _JOINED.get(delta["type"]):
        part[name] = part.get(name, "") + delta[name]
    elif "citation" in delta:
        part["citations"] = [*(part.get("citations") or ()), delta["citation"]]
