"""Follows the tool calls of one turn or subagent, and makes the events that start and end their spans.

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

Emit = Callable[[ev.Event], object]  # Gives an event to the tracker.


@dataclass(slots=True, eq=False)
class OpenCall:
    """What is known so far of one tool call.

    Attributes:
        id: The id that the model gave it.
        name: The name of its tool.
        input: Its latest input, which a hook may have changed. None if no sign of it has carried one yet.
        requested_at: When the model asked for it, or when we first heard of it if that was earlier.
        asked_for: The model's own input.
        untimed_block: The block that asked for it, if its frame had no time. The transcript then has the time.
        is_new: Whether it was seen to be asked for, and so is no late news of an earlier call with the same id. Some
            gateways number their calls anew in each response.
        is_in_response: Whether the block that asks for it has come.
        started: Whether its span has started.
        refused: Whether the CLI said that it denied permission.
        ran: Whether a Post hook or an MCP message has shown that the tool ran.
        reported: The result that a Post hook was shown. It stands in if no frame or transcript has one.
        result: Its result, once it has ended.
        result_number: The place of that result among those of its conversation.
        ended: When it ended.
    """

    id: str
    name: str
    input: object
    requested_at: int
    asked_for: object = None
    untimed_block: Block | None = None
    is_new: bool = False
    is_in_response: bool = False
    started: bool = False
    refused: bool = False
    ran: bool = False
    reported: CallResult | None = None
    result: CallResult | None = None
    result_number: int = 0
    ended: int | None = None


class OpenCalls:
    """The calls of the turn or subagent whose id is `owner`. `open` has those with no result yet, by their ids."""

    def __init__(self, owner: str, emit: Emit, repeats: Repeats, *, is_subagent: bool) -> None:
        self.open: dict[str, OpenCall] = {}
        self.interrupted_at: int | None = None  # When the application asked for an interrupt, if it has.
        self._owner = owner
        self._emit = emit
        self._repeats = repeats
        self._subagent: str | None = None  # Repeats are counted for each subagent, and under None for the main agent.
        if is_subagent:
            self._subagent = owner
        self._order = CallOrder()
        # A subagent's block may be only in its transcript, which can lag behind both the hooks and the result.
        self._ended_ahead_of_block: dict[str, OpenCall] = {}
        self._result_numbers = itertools.count()

    @property
    def last_end(self) -> int:
        """When the latest of the calls ended, or 0."""
        return self._order.last_end

    def get(self, id_: str, *, name: str, input_: object, at: int) -> OpenCall:
        """Returns the open call with this id, and opens it if this is the first sign of it."""
        call = self.open.get(id_)
        if call is None:
            call = OpenCall(id=id_, name=name, input=input_, requested_at=at)
            self.open[id_] = call
            self._order.note_request(call)
        return call

    def requested(self, request: ev.ToolRequest, at: int) -> OpenCall:
        """Notes the model's own request for a call, and returns the call."""
        if ended := self._ended_ahead_of_block.pop(request.id, None):
            return ended
        call = self.get(request.id, name=request.name, input_=request.input, at=at)
        call.asked_for = request.input
        call.is_new = True
        call.is_in_response = True
        # A hook may have opened it out of order. Its true place is here, after the calls of the earlier blocks, and
        # before those whose blocks are still to come.
        still_to_come = [other for other in self.open.values() if not other.is_in_response]
        for each in (call, *still_to_come):
            self._order.forget(each)
            self._order.note_request(each)
        if call.started and call.input is None:  # It began on a sign that did not carry its input.
            self.change_input(call, request.input, at)
        return call

    def start(self, call: OpenCall, at: int, inferred: bool = False) -> None:
        """Starts the call's span, unless it has one. `inferred` says that the time was worked out, and not seen."""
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

    def start_by_order(self, call: OpenCall) -> int:
        """Starts the call's span at the time when the calls before it let it begin, and returns that time.

        This is for a sign of the call that has no time, or that may have been read late.
        """
        side_by_side = runs_side_by_side(call.name, call.input)
        started = self._order.start_of(call.requested_at, side_by_side=side_by_side)
        self.start(call, started, inferred=True)
        return started

    def start_running(self, since: int) -> None:
        """Starts the calls that must have been running since this time, so that one which hangs has a span to show."""
        for call in self._at_front():
            if max(call.requested_at, self.last_end) < since:
                self.start_by_order(call)

    def change_input(self, call: OpenCall, input_: object, at: int) -> None:
        call.input = input_
        self._emit(ev.ToolInputChanged(id=call.id, at=at, input=input_))

    def has_neighbours(self, call: OpenCall) -> bool:
        """Whether the call may have waited for another, or another for it."""
        return len(self.open) > 1 or self.last_end > call.requested_at

    def end(self, call: OpenCall, result: CallResult, at: int) -> None:
        """Ends the call's span with its result. If there was no sign of its start, the span starts here too."""
        side_by_side = runs_side_by_side(call.name, call.input, only_reads=result.only_reads)
        started = self._order.note_end(call, result, requested_at=call.requested_at, at=at, side_by_side=side_by_side)
        self.start(call, started, inferred=True)

        del self.open[call.id]
        if not call.is_in_response:
            self._ended_ahead_of_block[call.id] = call

        # A result alone does not always tell a failure from a refusal or an interrupt, so add what else was seen.
        interrupted = self.interrupted_at is not None and self.interrupted_at <= at + MILLISECOND
        call.result = result.given(ran=call.ran, refused=call.refused, interrupted=interrupted)
        call.result_number = next(self._result_numbers)
        call.ended = at
        repeats = self._repeats.number_of(self._subagent, call.name, call.asked_for or call.input, call.result)
        self._emit(call.result.as_event(call.id, at, repeats=repeats, awaits_result_tokens=True))

    def abandon(self) -> None:
        """Stops waiting for results, and gives each call its span. The tracker ends an open one with its owner."""
        for call in list(self.open.values()):
            if call.reported and call.reported.at:
                self.end(call, call.reported, call.reported.at)
            else:
                self.start_by_order(call)
                self._order.forget(call)
        self.open.clear()

    def _at_front(self) -> list[OpenCall]:
        """The open calls that wait for no other: the first ones if they run side by side, or else the first alone."""
        calls = list(self.open.values())
        together = []
        for call in calls:
            if not runs_side_by_side(call.name, call.input):
                break
            together.append(call)
        if together:
            return together
        return calls[:1]
