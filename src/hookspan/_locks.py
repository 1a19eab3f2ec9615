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
    """Gives whether the lock was taken."""
    descriptor = os.open(f"{path}.lock", os.O_CREAT | os.O_RDWR, 0o600)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            yield False
        else:
            yield True
    finally:
        os.close(descriptor)


@contextmanager
def next_in_line(path: str) -> Iterator[bool]:
    """Waits for the lock unless another process waits already, and so will do our work. Any more would pile up."""
    with ExitStack() as held:
        with locked(f"{path}-queue", wait=False) as is_next:
            if is_next:
                held.enter_context(locked(path))
        yield is_next
