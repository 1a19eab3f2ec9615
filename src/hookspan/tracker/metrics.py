"""The metrics' instruments. They are fed by events and not by spans, so sampling does not change them.

An alert cannot see a counter's first rise unless the series was exported at zero before. So this module gives zeros to
the series of failures that it can foresee, and `failures.py` deals with the rest.
"""

from __future__ import annotations

from opentelemetry.metrics import Histogram, Meter

from .. import _names as names
from ..events import Charge, Usage
from .failures import FailureCounter, Labels
from .labels import CACHE_OPERATION, MCP_SERVER, TOKEN_TYPE
from .nodes import Node, known

# Each list of durations reaches past an hour. Queries name the boundaries, so a released one must stay.
_SECONDS = [0.01 * 2**n for n in range(20)]  # The first 14 are those that the GenAI conventions advise.
_LONG_SECONDS = [0.1 * 2**n for n in range(17)]
_SHORT_SECONDS = [0.00025 * 4**n for n in range(13)]
_TOKENS = [float(4**n) for n in range(14)]

# These get a zero ahead of time, so that they are counted with no delay.
_USUAL_GUARD_ERRORS = ("ignored_answer", "cancelled", "RuntimeError", "ValueError", "KeyError", "TypeError")
_USUAL_CONNECT_ERRORS = ("CLINotFoundError", "CLIConnectionError", "ProcessError")
_USUAL_MISS_REASONS = ("expired", "model_changed", "system_changed", "tools_changed", "compacted", "unknown")


