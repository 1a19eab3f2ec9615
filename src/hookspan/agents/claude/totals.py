"""The CLI's running totals of tokens and cost, as a `result` frame and a transcript's `cost-state` line give them."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from ..._json import mapping, number, parse
from ...events import Usage

_COUNTS = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
_TAIL = 4 << 20


class Totals(NamedTuple):
    fresh: int = 0
    output: int = 0
    read: int = 0
    written: int = 0
    cost: float = 0.0

    def usage(self) -> Usage:
        return Usage(self.fresh + self.read + self.written, self.output, self.read, self.written)


def totals_of(by_model: object, cost: float | None = None) -> Totals:
    models = [mapping(model) for model in mapping(by_model).values()]
    counts = [int(sum(number(model.get(name)) or 0 for model in models)) for name in _COUNTS]
    if cost is None:
        cost = sum(number(model.get("costUSD")) or 0 for model in models)
    return Totals._make([*counts, max(0.0, float(cost))])


def left_in(transcript: Path) -> Totals | None:
    """The totals that the last process left in its transcript as it exited, or None if they cannot be found."""
    try:
        with open(transcript, "rb") as file:
            start = file.seek(max(0, os.fstat(file.fileno()).st_size - _TAIL))
            tail = file.read()
    except OSError:
        return None
    found = tail.rfind(b'{"type":"cost-state"')
    if found < 0:
        return None if start else Totals()
    state = parse(tail[found:].partition(b"\n")[0])
    return totals_of(state.get("modelUsage"), number(state.get("totalCostUSD")))
