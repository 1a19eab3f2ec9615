"""Attaches taps. All entry points build a `Query` around a connected transport, so its `__init__` is the place.

`Query` is private to the SDK and is made deep inside `connect()`, so a traced client cannot be handed to it. Instead
the client leaves a `Claim` in a context variable while it connects, and our `__init__` picks that up. `instrument()`
makes such a claim for each client and `query()` that has none.
"""

from __future__ import annotations

import copy
import functools
import threading
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import AbstractContextManager, aclosing, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

from .._faults import contained, warn_once
from .connecting import Attempt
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
    attempt: Attempt = field(default_factory=Attempt)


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
        claim.attempt = Attempt()  # A `query()` is made some time before it is first read.
        try:
            yield
        except GeneratorExit:
            raise
        except BaseException as error:
            if claim.tap is None or claim.tap.failed_to_connect(error):
                claim.attempt.report_failure(error, claim.settings.over(self.everywhere), claim.options)
            raise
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
        undo_others = [self._mark_children(), self._claim_clients(), self._claim_queries()]

        def init(query: Any, *args: Any, **kwargs: Any) -> None:
            original(query, *args, **kwargs)
            self._attach(query)

        def undo() -> bool:
            # If another library has wrapped ours since, ours stays beneath it and does nothing.
            if mine := query_class.__init__ is init:
                query_class.__init__ = original
                for undo_other in filter(None, undo_others):
                    undo_other()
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
            if self.everywhere or self._open_claim():
                transport._options = copy.copy(transport._options)
                transport._options.env = {**transport._options.env, "HOOKSPAN_TRACED": "1"}

        def connect(transport: Any) -> Any:
            mark(transport)
            return original(transport)

        return _replace(transport_class, "connect", connect)

    @contained
    def _claim_clients(self) -> Callable[[], None]:
        """Connecting can fail before there is a `Query`, so `instrument()` must be there from its start."""
        client_class = import_module("claude_agent_sdk").ClaudeSDKClient
        original = client_class.connect

        @functools.wraps(original)
        async def connect(client: Any, *args: Any, **kwargs: Any) -> Any:
            with self._claiming_if_instrumented(client.options):
                return await original(client, *args, **kwargs)

        return _replace(client_class, "connect", connect)

    @contained
    def _claim_queries(self) -> Callable[[], None]:
        """The same for `query()`. An application may have imported that by name, so this is one level below it."""
        client_class = import_module("claude_agent_sdk._internal.client").InternalClient
        original = client_class.process_query

        async def claimed(messages: AsyncGenerator[Any, None], options: object) -> AsyncGenerator[Any, None]:
            async with aclosing(messages):
                with self._claiming_if_instrumented(options):  # The SDK connects on the way to the first message.
                    message = await anext(messages, None)
                while message is not None:
                    yield message
                    message = await anext(messages, None)

        def process_query(client: Any, *args: Any, **kwargs: Any) -> Any:
            messages = original(client, *args, **kwargs)
            if self.everywhere is None or self._open_claim():
                return messages
            return claimed(messages, kwargs.get("options"))

        return _replace(client_class, "process_query", process_query)

    def _claiming_if_instrumented(self, options: object) -> AbstractContextManager[None]:
        if self.everywhere is None or self._open_claim():
            return nullcontext()
        return self.claiming(Claim(self.everywhere, options))

    def _open_claim(self) -> Claim | None:
        claim = self._claim.get()
        if claim is None or claim.taken:
            return None
        return claim

    @contained
    def _attach(self, query: Any) -> None:
        claim = self._open_claim()
        settings = claim.settings.over(self.everywhere) if claim else self.everywhere
        if settings is None:
            return
        if missing := [name for name in _QUERY_NEEDS if not hasattr(query, name)]:
            _untraced(f"Query.{missing[0]}")
            return
        # The transport's options are the ones in force: a session store swaps the config folder in them.
        options = getattr(query.transport, "_options", None)
        if not hasattr(options, "env"):
            options = claim.options if claim else None
        tap = Tap(query, settings, options, claim.attempt if claim else Attempt())
        if claim:
            claim.taken = True
            claim.tap = tap


def _replace(owner: type, name: str, ours: object) -> Callable[[], None]:
    """Returns what undoes it. If another library has wrapped ours by then, ours stays beneath it."""
    original = getattr(owner, name)

    def undo() -> None:
        if getattr(owner, name) is ours:
            setattr(owner, name, original)

    setattr(owner, name, ours)
    return undo


def _untraced(private: str) -> None:
    warn_once(f"This claude-agent-sdk has no {private}, which hookspan needs. Agents run, but untraced.")


def is_connected(client: object) -> bool:
    return getattr(client, "_query", None) is not None


patch = Patch()
