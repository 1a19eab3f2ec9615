"""Works out what each turn cost, and each of its model calls.

**A turn.** A result's totals run on from turn to turn, and include subagents and side calls. So a turn is charged what
they have grown by since the previous result. They carry over into a resumed or forked session, whose baseline is then
in the old transcript, and they return to 0 on /clear. From SDK 0.2.205 on a result states the increment itself, which
spares us all of that.

**A model call** is exported before its turn's result, so it is priced from the list, at the rate that earlier results
showed. Until a result has confirmed that rate, calls wait `_PATIENCE` for one. Whatever the priced calls leave of the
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
    """Keeps two accounts for one connection: what the CLI has billed, and what our spans have shown.

    `charge` adds to the first. `price`, `priced` and `note_shown` add to the second, so call those once for each span.
    `settle` returns the difference, and empties both.

    Args:
        history: Finds the transcript that a resumed or forked session took its totals from. None for a new session.
    """

    def __init__(self, history: Callable[[], Path | None] | None) -> None:
        self._history = history
        self._last_totals: Charges | None = None  # Those of the previous result. None before the first.
        self._charged_at = 0  # When the previous result was read.
        self._readings: dict[str, Reading] = {}  # The rates that this connection's own bills have shown, by model.
        self._billed: list[tuple[str, Charge]] = []
        self._shown: list[tuple[str, Charge]] = []

    # ---- What the spans show ----

    def should_wait(self, model: str | None, answered_at: int) -> bool:
        """Whether a model call should wait for the next bill before it is priced, since the rate is still in doubt."""
        if model is None or _rates.is_confirmed(model):
            return False
        if answered_at <= self._charged_at:  # Its bill has come.
            return False
        return time.time_ns() - answered_at < _PATIENCE

    def cost_of(self, model: str, usage: Usage) -> float | None:
        """What these tokens cost at the rate that is known now. Unlike `price`, it adds nothing to the accounts."""
        rate = self._rate_of(model)
        if rate is None:
            return None
        return price(model, usage, at=time.time_ns(), rate=rate)

    def price(self, model: str | None, usage: Usage | None) -> float | None:
        """Returns the cost of a model call that is being exported, if it can be known, and notes it as shown."""
        if model is None or usage is None or usage.output_tokens is None:
            return None
        cost = self.cost_of(model, usage)
        self._shown.append((model, Charge(usage=usage, cost_usd=cost)))
        return cost

    def priced(self, charges: Charges) -> Charges:
        """Returns these charges with the cost that `price` gives each."""
        return {model: replace(charge, cost_usd=self.price(model, charge.usage)) for model, charge in charges.items()}

    def note_shown(self, charges: Charges) -> None:
        """Notes charges that are being exported with the cost that they already have."""
        self._shown += charges.items()

    # ---- What the CLI bills ----

    def charge(self, result: TurnResult, now: int, waiting: Iterable[tuple[str, Usage]] = ()) -> Charges | None:
        """Returns what was billed since the previous result, or None if that cannot be known, and learns the rates.

        `waiting` has the model and the counts of each call that has been answered and not yet priced.
        """
        self._charged_at = now
        charges = self._increment(result)
        if charges:
            self._billed += charges.items()
            shown = [(model, charge.usage) for model, charge in self._shown]
            self._learn_rates(charges, calls=[*shown, *waiting])
        return charges

    def _increment(self, result: TurnResult) -> Charges | None:
        """What the running totals have grown by since the previous result."""
        totals = result.totals
        if result.increment is not None:
            self._last_totals = totals
            return result.increment
        if result.is_error and not totals:  # A crash reports nothing, which is no reset.
            return None

        before = self._last_totals
        if before is None:
            before = self._totals_at_start(result)
        self._last_totals = totals
        if before is None:
            return None
        grown = beyond(totals, before)
        if grown is None:  # They have fallen, so they began again: after /clear, or a resume that carried nothing over.
            return totals
        return grown

    def _totals_at_start(self, first: TurnResult) -> Charges | None:
        """The running totals that the connection began with, or None if they cannot be found."""
        if self._history is None:
            return {}
        if total(first.totals.values()).usage == first.own_usage:  # They are all this turn's, so none carried over.
            return {}
        try:
            transcript = self._history()
        except OSError:
            return None
        if transcript is None:
            return None
        return left_in(transcript)

    def _learn_rates(self, charges: Charges, calls: list[tuple[str, Usage]]) -> None:
        """Reads the rate of each model in `charges`, by setting its unsettled bills against its `calls`."""
        models = {key_of(model): model for model in charges}  # One model may go by several names.
        for key, model in models.items():
            stated = total(charge for name, charge in self._billed if key_of(name) == key)
            own_calls = [usage for name, usage in calls if key_of(name) == key]
            reading = read_rate(model, stated, own_calls, expected=self._rate_of(model) or LIST_RATE)
            if reading:
                self._readings[key] = reading
                _rates.note(model, reading.rate)

    def _rate_of(self, model: str) -> Rate | None:
        """The rate that this connection's own bills have shown, or else the one that the process knows."""
        if reading := self._readings.get(key_of(model)):
            return reading.rate
        return _rates.of(model)

    # ---- The difference ----

    def summary_left(self, model: str) -> Charges:
        """What this model was billed beyond the calls that were priced, for a compaction that has no record."""
        # Price the calls anew. One may have gone out at another rate than the bill then showed, and that difference is
        # no part of the compaction.
        calls = [(name, replace(charge, cost_usd=self.cost_of(name, charge.usage))) for name, charge in self._shown]
        left_over = unexplained(by_model(self._billed), calls)
        return summary_in(left_over or {}, model)

    def settle(self) -> float | None:
        """Returns the cost that no span has shown, and starts afresh. Call it only when every call has been priced."""
        left_over = other_cost(by_model(self._billed), [charge.cost_usd for _, charge in self._shown])
        self._billed = []
        self._shown = []
        # An uncertain reading serves only the calls of the bill that it came from.
        self._readings = {key: reading for key, reading in self._readings.items() if reading.is_certain}
        return left_over
