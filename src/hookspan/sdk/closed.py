"""`fail_closed`, which makes a guard refuse when it fails. Without it, a hook callback that raises refuses nothing.

This is the one part of hookspan that changes a hook's answer. It needs no traced client.
"""

from __future__ import annotations

import asyncio
import copy
import functools
import inspect
import math
import sys
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar, cast, overload

import anyio

from .._faults import warn_once
from .._json import Json, number
from ..agents.claude.answers import verdict_of
from ..agents.claude.outputs import why_it_may_be_discarded
from ..agents.claude.refusals import refusal_of
from ..events import Failure
from .app_code import failure_of, failure_of_answer, name_of

Guard = TypeVar("Guard", bound=Callable[..., Awaitable[Any]])

_TIMEOUT_ATTRIBUTE = "_hookspan_timeout"  # Where a wrapped callback keeps its time limit.


@dataclass(frozen=True)
class Fault:
    """How a guard failed.

    Attributes:
        outcome: How the callback itself ended. It is "ok" if it returned an answer that has no effect.
        failure: The error for the hook's span.
        summary: A few words of ours. It is all that the model is told, so it has none of the guard's own.
        detail: What the warning in the log adds to the summary.
    """

    outcome: Literal["ok", "raised", "cancelled"]
    failure: Failure
    summary: str
    detail: str = ""


class Refusal(dict[str, Any]):
    """The answer given in a failed guard's place. The SDK sends it as any dict, and a traced client reads `fault`."""

    fault: Fault


@overload
def fail_closed(callback: Guard, /, *, timeout: float | None = None) -> Guard: ...
@overload
def fail_closed(*, timeout: float | None = None) -> Callable[[Guard], Guard]: ...
def fail_closed(*callbacks: Any, timeout: float | None = None) -> Any:
    """Makes a hook callback refuse if it raises, takes too long, or gives an answer that has no effect.

    Without it, a guard that fails in one of those ways can let through what it was meant to stop. Use it as
    `@fail_closed` or as `@fail_closed(timeout=5)`. A good answer passes unchanged. A failure is logged as a warning,
    and shows on the hook's span if the client is traced. It works with an untraced client too.

    Args:
        *callbacks: One async hook callback. A `can_use_tool` callback needs no wrapping, because its call is refused
            when it raises.
        timeout: How many seconds the callback may take. The default is no limit. Keep it below the timeout of the
            `HookMatcher`, after which the CLI no longer listens.

    Returns:
        The wrapped callback, or a decorator if no callback was given.

    Raises:
        TypeError: The callback is not async, or `timeout` is not a number.
        ValueError: `timeout` is not more than 0.
    """
    _check_timeout(timeout)
    if not callbacks:
        return functools.partial(_wrap, timeout=timeout)
    if len(callbacks) > 1:
        raise TypeError("fail_closed wraps one callback. Give a timeout by name, as in timeout=5.")
    return _wrap(callbacks[0], timeout=timeout)


def timeout_of(callback: object) -> float | None:
    """The time limit that `fail_closed` was given for this callback, if any."""
    return number(getattr(callback, _TIMEOUT_ATTRIBUTE, None))


def warn_if_too_patient(callback: object, matcher_timeout: float | None) -> None:
    """Warns if the callback's time limit is no shorter than its `HookMatcher`'s. Its refusal would never be heard."""
    timeout = timeout_of(callback)
    if timeout is None or not isinstance(matcher_timeout, (int, float)):
        return
    if timeout >= matcher_timeout:
        warn_once(
            f"The hook {name_of(callback)} cannot fail closed in time: its HookMatcher gives up after "
            f"{matcher_timeout:g} s. Give fail_closed a shorter timeout than that, not {timeout:g} s."
        )


def _check_timeout(timeout: object) -> None:
    if timeout is None:
        return
    if isinstance(timeout, bool) or not isinstance(timeout, (int, float)):
        raise TypeError(f"timeout must be a number of seconds, not {type(timeout).__name__}.")
    if math.isnan(timeout) or timeout <= 0:
        raise ValueError(f"timeout must be more than 0 seconds, not {timeout}.")


