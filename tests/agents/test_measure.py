"""The metrics that a flush reads off the spans that it has delivered."""

from opentelemetry.exporter.otlp.proto.common.metrics_encoder import encode_metrics

from collector import attributes
from hookspan import _names as names
from hookspan.hooks.delivery.backlog import Outgoing
from hookspan.hooks.delivery.span_metrics import metrics_of
from hookspan.store.spans import StoredSpan


def measured(*spans):
    """Reads a counter of one batch, by a label. Each span is given as its attributes."""
    stored = [
        StoredSpan("1" * 32, "2" * 16, None, "span", 1, 2, failed=names.ERROR_TYPE in each, attributes=each)
        for each in spans
    ]
    (data,) = metrics_of([Outgoing(span, {}) for span in stored])
    (scope,) = encode_metrics(data).resource_metrics[0].scope_metrics

    def by(name, label):
        (metric,) = [metric for metric in scope.metrics if metric.name == name]
        return {attributes(point).get(label): point.as_int or point.as_double for point in metric.sum.data_points}

    return by


def test_failures_are_counted_at_once_and_what_is_healthy_gets_a_zero():
    hook = {names.HOOK_EVENT: "PreToolUse"}
    call = {names.OPERATION: "execute_tool"}
    by = measured(
        hook | {names.HOOK_CALLBACK: "healthy"},
        hook | {names.HOOK_CALLBACK: "open", names.ERROR_TYPE: "exit_code", names.HOOK_FAILED_OPEN: True},
        hook | {names.HOOK_CALLBACK: "closed", names.ERROR_TYPE: "timeout"},
        call | {names.TOOL_NAME: "Bash", names.TOOL_OUTCOME: "error", names.ERROR_TYPE: "exit_code"},
        call | {names.TOOL_NAME: "Write", names.TOOL_OUTCOME: "denied", names.ERROR_TYPE: "denied"},
    )
    assert by("hookspan.guard.failed_open", names.HOOK_CALLBACK) == {"healthy": 0, "open": 1, "closed": 0}
    assert by("hookspan.guard.failures", names.ERROR_TYPE).items() >= {"exit_code": 1, "timeout": 1}.items()
    assert by("hookspan.tool.failures", names.TOOL_NAME) == {"Bash": 1, "Write": 0}


def test_spending_is_counted_once_under_the_agent_that_spent_it():
    cache = {names.CACHE_READ_TOKENS: 7, names.CACHE_WRITE_TOKENS: 3}
    by = measured(
        {names.OPERATION: "chat", names.AGENT_NAME: "explorer", names.CHAT_COST: 2.0, **cache},
        {names.OPERATION: "invoke_agent", names.AGENT_NAME: "explorer", names.AGENT_COST: 2.0},
        {names.AGENT_NAME: "claude", names.TURN_ORIGIN: "user", names.COST: 2.5, names.OTHER_COST: 0.5, **cache},
    )
    assert by("hookspan.agent.cost", names.AGENT_NAME) == {"explorer": 2.0, "claude": 0.5}
    assert by("hookspan.cache.tokens", "hookspan.cache.operation") == {"read": 7, "write": 3}
