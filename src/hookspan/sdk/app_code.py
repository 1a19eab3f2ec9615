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
    return name.strip("<>") if isinstance(name, str) else type(callback).__name__


def failure_of(error: BaseException) -> ev.Failure:
    """The class, message and stack of an exception, without the frames of our own wrappers."""
    if not isinstance(error, Exception):
        return _CANCELLED
    stack = _stack_of(error)
    for cause in causes_of(error)[1:]:
        stack += f"Caused by {type(cause).__qualname__}:\n{_stack_of(cause)}"
    return ev.Failure(type(error).__qualname__, contained(str)(error), stack=stack)


def causes_of(error: BaseException) -> list[BaseException]:
    """`error`, then the one that it was raised from, and so on."""
    chain = [error]
    while (cause := chain[-1].__cause__) is not None and len(chain) < _MOST_CAUSES:
        chain.append(cause)
    return chain


def _stack_of(error: BaseException) -> str:
    """File names only: the application's own folders are not among those that the gate knows."""
    places = [(frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    return "".join(
        f'  File "{os.path.basename(code.co_filename)}", line {line}, in {code.co_name}\n'
        for code, line in places
        if os.path.dirname(code.co_filename) != _OUR_FOLDER
    )
