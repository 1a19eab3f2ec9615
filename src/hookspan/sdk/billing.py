"""What each turn cost.

A result's totals run on from turn to turn, and include subagents and side calls. So a turn is charged what they have
grown by since the previous result. They carry over into a resumed or forked session, whose baseline is then in the old
transcript, and they return to 0 on /clear. Newer CLIs state the increment, which spares us all of that.
"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from ..agents.claude.frames import TurnResult
from ..agents.claude.totals import Totals, left_in
from ..events import Usage


class Billing:
    """`history` finds the transcript that a resumed or forked session took its totals from."""

    def __init__(self, history: Callable[[], Path | None] | None) -> None:
        self._history = history
        self._previous: Totals | None = None if history else Totals()

    def charge(self, result: TurnResult) -> tuple[Usage | None, float | None]:
        """The usage and cost since the previous result, or None for what cannot be known."""
        totals = result.totals
        if result.increment is not None:
            self._previous = totals
            return result.increment.usage(), result.increment.cost
        if result.is_error and not any(totals):  # A crash reports zeros, which is no reset.
            return result.own_usage, None
        previous = self._baseline(result) if self._previous is None else self._previous
        self._previous = totals
        if previous is None:
            return None, None
        if any(now < before - 1e-9 for now, before in zip(totals, previous, strict=True)):
            previous = Totals()  # After /clear, or a resume that carried nothing over.
        billed = Totals._make(max(0, now - before) for now, before in zip(totals, previous, strict=True))
        usage = billed.usage() if result.has_totals else result.own_usage
        return usage, None if result.cost is None else float(billed.cost)

    def _baseline(self, first: TurnResult) -> Totals | None:
        if first.totals.usage() == first.own_usage:
            return Totals()
        try:
            transcript = self._history() if self._history else None
        except OSError:
            return None
        return left_in(transcript) if transcript else None
