"""Makes a fork wait until no other thread has a database open.

SQLite keeps a table of the locks that its process holds. A child inherits the table, but not the thread that would
clear it, so it would take the file for locked for ever, even on a connection of its own. Nor may it close the
inherited connection, which would undo the parent's transaction.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_LONGEST_WAIT = 5  # Seconds. A connection is open for far less, unless the application has left a query half read.


class _Connections:
    """Tracks this process's open SQLite connections, so that a fork can wait for those of other threads."""

    def __init__(self) -> None:
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(before=self._hold, after_in_parent=self._release, after_in_child=self._reset)

    def _reset(self) -> None:
        self._changed = threading.Condition()
        self._threads: list[int] = []  # The thread of each open connection.
        self._forks_waiting = 0

    @contextmanager
    def one_open(self) -> Iterator[None]:
        """Stands around the life of a connection."""
        thread = threading.get_ident()
        changed = self._changed
        threads = self._threads
        with changed:
            # A fork goes first, unless it is waiting for this very thread.
            changed.wait_for(lambda: not self._forks_waiting or thread in threads, _LONGEST_WAIT)
            threads.append(thread)
        try:
            yield
        finally:
            with changed:
                threads.remove(thread)
                changed.notify_all()

    def _hold(self) -> None:
        """Keeps the lock, so that no connection is opened until the fork is done."""
        self._changed.acquire()
        self._forks_waiting += 1
        self._changed.wait_for(lambda: set(self._threads) <= {threading.get_ident()}, _LONGEST_WAIT)

    def _release(self) -> None:
        self._forks_waiting -= 1
        self._changed.notify_all()
        self._changed.release()


connections = _Connections()
