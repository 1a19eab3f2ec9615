import dataclasses
import json
import re

import anyio
import pytest
from claude_agent_sdk import ClaudeSDKClient, Transport
from claude_agent_sdk._internal.query import Query
from claude_agent_sdk._internal.transport.subprocess_cli import SubprocessCLITransport
from opentelemetry.trace import INVALID_SPAN_CONTEXT

import hookspan
from hookspan.testing import Reply, ScriptedModel, Thinking
from support import agent, ask, audit, bash, hooks, until, verdict

pytestmark = pytest.mark.anyio

ONE_CALL = ["invoke_agent claude", "  chat", "  execute_tool Bash", "    hook PreToolUse audit", "  chat"]


async def guard(payload, call_id, context):
    return verdict("deny", "No.") if "rm" in payload["tool_input"].get("command", "") else {}


def steady(value):
    """`value` as text, without what differs between any two runs."""
    text = json.dumps(value, default=str)
    return re.sub(
        r"[0-9a-f]{8}-[0-9a-f-]{27}|\ba[0-9a-f]{16}\b|[0-9a-f]{64}|duration_ms: \d+|cch=\w+|127.0.0.1:\d+", "ID", text
    )


async def test_traced_and_untraced_runs_give_the_same_messages_and_model_requests(stage, monkeypatch):
    monkeypatch.setattr("hookspan.sdk.pace._SHARE", -1)  # Every frame waits, as on a busy loop.
    script = {"go!": [Reply(Thinking("Hm."), bash("echo hi")), bash("rm x"), agent("look"), "Done."], "look": ["Seen."]}
    runs = []
    for make in ClaudeSDKClient, lambda options: hookspan.TracedClient(options, tracer_provider=stage.provider):
        with ScriptedModel(script) as model:
            options = stage.options(env={"ANTHROPIC_BASE_URL": model.url}, hooks=hooks(PreToolUse=guard))
            async with make(options) as client:
                await client.query("go!")
                await until(lambda: len(model.served) == 5)  # The agent goes on while nobody reads.
                messages = [dataclasses.asdict(message) async for message in client.receive_response()]
        said = [(message.get("subtype"), message.get("content"), message.get("result")) for message in messages]
        runs.append((steady(said), steady(model.requests)))
    assert runs[0] == runs[1]
    assert len(stage.all("chat")) == 5


class Broken:
    """A provider, its tracer and its spans in one, with one method that raises."""

    def __init__(self, method):
        setattr(self, method, lambda *args, **kwargs: 1 / 0)

    def __getattr__(self, name):
        return lambda *args, **kwargs: INVALID_SPAN_CONTEXT if name == "get_span_context" else self


@pytest.mark.logs
@pytest.mark.parametrize("method", ["get_tracer", "start_span", "set_attributes", "end"])
async def test_a_provider_that_raises_harms_nothing_and_is_logged_once(stage, caplog, method):
    provider = Broken(method)
    steps = bash("touch kept"), bash("rm kept"), "Done."
    result = await stage.play(*steps, keywords={"tracer_provider": provider}, hooks=hooks(PreToolUse=guard))
    assert (result.result, (stage.workspace / "kept").exists()) == ("Done.", True)
    assert len([record for record in caplog.records if record.name == "hookspan"]) == 1


@pytest.mark.logs
async def test_a_missing_sdk_private_warns_once_and_runs_untraced(stage, caplog, monkeypatch):
    monkeypatch.delattr(Query, "_handle_sdk_mcp_request")
    assert [(await stage.play("Hello.")).result for _ in range(2)] == ["Hello.", "Hello."]
    assert stage.spans == []
    (warning,) = [record.message for record in caplog.records if record.name == "hookspan"]
    assert "no Query._handle_sdk_mcp_request" in warning


class Forwarding(Transport):
    def __init__(self, options):
        self.inner = SubprocessCLITransport(prompt="", options=options)

    async def connect(self):
        await self.inner.connect()

    async def write(self, data):
        await self.inner.write(data)

    async def read_messages(self):
        async for message in self.inner.read_messages():
            yield message

    async def close(self):
        await self.inner.close()

    def is_ready(self):
        return self.inner.is_ready()

    async def end_input(self):
        await self.inner.end_input()


async def test_a_custom_transport_is_traced_and_left_as_it_was(stage):
    stage.model.script["go!"] = [bash("echo hi")]
    options = stage.options(hooks=hooks(PreToolUse=audit))
    transport = Forwarding(options)
    async with hookspan.TracedClient(options, transport, tracer_provider=stage.provider) as client:
        await ask(client)
    assert stage.tree() == ONE_CALL
    stage.assert_chats_match_what_was_served()
    assert list(vars(transport)) == ["inner"]


def test_trio_works(stage, monkeypatch):
    monkeypatch.setattr("hookspan.sdk.pace._SHARE", -1)
    anyio.run(lambda: stage.play(bash("echo hi"), hooks=hooks(PreToolUse=audit)), backend="trio")
    assert stage.tree() == ONE_CALL
    stage.assert_chats_match_what_was_served()
