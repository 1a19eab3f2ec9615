"""Keeps track of what is running on one connection to the CLI, and decides when each part of it is reported.

To *report* something is to give the tracker its event, from which the tracker makes a span.

At most one turn runs at a time. No frame says that a turn has begun, so the first sign of one begins it
(`ensure_turn`). It ends in one of two ways: with its result (`end_turn`), or without one when the connection ends
(`close`, which does not go through `end_turn`). Subagents run beside the turn, and may outlive it. A turn and a
subagent each have a `Conversation`, which holds their model responses and tool calls.

A response's final token count is not in its frames. It is in a transcript, a file that the CLI writes a little later.
So the span of a turn ends at its result, but its last responses may be reported after that. `catch_up` reads the
transcripts, and reports whatever they complete. A response that is still not there after two seconds goes without.

This module reads no frame but a turn's result. Three others drive it:

    routing    says what each frame means
    requests   says what each of the CLI's requests means: a hook, a permission, an MCP call
    tap        calls `show_running` on a timer while `is_running`, `catch_up` while `is_waiting`, and `close`

The wrappers around the application's code (`callbacks`, `mcp_tools`, `session_store` and `track_files`) also hold the
connection, mostly to find the running call or turn.

Nothing here catches an exception. Each caller does, with `_faults.contained`, so a fault of ours costs a warning and a
gap in the trace, and the agent still gets its frame.

In the arguments, `now` is when a frame was read, and `at` is when the thing happened. Both are in nanoseconds.
"""

from __future__ import annotations

import itertools
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from opentelemetry.context import Context

from .. import events as ev
from .._json import MILLISECOND
from ..agents.claude import frames
from ..agents.entries import PromptEntry
from ..charges import Charges
from ..privacy import Gate
from ..turns.context import ContextMeter
from ..turns.repeats import Repeats
from ..turns.responses import RequestedCall
from .billing import Billing
from .calls import OpenCall
from .compactions import Compactions
from .configuration import Configuration
from .conversation import Conversation
from .guards import GuardedTracker
from .prompts import PromptQueue
from .recovery import replay
from .subagents import Subagent
from .tasks import Tasks
from .transcripts import Resumed, Transcripts
from .turns import Turn
from .withheld_notes import WithheldNotes

# How often a stream of frames makes us read the transcripts. To read them for every frame would cost too much.
_CATCH_UP_EVERY = 50 * MILLISECOND
# How long something must have run before `show_running` shows it.
_SHOW_AFTER = 400 * MILLISECOND


@dataclass(frozen=True, slots=True, kw_only=True)
class _PreviousTurn:
    """What the turn that ended last hands on to the next. Before the first turn, it stands for the time of connecting.

    Attributes:
        ended_at: When the CLI became free for another turn.
        last_block: The uuid of the last block of its answer, if it ended with one. A prompt that follows this block
            in the transcript belongs to the next turn, whatever its time.
        unanswered_calls: The calls whose results the model has not had, since the turn was cut short. They are part of
            the input of the next turn's first model call.
        may_have_deferred: Whether a hook may have deferred a call, which the CLI then runs before anything else.
    """

    ended_at: int
    last_block: str | None = None
    unanswered_calls: Sequence[RequestedCall] = ()
    may_have_deferred: bool = False


