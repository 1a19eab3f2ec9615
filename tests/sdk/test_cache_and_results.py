"""Cache misses on the real binary, and the calls that are held back for the size of their results."""

import anyio
import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from agents.runners import Claude
from hookspan import Policy
from hookspan.store.spans import SpanStore
from hookspan.testing import Reply
from hookspan.tracker import held
from support import answer, ask, bash, cli, since_0_2_205, until

pytestmark = pytest.mark.anyio
RESULT_TOKENS = "hookspan.tool.result_tokens"


def reply(*blocks, read=0, written=0, **more):
    usage = {"input_tokens": 3, "output_tokens": 50, "cache_read_input_tokens": read}
    return Reply(*blocks, usage=usage | {"cache_creation_input_tokens": written}, **more)


def reasons(spans):
    return [span.attributes.get("hookspan.cache.miss_reason") for span in spans if span.name.startswith("chat")]


@since_0_2_205("does not log its requests")
async def test_a_resumed_client_names_what_changed(stage):
    stage.model.script["go!"] = [reply("Done.", written=30_000)]
    session = None
    fresh = {"system-prompt-snapshot": "off"}  # Else a session keeps the system prompt that it began with.
    for prompt, banned in ("Be brief.", []), ("Be brief.", ["Edit"]), ("Be kind.", ["Edit"]):
        async with stage.client(
            system_prompt=prompt, disallowed_tools=banned, resume=session, extra_args=fresh
        ) as client:
            session = (await ask(client)).session_id
    first, second, third = stage.model.requests
    assert first["tools"] != second["tools"] == third["tools"]
    assert "Be kind." in str(third["system"])
    assert reasons(stage.spans) == [None, "tools_changed", "system_changed"]


@since_0_2_205("does not log its requests")
def test_the_hooks_and_an_import_go_on_from_an_earlier_process(stage, monkeypatch, tmp_path):
    stage.model.script["go!"] = [reply(bash("cat nowhere"), written=30_000), reply("Done.", read=30_000, written=90)]
    runner = Claude(stage.model, stage.box)
    runner.hookspan("setup-hooks", "--agent", "claude")
    runner.run("go!")
    runner.hookspan("flush")
    runner.run("go!", "--disallowedTools", "Edit", "--continue")
    live = runner.spans()
    monkeypatch.setenv("HOOKSPAN_HOME", str(tmp_path / "imported"))
    assert cli("import", stage.box.home / ".claude" / "projects").exit_code == 0
    for spans in live, list(SpanStore().spans("1 ORDER BY start")):
        assert reasons(spans) == [None, None, "tools_changed", None]
        calls = [span.attributes for span in spans if span.name.startswith("execute_tool")]
        assert [(call[RESULT_TOKENS], call.get("hookspan.tool.repeats")) for call in calls] == [(40, None), (40, 2)]


@pytest.mark.parametrize("policy", [Policy(content=False), Policy(private_tools=["Bash"])])
async def test_sizes_and_repeats_need_no_content(stage, policy):
    await stage.play(
        reply(bash("cat a"), written=5000),
        reply(bash("cat b"), read=5000, written=150),
        reply(bash("cat a"), read=5150, written=250),
        reply("Done.", read=5400, written=350),
        keywords={"policy": policy},
    )
    calls = [span.attributes for span in stage.all("execute_tool")]
    assert [call[RESULT_TOKENS] for call in calls] == [100, 200, 300]
    assert [call.get("hookspan.tool.repeats") for call in calls] == [None, None, 2]


async def test_the_cost_of_misses_is_zero_before_the_first(stage):
    def cost_by_reason():
        (scope,) = reader.get_metrics_data().resource_metrics[0].scope_metrics
        (metric,) = [metric for metric in scope.metrics if metric.name == "hookspan.cache.miss_cost"]
        return {point.attributes["hookspan.cache.miss_reason"]: point.value for point in metric.data.data_points}

    reader = InMemoryMetricReader()
    stage.model.script["go!"] = [reply("Done.", written=30_000)]
    async with stage.client({"meter_provider": MeterProvider([reader])}) as client:
        await ask(client)
        await until(lambda: stage.all("chat"))
        before = cost_by_reason()
        await ask(client)
    assert before["unknown"] == before["expired"] == 0
    cost = stage.all("chat")[1].attributes["hookspan.cache.miss_cost.usd"]
    assert cost > 0
    assert cost_by_reason() == before | {"unknown": cost}


async def test_a_call_is_out_when_the_app_gets_its_turns_result(stage):
    stage.model.script["go!"] = [reply(bash("true"), written=5000), reply("Done.", read=5000, written=150)]
    async with stage.client() as client:
        await ask(client)
        assert stage.one("execute_tool").attributes[RESULT_TOKENS] == 100


async def hold_a_call(stage, client):
    """Returns once the model is slow to answer a call's result."""
    stage.model.script["go!"] = [bash("true"), Reply("Done.", delay=60)]
    await client.query("go!")
    with anyio.fail_after(60):
        async for message in client.receive_messages():
            if type(message).__name__ == "UserMessage":
                break
    await until(lambda: len(stage.model.requests) == 2)


@pytest.mark.parametrize("method", ["force_flush", "shutdown"])
async def test_an_apps_own_provider_releases_a_held_call(stage, method):
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(stage.exporter))
    async with stage.client({"tracer_provider": provider}) as client:
        await hold_a_call(stage, client)
        getattr(provider, method)()
        assert stage.one("execute_tool").attributes["hookspan.tool.outcome"] == "ok"
        await client.interrupt()
        await answer(client)
    if method == "force_flush":
        provider.shutdown()


async def test_a_held_call_goes_out_when_the_model_takes_too_long(stage, monkeypatch):
    monkeypatch.setattr(held, "PATIENCE", 1)
    async with stage.client() as client:
        await hold_a_call(stage, client)
        await until(lambda: stage.all("execute_tool"))
        assert RESULT_TOKENS not in stage.one("execute_tool").attributes
        await client.interrupt()
        await answer(client)
