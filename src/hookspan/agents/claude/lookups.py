"""What a transcript, or a file beside it, has to be searched for. All of it is rarely needed."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ..._json import MILLISECOND, Json, mapping, mappings, parse, string
from ...charges import Charges, by_model
from ...events import Charge, Compacted, Instructions, ToolRequest
from ..jsonl import lines_since
from .messages import usage_of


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
            return Instructions(system, mappings(given.get("tools")))
    return None


def deferred_in(transcript: Path, call_id: str) -> ToolRequest | None:
    for line in _lines_with(transcript, '"hook_deferred_tool"'):
        call = mapping(line.get("attachment"))
        if call.get("toolUseID") == call_id:
            return ToolRequest(call_id, string(call.get("toolName")) or "", call.get("toolInput"))
    return None


def charges_of(compaction: Compacted, transcript: Path) -> Charges | None:
    """The tokens of its summary, with no cost. Newer CLIs keep a record of such calls beside the transcript."""
    record = transcript.with_suffix("") / "subagents" / "model-calls" / "calls.jsonl.record"
    models: dict[object, str | None] = {}
    answers = []
    for at, line in lines_since(str(record), compaction.started - 5 * MILLISECOND):
        call = mapping(line.get("attachment"))
        # A request is a chain of lines, and its answer names the last of them.
        model = string(mapping(call.get("sent")).get("model")) or models.get(line.get("parentUuid"))
        models[line.get("uuid")] = model
        usage = mapping(mapping(call.get("came")).get("usage"))
        if usage and call.get("source") == "compact" and at <= compaction.at:
            answers.append((model, Charge(usage_of(usage))))
    return by_model(answers) or None


def _lines_with(path: Path, text: str) -> Iterator[Json]:
    wanted = text.encode()
    with suppress(OSError), open(path, "rb") as file:
        yield from (parse(line) for line in file if wanted in line)
