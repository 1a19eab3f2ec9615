"""Learns the class and the stack of what an in-process tool raises, so that its call's span can show them.

The server catches the exception and answers with its message alone. It builds that answer in a helper, which it calls
inside its `except` block, where the exception can still be asked for. So while a traced call is in flight we stand in
for that helper, and pass everything on. The tool itself is not touched, and nothing is noted for an untraced client.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import claude_agent_sdk
from opentelemetry import context as otel

from .._faults import contained

Listener = Callable[[Exception], object]

_LISTENER = otel.create_key("hookspan.tool_errors")
_lock = threading.RLock()  # Clients on other threads share the SDK's helper, and may share a server.


def with_listener(context: otel.Context | None, listener: Listener) -> otel.Context:
    """A copy of `context` in which `listener` is told what a tool raises."""
    return otel.set_value(_LISTENER, listener, context)


@contextmanager
def overhearing(server: object) -> Iterator[None]:
    """Inside the block, what the tools of `server` raise goes to the listener of the context that they run in."""
    with ExitStack() as stack:
        contained(stack.enter_context)(_standing_in(claude_agent_sdk, "_tool_error_result"))  # SDK 0.2.
        contained(stack.enter_context)(_standing_in(server, "_make_error_result"))  # Any server of mcp 1.x.
        yield


class _StandIn:
    """Takes the place of a server's helper, tells the listener of the exception, and then calls the helper."""

    def __init__(self, helper: Callable[..., Any], was_own: bool) -> None:
        self.helper = helper
        self.was_own = was_own  # It was the owner's own attribute, and not its class's.
        self.in_flight = 0  # The calls that need it. The last one to end puts the helper back.

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        _tell_listener([*args, *kwargs.values()])
        return self.helper(*args, **kwargs)


@contained
def _tell_listener(arguments: list[object]) -> None:
    error = sys.exc_info()[1]
    listener = otel.get_value(_LISTENER)
    # The helper also reports arguments that fail the schema, in words of the server's own.
    if callable(listener) and isinstance(error, Exception) and str(error) in arguments:
        listener(error)


@contextmanager
def _standing_in(owner: object, name: str) -> Iterator[None]:
    """Puts a `_StandIn` in place of the helper `name` for the length of the block, if `owner` has such a helper."""
    if not hasattr(owner, name):
        yield
        return
    with _lock:
        stand_in = getattr(owner, name)
        if not isinstance(stand_in, _StandIn):
            stand_in = _StandIn(stand_in, was_own=name in vars(owner))
            setattr(owner, name, stand_in)
        stand_in.in_flight += 1
    try:
        yield
    finally:
        with _lock:
            stand_in.in_flight -= 1
            if not stand_in.in_flight and getattr(owner, name) is stand_in:
                if stand_in.was_own:
                    setattr(owner, name, stand_in.helper)
                else:
                    delattr(owner, name)
