"""Reads the part of an agent's log that goes with a session's records, and makes the timeline of the two."""

from __future__ import annotations

from collections.abc import Sequence

from ...agents import log_format
from ...agents.entries import Entry
from .. import spool
from ..delivery.backlog import LOG_LEADS_BY, Session
from ..record import Record
from ..timeline import Timeline


def timeline_of(home: str, session: Session, records: Sequence[Record], hooks_text_only: bool = False) -> Timeline:
    events = [record.event for record in records]
    reader = log_format(session.agent)
    # A subagent's hooks name its own log, if it has one. SubagentStop alone names its parent's.
    logs = {event.agent_id: event.log for event in events if event.log and event.kind != "SubagentStop"}
    main = logs.pop(None, None) or next((event.log for event in reversed(events) if event.log), None)
    entries: list[tuple[str | None, Entry]] = []
    if reader and main:
        subagents = {agent_id: log for agent_id, log in logs.items() if agent_id and log}
        try:
            entries.extend(reader.read(main, log_start(session, records), subagents))
        except Exception as error:  # Its format is the agent's private matter.
            spool.log(home, f"The log of a {session.agent} session was not understood: {error!r:.80}")
    stops_are_final = not (reader and reader.MARKS_ENDINGS)
    return Timeline(
        entries,
        events,
        stops_are_final=stops_are_final,
        is_continued=bool(session.progress.since),
        hooks_text_only=hooks_text_only,
    )


def log_start(session: Session, records: Sequence[Record]) -> int:
    """What the log has from before a session was started or resumed under our hooks is history."""
    since = session.progress.since
    if records and (not since or records[0].event.kind == "SessionStart"):
        return max(since + 1, records[0].event.at - LOG_LEADS_BY)
    return since + 1
