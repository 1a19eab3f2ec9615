"""What goes wrong around an agent shows in its trace: its start, its servers, its store and its own tools."""

import json
import uuid

import anyio
import claude_agent_sdk
import pytest
from claude_agent_sdk import ClaudeSDKClient, InMemorySessionStore, create_sdk_mcp_server, tool
from claude_agent_sdk._internal.query import Query
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader

import hookspan
from hookspan.export.local import stored
from hookspan.store.spans import SpanStore
from hookspan.testing import Sandbox, ScriptedModel, ToolCall
from support import OLD, Stage, ask, cli, failed

pytestmark = pytest.mark.anyio

STORE_EVENT = "hookspan.session_store.error"


class Meters:
    def __init__(self):
        self.reader = InMemoryMetricReader()
        self.keywords = {"meter_provider": MeterProvider([self.reader], shutdown_on_exit=False)}

    def points(self, name):
        (resource,) = self.reader.get_metrics_data().resource_metrics
        metrics = [metric for scope in resource.scope_metrics for metric in scope.metrics if metric.name == name]
        return [point for metric in metrics for point in metric.data.data_points]

    def total(self, name):
        return sum(point.value for point in self.points(name))


class UnreadableStore(InMemorySessionStore):
    async def load(self, key):
        raise ConnectionError("The database is away.")


class FullStore(InMemorySessionStore):
    async def append(self, key, entries):
        raise OSError("The database is full.")


async def through_client(options, keywords):
    async with hookspan.TracedClient(options, **keywords) as client:
        await ask(client)


async def through_wrap(options, keywords):
    async with hookspan.wrap(ClaudeSDKClient(options), **keywords) as client:
        await ask(client)


async def through_query(options, keywords):
    async for _ in hookspan.query(prompt="go!", options=options, **keywords):
        pass


async def through_instrumented_client(options, keywords):
    hookspan.instrument(**keywords)
    async with ClaudeSDKClient(options) as client:
        await ask(client)


async def through_instrumented_query(options, keywords):
    hookspan.instrument(**keywords)
    async for _ in claude_agent_sdk.query(prompt="go!", options=options):
        pass


async def through_both(options, keywords):
    hookspan.instrument(**keywords)
    await through_client(options, {})


WAYS = [through_client, through_wrap, through_query, through_instrumented_client, through_instrumented_query]
CAUSES = {
    "no CLI": ({"cli_path": "/srv/acme-private/bin/claude"}, "not found"),
    "no folder": ({"cwd": "/srv/acme-private/work"}, "does not exist"),
    "unreadable store": ({"session_store": UnreadableStore(), "resume": str(uuid.uuid4())}, "database is away"),
    "options that clash": ({"session_store": FullStore(), "enable_file_checkpointing": True}, "checkpointing"),
    "bad flag": ({"extra_args": {"no-such-flag": None}}, "exit code"),
    "unknown session": ({"resume": str(uuid.uuid4())}, "No conversation found"),
}


@pytest.fixture(autouse=True)
def uninstrumented():
    before = ClaudeSDKClient.connect
    yield
    hookspan.uninstrument()
    assert ClaudeSDKClient.connect is before


@pytest.fixture
def empty_stage():
    """For what fails before any program is started."""
    with ScriptedModel() as model, Sandbox(model) as box:
        yield Stage(model, box)


@pytest.mark.parametrize("cause", ["unreadable store", "options that clash"])
@pytest.mark.parametrize("way", [*WAYS, through_both])
async def test_a_client_that_fails_before_the_cli_gives_one_failed_span(empty_stage, way, cause):
    await assert_one_failed_span(empty_stage, way, cause)


@pytest.mark.parametrize("cause", ["no CLI", "no folder", "bad flag", "unknown session"])
@pytest.mark.parametrize("way", [*WAYS, through_both])
async def test_a_cli_that_does_not_start_gives_one_failed_span(stage, way, cause):
    await assert_one_failed_span(stage, way, cause)


async def assert_one_failed_span(stage, way, cause):
    options, words = CAUSES[cause]
    meters = Meters()
    with stage.app.start_as_current_span("request"), pytest.raises(Exception) as raised:
        await way(stage.options(**options), {"tracer_provider": stage.provider, **meters.keywords})
    assert stage.tree() == ["request", f"  connect !{raised.type.__name__}"]
    span = stage.one("connect")
    assert words in span.status.description
    assert "acme-private" not in span.to_json()
    assert meters.total("hookspan.connect.failures") == 1


@pytest.fixture
def silent(tmp_path):
    """A CLI that never answers."""
    silent = tmp_path / "claude"
    silent.write_text('#!/bin/sh\n[ "$1" = -v ] || cat > /dev/null\n')
    silent.chmod(0o755)
    return silent


@pytest.mark.parametrize("way", WAYS)
async def test_a_cli_that_never_answers_shows_when_the_sdk_gives_up(stage, silent, way, monkeypatch):
    initialize = Query.initialize

    async def impatient(query):
        query._initialize_timeout = 0.1  # The SDK takes no setting below a minute.
        return await initialize(query)

    monkeypatch.setattr(Query, "initialize", impatient)
    with pytest.raises(Exception, match="timeout: initialize"):
        await way(stage.options(cli_path=silent), {"tracer_provider": stage.provider})
    assert stage.tree() == ["connect !Exception"]


