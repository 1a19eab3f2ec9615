"""Builds responses in the Messages API's form, for the scripted model and for the replay of a cassette.

They are as untidy as real ones. A stream opens with a provisional output count above 1, has pings, and sends text in
pieces. A model that may think does so from its second reply on, in a block whose text is withheld. Part of its cache
writes last an hour.
"""

from __future__ import annotations

import json
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

from ._script import Block, HttpError, ServerToolCall, Text, Thinking
from ._server import Response

Part = dict[str, Any]
_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}
_COUNTS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


def counts_for(name: str, given: Mapping[str, Any]) -> dict[str, int]:
    """Counts that differ between responses, so that a test notices one on the wrong span."""
    seed = zlib.crc32(name.encode())
    made_up = 100 + seed % 101, 20 + seed % 71, 1000 + seed % 997, 200 + seed % 89
    return {field: given.get(field, count) for field, count in zip(_COUNTS, made_up, strict=True)}


def usage_of(counts: Mapping[str, int], content: list[Part]) -> Part:
    """A message's whole `usage`: the four counts, and details that agree with them."""
    written = counts["cache_creation_input_tokens"]
    thinking_tokens = 0
    if any(part["type"] == "thinking" for part in content):
        thinking_tokens = counts["output_tokens"] // 4
    return {
        **counts,
        "cache_creation": {
            "ephemeral_5m_input_tokens": written - written // 3,
            "ephemeral_1h_input_tokens": written // 3,
        },
        "output_tokens_details": {"thinking_tokens": thinking_tokens},
        "server_tool_use": {"web_search_requests": sum(part.get("name") == "web_search" for part in content)},
    }


def opening_usage(usage: Part, gateway: bool) -> Part:
    """The `usage` that a stream opens with, before the output is known."""
    if gateway:
        return dict.fromkeys(_COUNTS, 0)
    provisional = min(usage["output_tokens"], 2 + usage["input_tokens"] % 9)
    return {**{name: usage[name] for name in (*_COUNTS, "cache_creation")}, "output_tokens": provisional}


def content_of(block: Block, call_id: str) -> list[Part]:
    """A block of a script in the API's form. A server's tool call makes two parts: the call and its result."""
    if isinstance(block, Text):
        return [{"type": "text", "text": block.text}]
    if isinstance(block, Thinking):
        return [{"type": "thinking", "thinking": block.text, "signature": "scripted"}]
    if isinstance(block, ServerToolCall):
        request = {"type": "server_tool_use", "id": f"srv{call_id}", "name": block.name, "input": dict(block.input)}
        return [request, {"type": f"{block.name}_tool_result", "tool_use_id": request["id"], "content": block.result}]
    return [{"type": "tool_use", "id": block.id or call_id, "name": block.name, "input": dict(block.input)}]


def events_of(part: Part, index: int) -> Iterator[Part]:
    """The events that stream one part of a message's content."""
    empty, deltas = _deltas(part)
    yield {"type": "content_block_start", "index": index, "content_block": part | empty}
    yield {"type": "ping"}
    for delta in deltas:
        yield {"type": "content_block_delta", "index": index, "delta": delta}
    yield {"type": "content_block_stop", "index": index}


def replayed(message: Part) -> Iterator[Part]:
    """The stream of a whole message."""
    usage = message["usage"]
    opening: Part = {"content": [], "stop_reason": None, "usage": {**usage, "output_tokens": 1}}
    yield {"type": "message_start", "message": message | opening}
    for index, part in enumerate(message["content"]):
        yield from events_of(part, index)
    yield {"type": "message_delta", "delta": {"stop_reason": message["stop_reason"]}, "usage": usage}
    yield {"type": "message_stop"}


def streamed(events: Iterator[Part]) -> Response:
    chunks = (f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode() for event in events)
    return Response(chunks, content_type="text/event-stream")


def refusal(error: HttpError) -> Response:
    """The API's error response."""
    kind = _ERROR_TYPES.get(error.status, "api_error")
    body = {"type": "error", "error": {"type": kind, "message": error.message}}
    return Response([json.dumps(body).encode()], error.status, headers=error.headers)


def _deltas(part: Part) -> tuple[Part, list[dict[str, str]]]:
    """The fields that a block opens with, and the deltas that fill them."""
    kind = part["type"]
    if "input" in part:
        pieces = ["", *_pieces(json.dumps(part["input"]))]
        return {"input": {}}, [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
    if kind == "text":
        return {"text": ""}, [{"type": "text_delta", "text": piece} for piece in _pieces(part["text"])]
    if kind == "thinking":
        deltas = [{"type": "thinking_delta", "thinking": piece} for piece in _pieces(part["thinking"])]
        deltas.append({"type": "signature_delta", "signature": part.get("signature", "")})
        return {"thinking": "", "signature": ""}, deltas
    return {}, []


def _pieces(text: str) -> list[str]:
    """`text` in up to four pieces."""
    size = len(text) // 4 + 1
    return [text[start : start + size] for start in range(0, len(text), size)]
