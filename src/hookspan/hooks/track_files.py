"""`track_files` for command hooks: a snapshot at a call's Pre hook, and another at its Post hook or its turn's end."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from .._json import SECOND
from ..agents.hook_event import HookEvent
from ..privacy import Gate
from ..tools import may_write
from . import spool
from .record import Record

if TYPE_CHECKING:
    from ..files.entry import Changes
    from ..files.ledger import CallIds
    from ..files.watch import Watch
    from .backlog import Session
    from .runs import Call
    from .timeline import Timeline

_LONGEST_UNSEEN = 120 * SECOND  # How long a command is taken to have run if its agent died under it.
_TOOL_EVENTS = ("PreToolUse", "PostToolUse", "PostToolUseFailure")
_BETWEEN_TURNS = ("Stop", "StopFailure", "Interrupt", "SubagentStop", "SessionEnd", "UserPromptSubmit")


@contextmanager
def _watching(home: str, agent: str, session: str) -> Iterator[Watch]:
    from ..files.watch import Watch

    try:
        yield Watch(home, agent, session)
    except Exception as error:
        spool.log(home, f"Could not tell which lines a call changed: {error}")


def spool_with_files(home: str, record: Record, event: HookEvent, gate: Gate) -> None:
    """`event` is the record's, before the gate."""
    record.event.files = _around_call(home, record, event, gate)
    try:
        # Not left to the flush, since a person may be about to type. First, since the record lets a flush seal.
        if event.kind in _BETWEEN_TURNS and _has_open_calls(home, record):
            _end_leftovers_now(home, record, gate)
    finally:
        spool.append(home, record)


def end_leftovers(home: str, session: Session, timeline: Timeline, gate: Gate) -> list[Call]:
    """Ends the snapshots of calls that are over and had no Post hook. Returns those that changed something."""
    changed = []
    calls = [call for run in timeline.runs for call in run.calls]
    with _watching(home, session.agent, session.id) as watch:
        for running in watch.running():
            same = [call for call in calls if _key_of(call) == running.key and not call.files]
            call = min(same, key=lambda call: abs(call.started - running.started), default=None)
            if call is None:
                if time.time_ns() - running.started > _LONGEST_UNSEEN:
                    watch.drop(running.key)
            elif call.ended or call.run.ended:
                is_file_tool = any(each and each["scope"] for each in running.snapshots.values())
                if is_file_tool or (call.result and call.result.outcome == "denied"):
                    watch.drop(running.key)  # A file tool with no Post hook has failed.
                elif changes := watch.end(running.key, _ids(call.id), until=_end_of(call)):
                    call.files = _gated(gate, call.name, changes)
                    changed.append(call)
    return changed


def name_calls(home: str, session: Session, traces: dict[Call, str]) -> None:
    if any(call.files for call in traces):
        with _watching(home, session.agent, session.id) as watch, watch.ledger.writing() as records:
            for call, trace_id in traces.items():
                if call.files:
                    model = next((each.model for each in call.run.responses.values() if call in each.calls), None)
                    records.name_call(call.files["entry"], _ids(call.id, trace_id, model))


def spool_files_of(home: str, like: Record, calls: list[Call]) -> None:
    """Keeps what `end_leftovers` found for the flushes to come."""
    for call in calls:
        record = Record(**vars(like))
        record.event = HookEvent(kind="Files", session=like.event.session, at=call.started + 1, files=call.files)
        record.event.update(agent_id=call.run.agent_id, call_id=call.id, stamp=call.stamp, digest=call.digest)
        spool.append(home, record)


def _around_call(home: str, record: Record, event: HookEvent, gate: Gate) -> dict[str, Any] | None:
    """Takes or ends the snapshots of the call that `event` is about, and returns what it changed."""
    tool = event.tool_name or ""
    is_watched = event.kind in _TOOL_EVENTS and may_write(tool, event.tool_input)
    if not (is_watched or event.batch):
        return None
    with _watching(home, record.agent, record.event.session) as watch:
        for call_id in event.batch:  # Those that ran have had their Post hook.
            watch.drop(call_id)
        if not is_watched:
            return None
        key = event.call_id or f"{event.agent_id} {event.digest}"
        called = tool, event.tool_input, event.cwd or "."
        if event.kind == "PreToolUse":
            watch.add_folders(record.added)
            watch.begin(key, *called, is_unique=event.call_id is not None)
        elif event.outcome == "denied":
            watch.drop(key)
        else:
            since = 0 if event.duration is None else event.at - event.duration
            changes = watch.end(key, _ids(event.call_id), called, since)
            return _gated(gate, tool, changes) if changes else None
    return None


def _has_open_calls(home: str, record: Record) -> bool:
    with _watching(home, record.agent, record.event.session) as watch:
        return bool(watch.running())
    return False


def _end_leftovers_now(home: str, record: Record, gate: Gate) -> None:
    from .backlog import Backlog
    from .sources import timeline_of

    backlog = Backlog(home)
    backlog.take_in()
    if session := backlog.session(record.agent, record.event.session):
        timeline = timeline_of(home, session, [*backlog.records(session).values(), record])
        spool_files_of(home, record, end_leftovers(home, session, timeline, gate))


def _ids(call_id: str | None, trace_id: str | None = None, model: str | None = None) -> CallIds:
    from ..files.ledger import CallIds

    return CallIds(call_id, trace_id, model)


def _key_of(call: Call) -> str | None:
    """As `_around_call` named it."""
    return f"{call.run.agent_id} {call.digest}" if call.stamp else call.id


def _end_of(call: Call) -> int:
    run = call.run
    was_not_seen = call.ended is None and run.ended == run.latest and run.failure and run.failure.type == "unknown"
    if was_not_seen:
        return run.latest + _LONGEST_UNSEEN
    return (call.ended or run.ended or 0) + SECOND // 10


def _gated(gate: Gate, tool: str, changes: Changes) -> dict[str, Any]:
    paths = gate.labels(changes.paths) if gate.allows("tool_input", tool) else []
    return {**vars(changes), "paths": paths, "count": len(changes.paths)}
