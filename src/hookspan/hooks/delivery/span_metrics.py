"""The metrics of turns from command hooks.

A flush may make a span many times, and delivers it once, so they are read off the spans that it has delivered. Each
flush is a new process, so each batch is a delta. A delta needs no zero before it, so no failure is held back here. The
guards and tools of a healthy batch still get their zeros, for a collector that adds the deltas up.
"""

from __future__ import annotations

import json
import os
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

from opentelemetry.sdk.metrics import Counter, Histogram, MeterProvider
from opentelemetry.sdk.metrics.export import AggregationTemporality, InMemoryMetricReader, MetricsData
from opentelemetry.sdk.resources import Resource

from ... import __version__
from ... import _names as names
from ...events import BrokenGuard, Charge, Usage
from ...store.spans import StoredSpan
from ...tracker.labels import OTHER
from ...tracker.metrics import Metrics
from .backlog import Outgoing

_OF_MODEL = names.AGENT_NAME, names.OPERATION, names.PROVIDER, names.REQUEST_MODEL, names.RESPONSE_MODEL


def metrics_of(delivered: list[Outgoing]) -> Iterator[MetricsData]:
    """The metrics of each resource among the spans."""
    for variable in "OTEL_SDK_DISABLED", "OTEL_METRICS_EXEMPLAR_FILTER":  # These are the agent's, for its own metrics.
        os.environ.pop(variable, None)
    by_resource = defaultdict(list)
    for each in delivered:
        by_resource[Resource({**each.resource, "service.name": each.span.service})].append(each.span)
    for resource, spans in by_resource.items():
        reader = InMemoryMetricReader(dict.fromkeys([Counter, Histogram], AggregationTemporality.DELTA))
        metrics = Metrics(MeterProvider([reader], resource, shutdown_on_exit=False).get_meter(names.SCOPE, __version__))
        for span in spans:
            _record_operation(metrics, span)
            _record_spending(metrics, span)
        if data := reader.get_metrics_data():
            yield data


def _labels(span: StoredSpan, *wanted: str) -> dict[str, Any]:
    return {name: span.attributes[name] for name in wanted if name in span.attributes}


def _record_operation(metrics: Metrics, span: StoredSpan) -> None:
    """Records how long the span's work took, and what failed in it."""
    labels = partial(_labels, span)
    get = span.attributes.get
    seconds = (span.end - span.start) / 1e9
    operation = get(names.OPERATION)
    if operation == "chat":
        metrics.chat.record(seconds, labels(*_OF_MODEL, names.ERROR_TYPE))
        metrics.cache_used(
            labels(names.AGENT_NAME, names.REQUEST_MODEL),
            miss_reason=get(names.CACHE_MISS_REASON),
            miss_cost_usd=get(names.CACHE_MISS_COST),
        )
    elif operation == "invoke_agent":
        metrics.agent.record(seconds, labels(names.AGENT_NAME, names.ERROR_TYPE))
    elif operation == "execute_tool":
        tool = labels(names.AGENT_NAME, names.TOOL_NAME, names.ERROR_TYPE)
        if get(names.ERROR_TYPE) == "unknown_tool":  # The model made the name up, and each would be a new series.
            tool[names.TOOL_NAME] = OTHER
        metrics.tool_ended(seconds, tool, is_error=get(names.TOOL_OUTCOME) == "error")
    elif get(names.HOOK_EVENT):
        metrics.hook.record(seconds, labels(names.HOOK_EVENT, names.HOOK_CALLBACK, names.HOOK_OUTCOME))
        metrics.guard_seen(get(names.HOOK_EVENT, ""), get(names.HOOK_CALLBACK, ""))
        if span.failed:
            metrics.count_guard_failure(
                labels(names.HOOK_EVENT, names.HOOK_CALLBACK),
                error_type=get(names.ERROR_TYPE),
                failed_open=bool(get(names.HOOK_FAILED_OPEN)),
            )

    for server in get(names.FAILED_SERVERS, ()):
        metrics.mcp_server_failed(server)
    if span.is_turn:
        _count_broken_guards(metrics, span)


def _record_spending(metrics: Metrics, span: StoredSpan) -> None:
    """Counts tokens and cost. A turn adds only its other cost to the spending, since its chats have the rest."""
    labels = partial(_labels, span)
    get = span.attributes.get
    if span.is_turn:
        metrics.count_spending(Charge(Usage(), get(names.OTHER_COST)), labels(names.AGENT_NAME))
    else:
        usage = Usage(
            input_tokens=get(names.INPUT_TOKENS),
            output_tokens=get(names.OUTPUT_TOKENS),
            cache_read_input_tokens=get(names.CACHE_READ_TOKENS),
            cache_write_input_tokens=get(names.CACHE_WRITE_TOKENS),
        )
        cost = get(names.CHAT_COST, get(names.COMPACT_COST))
        metrics.count_tokens(usage, labels(*_OF_MODEL))
        metrics.count_spending(Charge(usage, cost), labels(names.AGENT_NAME, names.REQUEST_MODEL))
    for charge in json.loads(get(names.TURN_CHARGES, "[]")):
        if charge["cost_usd"] is not None:
            metrics.cost.add(
                charge["cost_usd"], labels(names.AGENT_NAME) | {names.REQUEST_MODEL: charge["model"] or ""}
            )


def _count_broken_guards(metrics: Metrics, turn: StoredSpan) -> None:
    for guard in map(BrokenGuard.from_text, turn.attributes.get(names.BROKEN_GUARDS, ())):
        labels = {names.HOOK_EVENT: guard.event, names.HOOK_CALLBACK: guard.name}
        metrics.count_guard_failure(labels, error_type=guard.flaw, failed_open=guard.is_open)
