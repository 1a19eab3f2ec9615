"""A guard gets what the CLI sent, and a hook's denial is told from other refusals."""

import pytest
from claude_agent_sdk import (
    ClaudeSDKClient,
    HookMatcher,
    PermissionResultAllow,
    PermissionResultDeny,
    create_sdk_mcp_server,
    tool,
)

from backtest.project import changes
from hookspan.testing import Reply, ToolCall
from recorded.recording import Recording
from recorded.runs import RUNS
from support import BEFORE_0_2_205, OLD, agent, ask, bash, verdict

NOT_IN_LOGS = {"context_window", "effort"} if OLD else {"context_window"}


def assert_same(rebuilt, sent):
    expected = {name: value for name, value in sent.items() if name not in NOT_IN_LOGS}
    if "mcp_server" in expected:
        expected["mcp_server"] = {"name": expected["mcp_server"]["name"]}
    if BEFORE_0_2_205:  # Its log has fields that only later versions send.
        rebuilt = {name: value for name, value in rebuilt.items() if name in expected or name.startswith("agent")}
    assert rebuilt == expected


@pytest.mark.skipif(BEFORE_0_2_205, reason="the recordings are of the newest pin")
@pytest.mark.parametrize("name", [name for name in RUNS if name != "local-model-without-content"])
def test_the_recorded_payloads_are_rebuilt(project, tmp_path, name):
    recording = Recording(name, tmp_path / "run")
    recording.write_files_until(recording.ended)
    payloads = [row["payload"] for row in recording.rows("payload")]
    sent = {}
    for payload in payloads:
        if payload["hook_event_name"] == "PreToolUse":
            sent.setdefault(payload["tool_use_id"], payload)  # A deferred call is sent again when it is resumed.
    (project.folder / "payloads.jsonl").touch()

    rebuilt = project.payloads(tmp_path / "run" / "home" / ".claude" / "projects")

    assert rebuilt.keys() == sent.keys()
    for call_id, payload in sent.items():
        assert_same(rebuilt[call_id], payload)


@pytest.mark.anyio
@pytest.mark.skipif(BEFORE_0_2_205, reason="older logs do not say that a hook asked")
async def test_a_question_that_nobody_could_answer_is_not_new(project, stage):
    async def guard(payload, call_id, context):
        return verdict({"asked": "ask", "denied": "deny"}[call_id], "Why?")

    stage.model.script["go!"] = [bash("echo 1", id="asked"), bash("echo 2", id="denied"), "Done."]
    options = stage.box.options(hooks={"PreToolUse": [HookMatcher(hooks=[guard])]}, permission_mode="default")
    async with ClaudeSDKClient(options) as client:
        await ask(client)
    logs = stage.box.home / ".claude" / "projects"
    project.guards("async def ask(payload, call_id, context): return answer('ask')")

    assert changes(project.report("guards:ask", logs)) == {"newly_asked": ["denied"]}
    assert changes(project.report("guards:agree", logs)) == {"newly_allowed": ["asked", "denied"]}
    assert changes(project.report("guards:deny", logs)) == {}


@pytest.mark.anyio
async def test_a_real_run_is_rebuilt_and_its_refusals_are_told_apart(project, stage, monkeypatch):
    sent = {}

    async def guard(payload, call_id, context):
        sent[call_id] = payload
        answers = {
            "denied": verdict("deny", "No."),
            "denied_in_silence": verdict("deny"),
            "rewritten": verdict("allow", updatedInput={"command": "echo other"}),
        }
        return answers.get(call_id, {})

    async def approve(name, input, context):
        if input.get("command") == "touch refused":
            return PermissionResultDeny(message="No.")
        return PermissionResultAllow()

    @tool("add", "Adds.", {"a": int})
    async def add(arguments):
        return {"content": [{"type": "text", "text": "2"}]}

    (stage.workspace / "a.txt").write_text("one\n")
    stage.model.script["look!"] = [bash("echo inside"), ToolCall("Read", {"file_path": "c.txt"}), "Seen."]
    stage.model.script["go!"] = [
        ToolCall("Read", {"file_path": "./none/../a.txt", "limit": "5"}),
        ToolCall("Read", {"file_path": "~/none.txt"}),
        ToolCall("Edit", {"file_path": "a.txt", "old_string": "one", "new_string": "two"}),
        ToolCall("Edit", {"file_path": "a.txt", "old_string": "absent", "new_string": "two"}),
        ToolCall("Unknown", {}),
        ToolCall("Bash", {"invalid": 1}),
        bash(f"cd {stage.workspace} && echo here"),
        bash("echo 1", id="denied"),
        bash("echo 2", id="denied_in_silence"),
        bash("echo 3", id="rewritten"),
        bash("touch refused", id="by_approver"),
        bash("rmdir none", id="by_rule"),
        ToolCall("mcp__calc__add", {"a": 1}),
        Reply(bash("mkdir d && cd d"), ToolCall("Write", {"file_path": "c.txt", "content": "x"})),
        agent("look!"),
        ToolCall("EnterPlanMode", {}),
        bash("echo planning"),
        ToolCall("ExitPlanMode", {}),
        bash("echo done"),
        "Done.",
    ]
    options = stage.box.options(
        hooks={"PreToolUse": [HookMatcher(hooks=[guard])]},
        can_use_tool=approve,
        disallowed_tools=["Bash(rmdir:*)"],
        mcp_servers={"calc": create_sdk_mcp_server("calc", tools=[add])},
        permission_mode="default",
    )
    async with ClaudeSDKClient(options) as client:
        await ask(client)
    logs = stage.box.home / ".claude" / "projects"
    monkeypatch.setenv("HOME", str(stage.box.home))

    rebuilt = project.payloads(logs)
    assert rebuilt.keys() == sent.keys()
    for call_id, payload in sent.items():
        assert_same(rebuilt[call_id], payload)

    # The oldest pin logs a hook's reason just as it does an approver's message.
    known_denials = ["denied_in_silence"] if OLD else ["denied", "denied_in_silence"]
    assert changes(project.report("guards:agree", logs)) == {"newly_allowed": known_denials}
    assert ("older CLI" in project.warnings) == OLD
    ran = sent.keys() - {"denied", "denied_in_silence", "by_approver", "by_rule"}
    assert set(changes(project.report("guards:deny", logs))["newly_denied"]) == ran
