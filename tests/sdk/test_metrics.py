import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF, ALWAYS_ON

import hookspan
from hookspan.testing import Reply, ToolCall
from support import Traces, ask, audit, bash, counts, hooks

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("sampler", [ALWAYS_ON, ALWAYS_OFF], ids=["sampled", "not sampled"])
async def test_metrics_are_the_same_under_sampling_and_hold_no_ids(stage, sampler):
    async def odd(payload, call_id, context):
        return {"novel": 1}

    reader = InMemoryMetricReader()
    keywords = {"tracer_provider": Traces(sampler=sampler).provider, "meter_provider": MeterProvider([reader])}
    stage.model.script["go!"] = [Reply(bash("sleep 1"), ToolCall("MadeUp"))]
    async with stage.client(keywords | {"attributes": {"tenant": "acme"}}, hooks=hooks(PostToolUse=odd)) as client:
        with hookspan.context(user_id="u1"):
            result = await ask(client)
    (scope,) = reader.get_metrics_data().resource_metrics[0].scope_metrics
    points = {metric.name: list(metric.data.data_points) for metric in scope.metrics}
    tokens = {point.attributes["gen_ai.token.type"]: point.sum for point in points["gen_ai.client.token.usage"]}
    assert tokens == {kind: sum(counts(s)[n] for s in stage.model.served) for n, kind in enumerate(["input", "output"])}
    assert [point.value for point in points["hookspan.cost"]] == [pytest.approx(result.total_cost_usd)]
    assert [point.count for point in points["gen_ai.client.operation.duration"]] == [2]
    assert [point.count for point in points["gen_ai.invoke_agent.duration"]] == [1]
    assert [point.value for point in points["hookspan.hook.unreviewed_fields"]] == [1]
    tools = {point.attributes["gen_ai.tool.name"]: point.sum for point in points["gen_ai.execute_tool.duration"]}
    (hook,) = points["hookspan.hook.duration"]
    assert tools.keys() == {"Bash", "_OTHER"}
    assert hook.sum < 1 <= tools["Bash"]
    assert hook.attributes == {
        "hookspan.hook.event": "PostToolUse",
        "hookspan.hook.callback": "odd",
        "hookspan.hook.outcome": "ok",
    }
    labels = {name for series in points.values() for point in series for name in point.attributes}
    assert not {name for name in labels if name.endswith(".id") or name == "tenant"}


@pytest.mark.logs
async def test_failed_guards_are_counted_by_name(stage):
    async def flat(payload, call_id, context):
        return {"permissionDecision": "deny"}

    reader = InMemoryMetricReader()
    keywords = {"meter_provider": MeterProvider([reader])}
    await stage.play(bash("true"), bash("true"), keywords=keywords, hooks=hooks(PreToolUse=[flat, audit]))
    (scope,) = reader.get_metrics_data().resource_metrics[0].scope_metrics
    ((point,),) = [metric.data.data_points for metric in scope.metrics if metric.name == "hookspan.guard.failures"]
    assert (point.value, point.attributes["hookspan.hook.callback"]) == (2, "flat")
