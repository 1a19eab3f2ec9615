import functools

import anyio
import pytest
from claude_agent_sdk import HookMatcher

from hookspan.testing import Reply
from support import OLD, agent, ask, audit, bash, failed, hooks, loaded, seconds, tree, until, verdict

pytestmark = pytest.mark.anyio


async def test_a_failure_hooks_span_says_why_the_tool_failed_and_names_no_path(stage):
    received = {}

    async def on_failure(payload, call_id, context):
        received.update(payload)
        return {}

    await stage.play(bash("sleep 1; pwd; exit 7", id="call"), hooks=hooks(PostToolUseFailure=on_failure))
    hook = stage.one("hook PostToolUseFailure on_failure")
    dropped = {"cwd", "transcript_path"}
    assert loaded(hook, "input.value") == {k: v for k, v in received.items() if k not in dropped} | {
        "error": "Exit code 7\n."
    }
    assert str(stage.workspace) in received["error"]
    assert received["duration_ms"] >= 1000 > seconds(hook) * 1000
    assert hook.attributes["hookspan.allowlist.version"] == 2
    assert stage.parent(hook).attributes["process.exit.code"] == 7
    assert stage.call("call").status.description == "Exit code 7\n."


async def test_hooks_sit_under_their_call_else_their_subagent_else_the_turn(stage):
    stage.model.script["look"] = [bash("echo inside"), "Seen."]
    events = "SubagentStart", "SubagentStop", "PreToolUse", "Stop"
    await stage.play(agent("look"), hooks=hooks(**dict.fromkeys(events, audit)))
    assert stage.tree() == tree("""
        invoke_agent claude
          chat
          execute_tool Agent
            hook PreToolUse audit
            invoke_agent general-purpose
              hook SubagentStart audit
              chat
              execute_tool Bash
                hook PreToolUse audit
              chat
              hook SubagentStop audit
          chat
          hook Stop audit
    """)


async def test_an_event_that_the_sdk_has_no_type_for_gets_its_span(stage):
    await stage.play(bash("echo hi"), hooks=hooks(PostToolBatch=audit))
    hook = stage.one("hook PostToolBatch audit")
    assert stage.parent(hook).name == "invoke_agent claude"
    assert loaded(hook, "input.value")["tool_calls"][0]["tool_response"] == "hi"


async def test_callbacks_get_readable_names_and_their_own_spans_nest(stage):
    async def limit(most, payload, call_id, context):
        with stage.app.start_as_current_span("lookup"):
            return {}

    class Auditor:
        async def __call__(self, payload, call_id, context):
            return {}

        async def note(self, payload, call_id, context):
            return {}

    callbacks = [functools.partial(limit, 3), Auditor(), Auditor().note, lambda *args: audit(*args)]
    await stage.play("Hello.", hooks=hooks(Stop=callbacks))
    assert {span.attributes["hookspan.hook.callback"] for span in stage.all("hook")} == {
        "limit",
        "Auditor",
        "note",
        "lambda",
    }
    assert stage.parent(stage.one("lookup")).name == "hook Stop limit"


@pytest.mark.logs
async def test_parallel_calls_each_keep_their_own_error(stage):
    asked = []

    async def guard(payload, call_id, context):
        word = payload["tool_input"]["command"].split()[1]
        asked.append(word)
        if word.endswith("1"):  # So that the answers come in another order than the calls.
            await until(lambda: word.replace("1", "2") in asked)
        if word.startswith("crash"):
            raise KeyError(word)
        return verdict("deny", f"no {word}") if word.startswith("deny") else {}

    words = ["deny1", "deny2", "crash1", "fine", "crash2", "deny3"]
    await stage.play(Reply(*(bash(f"echo {w}", id=w) for w in words)), hooks=hooks(PreToolUse=[audit, guard]))
    for word in words:
        tool = stage.call(word)
        hook = next(span for span in stage.children(tool) if span.name.endswith("guard"))
        if word.startswith("deny"):
            assert (tool.attributes["hookspan.tool.outcome"], tool.attributes["hookspan.tool.denied_by"]) == (
                "denied",
                "guard",
            )
            assert tool.status.description.endswith(f"no {word}")
            assert (hook.attributes["hookspan.hook.decision"], hook.attributes["hookspan.hook.reason"]) == (
                "deny",
                f"no {word}",
            )
            assert not failed(hook)
        elif word.startswith("crash"):
            assert (tool.attributes["gen_ai.tool.call.result"], tool.attributes["hookspan.tool.failed_guards"]) == (
                word,
                ("guard",),
            )
            assert (hook.attributes["hookspan.hook.outcome"], hook.attributes["error.type"]) == ("raised", "KeyError")
            assert hook.status.description == hook.events[0].attributes["exception.message"] == f"'{word}'"
            assert hook.events[0].attributes["exception.stacktrace"].startswith('  File "test_hooks.py"')
        else:
            assert not failed(tool) and not failed(hook)
            assert not {"hookspan.tool.failed_guards", "hookspan.tool.denied_by"} & tool.attributes.keys()


