"""What a transcript, or a file beside it, has to be searched for. All of it is rarely needed."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..._json import SECOND, Json, mapping, mappings, parse, string
from ...charges import Charges, by_model
from ...events import Charge, Compacted, Instructions, ToolRequest
from ..jsonl import lines_since
from .messages import usage_of

_RECORD_LAG = 2 * SECOND


def moved_to(transcript: Path) -> Path | None:
    """A session that enters a worktree takes its transcript, and those of its subagents, to that project's folder."""
    with suppress(OSError, ValueError):
        return next(transcript.parent.parent.glob(f"*/{transcript.name}"), None)
    return None


def instructions_in(transcript: Path, shape: str) -> Instructions | None:
    for line in _lines_with(transcript, shape):
        if line.get("type") == "api-request-shape":
            given = mapping(line.get("shape"))
            system = [text for part in mappings(given.get("system")) if (text := string(part.get("text")))]
            return Instructions(system=system, tools=mappings(given.get("tools")))
    return None


def deferred_in(transcript: Path, call_id: str) -> ToolRequest | None:
    for line in _lines_with(transcript, '"hook_deferred_tool"'):
        call = mapping(line.get("attachment"))
        if call.get("toolUseID") == call_id:
            return ToolRequest(id=call_id, name=string(call.get("toolName")) or "", input=call.get("toolInput"))
    return None


def charges_of(compaction: Compacted, transcript: Path) -> Charges | None:
    """The tokens of its summary, with no cost. Newer CLIs keep a record of such calls beside the transcript.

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
        request = _summary_request(call, at) or chains.get(line.get("parentUuid"))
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
    at: int
    model: str | None
    agent_id: str | None
    begins_at: str | None


def _summary_request(call: Json, at: int) -> _SummaryRequest | None:
    sent = mapping(call.get("sent"))
    # The context is given as runs of transcript lines. The record's own run is the order to summarise.
    runs = [run for run in mappings(mapping(sent.get("from")).get("runs")) if run.get("agentId") != "model-calls"]
    if call.get("source") != "compact" or not runs:
        return None
    return _SummaryRequest(at, string(sent.get("model")), string(runs[-1].get("agentId")), string(runs[0].get("first")))


def _lines_with(path: Path, text: str) -> Iterator[Json]:
    wanted = text.encode()
    with suppress(OSError), open(path, "rb") as file:
        yield from (parse(line) for line in file if wanted in line)
