"""Keeps tracing from holding up the application's event loop.

In one pass, a loop runs every task that is ready. With many busy clients it would trace a frame of each, and the
application's other tasks would wait for them all. So tracing has a share of each pass, and work that finds the share
spent waits in line for a later one. Each client's frames keep their order.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TypeVar

import anyio
from anyio.lowlevel import RunVar

T = TypeVar("T")
_SHARE = 5_000_000  # The nanoseconds that tracing may take before it lets the loop come round.
_of_loop: RunVar[Pace] = RunVar("hookspan.pace")


class Pace:
    """The time that tracing has taken on one event loop. All the clients on that loop share it."""

    def __init__(self) -> None:
        self._spent = 0  # Nanoseconds, since work last waited in line.
        self._line = anyio.Lock()

    @classmethod
    def of_this_loop(cls) -> Pace:
        pace = _of_loop.get(None)
        if pace is None:
            pace = cls()
            _of_loop.set(pace)
        return pace

    async def run(self, work: Callable[..., T], *args: object) -> T:
        """Calls `work` at once if the share is not spent, and otherwise in a later pass of the loop."""
        if self._spent > _SHARE:
            async with self._line:  # Taking it always lets the loop come round, and it goes to one task at a time.
                self._spent = 0
        began = time.perf_counter_ns()
        result = work(*args)
        self._spent += time.perf_counter_ns() - began
        return result