@pytest.mark.parametrize("clean_up", [False, True], ids=["at once", "after the call's result"])
async def test_a_hook_that_times_out_is_cancelled_and_its_call_says_what_followed(stage, clean_up):
    seen = []

    async def stuck(payload, call_id, context):
        try:
            await anyio.sleep(60)
        except BaseException as error:
            seen.append(type(error))
            if clean_up:
                await until(lambda: stage.all("execute_tool"))
            raise

    guards = hooks(PreToolUse=HookMatcher(hooks=[stuck], timeout=0.3))
    await stage.play(bash("touch ran", id="call"), Reply("done", delay=0.2), hooks=guards)
    tool = stage.call("call").attributes
    assert seen == [anyio.get_cancelled_exc_class()]
    assert stage.one("hook").attributes["hookspan.hook.outcome"] == "cancelled"
    assert tool["hookspan.tool.failed_guards"] == ("stuck",)
    assert (stage.workspace / "ran").exists() == OLD
    expected = ("ok", None, None) if OLD else ("denied", "hook_timeout", "stuck")
    assert (tool["hookspan.tool.outcome"], tool.get("error.type"), tool.get("hookspan.tool.denied_by")) == expected


async def test_a_permission_hook_that_another_answer_overtook_has_not_failed(stage):
    async def notify(payload, call_id, context):
        await until(lambda: stage.all("execute_tool"))
        return {}

    async def refuse(payload, call_id, context):
        return {"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": {"behavior": "deny"}}}

    async def person(tool, arguments, request):
        await anyio.sleep(60)

    options = {"can_use_tool": person, "allowed_tools": [], "permission_mode": "default"}
    await stage.play(bash("touch ran", id="call"), hooks=hooks(PermissionRequest=[notify, refuse]), **options)
    tool = stage.call("call").attributes
    assert (tool["hookspan.tool.denied_by"], tool.get("hookspan.tool.failed_guards")) == ("refuse", None)


@pytest.mark.logs
async def test_a_guard_that_returns_none_has_failed_as_the_sdk_sees_it(stage):
    async def forgetful(payload, call_id, context):
        pass

    await stage.play(bash("echo hi", id="call"), hooks=hooks(PreToolUse=forgetful))
    assert stage.one("hook").attributes["error.type"] == "invalid_output"
    assert stage.call("call").attributes["hookspan.tool.failed_guards"] == ("forgetful",)


async def test_hook_output_is_filtered_but_reaches_the_agent_whole(stage):
    async def advise(payload, call_id, context):
        payload["prompt"] = "changed by the callback"
        specific = {"hookEventName": "UserPromptSubmit", "additionalContext": f"See {stage.workspace}/a.md", "odd": 1}
        return {"hookSpecificOutput": specific, "debug": "not for export"}

    async with stage.client(hooks=hooks(UserPromptSubmit=advise)) as client:
        await ask(client)
    hook = stage.one("hook")
    assert loaded(hook, "input.value")["prompt"] == "go!"
    assert loaded(hook, "output.value") == {
        "hookSpecificOutput": {"hookEventName": "UserPromptSubmit", "additionalContext": "See ./a.md"}
    }
    assert hook.attributes["hookspan.hook.unreviewed_fields"] == ("debug", "hookSpecificOutput.odd")
    assert f"See {stage.workspace}/a.md" in str(stage.model.requests)
