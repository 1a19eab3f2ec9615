"""`keep_days` for a client that writes to the local store."""

from __future__ import annotations

import os
import threading
import time
from contextlib import suppress
from pathlib import Path

from .._faults import contained, warn_once
from ..forgetting.expiry import expire, is_due
from ..store.database import StoreError

_SECONDS_BETWEEN_LOOKS = 3600
_working = threading.Lock()

if hasattr(os, "register_at_fork"):
    # A child that was forked meanwhile would keep the command hooks' lock for as long as it lives.
    os.register_at_fork(before=_working.acquire, after_in_parent=_working.release, after_in_child=_working.release)


class Expiring:
    """Removes what is older than `keep_days` from the store, and looks once an hour whether that is due.

    A large store takes seconds, which is more than the last spans are given at exit. So the work has a thread of its
    own. That is no daemon: a short script waits for it, and then sends its spans.
    """

    def __init__(self, home: Path) -> None:
        self._home = home
        self._next_look = time.monotonic()

    def start_if_due(self) -> None:
        if time.monotonic() < self._next_look:
            return
        self._next_look = time.monotonic() + _SECONDS_BETWEEN_LOOKS
        try:
            if not is_due(self._home):
                return
        except (ValueError, OSError) as error:
            _warn(error)
            return
        with suppress(RuntimeError):  # Python is exiting.
            threading.Thread(target=contained(self._work), name="hookspan-expiry", daemon=False).start()

    def _work(self) -> None:
        try:
            with _working:
                expire(self._home)
        except (StoreError, ValueError, OSError) as error:
            _warn(error)


def _warn(error: Exception) -> None:
    warn_once(f"Old data is not being removed for keep_days. {error}")
