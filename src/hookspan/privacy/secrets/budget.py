"""How long the scrub may work on one value. It runs on the application's event loop, which waits for it."""

from __future__ import annotations

import time

# No step of the scrub takes this long. One that seems to has met a pause that the text did not cause, as when Python
# collects the application's garbage.
_LONGEST_STEP = 0.025


class Compiling:
    """The CPU time that has gone into compiling patterns. No value is charged for being the first to need one."""

    seconds = 0.0


class OutOfTimeError(Exception):
    """The value cannot be scrubbed in the time that is left."""


class Budget:
    """Counts this thread's CPU time, so that a busy machine does not use it up."""

    __slots__ = ("_last_check", "_seconds_left")

    def __init__(self, seconds: float = float("inf")) -> None:
        self._seconds_left = seconds
        self._last_check: float | None = None  # Most texts have no step that checks, and never read the clock.

    def has_run_out(self) -> bool:
        now = time.thread_time() - Compiling.seconds
        if self._last_check is not None:
            self._seconds_left -= min(now - self._last_check, _LONGEST_STEP)
        self._last_check = now
        return self._seconds_left <= 0

    def check(self) -> None:
        """To be called before each step whose number depends on the text."""
        if self.has_run_out():
            raise OutOfTimeError
