"""The rate at which a CLI charges, which shows only when its figure is set against the calls that it covers.

A figure comes with summed tokens, and a sum hides which calls were fast, long or held to one region. So each known call
is priced by itself, and only what they leave is priced as a sum.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ..charges import NOTHING, beyond, total
from ..events import Charge, Usage
from .models import is_listed, key_of
from .prices import Rate, price_at, price_of_searches

LIST_RATE = Rate()
_DIGITS = 9  # Scales that agree this far are one rate.


class Reading(NamedTuple):
    """The rate that a bill showed. It `is_certain` if every token of the bill was in a known call."""

    rate: Rate
    is_certain: bool


def read_rate(model: str, stated: Charge, calls: Sequence[Usage], expected: Rate = LIST_RATE) -> Reading | None:
    """The rate at which `calls`, and whatever else `stated` has, come to the cost that the CLI stated.

    The `expected` rate stands as long as it can explain that cost.
    """
    left = beyond({model: stated}, {model: total(Charge(usage=call) for call in calls)})
    if left is None:  # Some of the calls are not in this bill, and we cannot tell which.
        return read_rate(model, stated, [], expected)
    rest = left.get(model, NOTHING).usage
    is_certain = not left
    of_tokens = (stated.cost_usd or 0) - price_of_searches(stated.usage)

    def listed(rate: Rate, rest: Usage, is_sum: bool = True) -> float:
        """What the bill's tokens come to at this rate."""
        of_calls = sum(price_at(rate, model, call) - price_of_searches(call) for call in calls)
        return of_calls + price_at(rate, model, rest, is_sum=is_sum) - price_of_searches(rest)

    if stated.cost_usd is None or listed(LIST_RATE, rest) <= 0:
        return None

    # A CLI that does not state its one-hour writes may or may not charge more for them.
    ways = [True]
    if stated.usage.one_hour_write_tokens is None:
        ways = [False, True]
    rates = []
    for counts_one_hour in ways:
        scale = of_tokens / listed(Rate(counts_one_hour=counts_one_hour), rest)
        rates.append(Rate(scale=round(scale, _DIGITS), counts_one_hour=counts_one_hour))
    for rate in rates:
        if rate.scale in (1, expected.scale):
            return Reading(rate, is_certain)

    # No rate fits exactly. But the calls that we did not see may have been dearer than their sum shows, so the usual
    # rate stands if the stated cost lies between the least and the most that the bill can come to at that rate.
    usual = Rate(scale=expected.scale)
    lowest = listed(usual, rest)
    highest = listed(usual, _at_its_dearest(rest), is_sum=False)
    for call in calls:  # Or the rest is output that a long call's provisional count lacks, at that call's price.
        whole = total([Charge(usage=call), Charge(usage=rest)]).usage
        added = price_at(usual, model, _at_its_dearest(whole)) - price_at(usual, model, _at_its_dearest(call))
        highest = max(highest, listed(usual, NOTHING.usage) + added)
    if lowest < of_tokens <= highest * (1 + 10**-_DIGITS):
        return Reading(usual, is_certain)
    return Reading(rates[0], is_certain)


def _at_its_dearest(rest: Usage) -> Usage:
    """`rest`, served in the dearest way."""
    if rest.one_hour_write_tokens is None:
        rest = replace(rest, one_hour_write_tokens=rest.cache_write_input_tokens)
    return replace(rest, speed="fast", inference_geo="us")


class Rates:
    """What many bills have shown, by model. It takes two in a row to change a rate, so one odd bill changes none."""

    def __init__(self) -> None:
        self._standing: dict[str, Rate] = {}
        self._latest: dict[str, Rate] = {}

    def of(self, model: str) -> Rate | None:
        """The model's standing rate. It is None for a model that is not on the list and has had no bill."""
        if key_of(model) in self._standing:
            return self._standing[key_of(model)]
        if is_listed(model):
            return LIST_RATE
        return None

    def is_confirmed(self, model: str) -> bool:
        """Whether the latest bill was at the standing rate."""
        latest = self._latest.get(key_of(model))
        return latest is not None and latest == self.of(model)

    def note(self, model: str, rate: Rate) -> None:
        """Takes in the rate that one bill has shown."""
        key = key_of(model)
        if self.of(model) is None:
            self._standing[key] = rate  # Better than no price, though no second bill has confirmed it.
            return
        if rate == self._latest.get(key):
            self._standing[key] = rate
        self._latest[key] = rate
