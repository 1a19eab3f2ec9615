"""A turn, from the first sign of it to its result, and `turn_of`, which finds it again from that result.

A span's parent cannot be changed, and a turn's parent is the span in which its prompt was sent. So the turn's span
starts only when something needs it as a parent (`open`). By then a hook or the transcript has often shown whose
prompt it answers.
"""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, replace

from opentelemetry.context import Context
from opentelemetry.trace import get_current_span

from .. import events as ev
from .._json import MILLISECOND
from .._recent import remember
from ..agents.claude.frames import TurnResult
from ..agents.entries import CallResult, PromptEntry
from ..charges import Charges
from ..tracker import Tracker
from ..turns.bills import turn_ended
from ..turns.repeats import Repeats
from .billing import Billing
from .conversation import Conversation
from .prompts import PromptQueue, QueuedPrompt
from .transcripts import FollowedTranscript

_ON_TIME = 50 * MILLISECOND
_REMEMBERED = 1024
_finished: OrderedDict[str, TracedTurn] = OrderedDict()
_lock = threading.Lock()


@dataclass(frozen=True, slots=True)
class TracedTurn:
    """The ids are in hex. `cost_usd` and `usage` are what was billed since the previous result, where known."""

    trace_id: str
    span_id: str
    cost_usd: float | None
    usage: ev.Usage | None


def turn_of(message: object) -> TracedTurn | None:
    """The turn that a `ResultMessage` ends.

    None for any other message, for an untraced turn, and once the process has finished 1,024 later turns.
    """
    uuid = getattr(message, "uuid", None)
    return _finished.get(uuid) if isinstance(uuid, str) else None


