"""Findings of the real binary's runs, as the client traces them and as an import reads their logs."""

import json

import anyio
import pytest
from claude_agent_sdk import PermissionResultAllow

import hookspan
from hookspan.export.local import stored
from hookspan.findings import findings_of
from hookspan.testing import Reply
from support import bash, cli, hooks

pytestmark = pytest.mark.anyio


def findings(stage):
    return findings_of(map(stored, stage.spans))


def reply(*blocks, read, written):
    usage = {"input_tokens": 5, "output_tokens": 50}
    return Reply(*blocks, usage=usage | {"cache_read_input_tokens": read, "cache_creation_input_tokens": written})


async def test_a_healthy_run_gives_none(stage):
    await stage.play(Reply(bash("ls missing")), Reply(bash("echo a > a")), Reply(bash("cat a")), Reply("Done."))
    assert len(stage.all("execute_tool")) == 3
    assert findings(stage) == []


@pytest.mark.parametrize("content", [True, False])
async def test_a_wasteful_run_gives_the_same_findings_live_and_imported(stage, content, monkeypatch):
    await stage.play(
        reply(bash("seq 50"), read=0, written=5000),
        reply(bash("ls missing"), read=5000, written=12_050),
        *(reply(bash("ls missing"), read=17_000, written=100) for _ in range(3)),
        reply(*(bash(f"cat {name}.txt; exit 3") for name in "abc"), read=17_100, written=100),
        reply("Done.", read=0, written=17_400),
        keywords={"policy": hookspan.Policy(content=content)},
    )
    live = findings(stage)
    assert {each.kind: each.count for each in live} == {"cache_miss": 1, "large_result": 1, "loop": 4, "tool_error": 3}

    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(stage.box.home / ".claude"))
    assert cli("import").exit_code == 0
    imported = json.loads(cli("findings", "--json").stdout)
    assert [(each["kind"], each["count"]) for each in imported] == [(each.kind, each.count) for each in live]
    assert [each["cost_usd"] for each in imported[:3]] == pytest.approx([each.cost_usd for each in live[:3]])
    askers = stage.all("chat")[2:5]
    (loop,) = (each for each in live if each.kind == "loop")
    assert loop.cost_usd == pytest.approx(sum(chat.attributes["hookspan.chat.cost.usd"] for chat in askers))


async def test_a_slow_hook_and_a_slow_approver(stage):
    async def slow(payload, call_id, context):
        await anyio.sleep(1.1)
        return {}

    async def approve(tool, input_, context):
        await anyio.sleep(5.1)
        return PermissionResultAllow()

    steps = Reply(bash("touch a")), Reply("Done.")
    await stage.play(*steps, allowed_tools=[], can_use_tool=approve, hooks=hooks(PostToolUse=slow))
    guard, waiting = findings(stage)
    assert (guard.kind, guard.seconds >= 1.1, waiting.kind, waiting.seconds >= 5.1) == ("guard", True, "waiting", True)
