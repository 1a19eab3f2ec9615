"""Walks a timeline, and gives the tracker the events from which it makes spans.

The same timeline always gives the same spans, ids included. So a flush may make a span again, and the backlog passes
on only those that are new. That is how the tokens of a subagent in the background reach a span:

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
from .run_events import (
    chats_of,
    inferred_starts,
    judge_hooks,
    permission_events,
    subagent_ended,
    subagent_started,
    tool_ended,
    tool_started,
)

# In this time an agent writes the end of its log, and hooks that it did not wait for finish.
SETTLING = 600 * MILLISECOND


@dataclass(frozen=True)
class SessionFacts:
    """What a session ran in, which its spans need and its timeline does not have."""

    agent: str
    session: str
    hooks: Sequence[ConfiguredHook] = ()  # Other people's command hooks in its settings.
    log: str | None = None  # The path of its main log.
    folder: str | None = None  # Where it began.
    service: str | None = None  # The service's name, if that is not to be the agent's.
    broken_guards: Sequence[ev.BrokenGuard] = ()
    carried: Carried = field(default_factory=Carried)
    read_at: int = field(default_factory=lambda: time.time_ns())  # When the reading of its log began.


class SpanMaker:
    """Makes the spans of a session, a turn at a time.

    Attributes:
        spans: Those that are made for good, and may be sealed.
        so_far: The rest of what is running, as it stands now. Only the local store shows these.
        traces: The id of each call's trace.
        launches: For each piece of background work, the `traceparent` of the turn that began it. A turn that its end
            wakes goes into that trace. The caller gives what earlier flushes found, and this adds to it.
        comparisons: Must `take` turns before they are added here.
    """

    def __init__(
        self, facts: SessionFacts, timeline: Timeline, bills: Bills, gate: Gate, launches: dict[str, str]
    ) -> None:
        self.spans: list[StoredSpan] = []
        self.so_far: list[StoredSpan] = []
        self.traces: dict[Call, str] = {}
        self.launches = launches
        transcript = None
        if facts.log and facts.agent == "claude":
            transcript = Path(facts.log)
        self.comparisons = Comparisons(bills, transcript, facts.carried)

        self._facts = facts
        self._bills = bills
        self._gate = gate
        self._hooks = list(facts.hooks)
        self._dead_matchers = _dead_matchers_of(facts.hooks)
        self._is_for_good = True  # `_keep` reads this as the tracker ends a span.
        self._trace_id = ""  # Of the turn that is being added.
        self._traceparent = ""  # Of the same.
        self._recorder = Recorder(facts.service or facts.agent, on_end=self._keep)
        self._tracker = Tracker(
            self._recorder, NoOpMeter(names.SCOPE), gate, facts.agent, timeline.provider, server=timeline.server
        )
        self._tracker.watchers = [lambda span, more, end: self.so_far.append(span.stored(more))]

    def add_turn(self, turn: Run) -> None:
        """Makes the spans of a turn, and of all that it launched."""
        self._start_turn(turn)
        self._add_contents(turn, is_for_good=turn.is_over)
        if turn.is_over:
            self._emit(self._bills.ending_of(turn))
        self._add_subagents(turn, is_for_good=turn.is_over)

    def show_running(self, since: int) -> None:
        """Adds the spans that are still open to `so_far`."""
        self._emit(ev.StillRunning(since=since))

    def _emit(self, event: ev.Event) -> None:
        """Gives the tracker an event. The id of a span that it starts is made from the event's."""
        key = getattr(event, "id", "")
        if isinstance(event, ev.ModelAnswered):  # A response's key is unique only within its run.
            key = f"{event.owner} {event.id}"
        self._recorder.key = f"{self._facts.agent} {self._facts.session} {key}"
        self._tracker.handle(event)

    def _keep(self, span: StoredSpan) -> None:
        if self._is_for_good:
            self.spans.append(span)
        else:
            self.so_far.append(span)

    def _start_turn(self, turn: Run) -> None:
        text = ""
        woken_by = None
        if turn.prompts:
            text = turn.prompts[0].text
            woken_by = self.launches.get(turn.prompts[0].task_id or "")
        carrier = {"traceparent": woken_by or turn.traceparent or ""}
        started = ev.TurnStarted(
            id=turn.id,
            at=turn.started,
            session_id=self._facts.session,
            prompt=text,
            origin=turn.origin,
            caller=TraceContextTextMapPropagator().extract(carrier, Context()),
        )
        self._emit(started)
        self._emit(ev.TurnIdentified(id=turn.id, session_id=None, prompt_id=turn.prompt_id))
        self._emit(self._configuration_of(turn))

        ids = get_current_span(self._tracker.context_of(turn.id)).get_span_context()
        self._trace_id = f"{ids.trace_id:032x}"
        self._traceparent = f"00-{self._trace_id}-{ids.span_id:016x}-01"

        for prompt in turn.prompts[1:]:
            if prompt.text and prompt.task_id is None:  # News of a task is no prompt.
                self._emit(ev.PromptJoined(id=turn.id, prompt=prompt.text))

    def _configuration_of(self, turn: Run) -> ev.TurnConfigured:
        """How the agent was set up for the turn, as its settings, its first prompt and its first response show."""
        branch = skill = None
        if turn.prompts:
            branch = turn.prompts[0].branch
            skill = turn.prompts[0].skill

        model = fingerprint = instructions = None
        first = turn.first_response
        if first:
            model = first.priced_model
        if first and first.shape:
            hooks = sorted(str((hook.event, hook.matcher, hook.command)) for hook in self._hooks)
            fingerprint = fingerprint_of(first.shape, hooks, turn.permission_mode)
            if self._gate.instructions and self._facts.log:
                instructions = instructions_in(Path(self._facts.log), first.shape)

        return ev.TurnConfigured(
            id=turn.id,
            dead_matchers=self._dead_matchers,
            broken_guards=self._facts.broken_guards,
            model=model,
            fingerprint=fingerprint,
            folder=self._facts.folder,
            failed_servers=[name for response in turn.responses.values() for name in response.failed_servers],
            branch=branch,
            skill=skill,
            instructions=instructions,
        )

    def _add_subagents(self, parent: Run, is_for_good: bool) -> None:
        """Fills and ends the spans of a run's subagents, which `_add_contents` has started.

        This comes after the parent has ended, because a subagent in the background must not prolong it.
        """
        for subagent in parent.subagents:
            is_subagent_for_good = is_for_good and subagent.is_over
            self._add_contents(subagent, is_subagent_for_good)
            if subagent.is_over:
                self._emit(subagent_ended(subagent))
            self._add_subagents(subagent, is_subagent_for_good)

    def _add_contents(self, run: Run, is_for_good: bool) -> None:
        """Makes the spans that stand directly under a run's.

        News of a call can come until its run is over. A chat is whole much sooner, and need not wait.
        """
        is_placed = _is_placed(run)
        for response, chat in chats_of(run, self._bills, self.comparisons):
            has_settled = response.is_final and response.ended < self._facts.read_at - SETTLING
            self._is_for_good = is_for_good or (is_placed and has_settled)
            self._emit(chat)
            if self._is_for_good and response.is_final:
                self._bills.note_exported(response)

        self._is_for_good = is_for_good
        for compaction in run.compactions:
            self._emit(replace(compaction, owner=run.id, charges=self._bills.summary_of(compaction)))
        for incident in run.incidents:
            self._emit(replace(incident, owner=run.id))
        starts = inferred_starts(run)
        for number, call in enumerate(run.calls):
            self._add_call(call, f"{run.id}/{call.id}#{number}", starts.get(call))
        self._add_hook_runs(run.hook_runs, run)
        for subagent in run.subagents:
            if subagent.call is None:
                self._emit(subagent_started(subagent, parent=run, call_id=None))

    def _add_call(self, call: Call, id_: str, inferred_start: int | None) -> None:
        """Makes a call's span. All that stands under it comes between its start and its end."""
        run = call.run
        self._emit(tool_started(call, id_, inferred_start))
        ended = tool_ended(call, id_)
        has_ended = run.is_over or call.ended is not None

        for event in permission_events(call, ended, has_ended):
            self._emit(event)
        for subagent in run.subagents:
            if subagent.call is call:
                self._emit(subagent_started(subagent, parent=run, call_id=id_))
        judge_hooks(call, ended)  # First, since it may mark them as failed.
        self._add_hook_runs(call.hook_runs, run, tool=call.name, call_id=id_)
        if files := call.files:
            changes = {name: files[name] for name in ("paths", "added", "removed", "shared", "count")}
            self._emit(ev.FilesChanged(id=id_, **changes))

        if has_ended:
            repeats = self.comparisons.repeats.get(call)
            self._emit(replace(ended, repeats=repeats, result_tokens=self.comparisons.result_tokens.get(call)))
        self.traces[call] = self._trace_id
        if call.launched:
            self.launches[call.launched] = self._traceparent

    def _add_hook_runs(
        self, hook_runs: list[HookRun], run: Run, tool: str | None = None, call_id: str | None = None
    ) -> None:
        """Makes the spans of other people's hooks, under their call if they have one, and else under the run."""
        parent_id = call_id or run.id
        for number, hook_run in enumerate(hook_runs):
            if hook_run.has_span and name_the_rest(hook_run, tool, self._hooks):
                for event in hook_run.events(f"{parent_id}/hook#{number}", owner=run.id, call=call_id):
                    self._emit(event)


def _dead_matchers_of(hooks: Sequence[ConfiguredHook]) -> list[str]:
    """The event and the matcher of each hook that can never fire."""
    dead = [hook for hook in hooks if Tools().why_dead(hook.event, hook.matcher)]
    return sorted({f"{hook.event} {hook.matcher or '*'}" for hook in dead})


def _is_placed(run: Run) -> bool:
    """Whether the calls that led to this run are all known. Until they are, its spans' ids may change."""
    if run.agent_id is None:
        return True
    return run.call is not None and _is_placed(run.call.run)
