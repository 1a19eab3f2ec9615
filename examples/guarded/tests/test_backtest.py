"""On your own machine, `hookspan backtest guard:OPTIONS` reads your real sessions. CI has none, so this makes one."""

import json
import subprocess
import sys
from pathlib import Path

from claude_agent_sdk import HookMatcher

from hookspan.testing import ToolCall


def test_the_backtest_finds_honest_work_that_the_guard_would_block(traced_agent, tmp_path, monkeypatch):
    logs = []

    async def note_the_log(payload, tool_use_id, context):
        logs.append(payload["transcript_path"])
        return {}

    script = [ToolCall("Bash", {"command": command}) for command in ("ls", "echo Never type rm -rf here")]
    hooks = {"PreToolUse": [HookMatcher("Bash", [note_the_log])]}
    traced_agent.run("Write the rules", script, hooks=hooks, allowed_tools=["Bash"])

    monkeypatch.setenv("HOOKSPAN_HOME", str(tmp_path))
    backtest = [sys.executable, "-m", "hookspan", "backtest", "guard:OPTIONS", logs[0], "--json", "--check"]
    report = json.loads(subprocess.check_output(backtest, cwd=Path(__file__).parents[1]))

    assert report["calls"] == 2
    assert [call["input"]["command"] for call in report["newly_denied"]] == ["echo Never type rm -rf here"]
