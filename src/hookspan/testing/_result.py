"""What a test is told of a run. All of it is read off the spans, so it has passed the gate."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from opentelemetry.sdk.trace import ReadableSpan

from .. import _names as names
from ..charges import total
from ..events import Charge, Usage

_COUNTS = names.INPUT_TOKENS, names.OUTPUT_TOKENS, names.CACHE_READ_TOKENS, names.CACHE_WRITE_TOKENS
_SHOW_FAILED_GUARDS = ("failed", "failed_open", "failed_guards")


class Watched:
    """A part of a result that notes whether the test has read a field in which a guard's failure shows."""

    __slots__ = ("was_looked_at",)  # Keeps it out of `vars()`, which has the result's fields only.
    was_looked_at: bool

    if not TYPE_CHECKING:  # A type checker would take any misspelt field for a real one.

        def __getattribute__(self, name: str) -> Any:
            if name in _SHOW_FAILED_GUARDS:
                self.was_looked_at = True
            return super().__getattribute__(name)


@dataclass
class Call(Watched):
    """A tool call. `agent` is the type of the subagent that made it, if one did."""

    name: str
    outcome: str
    denied_by: str | None
    input: Any
    id: str
    agent: str | None
    failed_guards: list[str]
    result: str | None = field(repr=False)
    error: str | None = field(repr=False)


@dataclass
class Hook(Watched):
    """One run of a hook or, with the event `can_use_tool`, of that callback."""

    event: str
    name: str
    decision: str | None
    failed: bool
    call_id: str | None
    reason: str | None = None
    input: Any = field(default=None, repr=False)
    failed_open: bool = False


@dataclass
class Run:
    answer: str | None
    calls: list[Call]
    hooks: list[Hook]
    usage: Usage
    cost_usd: float
    spans: list[ReadableSpan] = field(repr=False)


def run_of(ended: Sequence[ReadableSpan]) -> Run:
    spans = sorted(ended, key=lambda span: (span.start_time, span.end_time))
    facts: dict[int, dict[str, Any]] = {span.context.span_id: dict(span.attributes or {}) for span in spans}
    calls, hooks, turns = [], [], []
    for span in spans:
        own = facts[span.context.span_id]
        parent = facts.get(span.parent.span_id if span.parent else 0, {})
        if names.TURN_ORIGIN in own:
            turns.append(own)
        elif names.TOOL_OUTCOME in own:
            calls.append(_call(span, own, parent))
        elif names.HOOK_EVENT in own:
            about = own[names.HOOK_EVENT], own[names.HOOK_CALLBACK], own.get(names.HOOK_DECISION)
            payload = json.loads(own.get(names.INPUT_VALUE, "null"))
            hooks.append(
                Hook(
                    *about,
                    failed=not span.status.is_ok,
                    call_id=parent.get(names.TOOL_CALL_ID),
                    reason=own.get(names.HOOK_REASON),
                    input=payload,
                    failed_open=own.get(names.HOOK_FAILED_OPEN, False),
                )
            )
        elif span.name.startswith("permission"):
            hooks.append(
                Hook(
                    event="can_use_tool",
                    name="can_use_tool",
                    decision=own.get(names.PERMISSION_DECISION),
                    failed=not span.status.is_ok,
                    call_id=parent.get(names.TOOL_CALL_ID),
                    reason=own.get(names.PERMISSION_REASON),
                    failed_open=own.get(names.HOOK_FAILED_OPEN, False),
                )
            )
    spent = total(Charge(Usage(*map(turn.get, _COUNTS)), turn.get(names.COST)) for turn in turns)
    return Run(
        turns[-1].get(names.OUTPUT_VALUE) if turns else None, calls, hooks, spent.usage, spent.cost_usd or 0.0, spans
    )


def _call(span: ReadableSpan, own: dict[str, Any], parent: dict[str, Any]) -> Call:
    return Call(
        name=own.get(names.TOOL_NAME, ""),
        outcome=own[names.TOOL_OUTCOME],
        denied_by=own.get(names.TOOL_DENIED_BY),
        input=json.loads(own.get(names.TOOL_ARGUMENTS, "null")),
        id=own.get(names.TOOL_CALL_ID, ""),
        agent=None if names.TURN_ORIGIN in parent else own.get(names.AGENT_NAME),
        failed_guards=list(own.get(names.TOOL_FAILED_GUARDS, ())),
        result=own.get(names.TOOL_RESULT),
        error=span.status.description,
    )