class Connection:
    """The turns and subagents of one CLI process.

    Args:
        tracker: Turns our events into spans.
        gate: Decides what may be exported.
        config: The CLI's own folder, which holds the transcripts.
        resumed: The earlier session that this one continues, if any.
        configuration: Describes what each turn runs with.
    """

    def __init__(
        self, tracker: GuardedTracker, gate: Gate, config: Path, resumed: Resumed | None, configuration: Configuration
    ) -> None:
        connected_at = time.time_ns() - MILLISECOND  # A transcript's times are in whole milliseconds.

        # The parts that do the work. The opening of each one's module says what it is for.
        self.tracker = tracker
        self.gate = gate
        self.configuration = configuration
        self.withheld_notes = WithheldNotes(gate)
        self.prompts = PromptQueue()
        self.transcripts = Transcripts(config, since=connected_at, resumed=resumed)
        if resumed:
            self._billing = Billing(history=self.transcripts.of_resumed_session)
        else:
            self._billing = Billing(history=None)
        self._meter = ContextMeter()  # The turns share one, since each goes on from the context of the one before.
        self._repeats = Repeats()
        self.compactions = Compactions(tracker.handle, self._billing, self.transcripts)
        self.tasks = Tasks(
            emit=tracker.handle,
            billing=self._billing,
            repeats=self._repeats,
            transcripts=self.transcripts,
            new_id=self.new_id,
        )

        # Where the connection stands.
        self.turn: Turn | None = None  # The running turn. It is None between turns.
        self.last_turn_id: str | None = None  # Of the running turn, or else of the one that ended last.
        self.closed = False
        self.early_frames: list[tuple[frames.TaskFrame, int]] = []  # Those that `routing` holds, with their times.
        # We did not see how a resumed session ended, so it may have ended with a deferred call.
        self._previous = _PreviousTurn(ended_at=connected_at, may_have_deferred=resumed is not None)
        self._unreported: list[Conversation] = []  # Of turns that have ended, while they have responses to report.
        self._caught_up_at = 0
        self._ids = itertools.count(1)

    # ---- What is running ----

    @property
    def is_running(self) -> bool:
        """Whether there is a turn or a subagent that has not been finished."""
        if self.closed:
            return False
        return self.turn is not None or bool(self.tasks.subagents)

    @property
    def is_waiting(self) -> bool:
        """Whether something has ended, and its spans wait for a transcript."""
        if self._unreported or self.tracker.holds_back_calls:
            return True
        return any(subagent.has_ended for subagent in self.tasks.subagents)

    def conversations(self) -> list[Conversation]:
        """The conversations of the running turn and of the subagents."""
        conversations = []
        if self.turn:
            conversations.append(self.turn.conversation)
        for subagent in self.tasks.subagents:
            conversations.append(subagent.conversation)
        return conversations

    def conversation_of(self, agent_id: str | None) -> Conversation | None:
        """The conversation of the running subagent with this id, or else that of the running turn."""
        if subagent := self.tasks.running(agent_id):
            return subagent.conversation
        if self.turn:
            return self.turn.conversation
        return None

    def find_call(self, call_id: str | None) -> tuple[Conversation, OpenCall] | None:
        """The tool call with this id, if it has no result yet, and the conversation that made it."""
        for conversation in self.conversations():
            if call_id in conversation.calls.open:
                return conversation, conversation.calls.open[call_id]
        return None

    def turn_context(self, conversation: Conversation | None) -> Context | None:
        """The OpenTelemetry context of the turn that `conversation` descends from, or else of the latest turn."""
        for subagent in self.tasks.subagents:
            if subagent.conversation is conversation:
                return subagent.turn_context
        if self.turn:
            return self.turn.context()
        return self.tracker.context_of(self.last_turn_id)

    def new_id(self, kind: str) -> str:
        """Makes an id, such as "turn:3", by which events name a span that has no id from the CLI."""
        return f"{kind}:{next(self._ids)}"

    # ---- Beginnings ----

    def ensure_turn(self, at: int) -> Turn:
        """Returns the running turn. If there is none, it begins one whose first sign came at `at`."""
        if self.turn:
            return self.turn
        self.last_turn_id = self.new_id("turn")
        self.turn = Turn(
            self.last_turn_id,
            first_sign_at=at,
            free_since=self._previous.ended_at,
            tracker=self.tracker,
            queue=self.prompts,
            read_prompts=self.read_main_transcript,
            billing=self._billing,
            transcript=self.transcripts.main,
            repeats=self._repeats,
        )
        self.turn.conversation.left_over_calls = self._previous.unanswered_calls
        self.turn.conversation.meter = self._meter
        self._repeats.turn_began()
        self.turn.identify(session_id=self.transcripts.session_id)
        return self.turn

    @property
    def may_resume_call(self) -> bool:
        """Whether a tool call that we hear of now, with no turn before it, is one that a hook deferred earlier."""
        return self.turn is None and self._previous.may_have_deferred

    def begin_deferred_turn(self) -> Turn:
        """Begins the turn that runs a deferred call. That call gets a turn of its own, even if a prompt is waiting."""
        turn = self.ensure_turn(self._previous.ended_at)
        turn.resumes_call = True
        return turn

    def start_subagent(self, parent: Conversation, call: OpenCall | None, at: int, launch: frames.Launch) -> Subagent:
        """Returns the subagent that `call` launched, and starts it if this is the first sign of it."""
        return self.tasks.start_subagent(
            parent, call=call, at=at, launch=launch, turn_context=self.turn_context(parent)
        )

    def start_if_forked(self, at: int, launch: frames.Launch) -> None:
        """Starts a subagent that no call launched, if a slash command can have forked into it.

        Such a command runs its subagent before the turn's `init` frame, so this may be the first sign of the turn.
        """
        if self.turn:
            can_have_forked = self.turn.init_frames == 0
        else:
            can_have_forked = any(prompt.is_command for prompt in self.prompts.waiting)
        if can_have_forked:
            turn = self.ensure_turn(at)
            turn.has_forked = True
            self.start_subagent(turn.conversation, call=None, at=at, launch=launch)

    def follow_session(self, session_id: str | None, transcript_path: str | None = None) -> None:
        """Follows the transcript of the session that a frame or a hook names. /clear changes that session."""
        self.withheld_notes.session_seen(session_id)
        was_cleared = session_id and self.transcripts.session_id not in (None, session_id)
        if was_cleared:  # The model's context is empty again, so there is nothing earlier to compare with.
            self._meter = ContextMeter()
            self._repeats.clear()
        self.transcripts.follow(session_id, transcript_path)
        if self.turn:
            self.turn.conversation.meter = self._meter
            self.turn.follow(self.transcripts.main)
            self.turn.identify(session_id=session_id)

    # ---- The end of a turn ----

    def interrupt(self, now: int) -> None:
        """Notes that the application has asked for an interrupt. The turn still ends with a result."""
        if self.turn:
            self.turn.conversation.interrupted(now)

    def end_turn(self, result: frames.TurnResult, now: int) -> None:
        """Ends the running turn with its result. Each step needs the ones before it."""
        turn = self.ensure_turn(now)  # The result may be the only sign of its turn.
        self.turn = None
        conversation = turn.conversation
        turn.identify(session_id=result.session_id)
        if turn.failure(result) is ev.INTERRUPTED:
            conversation.broke_off(ev.INTERRUPTED)

        # 1. Get the final token counts, and take the bill. The two together show at what rate the CLI prices a model
        #    call, so this comes before any more calls are reported with a price.
        self.transcripts.search_if_missing()
        self.read_main_transcript()
        charges = self._take_bill(result, conversation, now)

        # 2. Settle when the turn ended and which prompts it took. Only then move on `_previous`, because
        #    `read_main_transcript` drops the prompts from before it.
        last_block = turn.last_block_of_answer(result)
        ended_at = turn.conclude(result, now, last_block)
        self._previous = _PreviousTurn(
            ended_at=ended_at,
            last_block=last_block,
            unanswered_calls=conversation.unanswered_calls,
            may_have_deferred=result.deferred_call is not None,
        )

        # 3. Report the model calls, and then the compactions, whose cost may be what those calls leave of the bill.
        self._report_model_calls(conversation, ended_at, now)
        self.compactions.turn_billed(conversation.model)
        self._report_billed_compactions()

        # 4. End the span. Its other cost is the part of the bill that no span shows, which is known only when every
        #    model call has been priced. If some are still to come, a later turn reports it.
        other_cost = None
        if not self._unreported and not self.tasks.subagents:
            other_cost = self._billing.settle()
        turn.end(result, at=ended_at, charges=charges, other_cost=other_cost)

    def _take_bill(self, result: frames.TurnResult, ending: Conversation, now: int) -> Charges | None:
        """What the CLI has billed since the previous result. That covers subagents too, whichever turn began them."""
        unpriced: list[tuple[str, ev.Usage]] = []
        for conversation in (ending, *self._unreported, *self.conversations()):
            unpriced += conversation.unpriced()
        return self._billing.charge(result, now, waiting=unpriced)

    def _report_model_calls(self, ending: Conversation, ended_at: int, now: int) -> None:
        """Reports all that is known when a turn ends. What the transcript still lacks stays in `_unreported`."""
        # The transcript never gets a response that was cut short before it said anything.
        was_cut_short = ending.last is not None and ending.last.cut_short_by is not None
        if not self.transcripts.expects_main or (was_cut_short and self.transcripts.are_whole_at_result):
            ending.report(give_up=True)
        self._unreported.append(ending)
        self.tasks.end_forked(ended_at, now)
        self.catch_up(now)
        # To wait for a subagent's last response would hold up the turn's other cost, so we wait only if it can come.
        if not self.transcripts.expects_main:
            self.tasks.finish_ended(now)
        elif self.transcripts.are_whole_at_result:
            self.tasks.finish_failed(now)
        if self.transcripts.main and not self._unreported:
            self.transcripts.main.forget_before(ended_at)

    # ---- Catching up with the transcripts ----

    def read_main_transcript(self) -> list[PromptEntry]:
        """Reads what is new in the main transcript, and returns the prompts that it has since the previous turn."""
        return self.transcripts.read_main(since=self._previous.ended_at - MILLISECOND, after=self._previous.last_block)

    def catch_up_if_due(self, now: int) -> None:
        """Catches up after a frame, unless that has just been done."""
        if now - self._caught_up_at > _CATCH_UP_EVERY:
            self.catch_up(now)

    def catch_up(self, now: int, give_up: bool = False) -> None:
        """Reads the transcripts, and reports what they complete. With `give_up`, it reports all, with what is known."""
        self._caught_up_at = now

        self.read_main_transcript()
        if self.turn:
            self.turn.learn_prompt_id()  # Before anything is reported, so that the new spans carry it.
        self.tasks.read(now, give_up)

        self._report_command_hooks(now)
        self._report_instructions()
        self.compactions.waiting += self.tasks.take_compactions()  # Before a subagent that is finished is dropped.
        self.compactions.report_recorded(now, give_up)
        self.tasks.report(now, give_up)
        self._report_late_responses(now, give_up)
        self._report_billed_compactions()
        if self.turn:
            self.turn.conversation.report(give_up, now)

    def show_running(self, now: int) -> None:
        """Catches up while no frames come, and shows what is still running, such as a tool that hangs.

        The tracker's watchers, such as the local store, are shown spans that have not ended. Only for them is it worth
        starting a span early, when less is known about its parent and its start.
        """
        self.catch_up(now)
        running_since = now - _SHOW_AFTER
        if self.tracker.watchers:
            if self.turn:
                self.turn.open()
            for conversation in self.conversations():
                conversation.calls.start_running(running_since)
        self.tracker.handle(ev.StillRunning(since=running_since))

    def _report_command_hooks(self, now: int) -> None:
        """Passes on the runs of hooks from settings files. The CLI runs those itself, and logs them in transcripts."""
        # Each transcript, by the id of the span that its runs go under. Before the first turn there is no such span.
        by_owner = {self.last_turn_id or "": self.transcripts.main}
        for subagent in self.tasks.subagents:
            by_owner[subagent.id] = subagent.conversation.transcript

        logged_until = {}
        for owner, transcript in by_owner.items():
            if transcript is None:
                continue
            while transcript.hook_runs:
                if self.turn:
                    self.turn.open()  # The run's span needs a parent.
                self.tracker.add_run(transcript.hook_runs.pop(0), owner)
            logged_until[owner] = transcript.latest

        # The tracker holds back the end of a call until the transcript can have told of the call's hooks.
        if self.tracker.holds_back_calls:
            self.tracker.release_due_calls(now, logged_until)

    def _report_instructions(self) -> None:
        """Gives the latest turn the system prompt and tools that were really sent, once the transcript has them."""
        if self.last_turn_id is None:
            return
        instructions = self.configuration.news(self.transcripts.main)
        if instructions is None:
            return
        if self.turn:
            self.turn.open()
        self.tracker.handle(ev.TurnConfigured(id=self.last_turn_id, instructions=instructions))

    def _report_late_responses(self, now: int, give_up: bool) -> None:
        """Reports the responses that were not yet in the transcript when their turn ended."""
        for conversation in self._unreported:
            transcript = conversation.transcript
            if transcript and transcript is not self.transcripts.main:  # It is from before a /clear.
                transcript.read()
            conversation.report(give_up=give_up or conversation.is_overdue(now))
            if not conversation.responses:
                conversation.free_responses()
        self._unreported = [conversation for conversation in self._unreported if conversation.responses]

    def _report_billed_compactions(self) -> None:
        """Reports the compactions that a bill has come for, once the model calls of the ended turns are all priced."""
        if not self._unreported:
            self.compactions.report_billed(others_are_running=bool(self.turn or self.tasks.subagents))

    # ---- The end of the connection ----

    def close(self, at: int, outcome: ev.Outcome, failure: ev.Failure) -> None:
        """Reports all that is left. Whatever is still open ends at `at`, with this outcome and failure."""
        if self.closed:
            return
        self.closed = True
        try:
            self.transcripts.search_if_missing()
            self._begin_unheard_turn()
            if self.turn:
                self.turn.open()
                replay(self.turn.conversation, since=self._previous.ended_at)
                self.turn.conversation.broke_off(failure)
                self.turn.conversation.calls.abandon()
            self.catch_up(time.time_ns(), give_up=True)
            self._report_prompts_never_taken()
        finally:
            self.tracker.handle(ev.Closed(at=at, outcome=outcome, failure=failure))  # It ends every open span.
            self.withheld_notes.note_new_secrets()
            self.turn = None
            self._unreported = []

    def _begin_unheard_turn(self) -> None:
        """Begins a turn that only the transcript shows.

        A CLI that is being closed still answers a queued prompt or the news of a task, and no one reads those frames.
        """
        prompts = self.read_main_transcript()
        transcript = self.transcripts.main
        if self.turn or not prompts or transcript is None:
            return
        was_answered = transcript.latest > max(self._previous.ended_at, prompts[0].at)
        if was_answered:
            self.ensure_turn(prompts[0].at)

    def _report_prompts_never_taken(self) -> None:
        """Gives a turn's span to each prompt that the CLI never took up, so that its sender's trace shows its fate.

        Nothing ran, so there is no `Turn`. The `Closed` event that follows ends these spans.
        """
        for prompt in self.prompts.waiting:
            started = ev.TurnStarted(
                id=self.new_id("turn"),
                at=prompt.at,
                session_id=self.transcripts.session_id,
                prompt=prompt.text,
                origin="user",
                caller=prompt.caller,
            )
            self.tracker.handle(started)
