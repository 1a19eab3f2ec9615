"""Runs the handlers of in-process MCP tools. A handler gets no span of its own: it runs in its tool call's."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any

from opentelemetry import context as otel

from .._faults import contained
from .._json import mapping
from ..agents.claude.wire import mcp_call_id
from ..events import ToolRaised
from . import tool_errors
from .app_code import Callback, failure_of, run_in
from .connection import Connection


def traced_mcp(connection: Connection, handle: Callback, servers: Mapping[str, object]) -> Callback:
    """Wraps `handle`, the SDK's function for the CLI's requests to the in-process `servers`.

    A request to call a tool runs with that call's span as the current one. A list of tools goes into the fingerprint.
    """

    async def handle_in_context(server_name: str, message: Any) -> Any:
        call_id = mcp_call_id(mapping(message))
        if call_id is None:
            answer = await handle(server_name, message)
            if mapping(message).get("method") == "tools/list":
                connection.configuration.fingerprint.tools_listed(server_name, answer)
            return answer

        def report(error: Exception) -> None:
            connection.tracker.handle(ToolRaised(id=call_id, failure=failure_of(error)))

        # It may not be known yet whose call this is.
        parent = connection.tracker.context_of(call_id) or connection.tracker.context_of(connection.last_turn_id)
        context = tool_errors.with_listener(parent, report)
        server = servers.get(server_name)
        withdraw = _hand_over(server, call_id, context)
        try:
            with tool_errors.overhearing(server):
                return await run_in(context, handle, server_name, message)
        finally:
            if withdraw:
                withdraw()

    return handle_in_context


class _Relay:
    """Stands in for a server's tool handler while calls are in flight, and runs each in the context left for it.

    Several clients may share the server. A request for which no context waits is passed on as it is.
    """

    def __init__(self, handler: Callback) -> None:
        self.handler = handler
        self.in_flight = 0
        self.waiting: list[tuple[str, otel.Context]] = []  # Each call's id and context, until its request comes.

    async def __call__(self, request: Any) -> Any:
        return await run_in(self._take(request), self.handler, request)

    @contained
    def _take(self, request: Any) -> otel.Context | None:
        call_id = getattr(request.params.meta, "claudecode/toolUseId", None)
        for index, (waiting_id, context) in enumerate(self.waiting):
            if waiting_id == call_id:
                del self.waiting[index]
                return context
        return None


@contained
def _hand_over(server: object, call_id: str, context: otel.Context) -> Callable[[], None] | None:
    """Leaves `context` where the call's handler will find it. Returns a function that takes it away again.

    mcp 1.x runs handlers in the server's own task, which our context does not reach. mcp 2.x carries the context along,
    and there this does nothing and returns None.
    """
    handlers = getattr(server, "request_handlers", None)
    key = import_module("mcp.types").CallToolRequest
    if not isinstance(handlers, dict) or key not in handlers:
        return None
    if not isinstance(handlers[key], _Relay):
        handlers[key] = _Relay(handlers[key])
    relay: _Relay = handlers[key]
    relay.in_flight += 1
    relay.waiting.append((call_id, context))

    def withdraw() -> None:
        relay.in_flight -= 1
        relay.waiting = [entry for entry in relay.waiting if entry[1] is not context]
        if not relay.in_flight and handlers.get(key) is relay:
            handlers[key] = relay.handler

    return withdraw
