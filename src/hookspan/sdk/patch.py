"""Attaches taps. All entry points build a `Query` around a connected transport, so its `__init__` is the place.

`Query` is private to the SDK and is made deep inside `connect()`, so a traced client cannot be handed to it. Instead
the client leaves a `Claim` in a context variable while it connects, and our `__init__` picks that up. `instrument()`
is a claim on every `Query`.
"""

from __future__ import annotations

import copy
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from .._faults import contained, warn_once
from .settings import Settings
from .tap import Tap

_QUERY_NEEDS = (
    "transport",
    "hooks",
    "can_use_tool",
    "sdk_mcp_servers",
    "_handle_sdk_mcp_request",
    "spawn_task",
    "close",
)


@dataclass
class Claim:
    """Asks that the next `Query` of this task be traced. Tasks inherit context, so it can be used only once."""

    settings: Settings
    options: object
    taken: bool = False
    tap: Tap | None = None


class Patch:
    """`Query.__init__` is ours only while the process is instrumented or a traced client is connecting."""

    def __init__(self) -> None:
        self.everywhere: Settings | None = None
        self._claim: ContextVar[Claim | None] = ContextVar("hookspan.claim", default=None)
        self._lock = threading.Lock()
        self._users = 0
        self._undo: Callable[[], bool] | None = None

    @contextmanager
    def claiming(self, claim: Claim) -> Iterator[None]:
        self._count(+1)
        self._claim.set(claim)
        try:
            yield
        finally:
            claim.taken = True
            if self._claim.get() is claim:  # Not `reset`, which raises if the garbage collector brought us here.
                self._claim.set(None)
            self._count(-1)

    def instrument(self, settings: Settings | None) -> None:
        before = self.everywhere
        self.everywhere = settings.over(self.everywhere) if settings else None
        self._count((settings is not None) - (before is not None))

    def _count(self, change: int) -> None:
        with self._lock:
            self._users += change
            if self._users and self._undo is None:
                self._undo = self._install()
            elif not self._users and self._undo and self._undo():
                self._undo = None

    def _install(self) -> Callable[[], bool] | None:
        try:
            query_class = import_module("claude_agent_sdk._internal.query").Query
        except (ImportError, AttributeError):
            _untraced("Query")
            return None
        original = query_class.__init__
        unmark = self._mark_children()

        def init(query: Any, *args: Any, **kwargs: Any) -> None:
            original(query, *args, **kwargs)
            self._attach(query)

        def undo() -> bool:
            # If another library has wrapped ours since, ours stays beneath it and does nothing.
            if mine := query_class.__init__ is init:
                query_class.__init__ = original
                if unmark:
                    unmark()
            return mine

        query_class.__init__ = init
        return undo

    @contained
    def _mark_children(self) -> Callable[[], None]:
        """Command hooks fire under SDK clients too. A variable tells ours that this CLI is traced already."""
        transport_class = import_module("claude_agent_sdk._internal.transport.subprocess_cli").SubprocessCLITransport
        original = transport_class.connect

        @contained
        def mark(transport: Any) -> None:
            if self.everywhere or ((claim := self._claim.get()) and not claim.taken):
                transport._options = copy.copy(transport._options)
                transport._options.env = {**transport._options.env, "HOOKSPAN_TRACED": "1"}

        def connect(transport: Any) -> Any:
            mark(transport)
            return original(transport)

        def undo() -> None:
            if transport_class.connect is connect:
                transport_class.connect = original

        transport_class.connect = connect
        return undo

    @contained
    def _attach(self, query: Any) -> None:
        claim = self._claim.get()
        claim = claim if claim and not claim.taken else None
        settings = claim.settings.over(self.everywhere) if claim else self.everywhere
        if settings is None:
            return
        if missing := [name for name in _QUERY_NEEDS if not hasattr(query, name)]:
            _untraced(f"Query.{missing[0]}")
            return
        # The transport's options are the ones in force: a session store swaps the config folder in them.
        options = getattr(query.transport, "_options", None)
        tap = Tap(query, settings, options if hasattr(options, "env") else claim.options if claim else None)
        if claim:
            claim.taken = True
            claim.tap = tap


def _untraced(private: str) -> None:
    warn_once(f"This claude-agent-sdk has no {private}, which hookspan needs. Agents run, but untraced.")


def is_connected(client: object) -> bool:
    return getattr(client, "_query", None) is not None


patch = Patch()
