"""A session's transcript and those of its subagents, as one log."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from ..._json import SECOND, parse, string
from ..entries import CallResult, Entry, SubagentNote
from .transcript import Transcript, subagent_path

MARKS_ENDINGS = True


def read(path: str, since: int, subagents: Mapping[str, str]) -> Iterator[tuple[str | None, Entry]]:
    main = Path(path)
    known = set(subagents)
    for entry in Transcript(main, since).read():
        if isinstance(entry, CallResult) and entry.launched:
            known.add(entry.launched)
        yield None, entry
    for file in sorted(subagent_path(main, "").parent.rglob("agent-*.jsonl")):
        agent_id = file.stem.removeprefix("agent-")
        about = file.with_suffix(".meta.json")
        with suppress(OSError):
            # The CLI's own helpers, as for a compaction, have a transcript and nothing else.
            if file.stat().st_mtime_ns > since - SECOND and (agent_id in known or about.is_file()):
                yield from ((agent_id, entry) for entry in Transcript(file, since).read())
                meta = parse(about.read_bytes())
                name = string(meta.get("agentType"))
                call_id = string(meta.get("toolUseId"))
                yield agent_id, SubagentNote(0, name, call_id, is_finished=meta.get("finished") is True)
