import asyncio
import gc
import json
import os
import signal
import subprocess
import sys
from contextlib import aclosing

import anyio
import pytest
from claude_agent_sdk import AssistantMessage
from opentelemetry import trace

import hookspan
from support import answer, bash, hooks, until

pytestmark = pytest.mark.anyio

CUT_SHORT = ["request", "  invoke_agent claude !interrupted", "    chat", "    execute_tool Bash !interrupted"]


@pytest.fixture
def running(stage):
    """A turn whose command lasts; the file appears once it runs, and holds the CLI's process id."""
    stage.model.script["go!"] = [bash("echo $PPID > pid; mv pid running; sleep 15")]
    return stage.workspace / "running"


def outline(stage):
    # Whether the response has its final counts by then depends on the version.
    return [line.replace("chat !interrupted", "chat") for line in stage.tree()]


def traced_query(stage):
    return hookspan.query(prompt="go!", options=stage.options(), tracer_provider=stage.provider)


async def test_break_and_an_exception_end_each_span_once(stage, running):
    with stage.app.start_as_current_span("request", set_status_on_exception=False) as request:
        with pytest.raises(ZeroDivisionError):
            async with stage.client() as client:
                await client.query("go!")
                async for message in client.receive_response():
                    assert trace.get_current_span() is request
                    if isinstance(message, AssistantMessage):
                        break
                raise ZeroDivisionError
        assert trace.get_current_span() is request
    assert outline(stage) == CUT_SHORT


async def test_what_the_cli_does_while_it_is_being_closed_is_traced_too(stage):
    stage.model.script["go!"] = [bash("sleep 0.3", id="first"), bash("touch later", id="later")]
    async with stage.client() as client:
        await client.query("go!")
        async for message in client.receive_response():
            if isinstance(message, AssistantMessage):
                break
    assert (stage.workspace / "later").exists()
    assert [stage.call(id_).attributes["hookspan.tool.outcome"] for id_ in ("first", "later")] == ["ok", "ok"]
    stage.assert_chats_match_what_was_served()


async def test_cancellation_arrives_and_ends_each_span_once(stage, running):
    async def read():
        async for _ in traced_query(stage):
            pass

    with stage.app.start_as_current_span("request"):
        task = asyncio.create_task(read())
        await until(running.exists)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
    assert outline(stage) == CUT_SHORT


async def test_a_generator_closed_from_another_task_logs_nothing(stage, running):
    tasks_before = asyncio.all_tasks()
    with stage.app.start_as_current_span("request") as request:
        messages = traced_query(stage)
        while not isinstance(await anext(messages), AssistantMessage):
            assert trace.get_current_span() is request
    await asyncio.create_task(messages.aclose())
    assert outline(stage) == CUT_SHORT
    await left_tasks_have_ended(tasks_before)


async def left_tasks_have_ended(tasks_before):
    """The SDK leaves the CLI of an abandoned query to the garbage collector, which must not race the loop's end."""
    gc.collect()
    await until(lambda: asyncio.all_tasks() <= tasks_before)


async def test_leaving_a_query_at_its_result_loses_nothing(stage):
    tasks_before = asyncio.all_tasks()
    async with aclosing(traced_query(stage)) as messages:
        async for message in messages:
            if hookspan.turn_of(message):
                break
    await until(lambda: stage.all("chat"))
    assert stage.tree() == ["invoke_agent claude", "  chat"]
    stage.assert_chats_match_what_was_served()
    await left_tasks_have_ended(tasks_before)


async def test_a_killed_cli_raises_its_own_error_and_leaves_the_outcome_unknown(stage, running):
    async with stage.client() as client:
        await client.query("go!")
        await until(running.exists)
        os.kill(int(running.read_text()), signal.SIGKILL)
        with pytest.raises(Exception, match="exit code -9"):
            await answer(client)
        assert stage.one("execute_tool").attributes["hookspan.tool.outcome"] == "unknown"
    assert stage.turns[0].attributes["error.type"] == "agent_exited"
    assert "exit code -9" in stage.turns[0].status.description


async def test_a_hook_that_is_running_at_disconnect_is_cancelled(stage):
    entered = anyio.Event()

    async def stuck(payload, call_id, context):
        entered.set()
        await anyio.sleep(60)

    async with stage.client(hooks=hooks(UserPromptSubmit=stuck)) as client:
        await client.query("go!")
        await entered.wait()
    assert stage.one("hook").attributes["hookspan.hook.outcome"] == "cancelled"
    assert stage.turns[0].attributes["error.type"] == "interrupted"


EXITS_MID_TURN = """
import asyncio, json, sys
import hookspan
from claude_agent_sdk import AssistantMessage, ClaudeAgentOptions
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(ConsoleSpanExporter(formatter=lambda span: span.name + "\\n")))

async def main():
    client = hookspan.TracedClient(ClaudeAgentOptions(**json.loads(sys.argv[1])), tracer_provider=provider)
    await client.connect("go!")
    async for message in client.receive_messages():
        if isinstance(message, AssistantMessage):
            return

asyncio.new_event_loop().run_until_complete(main())
"""


def test_a_process_that_exits_mid_turn_still_exports_it(stage, running):
    options = {"env": stage.box.env, "cwd": str(stage.workspace), "permission_mode": "default"}
    done = subprocess.run([sys.executable, "-c", EXITS_MID_TURN, json.dumps(options)], capture_output=True, text=True)
    assert sorted(line.split()[0] for line in done.stdout.splitlines()) == ["chat", "execute_tool", "invoke_agent"]
    assert "context" not in done.stderr
