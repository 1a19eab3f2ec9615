"""Reads a session's transcript and those of its subagents as one log. This is Claude Code's `LogFormat`."""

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
    """Each entry from `since` on, with the id of its subagent. A subagent's entries end with a note about it."""
    main = Path(path)
    if not main.exists():
        main = lookups.moved_to(main) or main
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
        if isinstance(entry, Compacted):
            yield replace(entry, charges=lookups.charges_of(entry, main))
        else:
            yield entry


def note_in(about: Path) -> SubagentNote:
    """What the `.meta.json` file beside a subagent's transcript says of it."""
    meta = read_json(str(about))
    workflow = None
    if about.parent.parent.name == "workflows":  # Each run of a workflow has a folder there, named by its id.
        workflow = about.parent.name
    return SubagentNote(
        at=0,
        name=string(meta.get("agentType")),
        call_id=string(meta.get("toolUseId")),
        is_finished=meta.get("finished") is True,
        in_background=meta.get("requestShape") == "background",
        description=string(meta.get("description")),
        workflow=workflow,
    )
