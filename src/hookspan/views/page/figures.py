"""Numbers that say how sure they are."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from ... import _names as names
from ..._json import count, number
from ...store.spans import StoredSpan
from ..bill import dollars
from ..text import duration


@dataclass(frozen=True, slots=True)
class Cost:
    """An amount in dollars, with how sure it is.

    `usd` is None if nothing is known. It prints with `~` if it is an estimate, and `+` if a part is missing.
    """

    usd: float | None = None
    is_estimate: bool = False
    is_lower_bound: bool = False

    def __str__(self) -> str:
        if self.usd is None:
            return ""
        text = dollars(self.usd)
        if self.is_estimate:
            text = f"~{text}"
        if self.is_lower_bound:
            text = f"{text}+"
        return text


def cost_of(span: StoredSpan, is_estimate: bool) -> Cost:
    """Only a turn says whether its cost is an estimate, so the caller says it for the parts."""
    for name in (names.COST, names.CHAT_COST, names.AGENT_COST, names.COMPACT_COST):
        usd = number(span.attributes.get(name))
        if usd is not None:
            return Cost(usd, is_estimate=is_estimate, is_lower_bound=bool(span.attributes.get(names.LOWER_BOUND)))
    return Cost()


def total(costs: Iterable[Cost]) -> Cost:
    parts = list(costs)
    known = [part.usd for part in parts if part.usd is not None]
    if not known:
        return Cost()
    return Cost(
        sum(known),
        is_estimate=any(part.is_estimate for part in parts),
        is_lower_bound=any(part.is_lower_bound or part.usd is None for part in parts),
    )


def tokens_of(span: StoredSpan, name: str) -> int:
    return count(span.attributes.get(name)) or 0


def short(tokens: float) -> str:
    if tokens < 1000:
        return f"{tokens:.0f}"
    if tokens < 999_950:
        return f"{tokens / 1000:.1f}".removesuffix(".0") + "k"
    return f"{tokens / 1_000_000:.1f}".removesuffix(".0") + "M"


def is_inferred(span: StoredSpan) -> bool:
    """Whether its start was worked out from its neighbours."""
    return "inferred" in (span.attributes.get(names.CHAT_TIMING), span.attributes.get(names.TOOL_TIMING))


def time_of(span: StoredSpan) -> str:
    text = duration(span.end - span.start)
    if span.state != "finished":
        return f"{text}+"
    if is_inferred(span):
        return f"~{text}"
    return text
