"""The ways in which a Python process ends without running its exit handlers.

`with multiprocessing.Pool()` ends its workers by SIGTERM, so without a handler they would lose their last spans.

That signal is the hard one. Python only notes a signal, and runs its handler when the main thread next runs Python
code. So a handler can miss a signal that would have killed: when it comes just before that thread blocks, and when it
comes during a fork, after which Python forgets what it had noted. A pool sends each worker one SIGTERM and then waits
for good, so a worker must not miss it. A fork therefore holds the signal back, and a worker has a thread as a backstop.
"""

from __future__ import annotations

import faulthandler
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from .. import _running
from .._faults import contained

_GRACE_SECONDS = 1.0


def before_sigterm(shut_down: Callable[[], object], flush: Callable[[], object]) -> None:
    """Runs `shut_down` before SIGTERM kills the process, unless the application has a handler of its own."""
    if signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
        with suppress(ValueError):  # Only the main thread may set a handler.
            _SigtermHandler(shut_down, flush).install()


class _SigtermHandler:
    """Delivers the spans when SIGTERM comes, and then lets the signal kill the process."""

    def __init__(self, shut_down: Callable[[], object], flush: Callable[[], object]) -> None:
        self._shut_down = shut_down
        self._flush = flush
        self._forking = threading.local()
        self._readers: list[socket.socket] = []  # Kept from closing: a daemon may have reused their descriptors.

    def __call__(self, number: int, frame: object) -> None:
        if os.getpid() == 1:  # A container's first process is not killed by a default SIGTERM. It goes on.
            self._flush()
            return
        signal.signal(number, signal.SIG_DFL)  # So that a second one kills at once.
        try:
            self._deliver()
        finally:
            signal.raise_signal(number)

    def install(self) -> None:
        signal.signal(signal.SIGTERM, self)
        if sys.platform == "win32":  # There a worker is killed without a signal.
            return
        os.register_at_fork(before=self._hold_back, after_in_parent=self._let_through, after_in_child=self._forked)
        multiprocessing = sys.modules.get("multiprocessing")
        # A spawned worker has its name before it imports the main module, and its parent only afterwards.
        if multiprocessing and multiprocessing.current_process().name != "MainProcess":
            self._start_backstop()

    @property
    def _is_installed(self) -> bool:
        """False once it has begun to run, or the application has replaced it."""
        return signal.getsignal(signal.SIGTERM) is self

    def _deliver(self) -> None:
        # In a thread, since the code that the handler has stopped may hold a span's lock.
        ending = threading.Thread(target=_running.end_all, name="hookspan", daemon=True)
        ending.start()
        ending.join(1)
        self._shut_down()

    def _hold_back(self) -> None:
        """Blocks SIGTERM in the thread that is about to fork, so that the child cannot forget one."""
        was_blocked = signal.SIGTERM in signal.pthread_sigmask(signal.SIG_BLOCK, [])
        self._forking.is_holding = self._is_installed and not was_blocked
        if self._forking.is_holding:
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])

    def _let_through(self) -> None:
        if getattr(self._forking, "is_holding", False):
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])

    def _forked(self) -> None:
        if self._is_installed:
            self._start_backstop()
        self._let_through()

    @contained
    def _start_backstop(self) -> None:
        """Starts a thread that learns of a SIGTERM even if Python never runs the handler.

        `faulthandler` writes to its socket as soon as the signal comes. So would `set_wakeup_fd`, but event loops own
        that.
        """
        faulthandler.unregister(signal.SIGTERM)  # The parent's, which writes to the parent's backstop.
        reader, writer = socket.socketpair()
        reader.setblocking(True)  # Whatever default timeout the application has set.
        self._readers.append(reader)
        threading.Thread(target=self._end_if_missed, args=[reader], name="hookspan", daemon=True).start()
        faulthandler.register(signal.SIGTERM, writer.detach(), all_threads=False, chain=True)
        signal.siginterrupt(signal.SIGTERM, True)  # `register` has made blocked calls sleep through the signal.

    def _end_if_missed(self, reader: socket.socket) -> None:
        """The backstop's thread. If the handler has not run a moment after the signal, it does the handler's job."""
        try:
            has_come = reader.recv(1)
        except OSError:  # A daemon closes every descriptor.
            return
        time.sleep(_GRACE_SECONDS)
        if has_come and self._is_installed and os.getpid() != 1:
            try:
                self._deliver()
            finally:
                os._exit(128 + signal.SIGTERM)  # Only the main thread could give the signal its default back.


def before_worker_exits(shut_down: Callable[[], object]) -> None:
    """Runs `shut_down` as a `multiprocessing` worker ends.

    A worker leaves by `os._exit`, which skips exit handlers, but first waits for its threads.
    """

    def wait() -> None:
        threading.main_thread().join()
        shut_down()

    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing and multiprocessing.parent_process():
        with suppress(RuntimeError):  # It is exiting already, and so running its exit handlers.
            threading.Thread(target=wait, name="hookspan", daemon=False).start()
