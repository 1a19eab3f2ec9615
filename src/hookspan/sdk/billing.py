"""What each turn cost, and each of its model calls.

**A turn.** A result's totals run on from turn to turn, and include subagents and side calls. So a turn is charged what
they have grown by since the previous result. They carry over into a resumed or forked session, whose baseline is then
in the old transcript, and they return to 0 on /clear. Newer CLIs state the increment, which spares us all of that.

**A model call** is exported before its turn's result, so it is priced from the list, at the rate that earlier results
showed. Until a result has borne that rate out, calls wait `_PATIENCE` for one. Whatever the priced calls leave of the
bill is the turn's other cost, so the parts always add up to the CLI's own figure.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from .._json import SECOND
from ..agents.claude.frames import TurnResult
from ..agents.claude.totals import left_in
from ..charges import Charges, beyond, by_model, total
from ..events import Charge, Usage
from ..turns.bills import other_cost, summary_in, unexplained
from ..turns.models import key_of
from ..turns.prices import Rate, price
from ..turns.rates import LIST_RATE, Rates, Reading, read_rate

_PATIENCE = 2 * SECOND
_rates = Rates()  # For the whole process: a server may open a connection for each request.


class Billing:
    """One connection's bills. `history` finds the transcript that a resumed or forked session took its totals from."""

    def __init__(self, history: Callable[[], Path | None] | None) -> None:
        self._history = history
        self._previous: Charges | None = None if history else {}
        self._charged_at = 0
        self._readings: dict[str, Reading] = {}  # What this connection's own bills have shown, by model.
        # Since the last time that the two were set against each other.
        self._billed: list[tuple[str, Charge]] = []
        self._priced: list[tuple[str, Charge]] = []

    def should_wait(self, model: str | None, answered_at: int) -> bool:
        if model is None or _rates.is_borne_out(model):
            return False
        return answered_at > max(self._charged_at, time.time_ns() - _PATIENCE)

    def price(self, model: str | None, usage: Usage | None) -> float | None:
        """The cost of a call that is being exported, if it can be known."""
        if model is None or usage is None or usage.output_tokens is None:
            return None
        cost = self.cost_of(model, usage)
        self._priced.append((model, Charge(usage=usage, cost_usd=cost)))
        return cost

    def priced(self, charges: Charges) -> Charges:
        return {model: replace(each, cost_usd=self.price(model, each.usage)) for model, each in charges.items()}

    def charge(self, result: TurnResult, now: int, waiting: Iterable[tuple[str, Usage]] = ()) -> Charges | None:
        """What was billed since the previous result, or None if that cannot be known.

        `waiting` has the model and the counts of each call that has been answered and not yet priced.
        """
        self._charged_at = now
        charges = self._increment(result)
        if charges:
            self._billed += charges.items()
            calls = [(model, charge.usage) for model, charge in self._priced]
            self._learn_rates(charges, [*calls, *waiting])
        return charges

    def summary_left(self, model: str) -> Charges:
        """What this model was billed beyond the calls that were priced, for a compaction that has no record."""
        # A call may have gone out at another rate than the bill then showed, which is no part of the compaction.
        calls = [(name, replace(each, cost_usd=self.cost_of(name, each.usage))) for name, each in self._priced]
        return summary_in(unexplained(by_model(self._billed), calls) or {}, model)

    def note_shown(self, charges: Charges) -> None:
        """These are being exported with the cost that they have."""
        self._priced += charges.items()

    def settle(self) -> float | None:
        """The cost that no call accounts for. Call this only when every call so far has been priced."""
        left = other_cost(by_model(self._billed), [charge.cost_usd for _, charge in self._priced])
        self._billed = []
        self._priced = []
        # An uncertain reading serves only the calls of the bill that it came from.
        self._readings = {key: reading for key, reading in self._readings.items() if reading.is_certain}
        return left

    def _rate_of(self, model: str) -> Rate | None:
        if reading := self._readings.get(key_of(model)):
            return reading.rate
        return _rates.of(model)

    def cost_of(self, model: str, usage: Usage) -> float | None:
        """At the rate that is known now. Unlike `price`, it counts nothing toward the bill."""
        rate = self._rate_of(model)
        if rate is None:
            return None
        return price(model, usage, at=time.time_ns(), rate=rate)

    def _learn_rates(self, charges: Charges, calls: list[tuple[str, Usage]]) -> None:
        """Sets all that is unsettled against its calls, for the models that `charges` has just added to."""
        for key, model in {key_of(model): model for model in charges}.items():
            stated = total(charge for name, charge in self._billed if key_of(name) == key)
            own_calls = [usage for name, usage in calls if key_of(name) == key]
            reading = read_rate(model, stated, own_calls, expected=self._rate_of(model) or LIST_RATE)
            if reading:
                self._readings[key] = reading
                _rates.note(model, reading.rate)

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
