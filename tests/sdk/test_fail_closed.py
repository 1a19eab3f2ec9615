"""`fail_closed`: what the real binary does with each refusal, and the wrapper by itself."""

import asyncio
import base64
import functools
import inspect
import json
import sys
import time

import anyio
import pytest
from claude_agent_sdk import ClaudeSDKClient, HookMatcher, PermissionResultAllow, create_sdk_mcp_server, tool
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader

from hookspan import fail_closed
from hookspan.export.local import stored
from hookspan.store.spans import SpanStore
from hookspan.testing import ToolCall, assert_no_leaks
from hookspan.testing._result import run_of
from support import TOOLS, agent, ask, bash, cli, failed, hooks, verdict

pytestmark = [pytest.mark.anyio, pytest.mark.logs]

SECRET = "XYZZY"
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
PRE = {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": "true"}}


async def raises(payload, call_id, context):
    payload.clear()
    raise ValueError(SECRET)


async def hangs(payload, call_id, context):
    await anyio.sleep(60)


async def slips(payload, call_id, context):
    return {"permissionDecision": "deny"}


def reason_of(answer):
    assert answer["hookSpecificOutput"]["permissionDecision"] == "deny"
    return answer["hookSpecificOutput"]["permissionDecisionReason"]


async def play_untraced(stage, *steps, **options):
    """Returns all that the model was sent."""
    stage.model.script["go!"] = steps
    async with ClaudeSDKClient(stage.options(**options)) as client:
        await ask(client)
    return json.dumps(stage.model.requests)


@pytest.mark.parametrize("event", ["PreToolUse", "PermissionRequest"])
async def test_a_call_is_refused_with_no_tracing_and_the_fault_is_logged(stage, event, caplog):
    async def person(name, arguments, context):
        await anyio.sleep(1)  # The first answer wins.
        return PermissionResultAllow()

    guards = hooks(**{event: fail_closed(raises)})
    sent = await play_untraced(stage, bash("touch ran"), hooks=guards, can_use_tool=person, allowed_tools=[])
    assert not (stage.workspace / "ran").exists()
    assert "The guard raises raised ValueError" in sent
    assert SECRET not in sent + caplog.text
    assert "test_fail_closed.py" not in sent
    assert f"The {event} hook raises raised ValueError. It failed closed." in caplog.text


async def test_a_prompt_is_refused(stage):
    sent = await play_untraced(stage, "Done.", hooks=hooks(UserPromptSubmit=fail_closed(raises)))
    assert "go!" not in sent


async def test_a_failed_mask_withholds_each_shape_of_output(stage):
    @tool("lookup", "Looks up.", {})
    async def lookup(arguments):
        return {"content": [{"type": "text", "text": SECRET}]}

    cell = {"cell_type": "code", "id": "c", "source": [SECRET], "outputs": [], "metadata": {}}
    (stage.workspace / "n.ipynb").write_text(json.dumps({"cells": [cell], "metadata": {}, "nbformat": 4}))
    (stage.workspace / "i.png").write_bytes(base64.b64decode(PIXEL))
    (stage.workspace / "a.txt").write_text(f"{SECRET}\nold\n")
    (stage.workspace / f"{SECRET}.md").write_text(SECRET)
    stage.model.script["help!"] = [SECRET]
    calls = [
        bash("cat a.txt; cat a.txt >&2"),
        bash("cat a.txt; seq 20000"),
        *(ToolCall("Read", {"file_path": str(stage.workspace / name)}) for name in ("a.txt", "n.ipynb", "i.png")),
        *(ToolCall("Grep", {"pattern": "XY", "output_mode": m}) for m in ("content", "count", "files_with_matches")),
        ToolCall("Glob", {"pattern": "*.md"}),
        ToolCall("Edit", {"file_path": str(stage.workspace / "a.txt"), "old_string": "old", "new_string": "new"}),
        ToolCall("Write", {"file_path": str(stage.workspace / "b.txt"), "content": "b"}),
        ToolCall("mcp__db__lookup", {}),
        agent("help!"),
    ]
    await play_untraced(
        stage,
        *calls,
        hooks=hooks(PostToolUse=fail_closed(raises)),
        mcp_servers={"db": create_sdk_mcp_server("db", tools=[lookup])},
        allowed_tools=[*TOOLS, "Grep", "Glob", "mcp__db__lookup"],
    )
    messages = stage.model.requests[-1]["messages"]
    parts = [part for message in messages if isinstance(message["content"], list) for part in message["content"]]
    results = [json.dumps(part) for part in parts if part["type"] == "tool_result"]
    assert ["Output withheld" in result for result in results] == [True] * len(calls)
    assert SECRET not in json.dumps(messages)
    assert PIXEL not in json.dumps(messages)


async def test_a_stop_is_refused_once_and_other_events_let_the_turn_go_on(stage, caplog):
    stage.model.script["help!"] = ["Helped."]
    events = ["Stop", "SubagentStop", "SubagentStart", "PostToolUseFailure"]
    await stage.play(bash("exit 3"), agent("help!"), "Done.", hooks=hooks(**dict.fromkeys(events, fail_closed(raises))))
    decisions = {
        event: [span.attributes.get("hookspan.hook.decision") for span in stage.all(f"hook {event}")]
        for event in events
    }
    assert decisions == {
        "Stop": ["block", "stop"],
        "SubagentStop": ["block", "stop"],
        "SubagentStart": [None],
        "PostToolUseFailure": ["block"],
    }
    assert "SubagentStart hook raises raised ValueError. That event can refuse nothing." in caplog.text


@pytest.mark.parametrize(("guard", "error"), [(raises, "ValueError"), (hangs, "timeout"), (slips, "ignored_answer")])
async def test_a_traced_guard_has_failed_but_not_open(stage, guard, error):
    reader = InMemoryMetricReader()
    await stage.play(
        bash("touch ran", id="call"),
        hooks=hooks(PreToolUse=fail_closed(timeout=1)(guard)),
        keywords={"meter_provider": MeterProvider([reader])},
    )
    name = guard.__name__
    hook = stage.one(f"hook PreToolUse {name}")
    call = stage.call("call").attributes
    assert not (stage.workspace / "ran").exists()
    assert (failed(hook), hook.attributes["error.type"]) == (True, error)
    assert "hookspan.hook.failed_open" not in hook.attributes
    assert (call["hookspan.tool.outcome"], call["hookspan.tool.denied_by"]) == ("denied", name)
    assert call["hookspan.tool.failed_guards"] == (name,)
    if guard is raises:
        assert "in raises" in hook.events[0].attributes["exception.stacktrace"]

    metrics = reader.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics
    counts = {m.name: sum(p.value for p in m.data.data_points) for m in metrics if m.name.startswith("hookspan.guard")}
    assert (counts["hookspan.guard.failures"], counts.get("hookspan.guard.failed_open", 0)) == (1, 0)

    SpanStore().add([stored(span) for span in stage.spans])
    report = cli("guards", "--json", "--check")
    (row,) = json.loads(report.stdout)
    assert (report.exit_code, row["denials"], row["failures"], row["failed_open"]) == (0, 1, 1, 0)
    assert [(each.failed, each.failed_open) for each in run_of(stage.spans).hooks] == [(True, False)]


async def test_a_traced_mask_has_failed_but_not_open_and_what_it_withheld_is_on_no_span(stage):
    (stage.workspace / "a.txt").write_text(SECRET)
    await stage.play(bash("cat a.txt", id="call"), hooks=hooks(PostToolUse=fail_closed(raises)))
    hook = stage.one("hook PostToolUse raises")
    assert hook.attributes["error.type"] == "ValueError"
    assert "hookspan.hook.failed_open" not in hook.attributes
    assert stage.call("call").attributes["hookspan.tool.failed_guards"] == ("raises",)
    assert_no_leaks(stage.spans, [SECRET])


async def test_a_timeout_that_the_matcher_would_not_wait_for_is_named(stage, caplog):
    matcher = HookMatcher(hooks=[fail_closed(timeout=30)(hangs)], timeout=5)
    await stage.play("Done.", hooks=hooks(PreToolUse=matcher))
    assert "hangs cannot fail closed in time: its HookMatcher gives up after 5 s" in caplog.text


async def test_as_can_use_tool_it_refuses_and_says_why(stage, caplog):
    @fail_closed
    async def person(name, arguments, context):
        return PermissionResultAllow()

    await play_untraced(stage, bash("touch ran"), can_use_tool=person, allowed_tools=[])
    assert not (stage.workspace / "ran").exists()
    assert "A can_use_tool callback does not need it" in caplog.text


@pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])
class TestOnEachEventLoop:
    @pytest.mark.parametrize("answer", [{}, verdict("allow"), verdict("deny", "No."), {"systemMessage": "Seen."}])
    async def test_a_good_answer_passes_unchanged(self, answer, caplog):
        @fail_closed(timeout=30)
        async def guard(payload, call_id, context):
            return answer

        assert await guard(PRE, None, {}) is answer
        assert not caplog.records

    async def test_a_late_guard_refuses_even_if_it_blocks_the_loop(self):
        async def blocks(payload, call_id, context):
            time.sleep(0.05)
            return {}

        for guard in hangs, blocks:
            assert "timed out after 0.01 s" in reason_of(await fail_closed(guard, timeout=0.01)(PRE, None, {}))

    async def test_its_own_timeout_error_is_an_exception_like_any_other(self):
        @fail_closed(timeout=30)
        async def guard(payload, call_id, context):
            with anyio.fail_after(0):
                await anyio.sleep(1)

        assert "raised TimeoutError" in reason_of(await guard(PRE, None, {}))

    async def test_cancellation_from_outside_passes_through(self, caplog):
        with anyio.move_on_after(0.01) as scope:
            await fail_closed(hangs, timeout=30)(PRE, None, {})
        assert scope.cancelled_caught
        assert not caplog.records


