"""Keeps hookspan's own faults away from the agent and the application."""

from __future__ import annotations

import functools

TYPE_CHECKING = False  # Command hooks load this module, and importing `typing` or `logging` would slow each one.
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import ParamSpec, TypeVar

    P = ParamSpec("P")
    T = TypeVar("T")

_said: set[str] = set()


class Log:
    """The switch for hookspan's warnings, in the whole process."""

    is_silent = False  # In a command hook, which may print nothing.


def warn_once(message: str, exc_info: bool = False) -> None:
    """Logs a warning to the "hookspan" logger, unless this process has logged the same one before."""
    if message not in _said and not Log.is_silent:
        import logging

        _said.add(message)
        logging.getLogger("hookspan").warning(message, exc_info=exc_info)


def contained(function: Callable[P, T]) -> Callable[P, T | None]:
    """Makes `function` return None instead of raising, and logs each fault the first time."""

    @functools.wraps(function)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> T | None:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            import traceback

            frame, line = list(traceback.walk_tb(error.__traceback__))[-1]
            where = f"{type(error).__name__} in {frame.f_code.co_name}, line {line}"
            message = f"hookspan met a fault ({where}). The agent is unaffected; its trace may have gaps."
            warn_once(message, exc_info=True)
            return None

    return guarded
