"""What the policy withholds does not come back where the CLI repeats it."""

import json

import pytest

from hookspan import Policy
from hookspan.testing import HttpError, Reply, ToolCall, assert_no_leaks
from support import ask, audit, bash, hooks, loaded, since_0_2, since_0_2_205

pytestmark = pytest.mark.anyio
AFTER_CALLS = hooks(PostToolUse=audit, PostToolUseFailure=audit)


def add_skill(stage, name, text):
    path = stage.workspace / ".claude" / "skills" / name / "SKILL.md"
    path.parent.mkdir(parents=True)
    path.write_text(f"---\nname: {name}\ndescription: A skill.\n{text}")


def assert_kept_home(stage, canary):
    assert canary in json.dumps(stage.model.requests)
    assert_no_leaks(stage.spans, [canary])


@since_0_2("gives no span for a goal's hook")
@pytest.mark.logs
@pytest.mark.parametrize("verdict", ['{"ok": true, "reason": "It is."}', "No verdict."])
async def test_a_goal_does_not_become_its_hooks_name(stage, verdict):
    stage.model.script["CANARY"] = [verdict] * 3
    async with stage.client({"policy": Policy(content=False)}) as client:
        await ask(client, "/goal CANARY is paid")
    assert [hook.name for hook in stage.all("hook")] == ["hook Stop prompt"]
    assert_kept_home(stage, "CANARY")


@pytest.mark.parametrize("policy", [Policy(private_tools=["Bash"]), Policy(deny_fields=["tool_input"])])
async def test_stopping_a_background_command_does_not_show_the_command(stage, policy):
    async def tell_the_model_the_task(payload, call_id, context):
        stop.input["task_id"] = payload["tool_response"].get("backgroundTaskId")
        return {}

    stop = ToolCall("TaskStop", {}, id="stop")
    start = bash("sleep 20 # CANARY", run_in_background=True)
    await stage.play(start, stop, keywords={"policy": policy}, hooks=hooks(PostToolUse=tell_the_model_the_task))
    assert stage.call("stop").attributes["hookspan.tool.outcome"] == "ok"
    assert_kept_home(stage, "CANARY")


async def test_the_agents_own_tools_do_not_give_their_denied_input_back(stage):
    (stage.workspace / "CANARY.txt").write_text("Text.")
    (stage.workspace / "CANARY").mkdir()
    calls = [
        *(ToolCall("Read", {"file_path": str(stage.workspace / name)}) for name in ("CANARY.txt", "CANARY")),
        ToolCall("Grep", {"pattern": "CANARY("}),
        ToolCall("Glob", {"pattern": "*", "path": "no CANARY"}),
    ]
    keywords = {"policy": Policy(deny_fields=["tool_input"])}
    await stage.play(Reply(*calls), keywords=keywords, hooks=AFTER_CALLS, allowed_tools=["Read", "Grep", "Glob"])
    assert len(stage.all("execute_tool")) == 4
    assert_kept_home(stage, "CANARY")


@since_0_2("does not report it as blocked")
async def test_a_slash_command_that_is_blocked_is_a_blocked_prompt(stage):
    async def refuse(payload, call_id, context):
        return {"decision": "block", "reason": "Not now."}

    add_skill(stage, "pay", "---\nPay $ARGUMENTS")
    options = {"setting_sources": ["project"], "hooks": hooks(UserPromptExpansion=refuse)}
    async with stage.client({"policy": Policy(deny_fields=["prompt"])}, **options) as client:
        await ask(client, "/pay CANARY")
    assert [turn.attributes["error.type"] for turn in stage.turns] == ["prompt_blocked"]
    assert_no_leaks(stage.spans, ["CANARY"])


async def test_the_answer_of_a_skill_that_forks_goes_with_other_answers(stage):
    add_skill(stage, "look", "context: fork\n---\nforked!")
    stage.model.script["forked!"] = ["CANARY"]
    keywords = {"policy": Policy(deny_fields=["last_assistant_message"])}
    options = {"setting_sources": ["project"], "allowed_tools": ["Skill"], "hooks": AFTER_CALLS}
    await stage.play(ToolCall("Skill", {"skill": "look"}), keywords=keywords, **options)
    assert_kept_home(stage, "CANARY")


@pytest.mark.parametrize(
    "policy", [Policy(deny_fields=["last_assistant_message"]), Policy(private_tools=["StructuredOutput"])]
)
async def test_a_structured_answer_and_the_call_that_gives_it_go_together(stage, policy):
    schema = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
    stage.model.script["go!"] = [ToolCall("StructuredOutput", {"name": "CANARY"})]
    async with stage.client({"policy": policy}, output_format={"type": "json_schema", "schema": schema}) as client:
        result = await ask(client)
    assert result.structured_output == {"name": "CANARY"}
    assert_no_leaks(stage.spans, ["CANARY"])


async def test_a_denied_error_does_not_come_back_as_the_last_message(stage):
    keywords = {"policy": Policy(deny_fields=["error"])}
    await stage.play(HttpError(400, "CANARY"), keywords=keywords, hooks=hooks(StopFailure=audit))
    assert loaded(stage.one("hook StopFailure audit"), "input.value")["hook_event_name"] == "StopFailure"
    assert_no_leaks(stage.spans, ["CANARY"])


@since_0_2_205("has no PostToolBatch callback")
async def test_context_about_a_batch_goes_with_a_private_tool_of_that_batch(stage):
    async def quote(payload, call_id, context):
        return {"hookSpecificOutput": {"hookEventName": "PostToolBatch", "additionalContext": "It said CANARY."}}

    policy = Policy(private_tools=["Bash"])
    await stage.play(bash("echo hi"), hooks=hooks(PostToolBatch=quote), keywords={"policy": policy})
    assert "CANARY" in json.dumps(stage.model.requests[-1])
    assert [chat for chat in stage.all("chat") if "CANARY" in str(dict(chat.attributes))] == []
