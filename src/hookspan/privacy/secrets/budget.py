"""How much work the scrub may do on one value while an agent waits for it.

Work is counted, not timed. So the same value has the same fate on any machine, and a slow processor, an import or a
garbage collection costs it nothing.
"""

from __future__ import annotations

UNLIMITED = float("inf")


class Cost:
    """What each step takes, in about a microsecond of an ordinary processor. `benchmarks/gate.py` checks the sum."""

    WORD = 3  # Passing over a word near a name.
    MEMBER = 4  # Copying one member of a list or a mapping.
    GLANCE = 6  # A first look at a word, a number or a table's cell.
    JUDGEMENT = 15  # Deciding whether a value looks like a secret, or what a number is called.
    SEARCH = 40  # Trying each way in which a value can belong to a name.


class OverBudgetError(Exception):
    """The value cannot be scrubbed with the work that is left."""


class Budget:
    """The work that is left for one value, in the units of `Cost`."""

    __slots__ = ("left",)

    def __init__(self, work: float = UNLIMITED) -> None:
        self.left = work

    def spend(self, cost: int) -> None:
        """To be called before each step whose number depends on the text."""
        self.left -= cost
        if self.left < 0:
            raise OverBudgetError
