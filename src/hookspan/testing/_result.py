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
    """One tool call of a run.

    Attributes:
        name: The tool's name.
        outcome: How it ended, such as `ok`, `error` or `denied`. With `run_tools=False`, a call that would have run is
            `allowed`.
        denied_by: The guard or the kind of rule that refused it, if one did.
        input: Its arguments, as the span has them.
        id: The id that the model gave it.
        agent: The type of the subagent that made it, if one did.
        failed_guards: The names of the guards that failed on it.
        result: The tool's result, as the span has it.
        error: The message of its failure or refusal.
    """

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
    """One run of a hook or, with the event `can_use_tool`, of that callback.

    Attributes:
        event: The hook event, such as `PreToolUse`.
        name: The callback's name.
        decision: What it decided, such as `allow` or `deny`, if it decided anything.
        failed: Whether its span has an error.
        call_id: The id of the tool call that it ran for, if it ran for one.
        reason: The reason that it gave for its decision.
        input: Those fields of its payload that passed the gate.
        failed_open: Whether it failed in a way that stops nothing.
    """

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
    """What the agent did in one `traced_agent.run()`.

    Attributes:
        answer: The last turn's answer.
        calls: The tool calls in order of their start, with those of subagents.
        hooks: The runs of hooks and of `can_use_tool`, in order of their start.
        usage: The tokens of all its turns.
        cost_usd: The cost of all its turns.
        spans: All its spans, in order of their start.
    """

    answer: str | None
    calls: list[Call]
    hooks: list[Hook]
    usage: Usage
    cost_usd: float
    spans: list[ReadableSpan] = field(repr=False)


def run_of(ended: Sequence[ReadableSpan]) -> Run:
    """Reads a run's result off its spans."""
    spans = sorted(ended, key=lambda span: (span.start_time, span.end_time))
    attributes_by_id: dict[int, dict[str, Any]] = {span.context.span_id: dict(span.attributes or {}) for span in spans}
    turns = []
    calls = []
    hooks = []
    for span in spans:
        own = attributes_by_id[span.context.span_id]
        parent: dict[str, Any] = {}
        if span.parent:
            parent = attributes_by_id.get(span.parent.span_id, {})
        if names.TURN_ORIGIN in own:
            turns.append(own)
        elif names.TOOL_OUTCOME in own:
            calls.append(_call(span, own, parent))
        elif names.HOOK_EVENT in own:
            hooks.append(_hook(span, own, parent))
        elif span.name.startswith("permission"):
            hooks.append(_permission(span, own, parent))

    answer = None
    if turns:
        answer = turns[-1].get(names.OUTPUT_VALUE)
    spent = total(Charge(Usage(*map(turn.get, _COUNTS)), turn.get(names.COST)) for turn in turns)
    return Run(answer=answer, calls=calls, hooks=hooks, usage=spent.usage, cost_usd=spent.cost_usd or 0.0, spans=spans)


def _hook(span: ReadableSpan, own: dict[str, Any], parent: dict[str, Any]) -> Hook:
    return Hook(
        event=own[names.HOOK_EVENT],
        name=own[names.HOOK_CALLBACK],
        decision=own.get(names.HOOK_DECISION),
        failed=not span.status.is_ok,
        call_id=parent.get(names.TOOL_CALL_ID),
        reason=own.get(names.HOOK_REASON),
        input=json.loads(own.get(names.INPUT_VALUE, "null")),
        failed_open=own.get(names.HOOK_FAILED_OPEN, False),
    )


def _permission(span: ReadableSpan, own: dict[str, Any], parent: dict[str, Any]) -> Hook:
    return Hook(
        event="can_use_tool",
        name="can_use_tool",
        decision=own.get(names.PERMISSION_DECISION),
        failed=not span.status.is_ok,
        call_id=parent.get(names.TOOL_CALL_ID),
        reason=own.get(names.PERMISSION_REASON),
        failed_open=own.get(names.HOOK_FAILED_OPEN, False),
    )


def _call(span: ReadableSpan, own: dict[str, Any], parent: dict[str, Any]) -> Call:
    subagent = None
    if names.TURN_ORIGIN not in parent:
        subagent = own.get(names.AGENT_NAME)
    return Call(
        name=own.get(names.TOOL_NAME, ""),
        outcome=own[names.TOOL_OUTCOME],
        denied_by=own.get(names.TOOL_DENIED_BY),
        input=json.loads(own.get(names.TOOL_ARGUMENTS, "null")),
        id=own.get(names.TOOL_CALL_ID, ""),
        agent=subagent,
        failed_guards=list(own.get(names.TOOL_FAILED_GUARDS, ())),
        result=own.get(names.TOOL_RESULT),
        error=span.status.description,
    )
