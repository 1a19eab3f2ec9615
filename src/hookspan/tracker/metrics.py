"""The instruments. They are fed by events, not spans, so sampling does not change them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from opentelemetry.metrics import Histogram, Meter

from .. import _names as names
from ..events import Failure, Usage
from .nodes import Node, known

_SECONDS = [0.01 * 2**n for n in range(14)]  # The buckets that the GenAI conventions advise.
_LONG_SECONDS = [0.1 * 2**n for n in range(16)]
_SHORT_SECONDS = [0.00025 * 4**n for n in range(10)]
_TOKENS = [float(4**n) for n in range(14)]
_MCP_SERVER = "hookspan.mcp.server"

Labels = dict[str, str]


class Metrics:
    def __init__(self, meter: Meter) -> None:
        def histogram(name: str, unit: str, description: str, buckets: list[float]) -> Histogram:
            return meter.create_histogram(name, unit, description, explicit_bucket_boundaries_advisory=buckets)

        self.chat = histogram("gen_ai.client.operation.duration", "s", "Duration of a model call.", _SECONDS)
        self.tool = histogram("gen_ai.execute_tool.duration", "s", "Duration of a tool call.", _SECONDS)
        self.agent = histogram("gen_ai.invoke_agent.duration", "s", "Duration of a turn or subagent.", _LONG_SECONDS)
        self.hook = histogram("hookspan.hook.duration", "s", "Duration of a hook callback.", _SHORT_SECONDS)
        self._tokens = histogram("gen_ai.client.token.usage", "{token}", "Tokens of a model call.", _TOKENS)
        self.cost = meter.create_counter("hookspan.cost", "{USD}", "Cost of turns, as the agent reports it.")
        self.failed_guards = meter.create_counter("hookspan.guard.failures", "{failure}", "Guards that did not guard.")
        self._open_guards = meter.create_counter(
            "hookspan.guard.failed_open", "{failure}", "Guards that failed, and so let something through."
        )
        self._connects = meter.create_counter("hookspan.connect.failures", "{failure}", "Clients that did not connect.")
        self._servers = meter.create_counter("hookspan.mcp.failures", "{failure}", "MCP servers that did not start.")
        self._stores = meter.create_counter(
            "hookspan.session_store.failures", "{failure}", "Writes that the session store did not take."
        )
        self.unreviewed = meter.create_counter(
            names.UNREVIEWED_FIELDS, "{field}", "Hook fields that were dropped because no allowlist knows them."
        )

    def guard_failed(self, node: Node, *, event: str | None, callback: str, error_type: str, failed_open: bool) -> None:
        """`node` is the guard's own, or that of the call that it guards. The names have passed the gate."""
        guard = known({names.HOOK_EVENT: event, names.HOOK_CALLBACK: callback})
        self.failed_guards.add(1, {**guard, names.ERROR_TYPE: error_type})
        if failed_open:
            self._open_guards.add(1, guard)

    def connect_failed(self, error_type: str) -> None:
        self._connects.add(1, {names.ERROR_TYPE: error_type})

    def mcp_server_seen(self, server: str) -> None:
        """Gives the server's series its zero."""
        self._servers.add(0, {_MCP_SERVER: server})

    def mcp_server_failed(self, server: str) -> None:
        self._servers.add(1, {_MCP_SERVER: server})

    def session_store_failed(self) -> None:
        self._stores.add(1)

    def count_tokens(self, usage: Usage, labels: Labels) -> None:
        for kind, count in ("input", usage.input_tokens), ("output", usage.output_tokens):
            if count is not None:
                self._tokens.record(count, {**labels, "gen_ai.token.type": kind})


def labels_of(node: Node, failure: Failure | None, more: Mapping[str, Any] | None = None) -> Labels:
    agent = node.scope.attributes.get(names.AGENT_NAME)
    labels = {names.AGENT_NAME: agent, **(more or {})}
    if failure:
        labels[names.ERROR_TYPE] = failure.type
    return known(labels) if None in labels.values() else labels
