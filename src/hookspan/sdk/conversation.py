"""The model responses and tool calls of one turn or subagent.

**A tool call** is opened by whatever speaks of it first: the block that requests it, or a hook, which can arrive
before that block. Its span starts at the first sign that the CLI has taken it up (a hook, a permission request, an MCP
message). With no such sign the start is inferred when the result comes: a call waits for those before it, unless the
CLI runs that kind side by side.

**A response** comes as one block after another, and nothing marks the last. Results of its first calls can even land
between its blocks. Its frames carry a provisional output count; the final one comes later, in the transcript. So a
response stays open until both hold:

1. it is over: a later response has begun, or the conversation has ended;
2. the transcript has all of its blocks, or has moved on past it.

`report` then emits it, with the transcript's counts and times. If the transcript has not caught up `_PATIENCE` after
the end, it is emitted with what is known, and without an output count.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from .. import events as ev
from .. import tools
from .._json import MILLISECOND, SECOND
from ..agents.entries import Block, CallResult
from .transcripts import FollowedTranscript, LoggedResponse

Emit = Callable[[ev.Event], object]

_PATIENCE = 2 * SECOND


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


@dataclass(slots=True, eq=False)
class OpenResponse:
    id: str
    model: str | None
    at: int
    ready: int  # When its request could first have been sent.
    usage: ev.Usage  # Provisional until `stop_reason` is set.
    stop_reason: str | None = None
    blocks: dict[object, Block] = field(default_factory=dict)
    calls: list[OpenCall] = field(default_factory=list)
    prompts: list[str] = field(default_factory=list)  # Those that were handed to the model with the last results.
    seconds_to_first_chunk: float | None = None
    failure: ev.Failure | None = None

    @property
    def parts(self) -> list[ev.Answer | ev.ToolRequest]:
        return [part for block in self.blocks.values() for part in block.parts]

    def set_final(self, usage: ev.Usage, stop_reason: str) -> None:
        self.usage = usage
        self.stop_reason = stop_reason


class Conversation:
    """`owner` is the id of its turn or subagent."""

    def __init__(self, owner: str, emit: Emit, transcript: FollowedTranscript | None) -> None:
        self.owner = owner
        self.emit = emit
        self.calls = Calls(owner, emit)
        self.transcript = transcript
        self.ready = 0  # When the next request could first have been sent.
        self.latest = 0  # The last time that the CLI itself gave.
        self.responses: dict[str, OpenResponse] = {}
        self.last: OpenResponse | None = None
        self._first_prompts: list[str] = []
        self._over_since: int | None = None
        self._reported: set[str] = set()
        self._previous_calls: list[OpenCall] = []
        self._previous_end = 0

    @property
    def last_logged(self) -> LoggedResponse | None:
        return self._logged(self.last.id) if self.last else None

    def began(self, at: int, prompts: list[str]) -> None:
        self._first_prompts = [prompt for prompt in prompts if prompt]
        self.became_ready(at)
        for response in self.responses.values():
            response.ready = max(response.ready, at)

    def became_ready(self, at: int) -> None:
        self.ready = max(self.ready, at)

    def interrupted(self, at: int) -> None:
        self.calls.interrupted_at = at

    def ended(self, now: int) -> None:
        self._over_since = now

    def has_waited(self, now: int) -> bool:
        return self._over_since is not None and now - self._over_since > _PATIENCE

    def follows_tools(self, block: Block) -> bool:
        """Whether `block` begins the response that takes in the results of the last one's calls."""
        is_new = block.response_id not in self.responses and block.response_id not in self._reported
        return is_new and self.last is not None and bool(self.last.calls)

    def add_block(self, block: Block, now: int, from_frame: bool = True) -> None:
        if block.response_id in self._reported:
            return
        at = min(block.at or now, now)
        usage = block.usage or ev.Usage()
        response = self.responses.get(block.response_id)
        if response is None:
            response = OpenResponse(block.response_id, block.model, at, self.ready, usage)
            self.responses[response.id] = response
            if from_frame or self.last is None or self._end_of(self.last) <= at:
                self.last = response
        if from_frame and block.stop_reason:  # A response that was not streamed.
            response.set_final(usage, block.stop_reason)
        response.at = max(response.at, at) if response.blocks else at
        self.latest = max(self.latest, block.at or 0)
        key = block.uuid or len(response.blocks)
        if block.parts and key not in response.blocks:  # A subagent's blocks come by frame and by transcript.
            response.blocks[key] = block
            for part in block.parts:
                if isinstance(part, ev.ToolRequest):
                    self._requested(part, response, at, timed=block.at is not None)

    def stream_ended(self, output_tokens: int, stop_reason: str) -> None:
        if self.last:
            self.last.set_final(replace(self.last.usage, output_tokens=output_tokens), stop_reason)

    def add_result(self, result: CallResult, now: int) -> None:
        call = self.calls.open.get(result.call_id)
        if call is None:
            return
        self.latest = max(self.latest, result.at or 0)
        logged = self._logged(call.untimed_response) if call.untimed_response else None
        if logged and not call.started:
            call.requested_at = min(call.requested_at, logged.at)
        self.calls.end(call, result, min(result.at or now, now))

    def broke_off(self, failure: ev.Failure) -> None:
        """The last response may have been cut short; it was if it never gets its final counts."""
        if self.last and not self.last.failure:
            self.last.failure = failure

    def report(self, give_up: bool = False) -> None:
        """Emits the responses that are whole, in order. With `give_up`, all of them, with what is known."""
        for response in sorted(self.responses.values(), key=self._end_of):
            logged = self._logged(response.id)
            if not (give_up or self._is_whole(response, logged)):
                return
            del self.responses[response.id]
            self._reported.add(response.id)
            self.emit(self._answered(response, logged))
            if self.transcript:
                self.transcript.responses.pop(response.id, None)

    def _requested(self, request: ev.ToolRequest, response: OpenResponse, at: int, timed: bool) -> None:
        call = self.calls.get(request.id, request.name, request.input, at)
        if call.started and call.input is None:  # Begun on a sign that did not carry its input.
            self.calls.change_input(call, request.input)
        call.untimed_response = None if timed else response.id
        response.calls.append(call)

    def _logged(self, response_id: str) -> LoggedResponse | None:
        return self.transcript.responses.get(response_id) if self.transcript else None

    def _end_of(self, response: OpenResponse) -> int:
        logged = self._logged(response.id)
        return logged.at if logged else response.at

    def _is_whole(self, response: OpenResponse, logged: LoggedResponse | None) -> bool:
        is_over = self._over_since is not None
        if response is self.last and not is_over:
            return False
        if logged is None or self.transcript is None:
            return response.stop_reason is not None and is_over
        has_all = logged.uuids.issuperset(key for key in response.blocks if isinstance(key, str))
        return has_all or logged.at < self.transcript.latest

    def _answered(self, response: OpenResponse, logged: LoggedResponse | None) -> ev.ModelAnswered:
        final = logged.last if logged and logged.last.is_final else None
        if final and final.usage and final.stop_reason and not response.stop_reason:
            response.set_final(final.usage, final.stop_reason)
        is_final = response.stop_reason is not None
        at = self._end_of(response)
        sent = logged.first.requested_at if logged else None
        inputs: list[ev.Prompt | ev.ToolResult] = [call.result for call in self._previous_calls if call.result]
        inputs += map(ev.Prompt, self._first_prompts + response.prompts)
        answered = ev.ModelAnswered(
            id=response.id,
            at=at,
            owner=self.owner,
            started=min(sent or self._inferred_start(response, at), at),
            inferred=sent is None,
            model=response.model,
            requested_model=logged.first.requested_model if logged else None,
            usage=response.usage if is_final else replace(response.usage, output_tokens=None),
            inputs=inputs,
            outputs=response.parts,
            finish_reason=response.stop_reason,
            seconds_to_first_chunk=response.seconds_to_first_chunk,
            failure=None if is_final else response.failure,
        )
        self._first_prompts = []
        self._previous_calls = response.calls
        self._previous_end = at
        if logged:
            self.latest = max(self.latest, logged.at)
        return answered

    def _inferred_start(self, response: OpenResponse, ended: int) -> int:
        """The request went out once all that it carries was there."""
        ready = response.ready if response.ready <= ended else 0
        results_in = max((call.ended_at for call in self._previous_calls), default=0)
        return max(ready, self._previous_end, results_in) or ended
