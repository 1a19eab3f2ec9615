"""The tool calls of one turn or subagent.

A call is opened by whatever speaks of it first: the block that requests it, or a hook, which can arrive
before that block. Its span starts at the first sign that the CLI has taken it up (a hook, a permission request, an MCP
message). With no such sign the start is inferred when the result comes: a call waits for those before it, unless the
CLI runs that kind side by side.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass

from .. import events as ev
from .. import tools
from .._json import MILLISECOND
from ..agents.entries import CallResult

Emit = Callable[[ev.Event], object]


@dataclass(slots=True, eq=False)
class OpenCall:
    id: str
    name: str
    input: object
    requested_at: int
    untimed_response: str | None = None  # The response that asked for it, if its frame had no time.
    started: bool = False
    overlapped: bool = False  # It ended before an earlier call, or a later one before it.
    refused: bool = False
    ran: bool = False
    reported: CallResult | None = None  # By a Post hook; it stands in if no frame or transcript has the result.
    result: ev.ToolResult | None = None
    ended_at: int = 0

    @property
    def is_concurrent(self) -> bool:
        """Whether the CLI runs it side by side with its neighbours."""
        if tools.is_mcp(self.name):
            return self.overlapped
        only_reads = tools.is_reader(self.name) or tools.is_reading_command(self.name, self.input)
        return only_reads or tools.is_subagent(self.name)


class Calls:
    def __init__(self, owner: str, emit: Emit) -> None:
        self.open: dict[str, OpenCall] = {}
        self.last_end = 0
        self.interrupted_at: int | None = None
        self._owner = owner
        self._emit = emit
        self._last_serial_end = 0

    def get(self, id_: str, name: str, input_: object, at: int) -> OpenCall:
        call = self.open.get(id_)
        if call is None:
            call = self.open[id_] = OpenCall(id_, name, input_, at)
        return call

    def start(self, call: OpenCall, at: int | None, inferred: bool = False) -> None:
        """Starts the call's span: at `at` if there was a sign of the CLI taking it up, else at an inferred time."""
        if call.started:
            return
        call.started = True
        if at is None:
            waited_until = self._last_serial_end if call.is_concurrent else self.last_end
            at = max(call.requested_at, waited_until)
            inferred = True
        self._emit(ev.ToolStarted(call.id, at, self._owner, call.name, call.input, inferred))

    def start_by_order(self, call: OpenCall) -> int:
        """For a sign with no time, which may have been read late: it came after every result before it."""
        started = max(call.requested_at, self.last_end)
        self.start(call, started, inferred=True)
        return started

    def start_running(self, since: int) -> None:
        """Starts those that have waited for nothing else since then, so that one which hangs has a span to show."""
        calls = list(self.open.values())
        running = list(itertools.takewhile(lambda call: call.is_concurrent, calls)) or calls[:1]
        for call in running:
            if max(call.requested_at, self.last_end) < since:
                self.start(call, None)

    def change_input(self, call: OpenCall, input_: object) -> None:
        call.input = input_
        self._emit(ev.ToolInputChanged(call.id, input_))

    def end(self, call: OpenCall, result: CallResult, at: int) -> None:
        for earlier in self.open.values():
            if earlier is call:
                break
            earlier.overlapped = call.overlapped = True
        call.requested_at = min(call.requested_at, at)
        self.start(call, None)
        del self.open[call.id]
        interrupted = self.interrupted_at is not None and self.interrupted_at <= at + MILLISECOND
        result = result.given(ran=call.ran, refused=call.refused, interrupted=interrupted)
        if not (result.failure and result.failure.type == "unknown_tool"):  # Those are answered at once, out of turn.
            self.last_end = max(self.last_end, at)
            if not call.is_concurrent:
                self._last_serial_end = self.last_end
        call.ended_at = at
        call.result = ev.ToolResult(call.id, call.name, result.content, result.failure is not None)
        self._emit(result.as_event(call.id, at))

    def abandon(self) -> None:
        """Gives each call that has no result its span. The tracker ends those with their owner."""
        for call in list(self.open.values()):
            if call.reported and call.reported.at:
                self.end(call, call.reported, call.reported.at)
            else:
                self.start(call, None)
        self.open.clear()
