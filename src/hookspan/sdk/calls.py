"""The tool calls of one turn or subagent.

A call is opened by whatever speaks of it first: the block that requests it, or a hook, which can arrive before that
block. Its span starts at the first sign that the CLI has taken it up (a hook, a permission request, an MCP message).
With no such sign, the start is inferred from the order of the calls when the result comes.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass

from .. import events as ev
from .._json import MILLISECOND
from ..agents.entries import Block, CallResult
from ..turns.calls import CallOrder, runs_side_by_side
from ..turns.repeats import Repeats

Emit = Callable[[ev.Event], object]


@dataclass(slots=True, eq=False)
class OpenCall:
    id: str
    name: str
    input: object
    requested_at: int
    asked_for: object = None  # The model's own input, which a hook may have changed since.
    untimed_block: Block | None = None  # The one that asked for it, if its frame had no time.
    is_new: bool = False  # It was seen to be asked for. Some gateways number their calls anew in each response.
    is_in_response: bool = False  # The block that asks for it has come.
    started: bool = False
    refused: bool = False
    ran: bool = False
    reported: CallResult | None = None  # By a Post hook; it stands in if no frame or transcript has the result.
    result: CallResult | None = None
    result_number: int = 0
    ended: int | None = None


class Calls:
    def __init__(self, owner: str, emit: Emit, repeats: Repeats, *, is_subagent: bool) -> None:
        self._repeats = repeats
        self._subagent = owner if is_subagent else None
        self.open: dict[str, OpenCall] = {}
        self.interrupted_at: int | None = None
        self._owner = owner
        self._emit = emit
        self._order = CallOrder()
        # A subagent's block may be only in its transcript, which can lag behind both the hooks and the result.
        self._ended_ahead_of_block: dict[str, OpenCall] = {}
        self._result_numbers = itertools.count()

    @property
    def last_end(self) -> int:
        return self._order.last_end

    def get(self, id_: str, name: str, input_: object, at: int) -> OpenCall:
        """The open call with this id, which is opened if need be."""
        call = self.open.get(id_)
        if call is None:
            call = self.open[id_] = OpenCall(id=id_, name=name, input=input_, requested_at=at)
            self._order.note_request(call)
        return call

    def requested(self, request: ev.ToolRequest, at: int) -> OpenCall:
        """The model's own request, which gives the call its place among the others."""
        if ended := self._ended_ahead_of_block.pop(request.id, None):
            return ended
        call = self.get(request.id, request.name, request.input, at)
        call.asked_for = request.input
        call.is_new = True
        call.is_in_response = True
        self._order.forget(call)
        self._order.note_request(call)
        if call.started and call.input is None:  # Begun on a sign that did not carry its input.
            self.change_input(call, request.input, at)
        return call

    def start(self, call: OpenCall, at: int, inferred: bool = False) -> None:
        """Starts the call's span, unless it has one."""
        if call.started:
            return
        call.started = True
        started = ev.ToolStarted(
            id=call.id,
            at=at,
            owner=self._owner,
            name=call.name,
            input=call.input,
            inferred=inferred,
            is_new=call.is_new,
        )
        self._emit(started)

    def start_in_turn(self, call: OpenCall) -> int:
        """For a sign that has no time, or may have been read late. Returns the start."""
        started = self._order.start_of(call.requested_at, side_by_side=runs_side_by_side(call.name, call.input))
        self.start(call, started, inferred=True)
        return started

    def start_running(self, since: int) -> None:
        """Starts those that have waited for nothing else since then, so that one which hangs has a span to show."""
        calls = list(self.open.values())
        running = list(itertools.takewhile(lambda call: runs_side_by_side(call.name, call.input), calls)) or calls[:1]
        for call in running:
            if max(call.requested_at, self.last_end) < since:
                self.start_in_turn(call)

    def change_input(self, call: OpenCall, input_: object, at: int) -> None:
        call.input = input_
        self._emit(ev.ToolInputChanged(id=call.id, at=at, input=input_))

    def has_neighbours(self, call: OpenCall) -> bool:
        """Whether it may have waited for another call, or another for it."""
        return len(self.open) > 1 or self.last_end > call.requested_at

    def end(self, call: OpenCall, result: CallResult, at: int) -> None:
        side_by_side = runs_side_by_side(call.name, call.input, only_reads=result.only_reads)
        started = self._order.note_end(call, result, requested_at=call.requested_at, at=at, side_by_side=side_by_side)
        self.start(call, started, inferred=True)
        del self.open[call.id]
        if not call.is_in_response:
            self._ended_ahead_of_block[call.id] = call
        interrupted = self.interrupted_at is not None and self.interrupted_at <= at + MILLISECOND
        call.result = result.given(ran=call.ran, refused=call.refused, interrupted=interrupted)
        call.result_number = next(self._result_numbers)
        call.ended = at
        ended = call.result.as_event(
            call.id,
            at,
            repeats=self._repeats.number_of(self._subagent, call.name, call.asked_for or call.input, call.result),
            awaits_result_tokens=True,
        )
        self._emit(ended)

    def abandon(self) -> None:
        """Gives each call that has no result its span. The tracker ends those with their owner."""
        for call in list(self.open.values()):
            if call.reported and call.reported.at:
                self.end(call, call.reported, call.reported.at)
            else:
                self.start_in_turn(call)
                self._order.forget(call)
        self.open.clear()
