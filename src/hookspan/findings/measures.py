"""Figures and words about spans, for all the rules. A figure claims only what was measured."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from .. import _names as names
from .. import tools
from ..store.spans import StoredSpan

_LONGEST_QUOTE = 100


def conversation_of(span: StoredSpan) -> str:
    return str(span.attributes.get(names.CONVERSATION_ID) or span.trace_id)


def is_call(span: StoredSpan) -> bool:
    return span.name.startswith("execute_tool")


def tool_of(span: StoredSpan) -> str:
    """The tool that a call, or a request for permission, is for."""
    return span.name.partition(" ")[2] or "a tool"


def gist_of(call: StoredSpan) -> str:
    """Its command, file or the like. It is empty if content was off."""
    arguments = call.attributes.get(names.TOOL_ARGUMENTS)
    with suppress(TypeError, ValueError, RecursionError):
        arguments = json.loads(arguments)  # type: ignore[arg-type]
    return tools.gist_of(arguments)


def with_quote(sentence: str, said: str) -> str:
    """Ends `sentence` with the start of something that an agent or a tool said, if there is any."""
    said = " ".join(said.split())
    if not said:
        return sentence
    if len(said) > _LONGEST_QUOTE:
        said = said[: _LONGEST_QUOTE - 1] + "…"
    return f"{sentence}: {said}"


def length_of(span: StoredSpan) -> int:
    return span.end - span.start


def is_timed(span: StoredSpan) -> bool:
    """Whether its start was seen, and not inferred from a log."""
    return span.attributes.get(names.TOOL_TIMING) != "inferred"


def total_cost(costs: Iterable[float | None]) -> float | None:
    """The sum of those that are known, or None if none is."""
    known = [cost for cost in costs if cost is not None]
    if not known:
        return None
    return round(sum(known), 9)


def measured_seconds(spans: Iterable[StoredSpan]) -> float | None:
    """As `elapsed_seconds`, for those that are timed. None if none is."""
    timed = [span for span in spans if is_timed(span)]
    if not timed:
        return None
    return elapsed_seconds(timed)


def elapsed_seconds(spans: Iterable[StoredSpan]) -> float:
    """How long the spans took. Time in which several ran in one session counts once."""
    nanoseconds = 0
    counted_until: dict[str, int] = defaultdict(int)
    for span in sorted(spans, key=lambda span: span.start):
        conversation = conversation_of(span)
        start = max(span.start, counted_until[conversation])
        if span.end > start:
            nanoseconds += span.end - start
            counted_until[conversation] = span.end
    return round(nanoseconds / 1e9, 3)
