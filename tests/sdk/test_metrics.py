from collections import Counter, defaultdict
from functools import partial

import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF, ALWAYS_ON

import hookspan
from hookspan import events
from hookspan.sdk.keywords import Settings
from hookspan.testing import Reply, ToolCall
from hookspan.tracker import labels as app_labels
from support import Traces, agent, ask, audit, bash, counts, hooks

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
    (points,) = [metric.data.data_points for metric in scope.metrics if metric.name == "hookspan.guard.failures"]
    (point,) = [point for point in points if point.value]
    assert (point.value, point.attributes["hookspan.hook.callback"]) == (2, "flat")


class Meters:
    """An application's own provider, which is read as Prometheus would."""

    def __init__(self):
        self.reader = InMemoryMetricReader()
        self.keywords = {"meter_provider": MeterProvider([self.reader], shutdown_on_exit=False)}
        self.points = {}
        self._samples = defaultdict(list)

    def scrape(self):
        (scope,) = self.reader.get_metrics_data().resource_metrics[0].scope_metrics
        self.points = {metric.name: list(metric.data.data_points) for metric in scope.metrics}
        for name, points in self.points.items():
            for point in points:
                self._samples[name, frozenset(point.attributes.items())].append(getattr(point, "value", None))

    def increase(self, metric):
        return sum(values[-1] - values[0] for (name, _), values in self._samples.items() if name == metric)

    def sum_by(self, metric, label):
        sums = Counter()
        for point in self.points[metric]:
            sums[point.attributes.get(label)] += point.value
        return dict(+sums)


@pytest.fixture
def meters(monkeypatch):
    monkeypatch.setattr(app_labels, "_values", defaultdict(set))
    return Meters()


class PolicyServerDown(Exception):
    pass


@pytest.mark.logs
@pytest.mark.parametrize(
    ("error", "tenant", "scrapes"),
    [(ValueError, None, 1), (PolicyServerDown, None, 2), (ValueError, "new", 2)],
    ids=["foreseen", "an unknown class", "a new tenant"],
)
async def test_the_first_failure_is_an_increase_of_its_own_series(stage, meters, error, tenant, scrapes):
    async def guard(payload, call_id, context):
        raise error

    stage.model.script["go!"] = [bash("exit 3")]
    async with stage.client(
        meters.keywords | {"metric_attributes": ["tenant"]}, hooks=hooks(PreToolUse=guard)
    ) as client:
        meters.scrape()
        with hookspan.context(attributes={"tenant": tenant} if tenant else {}):
            await ask(client)
    for _ in range(scrapes):
        meters.scrape()
    assert meters.increase("hookspan.guard.failures") == meters.increase("hookspan.guard.failed_open") == 1
    assert meters.sum_by("hookspan.guard.failures", "error.type") == {error.__name__: 1}
    assert meters.sum_by("hookspan.guard.failures", "tenant") == {tenant: 1}
    meters.scrape()
    assert (meters.increase("hookspan.guard.failures"), meters.increase("hookspan.tool.failures")) == (1, 1)


async def test_a_subagents_cost_and_the_cache_have_metrics_of_their_own(stage, meters):
    stage.model.script["look"] = [bash("true")]
    result = await stage.play(agent("look"), keywords=meters.keywords)
    meters.scrape()
    subagents_cost = stage.one("invoke_agent general-purpose").attributes["hookspan.agent.cost.usd"]
    assert meters.sum_by("hookspan.cost", "gen_ai.agent.name") == pytest.approx({"claude": result.total_cost_usd})
    assert meters.sum_by("hookspan.agent.cost", "gen_ai.agent.name") == pytest.approx(
        {"claude": result.total_cost_usd - subagents_cost, "general-purpose": subagents_cost}
    )
    served = [counts(each) for each in stage.model.served]
    assert meters.sum_by("hookspan.cache.tokens", "hookspan.cache.operation") == {
        "read": sum(read for _, _, read, _ in served),
        "write": sum(written for _, _, _, written in served),
    }


async def test_the_buckets_keep_their_released_boundaries_and_reach_an_hour(stage, meters):
    await stage.play(bash("true"), keywords=meters.keywords, hooks=hooks(PreToolUse=audit))
    meters.scrape()
    released = {
        "gen_ai.client.operation.duration": [0.01 * 2**n for n in range(14)],
        "gen_ai.execute_tool.duration": [0.01 * 2**n for n in range(14)],
        "gen_ai.invoke_agent.duration": [0.1 * 2**n for n in range(16)],
        "hookspan.hook.duration": [0.00025 * 4**n for n in range(10)],
    }
    for name, boundaries in released.items():
        now = list(meters.points[name][0].explicit_bounds)
        assert now[: len(boundaries)] == boundaries
        assert now[-1] >= 3600


async def test_the_chosen_attributes_are_on_every_metric_and_pass_the_gate(stage, meters):
    attributes = {"tenant": "acme", "api_key": "hunter2-hunter2", "plans": ["a", "b"], "other": "x"}
    keywords = {"attributes": attributes, "metric_attributes": ["tenant", "api_key", "plans", "user.id", "absent"]}
    stage.model.script["look"] = [bash("exit 1")]
    with hookspan.context(user_id="ann", attributes={"tenant": "inner"}):
        await stage.play(agent("look"), keywords=meters.keywords | keywords, hooks=hooks(PreToolUse=audit))
    meters.scrape()
    masked = stage.turns[0].attributes["api_key"]
    expected = {"tenant": "inner", "api_key": masked, "plans": "a,b", "user.id": "ann"}
    assert "hunter2" not in masked
    for name, points in meters.points.items():
        for point in points:
            theirs = {k: v for k, v in point.attributes.items() if not k.startswith(("gen_ai.", "hookspan.", "error."))}
            assert theirs == expected, name


@pytest.mark.logs
def test_the_cap_on_an_attributes_values_holds_across_clients(meters, caplog):
    for tenant in [*range(103), 0]:
        keywords = meters.keywords | {"attributes": {"tenant": f"t{tenant}"}, "metric_attributes": ["tenant"]}
        tracker = Settings.of(keywords).open_connection(None).tracker
        tracker.handle(events.TurnStarted(id="turn", at=1))
        tracker.handle(events.TurnEnded(id="turn", at=2))
    meters.scrape()
    turns = {point.attributes["tenant"]: point.count for point in meters.points["gen_ai.invoke_agent.duration"]}
    assert turns == {f"t{n}": 1 for n in range(100)} | {"t0": 2, "_OTHER": 3}
    (warning,) = caplog.messages
    assert "'tenant' has had 100 values" in warning


@pytest.mark.parametrize(
    ("wanted", "error", "words"),
    [
        ("tenant", TypeError, "a list of names, not str"),
        ([3], TypeError, "names of attributes, not 3"),
        ([""], TypeError, "names of attributes"),
        (["error.type"], ValueError, "already have the label 'error.type'"),
        (["gen_ai_agent_name"], ValueError, "already have the label 'gen_ai.agent.name'"),
        (["le"], ValueError, "already have the label 'le'"),
        (["app.team", "app_team"], ValueError, "already have the label 'app.team'"),
    ],
)
def test_wrong_metric_attributes_are_refused_at_once(wanted, error, words):
    for entry in hookspan.TracedClient, hookspan.instrument, partial(hookspan.query, prompt="hi"):
        with pytest.raises(error, match=words):
            entry(metric_attributes=wanted)
