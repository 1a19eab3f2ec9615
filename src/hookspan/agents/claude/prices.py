"""The list prices by which Claude Code works out cost.

The CLI states cost only as a turn ends, and a model call's span cannot wait that long. No price library has a model as
soon as the CLI makes it the default, so these are read off the binary; a test holds them against the newest pin.
"""

from __future__ import annotations

import functools
import math
import re
from dataclasses import replace
from typing import NamedTuple

from ...events import Charge, Usage

_WEB_SEARCH = 0.01
# US dollars for a million tokens of input, output and cache reads. A cache write costs 1.25 inputs, or 2 for an hour.
PRICES = {
    model: prices
    for models, prices in {
        "opus-5-6 opus-5-5": (4, 20, 0.2),
        "opus-5 opus-4-8 opus-4-7 opus-4-6 opus-4-5": (5, 25, 0.5),
        "sonnet-5-6 sonnet-5-5": (2, 10, 0.1),
        "sonnet-5": (2, 10, 0.2),
        "sonnet-4-6 sonnet-4-5": (3, 15, 0.3),
        "haiku-5-5": (0.1, 0.5, 0.01),
        "haiku-4-5": (1, 5, 0.1),
        "fable-5-2": (8, 40, 0.2),
        "fable-5-1": (10, 50, 0.25),
        "fable-5 mythos-5": (10, 50, 1),
    }.items()
    for model in models.split()
}
_UNKNOWN = PRICES["opus-5-6"]  # The CLI charges a model that it does not know as its default one.


class Rate(NamedTuple):
    """How a CLI's cost differs from the list, as with a discount. Old ones charge no more for a one-hour write."""

    scale: float = 1.0
    counts_one_hour: bool = True

    def cost(self, model: str, usage: Usage) -> float:
        return self.scale * _of_tokens(model, usage, self.counts_one_hour) + _of_searches(usage)


@functools.lru_cache(maxsize=256)
def key_of(model: str) -> str:
    """The same for each spelling of a model: with a date, a cloud's prefix or `[1m]`."""
    found = re.search(r"claude-([a-z]+(?:-\d{1,2}(?!\d))+)", model)
    return found[1] if found else model.removesuffix("[1m]")


def is_listed(model: str) -> bool:
    return key_of(model) in PRICES


def rate_in(model: str, stated: Charge) -> Rate | None:
    """The rate that gives the cost which the CLI has stated."""
    usage = stated.usage
    listed = _of_tokens(model, usage, True)
    if not listed or stated.cost_usd is None:
        return None
    cost = stated.cost_usd - _of_searches(usage)
    if usage.one_hour_write_tokens is not None:
        return Rate(round(cost / listed, 9))
    dearest = _of_tokens(model, replace(usage, one_hour_write_tokens=usage.cache_write_input_tokens), True)
    if listed < cost <= dearest * (1 + 1e-9) and not math.isclose(listed, cost):  # It counts them, and does not say.
        return Rate()
    return Rate(round(cost / listed, 9), counts_one_hour=False)


def _of_tokens(model: str, usage: Usage, counts_one_hour: bool) -> float:
    input_price, output_price, read_price = PRICES.get(key_of(model), _UNKNOWN)
    read = usage.cache_read_input_tokens or 0
    written = usage.cache_write_input_tokens or 0
    for_an_hour = (usage.one_hour_write_tokens or 0) if counts_one_hour else 0
    fresh = (usage.input_tokens or 0) - read - written
    inputs = fresh + 1.25 * (written - for_an_hour) + 2 * for_an_hour
    return (inputs * input_price + (usage.output_tokens or 0) * output_price + read * read_price) / 1e6


def _of_searches(usage: Usage) -> float:
    return (usage.web_searches or 0) * _WEB_SEARCH
