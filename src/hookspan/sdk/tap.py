"""Listens to all that passes between one client and its CLI, and hands it to that client's `Connection`.

The SDK's private `Query` holds a client's callbacks and its transport. A tap wraps those callbacks, and the transport's
two directions. The application and the CLI still see the same messages in the same order. A frame waits only for the
loop's `Pace`, for a snapshot if files are tracked, and at the end of a turn for the application's session store.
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
from .keywords import Settings
from .pace import Pace
from .prompts import QueuedPrompt
from .session_store import SessionStoreWatch

if TYPE_CHECKING:
    from .track_files import FileTracking

_CLOSED = Failure("interrupted", "The client was closed before this ended.")
_EXITED = Failure("agent_exited", "The CLI exited before this ended.")
_RETRY_SECONDS = 0.1  # Between two readings of a transcript that ended spans are waiting for.
_WATCH_SECONDS = 0.5  # Between two looks at a running turn.
_read = contained(wire.read)


class Tap:
    """The tracing of one `Query`, from the moment that it is made until its client closes.

    Making a tap attaches it. `options` are the client's `ClaudeAgentOptions`, and `attempt` is the attempt to connect
    that the `Query` was made in.
    """

    def __init__(self, query: Any, settings: Settings, options: object, attempt: Attempt) -> None:
        connection = settings.open_connection(options)
        self._connection = connection
        self.fingerprint = connection.configuration.fingerprint
        self._attempt = attempt
        self._spawn = query.spawn_task  # The SDK cancels these tasks when the client closes.
        self.pace = Pace.of_this_loop()
        self._closing_at: int | None = None  # When the client began to close, if it has.
        self._retrying = False  # Whether the task of `_retry` is running.
        self._watching = False  # Whether that of `_watch` is.

        # These steps read what the application gave, and so may fail. They come before `query` is changed.
        hooks = callbacks.traced_hooks(connection, query.hooks)
        self.tracking: FileTracking | None = None
        if settings.track_files:
            self.tracking = _tracking(connection, settings.agent_name, options)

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
        query.close = self._wrap_close(query.close)

        _running.clients.add(self)
        # Exit handlers run last in, first out, and our spans must end before a provider's own handler flushes.
        atexit.unregister(_running.end_all)
        atexit.register(_running.end_all)

    def _track_files(self, query: Any, tracking: FileTracking) -> None:
        """Adds the hooks that take snapshots. The application's have been wrapped by now, so ours get no spans."""
        for matcher in query.hooks.get("PreToolUse", ()):
            matcher["hooks"] = [tracking.after_guard(hook) for hook in matcher["hooks"]]
        for event, matcher in tracking.hooks().items():
            query.hooks[event] = [*query.hooks.get(event, ()), matcher]
        if query.can_use_tool:
            query.can_use_tool = tracking.after_permission(query.can_use_tool)
        if hasattr(query.transport, "_max_buffer_size"):  # A Post hook's request holds a call's input and its result.
            query.transport._max_buffer_size *= 3

    def failed_to_connect(self, error: BaseException) -> bool:
        """Whether `error`, raised on the way to the first message, needs a span of its own."""
        if not self._attempt.is_connected:
            return True
        if not isinstance(error, Exception):
            return False  # It connected, and was then cancelled.
        turn_will_show_it = self._connection.last_turn_id or self._connection.prompts.waiting
        return not turn_will_show_it

    def abandon(self) -> None:
        """Ends the running turn, because the application has stopped reading from its `query()` for good.

        The SDK closes the CLI only when the generator is garbage collected, which may be much later.
        """
        if self._connection.turn:
            self.end("unknown")  # A call that is running may yet finish.

    @contained
    def end(self, outcome: Outcome = "interrupted", failure: Failure = _CLOSED) -> None:
        """Stops tracing. Spans that are still open end with `failure`, and calls among them with `outcome`."""
        if self._connection.closed:
            return
        _running.clients.discard(self)
        self._unwrap()
        if self.tracking:
            self.tracking.end_all_now()
        self._connection.close(self._closing_at or time.time_ns(), outcome, failure)

    def _wrap_transport(self, transport: Any) -> Callable[[], None]:
        """Listens to both directions of the transport. Returns a function that undoes that.

        The instance itself is changed. A proxy would not do, since the client writes through a reference of its own.
        """
        own_attributes = dict(vars(transport))
        write = transport.write
        read_messages = transport.read_messages

        async def tapped_write(data: str) -> None:
            prompt = self._writing(data)
            try:
                await write(data)
            except Exception:
                self._connection.prompts.withdraw(prompt)  # It never reached the CLI, so it starts no turn.
                raise

        def tapped_read_messages() -> _Frames:
            return _Frames(read_messages(), self)

        tapped = {"write": tapped_write, "read_messages": tapped_read_messages}
        vars(transport).update(tapped)

        def unwrap() -> None:
            for name, ours in tapped.items():
                if vars(transport).get(name) is not ours:
                    continue  # Other code has wrapped ours since.
                if name in own_attributes:
                    setattr(transport, name, own_attributes[name])
                else:
                    delattr(transport, name)  # That uncovers the method of its class.

        return unwrap

    def _wrap_close(self, close: Callable[[], Any]) -> Callable[[], Any]:
        async def tapped_close() -> None:
            if self._closing_at is None:
                self._closing_at = time.time_ns()
            try:
                await close()
                if self.tracking:
                    await self.tracking.end_all()
            finally:
                self.end()  # After the CLI has exited, and so has written all of its transcripts.

        return tapped_close

    @contained
    def _writing(self, data: str) -> QueuedPrompt | None:
        """Notes a prompt or an interrupt that is about to be sent to the CLI. Returns the prompt, if it is one."""
        if self._connection.closed:
            return None
        if data.startswith('{"type": "control_response"'):
            return None  # A callback's answer, which is known already and need not be parsed.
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
        """Takes a frame that belongs to no turn. The CLI's first yes to a request shows that it is connected."""
        if not self._attempt.is_connected and wire.grants_request(raw):
            self._attempt.is_connected = True
            seconds = (time.time_ns() - self._attempt.started) / 1e9
            self._connection.tracker.handle(Connected(seconds=seconds))

    @contained
    def saw(self, frame: frames.Frame, read_at: int | None = None) -> None:
        """Traces one frame. `read_at` is when it came, if it has been kept waiting."""
        connection = self._connection
        if connection.closed:
            return
        if isinstance(frame, frames.TurnResult) and frame.failure:
            has_started = self._attempt.is_connected or connection.turn
            if not has_started:  # No turn has run. The CLI says why it will not start, as for an unknown session.
                self._attempt.refusal = frame.failure.message
                return

        if isinstance(frame, frames.Request):
            requests.arrived(connection, frame, time.time_ns())
        else:
            routing.arrived(connection, frame, read_at or time.time_ns())
        if self._closing_at is None:
            self._start_timers()

    def _start_timers(self) -> None:
        """Starts the tasks that keep the trace moving if no further frame comes, where they are needed."""
        if not self._retrying and self._connection.is_waiting:
            self._retrying = True
            self._spawn(self._retry())
        if not self._watching and self._connection.is_running:
            self._watching = True
            self._spawn(self._watch())

    def stream_ended(self, error: BaseException) -> None:
        """Ends the trace when no more frames can come. `error` is what reading raised, even at a clean end."""
        if self._closing_at is not None:
            return  # Closing ends it, once the CLI has exited.
        if isinstance(error, Exception):
            message = contained(str)(error) or _EXITED.message
            self.end("unknown", Failure(_EXITED.type, message))
        else:
            self.end()  # The reader was cancelled.

    async def _retry(self) -> None:
        """Reads the transcripts again and again, for as long as ended spans wait for them.

        A transcript can lag the last frame of a turn, and an idle CLI sends no frame that would make us look.
        """
        try:
            while self._connection.is_waiting and not self._connection.closed:
                await anyio.sleep(_RETRY_SECONDS)
                went_well = await self.pace.run(self._catch_up)
                if not went_well:
                    break
        finally:
            self._retrying = False

    async def _watch(self) -> None:
        """Shows what is still running, at intervals, until nothing is.

        No frame comes while a tool or the model hangs, which is just when someone wants to see the turn.
        """
        try:
            await anyio.sleep(_WATCH_SECONDS)
            while await self.pace.run(self._show_running):
                await anyio.sleep(_WATCH_SECONDS)
        finally:
            self._watching = False

    @contained
    def _show_running(self) -> bool:
        """Returns whether something is still running."""
        if self._connection.is_running:
            self._connection.show_running(time.time_ns())
        return self._connection.is_running

    @contained
    def _catch_up(self) -> bool:
        """Returns True, so that the None of a contained fault can stop the retries."""
        self._connection.catch_up(time.time_ns())
        return True


class _Frames:
    """The transport's stream of messages, each of which is traced before the SDK gets it.

    This is not a generator, because that would need closing, and could be closed from the wrong task.
    """

    def __init__(self, source: AsyncIterator[Any], tap: Tap) -> None:
        self._source = aiter(source)
        self._tap = tap

    def __aiter__(self) -> _Frames:
        return self

    async def __anext__(self) -> Any:
        try:
            raw = await anext(self._source)
            frame = _read(raw)
            if not frame:
                self._tap.saw_other(raw)
                return raw
            if self._tap.tracking:
                await self._tap.tracking.ahead_of(frame)
            if isinstance(frame, frames.TurnResult) and self._tap.session_store.is_in_use:
                await self._store_then_end_turn(frame)
            else:
                await self._tap.pace.run(self._tap.saw, frame)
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
    from .track_files import FileTracking  # Only a client that tracks files loads the code for snapshots.

    return FileTracking(connection, agent_name or "claude", options)