@pytest.mark.skipif(sys.version_info < (3, 11), reason="3.10 cannot tell whose cancellation it is")
async def test_waiting_for_something_that_was_cancelled_is_a_fault():
    @fail_closed
    async def guard(payload, call_id, context):
        lookup = asyncio.Future()
        lookup.cancel()
        await lookup

    assert "raised CancelledError" in reason_of(await guard(PRE, None, {}))


async def test_methods_partials_and_objects_keep_their_names_and_signatures():
    class Rules:
        async def __call__(self, payload, call_id, context):
            raise KeyError

        @fail_closed
        async def check(self, payload, call_id, context):
            raise KeyError

    async def limited(limit, payload, call_id, context):
        raise KeyError

    guards = {
        "Rules": fail_closed(Rules()),
        "check": Rules().check,
        "limited": fail_closed(functools.partial(limited, 1)),
    }
    for name, guard in guards.items():
        assert (guard.__name__, str(inspect.signature(guard))) == (name, "(payload, call_id, context)")
        assert f"The guard {name} raised KeyError" in reason_of(await guard(PRE, None, {}))


@pytest.mark.parametrize(
    ("arguments", "timeout", "error", "words"),
    [
        ([reason_of], None, TypeError, "Define reason_of with `async def`"),
        ([5], None, TypeError, "not int"),
        ([None], None, TypeError, "not NoneType"),
        ([hangs, 5], None, TypeError, "timeout by name"),
        *(([], timeout, TypeError, "number of seconds") for timeout in ("5", True)),
        *(([], timeout, ValueError, "more than 0") for timeout in (0, -1, float("nan"))),
    ],
)
def test_a_wrong_argument_is_named_at_once(arguments, timeout, error, words):
    with pytest.raises(error, match=words):
        fail_closed(*arguments, timeout=timeout)


