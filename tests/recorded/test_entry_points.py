"""Each way to trace a client, and clients that end badly, on recorded frames."""

import itertools

import anyio
import pytest
from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient, HookMatcher, ResultMessage

import hookspan
from recorded.calling_back import CallingCli
from recorded.recording import Recording
from support import Traces

pytestmark = pytest.mark.anyio
CALLS = [*(f"call_{number}" for number in range(2, 9)), "srvtoolu_2"]  # The last is a web search.


@pytest.fixture
def cli_of(tmp_path_factory, monkeypatch):
    def cli_of(name):
        recording = Recording(name, tmp_path_factory.mktemp("run"))
        for variable, value in recording.env.items():
            monkeypatch.setenv(variable, value)
        return CallingCli(recording)

    return cli_of


def options_of(cli):
    return ClaudeAgentOptions(cwd=cli.recording.plan.workspace)


async def take_a_turn(client):
    async with client:
        await client.query("go!")
        return [message async for message in client.receive_response()][-1]


def call_ids(traces):
    return sorted(span.attributes["gen_ai.tool.call.id"] for span in traces.all("execute_tool"))


async def test_a_client_that_is_wrapped_twice_is_traced_once_with_both_sets_of_keywords(cli_of):
    cli, traces = cli_of("calls"), Traces()
    client = hookspan.wrap(ClaudeSDKClient(options_of(cli), cli), tracer_provider=traces.provider)

    await take_a_turn(hookspan.wrap(client, agent_name="clerk"))

    assert traces.one("invoke_agent").name == "invoke_agent clerk"
    assert call_ids(traces) == CALLS


async def test_only_a_client_that_is_not_connected_can_be_wrapped(cli_of):
    with pytest.raises(TypeError, match="not ClaudeAgentOptions"):
        hookspan.wrap(ClaudeAgentOptions())
    async with ClaudeSDKClient(transport=cli_of("calls")) as client:
        with pytest.raises(RuntimeError, match="already connected"):
            hookspan.wrap(client)


async def test_plain_clients_are_traced_between_instrument_and_uninstrument(cli_of):
    traces = Traces()
    hookspan.instrument(tracer_provider=traces.provider)
    try:
        await take_a_turn(ClaudeSDKClient(transport=cli_of("calls")))
    finally:
        hookspan.uninstrument()
    await take_a_turn(ClaudeSDKClient(transport=cli_of("calls")))

    assert call_ids(traces) == CALLS


async def test_query_gives_the_messages_and_their_trace(cli_of):
    cli, traces = cli_of("calls"), Traces()
    cli.after_the_turn = anyio.lowlevel.checkpoint  # It exits.

    replies = hookspan.query(prompt="go!", options=options_of(cli), transport=cli, tracer_provider=traces.provider)
    messages = [message async for message in replies]

    assert isinstance(messages[-1], ResultMessage)
    assert traces.one("invoke_agent").attributes["session.id"] == messages[-1].session_id
    assert call_ids(traces) == CALLS


async def test_what_the_cli_does_while_its_client_closes_is_read_from_its_transcript(cli_of, monkeypatch):
    cli, traces = cli_of("calls"), Traces()
    clock = itertools.count(cli.recording.began)  # Lines from before a client connected are not its own.
    monkeypatch.setattr("time.time_ns", clock.__next__)
    has_stalled = anyio.Event()

    async def stall(payload, call_id, context):
        has_stalled.set()
        await anyio.sleep_forever()

    options = ClaudeAgentOptions(hooks={"PreToolUse": [HookMatcher("Write", [stall])]})
    async with hookspan.TracedClient(options, cli, tracer_provider=traces.provider) as client:
        await client.query("go!")
        await has_stalled.wait()
        cli.recording.write_files_until(cli.recording.ended)

    assert call_ids(traces) == CALLS
    assert traces.one("execute_tool Write").attributes["hookspan.tool.outcome"] == "ok"


@pytest.mark.parametrize("name", ["nested-subagents", "fork-and-workflow", "continued-subagent", "skills", "mcp-tools"])
async def test_each_callback_has_one_span_and_a_calls_callbacks_are_under_it(cli_of, name):
    heard = []

    async def observer(payload, call_id, context):
        heard.append((payload["hook_event_name"], payload.get("tool_use_id")))
        return {}

    events = "UserPromptSubmit", "PreToolUse", "PostToolUse", "SubagentStart", "SubagentStop", "Stop"
    traces = await cli_of(name).play(hooks={event: [HookMatcher(hooks=[observer])] for event in events})

    calls = {span.context.span_id: span.attributes["gen_ai.tool.call.id"] for span in traces.all("execute_tool")}
    spans = [span for span in traces.all("hook") if span.attributes.get("hookspan.hook.callback") == "observer"]
    assert [span.attributes["hookspan.hook.event"] for span in spans] == [event for event, _ in heard]
    for span, (_, call_id) in zip(spans, heard, strict=True):
        if call_id:
            assert calls[span.parent.span_id] == call_id
