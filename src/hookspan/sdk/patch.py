"""Attaches a `Tap` to each client that is to be traced, by patching the SDK while that client connects.

Every entry point of the SDK builds a `Query` around a connected transport. `Query` is private and is made deep inside
`connect()`, so nothing of ours can be handed to it. Instead the client leaves a `Claim` in a context variable while it
connects, and our `Query.__init__` picks that up. `instrument()` makes such a claim for each client and `query()` that
has none.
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
from .keywords import Settings
from .tap import Tap

# What a tap uses of a `Query`. With an SDK that lacks one of them, the agent runs untraced.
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
    """Asks that the next `Query` of this task be traced.

    Attributes:
        settings: The keywords to trace it with.
        options: The client's `ClaudeAgentOptions`, if it has any.
        taken: Whether the claim is used up. New tasks inherit it, and must not use it for clients of their own.
        tap: The tap that was attached in answer to the claim.
        attempt: How connecting is going.
    """

    settings: Settings
    options: object
    taken: bool = False
    tap: Tap | None = None
    attempt: Attempt = field(default_factory=Attempt)


class Patch:
    """Puts our patches into the SDK, and takes them out again. There is one for the process.

    They are in place only while the process is instrumented or a traced client is connecting.
    """

    def __init__(self) -> None:
        self.everywhere: Settings | None = None  # The keywords of `instrument()`, while that is in force.
        self._claim: ContextVar[Claim | None] = ContextVar("hookspan.claim", default=None)
        self._lock = threading.Lock()
        self._users = 0  # The clients that are connecting, and one more for `instrument()`.
        self._undo: Callable[[], bool] | None = None  # It is set while the patches are in place.

    @contextmanager
    def claiming(self, claim: Claim) -> Iterator[None]:
        """Traces the client that connects inside the block, or leaves a failed span if it cannot connect."""
        self._count(+1)
        self._claim.set(claim)
        claim.attempt = Attempt()  # A `query()` is made some time before it is first read.
        try:
            yield
        except GeneratorExit:  # The generator around us was closed, which is no failure to connect.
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

    def instrument(self, settings: Settings) -> None:
        """Traces every client from now on, with `settings` laid over those of an earlier call."""
        earlier = self.everywhere
        self.everywhere = settings.over(earlier)
        if earlier is None:
            self._count(+1)

    def uninstrument(self) -> None:
        if self.everywhere is not None:
            self.everywhere = None
            self._count(-1)

    def _count(self, change: int) -> None:
        """Counts a user in or out. The first one in installs the patches, and the last one out removes them."""
        with self._lock:
            self._users += change
            if self._users:
                if self._undo is None:
                    self._undo = self._install()
            elif self._undo is not None:
                was_undone = self._undo()
                if was_undone:
                    self._undo = None

    def _install(self) -> Callable[[], bool] | None:
        """Patches the SDK, if it has a `Query`. Returns a function that undoes that, and says whether it could."""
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
            if query_class.__init__ is not init:
                return False  # Another library has wrapped ours since. Ours stays beneath it, and does nothing.
            query_class.__init__ = original
            for undo_other in undo_others:
                if undo_other is not None:  # Else that patch could not be installed.
                    undo_other()
            return True

        query_class.__init__ = init
        return undo

    @contained
    def _mark_children(self) -> Callable[[], None]:
        """Gives each traced CLI the variable HOOKSPAN_TRACED.

        Command hooks fire under SDK clients too. The variable tells ours that this CLI is traced already.
        """
        transport_class = import_module("claude_agent_sdk._internal.transport.subprocess_cli").SubprocessCLITransport
        original = transport_class.connect

        @contained
        def mark(transport: Any) -> None:
            if self.everywhere or self._open_claim():
                transport._options = copy.copy(transport._options)  # The application's own stay as they are.
                transport._options.env = {**transport._options.env, "HOOKSPAN_TRACED": "1"}

        def connect(transport: Any) -> Any:
            mark(transport)
            return original(transport)

        return _replace(transport_class, "connect", connect)

    @contained
    def _claim_clients(self) -> Callable[[], None]:
        """Makes a claim for each plain `ClaudeSDKClient` that connects under `instrument()`.

        Connecting can fail before there is a `Query`, so the claim must be there from its start.
        """
        client_class = import_module("claude_agent_sdk").ClaudeSDKClient
        original = client_class.connect

        @functools.wraps(original)
        async def connect(client: Any, *args: Any, **kwargs: Any) -> Any:
            with self._claiming_if_instrumented(client.options):
                return await original(client, *args, **kwargs)

        return _replace(client_class, "connect", connect)

    @contained
    def _claim_queries(self) -> Callable[[], None]:
        """Makes a claim for each plain `query()` that runs under `instrument()`.

        An application may have imported `query` by name, so the patch is one level below it.
        """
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
        """The claim of the current task, unless it is used up."""
        claim = self._claim.get()
        if claim is None or claim.taken:
            return None
        return claim

    @contained
    def _attach(self, query: Any) -> None:
        """Taps a new `Query`, if it was claimed or the process is instrumented."""
        claim = self._open_claim()
        if claim is None:
            if self.everywhere is None:
                return
            claim = Claim(self.everywhere, options=None)  # This `Query` was not made by an entry point that we patch.

        for name in _QUERY_NEEDS:
            if not hasattr(query, name):
                _untraced(f"Query.{name}")
                return

        # The transport's options are the ones in force: a session store swaps the config folder in them.
        options = getattr(query.transport, "_options", None)
        if not hasattr(options, "env"):  # The application has a transport of its own.
            options = claim.options
        claim.tap = Tap(query, claim.settings.over(self.everywhere), options, claim.attempt)
        claim.taken = True


def _replace(owner: type, name: str, ours: object) -> Callable[[], None]:
    """Sets an attribute of a class, and returns a function that undoes that.

    If another library has wrapped ours by then, ours stays beneath it.
    """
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
