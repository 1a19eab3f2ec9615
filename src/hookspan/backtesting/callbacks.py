"""Runs a target's callbacks in a process of their own.

Nothing within a process can stop a callback that blocks for ever, or survive one that crashes it. This one is ended and
started again. Until then it keeps the callbacks' state from call to call, as an application would.
"""

from __future__ import annotations

import os
import pickle
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import IO, Any

from ..agents.entries import HookRun
from ..privacy import Gate, Policy
from .guards import EVENT, Guard, Question, end_with_children, timed_out

_SECONDS_TO_LOAD = 60
_SECONDS_TO_EXIT = 2
_MOST_PRINTED = 4000  # The bytes that are kept of what the application prints.
_LAST_LINES = 3
_GRACE = 1  # Seconds past a guard's timeout in which the worker can still report that by itself.


class Callbacks:
    """The PreToolUse callbacks of `target`. Raises a ValueError that says why, if they cannot be loaded."""

    def __init__(self, target: str, timeout: float, warn: Callable[[str], object]) -> None:
        self._warn = warn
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
            if self._is_busy:
                self._worker.end(patience=0)
            else:
                self._worker.end(patience=_SECONDS_TO_EXIT)
            if self._worker.printed:
                self._warn(
                    f"What {self._target} printed is not shown, since it may quote a private call. "
                    "To read it, have the guard write to a file."
                )
            self._worker = None

    def _start(self) -> _Worker:
        worker = _Worker(self._target, self._timeout)
        try:
            self.guards = self._guards_of(worker)
        except ValueError as error:
            worker.end(patience=0)
            raise ValueError(f"{error}{_last_words(worker.printed)}") from None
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
    """Our end of the process that `worker.py` describes. `printed` is the end of what the application printed."""

    def __init__(self, target: str, timeout: float) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-u", "-m", f"{__package__}.worker", target, str(timeout)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        assert self._process.stdin and self._process.stdout
        self._questions = self._process.stdin
        self._received: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=self._listen, args=[self._process.stdout], daemon=True).start()
        self.printed = b""
        self._overhearing = threading.Thread(target=self._overhear, args=[self._process.stderr], daemon=True)
        self._overhearing.start()

    def send(self, message: object) -> None:
        with suppress(BrokenPipeError):  # `receive` then tells of its end.
            pickle.dump(message, self._questions)
            self._questions.flush()

    def receive(self, seconds: float) -> Any:
        """The worker's next message, or None if it has ended. Raises `queue.Empty` if nothing comes in time."""
        return self._received.get(timeout=seconds)

    def end(self, patience: float) -> None:
        """Ends the process. It first gets `patience` seconds to exit, and so to close its guards' files."""
        if patience:
            with suppress(BrokenPipeError, subprocess.TimeoutExpired):
                self._questions.close()
                self._process.wait(patience)
        end_with_children(self._process)
        with suppress(BrokenPipeError):
            self._questions.close()
        self._overhearing.join(_SECONDS_TO_EXIT)  # A daemon that a guard started may keep the pipe open.

    def _overhear(self, output: IO[bytes]) -> None:
        with output:
            while piece := os.read(output.fileno(), _MOST_PRINTED):
                self.printed = (self.printed + piece)[-_MOST_PRINTED:]

    def _listen(self, answers: IO[bytes]) -> None:
        with answers, suppress(EOFError, pickle.UnpicklingError):
            while True:
                self._received.put(pickle.load(answers))
        self._received.put(None)


def _last_words(printed: bytes) -> str:
    """What a target printed before it failed to load, which often has the cause. It has seen no call by then."""
    lines = printed.decode(errors="replace").strip().splitlines()
    if len(printed) == _MOST_PRINTED:
        lines = lines[1:]  # The first is cut, and the scrub would not know half of a secret.
    if not lines:
        return ""
    scrubbed = Gate(Policy()).scrubber.plain("\n".join(lines))
    return " It printed: " + " ".join(str(scrubbed).splitlines()[-_LAST_LINES:])


def _crashed(guard: Guard, duration: int) -> HookRun:
    run = HookRun(0, EVENT, guard.name, duration=duration)
    run.fail("crashed", "It ended its process, as it would the application's.", closed=True)
    return run
