"""Gathers the model responses of one turn or subagent, and decides when each is ready to become a chat span.

A response comes as one block after another, and nothing marks the last. Results of its first calls can even land
between its blocks. Its frames carry a provisional output count; the final one comes later, in the transcript. So a
response stays open until both hold:

1. it is over: a later response has begun, the conversation has ended, or no block has come for a while;
2. the transcript has all of its blocks, or has moved on past it.

`report` then emits it, with the transcript's counts, times and input. If the transcript has not caught up `_PATIENCE`
after the end, it is emitted with what is known, and without an output count.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from .. import events as ev
from .._json import SECOND
from ..agents.claude.lookups import TranscriptHistory
from ..agents.entries import Block, CallResult, PromptEntry
from ..charges import updated
from ..turns.chats import advice_of, chat_of
from ..turns.context import ContextMeter
from ..turns.repeats import Repeats
from ..turns.responses import RequestedCall, Response, ResponseIndex
from .billing import Billing
from .calls import Emit, OpenCall, OpenCalls
from .times import happened_at
from .transcripts import FollowedTranscript

_PATIENCE = 2 * SECOND  # How long we wait for a transcript, or for the frames that it is ahead of.
_QUIET = SECOND  # A response that has gained no block for this long is taken to be over.


@dataclass(eq=False, kw_only=True)
class OpenResponse(Response):
    """A response as the frames tell it, until the transcript completes it."""

    ready: int  # When its request could first have been sent.
    prompts: list[str] = field(default_factory=list)  # Those that seem to have gone out with the last results.
    cut_short_by: ev.Failure | None = None  # This counts only if it never gets its final counts.
    is_reported: bool = False
    was_summarised: bool = False  # A compaction has replaced it, and the results of its calls, with a summary.

    @property
    def unanswered_calls(self) -> Sequence[RequestedCall]:
        """Its calls, as far as the next request will carry their results."""
        if self.was_summarised:
            return ()
        return self.calls


class Conversation:
    """What one turn or subagent has said to the model and done: its responses, and its tool `calls`.

    Args:
        owner: The id of the turn or subagent, under whose span all of these go.
        emit: Gives an event to the tracker.
        billing: Prices its model calls.
        transcript: The file that has its final token counts, if that is known yet.
        first_prompts: Returns the prompts that it began with. A turn knows those only once its span has started.
        repeats: Counts the calls that do again what has just been done.
        is_subagent: Whether the owner is a subagent.
    """

    def __init__(
        self,
        owner: str,
        *,
        emit: Emit,
        billing: Billing,
        transcript: FollowedTranscript | None,
        first_prompts: Callable[[], list[str]],
        repeats: Repeats,
        is_subagent: bool = False,
    ) -> None:
        self.owner = owner
        self.billing = billing
        self.model: str | None = None  # The one that it is set to use.
        self.emit = emit
        self.calls = OpenCalls(owner, emit, repeats, is_subagent=is_subagent)
        self.meter = ContextMeter()  # A turn is given the one that the turns before it had.
        self.transcript = transcript
        self.ready = 0  # When the next request could first have been sent.
        self.latest = 0  # The last time that the CLI itself gave.
        self.compacting_since: int | None = None  # While a compaction runs.
        self.responses: list[OpenResponse] = []  # Those that have not been reported.
        self.last: OpenResponse | None = None  # The latest response, whether or not it has been reported.
        # The calls of the previous turn, if it was cut short before the model had their results.
        self.left_over_calls: Sequence[RequestedCall] = ()
        self._first_prompts = first_prompts
        self._index: ResponseIndex[OpenResponse] = ResponseIndex()
        self._over_since: int | None = None  # When we heard that the conversation had ended.
        self._last_reported: OpenResponse | None = None

    @property
    def last_logged(self) -> Response | None:
        """What the transcript has of the latest response, if anything."""
        if self.last is None:
            return None
        return self._logged(self.last)

    @property
    def unanswered_calls(self) -> Sequence[RequestedCall]:
        """The calls whose results the next request will carry."""
        if self.last is None:
            return self.left_over_calls
        return self.last.unanswered_calls

    def began(self, at: int) -> None:
        """Notes the start of the owner's span. A turn may learn that only after its first response has begun."""
        self.became_ready(at)
        for response in self.responses:
            response.ready = max(response.ready, at)

    def became_ready(self, at: int) -> None:
        """Notes that the next request cannot have been sent before this time, as when a hook held it up."""
        self.ready = max(self.ready, at)

    def interrupted(self, at: int) -> None:
        """Notes that the application has asked for an interrupt."""
        self.calls.interrupted_at = at

    def ended(self, now: int) -> None:
        """Notes that no more frames will come. The wait for the transcript begins now."""
        self._over_since = now

    def is_overdue(self, now: int) -> bool:
        """Whether it has ended, and has waited long enough for its transcript."""
        return self._over_since is not None and now - self._over_since > _PATIENCE

    def follows_tools(self, block: Block) -> bool:
        """Whether `block` begins the response that takes in the results of the last one's calls."""
        return self.last is not None and bool(self.last.calls) and self._index.find(block) is None

    def add_block(self, block: Block, now: int, from_frame: bool = True) -> None:
        """Adds a block to its response, and opens the calls that it asks for.

        A subagent's blocks come twice, by frame and by transcript, and either may come first.
        """
        at = happened_at(block.at, now)
        response = self._index.find(block)
        if response is None:
            self._drop_empty_stream()
            response = self._begin_response(block, at)
            # Frames come in order. The transcript may bring an earlier response, which sent no frame.
            if from_frame or self.last is None or self._end_of(self.last) <= at:
                self.last = response
        if response.is_reported:
            return
        ended = max(response.ended, at)  # `add` would go by the block's own time, which it may lack.
        for request in response.add(block):
            response.calls.append(self._requested(request, block, at))
        response.ended = ended
        self.latest = max(self.latest, block.at or 0)

    def stream_ended(self, usage: ev.Usage, stop_reason: str) -> None:
        """Gives the latest response its final counts. Only a client with partial messages hears them in a frame."""
        if self.last:
            self.last.finish(updated(self.last.usage or ev.Usage(), usage), stop_reason)

    def add_result(self, result: CallResult, now: int) -> None:
        """Ends a call with its result, unless the call has ended already."""
        call = self.calls.open.get(result.call_id)
        if call is None:
            return
        self.latest = max(self.latest, result.at or 0)
        if self.transcript:
            if call.untimed_block:
                logged = self.transcript.response_with(call.untimed_block)
                if logged:
                    call.requested_at = min(call.requested_at, logged.ended)
            self.transcript.explain(result)
        self.calls.end(call, result, happened_at(result.at, now))

    def compacted(self, compaction: ev.Compacted) -> None:
        """Notes a compaction. Results that were sent to be summarised are not in the next response's input."""
        self.compacting_since = None
        self.meter.compactions.append(compaction.at)
        if compaction.keeps_latest:
            return
        before = []
        for response in (self._last_reported, *self.responses):
            if response and self._end_of(response) <= compaction.at:
                before.append(response)
        if before:
            latest = max(before, key=self._end_of)
            latest.was_summarised = True
        else:
            self.left_over_calls = ()

    def compaction_failed(self, id_: str, at: int, failure: ev.Failure) -> None:
        """Emits a compaction that left the conversation as it was."""
        started = self.compacting_since or at
        self.compacting_since = None
        self.became_ready(at)
        self.emit(ev.Compacted(id=id_, at=at, owner=self.owner, started=started, failure=failure))

    def broke_off(self, failure: ev.Failure) -> None:
        """Notes that the last response may have been cut short. It was, if it never gets its final counts."""
        if self.last and not (self.last.failure or self.last.cut_short_by):
            self.last.cut_short_by = failure

    @property
    def waits_for_price(self) -> bool:
        """Whether the latest response should wait for the next bill, which will show its rate."""
        return self.last is not None and self.billing.should_wait(self.last.model, self.last.ended)

    def unpriced(self) -> Iterator[tuple[str, ev.Usage]]:
        """The model and the counts of each model call that has its final ones, and has not been reported.

        Provisional counts may lack what makes a call dearer, such as its region, and would pass for another rate.
        """
        for response in self.responses:
            logged = self._logged(response)
            model = (logged or response).priced_model
            best_known: Response = response
            if logged and logged.is_final:
                best_known = logged
            if model and best_known.is_final and best_known.usage:
                yield model, best_known.usage
            for adviser, usage in best_known.advice:
                if adviser:
                    yield adviser, usage

    def report(self, give_up: bool = False, now: int = 0) -> None:
        """Emits the responses that are whole, in order. With `give_up`, all of them, with what is known."""
        waiting = sorted(self.responses, key=self._end_of)
        while waiting:
            response = waiting.pop(0)
            if self._split_as_logged(response):
                waiting = sorted(self.responses, key=self._end_of)
                continue
            if not give_up and self._must_wait(response, now):
                return
            self._report(response)

    def free_responses(self) -> None:
        """Lets go of the reported responses, once no block can come for any of them.

        A turn and its conversation refer to each other, so else they would all wait for the garbage collector.
        """
        self._index = ResponseIndex()

    def _drop_empty_stream(self) -> None:
        """Forgets a stream that opened and then broke off with nothing said, now that the CLI has asked again.

        Only partial messages show such a stream. Its cost is in the turn's other cost, as on every other way in.
        """
        last = self.last
        if last is None or last.is_final or last.is_reported:
            return
        if all(block.is_opening for block in last.blocks):
            self.responses.remove(last)
            self._index.remove(last)
            self.last = max(self.responses, key=self._end_of, default=self._last_reported)

    def _begin_response(self, block: Block, at: int) -> OpenResponse:
        response = OpenResponse(id=block.response_id, ended=at, ready=self.ready)
        self._index.add(response)
        self.responses.append(response)
        return response

    def _requested(self, request: ev.ToolRequest, block: Block, at: int) -> OpenCall:
        call = self.calls.requested(request, at)
        if block.at is None:
            call.untimed_block = block
        return call

    def _logged(self, response: OpenResponse) -> Response | None:
        """What the transcript has of this response, if anything."""
        if self.transcript is None:
            return None
        for block in response.blocks:
            if not block.is_opening:  # The opening of a stream has no line in the transcript, so it is a poorer key.
                return self.transcript.response_with(block)
        return self.transcript.response_with(response.blocks[0])

    def _end_of(self, response: OpenResponse) -> int:
        """When the response ended: by the transcript if that has it, and else by its frames."""
        return (self._logged(response) or response).ended

    def _split_as_logged(self, response: OpenResponse) -> bool:
        """Splits a response that the transcript shows to be two, and returns whether it had to.

        Frames cannot tell apart two responses with one id and the same opening counts, but the transcript can.
        """
        logged = self._logged(response)
        if self.transcript is None or logged is None:
            return False
        for place, block in enumerate(response.blocks):
            other = self.transcript.response_with(block)
            if other and other is not logged and other.has(block):
                self._split(response, place)
                return True
        return False

    def _split(self, response: OpenResponse, place: int) -> None:
        """Moves the blocks from this place on, with their calls, into a response of their own."""
        calls = {call.id: call for call in response.calls}
        blocks = response.blocks
        later = self._begin_response(blocks[place], response.ended)
        later.cut_short_by = response.cut_short_by
        response.cut_short_by = None
        response.forget_content()
        response.blocks = []
        for block in blocks[:place]:
            response.calls += [calls[request.id] for request in response.add(block)]
        for block in blocks[place:]:
            later.calls += [calls[request.id] for request in later.add(block)]
        if self.last is response:
            self.last = later

    def _must_wait(self, response: OpenResponse, now: int) -> bool:
        """Whether the response still lacks something that may come: a block, its counts, its rate or its input."""
        if not self._is_whole(response, now) or self.billing.should_wait(response.model, response.ended):
            return True
        # A subagent's transcript can be ahead of the frames that have the results in this response's input.
        frames_may_come = self._over_since is None and now - response.ended < _PATIENCE
        if self._last_reported is None or not frames_may_come:
            return False
        return any(call.id in self.calls.open for call in self._last_reported.calls)

    def _is_whole(self, response: OpenResponse, now: int) -> bool:
        """Whether the response is over, and the transcript has all that it will ever have of it."""
        is_over = self._over_since is not None
        may_grow = response is self.last and not is_over
        logged = self._logged(response)
        if logged is None or self.transcript is None:
            return is_over and response.is_final
        heard = {block.uuid for block in response.blocks if not block.is_opening}
        written = {block.uuid for block in logged.blocks}
        if may_grow:
            # The transcript may be ahead of a slow reader's frames, so neither may have a block that the other lacks.
            return logged.is_final and heard == written and now - logged.ended > _QUIET
        return heard <= written or logged.ended < self.transcript.latest

    def _report(self, response: OpenResponse) -> None:
        """Emits the response as a chat, with one more for each other model that the API consulted for it."""
        self._complete(response)
        history = None
        if self.transcript:
            history = TranscriptHistory(self.transcript.path)
        measures = self.meter.measure(response, price=self.billing.cost_of, history=history)
        chat = chat_of(
            response,
            owner=self.owner,
            ready=self._earliest_request(response),
            cost_usd=self.billing.price(response.priced_model, response.known_usage),
            cut_short_by=response.cut_short_by,
            cache_miss=measures.miss,
            result_tokens=measures.result_tokens,
        )
        self.responses.remove(response)
        response.is_reported = True
        self.emit(chat)
        for advice in advice_of(response, chat, self.billing.price):
            self.emit(advice)
        if self._last_reported:
            self._forget(self._last_reported)
        self._last_reported = response

    def _earliest_request(self, response: OpenResponse) -> int:
        """The earliest time at which the response's request can have gone out, or 0 if nothing shows it."""
        earliest = 0
        if response.ready <= response.ended:  # Else it is a time of ours, which a slow reader has made late.
            earliest = response.ready
        if self._last_reported:
            earliest = max(earliest, self._last_reported.ended)
        return earliest

    def _complete(self, response: OpenResponse) -> None:
        """Adds what the transcript has of the response, and what was new in its request."""
        prompts = response.prompts
        if self._last_reported:
            response.answers = self._last_reported.unanswered_calls
        else:
            if not self._follows_summary(response):
                response.answers = self.left_over_calls
            prompts = self._first_prompts() + prompts
        if logged := self._logged(response):
            for block in logged.blocks:
                if block.parts:
                    block = replace(block, parts=[])  # The response has its content already.
                response.add(block)  # For its counts and times.
            if logged.parts:  # A subagent's frames have only its calls, and come ahead of the text between them.
                response.parts = logged.parts + [part for part in response.parts if part not in logged.parts]
            response.ended = logged.ended
            response.told = logged.told
            self.latest = max(self.latest, logged.ended)
        else:
            response.told = [PromptEntry(at=response.ready, text=prompt) for prompt in prompts]
        if response.model is None:
            response.requested_model = response.requested_model or self.model

    def _follows_summary(self, response: OpenResponse) -> bool:
        """Whether a compaction just before this response has replaced the results that its request would carry."""
        if self.transcript is None:
            return False
        return response.ready <= self.transcript.summarised_results_at <= response.ended

    def _forget(self, response: OpenResponse) -> None:
        """Frees a reported response's content, so that a long turn does not hold on to all that was said in it."""
        if response is self.last:
            return
        if self.transcript and (logged := self._logged(response)):
            self.transcript.forget(logged)
        response.forget_content()
