"""Joins a traced client's calls with what their hooks asked for, and with who let them run.

The run of a hook from the settings is only in the transcript, which lags the frames. So is the news that a mask was
thrown away. A call's span must name the guards that failed. So where either may come, `GuardedTracker` holds back the
end of the call until the transcript has moved on, a second has passed, or its turn ends.

A hook that rewrites or masks can be judged only by what its call then does, so its end waits for the call's. No span's
own times change.
"""

from __future__ import annotations

import itertools
from collections import OrderedDict
from dataclasses import dataclass, field, replace
from typing import Any

from .. import events as ev
from .._faults import contained, warn_once
from .._json import SECOND
from .._recent import remember
from ..agents.claude import commands
from ..agents.claude.answers import TOOL_EVENTS
from ..agents.claude.matchers import is_covered_by
from ..agents.claude.versions import DETAILS_CALLS
from ..agents.entries import HookRun
from ..tracker import Tracker
from ..turns import effects
from ..turns.calls import CallInput, allowed_by
from .guarding import Guarding

_PATIENCE = SECOND  # The longest that a call's end waits for the transcript.
_MOST_CALLS = 256
_MOST_RUNS = 256
# The events that this module has to see. All others go straight to the tracker.
_WATCHED = frozenset([ev.ToolStarted, ev.ToolInputChanged, ev.ToolEnded, ev.TurnEnded, ev.SubagentEnded, ev.Closed])
_CallbackEnd = ev.HookEnded | ev.PermissionAnswered


@dataclass(slots=True)
class _Call:
    """What is known of one tool call's guards.

    A call is first running. It is then held, while it has an `ending`. At last it is released, and remembered for a
    while, since a hook's run may still turn up.

    Attributes:
        owner: The id of its turn or subagent.
        name: The tool's name.
        input: The input that the model asked for, and the rewrites of it.
        answers: The decisions of callbacks, by their role: "hook", or "user" for `can_use_tool`.
        ending: The event that ends its span, while that is held back.
        has_ended: Whether its end has come. It stays true once the call is released.
        failed_at: The hook events at which the transcript shows a hook that failed.
        unjudged: The runs of hooks whose effect shows only when the call ends. A callback's run comes with the event
            that ends its span.
    """

    owner: str
    name: str
    input: CallInput
    answers: dict[str, str] = field(default_factory=dict)
    ending: ev.ToolEnded | None = None
    has_ended: bool = False
    failed_at: set[str] = field(default_factory=set)
    unjudged: list[tuple[HookRun, _CallbackEnd | None]] = field(default_factory=list)

    @property
    def is_released(self) -> bool:
        return self.has_ended and self.ending is None


