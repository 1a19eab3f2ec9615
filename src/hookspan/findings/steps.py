"""Each agent's model calls and compactions, in order. They show what a call and its result cost."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable
from operator import attrgetter
from typing import NamedTuple

from ..store.indexes import STEP_ATTRIBUTES
from ..store.spans import StoredSpan
from .measures import conversation_of

Run = tuple[str, str | None]  # The trace and the span of a turn, or of a stretch of a subagent's work.
Agent = tuple[str, str | None]  # A session, and a subagent's id or None.


class Step(NamedTuple):
    """The little that is needed of a chat, a compaction or a run. The fields are those of the store's index."""

    conversation: str
    start: int
    end: int
    trace_id: str
    span_id: str
    parent_id: str | None
    name: str
    is_turn: bool
    failed: bool
    agent_id: str | None
    response_id: str | None
    cost: float | None
    input: int | None
    output: int | None
    cache_read: int | None
    cache_write: int | None
    one_hour_write: int | None


def is_step(span: StoredSpan) -> bool:
    return span.name.startswith(("chat", "invoke_agent")) or span.name == "compact"


def step_of(span: StoredSpan) -> Step:
    place = conversation_of(span), span.start, span.end, span.trace_id, span.span_id, span.parent_id
    return Step._make([*place, span.name, span.is_turn, span.failed, *map(span.attributes.get, STEP_ATTRIBUTES)])


class Askers:
    """Which model call asked for each tool call. `calls` are the run and the start of each call of some runs."""

    def __init__(self, conversations: Conversations, calls: Iterable[tuple[Run, int]]) -> None:
        self._conversations = conversations
        self._calls_asked_for = Counter(self._asker(run, start) for run, start in calls)

    def cost_of(self, call: StoredSpan) -> float | None:
        """What it cost to ask for the call. Calls that one response asked for have equal parts of its cost."""
        asker = self._asker((call.trace_id, call.parent_id), call.start)
        if asker is None or not asker.cost:
            return None
        return asker.cost / max(1, self._calls_asked_for[asker])

    def _asker(self, run: Run, start: int) -> Step | None:
        """The last chat to begin before the call. Its end says nothing, as a call can start while it streams."""
        chats = self._conversations.chats_in(run)
        earlier = bisect_left(chats, start, key=attrgetter("start"))
        if earlier == 0:
            return None
        return chats[earlier - 1]


class Conversations:
    """Sorts steps by whose context they belong to. A session's turns share one, and each subagent has its own."""

    def __init__(self, steps: Iterable[Step]) -> None:
        self._agents: dict[Run, Agent] = {}
        by_run = defaultdict(list)
        for step in steps:
            if step.is_turn:
                self._agents[step.trace_id, step.span_id] = step.conversation or step.trace_id, None
            elif step.name.startswith("invoke_agent"):
                self._agents[step.trace_id, step.span_id] = step.conversation, step.agent_id or step.span_id
            else:
                by_run[step.trace_id, step.parent_id].append(step)

        self._by_run = by_run
        self._chats: dict[Run, list[Step]] = {}
        by_agent: dict[Agent, list[Step]] = defaultdict(list)
        for run, inside in by_run.items():
            by_agent[self._agent_of(run)] += inside
        self._steps = {agent: _each_once(its_steps) for agent, its_steps in by_agent.items()}

    def steps_beside(self, call: StoredSpan) -> list[Step]:
        """All steps of the agent that made the call."""
        return self._steps.get(self._agent_of((call.trace_id, call.parent_id)), [])

    def chats_in(self, run: Run) -> list[Step]:
        """In order of their starts."""
        if run not in self._chats:
            chats = [step for step in self._by_run.get(run, []) if step.name != "compact"]
            self._chats[run] = sorted(chats, key=attrgetter("start"))
        return self._chats[run]

    def _agent_of(self, run: Run) -> Agent:
        """A run whose span is not stored is taken for an agent of its own."""
        return self._agents.get(run, run)


def _each_once(steps: list[Step]) -> list[Step]:
    """In order of their ends, which are known even where a start is inferred.

    A response that came by two ways is in two traces, and only the first is kept.
    """
    kept = []
    first_traces: dict[str, str] = {}
    for step in sorted(steps, key=attrgetter("end")):
        if step.response_id is None or first_traces.setdefault(step.response_id, step.trace_id) == step.trace_id:
            kept.append(step)
    return kept
