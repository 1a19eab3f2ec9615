"""What is worth fixing in stored spans, by plain rules."""

from __future__ import annotations

from collections.abc import Iterable

from .. import _names as names
from ..store.spans import SpanStore, StoredSpan
from .cache import cache_misses
from .finding import Finding

__all__ = ["Finding", "findings_in", "findings_of"]


def findings_of(spans: Iterable[StoredSpan]) -> list[Finding]:
    """The findings of one trace or session, best first. `spans` is read once, and may be in any order."""
    return sorted(cache_misses(spans), key=lambda finding: -(finding.cost_usd or 0))


def findings_in(store: SpanStore, since: int = 0, until: int = 2**63 - 1) -> list[Finding]:
    """The findings of all spans that began from `since` and before `until`, best first."""
    condition = "start >= ? AND start < ? AND instr(attributes, ?)"
    return findings_of(store.spans(condition, since, until, names.CACHE_MISS_REASON))
