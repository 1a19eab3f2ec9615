"""Sums and differences of token counts and costs. `Charges` are by model."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from operator import attrgetter

from .events import Charge, Usage

Charges = Mapping[str, Charge]
NOTHING = Charge(Usage(0, 0, 0, 0), 0.0)
_counts = attrgetter(*(each.name for each in fields(Usage)))


def total(charges: Iterable[Charge]) -> Charge:
    """What none of them knows stays unknown."""
    listed = list(charges)
    if len(listed) < 2:
        return listed[0] if listed else NOTHING
    columns = zip(*(_counts(charge.usage) for charge in listed), strict=True)
    costs = [charge.cost_usd for charge in listed if charge.cost_usd is not None]
    return Charge(
        Usage(*map(_known_sum, columns)),
        sum(costs) if costs else None,
        any(charge.is_estimate for charge in listed),
        any(charge.is_lower_bound for charge in listed),
    )


def by_model(charges: Iterable[tuple[str | None, Charge]]) -> dict[str, Charge]:
    grouped: dict[str, list[Charge]] = {}
    for model, charge in charges:
        grouped.setdefault(model or "unknown", []).append(charge)
    return {model: total(group) for model, group in grouped.items()}


def beyond(now: Charges, before: Charges) -> dict[str, Charge] | None:
    """What `now` has that `before` has not, or None if any count has fallen."""
    left = {}
    for model in {**now, **before}:
        new, old = now.get(model, NOTHING), before.get(model, NOTHING)
        pairs = zip(_counts(new.usage), _counts(old.usage), strict=True)
        counts = [None if count is None else count - (earlier or 0) for count, earlier in pairs]
        if any(count and count < 0 for count in counts[:4]):
            return None
        if any(counts[:4]):
            usage = Usage(*(count and max(0, count) for count in counts))
            left[model] = Charge(usage, max(0.0, (new.cost_usd or 0) - (old.cost_usd or 0)))
    return left


def provisional(opening: Usage) -> Usage | None:
    """What can be trusted of the counts that a stream opened with. A gateway may open with zeros."""
    return replace(opening, output_tokens=None, reasoning_tokens=None) if opening.input_tokens else None


def updated(opening: Usage, closing: Usage) -> Usage:
    """A stream's end may repeat all of its counts, or only some."""
    counts = zip(_counts(opening), _counts(closing), strict=True)
    return Usage(*(max(old or 0, new) if new is not None else old for old, new in counts))


def _known_sum(counts: Iterable[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None
