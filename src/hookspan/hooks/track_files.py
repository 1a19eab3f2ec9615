"""The `track_files` option in a hook: a snapshot at a call's Pre hook, and another at its Post hook.

Their difference is what the call changed. A call that gets no Post hook is left to the flush's `leftovers`.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from ..agents.hook_event import HookEvent
from ..privacy import Gate
from ..tools import may_write
from . import spool
from .record import Record

if TYPE_CHECKING:
    from ..files.entry import Changes
    from ..files.watch import Watch

_TOOL_EVENTS = ("PreToolUse", "PostToolUse", "PostToolUseFailure")


@contextmanager
def watching(home: str, agent: str, session: str) -> Iterator[Watch]:
    """Gives the session's snapshots. A fault in the block is logged, and the code after the block then runs."""
    from ..files.watch import Watch

    try:
        yield Watch(home, agent, session)
    except Exception as error:
        spool.log(home, f"Could not tell which lines a call changed: {error}")


def around_call(home: str, record: Record, event: HookEvent, gate: Gate) -> dict[str, Any] | None:
    """Takes or ends the snapshots of the call that the event is about, and returns what the call changed.

    `event` is the record's, as it was before the gate.
    """
    tool = event.tool_name or ""
    is_watched = event.kind in _TOOL_EVENTS and may_write(tool, event.tool_input)
    if not (is_watched or event.batch):
        return None
    with watching(home, record.agent, record.event.session) as watch:
        for call_id in event.batch:  # Those that ran have had their Post hook.
            watch.drop(call_id)
        if not is_watched:
            return None

        key = event.call_id or key_without_id(event.agent_id, event.digest)
        called = tool, event.tool_input, event.cwd or "."
        if event.kind == "PreToolUse":
            watch.add_folders(record.added)
            watch.begin(key, *called, is_unique=event.call_id is not None)
        elif event.outcome == "denied":
            watch.drop(key)
        else:
            from ..files.ledger import CallIds

            ids = CallIds(event.call_id, None, None)
            if changes := watch.end(key, ids, called, _start_of_call(event)):
                return gated_changes(gate, tool, changes)
    return None


def has_open_snapshots(home: str, record: Record) -> bool:
    """Whether some call of the record's session has had its first snapshot, and not its second."""
    with watching(home, record.agent, record.event.session) as watch:
        return bool(watch.running())
    return False


def key_without_id(agent_id: str | None, digest: str | None) -> str:
    """Names the snapshots of a call whose hooks give no id."""
    return f"{agent_id} {digest}"


def gated_changes(gate: Gate, tool: str, changes: Changes) -> dict[str, Any]:
    """What a call changed, as a record keeps it. The paths count as part of the tool's input."""
    paths: tuple[str, ...] = ()
    if gate.allows("tool_input", tool):
        paths = gate.labels(changes.paths)
    return {**vars(changes), "paths": paths, "count": len(changes.paths)}


def _start_of_call(post_hook: HookEvent) -> int:
    """When the tool began to run, or 0 if the agent does not say."""
    if post_hook.duration is None:
        return 0
    return post_hook.at - post_hook.duration