class Metrics:
    """The metrics of one client. All names that it is given have passed the gate."""

    def __init__(self, meter: Meter) -> None:
        def histogram(name: str, unit: str, description: str, buckets: list[float]) -> Histogram:
            return meter.create_histogram(name, unit, description, explicit_bucket_boundaries_advisory=buckets)

        def failures(name: str, description: str) -> FailureCounter:
            return FailureCounter(meter, name, "{failure}", description)

        self.chat = histogram("gen_ai.client.operation.duration", "s", "Duration of a model call.", _SECONDS)
        self.tool = histogram("gen_ai.execute_tool.duration", "s", "Duration of a tool call.", _SECONDS)
        self.agent = histogram("gen_ai.invoke_agent.duration", "s", "Duration of a turn or subagent.", _LONG_SECONDS)
        self.hook = histogram("hookspan.hook.duration", "s", "Duration of a hook callback.", _SHORT_SECONDS)
        self._tokens = histogram("gen_ai.client.token.usage", "{token}", "Tokens of a model call.", _TOKENS)
        self._cache = meter.create_counter("hookspan.cache.tokens", "{token}", "Tokens read from or put in the cache.")
        self._miss_cost = FailureCounter(
            meter, "hookspan.cache.miss_cost", "{USD}", "What cache misses cost above hits."
        )
        self.cost = meter.create_counter("hookspan.cost", "{USD}", "Cost of turns, as the agent reports it.")
        self._own_cost = meter.create_counter("hookspan.agent.cost", "{USD}", "Cost, by the agent that spent it.")
        self.unreviewed = meter.create_counter(
            names.UNREVIEWED_FIELDS, "{field}", "Hook fields that were dropped because no allowlist knows them."
        )
        self._failed_guards = failures("hookspan.guard.failures", "Guards that did not guard.")
        self._open_guards = failures("hookspan.guard.failed_open", "Guards that failed, and so let something through.")
        self._failed_tools = failures("hookspan.tool.failures", "Tool calls that ended in an error.")
        self._failed_connects = failures("hookspan.connect.failures", "Clients that did not connect.")
        self._failed_servers = failures("hookspan.mcp.failures", "MCP servers that did not start.")
        self._failed_stores = failures("hookspan.session_store.failures", "Writes that the session store did not take.")

        self._app_labels: Labels = {}  # Those of the latest turn, or before any turn those of the client.
        # Those whose series have their zeros.
        self._guards: set[tuple[str, str]] = set()  # Each is a hook event and a callback.
        self._tools: set[tuple[object, object]] = set()  # Each is an agent and a tool.
        self._models: set[tuple[object, object]] = set()  # Each is an agent and a model.

    def client_opened(self, app_labels: Labels) -> None:
        """Gives zeros to the failures that can come before any turn."""
        self._app_labels = app_labels
        self._failed_stores.expect(app_labels)
        for error_type in _USUAL_CONNECT_ERRORS:
            self._failed_connects.expect({**app_labels, names.ERROR_TYPE: error_type})

    def turn_started(self, app_labels: Labels) -> None:
        """Takes up a turn's labels. If they differ from the last turn's, they make new series, which need zeros."""
        if app_labels == self._app_labels:
            return
        self._app_labels = app_labels
        self._failed_stores.expect(app_labels)
        self._tools.clear()
        for event, callback in self._guards:
            self._expect_guard(event, callback)

    def guard_seen(self, event: str, callback: str) -> None:
        """Gives the guard's series their zeros."""
        if (event, callback) not in self._guards:
            self._guards.add((event, callback))
            self._expect_guard(event, callback)

    def guard_failed(self, node: Node, *, event: str | None, callback: str, error_type: str, failed_open: bool) -> None:
        """Counts a guard's failure. `node` is the guard's own, or that of the call or turn that it guards."""
        guard = known({**node.scope.labels, names.HOOK_EVENT: event, names.HOOK_CALLBACK: callback})
        self.count_guard_failure(guard, error_type=error_type, failed_open=failed_open)

    def count_guard_failure(self, guard: Labels, *, error_type: str | None, failed_open: bool) -> None:
        """Counts a failure of the guard that has the labels `guard`, for a caller that has no node."""
        self._failed_guards.add(1, known({**guard, names.ERROR_TYPE: error_type}))
        if failed_open:
            self._open_guards.add(1, guard)

    def tool_ended(self, seconds: float, labels: Labels, *, is_error: bool) -> None:
        """Records a call's duration and any error. A call that was denied or interrupted is no error of its tool."""
        self.tool.record(seconds, labels)
        if is_error:
            self._failed_tools.add(1, _without_error(labels))
            return
        tool = labels.get(names.AGENT_NAME), labels.get(names.TOOL_NAME)
        if tool not in self._tools:
            self._tools.add(tool)
            self._failed_tools.expect(_without_error(labels))

    def connect_failed(self, error_type: str) -> None:
        self._failed_connects.add(1, {**self._app_labels, names.ERROR_TYPE: error_type})

    def mcp_server_seen(self, server: str) -> None:
        """Gives the server's series its zero."""
        self._failed_servers.expect({**self._app_labels, MCP_SERVER: server})

    def mcp_server_failed(self, server: str) -> None:
        self._failed_servers.add(1, {**self._app_labels, MCP_SERVER: server})

    def session_store_failed(self) -> None:
        self._failed_stores.add(1, self._app_labels)

    def count_tokens(self, usage: Usage, labels: Labels) -> None:
        """Records the input and output tokens of a model call."""
        for kind, count in ("input", usage.input_tokens), ("output", usage.output_tokens):
            if count is not None:
                self._tokens.record(count, {**labels, TOKEN_TYPE: kind})

    def cache_used(self, labels: Labels, *, miss_reason: str | None, miss_cost_usd: float | None) -> None:
        """Counts what a chat's miss cost, if it had one. A model's first chat gives the usual reasons their zeros."""
        model = labels.get(names.AGENT_NAME), labels.get(names.REQUEST_MODEL)
        if model not in self._models and not self._app_labels:  # Else they would be six more series for every tenant.
            self._models.add(model)
            for reason in _USUAL_MISS_REASONS:
                self._miss_cost.expect({**labels, names.CACHE_MISS_REASON: reason})
        if miss_cost_usd:
            self._miss_cost.add(miss_cost_usd, known({**labels, names.CACHE_MISS_REASON: miss_reason}))

    def count_spending(self, charge: Charge, labels: Labels) -> None:
        """Counts what an agent spent by itself, without its subagents: the cost, and its use of the cache."""
        if charge.cost_usd is not None and charge.cost_usd > 0:
            self._own_cost.add(charge.cost_usd, labels)
        usage = charge.usage
        for operation, count in ("read", usage.cache_read_input_tokens), ("write", usage.cache_write_input_tokens):
            if count is not None:
                self._cache.add(count, {**labels, CACHE_OPERATION: operation})

    def _expect_guard(self, event: str, callback: str) -> None:
        guard = {**self._app_labels, names.HOOK_EVENT: event, names.HOOK_CALLBACK: callback}
        self._open_guards.expect(guard)
        error_types: tuple[str, ...] = _USUAL_GUARD_ERRORS
        if self._app_labels:
            error_types = error_types[:1]  # Each would be one more series for every guard of every tenant.
        for error_type in error_types:
            self._failed_guards.expect({**guard, names.ERROR_TYPE: error_type})


def _without_error(labels: Labels) -> Labels:
    return {name: value for name, value in labels.items() if name != names.ERROR_TYPE}
