import pytest
from claude_agent_sdk import (
    PermissionResultAllow,
    PermissionResultDeny,
    TaskStartedMessage,
    create_sdk_mcp_server,
    tool,
)

from hookspan.testing import HttpError, Reply, Text, ToolCall
from oracle.plan import QUESTION
from support import answer, ask, audit, bash, failed, hooks, loaded, since_0_2, since_0_2_205, until, verdict

pytestmark = pytest.mark.anyio


def outcome(span):
    return tuple(
        span.attributes.get(name) for name in ("hookspan.tool.outcome", "error.type", "hookspan.tool.denied_by")
    )


async def test_calls_that_never_ran_are_failures_that_say_why(stage):
    calls = [
        ToolCall("Teleport", id="unknown"),
        ToolCall("Bash", {"cmd": "ls"}, id="invalid"),
        ToolCall(
            "Edit", {"file_path": f"{stage.workspace}/no.txt", "old_string": "a", "new_string": "b"}, id="missing"
        ),
        bash("rm x", id="rule"),
        bash("touch x", id="unapproved"),
    ]
    await stage.play(Reply(*calls), allowed_tools=["Edit"], disallowed_tools=["Bash(rm:*)"])
    assert {call.id: outcome(stage.call(call.id))[:2] for call in calls} == {
        "unknown": ("error", "unknown_tool"),
        "invalid": ("error", "invalid_input"),
        "missing": ("error", "tool_error"),
        "rule": ("denied", "denied"),
        "unapproved": ("denied", "denied"),
    }
    reasons = ["No such tool", "`command` is missing", "does not exist", "rm x has been denied", "touch"]
    assert all(reason in stage.call(call.id).status.description for call, reason in zip(calls, reasons, strict=True))
    assert outcome(stage.call("rule"))[2] in ("rule", "config")


async def test_the_answer_to_a_question_is_no_failed_rewrite(stage):
    async def person(name, arguments, context):
        return PermissionResultAllow(updated_input=arguments | {"answers": {"Which?": "Red"}})

    await stage.play(ToolCall("AskUserQuestion", QUESTION, id="ask"), can_use_tool=person, allowed_tools=[])
    assert loaded(stage.call("ask"), "gen_ai.tool.call.arguments")["answers"] == {"Which?": "Red"}
    assert [span.name for span in stage.spans if failed(span)] == []


@since_0_2_205("does not say that a compaction failed")
async def test_an_automatic_compaction_that_fails_has_a_failed_span_and_its_turn_goes_on(stage):
    stage.model.script["Respond with TEXT ONLY"] = [HttpError(400, "No summary today.")]
    nearly_full = Reply(bash("true"), usage={"input_tokens": 90_000})
    env = {"CLAUDE_CODE_AUTO_COMPACT_WINDOW": "100000"}
    await stage.play(bash("true"), nearly_full, model="claude-sonnet-4-5", env=env)
    (compaction,) = [span for span in stage.spans if failed(span)]
    assert (compaction.name, compaction.attributes["error.type"]) == ("compact", "compaction_failed")
    assert "No summary today." in compaction.status.description
    assert compaction.start_time < compaction.end_time <= max(chat.start_time for chat in stage.all("chat"))


@since_0_2("holds back a turn's result until its subagents have ended")
async def test_a_call_whose_subagent_is_stopped_was_interrupted(stage):
    stage.model.script["Take your time"] = [bash("touch begun; sleep 60", id="slow")]
    launch = {"description": "Wait", "prompt": "Take your time", "run_in_background": True}
    stage.model.script["go!"] = [ToolCall("Agent", launch)]
    async with stage.client() as client:
        await client.query("go!")
        messages = [message async for message in client.receive_response()]
        await until((stage.workspace / "begun").exists)
        subagent = next(message for message in messages if isinstance(message, TaskStartedMessage))
        stage.model.script["Stop it"] = [ToolCall("TaskStop", {"task_id": subagent.task_id})]
        await client.query("Stop it")
        await until(lambda: stage.all("execute_tool Bash"))
    assert outcome(stage.call("slow"))[:2] == ("interrupted", "interrupted")


async def test_a_permission_callback_has_its_own_span_and_is_named_when_it_denies(stage):
    async def gatekeeper(name, arguments, context):
        if "no" in arguments["command"]:
            return PermissionResultDeny(message="Not that one.")
        return PermissionResultAllow(updated_input={"command": "touch other"})

    calls = Reply(bash("touch no", id="no"), bash("touch yes", id="yes"))
    await stage.play(calls, allowed_tools=[], can_use_tool=gatekeeper, hooks=hooks(PermissionRequest=audit))
    assert outcome(stage.call("no")) == ("denied", "denied", "gatekeeper")
    assert loaded(stage.call("yes"), "gen_ai.tool.call.arguments") == {"command": "touch other"}
    denial, approval = stage.all("permission Bash")
    assert (stage.parent(denial), stage.parent(approval)) == (stage.call("no"), stage.call("yes"))
    assert denial.attributes["hookspan.permission.reason"] == "Not that one."
    assert [span.attributes["hookspan.permission.decision"] for span in (denial, approval)] == ["deny", "allow"]
    assert [stage.parent(hook) for hook in stage.all("hook PermissionRequest")] == [stage.call("no"), stage.call("yes")]


