"""Chooses between the two times that the client has for what it hears. All times are nanoseconds since the epoch.

Throughout this package, `now` is when a frame was read, which a slow application can make late. `at` is when the
thing happened.
"""

from __future__ import annotations


def happened_at(stated: int | None, now: int) -> int:
    """The time that the CLI has `stated`, or `now` if it stated none. Nothing happens after we have heard of it."""
    if not stated:
        return now
    return min(stated, now)
