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
    """What has happened in the session since its last quiet point. A log that cannot be read leaves the hooks' word."""
    events = [record.event for record in records]
    reader = log_format(session.agent)
    # A subagent's hooks name its own log, if it has one. SubagentStop alone names its parent's.
    logs = {event.agent_id: event.log for event in events if event.log and event.kind != "SubagentStop"}
    main_log = logs.pop(None, None) or latest_log(records)
    subagent_logs = {agent_id: log for agent_id, log in logs.items() if agent_id}

    entries: list[tuple[str | None, Entry]] = []
    if reader and main_log:
        try:
            entries.extend(reader.read(main_log, log_start(session, records), subagent_logs))
        except Exception as error:  # Its format is the agent's private matter.
            spool.log(home, f"The log of a {session.agent} session was not understood: {error!r:.80}")
    return Timeline(
        entries,
        events,
        stops_are_final=not (reader and reader.MARKS_ENDINGS),
        is_continued=bool(session.progress.since),
        hooks_text_only=hooks_text_only,
    )


def latest_log(records: Sequence[Record]) -> str | None:
    """The log that was named last."""
    for record in reversed(records):
        if record.event.log:
            return record.event.log
    return None


def log_start(session: Session, records: Sequence[Record]) -> int:
    """The time from which to read the log.

    What it has up to the last quiet point is done with. What it has from before the session was started or resumed
    under our hooks is history, and is left to an import.
    """
    since = session.progress.since
    if records and (not since or records[0].event.kind == "SessionStart"):
        return max(since + 1, records[0].event.at - LOG_LEADS_BY)
    return since + 1