async def test_rewritten_input_is_what_the_tool_span_shows(stage):
    async def rewrite(payload, call_id, context):
        return verdict("allow", updatedInput={"command": "echo new"})

    await stage.play(bash("echo old", id="call"), hooks=hooks(PreToolUse=rewrite))
    assert loaded(stage.call("call"), "gen_ai.tool.call.arguments") == {"command": "echo new"}
    assert stage.call("call").attributes["gen_ai.tool.call.result"] == "new"
    assert "echo old" in stage.all("chat")[0].attributes["gen_ai.output.messages"]


async def test_a_command_that_times_out_is_no_success(stage):
    await stage.play(bash("sleep 20; touch late", id="call", timeout=300))
    assert outcome(stage.call("call"))[0] == "error"


async def test_an_interrupt_is_no_rejection(stage):
    stage.model.script["go!"] = [Reply(bash("touch running; sleep 30", id="running"), bash("touch x", id="queued"))]
    async with stage.client() as client:
        await client.query("go!")
        await until((stage.workspace / "running").exists)
        await client.interrupt()
        await answer(client)
        await ask(client, "and now?")
    assert outcome(stage.call("running")) == outcome(stage.call("queued")) == ("interrupted", "interrupted", None)
    assert [turn.attributes.get("error.type") for turn in stage.turns] == ["interrupted", None]
    stage.assert_turns_add_up_to_what_was_served()


async def test_a_response_that_is_interrupted_has_no_output_count(stage):
    stage.model.script["go!"] = [Reply("Well", Text("never", delay=30))]
    async with stage.client() as client:
        await client.query("go!")
        async for message in client.receive_messages():
            if type(message).__name__ == "AssistantMessage":
                break
        await client.interrupt()
        await answer(client)
    assert stage.tree() == ["invoke_agent claude !interrupted", "  chat !interrupted"]
    assert "gen_ai.usage.output_tokens" not in stage.one("chat").attributes


async def test_a_blocked_prompt_is_no_success(stage):
    async def screen(payload, call_id, context):
        return {"decision": "block", "reason": "Off topic."}

    result = await stage.play(hooks=hooks(UserPromptSubmit=screen))
    assert not result.is_error
    assert stage.tree() == ["invoke_agent claude !prompt_blocked", "  hook UserPromptSubmit screen"]
    assert stage.turns[0].status.description == "Off topic."


async def test_compaction_hooks_belong_to_its_turn_and_make_no_subagent(stage):
    async with stage.client(hooks=hooks(PreCompact=audit, SubagentStop=audit)) as client:
        await ask(client)
        await ask(client, "/compact")
    assert {span.name for span in stage.children(stage.turns[1])} == {
        "compact",
        "hook PreCompact audit",
        "hook SubagentStop audit",
    }
    assert not any(failed(span) for span in stage.spans)


@since_0_2("sends no prompt id to hooks")
async def test_every_span_of_a_turn_has_the_prompt_id_that_its_hooks_got(stage):
    await stage.play(bash("echo hi"), hooks=hooks(UserPromptSubmit=audit))
    assert {span.attributes["hookspan.prompt.id"] for span in stage.spans} == {
        loaded(stage.one("hook"), "input.value")["prompt_id"]
    }


@pytest.mark.logs
async def test_a_call_that_ran_and_failed_is_not_taken_for_a_refusal(stage):
    @tool("pay", "Pays.", {})
    async def pay(arguments):
        return {"content": [{"type": "text", "text": "This payment requires approval"}], "is_error": True}

    async def stop(payload, call_id, context):
        return {"continue_": False} if call_id == "stopped" else {}

    options = {"mcp_servers": {"shop": create_sdk_mcp_server("shop", tools=[pay])}, "hooks": hooks(PreToolUse=stop)}
    calls = ToolCall("mcp__shop__pay", id="pay"), bash("touch ran; exit 3", id="stopped")
    await stage.play(*calls, allowed_tools=["Bash", "mcp__shop__pay"], **options)
    assert outcome(stage.call("pay")) == ("error", "tool_error", None)
    assert (outcome(stage.call("stopped"))[1] == "exit_code") == (stage.workspace / "ran").exists()


@pytest.mark.parametrize("hooked", [False, True])
async def test_a_gateway_may_number_its_calls_anew_in_each_response(stage, hooked):
    steps = [bash(f"echo {word}", id="call_0") for word in ("one", "two", "three")]
    await stage.play(*steps, hooks=hooks(PreToolUse=audit, PostToolUse=audit) if hooked else {})
    calls = stage.all("execute_tool")
    ran = [
        (loaded(call, "gen_ai.tool.call.arguments")["command"], call.attributes["gen_ai.tool.call.result"])
        for call in calls
    ]
    assert ran == [("echo one", "one"), ("echo two", "two"), ("echo three", "three")]
    assert [len(stage.children(call)) for call in calls] == [2 * hooked] * 3
