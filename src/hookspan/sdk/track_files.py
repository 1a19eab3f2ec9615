"""Finds out which lines each call changes, for a client with `track_files=True`.

Hooks of our own take a snapshot before each call that may write, and compare the files with it afterwards. They make
no spans. The work on files is done in a thread, so that the application's event loop goes on.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import anyio
from opentelemetry.trace import get_current_span

from .. import events as ev
from .._faults import contained, warn_once
from .._json import Json, mapping, nanoseconds, string
from ..agents.claude import frames
from ..agents.entries import CallResult
from ..files.entry import Changes
from ..files.ledger import CallIds
from ..files.watch import SECONDS, Watch
from ..store.database import StoreError, home
from ..tools import WRITE_NO_FILES, may_write
from .app_code import Callback
from .connection import Connection
from .options import added_folders

_LONG_ENOUGH_TO_TYPE = 0.1  # Seconds.
_MATCHER = f"^(?!(?:{'|'.join(WRITE_NO_FILES)})$)"  # Every tool but those that write no files.


class _OpenCall(NamedTuple):
    """A call that has its snapshot and has not ended: its PreToolUse payload, and its ids for the line ledger."""

    payload: Json
    ids: CallIds


class FileTracking:
    """Tracks the files of one client. `agent` is the name under which the line ledger records its changes."""

    def __init__(self, connection: Connection, agent: str, options: object) -> None:
        self._connection = connection
        self._home = home()
        self._agent = agent
        self._added = [os.path.abspath(folder) for folder in added_folders(options)]
        self._open: dict[str, _OpenCall] = {}  # By the call's id.
        self._snapshotting = anyio.Lock()

    def hooks(self) -> dict[str, dict[str, Any]]:
        """Our own hooks, as one group for each event, in the form of the SDK's table."""
        callbacks = {"PreToolUse": self._before, "PostToolUse": self._after, "PostToolUseFailure": self._after}
        return {event: {"matcher": _MATCHER, "hooks": [callback]} for event, callback in callbacks.items()}

    def after_permission(self, callback: Callback) -> Callback:
        """Wraps `can_use_tool` so that the snapshot is taken again: a person may edit files while they decide."""

        async def can_use_tool(tool: str, input_: Any, request: Any) -> Any:
            answer = await callback(tool, input_, request)
            call_id = getattr(request, "tool_use_id", None)
            input_to_run = getattr(answer, "updated_input", None) or input_
            await self._again(call_id, input_to_run)
            return answer

        return can_use_tool

    def after_guard(self, callback: Callback) -> Callback:
        """Wraps a PreToolUse callback so that the snapshot is taken again if it took long enough for an edit."""

        async def hook(payload: Any, call_id: str | None, *rest: Any) -> Any:
            began = time.monotonic()
            output = await callback(payload, call_id, *rest)
            if time.monotonic() - began > _LONG_ENOUGH_TO_TYPE:
                await self._again(call_id, mapping(payload).get("tool_input"))
            return output

        return hook

    async def ahead_of(self, frame: frames.Frame) -> None:
        """Ends the calls that got no Post hook, before the application hears that they are over."""
        if not self._open:
            return
        for call_id, may_have_run in self._over(frame) or ():
            if may_have_run:
                await self._end(call_id)
            else:
                await self._off_loop(self._drop, call_id)

    async def end_all(self) -> None:
        """Ends every open call, as the client closes."""
        for call_id in list(self._open):
            await self._end(call_id)

    def end_all_now(self) -> None:
        """Ends every open call in this thread, for where nothing can be awaited, as when the process exits."""
        for call_id in list(self._open):
            changes = _quietly(self._finish, call_id, 0)
            self._report(call_id, changes)

    async def _before(self, payload: Json, call_id: str | None, *_: object) -> Json:
        """Our PreToolUse hook, which takes the snapshot."""
        if call_id and may_write(str(payload.get("tool_name")), payload.get("tool_input")):
            self._open[call_id] = _OpenCall(payload, self._ids_of(call_id, payload))
            async with self._snapshotting:
                await self._off_loop(self._begin, call_id, payload)
        return {}

    def _ids_of(self, call_id: str, payload: Json) -> CallIds:
        """What the line ledger keeps of a call, so that a line can be followed to its trace and its model."""
        span_context = get_current_span(self._connection.tracker.context_of(call_id)).get_span_context()
        trace_id = None
        if span_context.is_valid:
            trace_id = f"{span_context.trace_id:032x}"

        model = string(payload.get("model"))
        conversation = self._connection.conversation_of(string(payload.get("agent_id")))
        if conversation and conversation.last and conversation.last.model:
            model = conversation.last.model
        elif conversation and conversation.model:
            model = conversation.model
        return CallIds(call_id, trace_id, model)

    async def _again(self, call_id: str | None, input_: object) -> None:
        """Replaces an open call's snapshot with a new one. `input_` is the input that the call now has."""
        if call_id in self._open:
            payload = {**self._open[call_id].payload, "tool_input": input_}
            async with self._snapshotting:
                await self._off_loop(self._drop, call_id)
            await self._before(payload, call_id)

    async def _after(self, payload: Json, call_id: str | None, *_: object) -> Json:
        """Our PostToolUse and PostToolUseFailure hook."""
        if call_id not in self._open:
            return {}
        duration = nanoseconds(payload.get("duration_ms"))
        if duration is None:
            await self._end(call_id)
        else:
            await self._end(call_id, since=time.time_ns() - duration)
        return {}

    async def _end(self, call_id: str, since: int = 0) -> None:
        """Works out what a call changed, and reports it. `since` is when it began to run, or 0 if that is unknown."""
        changes = await self._off_loop(self._finish, call_id, since)
        self._report(call_id, changes)

    async def _off_loop(self, work: Callable[..., Changes | None], *arguments: object) -> Changes | None:
        """Does `work` in a thread. Cancelling does not cut it short, but the agent waits for it only so long."""
        with anyio.move_on_after(3 * SECONDS, shield=True):
            return await anyio.to_thread.run_sync(_quietly, work, *arguments, abandon_on_cancel=True)
        return None

    @contained
    def _over(self, frame: frames.Frame) -> Sequence[tuple[str, bool]]:
        """The open calls that `frame` ends, each with whether it may have run."""
        if isinstance(frame, frames.User):
            return [(each.call_id, self._may_have_run(each)) for each in frame.results if each.call_id in self._open]
        if isinstance(frame, frames.TaskNotification):
            ended_agent = frame.task_id
        elif isinstance(frame, frames.TurnResult):
            ended_agent = None  # The main agent has no id.
        else:
            return ()
        return [(id_, True) for id_, call in self._open.items() if call.payload.get("agent_id") == ended_agent]

    def _may_have_run(self, result: CallResult) -> bool:
        """Whether a call that got no Post hook may have changed files all the same."""
        if result.failure is not None and result.failure.type == "timeout":
            return True
        was_interrupted = False
        found = self._connection.find_call(result.call_id)
        if found:
            conversation, _ = found
            was_interrupted = conversation.calls.interrupted_at is not None
        return result.given(interrupted=was_interrupted).outcome in ("ok", "interrupted")

    def _report(self, call_id: str, changes: Changes | None) -> None:
        if changes:
            event = ev.FilesChanged(
                id=call_id, paths=changes.paths, added=changes.added, removed=changes.removed, shared=changes.shared
            )
            self._connection.tracker.handle(event)

    def _watch(self, payload: Json) -> Watch:
        """The snapshots of the session that sent `payload`."""
        return Watch(self._home, self._agent, str(payload.get("session_id")))

    def _begin(self, call_id: str, payload: Json) -> None:
        watch = self._watch(payload)
        watch.add_folders(self._added)
        watch.begin(call_id, *_called(payload))

    def _drop(self, call_id: str) -> None:
        """Throws a call's snapshot away, so that no change is put down to that call."""
        call = self._open.pop(call_id, None)
        if call is not None:
            self._watch(call.payload).drop(call_id)

    def _finish(self, call_id: str, since: int) -> Changes | None:
        call = self._open.pop(call_id, None)
        if call is None:
            return None
        return self._watch(call.payload).end(call_id, call.ids, _called(call.payload), since)


def _called(payload: Json) -> tuple[str, object, str]:
    """The call's tool, its input and the folder that it runs in."""
    tool = str(payload.get("tool_name"))
    folder = string(payload.get("cwd")) or "."
    return tool, mapping(payload.get("tool_input")), folder


@contained
def _quietly(work: Callable[..., Changes | None], *arguments: object) -> Changes | None:
    """Does `work`, and turns trouble with the disk or the ledger into a warning."""
    try:
        return work(*arguments)
    except (OSError, StoreError) as error:
        warn_once(f"hookspan could not tell which lines a call changed: {error}")
        return None
