"""A session's transcript and those of its subagents, as one log."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..._json import SECOND, string
from ...events import Compacted
from ..entries import CallResult, Entry, SubagentNote
from . import lookups
from .settings import read_json
from .transcript import Transcript, subagent_path

MARKS_ENDINGS = True


def read(path: str, since: int, subagents: Mapping[str, str]) -> Iterator[tuple[str | None, Entry]]:
    main = Path(path)
    main = main if main.exists() else lookups.moved_to(main) or main
    known = set(subagents)
    for entry in _entries(main, main, since):
        if isinstance(entry, CallResult) and entry.launched:
            known.add(entry.launched)
        yield None, entry
    for file in sorted(subagent_path(main, "").parent.rglob("agent-*.jsonl")):
        agent_id = file.stem.removeprefix("agent-")
        about = file.with_suffix(".meta.json")
        with suppress(OSError):
            # The CLI's own helpers, as for a compaction, have a transcript and nothing else.
            if file.stat().st_mtime_ns > since - SECOND and (agent_id in known or about.is_file()):
                yield from ((agent_id, entry) for entry in _entries(file, main, since))
                yield agent_id, note_in(about)


def _entries(file: Path, main: Path, since: int) -> Iterator[Entry]:
    for entry in Transcript(file, since).read():
        yield replace(entry, charges=lookups.charges_of(entry, main)) if isinstance(entry, Compacted) else entry


def note_in(about: Path) -> SubagentNote:
    meta = read_json(str(about))
    return SubagentNote(
        0,
        string(meta.get("agentType")),
        string(meta.get("toolUseId")),
        is_finished=meta.get("finished") is True,
        description=string(meta.get("description")),
        workflow=about.parent.name if about.parent.parent.name == "workflows" else None,
    )
