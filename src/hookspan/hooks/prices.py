"""Estimates what a model call cost, for the agents and logs that do not say."""

from __future__ import annotations

import functools
from datetime import datetime, timezone

from ..agents.claude.prices import Rate, is_listed
from ..events import Usage

_LONG_CONTEXT = 200_000  # Past this, some models have cost more.


def estimate(model: str, usage: Usage, at: int) -> float | None:
    """None for a model that has no known price. `at` is when it was called, since prices change."""
    if is_listed(model) and (usage.input_tokens or 0) <= _LONG_CONTEXT:
        return Rate().cost(model, usage)  # Which spares most flushes the library's two seconds of import.
    from_library = _from_library(model, usage, at) if _is_in_library(model) else None
    return Rate().cost(model, usage) if from_library is None and is_listed(model) else from_library


def estimate_turn(model: str, usage: Usage, at: int) -> float | None:
    """For the sum of many calls, which says nothing of how long a context was."""
    return Rate().cost(model, usage) if is_listed(model) else estimate(model, usage, at)


@functools.lru_cache(maxsize=256)
def _is_in_library(model: str) -> bool:
    return _from_library(model, Usage(), 0) is not None


def _from_library(model: str, usage: Usage, at: int) -> float | None:
    import genai_prices

    counts = {
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "cache_read_tokens": usage.cache_read_input_tokens,
        "cache_write_tokens": usage.cache_write_input_tokens,
        "cache_write_1h_tokens": usage.one_hour_write_tokens,
        "web_searches": usage.web_searches,
    }
    when = datetime.fromtimestamp(at / 1e9, timezone.utc)
    try:
        given = genai_prices.Usage(**{name: count for name, count in counts.items() if count})
        return float(genai_prices.calc_price(given, model, genai_request_timestamp=when).total_price)
    except (LookupError, ValueError):  # It does not know the model, or the counts contradict each other.
        return None
