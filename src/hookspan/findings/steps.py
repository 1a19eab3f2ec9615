"""Each agent's model calls and compactions, in order. They show how long a result stayed in its context."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from ..store.indexes import STEP_ATTRIBUTES
from ..store.spans import StoredSpan
from .measures import conversation_of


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


class Conversations:
    """Sorts steps by whose context they belong to. A session's turns share one, and each subagent has its own."""

    def __init__(self, steps: Iterable[Step]) -> None:
        self._agents: dict[tuple[str, str | None], tuple[str, str | None]] = {}
        inside_runs = []
        for step in steps:
            conversation = step.conversation or step.trace_id
            if step.is_turn:
                self._agents[step.trace_id, step.span_id] = conversation, None
            elif step.name.startswith("invoke_agent"):
                self._agents[step.trace_id, step.span_id] = conversation, step.agent_id or step.span_id
            else:
                inside_runs.append(step)

        self._steps = defaultdict(list)
        first_traces: dict[object, str] = {}
        for step in sorted(inside_runs, key=lambda step: step.end):
            agent = self.agent_of(step)
            # A response that came by two ways is in two traces.
            if step.response_id and first_traces.setdefault((agent, step.response_id), step.trace_id) != step.trace_id:
                continue
            self._steps[agent].append(step)

    def agent_of(self, child: Step | StoredSpan) -> tuple[str, str | None]:
        """A run whose span is not stored is taken for an agent of its own."""
        run = child.trace_id, child.parent_id
        return self._agents.get(run, run)

    def steps_of(self, agent: tuple[str, str | None]) -> list[Step]:
        """In order of their ends, which are known even where a start is inferred."""
        return self._steps[agent]
