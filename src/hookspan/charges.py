"""Sums and differences of token counts and costs. `Charges` are by model."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from .events import Charge, Usage

Charges = Mapping[str, Charge]
NOTHING = Charge(
    usage=Usage(input_tokens=0, output_tokens=0, cache_read_input_tokens=0, cache_write_input_tokens=0),
    cost_usd=0.0,
)
_TOKENS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_write_input_tokens")
_DETAILS = ("reasoning_tokens", "one_hour_write_tokens", "web_searches")
_COUNTS = _TOKENS + _DETAILS


def total(charges: Iterable[Charge]) -> Charge:
    """The sum of these charges. A count or a cost that none of them knows stays unknown."""
    listed = list(charges)
    if not listed:
        return NOTHING
    if len(listed) == 1:
        return listed[0]
    counts: dict[str, Any] = {}
    for name in _COUNTS:
        counts[name] = _known_sum(getattr(charge.usage, name) for charge in listed)
    return Charge(
        usage=Usage(**counts),
        cost_usd=_known_sum(charge.cost_usd for charge in listed),
        is_estimate=any(charge.is_estimate for charge in listed),
        is_lower_bound=any(charge.is_lower_bound for charge in listed),
    )


def by_model(charges: Iterable[tuple[str | None, Charge]]) -> dict[str, Charge]:
    """The sum for each model, from pairs of a model and a charge. One that has no model goes under "unknown"."""
    grouped: dict[str, list[Charge]] = {}
    for model, charge in charges:
        grouped.setdefault(model or "unknown", []).append(charge)
    return {model: total(group) for model, group in grouped.items()}


def beyond(now: Charges, before: Charges) -> dict[str, Charge] | None:
    """What was added between two readings of running totals, or None if any count has fallen."""
    left = {}
    for model in {**now, **before}:
        new = now.get(model, NOTHING)
        old = before.get(model, NOTHING)
        growth = _growth(new.usage, old.usage)
        tokens = [growth.get(name, 0) for name in _TOKENS]
        if min(tokens) < 0:
            return None
        if any(tokens):
            counts: dict[str, Any] = {name: max(0, count) for name, count in growth.items()}
            cost = max(0.0, (new.cost_usd or 0) - (old.cost_usd or 0))
            left[model] = Charge(usage=Usage(**counts), cost_usd=cost, is_estimate=new.is_estimate)
    return left


def provisional(opening: Usage) -> Usage | None:
    """What can be trusted of the counts that a stream opened with. A gateway may open with zeros."""
    if not opening.input_tokens:
        return None
    return replace(opening, output_tokens=None, reasoning_tokens=None)


def updated(opening: Usage, closing: Usage) -> Usage:
    """A response's final counts, from those at its stream's two ends. The end may repeat all of them, or only some."""
    counts: dict[str, Any] = {}
    for name in _COUNTS:
        known = [count for count in (getattr(opening, name), getattr(closing, name)) if count is not None]
        counts[name] = max(known, default=None)
    return Usage(
        **counts,
        speed=closing.speed or opening.speed,
        inference_geo=closing.inference_geo or opening.inference_geo,
        service_tier=closing.service_tier or opening.service_tier,
    )


def _growth(new: Usage, old: Usage) -> dict[str, int]:
    """By how much each count that `new` knows has grown."""
    known = [name for name in _COUNTS if getattr(new, name) is not None]
    return {name: getattr(new, name) - (getattr(old, name) or 0) for name in known}


def _known_sum(figures: Iterable[float | None]) -> float | None:
    known = [figure for figure in figures if figure is not None]
    if not known:
        return None
    return sum(known)
