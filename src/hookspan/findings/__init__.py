"""What is worth fixing in stored spans, by plain rules.

finding    what every rule gives
evidence   the few spans that the rules need, from a list or from the store
steps      each agent's model calls and compactions, in order
measures   sums of cost and time that claim only what was measured

The rules, one for each kind, are `cache`, `loops`, `results`, `failing_tools`, `guards` and `waits`.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable

from ..store.spans import SpanStore, StoredSpan
from . import cache, failing_tools, guards, loops, results, waits
from .evidence import Evidence, evidence_in, evidence_of
from .finding import Finding

__all__ = ["Finding", "findings_in", "findings_of"]

_KINDS = ("cache_miss", "large_result", "loop", "tool_error", "guard", "waiting")


def findings_of(spans: Iterable[StoredSpan]) -> list[Finding]:
    """The findings of one trace or session, best first. `spans` is read once, and may be in any order."""
    return _ranked(evidence_of(spans))


def findings_in(
    store: SpanStore, since: int = 0, until: int = 2**63 - 1, *, trace_ids: Collection[str] | None = None
) -> list[Finding]:
    """The findings of the spans that began from `since` and before `until`, in all traces or some. Best first."""
    return _ranked(evidence_in(store, since, until, trace_ids))


def _ranked(evidence: Evidence) -> list[Finding]:
    spans = evidence.spans
    in_loops = {(call.trace_id, call.span_id) for loop in evidence.loops for call in loop}
    outside_loops = [span for span in spans if (span.trace_id, span.span_id) not in in_loops]

    # A guard that does not guard matters more than money.
    first = [*guards.failures(spans, evidence.endings), *guards.flaws(spans)]
    rest = [
        *cache.cache_misses(spans),
        *results.large_results(spans, evidence.conversations),
        *(loops.finding_of(loop, evidence.askers) for loop in evidence.loops),
        *failing_tools.tool_errors(outside_loops),
        *guards.slow_guards(spans),
        *waits.waits(spans),
    ]
    return sorted(first, key=_rank) + sorted(rest, key=_rank)


def _rank(finding: Finding) -> tuple[float, int, float, int]:
    """Dollars come first. Seconds have no price, so the rest go by kind, and then by size."""
    seconds = finding.seconds or 0
    if finding.kind == "loop":
        seconds = 0  # Not every loop has a time, and each has a length.
    return -(finding.cost_usd or 0), _KINDS.index(finding.kind), -seconds, -finding.count
