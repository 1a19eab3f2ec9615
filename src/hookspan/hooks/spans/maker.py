"""Tells a timeline to the tracker. The same timeline always gives the same spans, ids included.

So a flush may make a span again, and the backlog passes on only those that are new. That is how the tokens of a
subagent in the background reach a span:

1. `agents.claude.log.read` reads its transcript, and `Assembly` keeps each response's counts in a `Response`.
2. Its turn's span goes out when the turn ends. A later flush builds that turn again, and `_add_subagents` adds the
   subagent's **chat spans**, which have the tokens, and its own span, which has none.
3. `billing` adds each response to the total of one **turn**: the first that ends after it.
"""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from opentelemetry.context import Context
from opentelemetry.metrics import NoOpMeter
from opentelemetry.trace import get_current_span
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from ... import _names as names
from ... import events as ev
from ..._json import MILLISECOND
from ...agents.claude.commands import name_the_rest
from ...agents.claude.configured import ConfiguredHook
from ...agents.claude.lookups import instructions_in
from ...agents.claude.matchers import Tools
from ...agents.claude.settings import fingerprint_of
from ...agents.entries import HookRun
from ...privacy import Gate
from ...store.spans import StoredSpan
from ...tracker import Tracker
from ..timeline import Timeline
from ..timeline.runs import Call, Run
from .billing import Bills
from .comparisons import Carried, Comparisons
from .recorder import Recorder
from .run_events import inferred_starts, judge_hooks, model_calls, tool_ended, tool_started

# In this time an agent writes the end of its log, and hooks that it did not wait for finish.
SETTLING = 600 * MILLISECOND


@dataclass(frozen=True)
class SessionFacts:
    """What a session ran in. `hooks` are the other command hooks in its settings, and `log` is its main log.

    History is a log that no hook saw.
    """

    agent: str
    session: str
    hooks: Sequence[ConfiguredHook] = ()
    log: str | None = None
    folder: str | None = None
    is_history: bool = False
    service: str | None = None
    broken_guards: Sequence[ev.BrokenGuard] = ()
    carried: Carried = field(default_factory=Carried)


