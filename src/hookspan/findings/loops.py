"""An agent that makes the same call again and again, and gets the same answer."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from .. import _names as names
from ..store.spans import StoredSpan
from .finding import Finding
from .measures import conversation_of, gist_of, is_call, measured_seconds, tool_of, total_cost, with_quote
from .steps import Askers

_SHORTEST = 3

Loop = list[StoredSpan]


def is_repeat(span: StoredSpan) -> bool:
    return names.TOOL_REPEATS in span.attributes


def loops_among(spans: Iterable[StoredSpan]) -> list[Loop]:
    """The calls of each loop. `spans` are in order of start. A loop's first call is among them only if it failed.

    A call says only which number it has, so it joins the like calls that have got to the number before.
    """
    chains: list[Loop] = []
    waiting: dict[tuple[object, int], list[Loop]] = defaultdict(list)
    for call in filter(is_call, spans):
        likeness = _likeness(call)
        number = _number(call)
        chain = _take_best(waiting[likeness, number - 1], call)
        if not chain:
            chains.append(chain)
        chain.append(call)
        waiting[likeness, number].append(chain)
    return [chain for chain in chains if _number(chain[-1]) >= _SHORTEST]


def finding_of(loop: Loop, askers: Askers) -> Finding:
    """The first call was needed, so only the repeats count toward the figures."""
    repeats = list(filter(is_repeat, loop))
    last = loop[-1]
    if last.attributes.get(names.TOOL_OUTCOME) == "denied":
        what = "was denied for the same input"
        advice = "Say in the denial's reason what to do instead, or allow the call."
    elif last.failed and not last.has_unknown_outcome:
        what = "failed in the same way"
        advice = "Fix what makes it fail, or tell the agent what to try instead. `max_turns` bounds a loop."
    else:
        what = "gave the same result for the same input"
        advice = "Tell the agent when to stop. If it is waiting for something, give it one command that waits."
    return Finding(
        kind="loop",
        count=_number(last),
        cost_usd=total_cost(map(askers.cost_of, repeats)),
        seconds=measured_seconds(repeats),
        trace_id=last.trace_id,
        span_id=last.span_id,
        summary=with_quote(f"{tool_of(last)} {what} {_number(last)} times", gist_of(last)),
        advice=advice,
    )


def _number(call: StoredSpan) -> int:
    return int(call.attributes.get(names.TOOL_REPEATS, 1))


def _likeness(call: StoredSpan) -> tuple[object, ...]:
    ending = [call.attributes.get(name) for name in (names.TOOL_OUTCOME, names.ERROR_TYPE, names.EXIT_CODE)]
    return conversation_of(call), call.attributes.get(names.AGENT_NAME), call.name, gist_of(call), *ending


def _take_best(chains: list[Loop], call: StoredSpan) -> Loop:
    """Removes the latest chain of the call's own run, or else the latest of any. If there is none, it starts one."""
    for index in reversed(range(len(chains))):
        if chains[index][-1].parent_id == call.parent_id:
            return chains.pop(index)
    if chains:
        return chains.pop()
    return []
