"""What callbacks and commands have in common: they are asked about calls, and may never answer."""

from __future__ import annotations

import itertools
import os
import signal
import subprocess
import sys
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from .._json import SECOND
from ..agents.entries import HookRun

EVENT = "PreToolUse"
NOT_ASKED = "not_asked"
_STUCK = ("timeout", "crashed")
# A guard is paused when it has been stuck on this many calls in a row, and they have taken this long together.
_MOST_IN_A_ROW = 3
_MOST_TIME_LOST = 30 * SECOND
# A pause skips this many calls, and each further one in a row this many times more. So a guard that hangs on a few like
# calls is still tried on the rest, and one that always hangs costs only a few more timeouts.
_CALLS_IN_A_PAUSE = 10


@dataclass(frozen=True)
class Guard:
    """One callback or command that is being backtested.

    `number` is its place among the target's guards, and `timeout` the seconds that it has for a call.
    """

    number: int
    name: str
    matcher: str | None
    timeout: float


class Question(NamedTuple):
    """A call for one guard. `project` is the folder in which its session began."""

    guard: Guard
    payload: bytes
    tool: str
    cwd: str
    project: str


class Runner(Protocol):
    """Runs guards: either a target's callbacks, or a command."""

    guards: list[Guard]

    def answers(self, questions: Sequence[Question]) -> Iterator[HookRun]:
        """The answers in order: at least the first, and not the rest if a guard had to be ended."""

    def stop(self) -> None:
        """Ends whatever is running. It can still be asked again."""


class Asker:
    """Gets an answer to every question, and pauses a guard that is stuck on one after another."""

    def __init__(self, runner: Runner, warn: Callable[[str], object]) -> None:
        self._runner = runner
        self._warn = warn
        self._calls_to_skip: Counter[Guard] = Counter()
        self._pauses: Counter[Guard] = Counter()  # Since its last answer.
        self._stuck_for: dict[Guard, list[int]] = defaultdict(list)  # The time of each such call since its last answer.

    def answers(self, questions: Iterable[Question]) -> Iterator[HookRun]:
        waiting = deque(questions)
        while waiting:
            if self._calls_to_skip[waiting[0].guard]:
                self._calls_to_skip[waiting[0].guard] -= 1
                yield _not_asked(waiting.popleft().guard)
                continue
            batch = list(itertools.takewhile(lambda question: not self._calls_to_skip[question.guard], waiting))
            for run in self._runner.answers(batch):
                guard = waiting.popleft().guard
                self._note(guard, run)
                yield run
                if self._calls_to_skip[guard]:
                    self._runner.stop()
                    break

    def _note(self, guard: Guard, run: HookRun) -> None:
        if run.failure is None or run.failure.type not in _STUCK:
            self._stuck_for.pop(guard, None)
            self._pauses.pop(guard, None)
            return
        self._warn(f"{guard.name} gave no answer about a call. {run.mistake}")
        times = self._stuck_for[guard]
        times.append(run.duration)
        if len(times) >= _MOST_IN_A_ROW and sum(times) >= _MOST_TIME_LOST:
            self._pauses[guard] += 1
            skipped = _CALLS_IN_A_PAUSE ** self._pauses[guard]
            self._calls_to_skip[guard] = skipped
            self._warn(f"{guard.name} skips its next {skipped:,} calls: it gave no answer about {len(times)} in a row.")


def timed_out(guard: Guard, *, closed: bool) -> HookRun:
    """The CLI does not run a call whose callback timed out, but does run one whose command did."""
    run = HookRun(0, EVENT, guard.name, duration=int(guard.timeout * SECOND))
    run.fail("timeout", f"It timed out after {guard.timeout:g} s.", closed=closed)
    return run


def end_with_children(process: subprocess.Popen[bytes]) -> None:
    """For a process that was started in a session of its own."""
    with suppress(ProcessLookupError, PermissionError):
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def _not_asked(guard: Guard) -> HookRun:
    run = HookRun(0, EVENT, guard.name)
    run.fail(NOT_ASKED, "It was not asked, after it had given no answer about several calls in a row.")
    return run
