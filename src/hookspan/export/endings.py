"""The ways in which a Python process ends without running its exit handlers."""

from __future__ import annotations

import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from .. import _running


def before_sigterm(shut_down: Callable[[], object], flush: Callable[[], object]) -> None:
    """Runs `shut_down` before SIGTERM kills the process, unless the application has a handler of its own."""

    def handler(number: int, frame: object) -> None:
        if os.getpid() == 1:  # A container's first process is not killed by a default SIGTERM. It goes on.
            flush()
            return
        signal.signal(number, signal.SIG_DFL)  # So that a second one kills at once.
        try:
            # In a thread, since the code that this handler has stopped may hold a span's lock.
            ending = threading.Thread(target=_running.end_all, name="hookspan", daemon=True)
            ending.start()
            ending.join(1)
            shut_down()
        finally:
            signal.raise_signal(number)

    if signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
        with suppress(ValueError):  # Only the main thread may set a handler.
            signal.signal(signal.SIGTERM, handler)


def before_worker_exits(shut_down: Callable[[], object]) -> None:
    """A `multiprocessing` worker leaves by `os._exit`, but first waits for its threads."""

    def wait() -> None:
        threading.main_thread().join()
        shut_down()

    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing and multiprocessing.parent_process():
        with suppress(RuntimeError):  # It is exiting already, and so running its exit handlers.
            threading.Thread(target=wait, name="hookspan", daemon=False).start()
