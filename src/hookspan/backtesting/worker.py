"""The process in which a target's callbacks run: `python -m hookspan.backtesting.worker TARGET TIMEOUT`.

It speaks in pickles. It first sends the list of guards, or the text of why there is none. Then it reads lists of
questions, each a guard's number and a payload, and sends a `HookRun` for each question, until its input ends.
"""

from __future__ import annotations

import inspect
import json
import logging
import os
import pickle
import sys
import time
from collections.abc import Callable
from typing import IO, Any

import anyio
import anyio.lowlevel

from .._json import SECOND, Json, string
from ..agents.claude.answers import verdict_of
from ..agents.entries import HookRun
from ..sdk.closed import Refusal
from . import target
from .guards import EVENT, Guard, timed_out


class _NotAsync(Exception):
    """The SDK awaits what a callback returns, so it fails on a plain function's answer."""


def main(name: str, timeout: float) -> None:
    questions, answers = _take_pipes()
    logging.getLogger("hookspan").setLevel(logging.CRITICAL)  # The report has what `fail_closed` would warn of.

    def send(message: object) -> None:
        pickle.dump(message, answers)
        answers.flush()

    async def load_and_serve(found: object) -> None:
        callbacks = await target.callbacks_in(found, name, timeout)
        send(list(callbacks))
        await _serve(callbacks, questions, send)

    try:
        found = target.object_named(name)  # Before the loop runs, since a module may run one of its own.
        anyio.run(load_and_serve, found)
    except target.BadTarget as error:
        send(str(error))


def _take_pipes() -> tuple[IO[bytes], IO[bytes]]:
    """Keeps stdin and stdout for ourselves, so that nothing which the application reads or prints gets in between."""
    questions = open(os.dup(0), "rb")  # noqa: SIM115
    answers = open(os.dup(1), "wb")  # noqa: SIM115
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return questions, answers


async def _serve(callbacks: dict[Guard, Any], questions: IO[bytes], send: Callable[[object], None]) -> None:
    numbered = list(callbacks.items())
    while True:
        try:
            batch = pickle.load(questions)
        except EOFError:
            return
        for number, payload in batch:
            guard, callback = numbered[number]
            send(await _run(guard, callback, json.loads(payload)))
            await anyio.lowlevel.checkpoint()  # A guard may have started tasks of its own.


async def _run(guard: Guard, callback: Any, payload: Json) -> HookRun:
    run = HookRun(0, EVENT, guard.name)
    began = time.perf_counter_ns()
    answer = None
    with anyio.move_on_after(guard.timeout) as scope:
        try:
            answer = await _answer_of(callback, payload)
        except BaseException as error:  # Also `sys.exit()`, and the cancelling of something that it waited for.
            if scope.cancel_called:
                return timed_out(guard, closed=True)
            _note_exception(run, error)
    run.duration = time.perf_counter_ns() - began
    if run.duration > guard.timeout * SECOND:  # It blocked the loop, and so could not be cancelled.
        return timed_out(guard, closed=True)
    if run.failure is None:
        _note_answer(run, answer)
    return run


async def _answer_of(callback: Any, payload: Json) -> object:
    pending = callback(payload, payload["tool_use_id"], {"signal": None})
    if not inspect.isawaitable(pending):
        raise _NotAsync
    return await pending


def _note_exception(run: HookRun, error: BaseException) -> None:
    if isinstance(error, _NotAsync):
        run.fail("TypeError", "The SDK cannot await its answer. Define it with `async def`.")
        return
    kind = type(error).__qualname__
    run.fail(kind, f"It raised {kind}.", message=target.described(error))


def _note_answer(run: HookRun, answer: object) -> None:
    verdict = verdict_of(EVENT, answer, {})
    run.decision = verdict.decision
    run.reason = string(verdict.reason)
    run.updated_input = verdict.updated_input
    run.caution = verdict.caution
    if isinstance(answer, Refusal):
        fault = answer.fault
        run.fail(fault.failure.type, f"It {fault.summary}.", message=fault.failure.message, closed=True)
    elif verdict.mistake and hasattr(answer, "items"):
        run.fail("ignored_answer", verdict.mistake)
    elif verdict.mistake:
        run.fail("invalid_output", verdict.mistake)


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]))
