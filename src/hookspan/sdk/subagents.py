"""Follows one run of a subagent, and makes the events of its span. `tasks` decides when a run starts and ends.

A subagent's frames tell only part of its story: they leave out its text and its last response, and a subagent of a
subagent sends none. So each `Subagent` also follows its own transcript, and feeds both into one `Conversation`.

How the tokens of a subagent in the background reach a span:

1. `task_started` names the launching call and the subagent's id. `Tasks.start_subagent` opens the subagent's span
   under that call, and its transcript. The call returns at once, and its turn may end; the subagent stays in `Tasks`.
2. `Subagent.read` reads the transcript whenever the connection catches up: as frames arrive, on a timer while the
   subagent runs, and on a quicker one once it has ended. Each response that is whole becomes a **chat span** under the
   subagent, with its final counts.
3. `task_updated` or `task_notification` says that it has ended. Its span ends when the transcript has its last
   response, or two seconds later without. That span carries no tokens of its own.
4. A **turn's** tokens are no sum of chat spans. They are what the CLI's totals grew by (`billing`), so the subagent's
   count toward whichever turn ends next: often the one that its end wakes, not the one that launched it.

Command hooks reach the same spans by another road, which `hookspan.hooks.spans.maker` describes.
"""

from __future__ import annotations

from collections import deque
from dataclasses import replace

from opentelemetry.context import Context

from .. import events as ev
from ..agents.entries import Block, CallResult, Entry, PromptEntry
from ..turns.last_answer import answer_of, finish_last_response
from ..turns.repeats import Repeats
from .billing import Billing
from .calls import Emit
from .conversation import Conversation
from .transcripts import Transcripts