class Turn:
    """`free_since` is when the previous turn ended. `read_prompts` gives those that the transcript has since then."""

    def __init__(
        self,
        id_: str,
        at: int,
        free_since: int,
        tracker: Tracker,
        queue: PromptQueue,
        read_prompts: Callable[[], list[PromptEntry]],
        billing: Billing,
        transcript: FollowedTranscript | None,
        repeats: Repeats,
    ) -> None:
        self.id = id_
        self.conversation = Conversation(
            id_,
            emit=self.emit,
            billing=billing,
            transcript=transcript,
            first_prompts=self._first_prompts,
            repeats=repeats,
        )
        self.resumes_call = False  # It runs a deferred call, and takes no prompt.
        self.has_forked = False  # It is a slash command that runs in a subagent.
        self.inits = 0
        self._first_sign = at
        self._free_since = free_since
        self._tracker = tracker
        self._queue = queue
        self._read_prompts = read_prompts
        self._started: int | None = None
        self._configured: ev.TurnConfigured | None = None
        self._branch: str | None = None
        self._skills: list[object] = []
        self._submitted: str | None = None
        self._blocked: ev.Failure | None = None
        self._first: QueuedPrompt | None = None
        self._joined: list[QueuedPrompt] = []
        self._began_with: list[str] = []
        self._session_id: str | None = None
        self._prompt_id: str | None = None

    @property
    def relays_subagent(self) -> bool:
        """Whether all that the turn has to say is what its subagent said."""
        return self.has_forked and self.conversation.last is None

    def emit(self, event: ev.Event) -> None:
        self.open()
        self._tracker.handle(event)

    def context(self) -> Context | None:
        self.open()
        return self._tracker.context_of(self.id)

    def follow(self, transcript: FollowedTranscript | None) -> None:
        if self.conversation.transcript not in (None, transcript):  # After /clear.
            self.conversation.left_over_calls = ()
        self.conversation.transcript = transcript

    def identify(self, session_id: str | None, prompt_id: str | None = None) -> None:
        before = self._session_id, self._prompt_id
        self._session_id = session_id or self._session_id
        self._prompt_id = self._prompt_id or prompt_id
        if self._started is not None and before != (self._session_id, self._prompt_id):
            self._tracker.handle(ev.TurnIdentified(id=self.id, session_id=self._session_id, prompt_id=self._prompt_id))

    def learn_prompt_id(self) -> None:
        """Without a callback, only the transcript has it. The spans that start from now on carry it."""
        if self._prompt_id is None and self._first:
            logged = self._read_prompts()
            if logged and logged[0].text.startswith(self._first.text):
                self.identify(None, logged[0].prompt_id)

    def found_broken(self, guards: list[ev.BrokenGuard]) -> None:
        """The CLI says which settings it has rejected only after `init`."""
        if self._configured:
            self._configured = replace(self._configured, broken_guards=guards)
        if self._started is not None:
            self._tell_configuration()

    def initialised(self, at: int | None, now: int, configured: ev.TurnConfigured, skills: list[object]) -> None:
        self._configured = configured
        self._skills = skills
        self.conversation.model = configured.model
        if self._started is not None:
            self._tell_configuration()
        self.conversation.became_ready(at or 0)
        self.inits += 1
        if self.inits > 1:
            self.absorb(now)

    def prompt_submitted(self, text: str | None) -> None:
        """As a UserPromptSubmit hook saw it."""
        if self._submitted is None:
            self._submitted = text

    def prompt_blocked(self, reason: str | None) -> None:
        self._blocked = ev.Failure("prompt_blocked", reason)

    def open(self, origin: str | None = None) -> int:
        """Starts the span, once, and returns its start. `origin` is the result's word on who began the turn."""
        if self._started is not None:
            return self._started
        logged = self._logged_until(max(self._first_sign, self.conversation.latest))
        text = self._submitted or (logged[0].text if logged else None)
        if self.has_forked:  # Only a command forks, whatever news is waiting.
            origin = "user"
        woken = None if origin is None else origin != "user"
        taken = [] if self.resumes_call else self._queue.start_turn(self._free_since, text, woken)
        self._joined = taken[1:]
        self._started = self._first_sign
        caller = None
        if taken:
            self._started = min(self._first_sign, max(taken[0].at, self._free_since))
            caller = taken[0].caller
        if taken and taken[0].task_id:
            origin = "task-notification"
        elif taken:
            self._first = taken[0]
            text = taken[0].text
            origin = "user"
        elif self.resumes_call:
            text = None
            origin = "deferred"
        elif origin is None or origin == "user":
            origin = "agent"
        self._began_with = [text or "", *(prompt.text for prompt in self._joined)]
        self.conversation.began(self._started)
        if logged:
            self._branch = logged[0].branch
            self._prompt_id = self._prompt_id or logged[0].prompt_id
        self._tracker.handle(
            ev.TurnStarted(
                id=self.id, at=self._started, session_id=self._session_id, prompt=text, origin=origin, caller=caller
            )
        )
        self._tracker.handle(ev.TurnIdentified(id=self.id, session_id=self._session_id, prompt_id=self._prompt_id))
        self._tell_configuration()
        # If the app is killed, an import finds the turn's other spans by this one.
        self._tracker.handle(ev.StillRunning(since=self._started))
        return self._started

    def absorb(self, before: int) -> list[str]:
        """Takes in the prompts that were sent while the turn's tools ran."""
        self.open()
        taken = self._queue.absorb(before)
        self._joined += taken
        return [prompt.text for prompt in taken]

    def failure(self, result: TurnResult) -> ev.Failure | None:
        """The CLI reports a prompt that a callback blocked as a success."""
        if self._blocked and result.called_no_model and result.failure is not ev.INTERRUPTED:
            return self._blocked
        return result.failure

    def conclude(self, result: TurnResult, now: int, last_block: str | None) -> int:
        """Settles which prompts the turn took, and returns when it ended.

        A result may have no time, and be read after the next turn has begun. A prompt that the transcript has after
        `last_block` is that turn's, whatever our clock says.
        """
        # 0.1.x holds back the result of a turn with a background subagent, and sends the woken turn's in its place.
        started = self.open(None if self.inits > 1 else result.origin)
        conversation = self.conversation
        transcript_is_whole = conversation.last_logged is not None
        conversation.ended(now)
        if deferred := conversation.calls.open.get(result.deferred_call or ""):
            ended = min(now, result.at or now)
            conversation.calls.end(deferred, CallResult(deferred.id, ended, outcome="deferred"), ended)
        conversation.calls.abandon()
        conversation.report()
        estimate = max(conversation.latest, started + result.duration, self._after_own_prompt())
        waited_for_reader = now - estimate >= _ON_TIME
        at = min(now, result.at or (estimate if waited_for_reader else now))
        logged = [entry for entry in self._logged_until(at) if last_block is None or entry.after != last_block]
        if logged:
            self.identify(None, logged[0].prompt_id)
        if logged and logged[0].branch != self._branch:
            self._branch = logged[0].branch
            self._tell_configuration()
        if self._first and logged:
            rest = logged[0].text.removeprefix(self._first.text).removeprefix("\n")
            logged[0] = replace(logged[0], text=rest)
        elif self._first:  # Its own prompt was missed, and so was any that was merged into it.
            transcript_is_whole = False
        for prompt in self._queue.correct(self._joined, logged if transcript_is_whole else None, result.prompt_uuids):
            self._tracker.handle(ev.PromptJoined(id=self.id, prompt=prompt.text, caller=prompt.caller))
        return at

    def end(self, result: TurnResult, at: int, charges: Charges | None, other_cost: float | None) -> None:
        failure = self.failure(result)
        ended = turn_ended(
            id=self.id,
            at=at,
            charges=charges,
            other_cost_usd=other_cost,
            answer=None if failure else result.answer,
            failure=failure,
            own_usage=None if result.totals else result.own_usage,  # A crash reports no totals.
        )
        span = get_current_span(self.context()).get_span_context()
        self._tracker.handle(ended)
        if result.uuid:
            traced = TracedTurn(f"{span.trace_id:032x}", f"{span.span_id:016x}", ended.cost_usd, ended.usage)
            with _lock:
                remember(_finished, result.uuid, traced, _REMEMBERED)

    def _first_prompts(self) -> list[str]:
        self.open()
        return self._began_with

    def _tell_configuration(self) -> None:
        command = self._first.text[1:].partition(" ")[0] if self._first and self._first.is_command else None
        if self._configured:
            skill = command if command in self._skills else None
            self._tracker.handle(replace(self._configured, skill=skill, branch=self._branch))

    def _after_own_prompt(self) -> int:
        """A turn that seemed to end before this would leave its prompt to the next, which would misjudge its own."""
        logged = self._read_prompts()
        is_own = self._first is not None and bool(logged) and logged[0].text.startswith(self._first.text)
        return logged[0].at + 2 * MILLISECOND if is_own else 0

    def _logged_until(self, until: int) -> list[PromptEntry]:
        return [entry for entry in self._read_prompts() if entry.at <= until + MILLISECOND]
