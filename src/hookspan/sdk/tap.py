"""The tap on one `Query`. With `patch` and the relay in `mcp_tools`, it is all that touches the SDK's privates.

It wraps that instance's callbacks and its transport's two directions. The application and the CLI see the same messages
in the same order. A frame waits only for the loop's `pace`, and for a snapshot if files are tracked.
"""

from __future__ import annotations

import atexit
import json
import time
from collections.abc import AsyncIterator, Callable
from typing import TYPE_CHECKING, Any

import anyio
from opentelemetry import context as otel

from .. import _running
from .._faults import contained
from .._json import Json, mapping, string
from ..agents.claude import frames, wire
from ..agents.claude.messages import message_text
from ..events import Connected, Failure, Outcome
from . import callbacks, mcp_tools, requests, routing
from .connecting import Attempt
from .connection import Connection
from .pace import Pace
from .prompts import QueuedPrompt
from .session_store import SessionStoreWatch
from .settings import Settings

if TYPE_CHECKING:
    from .track_files import FileTracking

_CLOSED = Failure("interrupted", "The client was closed before this ended.")
_EXITED = Failure("agent_exited", "The CLI exited before this ended.")
_RETRY_SECONDS = 0.1
_WATCH_SECONDS = 0.5
_read = contained(wire.read)