def _wrap(callback: Guard, *, timeout: float | None) -> Guard:
    """The callback, with each way in which it can fail turned into a refusal."""
    if not callable(callback):
        raise TypeError(
            f"fail_closed wraps a hook callback, not {type(callback).__name__}. "
            "Use it as @fail_closed or @fail_closed(timeout=5)."
        )
    name = name_of(callback)
    if not _is_async(callback):
        raise TypeError(f"fail_closed wraps an async hook callback. Define {name} with `async def`.")

    @functools.wraps(callback)
    async def guard(*arguments: Any, **keywords: Any) -> Any:
        payload = dict(_payload_among([*arguments, *keywords.values()], name))
        deadline = anyio.current_time() + (timeout or math.inf)
        try:
            payload = copy.deepcopy(payload)  # The callback may change its own.
            with anyio.CancelScope(deadline=deadline) as scope:
                answer = await callback(*arguments, **keywords)
            # A callback that blocks the event loop cannot be cancelled, but it is late all the same.
            if scope.cancelled_caught or anyio.current_time() > deadline:
                return _refuse(name, payload, _timed_out(timeout))
            mistake = _mistake_in(answer, payload)
            if mistake:
                return _refuse(name, payload, _ignored(answer, mistake))
        except Exception as error:
            return _refuse(name, payload, _raised(error))
        except asyncio.CancelledError:
            if _is_being_cancelled():
                raise
            failure = Failure("CancelledError", "Something that the callback waited for was cancelled.")
            return _refuse(name, payload, Fault("raised", failure, summary="raised CancelledError"))
        return answer

    if not hasattr(callback, "__name__"):  # A partial or an object.
        guard.__name__ = guard.__qualname__ = name
    setattr(guard, _TIMEOUT_ATTRIBUTE, timeout)
    return cast(Guard, guard)


def _mistake_in(answer: object, payload: Json) -> str | None:
    """Why the CLI would ignore the answer. A mask must also be sure to hold, since one that does not shows all."""
    verdict = verdict_of(payload["hook_event_name"], answer, payload)
    if verdict.mistake or not verdict.rewrites_output:
        return verdict.mistake
    why = why_it_may_be_discarded(verdict.updated_output, payload)
    if why:
        return f"The CLI may discard its mask: {why}. Copy tool_response, and change only the text in it."
    return None


def _is_async(callback: Any) -> bool:
    """Whether it is an async function, or a partial, an object or a decorator that stands for one."""
    if inspect.iscoroutinefunction(callback):
        return True
    if isinstance(callback, functools.partial):
        return _is_async(callback.func)
    if hasattr(callback, "__wrapped__"):
        return _is_async(callback.__wrapped__)
    return inspect.iscoroutinefunction(type(callback).__call__)


def _payload_among(arguments: Iterable[object], name: str) -> Json:
    """Finds the hook's payload among the callback's arguments. It is the first, unless a method's `self` is."""
    for argument in arguments:
        if isinstance(argument, dict) and "hook_event_name" in argument:
            return argument
    message = (
        f"{name} was called with no payload that has a hook_event_name, and fail_closed wraps only hook callbacks. "
        "A can_use_tool callback does not need it: when that raises, the call is refused."
    )
    warn_once(message)  # The SDK logs nothing of what a callback raises.
    raise TypeError(message)


def _is_being_cancelled() -> bool:
    """Whether this asyncio task was told to stop. If not, it only waited for another that was cancelled."""
    if sys.version_info >= (3, 11):
        task = asyncio.current_task()
        return task is None or task.cancelling() > 0
    return True  # Python 3.10 cannot tell.


def _timed_out(timeout: float | None) -> Fault:
    summary = f"timed out after {timeout:g} s"
    return Fault("cancelled", Failure("timeout", f"The callback {summary}."), summary=summary)


def _ignored(answer: object, mistake: str) -> Fault:
    return Fault("ok", failure_of_answer(answer, mistake), summary="gave an answer that has no effect", detail=mistake)


def _raised(error: Exception) -> Fault:
    failure = failure_of(error)
    return Fault("raised", failure, summary=f"raised {type(error).__name__}", detail=f"\n{failure.stack}")


def _refuse(name: str, payload: Json, fault: Fault) -> Refusal:
    """The answer to give in the failed guard's place, which is empty at an event that can refuse nothing."""
    event = payload["hook_event_name"]
    refusal = Refusal(refusal_of(payload, f"The guard {name} {fault.summary}, and so fails closed."))
    refusal.fault = fault
    if event == "PostToolUse" and fault.outcome == "raised":  # The exception may quote what is being withheld.
        refusal.fault = replace(fault, failure=replace(fault.failure, message=None))

    if refusal:
        effect = "It failed closed."
    else:
        effect = "That event can refuse nothing."
    warn_once(f"The {event} hook {name} {fault.summary}. {effect} {fault.detail}".rstrip())
    return refusal
