"""The model responses of one turn or subagent, with their `calls`.

A response comes as one block after another, and nothing marks the last. Results of its first calls can even land
between its blocks. Its frames carry a provisional output count; the final one comes later, in the transcript. So a
response stays open until both hold:

1. it is over: a later response has begun, the conversation has ended, or no block has come for a while;
2. the transcript has all of its blocks, or has moved on past it.

`report` then emits it, with the transcript's counts and times. If the transcript has not caught up `_PATIENCE` after
the end, it is emitted with what is known, and without an output count.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from .. import events as ev
from .._json import SECOND
from ..agents.entries import Block, CallResult, advice_in
from ..charges import provisional, updated
from .billing import Billing
from .calls import Calls, Emit, OpenCall
from .transcripts import FollowedTranscript, LoggedResponse

_PATIENCE = 2 * SECOND
_QUIET = SECOND


@dataclass(slots=True, eq=False)
class OpenResponse:
    id: str
    model: str | None
    at: int
    ready: int  # When its request could first have been sent.
    usage: ev.Usage  # Provisional until `stop_reason` is set.
    stop_reason: str | None = None
    blocks: dict[object, Block] = field(default_factory=dict)
    uuids: set[str | None] = field(default_factory=set)  # Also of the blocks that say nothing.
    status: int | None = None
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

    def __init__(self, owner: str, emit: Emit, billing: Billing, transcript: FollowedTranscript | None) -> None:
        self.owner = owner
        self.billing = billing
        self.model: str | None = None  # The one that it is set to use.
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
        response.uuids.add(block.uuid)
        if block.failure and block.usage is None:  # The API refused the call.
            response.failure = block.failure
            response.status = block.status
        if from_frame and block.stop_reason:  # A response that was not streamed.
            response.set_final(usage, block.stop_reason)
        response.at = max(response.at, at) if response.blocks else at
        self.latest = max(self.latest, block.at or 0)
        key = block.uuid or len(response.blocks)
        if (
            block.parts or block.server_calls
        ) and key not in response.blocks:  # A subagent's blocks come by frame and by transcript.
            response.blocks[key] = block
            for part in block.parts:
                if isinstance(part, ev.ToolRequest):
                    self._requested(part, response, at, timed=block.at is not None)

    def stream_ended(self, usage: ev.Usage, stop_reason: str) -> None:
        if self.last:
            self.last.set_final(updated(self.last.usage, usage), stop_reason)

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

    @property
    def waits_for_price(self) -> bool:
        return self.last is not None and self.billing.should_wait(self.last.model, self.last.at)

    def unpriced(self) -> Iterator[tuple[str, ev.Usage]]:
        """The model and the counts so far of each call that has not been reported."""
        for response in self.responses.values():
            model = response.model
            usage = response.usage
            if logged := self._logged(response.id):
                model = logged.first.requested_model or model
                yield from ((adviser, counts) for adviser, counts in logged.last.advice if adviser)
                if logged.last.is_final and logged.last.usage:
                    usage = logged.last.usage
            if model:
                yield model, usage

    def report(self, give_up: bool = False, now: int = 0) -> None:
        """Emits the responses that are whole, in order. With `give_up`, all of them, with what is known."""
        for response in sorted(self.responses.values(), key=self._end_of):
            logged = self._logged(response.id)
            if not (give_up or self._is_whole(response, logged, now)):
                return
            if not give_up and self.billing.should_wait(response.model, response.at):
                return
            del self.responses[response.id]
            self._reported.add(response.id)
            answered = self._answered(response, logged)
            self.emit(answered)
            for advice in advice_in(answered, logged.last.advice if logged else ()):
                self.emit(replace(advice, cost_usd=self.billing.price(advice.model, advice.usage)))
            if self.transcript and response is not self.last:  # The last one is asked about again at the end.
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

    def _is_whole(self, response: OpenResponse, logged: LoggedResponse | None, now: int) -> bool:
        is_over = self._over_since is not None
        if response.failure and response.model is None:
            return is_over or response is not self.last
        if response is self.last and not is_over:
            # The transcript may be ahead of a slow reader's frames, so neither may have a block that the other lacks.
            return bool(logged and logged.last.is_final and logged.uuids == response.uuids and now - logged.at > _QUIET)
        if logged is None or self.transcript is None:
            return response.stop_reason is not None and is_over
        has_all = logged.uuids.issuperset(key for key in response.blocks if isinstance(key, str))
        return has_all or logged.at < self.transcript.latest

    def _answered(self, response: OpenResponse, logged: LoggedResponse | None) -> ev.ModelAnswered:
        final = logged.last if logged and logged.last.is_final else None
        if final and final.usage and final.stop_reason:
            response.set_final(final.usage, final.stop_reason)
        is_final = response.stop_reason is not None
        at = self._end_of(response)
        sent = logged.first.requested_at if logged else None
        inputs: list[ev.Prompt | ev.ToolResult] = [call.result for call in self._previous_calls if call.result]
        inputs += map(ev.Prompt, self._first_prompts + response.prompts)
        usage = response.usage if is_final else provisional(response.usage)
        asked = (logged.first.requested_model if logged else None) or (None if response.model else self.model)
        answered = ev.ModelAnswered(
            id=response.id,
            at=at,
            owner=self.owner,
            started=min(sent or self._inferred_start(response, at), at),
            inferred=sent is None,
            model=response.model,
            requested_model=asked,
            usage=usage,
            inputs=inputs,
            outputs=response.parts,
            finish_reason=response.stop_reason,
            seconds_to_first_chunk=response.seconds_to_first_chunk,
            failure=None if is_final else response.failure or (logged.last.failure if logged else None),
            status=response.status or (logged.first.status if logged else None),
            max_tokens=logged.first.max_tokens if logged else None,
            server_calls=[call for block in response.blocks.values() for call in block.server_calls],
            cost_usd=self.billing.price(asked or response.model, usage),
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
