"""Which process of the agent each of a log's totals belongs to.

A session that is resumed has several processes, and Claude Code writes its totals to the log as each one exits. The
log does not say when a process began, so each is taken to reach up to the first run after its exit.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ...agents.entries import Totals
from ...charges import Charges, by_model


@dataclass
class Exit:
    """The totals that one process of the agent left, and the time from `since` to `until` that they cover."""

    totals: Totals
    since: int
    until: float = math.inf  # While no run has begun after it.

    def covers(self, at: int) -> bool:
        return self.since <= at < self.until

    def distrust(self) -> None:
        """Keeps what the process says it spent out of the bill. Its totals still show the rate that it paid."""
        self.totals = replace(self.totals, increment=None)


class Exits:
    """A session's exits, oldest first. The times that they cover follow one another with no gap."""

    def __init__(self) -> None:
        self._exits: list[Exit] = []

    def __iter__(self) -> Iterator[Exit]:
        return iter(self._exits)

    def add(self, totals: Totals) -> None:
        """Notes an exit. A process that began no run has no turn to bill, so it is merged with the one before it."""
        if self._exits and self._exits[-1].until == math.inf:
            earlier = self._exits.pop().totals
            totals = replace(totals, increment=_sum_if_known(earlier.increment, totals.increment))
        since = 0
        if self._exits:
            since = int(self._exits[-1].until)
        self._exits.append(Exit(totals, since))

    def note_run_began(self, at: int) -> None:
        """A run after an exit is the next process's, so the time that the exit covers ends there."""
        if self._exits and self._exits[-1].until > at:
            self._exits[-1].until = at


def _sum_if_known(first: Charges | None, second: Charges | None) -> Charges | None:
    if first is None or second is None:
        return None
    return by_model([*first.items(), *second.items()])
