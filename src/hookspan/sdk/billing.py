"""What each turn cost, and each of its model calls.

**A turn.** A result's totals run on from turn to turn, and include subagents and side calls. So a turn is charged what
they have grown by since the previous result. They carry over into a resumed or forked session, whose baseline is then
in the old transcript, and they return to 0 on /clear. Newer CLIs state the increment, which spares us all of that.

**A model call** is exported before its turn's result, so it is priced from the list, at the rate that the last result
showed. Until a result has borne that rate out, calls wait `_PATIENCE` for one. Whatever the priced calls leave of the
bill is the turn's other cost, so the parts always add up to the CLI's own figure.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from .._json import SECOND
from ..agents.claude.frames import TurnResult
from ..agents.claude.prices import Rate, is_listed, key_of, rate_in
from ..agents.claude.totals import left_in
from ..charges import Charges, beyond, by_model, total
from ..events import Charge, Usage

_PATIENCE = 2 * SECOND
# By model, for the whole process: a server may open a connection for each request.
_rates: dict[str, Rate] = {}
_borne_out: set[str] = set()


class Billing:
    """`history` finds the transcript that a resumed or forked session took its totals from."""

    def __init__(self, history: Callable[[], Path | None] | None) -> None:
        self._history = history
        self._previous: Charges | None = None if history else {}
        self._charged_at = 0
        # Since the last time that the two were set against each other.
        self._billed: list[tuple[str, Charge]] = []
        self._priced: list[tuple[str, Charge]] = []

    def should_wait(self, model: str | None, answered_at: int) -> bool:
        if model is None or key_of(model) in _borne_out:
            return False
        return answered_at > max(self._charged_at, time.time_ns() - _PATIENCE)

    def price(self, model: str | None, usage: Usage | None) -> float | None:
        """The cost of a call that is being exported, if it can be known."""
        if model is None or usage is None or usage.output_tokens is None:
            return None
        rate = _rates.get(key_of(model)) or (Rate() if is_listed(model) else None)
        cost = rate.cost(model, usage) if rate else None
        self._priced.append((key_of(model), Charge(usage, cost)))
        return cost

    def priced(self, charges: Charges) -> Charges:
        return {model: replace(each, cost_usd=self.price(model, each.usage)) for model, each in charges.items()}

    def charge(self, result: TurnResult, now: int) -> Charges | None:
        """What was billed since the previous result, or None if that cannot be known."""
        self._charged_at = now
        charges = self._increment(result)
        for model, charge in (charges or {}).items():
            self._billed.append((key_of(model), charge))
            _learn(model, charge)
        return charges

    def unexplained(self, model: str) -> Charge | None:
        """The tokens of this model that were billed, and that no call has been priced for."""
        return (beyond(by_model(self._billed), by_model(self._priced)) or {}).get(key_of(model))

    def settle(self) -> float | None:
        """The cost that no call accounts for. Call this only when every call so far has been priced."""
        billed, priced = (total(charge for _, charge in each).cost_usd or 0 for each in (self._billed, self._priced))
        was_billed = bool(self._billed)
        self._billed = []
        self._priced = []
        return round(billed - priced, 12) or None if was_billed else None

    def _increment(self, result: TurnResult) -> Charges | None:
        totals = result.totals
        if result.increment is not None:
            self._previous = totals
            return result.increment
        if result.is_error and not totals:  # A crash reports nothing, which is no reset.
            return None
        previous = self._baseline(result) if self._previous is None else self._previous
        self._previous = totals
        if previous is None:
            return None
        grown = beyond(totals, previous)
        return totals if grown is None else grown  # They fall after /clear, or a resume that carried nothing over.

    def _baseline(self, first: TurnResult) -> Charges | None:
        if total(first.totals.values()).usage == first.own_usage:
            return {}
        try:
            transcript = self._history() if self._history else None
        except OSError:
            return None
        return left_in(transcript) if transcript else None


def _learn(model: str, stated: Charge) -> None:
    key = key_of(model)
    rate = rate_in(model, stated)
    if rate is None:
        return
    if rate == (_rates.get(key) or (Rate() if is_listed(model) else None)):
        _borne_out.add(key)
    else:
        _borne_out.discard(key)
    _rates[key] = rate
