"""Findings of the real binary's runs, as the client traces them and as an import reads their logs."""

import anyio
import pytest
from claude_agent_sdk import PermissionResultAllow

from hookspan.export.local import stored
from hookspan.findings import findings_of
from hookspan.testing import Reply
from support import bash, hooks

pytestmark = pytest.mark.anyio


def findings(stage):
    return findings_of(map(stored, stage.spans))


async def test_a_healthy_run_gives_none(stage):
    await stage.play(Reply(bash("ls missing")), Reply(bash("echo a > a")), Reply(bash("cat a")), Reply("Done."))
    assert len(stage.all("execute_tool")) == 3
    assert findings(stage) == []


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