async def test_a_mask_passes_exactly_when_the_cli_would_take_it(stage):
    """The same masks are played with and without the wrapper."""
    (stage.workspace / "a.txt").write_text(SECRET)
    read = "Read", {"file_path": str(stage.workspace / "a.txt")}
    grep = "Grep", {"pattern": "XY", "output_mode": "content"}
    cases = [
        (read, lambda real: {"content": "masked"}),
        (read, lambda real: {"type": "text", "file": {"content": "masked"}}),
        (read, lambda real: real | {"file": real["file"] | {"content": None}}),
        (read, lambda real: {"type": "masked", "file": real["file"] | {"content": "masked"}}),
        (read, lambda real: real | {"file": real["file"] | {"content": "masked"}}),
        (grep, lambda real: {"content": "masked"}),
        (grep, lambda real: real | {"content": ["masked"]}),
        (grep, lambda real: {"mode": "content", "content": "masked", "numFiles": 0, "filenames": []}),
        (("Bash", {"command": "cat a.txt"}), lambda real: real | {"stdout": "masked", "isImage": "no"}),
        (("Bash", {"command": "cat a.txt"}), lambda real: {"stdout": "masked", "stderr": "", "interrupted": False}),
    ]

    async def mask(payload, call_id, context):
        change = cases[int(call_id.rpartition("_")[2])][1]
        if call_id.startswith("wrapped"):
            return await fail_closed(answer_with)(payload, change)
        return await answer_with(payload, change)

    async def answer_with(payload, change):
        output = change(payload["tool_response"])
        return {"hookSpecificOutput": {"hookEventName": "PostToolUse", "updatedToolOutput": output}}

    calls = []
    for way in "bare", "wrapped":
        for number, ((name, input_), _) in enumerate(cases):
            if name == "Read":  # The CLI does not read the same lines twice.
                input_ = input_ | {"limit": len(calls) + 1}
            calls.append(ToolCall(name, input_, id=f"{way}_{number}"))
    await play_untraced(stage, *calls, hooks=hooks(PostToolUse=mask), allowed_tools=[*TOOLS, "Grep"])

    messages = stage.model.requests[-1]["messages"]
    parts = [part for message in messages if isinstance(message["content"], list) for part in message["content"]]
    results = [json.dumps(part) for part in parts if part["type"] == "tool_result"]
    bare, wrapped = results[: len(cases)], results[len(cases) :]
    assert [number for number, result in enumerate(bare) if SECRET not in result] == [4, 7, 9]
    assert ["Output withheld" in result for result in wrapped] == [SECRET in result for result in bare]
    assert SECRET not in str(wrapped)
