"""Locks between hookspan's processes. The system frees one when its holder dies."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

try:
    import fcntl
except ImportError:
    raise ImportError("Command hooks need Linux or macOS. On Windows, use WSL.") from None


@contextmanager
def locked(path: str, wait: bool = True) -> Iterator[bool]:
    """Holds the lock for `path`, and yields whether it was taken. Unless told not to `wait`, it always is."""
    operation = fcntl.LOCK_EX
    if not wait:
        operation |= fcntl.LOCK_NB
    descriptor = os.open(f"{path}.lock", os.O_CREAT | os.O_RDWR, 0o600)
    try:
        try:
            fcntl.flock(descriptor, operation)
        except BlockingIOError:
            yield False
        else:
            yield True
    finally:
        os.close(descriptor)


@contextmanager
def next_in_line(path: str) -> Iterator[bool]:
    """Waits for the lock and yields True, or yields False at once if another process is waiting already.

    That process will do our work too, and any more would pile up.
    """
    with ExitStack() as held:
        with locked(f"{path}-queue", wait=False) as is_next:
            if is_next:
                held.enter_context(locked(path))
        yield is_next
