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

_PATIENCE = SECOND
_CallbackEnd = ev.HookEnded | ev.PermissionAnswered


@dataclass(slots=True)
class _Call:
    owner: str
    name: str
    input: CallInput
    answers: dict[str, str] = field(default_factory=dict)  # The decision of a callback, as a "hook" or for the "user".
    ending: ev.ToolEnded | None = None  # While it is held back.
    has_ended: bool = False
    failed_at: set[str] = field(default_factory=set)  # The events at which the transcript shows a hook that failed.
    # The runs that wait to be judged. A callback's comes with the event that ends its span.
    unjudged: list[tuple[HookRun, _CallbackEnd | None]] = field(default_factory=list)


class GuardedTracker(Tracker):
    def __init__(self, guarding: Guarding, **keywords: Any) -> None:
        super().__init__(**keywords)
        self.guarding = guarding
        self._calls: OrderedDict[str, _Call] = OrderedDict()
        self._held: dict[str, _Call] = {}
        self._with_unjudged: dict[str, _Call] = {}  # A subagent's call may outlast its place in `_calls`.
        self._runs: list[tuple[HookRun, str | None]] = []  # Each with its owner. They wait for their call's span.
        self._ids = itertools.count()

    @property
    def is_holding(self) -> bool:
        return bool(self._held)

    def handle(self, event: ev.Event) -> None:
        kind = type(event)
        if kind not in _WATCHED or not self._holds_back(event):
            super().handle(event)

    def answered(self, call_id: str | None, role: str, decision: str | None) -> None:
        if decision and (call := self._calls.get(call_id or "")):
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
        if run.event == commands.APPROVER:
            return  # We saw that callback fail, and know its name.
        self._runs.append((run, owner))
        self._tell_runs(give_up=False)

    def catch_up(self, now: int, logged_until: dict[str, int]) -> None:
        """`logged_until` has, for each owner, the time of the last response in its transcript."""
        for call in list(self._held.values()):
            at = call.ending.at if call.ending else 0
            if now - at > _PATIENCE or logged_until.get(call.owner, 0) > at:
                self._release(call)

    @contained
    def _holds_back(self, event: ev.Event) -> bool:
        if isinstance(event, ev.ToolStarted):
            if event.is_new and event.id in self._held:  # An earlier call with the same id.
                self._release(self._held[event.id])
            input_ = CallInput(event.name, requested=event.input)
            remember(self._calls, event.id, _Call(owner=event.owner, name=event.name, input=input_), 256)
        elif isinstance(event, ev.ToolInputChanged) and (call := self._calls.get(event.id)):
            if call.input.requested is None:
                call.input.requested = event.input
            else:
                call.input.note_rewrite(event.input, event.at)
        elif isinstance(event, ev.ToolEnded) and (call := self._find(event.id)) and not call.has_ended:
            self._hold(call, event)
            return True
        elif isinstance(event, (ev.TurnEnded, ev.SubagentEnded, ev.Closed)):
            for call in list(self._held.values()):
                if isinstance(event, ev.Closed) or call.owner == event.id:
                    self._release(call)
            self._tell_runs(give_up=isinstance(event, ev.Closed))
        if isinstance(event, ev.Closed):
            for call_id, call in list(self._with_unjudged.items()):
                self._judge(call, ev.ToolEnded(id=call_id, at=event.at, outcome="unknown"), ran=None)
        return False

    def _find(self, call_id: str) -> _Call | None:
        return self._calls.get(call_id) or self._with_unjudged.get(call_id)

    def _hold(self, call: _Call, ending: ev.ToolEnded) -> None:
        if ending.input_was_changed is False and self.guarding.version < DETAILS_CALLS:
            ending = replace(ending, input_was_changed=None)
        call.has_ended = True
        call.ending = ending
        self._held[ending.id] = call
        has_mask = any(run.updated_output is not None for run, _ in call.unjudged)
        may_have_hook_runs = (self.guarding.hooks or has_mask) and ending.result is not None
        if not may_have_hook_runs and call.input.is_known(ending.input_was_changed):
            self._release(call)

    def _release(self, call: _Call) -> None:
        self._tell_runs(give_up=False)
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

    def _tell_runs(self, give_up: bool) -> None:
        waiting = []
        for run, owner in self._runs:
            call = self._find(run.call_id or "")
            if run.event in TOOL_EVENTS and run.call_id and call is None and not give_up:
                waiting.append((run, owner))
            elif run.name or not (call and call.answers.get("hook") in ("deny", "block")):  # Else a callback refused.
                self._tell(run, owner, call)
        self._runs = waiting[-256:]

    def _tell(self, run: HookRun, owner: str | None, call: _Call | None) -> None:
        if call and run.updated_input is not None:
            call.input.note_rewrite(run.updated_input, run.at)
        if commands.name_the_rest(run, call.name if call else None, self.guarding.hooks) is None:
            return
        if call and run.failure and not run.complains_of:
            call.failed_at.add(run.event)
        is_open = call is not None and (call.ending is not None or not call.has_ended)
        if call and is_open and run.depends_on_the_call:
            self._judge_later(call, run, None)
        elif not run.complains_of:
            self._tell_run(run, owner, run.call_id if call else None)

    def _judge_later(self, call: _Call, run: HookRun, end: _CallbackEnd | None) -> None:
        call.unjudged.append((run, end))
        self._with_unjudged[run.call_id or ""] = call

    def _judge(self, call: _Call, ending: ev.ToolEnded, ran: object) -> None:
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
                self._tell_run(run, call.owner, ending.id)

    def _end_as_judged(self, end: _CallbackEnd, run: HookRun) -> None:
        if run.mistake is None:
            super().handle(end)
        elif isinstance(end, ev.HookEnded):
            super().handle(replace(end, failure=run.failure, failed_closed=run.failed_closed))
            warn_once(f"The {run.event} hook {run.name} does not guard. {run.mistake}")
        else:
            super().handle(replace(end, failure=run.failure, guard_failed="closed" if run.failed_closed else "open"))
            warn_once(f"The can_use_tool callback {run.name} does not guard. {run.mistake}")

    def _tell_run(self, run: HookRun, owner: str | None, call_id: str | None) -> None:
        for event in run.events(f"command:{next(self._ids)}", owner, call_id):
            super().handle(event)
        hook = f"{run.event} command hook {run.name}"
        if run.name == commands.UNKNOWN_TYPE:
            hook = f"{run.event} hook that the CLI does not name"
        elif run.name in commands.NAMED_BY_TYPE:
            hook = f"{run.event} hook of the type {run.name}"
        if run.server:
            hook += f" at {run.server}"
        if run.mistake:
            warn_once(f"The {hook} does not guard. {run.mistake}")
        elif run.caution:
            warn_once(f"Check the {hook}. {run.caution}")

    def _allowed_by(self, call: _Call, input_: object, ending: ev.ToolEnded) -> str | None:
        return allowed_by(
            ending,
            approvers=[role for role, answer in call.answers.items() if answer in ("allow", "approve")],
            mode=self.guarding.permission_mode,
            is_ruled=not ending.allowed_by and is_covered_by(self.guarding.rules, call.name, input_),
        )


_WATCHED = frozenset([ev.ToolStarted, ev.ToolInputChanged, ev.ToolEnded, ev.TurnEnded, ev.SubagentEnded, ev.Closed])