class Tap:
    def __init__(self, query: Any, settings: Settings, options: object, attempt: Attempt) -> None:
        self._connection = connection = settings.open_connection(options)
        self.fingerprint = connection.configuration.fingerprint
        self._attempt = attempt
        self._spawn = query.spawn_task
        self.pace = Pace.of_this_loop()
        self._closing_at: int | None = None
        self._retrying = False
        self._watching = False
        hooks = callbacks.traced_hooks(connection, query.hooks)
        self.tracking = _tracking(connection, settings.agent_name, options) if settings.track_files else None
        self._unwrap = self._wrap_transport(query.transport)
        query.hooks = hooks
        if query.can_use_tool:
            query.can_use_tool = callbacks.traced_permission(connection, query.can_use_tool)
        if self.tracking:
            self._track_files(query, self.tracking)
        query._handle_sdk_mcp_request = mcp_tools.traced_mcp(
            connection, query._handle_sdk_mcp_request, query.sdk_mcp_servers
        )
        self.session_store = SessionStoreWatch(query, connection)
        query.close = self._closing(query.close)
        _running.clients.add(self)
        # Last in, first out: our spans must end before a provider's own exit handler flushes.
        atexit.unregister(_running.end_all)
        atexit.register(_running.end_all)

    def _track_files(self, query: Any, tracking: FileTracking) -> None:
        for matcher in query.hooks.get("PreToolUse", ()):
            matcher["hooks"] = [tracking.after_guard(hook) for hook in matcher["hooks"]]
        for event, matcher in tracking.hooks().items():
            query.hooks[event] = [*query.hooks.get(event, ()), matcher]
        if query.can_use_tool:
            query.can_use_tool = tracking.after_permission(query.can_use_tool)
        if hasattr(query.transport, "_max_buffer_size"):  # A Post hook's request holds a call's input and its result.
            query.transport._max_buffer_size *= 3

    def failed_to_connect(self, error: BaseException) -> bool:
        """Whether `error`, raised on the way to the first message, needs a span of its own. A turn would show it."""
        connection = self._connection
        if not self._attempt.is_connected:
            return True
        return isinstance(error, Exception) and not (connection.last_turn_id or connection.prompts.waiting)

    def abandon(self) -> None:
        """The application stopped reading for good. The SDK closes the CLI only when it is garbage collected."""
        if self._connection.turn:
            self.end("unknown")  # A call that is running may yet finish.

    @contained
    def end(self, outcome: Outcome = "interrupted", failure: Failure = _CLOSED) -> None:
        if not self._connection.closed:
            _running.clients.discard(self)
            self._unwrap()
            if self.tracking:
                self.tracking.end_all_now()
            self._connection.close(self._closing_at or time.time_ns(), outcome, failure)

    def _wrap_transport(self, transport: Any) -> Callable[[], None]:
        # The instance, not a proxy: the client keeps its own reference to the transport and writes to that.
        own = dict(vars(transport))
        write = transport.write
        read = transport.read_messages

        async def tapped_write(data: str) -> None:
            sent = self._writing(data)
            try:
                await write(data)
            except Exception:
                self._connection.prompts.withdraw(sent)
                raise

        def unwrap() -> None:
            for name, ours in tapped.items():
                if vars(transport).get(name) is not ours:
                    continue
                if name in own:
                    setattr(transport, name, own[name])
                else:
                    delattr(transport, name)

        tapped = {"write": tapped_write, "read_messages": lambda: _Frames(read(), self)}
        vars(transport).update(tapped)
        return unwrap

    def _closing(self, close: Callable[[], Any]) -> Callable[[], Any]:
        async def tapped_close() -> None:
            self._closing_at = self._closing_at or time.time_ns()
            try:
                await close()
                if self.tracking:
                    await self.tracking.end_all()
            finally:
                self.end()  # After the CLI has exited, and so has written all of its transcripts.

        return tapped_close

    @contained
    def _writing(self, data: str) -> QueuedPrompt | None:
        if data.startswith('{"type": "control_response"') or self._connection.closed:
            return None
        message = mapping(json.loads(data))
        now = time.time_ns()
        if mapping(message.get("request")).get("subtype") == "interrupt":
            self._connection.interrupt(now)
        if message.get("type") != "user":
            return None
        prompt = QueuedPrompt(message_text(message), now, otel.get_current(), string(message.get("uuid")))
        self._connection.prompts.add(prompt)
        return prompt

    @contained
    def saw_other(self, raw: Json) -> None:
        """A frame that belongs to no turn."""
        if not self._attempt.is_connected and wire.grants_request(raw):
            self._attempt.is_connected = True
            self._connection.tracker.handle(Connected(seconds=(time.time_ns() - self._attempt.started) / 1e9))

    @contained
    def saw(self, frame: frames.Frame, read_at: int | None = None) -> None:
        connection = self._connection
        if connection.closed:
            return
        if (
            isinstance(frame, frames.TurnResult)
            and frame.failure
            and not (self._attempt.is_connected or connection.turn)
        ):
            self._attempt.refusal = frame.failure.message  # Such as of an unknown session. There was no turn.
            return
        if isinstance(frame, frames.Request):
            requests.arrived(connection, frame, time.time_ns())
        else:
            routing.arrived(connection, frame, read_at or time.time_ns())
        if not self._retrying and self._closing_at is None and connection.is_waiting:
            self._retrying = True
            self._spawn(self._retry())
        if not self._watching and self._closing_at is None and connection.is_running:
            self._watching = True
            self._spawn(self._watch())

    def stream_ended(self, error: BaseException) -> None:
        if self._closing_at is not None:
            return
        if not isinstance(error, Exception):
            self.end()
        else:
            self.end("unknown", Failure(_EXITED.type, contained(str)(error) or _EXITED.message))

    async def _retry(self) -> None:
        """A transcript can lag the last frame of a turn, and an idle CLI sends no frame that would make us look."""
        try:
            while self._connection.is_waiting and not self._connection.closed:
                await anyio.sleep(_RETRY_SECONDS)
                if not await self.pace.run(self._catch_up):
                    break
        finally:
            self._retrying = False

    async def _watch(self) -> None:
        """No frame comes while a tool or the model hangs, which is just when someone wants to see the turn."""
        try:
            await anyio.sleep(_WATCH_SECONDS)
            while await self.pace.run(self._look):
                await anyio.sleep(_WATCH_SECONDS)
        finally:
            self._watching = False

    @contained
    def _look(self) -> bool:
        """Returns whether to look again."""
        if self._connection.is_running:
            self._connection.look(time.time_ns())
        return self._connection.is_running

    @contained
    def _catch_up(self) -> bool:
        self._connection.catch_up(time.time_ns())
        return True


class _Frames:
    """Not a generator, which would need closing and could be closed from the wrong task."""

    def __init__(self, source: AsyncIterator[Any], tap: Tap) -> None:
        self._source = aiter(source)
        self._tap = tap

    def __aiter__(self) -> _Frames:
        return self

    async def __anext__(self) -> Any:
        try:
            raw = await anext(self._source)
            if frame := _read(raw):
                if self._tap.tracking:
                    await self._tap.tracking.ahead_of(frame)
                if isinstance(frame, frames.TurnResult) and self._tap.session_store.is_in_use:
                    await self._store_then_end_turn(frame)
                else:
                    await self._tap.pace.run(self._tap.saw, frame)
            else:
                self._tap.saw_other(raw)
        except BaseException as error:
            self._tap.stream_ended(error)
            raise
        return raw

    async def _store_then_end_turn(self, result: frames.TurnResult) -> None:
        """Keeps the turn's span open for news of a failed write. It still ends at the time of its result."""
        read_at = time.time_ns()
        try:
            await self._tap.session_store.flush()
        finally:
            self._tap.saw(result, read_at)


def _tracking(connection: Connection, agent_name: str | None, options: object) -> FileTracking:
    from .track_files import FileTracking

    return FileTracking(connection, agent_name or "claude", options)
