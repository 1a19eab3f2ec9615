"""Runs the application's own code inside a span of ours, and describes what it raised."""

from __future__ import annotations

import functools
import os
import traceback
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from opentelemetry import context as otel

from .. import events as ev
from .._faults import contained

T = TypeVar("T")
Callback = Callable[..., Awaitable[Any]]

_CANCELLED = ev.Failure("cancelled", "The callback was cancelled: it timed out, or its turn was stopped.")
_MOST_CAUSES = 8  # A chain may be a circle.
_OUR_FOLDER = os.path.dirname(__file__)


async def run_in(context: otel.Context | None, function: Callable[..., Awaitable[T]], *args: Any) -> T:
    """Awaits `function` with `context` as the current one, so that the spans that it makes go under ours."""
    if context is None:
        return await function(*args)
    token = otel.attach(context)
    collected = False
    try:
        return await function(*args)
    except GeneratorExit:  # The garbage collector closes us from another context, where detaching logs an error.
        collected = True
        raise
    finally:
        if not collected:
            otel.detach(token)


def name_of(callback: object) -> str:
    """What a callback is called on spans and in warnings."""
    while isinstance(callback, functools.partial):
        callback = callback.func
    name = getattr(callback, "__name__", None)
    if isinstance(name, str):
        return name.strip("<>")  # As in "<lambda>".
    return type(callback).__name__


def failure_of(error: BaseException) -> ev.Failure:
    """The class, message and stack of an exception, without the frames of our own wrappers."""
    if not isinstance(error, Exception):
        return _CANCELLED
    stack = _stack_of(error)
    for cause in causes_of(error)[1:]:
        stack += f"Caused by {type(cause).__qualname__}:\n{_stack_of(cause)}"
    message = contained(str)(error)  # The exception's own `__str__` may raise.
    return ev.Failure(type(error).__qualname__, message, stack=stack)


def failure_of_answer(answer: object, mistake: str) -> ev.Failure:
    """The failure of a hook callback whose answer has no effect. `mistake` says why."""
    if hasattr(answer, "items"):
        return ev.Failure("ignored_answer", mistake)
    return ev.Failure("invalid_output", mistake)  # It is not even a dict.


def causes_of(error: BaseException) -> list[BaseException]:
    """`error`, then the one that it was raised from, and so on."""
    chain = [error]
    while error.__cause__ is not None and len(chain) < _MOST_CAUSES:
        error = error.__cause__
        chain.append(error)
    return chain


def _stack_of(error: BaseException) -> str:
    """The traceback as text. It has no folders, because the gate does not know the application's own."""
    lines = []
    for frame, line_number in traceback.walk_tb(error.__traceback__):
        folder, file_name = os.path.split(frame.f_code.co_filename)
        if folder != _OUR_FOLDER:
            lines.append(f'  File "{file_name}", line {line_number}, in {frame.f_code.co_name}\n')
    return "".join(lines)