class GuardedTracker(Tracker):
    """A tracker that holds back the ends of calls and callbacks until it is known what their guards did.

    `keywords` are those of `Tracker`. Here, `super().handle` passes an event on with no further delay.
    """

    def __init__(self, guarding: Guarding, **keywords: Any) -> None:
        super().__init__(**keywords)
        self.guarding = guarding
        self._calls: OrderedDict[str, _Call] = OrderedDict()  # The latest ones, by id.
        self._held: dict[str, _Call] = {}  # Those that have an `ending`.
        self._with_unjudged: dict[str, _Call] = {}  # A subagent's call may outlast its place in `_calls`.
        self._runs: list[tuple[HookRun, str | None]] = []  # Each with its owner. They wait for their call's span.
        self._ids = itertools.count()

    @property
    def holds_back_calls(self) -> bool:
        """Whether the end of some call is waiting for a transcript."""
        return bool(self._held)

    def handle(self, event: ev.Event) -> None:
        if type(event) in _WATCHED and self._holds_back(event):
            return
        super().handle(event)

    def answered(self, call_id: str | None, role: str, decision: str | None) -> None:
        """Notes a callback's decision about a call. `role` is "hook", or "user" for `can_use_tool`."""
        call = self._calls.get(call_id or "")
        if call and decision:
            call.answers[role] = decision

    def end_callback(self, end: _CallbackEnd, run: HookRun) -> None:
        """Ends a callback's span: now, or with its call if `run` asks for a change to that."""
        call = self._calls.get(run.call_id or "")
        if call is None or call.has_ended or not run.depends_on_the_call:
            super().handle(end)
        elif run.updated_output is None and run.updated_input == call.input.what_ran(None):
            super().handle(end)  # Many pass the input on as it is.
        else:
            self._judge_later(call, run, end)

    def add_run(self, run: HookRun, owner: str | None) -> None:
        """Takes the run of a hook from the settings, and makes its span as soon as its call has one."""
        if run.event == commands.APPROVER:
            return  # We saw that callback fail, and know its name.
        self._runs.append((run, owner))
        self._place_runs(give_up=False)

    def release_due_calls(self, now: int, logged_until: dict[str, int]) -> None:
        """Releases the calls whose transcript has moved past their end, or that have waited long enough.

        `logged_until` has, for each turn or subagent, the time of the last response in its transcript.
        """
        for call in list(self._held.values()):
            ended_at = 0
            if call.ending:
                ended_at = call.ending.at
            if now - ended_at > _PATIENCE or logged_until.get(call.owner, 0) > ended_at:
                self._release(call)

    @contained
    def _holds_back(self, event: ev.Event) -> bool:
        """Follows the calls through `event`. Returns whether it has taken the event over, to pass it on by itself."""
        if isinstance(event, ev.ToolStarted):
            self._call_started(event)
        elif isinstance(event, ev.ToolInputChanged):
            self._input_changed(event)
        elif isinstance(event, ev.ToolEnded):
            call = self._find(event.id)
            if call and not call.has_ended:
                self._hold(call, event)
                return True
        elif isinstance(event, (ev.TurnEnded, ev.SubagentEnded)):
            self._owner_ended(event.id)
        elif isinstance(event, ev.Closed):
            self._release_everything(event.at)
        return False

    def _call_started(self, event: ev.ToolStarted) -> None:
        if event.is_new and event.id in self._held:  # An earlier call with the same id.
            self._release(self._held[event.id])
        call = _Call(owner=event.owner, name=event.name, input=CallInput(event.name, requested=event.input))
        remember(self._calls, event.id, call, _MOST_CALLS)

    def _input_changed(self, event: ev.ToolInputChanged) -> None:
        call = self._calls.get(event.id)
        if call is None:
            return
        if call.input.requested is None:  # The call started before its input was known, so this is no rewrite.
            call.input.requested = event.input
        else:
            call.input.note_rewrite(event.input, event.at)

    def _owner_ended(self, owner: str) -> None:
        """Releases the calls of a turn or subagent, which must end before it does."""
        for call in list(self._held.values()):
            if call.owner == owner:
                self._release(call)
        self._place_runs(give_up=False)

    def _release_everything(self, at: int) -> None:
        """Passes on all that waits, because the client has closed and nothing more will be learnt."""
        for call in list(self._held.values()):
            self._release(call)
        self._place_runs(give_up=True)
        for call_id, call in list(self._with_unjudged.items()):
            self._judge(call, ev.ToolEnded(id=call_id, at=at, outcome="unknown"), ran=None)

    def _find(self, call_id: str) -> _Call | None:
        return self._calls.get(call_id) or self._with_unjudged.get(call_id)

    def _hold(self, call: _Call, ending: ev.ToolEnded) -> None:
        """Takes a call's end, and releases it at once if the transcript can have nothing to add."""
        if ending.input_was_changed is False and self.guarding.version < DETAILS_CALLS:
            ending = replace(ending, input_was_changed=None)  # This CLI would not have said so if it had been changed.
        call.has_ended = True
        call.ending = ending
        self._held[ending.id] = call

        has_mask = any(run.updated_output is not None for run, _ in call.unjudged)
        # The CLI's complaint about a rewrite may come just after the call's end, if both are read from a transcript.
        may_have_complaint = has_mask or (ending.outcome == "denied" and bool(call.unjudged))
        may_have_hook_runs = (self.guarding.hooks or may_have_complaint) and ending.result is not None
        if not may_have_hook_runs and call.input.is_known(ending.input_was_changed):
            self._release(call)

    def _release(self, call: _Call) -> None:
        """Ends a held call's span, after those of its hooks, with the input that really ran and who allowed it."""
        self._place_runs(give_up=False)
        ending = call.ending
        if ending is None:
            return
        del self._held[ending.id]
        ran = call.input.what_ran(ending.input_was_changed)
        if call.unjudged:
            self._judge(call, ending, ran)
        super().handle(ev.ToolInputChanged(id=ending.id, at=ending.at, input=ran))
        super().handle(replace(ending, allowed_by=self._allowed_by(call, ran, ending)))
        call.input = CallInput(call.name, requested=None)  # The call is remembered for longer than its input is needed.
        call.ending = None

    def _place_runs(self, give_up: bool) -> None:
        """Deals with each waiting run whose call is known by now. With `give_up`, the others go without their call."""
        waiting = []
        for run, owner in self._runs:
            call = self._find(run.call_id or "")
            lacks_its_call = run.event in TOOL_EVENTS and run.call_id and call is None
            if lacks_its_call and not give_up:
                waiting.append((run, owner))
                continue
            callback_refused = call is not None and call.answers.get("hook") in ("deny", "block")
            if callback_refused and not run.name:
                continue  # This is the CLI's record of that refusal, and the callback has its span.
            self._place_run(run, owner, call)
        self._runs = waiting[-_MOST_RUNS:]

    def _place_run(self, run: HookRun, owner: str | None, call: _Call | None) -> None:
        """Makes a run's span, or keeps the run until its call's end shows what effect it had."""
        if call is None:
            is_of_a_hook = commands.name_the_rest(run, None, self.guarding.hooks) is not None
            if is_of_a_hook and not run.complains_of:
                self._make_span(run, owner, call_id=None)
            return

        if run.updated_input is not None:
            call.input.note_rewrite(run.updated_input, run.at)
        if commands.name_the_rest(run, call.name, self.guarding.hooks) is None:
            return
        if run.failure and not run.complains_of:
            call.failed_at.add(run.event)
        if run.depends_on_the_call and not call.is_released:
            self._judge_later(call, run, None)
        elif not run.complains_of:
            self._make_span(run, owner, run.call_id)

    def _judge_later(self, call: _Call, run: HookRun, end: _CallbackEnd | None) -> None:
        call.unjudged.append((run, end))
        self._with_unjudged[run.call_id or ""] = call

    def _judge(self, call: _Call, ending: ev.ToolEnded, ran: object) -> None:
        """Compares what a call's hooks asked for with what it did, and ends their spans. `ran` is its real input."""
        unjudged = call.unjudged
        call.unjudged = []
        self._with_unjudged.pop(ending.id, None)
        effects.judge([run for run, _ in unjudged], ending, requested=call.input.requested, ran=ran)
        for run, end in unjudged:
            if end:
                self._end_as_judged(end, run)
            elif run.complains_of == "verdict" and run.event in call.failed_at:
                continue  # The notice may be about that other hook.
            elif run.has_span:
                self._make_span(run, call.owner, ending.id)

    def _end_as_judged(self, end: _CallbackEnd, run: HookRun) -> None:
        """Ends a callback's span, as a failure if its `run` turned out to have no effect."""
        if run.mistake is None:
            super().handle(end)
        elif isinstance(end, ev.HookEnded):
            super().handle(replace(end, failure=run.failure, failed_closed=run.failed_closed))
            warn_once(f"The {run.event} hook {run.name} does not guard. {run.mistake}")
        else:
            failed = replace(end, failure=run.failure, guard_failed="open")
            if run.failed_closed:
                failed = replace(failed, guard_failed="closed")
            super().handle(failed)
            warn_once(f"The can_use_tool callback {run.name} does not guard. {run.mistake}")

    def _make_span(self, run: HookRun, owner: str | None, call_id: str | None) -> None:
        """Starts and ends the span of a hook from the settings, and warns if that hook went wrong."""
        for event in run.events(f"command:{next(self._ids)}", owner, call_id):
            super().handle(event)
        if run.mistake:
            warn_once(f"The {_in_words(run)} does not guard. {run.mistake}")
        elif run.caution:
            warn_once(f"Check the {_in_words(run)}. {run.caution}")

    def _allowed_by(self, call: _Call, input_: object, ending: ev.ToolEnded) -> str | None:
        """What let the call run: a callback, a rule or the permission mode."""
        approvers = [role for role, answer in call.answers.items() if answer in ("allow", "approve")]
        # The rules need matching only where the CLI has not said what allowed the call.
        is_ruled = not ending.allowed_by and is_covered_by(self.guarding.rules, call.name, input_)
        return allowed_by(ending, approvers=approvers, mode=self.guarding.permission_mode, is_ruled=is_ruled)


def _in_words(run: HookRun) -> str:
    """What a warning calls a hook from the settings."""
    if run.name == commands.UNKNOWN_TYPE:
        words = f"{run.event} hook that the CLI does not name"
    elif run.name in commands.NAMED_BY_TYPE:
        words = f"{run.event} hook of the type {run.name}"
    else:
        words = f"{run.event} command hook {run.name}"
    if run.server:
        words += f" at {run.server}"
    return words