class SpanMaker:
    """`launches` has, for each piece of background work, the `traceparent` of the turn that began it. It grows.

    `spans` are made for good, and `so_far` shows the rest of what is running. `traces` has each call's trace id.
    Show turns to `comparisons` before adding them.
    """

    def __init__(
        self, facts: SessionFacts, timeline: Timeline, bills: Bills, gate: Gate, launches: dict[str, str]
    ) -> None:
        self.spans: list[StoredSpan] = []
        self.so_far: list[StoredSpan] = []
        self.traces: dict[Call, str] = {}
        self.launches = launches
        transcript = Path(facts.log) if facts.log and facts.agent == "claude" else None
        self.comparisons = Comparisons(bills, transcript, facts.carried)
        self._facts = facts
        self._bills = bills
        self._gate = gate
        self._hooks = list(facts.hooks)
        self._dead = sorted(
            {
                f"{hook.event} {hook.matcher or '*'}"
                for hook in self._hooks
                if Tools().why_dead(hook.event, hook.matcher)
            }
        )
        self._is_for_good = True  # `_keep` reads this as the tracker ends a span.
        self._traceparent = ""  # Of the turn that is being told.
        self._recorder = Recorder(facts.service or facts.agent, self._keep)
        self._tracker = Tracker(
            self._recorder, NoOpMeter(names.SCOPE), gate, facts.agent, timeline.provider, server=timeline.server
        )
        self._tracker.watchers = [lambda span, more, end: self.so_far.append(span.stored(more))]

    def add_turn(self, turn: Run) -> None:
        first = turn.prompts[0].text if turn.prompts else ""
        joined = [prompt.text for prompt in turn.prompts[1:] if prompt.task_id is None]  # News of a task is no prompt.
        woken_by = self.launches.get(turn.prompts[0].task_id or "") if turn.prompts else None
        carrier = {"traceparent": woken_by or turn.traceparent or ""}
        caller = TraceContextTextMapPropagator().extract(carrier, Context())
        self._tell(
            ev.TurnStarted(
                id=turn.id,
                at=turn.started,
                session_id=self._facts.session,
                prompt=first,
                origin=turn.origin,
                caller=caller,
            )
        )
        self._tell(ev.TurnIdentified(id=turn.id, session_id=None, prompt_id=turn.prompt_id))
        self._tell(self._configuration_of(turn))
        ids = get_current_span(self._tracker.context_of(turn.id)).get_span_context()
        self._traceparent = f"00-{ids.trace_id:032x}-{ids.span_id:016x}-01"
        for text in filter(None, joined):
            self._tell(ev.PromptJoined(id=turn.id, prompt=text))
        self._add_contents(turn, turn.is_over)
        if turn.is_over:
            self._tell(self._bills.ending_of(turn))
        self._add_subagents(turn, turn.is_over)

    def show_running(self, since: int) -> None:
        self._tell(ev.StillRunning(since=since))

    def _tell(self, event: ev.Event) -> None:
        key = f"{event.owner} {event.id}" if isinstance(event, ev.ModelAnswered) else getattr(event, "id", "")
        self._recorder.key = f"{self._facts.agent} {self._facts.session} {key}"
        self._tracker.handle(event)

    def _keep(self, span: StoredSpan) -> None:
        (self.spans if self._is_for_good else self.so_far).append(span)

    def _configuration_of(self, turn: Run) -> ev.TurnConfigured:
        first = next(iter(turn.responses.values()), None)
        shape = first.shape if first else None
        hooks = sorted(str((hook.event, hook.matcher, hook.command)) for hook in self._hooks)
        log = self._facts.log
        return ev.TurnConfigured(
            id=turn.id,
            dead_matchers=self._dead,
            broken_guards=self._facts.broken_guards,
            model=first.priced_model if first else None,
            fingerprint=fingerprint_of(shape, hooks, turn.permission_mode) if shape else None,
            folder=self._facts.folder,
            failed_servers=[name for response in turn.responses.values() for name in response.failed_servers],
            branch=turn.prompts[0].branch if turn.prompts else None,
            skill=turn.prompts[0].skill if turn.prompts else None,
            instructions=instructions_in(Path(log), shape) if self._gate.instructions and log and shape else None,
        )

    def _add_subagents(self, parent: Run, is_for_good: bool) -> None:
        """After their parent has ended, because one in the background must not prolong it."""
        for subagent in parent.subagents:
            self._add_contents(subagent, is_for_good and subagent.is_over)
            if subagent.is_over:
                self._tell(
                    ev.SubagentEnded(
                        id=subagent.id, at=subagent.ended or 0, answer=subagent.answer, failure=subagent.failure
                    )
                )
            self._add_subagents(subagent, is_for_good and subagent.is_over)

    def _add_contents(self, run: Run, is_for_good: bool) -> None:
        """News of a call can come until its run is over. A model call is whole much sooner, and need not wait."""
        is_placed = _is_placed(run)
        for response, event in model_calls(run, self._bills, self.comparisons):
            has_settled = response.is_final and response.ended < time.time_ns() - SETTLING
            self._is_for_good = is_for_good or (is_placed and has_settled)
            self._tell(event)
            if self._is_for_good and response.is_final:
                self._bills.note_exported(response)
        self._is_for_good = is_for_good
        for compaction in run.compactions:
            self._tell(replace(compaction, owner=run.id, charges=self._bills.summary_of(compaction)))
        for incident in run.incidents:
            self._tell(replace(incident, owner=run.id))
        starts = inferred_starts(run)
        for number, call in enumerate(run.calls):
            self._add_call(call, f"{run.id}/{call.id}#{number}", starts.get(call))
        self._add_hook_runs(run.hook_runs, run, None, run.id)
        for subagent in run.subagents:
            if subagent.call is None:
                self._start_subagent(subagent, run, None)

    def _add_call(self, call: Call, id_: str, inferred_start: int | None) -> None:
        run = call.run
        self._tell(tool_started(call, id_, inferred_start))
        ended = tool_ended(call, id_)
        has_ended = run.is_over or call.ended is not None
        never_ran = ended.outcome != "ok" and call.reported is None
        if call.asked and (call.answered or never_ran):
            failure = None if call.answered else ended.failure
            self._tell(
                ev.PermissionAsked(id=f"{id_}/permission", at=call.asked, owner=run.id, tool=call.name, call_id=id_)
            )
            if call.answered or has_ended:
                answered = call.answered or ended.at
                self._tell(
                    ev.PermissionAnswered(
                        id=f"{id_}/permission", at=answered, decision=call.decision, reason=None, failure=failure
                    )
                )
        for subagent in run.subagents:
            if subagent.call is call:
                self._start_subagent(subagent, run, id_)
        judge_hooks(call, ended)
        self._add_hook_runs(call.hook_runs, run, call, id_)
        if files := call.files:
            changes = {name: files[name] for name in ("paths", "added", "removed", "shared", "count")}
            self._tell(ev.FilesChanged(id=id_, **changes))
        if has_ended:
            repeats = self.comparisons.repeats.get(call)
            self._tell(replace(ended, repeats=repeats, result_tokens=self.comparisons.result_tokens.get(call)))
        self.traces[call] = self._traceparent.split("-")[1]
        if call.launched:
            self.launches[call.launched] = self._traceparent

    def _add_hook_runs(self, hook_runs: list[HookRun], run: Run, call: Call | None, parent_id: str) -> None:
        for number, hook_run in enumerate(hook_runs):
            if hook_run.has_span and name_the_rest(hook_run, call.name if call else None, self._hooks):
                for event in hook_run.events(f"{parent_id}/hook#{number}", run.id, parent_id if call else None):
                    self._tell(event)

    def _start_subagent(self, subagent: Run, parent: Run, call_id: str | None) -> None:
        prompt = subagent.prompts[0].text if subagent.prompts else None
        started = ev.SubagentStarted(
            id=subagent.id,
            at=subagent.started,
            owner=parent.id,
            call_id=call_id,
            name=subagent.name,
            agent_id=subagent.agent_id,
            prompt=prompt,
            description=subagent.description,
        )
        self._tell(started)


def _is_placed(run: Run) -> bool:
    """Whether the calls that led to this run are all known. Until they are, its spans' ids may change."""
    if run.agent_id is None:
        return True
    return run.call is not None and _is_placed(run.call.run)
