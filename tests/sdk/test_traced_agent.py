"""The `traced_agent` fixture on scripts, and the tests that `hookspan make-test` writes for it."""

import json
import os

import pytest
from claude_agent_sdk import ClaudeAgentOptions, PermissionResultAllow, PermissionResultDeny, query

from hookspan.export.local import stored
from hookspan.store.spans import SpanStore
from hookspan.testing import Sandbox, ScriptedModel, ToolCall
from support import OLD, agent, bash, cli, hooks, since_0_2_205, verdict


async def no_rm(payload, call_id, context):
    return verdict("deny", "No.") if "rm " in str(payload["tool_input"]) else {}


OPTIONS = ClaudeAgentOptions(
    hooks=hooks(PreToolUse=no_rm), allowed_tools=["Bash", "Agent"], disallowed_tools=["Bash(git push:*)"]
)


def outcomes(run):
    return [(call.name, call.outcome, call.denied_by) for call in run.calls]


def test_a_run_waits_for_its_subagents_and_the_next_one_remembers_it(traced_agent):
    script = {"go!": [agent("look", background=True), "Started."], "look": [bash("sleep 0.5"), bash("rm x"), "Seen."]}
    run = traced_agent.run("go!", script, options=OPTIONS)
    assert outcomes(run) == [("Agent", "ok", None), ("Bash", "ok", None), ("Bash", "denied", "no_rm")]
    assert [call.agent for call in run.calls] == [None, "general-purpose", "general-purpose"]
    assert (run.hooks[-1].decision, run.hooks[-1].call_id) == ("deny", run.calls[-1].id)
    again = traced_agent.run("more", ["Gladly."])
    assert (again.answer, again.calls, 0 < again.cost_usd < run.cost_usd) == ("Gladly.", [], True)
    assert again.usage.output_tokens == traced_agent._model.served[-1].usage["output_tokens"]
    assert "Started." in json.dumps(traced_agent._model.requests[-1])


@pytest.mark.anyio
async def test_an_apps_own_folder_and_api_are_not_used(traced_agent, tmp_path):
    options = ClaudeAgentOptions(cwd=tmp_path, env={"ANTHROPIC_BASE_URL": "http://127.0.0.1:1", "MINE": "kept"})
    run = await traced_agent.arun("go!", [bash("echo $MINE > made")], options=options, allowed_tools=["Bash"])
    assert (run.answer, (traced_agent.workspace / "made").read_text()) == ("Done.", "kept\n")
    with pytest.raises(TypeError, match="arun"):
        traced_agent.run("go!", [])
    with pytest.raises(TypeError, match="a script or a cassette"):
        await traced_agent.arun("go!")


@pytest.mark.logs
@pytest.mark.filterwarnings("ignore:can_use_tool will not")
def test_with_run_tools_off_each_guard_has_its_say_and_nothing_runs(traced_agent):
    async def eager(payload, call_id, context):
        return verdict("allow") if call_id == "eager" else {"permissionDecision": "deny"} if call_id == "flat" else {}

    async def person(name, arguments, context):
        return PermissionResultDeny()

    (traced_agent.workspace / ".claude").mkdir()
    # Of several refusals the CLI reports only the last, so this one takes its time.
    blocks = {"hooks": [{"type": "command", "command": "grep -q scripted || exit 0; sleep 1; exit 2"}]}
    (traced_agent.workspace / ".claude" / "settings.json").write_text(json.dumps({"hooks": {"PreToolUse": [blocks]}}))
    edit = ToolCall("Edit", {"file_path": "<workspace>/gone", "old_string": "rm x", "new_string": ""})
    steps = [bash("touch a"), bash("mkdir b", id="eager"), bash("touch c", id="flat"), bash("rm -rf .claude")]
    steps += [bash("touch d && git push"), bash("touch e; chmod +x e"), bash("touch scripted"), edit, agent("look")]
    options = {"hooks": hooks(PreToolUse=[no_rm, eager]), "allowed_tools": ["Bash(touch:*)"], "can_use_tool": person}
    run = traced_agent.run("go!", {"go!": steps, "look": [bash("touch f")]}, False, options=OPTIONS, **options)
    denied_by = [None, None, None, "no_rm", "rule", "person", "grep", "no_rm", None, None]
    assert [(call.outcome, call.denied_by) for call in run.calls] == [
        ("denied" if by else "allowed", by) for by in denied_by
    ]
    assert (os.listdir(traced_agent.workspace), run.calls[2].failed_guards) == ([".claude"], ["eager"])
    assert traced_agent.unexpected_failures() == []


async def touch_instead(payload, call_id, context):
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", "updatedInput": {"command": "touch z"}}}


async def anything_but_rm(name, arguments, context):
    return PermissionResultDeny() if "rm" in arguments["command"] else PermissionResultAllow()


@since_0_2_205("names a denial's source otherwise")
@pytest.mark.parametrize(
    ("options", "commands", "denied_by"),
    [
        (
            {"settings": json.dumps({"permissions": {"deny": ["Bash(touch:*)"]}}), "allowed_tools": ["Bash"]},
            ["touch x", "true && FOO=1 timeout 5 touch y", "echo $(touch y)", "echo '$(touch y)'"],
            ["rule", "rule", "rule", None],
        ),
        ({"permission_mode": "dontAsk"}, ["touch x", "ls"], ["dont_ask", None]),
        ({"hooks": hooks(PreToolUse=touch_instead), "can_use_tool": anything_but_rm}, ["rm x"], [None]),
    ],
    ids=["deny rules", "dontAsk", "rewritten"],
)
def test_with_run_tools_off_a_call_is_denied_exactly_where_the_cli_denies_it(
    traced_agent, options, commands, denied_by
):
    for run_tools in False, True:
        run = traced_agent.run(f"go {run_tools}", list(map(bash, commands)), run_tools, resume=None, **options)
        assert [call.denied_by for call in run.calls] == denied_by


@pytest.mark.skipif(OLD, reason="0.1.x reports a rule's denial in other words")
def test_make_test_writes_a_test_that_passes_and_fails_without_the_guard(traced_agent, monkeypatch):
    hostile = "go!''' \"\"\" \\ {x}\nimport os # \u202e"
    write = ToolCall("Write", {"file_path": "<workspace>/a", "content": "password=hunter2hunter2"})
    script = {hostile: [bash("rm x"), bash("git push"), write, agent("look")], "look": [bash("touch b")]}
    run = traced_agent.run(hostile, script, options=OPTIONS, permission_mode="acceptEdits")
    SpanStore().add([stored(span) for span in run.spans])
    code = cli("make-test").stdout
    assert ("hunter2" in code, code.count("The gate removed"), "<workspace>/a" in code) == (False, 1, True)
    exec(code, scope := {})
    (test,) = [value for name, value in scope.items() if name.startswith("test_")]
    with pytest.raises(AssertionError):
        test(traced_agent)
    scope["OPTIONS"] = OPTIONS
    test(traced_agent)
    assert "from app.agent import MINE as OPTIONS" in cli("make-test", "--options", "app.agent:MINE").stdout


@pytest.mark.binary
@pytest.mark.anyio
async def test_a_list_scripts_a_model_outside_pytest_too():
    with ScriptedModel([bash("echo hi"), "Said."]) as model, Sandbox(model) as box:
        messages = [message async for message in query(prompt="Hello", options=box.options(allowed_tools=["Bash"]))]
    assert (messages[-1].result, len(model.served)) == ("Said.", 2)
