"""mcp 1.x runs a tool in the server's own task. This stands in for such a server, whichever mcp is installed."""

import asyncio
import contextvars
from types import SimpleNamespace
from unittest import mock

from mcp.types import CallToolRequest
from opentelemetry import baggage

from hookspan.sdk.mcp_tools import traced_mcp


def test_calls_that_overlap_each_get_their_own_context_and_the_handler_is_put_back():
    async def run_tool(request):
        await asyncio.sleep(0)
        return baggage.get_baggage("call")

    server = SimpleNamespace(request_handlers={CallToolRequest: run_tool})

    async def handle(server_name, message):
        await asyncio.sleep(0)  # So that both calls wait before either is taken.
        request = SimpleNamespace(params=SimpleNamespace(meta=SimpleNamespace(**message["params"]["_meta"])))
        answer = server.request_handlers[CallToolRequest](request)
        return await contextvars.Context().run(asyncio.ensure_future, answer)

    connection = mock.Mock()
    connection.tracker.context_of = lambda call_id: baggage.set_baggage("call", call_id)
    traced = traced_mcp(connection, handle, {"app": server})

    async def call_both():
        calls = [{"method": "tools/call", "params": {"_meta": {"claudecode/toolUseId": id_}}} for id_ in ("c1", "c2")]
        return await asyncio.gather(*(traced("app", call) for call in calls))

    assert asyncio.run(call_both()) == ["c1", "c2"]
    assert server.request_handlers == {CallToolRequest: run_tool}
