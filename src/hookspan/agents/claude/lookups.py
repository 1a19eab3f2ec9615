"""Searches a transcript, or a file beside it, for facts that are needed too rarely to read along the way."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from ..._json import SECOND, Json, mapping, mappings, parse, string
from ...charges import Charges, by_model
from ...events import Charge, Compacted, Instructions, ToolRequest
from ..entries import Block
from ..jsonl import FIRST_LOOK, lines_since, skip_history, time_of
from .attachments import deferred_call_in
from .messages import block_of, usage_of

_RECORD_LAG = 2 * SECOND  # How far outside a compaction the lines that record its model calls may be dated.


def moved_to(transcript: Path) -> Path | None:
    """Where a transcript is now, if it is in another project's folder.

    A session that enters a worktree takes its transcript, and those of its subagents, to that project's folder.
    """
    with suppress(OSError, ValueError):
        return next(transcript.parent.parent.glob(f"*/{transcript.name}"), None)
    return None


def instructions_in(transcript: Path, shape: str) -> Instructions | None:
    """The system prompt and the tools that the CLI logged under the digest `shape`."""
    for line in _lines_with(transcript, shape):
        if line.get("type") == "api-request-shape":
            given = mapping(line.get("shape"))
            texts = [string(part.get("text")) for part in mappings(given.get("system"))]
            system = [text for text in texts if text]
            return Instructions(system=system, tools=mappings(given.get("tools")))
    return None


class TranscriptHistory:
    """What a transcript has of a conversation's past. That of a fork begins with copies of its parent's lines."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def instructions(self, shape: str) -> Instructions | None:
        return instructions_in(self._path, shape)

    def before(self, at: int) -> tuple[Block | None, int | None]:
        """The last block of a response before this time, and the time of any compaction between the two."""
        with suppress(OSError), open(self._path, "rb") as file:
            near = skip_history(file, at)
            back = FIRST_LOOK
            while True:  # The history may be huge, and what we want is nearly always at its end.
                start = max(0, near - back)
                file.seek(start)
                block, compacted_at = self._last_block(file, at)
                if block or start == 0:
                    return block, compacted_at
                back *= 4
        return None, None

    def _last_block(self, file: BinaryIO, before: int) -> tuple[Block | None, int | None]:
        """As `before`, among the lines from where `file` now stands."""
        last = None
        compacted_at = None
        request: Json = {}
        for at, line in self._requests_and_responses(file):
            if line.get("type") == "api-request":
                request = line
            elif at >= before:
                break
            elif line.get("subtype") == "compact_boundary":
                compacted_at = at
            elif block := _counted_block(line, request):
                last = block
                compacted_at = None
        return last, compacted_at

    def _requests_and_responses(self, file: BinaryIO) -> Iterator[tuple[int, Json]]:
        """The lines that may be this conversation's requests, responses or compactions, each with its time."""
        is_of_subagent = self._path.name.startswith("agent-")
        for text in file:
            if not (b'"assistant"' in text or b'"api-request"' in text or b'"compact_boundary"' in text):
                continue
            line = parse(text)
            if line.get("isSidechain") and not is_of_subagent:
                continue  # Old CLIs kept their subagents' lines in the session's file.
            at = time_of(line)
            if at is not None:
                yield at, line


def _counted_block(line: Json, request: Json) -> Block | None:
    """The line's block, if that counts any input. `request` is the last `api-request` line before it."""
    block = block_of(line)
    if block is None or block.usage is None or not block.usage.input_tokens:
        return None
    block.requested_model = string(line.get("requestedModel"))
    if block.request and block.request == request.get("id"):
        block.requested_at = time_of(request)
        block.shape = string(request.get("shapeHash"))
    return block


def deferred_in(transcript: Path, call_id: str) -> ToolRequest | None:
    """The request of a call that a hook deferred. The call runs only once its session is resumed."""
    for line in _lines_with(transcript, '"hook_deferred_tool"'):
        request = deferred_call_in(mapping(line.get("attachment")))
        if request.id == call_id:
            return request
    return None


def charges_of(compaction: Compacted, transcript: Path) -> Charges | None:
    """The tokens that a compaction's summary took, with no cost. Newer CLIs record them beside the transcript.

    Nothing in the record names the compaction, and its lines are dated as they are written, which may be after the
    compaction has ended. But a request says whose context it sends, and where that begins: at that agent's previous
    compaction. So ours are the agent's last requests before one that begins at ours.
    """
    record = transcript.with_suffix("") / "subagents" / "model-calls" / "calls.jsonl.record"
    chains: dict[object, _SummaryRequest | None] = {}  # A request is a chain of lines, and its answer is the last.
    latest = None
    answers: list[tuple[str | None, Charge]] = []
    for at, line in lines_since(str(record), compaction.started - _RECORD_LAG):
        call = mapping(line.get("attachment"))
        request = _summary_request(call, at, compaction) or chains.get(line.get("parentUuid"))
        chains[line.get("uuid")] = request
        if request is None or request.agent_id != compaction.agent_id or request.at > compaction.at + _RECORD_LAG:
            continue
        if compaction.id == f"compact:{request.begins_at}":
            break
        if request.begins_at != latest:
            latest = request.begins_at
            answers = []
        if usage := mapping(mapping(call.get("came")).get("usage")):
            answers.append((request.model, Charge(usage_of(usage))))
    return by_model(answers) or None


class _SummaryRequest(NamedTuple):
    """A request to summarise the context of `agent_id`. `begins_at` is the uuid of that context's first line."""

    at: int
    model: str | None
    agent_id: str | None
    begins_at: str | None


def _summary_request(call: Json, at: int, compaction: Compacted) -> _SummaryRequest | None:
    sent = mapping(call.get("sent"))
    if call.get("source") != "compact" or not sent:
        return None
    # The context is given as runs of transcript lines. The record's own run is the order to summarise.
    runs = [run for run in mappings(mapping(sent.get("from")).get("runs")) if run.get("agentId") != "model-calls"]
    if not runs:
        # The lines were not in the transcript yet, so the request names no agent. Only its time says whose it is.
        if not compaction.started <= at <= compaction.at:
            return None
        return _SummaryRequest(at=at, model=string(sent.get("model")), agent_id=compaction.agent_id, begins_at=None)
    return _SummaryRequest(
        at=at,
        model=string(sent.get("model")),
        agent_id=string(runs[-1].get("agentId")),
        begins_at=string(runs[0].get("first")),
    )


def _lines_with(path: Path, text: str) -> Iterator[Json]:
    wanted = text.encode()
    with suppress(OSError), open(path, "rb") as file:
        yield from (parse(line) for line in file if wanted in line)
