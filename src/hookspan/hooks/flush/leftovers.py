"""The `track_files` option in a flush: it ends the snapshots that no Post hook has ended, and names calls' traces."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from ..._json import SECOND
from ...agents.hook_event import HookEvent
from ...privacy import Gate
from .. import spool
from ..delivery.backlog import Backlog, Session
from ..record import Record
from ..timeline import Timeline
from ..timeline.runs import Call
from ..track_files import gated_changes, key_without_id, watching
from .sources import timeline_of

if TYPE_CHECKING:
    from ...files.ledger import CallIds

_LONGEST_UNSEEN = 120 * SECOND  # How long a command is taken to have run if its agent died under it.


def end_snapshots(home: str, session: Session, timeline: Timeline, gate: Gate) -> list[Call]:
    """Ends the snapshots of calls that are over and had no Post hook. Returns the calls that changed something."""
    changed = []
    calls = [call for run in timeline.runs for call in run.calls]
    with watching(home, session.agent, session.id) as watch:
        for running in watch.running():
            call = _call_of(running.key, running.started, calls)
            if call is None:
                if time.time_ns() - running.started > _LONGEST_UNSEEN:
                    watch.drop(running.key)
                continue
            if not (call.ended or call.run.ended):
                continue

            is_file_tool = any(each and each["scope"] for each in running.snapshots.values())
            if is_file_tool or _was_denied(call):
                watch.drop(running.key)  # A file tool with no Post hook has failed.
            elif changes := watch.end(running.key, _ids(call), until=_end_of(call)):
                call.files = gated_changes(gate, call.name, changes)
                changed.append(call)
    return changed


def end_snapshots_in_hook(home: str, record: Record, gate: Gate) -> None:
    """As `end_snapshots`, for a hook that cannot leave it to the flush. Its own `record` is not spooled yet."""
    backlog = Backlog(home)
    backlog.take_in()
    if session := backlog.session(record.agent, record.event.session):
        timeline = timeline_of(home, session, [*backlog.records(session).values(), record])
        spool_changes(home, record, end_snapshots(home, session, timeline, gate))


def spool_changes(home: str, like: Record, calls: list[Call]) -> None:
    """Keeps what `end_snapshots` found for the flushes to come, which build the timeline anew."""
    for call in calls:
        event = HookEvent(
            kind="Files",
            session=like.event.session,
            at=call.started + 1,  # Just after the event that makes the call.
            files=call.files,
            agent_id=call.run.agent_id,
            call_id=call.id,
            stamp=call.stamp,
            digest=call.digest,
        )
        spool.append(home, like.with_event(event))


def name_calls(home: str, session: Session, trace_ids: dict[Call, str]) -> None:
    """Tells the line ledger the trace and the model of each call that changed files. A hook knows neither."""
    if not any(call.files for call in trace_ids):
        return
    with watching(home, session.agent, session.id) as watch, watch.ledger.writing() as records:
        for call, trace_id in trace_ids.items():
            if call.files:
                records.name_call(call.files["entry"], _ids(call, trace_id, _model_of(call)))


def _call_of(key: str, started: int, calls: list[Call]) -> Call | None:
    """The call that a snapshot was taken for. Of several with its key, it is the one that started nearest in time."""
    candidates = [call for call in calls if _key_of(call) == key and not call.files]
    return min(candidates, key=lambda call: abs(call.started - started), default=None)


def _key_of(call: Call) -> str | None:
    if call.stamp:  # Its hooks gave no id, though the log may have since.
        return key_without_id(call.run.agent_id, call.digest)
    return call.id


def _was_denied(call: Call) -> bool:
    return call.result is not None and call.result.outcome == "denied"


def _end_of(call: Call) -> int:
    """The latest time at which a change can still be the call's."""
    run = call.run
    has_vanished = run.ended == run.latest and run.failure is not None and run.failure.type == "unknown"
    if call.ended is None and has_vanished:
        return run.latest + _LONGEST_UNSEEN
    return (call.ended or run.ended or 0) + SECOND // 10


def _model_of(call: Call) -> str | None:
    for response in call.run.responses.values():
        if call in response.calls:
            return response.model
    return None


def _ids(call: Call, trace_id: str | None = None, model: str | None = None) -> CallIds:
    from ...files.ledger import CallIds

    return CallIds(call.id, trace_id, model)