class Subagent:
    """One run of a subagent. To make one starts its span.

    A subagent that has ended may be given more to do. That is another run, with a span of its own, but with the same
    `agent_id` and the same transcript.

    Attributes:
        id: What events call this run's span.
        agent_id: The CLI's id for the subagent, once it is known.
        call_id: The call that launched this run. A slash command that forks has a subagent and no call.
        first_call_id: The call that launched the subagent's first run. Its frames name that one in later runs too.
        turn_context: The OpenTelemetry context of the turn that it descends from.
        has_frames: Whether it has sent any frame of its own.
        next_tool: The tool that its last progress frame named. That is the only hint of who makes an MCP call, when
            no frame or hook says.
        compactions: Those that its transcript has shown, until the connection takes them.
        ended_at: When it ended. After that it stays until its transcript has been read to the end.
    """

    def __init__(
        self,
        started: ev.SubagentStarted,
        *,
        emit: Emit,
        billing: Billing,
        repeats: Repeats,
        turn_context: Context | None,
    ) -> None:
        self.started = started
        self.id = started.id
        self.agent_id = started.agent_id
        self.call_id = started.call_id
        self.first_call_id = started.call_id
        self.turn_context = turn_context
        self.has_frames = False
        self.next_tool: str | None = None
        self.compactions: list[ev.Compacted] = []
        self.ended_at: int | None = None
        self.conversation = Conversation(
            started.id,
            emit=emit,
            billing=billing,
            transcript=None,
            first_prompts=lambda: [started.prompt or ""],
            repeats=repeats,
            is_subagent=True,
        )
        self.conversation.began(started.at)
        self._emit = emit
        self._failure: ev.Failure | None = None
        self._unread: deque[Entry] = deque()  # Entries of the transcript that may belong to the next run.
        self._logged_results: list[CallResult] = []  # From the transcript, while a frame may still bring them.
        self._handed_back: Block | None = None  # Its last response, as the launching call's result has it.
        emit(started)

    @property
    def has_ended(self) -> bool:
        return self.ended_at is not None

    @property
    def has_failed(self) -> bool:
        return self._failure is not None

    def follow(self, agent_id: str, transcripts: Transcripts, since: int | None = None) -> None:
        """Starts to follow its transcript, unless it does already. `since` is the end of its previous run, if any."""
        if self.conversation.transcript is None:
            self.agent_id = agent_id
            self.conversation.transcript = transcripts.of_subagent(agent_id, since)

    def handed_back(self, last_response: Block | None) -> None:
        """Notes its last response. That sends no frame, but the result of a call that waited for it holds it."""
        self._handed_back = last_response

    def end(self, at: int, failure: ev.Failure | None, now: int) -> None:
        """Notes that it has ended. Its span stays open until `report` has its last response."""
        self.ended_at = at
        self._failure = failure
        self.conversation.ended(now)

    def read(self, now: int, give_up: bool) -> None:
        """Feeds what is new in its transcript into its conversation, as far as that belongs to this run."""
        conversation = self.conversation
        if conversation.transcript:
            self._unread += conversation.transcript.read()
        while self._unread and not self._may_begin_next_run(self._unread[0], give_up):
            entry = self._unread.popleft()
            if isinstance(entry, Block):
                conversation.add_block(entry, now, from_frame=False)
            elif isinstance(entry, CallResult):
                self._logged_results.append(entry)
            elif isinstance(entry, ev.Compacted):
                conversation.compacted(entry)
                self.compactions.append(replace(entry, owner=self.id))

        # A frame says more about a result than the transcript does, so the frame goes first while it may still come.
        frames_may_come = self.has_frames and not self.has_ended and not give_up
        if not frames_may_come:
            for result in self._logged_results:
                self._take_logged_result(result, now)
        self._logged_results = [result for result in self._logged_results if result.call_id in conversation.calls.open]

    def report(self, now: int, give_up: bool) -> bool:
        """Reports what has been read, and ends the span if there is no more to wait for. Returns whether it has."""
        if give_up or self.conversation.is_overdue(now) or self._is_complete():
            self._finish(now)
            return True
        if not self.has_ended:
            self.conversation.report(now=now)
        return False

    def _take_logged_result(self, result: CallResult, now: int) -> None:
        transcript = self.conversation.transcript
        if transcript and result.refusal and result.call_id in self.conversation.calls.open:
            # A hook that refuses a call leaves no line of its own, only its words in the result.
            transcript.hook_runs.append(replace(result.refusal, at=result.at or now))
        self.conversation.add_result(result, now)

    def _may_begin_next_run(self, entry: Entry, give_up: bool) -> bool:
        """Whether this entry may be the prompt of the subagent's next run, at which this run must stop reading."""
        if not isinstance(entry, PromptEntry):
            return False
        if entry.joins or entry.after is None:  # It came in the middle of this run, or it is this run's own prompt.
            return False
        if self.ended_at is None:  # The transcript may be ahead of the frame that tells of the end.
            return not give_up
        return self.ended_at <= entry.at

    def _is_complete(self) -> bool:
        """Whether it has ended, and its last response is known and can be priced."""
        return self.has_ended and self._has_logged_answer() and not self.conversation.waits_for_price

    def _has_logged_answer(self) -> bool:
        """Whether the transcript has the subagent's last response."""
        conversation = self.conversation
        logged = conversation.last_logged
        if logged is None or conversation.calls.open:
            return False
        if logged.ended < conversation.ready:  # The model was asked again after it, as when a hook blocks a stop.
            return False
        if logged.failure is ev.CUT_OFF:  # The CLI asks again, so even a subagent that failed may have more.
            return False
        if logged.failure:
            return True
        # After a response with calls the CLI asks again, whatever its stop reason says.
        if logged.stop_reason not in (None, "tool_use") and not conversation.unanswered_calls:
            return True
        # The transcript does not say that this response was the last. It was, if it has the text that was handed back.
        if self._handed_back is None:
            return False
        text = ev.text_in(self._handed_back.parts)
        return bool(text) and logged.text.endswith(text)

    def _finish(self, now: int) -> None:
        """Reports all that is left, with what is known, and ends the span."""
        if self._handed_back:
            self._take_last_response(self._handed_back, now)
        last = self.conversation.last
        was_stopped = self._failure is not None and self._failure.type == "interrupted"
        if was_stopped and last and not last.calls:  # Older CLIs log no final counts for a whole response with calls.
            self.conversation.broke_off(ev.SUBAGENT_STOPPED)
        answer = answer_of(last)
        self.conversation.calls.abandon()
        self.conversation.report(give_up=True)
        if self.ended_at is not None:  # Else the connection is closing, and ends the span with its own reason.
            self._emit(ev.SubagentEnded(id=self.id, at=self.ended_at, answer=answer, failure=self._failure))

    def _take_last_response(self, handed_back: Block, now: int) -> None:
        """Makes up for a transcript that lacks the last response, or (before SDK 0.2.205) its final count."""
        last = self.conversation.last
        if last and not last.calls:
            finish_last_response(last, handed_back)
        elif handed_back.parts and self.ended_at is not None:
            model = handed_back.model
            if not model and last:
                model = last.model
            self.conversation.add_block(replace(handed_back, at=self.ended_at, model=model), now)