async def test_a_cli_that_never_answers_shows_when_the_app_gives_up(stage, silent):
    with pytest.raises(TimeoutError), anyio.fail_after(0.5):
        await stage.client(cli_path=silent).connect()
    assert stage.tree() == ["connect !cancelled"]


async def test_options_of_the_wrong_type_still_give_the_span(empty_stage):
    with pytest.raises(Exception) as raised:
        await empty_stage.client(add_dirs=5, **CAUSES["options that clash"][0]).connect()
    assert empty_stage.tree() == [f"connect !{raised.type.__name__}"]


async def test_a_failed_connect_is_listed_and_shown(stage):
    with stage.app.start_as_current_span("request"), pytest.raises(claude_agent_sdk.CLINotFoundError):
        await stage.client(**CAUSES["no CLI"][0]).connect()
    with pytest.raises(OSError, match="library"), stage.app.start_as_current_span("connect"):
        raise OSError("That of a database library.")
    SpanStore().add([stored(span) for span in stage.spans])
    (listed,) = json.loads(cli("traces", "--failed", "--json").stdout)
    assert (listed["failed"], listed["errors"]) == (True, 1)
    assert "CLINotFoundError" in cli("show").stdout


@pytest.mark.parametrize("way", WAYS)
async def test_a_client_that_connects_has_no_extra_span(stage, way):
    await way(stage.options(), {"tracer_provider": stage.provider})
    assert stage.tree() == ["invoke_agent claude", "  chat"]
    assert 0 < stage.turns[0].attributes["hookspan.connect.duration"] < 60


@pytest.mark.logs
async def test_each_turn_names_a_dead_server_and_only_the_first_has_the_time_to_connect(stage, caplog):
    meters = Meters()
    servers = {"db": {"command": "/no/such/server"}, "shop": create_sdk_mcp_server("shop", tools=[pay])}
    async with stage.client(meters.keywords, mcp_servers=servers) as client:
        await ask(client)
        await ask(client)
    assert [turn.attributes["hookspan.mcp.failed_servers"] for turn in stage.turns] == [("db",), ("db",)]
    assert ["hookspan.connect.duration" in turn.attributes for turn in stage.turns] == [True, False]
    counts = {
        point.attributes.get("hookspan.mcp.server"): point.value for point in meters.points("hookspan.mcp.failures")
    }
    assert (counts["db"], counts["shop"]) == (2, 0)
    assert caplog.text.count("The MCP server 'db' did not start") == 1


@pytest.mark.logs
@pytest.mark.parametrize("way", [through_client, through_query])
async def test_each_failed_write_to_the_session_store_is_an_event(stage, way, caplog):
    class Counting(FullStore):
        batches = []  # noqa: RUF012

        async def append(self, key, entries):
            if entries not in self.batches:  # The SDK tries each several times.
                self.batches.append(entries)
            await super().append(key, entries)

    meters = Meters()
    await way(stage.options(session_store=Counting()), {"tracer_provider": stage.provider, **meters.keywords})
    (turn,) = stage.turns
    carriers = [turn, *stage.all("session_store")]
    events = [event for span in carriers for event in span.events if event.name == STORE_EVENT]
    assert len(events) == len(Counting.batches) == meters.total("hookspan.session_store.failures") > 0
    assert {event.attributes["exception.message"] for event in events} == {"The database is full."}
    assert all(stage.parent(late) is turn for late in carriers[1:])
    assert turn.events or OLD  # 0.1.x writes a turn's lines only after its result.
    assert not failed(turn)
    assert caplog.text.count("A write to the session store failed") == 1


@tool("pay", "Pays.", {"bank": str})
async def pay(arguments):
    await anyio.sleep(0.01)
    if arguments["bank"] == "closed":
        raise ConnectionError("The bank is closed.")
    if arguments["bank"] == "lost":
        raise LookupError("No such bank.") from KeyError("lost")
    return {"content": [{"type": "text", "text": "Declined."}], "is_error": True}


@pytest.mark.parametrize("private", [False, True])
async def test_an_in_process_tool_keeps_its_exception(stage, private):
    server = create_sdk_mcp_server("shop", tools=[pay])
    before = dict(vars(server["instance"])), dict(vars(claude_agent_sdk))
    meters = Meters()
    policy = hookspan.Policy(private_tools=["mcp__shop__pay"] if private else [])
    calls = [ToolCall("mcp__shop__pay", {"bank": bank}, id=bank) for bank in ("closed", "lost", "declining")]
    options = {"mcp_servers": {"shop": server}, "allowed_tools": ["mcp__shop__pay"]}
    await stage.play(*calls, keywords={"policy": policy, **meters.keywords}, **options)

    types = [stage.call(call.id).attributes["error.type"] for call in calls]
    assert types == ["ConnectionError", "LookupError", "tool_error"]
    (event,) = stage.call("lost").events
    assert event.attributes["exception.type"] == "LookupError"
    if private:
        assert list(event.attributes) == ["exception.type"]
    else:
        assert event.attributes["exception.message"] == "No such bank."
        assert 'File "test_health.py"' in event.attributes["exception.stacktrace"]
        assert "Caused by KeyError" in event.attributes["exception.stacktrace"]
    timed = [point for point in meters.points("gen_ai.execute_tool.duration") if point.count]
    assert {point.attributes["error.type"] for point in timed} == {"tool_error"}
    assert vars(server["instance"]).keys() == before[0].keys()
    assert all(vars(claude_agent_sdk)[name] is value for name, value in before[1].items())
