"""The few spans that the rules need, picked from a list or from the store."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from .. import _names as names
from ..store.indexes import IS_STEP, NOTABLE, STEP_COLUMNS
from ..store.spans import SpanStore, StoredSpan
from . import cache, failing_tools, guards, loops, results, waits
from .guards import Ending
from .loops import Loop
from .measures import conversation_of, is_call
from .steps import Askers, Conversations, Run, Step, is_step, step_of

# Whatever one of these wants must also be in the store's index of notable spans.
_WANTED = (
    cache.is_miss,
    loops.is_repeat,
    results.is_large,
    failing_tools.is_error,
    guards.may_have_failed,
    guards.is_slow,
    guards.has_flaws,
    waits.is_wait,
)
_UNUSED_CONTENT = names.CONTENT - {names.TOOL_ARGUMENTS}
_CLOCK_SLACK = 10**9  # How many nanoseconds apart two ways in may put one call.

_NOTABLE_ROWS = f"""
    SELECT rowid FROM spans INDEXED BY notable WHERE {NOTABLE} AND start >= ?1 AND start < ?2
        AND (?3 IS NULL OR trace_id IN (SELECT value FROM json_each(?3)))
"""
_CALLS = "(trace_id, span_id) IN (SELECT json_extract(value, '$[0]'), json_extract(value, '$[1]') FROM json_each(?))"
_CALLS_OF_RUNS = """
    SELECT trace_id, parent_id, start FROM spans WHERE name GLOB 'execute_tool*'
    AND (trace_id, parent_id) IN (SELECT json_extract(value, '$[0]'), json_extract(value, '$[1]') FROM json_each(?))
"""
_STEPS = f"""
    SELECT {STEP_COLUMNS} FROM spans INDEXED BY steps
    WHERE {IS_STEP} AND conversation_id IN (SELECT value FROM json_each(?)) AND start < ?
"""


@dataclass(frozen=True)
class Evidence:
    """`spans` are in order of start. `endings` are those of the calls above them, by trace and span."""

    spans: list[StoredSpan]
    endings: dict[tuple[str, str | None], Ending]
    loops: list[Loop]
    conversations: Conversations
    askers: Askers


def evidence_of(spans: Iterable[StoredSpan]) -> Evidence:
    """Keeps little of each span, since a trace can be larger than memory."""
    wanted = []
    endings: dict[tuple[str, str | None], Ending] = {}
    steps = []
    calls: list[tuple[Run, int]] = []
    for span in spans:
        if _is_wanted(span):
            wanted.append(_without_bulk(span))
        if is_call(span):
            endings[span.trace_id, span.span_id] = _ending_of(span)
            calls.append(((span.trace_id, span.parent_id), span.start))
        if is_step(span):
            steps.append(step_of(span))
    conversations = Conversations(steps)
    wanted = _each_once(wanted)
    return Evidence(
        spans=wanted,
        endings=endings,
        loops=loops.loops_among(wanted),
        conversations=conversations,
        askers=Askers(conversations, calls),
    )


def evidence_in(store: SpanStore, since: int, until: int, trace_ids: Collection[str] | None) -> Evidence:
    """A result is followed through its whole session, even where only some traces are asked for."""
    chosen = None
    if trace_ids is not None:
        chosen = json.dumps(list(trace_ids))
    notable = store.spans(f"rowid IN ({_NOTABLE_ROWS})", since, until, chosen)
    spans = _each_once(_without_bulk(span) for span in notable if _is_wanted(span))

    guarded = [(span.trace_id, span.parent_id) for span in spans if guards.may_have_failed(span)]
    calls = store.spans(_CALLS, json.dumps(guarded))

    # Model calls are most of a store, so only those of the sessions that have something to price are read.
    found_loops = loops.loops_among(spans)
    in_loops = [call for loop in found_loops for call in loop]
    priced = [*filter(results.is_large, spans), *in_loops]
    sessions = {span.attributes.get(names.CONVERSATION_ID, "") for span in priced}
    steps = store.rows(_STEPS, json.dumps(list(sessions)), until)
    conversations = Conversations(map(Step._make, steps))

    repeating = {(call.trace_id, call.parent_id) for call in in_loops}
    beside_repeats = store.rows(_CALLS_OF_RUNS, json.dumps(list(repeating)))
    return Evidence(
        spans=spans,
        endings={(call.trace_id, call.span_id): _ending_of(call) for call in calls},
        loops=found_loops,
        conversations=conversations,
        askers=Askers(conversations, (((trace, parent), start) for trace, parent, start in beside_repeats)),
    )


def _is_wanted(span: StoredSpan) -> bool:
    return any(wants(span) for wants in _WANTED)


def _without_bulk(span: StoredSpan) -> StoredSpan:
    attributes = {name: value for name, value in span.attributes.items() if name not in _UNUSED_CONTENT}
    return replace(span, attributes=attributes, events=[])


def _ending_of(call: StoredSpan) -> Ending:
    return Ending(call.attributes.get(names.TOOL_OUTCOME), call.attributes.get(names.TOOL_FAILED_GUARDS, ()))


def _each_once(spans: Iterable[StoredSpan]) -> list[StoredSpan]:
    """Sorts by start, and drops copies. A turn that came by two ways has the same spans at one time in two traces."""
    kept = []
    latest: dict[object, StoredSpan] = {}
    for span in sorted(spans, key=lambda span: (span.start, span.end, span.trace_id, span.span_id)):
        own_id = span.attributes.get(names.TOOL_CALL_ID) or span.attributes.get(names.RESPONSE_ID)
        identity = conversation_of(span), span.name, own_id
        twin = latest.get(identity)
        if twin and twin.trace_id != span.trace_id:
            overlaps = span.start < twin.end
            if overlaps or (own_id and span.start < twin.end + _CLOCK_SLACK):
                continue
        latest[identity] = span
        kept.append(span)
    return kept
