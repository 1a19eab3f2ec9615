"""Follows one turn from the first sign of it to its result, and makes the events of the turn's own span.

A span's parent cannot be changed, and a turn's parent is the span in which its prompt was sent. But the CLI does not
say which prompt a turn answers. So the turn's span starts as late as it can, when something needs it as a parent. By
then a hook or the transcript has often shown the prompt.

A turn goes through four steps:

1. It is made at its first sign, and gathers evidence. It has no span yet.
2. `open` takes its prompts from the queue, and starts the span.
3. `conclude` works out when it ended, and checks the guess about its prompts against the transcript.
4. `end` ends the span. That is a step of its own, since the turn's model calls must be priced in between.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from opentelemetry.context import Context
from opentelemetry.trace import get_current_span

from .. import events as ev
from .._json import MILLISECOND
from ..agents.claude.frames import Init, TurnResult
from ..agents.entries import CallResult, PromptEntry
from ..charges import Charges
from ..tracker import Tracker
from ..turns.bills import turn_ended
from ..turns.repeats import Repeats
from .billing import Billing
from .conversation import Conversation
from .finished import TracedTurn, remember_turn
from .prompts import PromptQueue, QueuedPrompt
from .times import happened_at
from .transcripts import FollowedTranscript

# A result that is read within this time of the turn's estimated end did not wait for a slow reader.
_ON_TIME = 50 * MILLISECOND


class Turn:
    """One turn of the main agent.

    Args:
        id_: What events call its span.
        first_sign_at: When the first frame or request that belongs to it came.
        free_since: When the previous turn ended.
        tracker: Turns our events into spans.
        queue: The prompts that no turn has taken yet.
        read_prompts: Reads on in the main transcript, and returns its prompts since the previous turn.
        billing: Prices its model calls.
        transcript: The main transcript, if the session is known yet.
        repeats: Counts the calls that do again what has just been done.
    """

    def __init__(
        self,
        id_: str,
        *,
        first_sign_at: int,
        free_since: int,
        tracker: Tracker,
        queue: PromptQueue,
        read_prompts: Callable[[], list[PromptEntry]],
        billing: Billing,
        transcript: FollowedTranscript | None,
        repeats: Repeats,
    ) -> None:
        self.id = id_
        self.first_sign_at = first_sign_at
        self.conversation = Conversation(
            id_,
            emit=self.emit,
            billing=billing,
            transcript=transcript,
            first_prompts=self._first_prompts,
            repeats=repeats,
        )
        self._free_since = free_since
        self._tracker = tracker
        self._queue = queue
        self._read_prompts = read_prompts
        self._started: int | None = None  # The start of its span. It is None until `open`.

        # What kind of turn it is.
        self.resumes_call = False  # It runs a deferred call, and takes no prompt.
        self.has_forked = False  # It is a slash command that runs in a subagent.
        # SDK 0.1.x holds back the result of a turn that has a background subagent. The turn that the subagent wakes
        # sends a second `init`, and one result ends both.
        self.init_frames = 0
        self._last_init_at = 0

        # Its prompts.
        self._submitted: str | None = None  # The text that a UserPromptSubmit callback was shown.
        self._blocked: ev.Failure | None = None  # Set if such a callback blocked the prompt.
        self._own_prompt: QueuedPrompt | None = None  # The application's prompt that began it, if one did.
        self._joined: list[QueuedPrompt] = []  # The further prompts that it seems to have taken in.
        self._began_with: list[str] = []  # The text of the prompts in its first model call.

        # What its span says of it.
        self._session_id: str | None = None
        self._prompt_id: str | None = None
        self._configured: ev.TurnConfigured | None = None
        self._branch: str | None = None
        self._skills: list[object] = []  # The names of those that a slash command can invoke.

    @property
    def relays_subagent(self) -> bool:
        """Whether all that the turn has to say is what the subagent of its slash command said."""
        return self.has_forked and self.conversation.last is None

    def emit(self, event: ev.Event) -> None:
        """Gives the tracker an event that needs the turn's span."""
        self.open()
        self._tracker.handle(event)

    def context(self) -> Context | None:
        """The OpenTelemetry context in which the turn's span is current."""
        self.open()
        return self._tracker.context_of(self.id)

    # ---- What we learn as it runs ----

    def follow(self, transcript: FollowedTranscript | None) -> None:
        """Takes the turn's final token counts from this transcript."""
        was_cleared = self.conversation.transcript not in (None, transcript)
        if was_cleared:  # After /clear, the model never gets the results that the previous turn left.
            self.conversation.left_over_calls = ()
        self.conversation.transcript = transcript

    def identify(self, *, session_id: str | None = None, prompt_id: str | None = None) -> None:
        """Notes the CLI's ids for the turn. It keeps the first prompt id, and the last session id (after /clear)."""
        before = (self._session_id, self._prompt_id)
        if session_id:
            self._session_id = session_id
        if not self._prompt_id:
            self._prompt_id = prompt_id
        if self._started is not None and before != (self._session_id, self._prompt_id):
            self._report_ids()

    def learn_prompt_id(self) -> None:
        """Looks for the prompt's id in the transcript, which alone has it if the application has no callback."""
        if self._prompt_id is not None or self._own_prompt is None:
            return
        if entry := self._own_prompt_as_logged():
            self.identify(prompt_id=entry.prompt_id)

    def initialised(self, frame: Init, configured: ev.TurnConfigured, now: int) -> None:
        """Notes what the turn runs with, from its `init` frame."""
        self._configured = configured
        self._skills = frame.skills
        self.conversation.model = configured.model
        if self._started is not None:
            self._report_configuration()
        self.conversation.became_ready(frame.at or 0)
        self.init_frames += 1
        self._last_init_at = now
        if self.init_frames > 1:  # Whatever began the CLI's second turn is now part of this one.
            self.absorb(before=now)

    def found_broken(self, guards: list[ev.BrokenGuard]) -> None:
        """Updates the guards that cannot work. The CLI says which settings it has rejected only after `init`."""
        if self._configured:
            self._configured = replace(self._configured, broken_guards=guards)
        if self._started is not None:
            self._report_configuration()

    def prompt_submitted(self, text: str | None) -> None:
        """Notes the prompt that a UserPromptSubmit callback is shown. The first one is what began the turn."""
        if self._submitted is None:
            self._submitted = text

    def prompt_blocked(self, reason: str | None) -> None:
        """Notes that a UserPromptSubmit callback has blocked a prompt."""
        self._blocked = ev.Failure("prompt_blocked", reason)

    def absorb(self, before: int) -> list[str]:
        """Takes in the prompts that were sent while the turn's tools ran, and returns their text."""
        self.open()
        taken = self._queue.absorb(before)
        self._joined += taken
        return [prompt.text for prompt in taken]

    # ---- The start of its span ----

    def open(self, origin: str | None = None) -> int:
        """Starts the span unless it has started, and returns its start.

        `origin` is the result's word on who began the turn, if the span starts as late as that.
        """
        if self._started is not None:
            return self._started

        logged = self._logged_until(max(self.first_sign_at, self.conversation.latest))
        text = self._text_seen(logged)
        if self.has_forked:  # Only a command forks, whatever news is waiting.
            origin = "user"
        cause = self._take_prompts(text, origin)

        self._started = self.first_sign_at
        caller = None
        if cause:
            # The CLI took it up when it was sent or, if it had to queue, when the previous turn ended.
            self._started = min(self.first_sign_at, max(cause.at, self._free_since))
            caller = cause.caller
        if self._own_prompt:
            text = self._own_prompt.text
        elif self.resumes_call:
            text = None
        self._began_with = [text or ""] + [prompt.text for prompt in self._joined]
        self.conversation.began(self._started)
        if logged:
            self._branch = logged[0].branch
            self._prompt_id = self._prompt_id or logged[0].prompt_id

        started = ev.TurnStarted(
            id=self.id,
            at=self._started,
            session_id=self._session_id,
            prompt=text,
            origin=self._origin(cause, stated=origin),
            caller=caller,
        )
        self._tracker.handle(started)
        self._report_ids()
        self._report_configuration()
        # Show the span at once. If the application is killed, an import finds the turn's other spans by this one.
        self._tracker.handle(ev.StillRunning(since=self._started))
        return self._started

    def _text_seen(self, logged: list[PromptEntry]) -> str | None:
        """The turn's prompt as the CLI has shown it, to a callback or in the transcript."""
        if self._submitted:
            return self._submitted
        if logged:
            return logged[0].text
        return None

    def _take_prompts(self, text: str | None, origin: str | None) -> QueuedPrompt | None:
        """Takes the turn's prompts from the queue. Returns the prompt, or the news of a task, that caused the turn."""
        if self.resumes_call:
            return None
        taken = self._queue.start_turn(free_since=self._free_since, text=text, origin=origin)
        if not taken:
            return None
        cause = taken[0]
        self._joined = taken[1:]
        if not cause.task_id:
            self._own_prompt = cause
        return cause

    def _origin(self, cause: QueuedPrompt | None, stated: str | None) -> str:
        """Who began the turn, as its span says it."""
        if self._own_prompt:
            return "user"
        if cause:
            return "task-notification"
        if self.resumes_call:
            return "deferred"
        if stated is None or stated == "user":  # The application sent nothing, so the CLI began it by itself.
            return "agent"
        return stated

    # ---- Its end ----

    def failure(self, result: TurnResult) -> ev.Failure | None:
        """Why the turn failed, if it did. The CLI reports a prompt that a callback blocked as a success."""
        if self._blocked and result.called_no_model and result.failure is not ev.INTERRUPTED:
            return self._blocked
        return result.failure

    def last_block_of_answer(self, result: TurnResult) -> str | None:
        """The uuid of the block that marks the turn's end in the transcript. Only a turn that answered has one."""
        last = self.conversation.last
        if last is None or last.calls or self.failure(result):
            return None
        return last.blocks[-1].uuid

    def conclude(self, result: TurnResult, now: int, last_block: str | None) -> int:
        """Ends the turn's conversation, settles which prompts the turn took, and returns when it ended."""
        if self.init_frames > 1:
            started = self.open()  # The result's origin is that of the CLI's second turn.
        else:
            started = self.open(result.origin)

        conversation = self.conversation
        transcript_is_whole = conversation.last_logged is not None
        conversation.ended(now)
        if deferred := conversation.calls.open.get(result.deferred_call or ""):
            deferred_at = happened_at(result.at, now)
            conversation.calls.end(deferred, CallResult(deferred.id, deferred_at, outcome="deferred"), deferred_at)
        conversation.calls.abandon()
        conversation.report()  # This brings `conversation.latest` up to the transcript's times.
        ended_at = self._end_time(result, started, now)

        logged = self._logged_until(ended_at)
        if last_block is not None:
            # The result may have been read after the next turn began. A prompt that follows our answer in the
            # transcript is that turn's, whatever our clock says.
            logged = [entry for entry in logged if entry.after != last_block]
        if logged:
            self._learn_from(logged[0])
        self._report_joined_prompts(result, logged, transcript_is_whole)
        return ended_at

    def end(self, result: TurnResult, *, at: int, charges: Charges | None, other_cost: float | None) -> None:
        """Ends the span, and remembers the turn for `turn_of`."""
        failure = self.failure(result)
        answer = None
        if not failure:
            answer = result.answer
        own_usage = None
        if not result.totals:  # A crash reports no totals, so the turn's own counts stand in for the bill's.
            own_usage = result.own_usage
        ended = turn_ended(
            id=self.id,
            at=at,
            charges=charges,
            other_cost_usd=other_cost,
            answer=answer,
            failure=failure,
            own_usage=own_usage,
        )

        span = get_current_span(self.context()).get_span_context()
        self._tracker.handle(ended)
        if result.uuid:
            traced = TracedTurn(
                trace_id=f"{span.trace_id:032x}",
                span_id=f"{span.span_id:016x}",
                cost_usd=ended.cost_usd,
                usage=ended.usage,
            )
            remember_turn(result.uuid, traced)

    def _end_time(self, result: TurnResult, started: int, now: int) -> int:
        """When the turn ended. A result may have no time, and a slow application may read it long after it was sent."""
        estimate = max(self.conversation.latest, started + result.duration)
        if self.init_frames > 1:  # The result's duration is that of the CLI's last turn alone.
            estimate = max(estimate, self._last_init_at + result.duration)
        if entry := self._own_prompt_as_logged():
            # If the turn seemed to end before its own prompt, the next turn would take that prompt for its own.
            estimate = max(estimate, entry.at + 2 * MILLISECOND)
        if result.at:
            return happened_at(result.at, now)
        if now - estimate < _ON_TIME:
            return now
        return estimate

    def _learn_from(self, first_prompt: PromptEntry) -> None:
        """Adds what the transcript says of the turn, which it may not have had when the span started."""
        self.identify(prompt_id=first_prompt.prompt_id)
        has_no_prompt = not self._began_with[0] and not self.resumes_call
        if has_no_prompt and first_prompt.task_id:  # No frame has the text of a task's news.
            self._began_with[0] = first_prompt.text
            self._tracker.handle(ev.PromptJoined(id=self.id, prompt=first_prompt.text))
        if first_prompt.branch != self._branch:
            self._branch = first_prompt.branch
            self._report_configuration()

    def _report_joined_prompts(self, result: TurnResult, logged: list[PromptEntry], transcript_is_whole: bool) -> None:
        """Reports which further prompts the turn really took. The others go back in the queue, for later turns."""
        further = None
        if transcript_is_whole:
            further = self._beyond_own_prompt(logged)
        for prompt in self._queue.correct(guessed=self._joined, logged=further, uuids=result.prompt_uuids):
            self._tracker.handle(ev.PromptJoined(id=self.id, prompt=prompt.text, caller=prompt.caller))

    def _beyond_own_prompt(self, logged: list[PromptEntry]) -> list[PromptEntry] | None:
        """What the transcript shows the turn to have taken besides its own prompt. None if it cannot be relied on."""
        if self._own_prompt is None:
            return logged
        if not logged:  # Its own prompt was missed, and so was any that was merged into it.
            return None
        merged = logged[0].text.removeprefix(self._own_prompt.text).removeprefix("\n")
        return [replace(logged[0], text=merged), *logged[1:]]

    # ---- Shared by those steps ----

    def _first_prompts(self) -> list[str]:
        self.open()
        return self._began_with

    def _report_ids(self) -> None:
        self._tracker.handle(ev.TurnIdentified(id=self.id, session_id=self._session_id, prompt_id=self._prompt_id))

    def _report_configuration(self) -> None:
        if self._configured:
            self._tracker.handle(replace(self._configured, skill=self._invoked_skill(), branch=self._branch))

    def _invoked_skill(self) -> str | None:
        """The skill that the turn's prompt names as a slash command, if it does."""
        if self._own_prompt is None or not self._own_prompt.is_command:
            return None
        command, _, _ = self._own_prompt.text.removeprefix("/").partition(" ")
        if command in self._skills:
            return command
        return None

    def _own_prompt_as_logged(self) -> PromptEntry | None:
        """The transcript's entry for the prompt that began the turn. It may have later prompts merged into it."""
        logged = self._read_prompts()
        if self._own_prompt and logged and logged[0].text.startswith(self._own_prompt.text):
            return logged[0]
        return None

    def _logged_until(self, until: int) -> list[PromptEntry]:
        """The transcript's prompts from the end of the previous turn to this time."""
        return [entry for entry in self._read_prompts() if entry.at <= until + MILLISECOND]
