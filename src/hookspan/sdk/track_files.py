"""`track_files=True`: hooks of our own around each call that may write. They make no spans."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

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

_LONG_ENOUGH_TO_TYPE = 0.1
_MATCHER = f"^(?!(?:{'|'.join(WRITE_NO_FILES)})$)"


class FileTracking:
    def __init__(self, connection: Connection, agent: str, options: object) -> None:
        self._connection = connection
        self._watch = partial(Watch, home(), agent)
        cwd = getattr(options, "cwd", None) or "."
        self._added = [os.path.abspath(os.path.join(cwd, each)) for each in getattr(options, "add_dirs", None) or ()]
        self._open: dict[str, tuple[Json, CallIds]] = {}  # Each call's PreToolUse input, and its ids.
        self._snapshotting = anyio.Lock()

    def hooks(self) -> dict[str, dict[str, Any]]:
        callbacks = {"PreToolUse": self._before, "PostToolUse": self._after, "PostToolUseFailure": self._after}
        return {event: {"matcher": _MATCHER, "hooks": [callback]} for event, callback in callbacks.items()}

    def after_permission(self, callback: Callback) -> Callback:
        """A person may edit files while they decide, so the snapshot is taken again."""

        async def can_use_tool(tool: str, input_: Any, request: Any) -> Any:
            answer = await callback(tool, input_, request)
            await self._again(getattr(request, "tool_use_id", None), getattr(answer, "updated_input", None) or input_)
            return answer

        return can_use_tool

    def after_guard(self, callback: Callback) -> Callback:
        """Likewise for a PreToolUse callback that takes its time."""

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
        for call_id in list(self._open):
            await self._end(call_id)

    def end_all_now(self) -> None:
        """For where there is no event loop to leave."""
        for call_id in list(self._open):
            self._tell(call_id, _quietly(self._finish, call_id, 0))

    async def _before(self, payload: Json, call_id: str | None, *_: object) -> Json:
        if call_id and may_write(str(payload.get("tool_name")), payload.get("tool_input")):
            trace = get_current_span(self._connection.tracker.context_of(call_id)).get_span_context()
            conversation = self._connection.conversation_of(string(payload.get("agent_id")))
            model = conversation and ((conversation.last and conversation.last.model) or conversation.model)
            trace_id = f"{trace.trace_id:032x}" if trace.is_valid else None
            self._open[call_id] = payload, CallIds(call_id, trace_id, model or string(payload.get("model")))
            async with self._snapshotting:
                await self._off_loop(self._begin, call_id, payload)
        return {}

    async def _again(self, call_id: str | None, input_: object) -> None:
        if call_id in self._open:
            payload = {**self._open[call_id][0], "tool_input": input_}
            async with self._snapshotting:
                await self._off_loop(self._drop, call_id)
            await self._before(payload, call_id)

    async def _after(self, payload: Json, call_id: str | None, *_: object) -> Json:
        if call_id in self._open:
            ran = nanoseconds(payload.get("duration_ms"))
            await self._end(call_id, 0 if ran is None else time.time_ns() - ran)
        return {}

    async def _end(self, call_id: str, since: int = 0) -> None:
        self._tell(call_id, await self._off_loop(self._finish, call_id, since))

    async def _off_loop(self, work: Callable[..., Changes | None], *arguments: object) -> Changes | None:
        with anyio.move_on_after(3 * SECONDS, shield=True):
            return await anyio.to_thread.run_sync(_quietly, work, *arguments, abandon_on_cancel=True)
        return None

    @contained
    def _over(self, frame: frames.Frame) -> Sequence[tuple[str, bool]]:
        """The calls that `frame` ends, each with whether it may have run."""
        if isinstance(frame, frames.User):
            return [(each.call_id, self._ran(each)) for each in frame.results if each.call_id in self._open]
        if isinstance(frame, (frames.TurnResult, frames.TaskNotification)):
            agent_id = frame.task_id if isinstance(frame, frames.TaskNotification) else None
            return [(id_, True) for id_, (payload, _) in self._open.items() if payload.get("agent_id") == agent_id]
        return ()

    def _ran(self, result: CallResult) -> bool:
        found = self._connection.find_call(result.call_id)
        was_interrupted = found is not None and found[0].calls.interrupted_at is not None
        timed_out = result.failure is not None and result.failure.type == "timeout"
        return timed_out or result.given(interrupted=was_interrupted).outcome in ("ok", "interrupted")

    def _tell(self, call_id: str, changes: Changes | None) -> None:
        if changes:
            event = ev.FilesChanged(
                id=call_id, paths=changes.paths, added=changes.added, removed=changes.removed, shared=changes.shared
            )
            self._connection.tracker.handle(event)

    def _begin(self, call_id: str, payload: Json) -> None:
        watch = self._watch(str(payload.get("session_id")))
        watch.add_folders(self._added)
        watch.begin(call_id, *_called(payload))

    def _drop(self, call_id: str) -> None:
        if opened := self._open.pop(call_id, None):
            self._watch(str(opened[0].get("session_id"))).drop(call_id)

    def _finish(self, call_id: str, since: int) -> Changes | None:
        if (opened := self._open.pop(call_id, None)) is None:
            return None
        payload, ids = opened
        return self._watch(str(payload.get("session_id"))).end(call_id, ids, _called(payload), since)


def _called(payload: Json) -> tuple[str, object, str]:
    return str(payload.get("tool_name")), mapping(payload.get("tool_input")), string(payload.get("cwd")) or "."


@contained
def _quietly(work: Callable[..., Changes | None], *arguments: object) -> Changes | None:
    try:
        return work(*arguments)
    except (OSError, StoreError) as error:
        warn_once(f"hookspan could not tell which lines a call changed: {error}")
        return None
