"""Runs a target's callbacks in a process of their own.

Nothing within a process can stop a callback that blocks for ever, or survive one that crashes it. This one is ended and
started again. Until then it keeps the callbacks' state from call to call, as an application would.
"""

from __future__ import annotations

import pickle
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import IO, Any

from ..agents.entries import HookRun
from .guards import EVENT, Guard, Question, end_with_children, timed_out

_SECONDS_TO_LOAD = 60
_SECONDS_TO_EXIT = 2
_GRACE = 1  # Seconds past a guard's timeout in which the worker can still report that by itself.


class Callbacks:
    """The PreToolUse callbacks of `target`. Raises a ValueError that says why, if they cannot be loaded."""

    def __init__(self, target: str, timeout: float) -> None:
        self._target = target
        self._timeout = timeout
        self._worker: _Worker | None = None
        self._is_busy = False
        self.guards: list[Guard] = []
        self._start()

    def answers(self, questions: Sequence[Question]) -> Iterator[HookRun]:
        began = time.perf_counter_ns()
        worker = self._worker or self._start()
        self._is_busy = True
        worker.send([(question.guard.number, question.payload) for question in questions])
        for question in questions:
            try:
                run = worker.receive(question.guard.timeout + _GRACE)
            except queue.Empty:
                self.stop()
                yield timed_out(question.guard, closed=True)
                return
            if run is None:
                self.stop()
                yield _crashed(question.guard, duration=time.perf_counter_ns() - began)
                return
            self._is_busy = question is not questions[-1]
            yield run
            began = time.perf_counter_ns()

    def stop(self) -> None:
        if self._worker:
            self._worker.end(patience=0 if self._is_busy else _SECONDS_TO_EXIT)
            self._worker = None

    def _start(self) -> _Worker:
        worker = _Worker(self._target, self._timeout)
        try:
            self.guards = self._guards_of(worker)
        except BaseException:
            worker.end(patience=0)
            raise
        self._worker = worker
        self._is_busy = False
        return worker

    def _guards_of(self, worker: _Worker) -> list[Guard]:
        try:
            loaded = worker.receive(_SECONDS_TO_LOAD)
        except queue.Empty:
            raise ValueError(
                f"{self._target} did not load within {_SECONDS_TO_LOAD} s. Does its module start the application?"
            ) from None
        if loaded is None:
            raise ValueError(f"Python ended while it was loading {self._target}.")
        if isinstance(loaded, str):
            raise ValueError(loaded)
        return list(loaded)


class _Worker:
    """Our end of the process that `worker.py` describes. What the application prints there is dropped."""

    def __init__(self, target: str, timeout: float) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-m", f"{__package__}.worker", target, str(timeout)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        assert self._process.stdin and self._process.stdout
        self._questions = self._process.stdin
        self._received: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=self._listen, args=[self._process.stdout], daemon=True).start()

    def send(self, message: object) -> None:
        with suppress(BrokenPipeError):  # `receive` then tells of its end.
            pickle.dump(message, self._questions)
            self._questions.flush()

    def receive(self, seconds: float) -> Any:
        """None if the process has ended. Raises `queue.Empty` if nothing comes in time."""
        return self._received.get(timeout=seconds)

    def end(self, patience: float) -> None:
        """It gets `patience` seconds to exit by itself, and so to close the files that its guards have written."""
        if patience:
            with suppress(BrokenPipeError, subprocess.TimeoutExpired):
                self._questions.close()
                self._process.wait(patience)
        end_with_children(self._process)
        with suppress(BrokenPipeError):
            self._questions.close()

    def _listen(self, answers: IO[bytes]) -> None:
        with answers, suppress(EOFError, pickle.UnpicklingError):
            while True:
                self._received.put(pickle.load(answers))
        self._received.put(None)


def _crashed(guard: Guard, duration: int) -> HookRun:
    run = HookRun(0, EVENT, guard.name, duration=duration)
    run.fail("crashed", "It ended its process, as it would the application's.", closed=True)
    return run
