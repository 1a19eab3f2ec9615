"""The script sets each duration. The bounds only tell apart outcomes that are a second or more from each other."""

import time

import anyio
import pytest
from claude_agent_sdk import PermissionResultAllow

from hookspan.agents.claude.frames import TaskStarted
from hookspan.sdk.tap import Tap
from hookspan.testing import Reply, ToolCall
from support import agent, answer, audit, bash, hooks, seconds, since_0_2, until

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("event", [None, "PreToolUse", "PostToolUse"])
async def test_waiting_behind_another_call_is_not_tool_time(stage, event):
    calls = Reply(bash("sleep 1; touch a", id="slow"), bash("touch b", id="queued"))
    await stage.play(calls, hooks=hooks(**{event: audit}) if event else None)
    slow, queued = stage.call("slow"), stage.call("queued")
    assert seconds(slow) >= 0.99
    assert queued.start_time >= slow.end_time - 2e6
    assert queued.attributes["hookspan.tool.timing"] == ("observed" if event else "inferred")


async def test_calls_that_run_side_by_side_each_get_their_whole_time(stage):
    await stage.play(Reply(bash("sleep 0.5", id="a"), bash("sleep 0.6", id="b")))
    assert seconds(stage.call("a")) >= 0.49
    assert seconds(stage.call("b")) >= 0.59


async def test_waiting_for_permission_has_its_own_span(stage):
    async def person(name, arguments, context):
        await anyio.sleep(0.5)
        return PermissionResultAllow()

    await stage.play(bash("touch a"), allowed_tools=[], can_use_tool=person)
    assert seconds(stage.one("execute_tool")) >= seconds(stage.one("permission")) >= 0.49


async def test_a_reader_that_stalls_the_sdk_changes_no_duration(stage):
    # More frames than the SDK buffers, so that the tap too gets the last ones only when the application reads.
    flood = Reply(*(ToolCall("Nothing") for _ in range(60)))
    stage.model.script["go!"] = [flood, bash("sleep 0.3; touch a", id="call"), Reply("Done.", delay=0.3)]
    async with stage.client() as client:
        await client.query("go!")
        await until(lambda: len(stage.model.served) == 3)
        await anyio.sleep(2.5)
        assert stage.turns == []
        with stage.app.start_as_current_span("reading"):
            await answer(client)
    reading = stage.one("reading")
    assert all(span.end_time < reading.start_time for span in stage.spans if span != reading)
    assert seconds(stage.call("call")) >= 0.29
    assert seconds(stage.all("chat")[-1]) >= 0.29
    stage.assert_chats_match_what_was_served()


@since_0_2("gives no time with a model's request")
async def test_a_subagent_that_is_heard_of_late_keeps_its_duration(stage, monkeypatch):
    saw = Tap.saw

    def late(tap, frame):
        time.sleep(1.5 if isinstance(frame, TaskStarted) else 0)
        saw(tap, frame)

    monkeypatch.setattr(Tap, "saw", late)
    stage.model.script["look"] = [Reply("Seen.", delay=0.5)]
    await stage.play(agent("look", id="call"))
    assert seconds(stage.call("call")) >= seconds(stage.one("invoke_agent general-purpose")) >= 0.49
    assert stage.call("call").end_time <= stage.all("chat")[-1].start_time + 1_000_000
