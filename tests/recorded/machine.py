"""A machine on a virtual clock, for the code that runs in processes of its own: hooks, flushes and the import."""

import fcntl
import heapq
import itertools
import os
import sqlite3
import threading
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from unittest import mock

import psutil

SECOND = 1_000_000_000
OWN_PID = 1
LOCK_POLL_SECONDS = 0.05
PATIENCE = 60 * SECOND  # How long after the run a process may still be at work.
_flock = fcntl.flock
_connect = sqlite3.connect


class Machine:
    """Each process is a thread, and only one runs at a time: until it sleeps, waits for a lock or ends.

    The clock then jumps to the next one that is due, and the CLI's files grow to what they were at that time.
    """

    def __init__(self, recording):
        self.now = recording.began
        self._recording = recording
        self._exits = {row["pid"]: row["at"] for row in recording.rows("exited")}
        self._due = []  # A heap of (time, order of arrival, what lets the process go on).
        self._arrivals = itertools.count()
        self._has_paused = threading.Semaphore(0)
        self._outcomes = []

    def start(self, work, *arguments, at=None):
        outcome = Future()

        def process():
            try:
                outcome.set_result(work(*arguments))
            except BaseException as error:
                outcome.set_exception(error)
            self._has_paused.release()

        self._outcomes.append(outcome)
        self._schedule(at or self.now, threading.Thread(target=process, daemon=True).start)

    def run(self):
        """Runs until every process has ended, and raises what any of them raised."""
        with self._in_place_of_the_real_one():
            while self._due:
                self.now, _, go_on = heapq.heappop(self._due)
                assert self.now < self._recording.ended + PATIENCE, "A process stays on after the run."
                self._recording.write_files_until(self.now)
                go_on()
                self._has_paused.acquire()
        for outcome in self._outcomes:
            outcome.result()

    def _schedule(self, at, go_on):
        heapq.heappush(self._due, (at, next(self._arrivals), go_on))

    @contextmanager
    def _in_place_of_the_real_one(self):
        stand_ins = {
            "time.time_ns": lambda: self.now,
            "time.time": lambda: self.now / SECOND,
            "time.sleep": self._sleep,
            "fcntl.flock": self._flock,
            "psutil.Process": self._process,
            "sqlite3.connect": _connect_without_syncing,
        }
        with ExitStack() as stack:
            stack.enter_context(mock.patch.dict(os.environ, self._recording.env, clear=True))
            for name, stand_in in stand_ins.items():
                stack.enter_context(mock.patch(name, stand_in))
            yield

    def _sleep(self, seconds):
        alarm = threading.Event()
        self._schedule(self.now + round(seconds * SECOND), alarm.set)
        self._has_paused.release()
        alarm.wait()

    def _flock(self, descriptor, operation):
        while True:
            try:
                return _flock(descriptor, operation | fcntl.LOCK_NB)
            except BlockingIOError:
                if operation & fcntl.LOCK_NB:
                    raise
            self._sleep(LOCK_POLL_SECONDS)

    def _process(self, pid=OWN_PID):
        if pid != OWN_PID and self.now >= self._exits.get(pid, 0):
            raise psutil.NoSuchProcess(pid)
        return Process(pid)


def _connect_without_syncing(*arguments, **keywords):
    """This machine never loses power, and waiting for the disk would take most of a replay's time."""
    connection = _connect(*arguments, **keywords)
    connection.execute("PRAGMA synchronous = OFF")
    return connection


class Process:
    """As much of psutil's as hookspan uses. It is either a CLI, or hookspan itself as the child of one."""

    def __init__(self, pid):
        self.pid = pid

    def ppid(self):
        return int(os.environ["CLAUDE_PID"])

    def create_time(self):
        return psutil.boot_time()

    def status(self):
        return psutil.STATUS_RUNNING

    def cmdline(self):
        return []
