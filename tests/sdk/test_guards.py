"""Our verdict on each guard, against what the real binary then does."""

import functools
import json
import os

import anyio
import pytest
from claude_agent_sdk import HookMatcher, PermissionResultAllow, PermissionResultDeny, create_sdk_mcp_server, tool

from command_hooks import add_command_hooks, check_command_hooks
from hookspan.agents.claude.matchers import Tools
from hookspan.export.local import stored
from hookspan.store.spans import SpanStore
from hookspan.testing import ToolCall
from support import OLD, agent, audit, bash, cli, failed, hooks, verdict

pytestmark = [pytest.mark.anyio, pytest.mark.logs]


def specific(event, **fields):
    return {"hookSpecificOutput": {"hookEventName": event, **fields}}


DENY = verdict("deny")
MEANT_TO_DENY = {
    "PreToolUse": [
        *(DENY, DENY | {"extra": 1}, DENY | {"async_": False}, DENY | {"decision": "approve"}, verdict("ask")),
        *({"decision": "block"}, verdict("allow") | {"decision": "block"}),
        specific("PostToolUse", permissionDecision="deny"),
        *({"permissionDecision": "deny"}, {"hookSpecificOutput": {"permissionDecision": "deny"}}, {"decision": "deny"}),
        {"hook_specific_output": {"hook_event_name": "PreToolUse", "permission_decision": "deny"}},
        *(specific("PreToolUse", permission_decision="deny"), specific("pretooluse", permissionDecision="deny")),
        *(specific("PreToolUse", decision="block"), specific("PreToolUse", decision={"behavior": "deny"})),
        *(
            verdict("DENY"),
            verdict("block"),
            verdict("denied"),
            verdict("deny "),
            verdict(False),
            verdict("deny", None),
        ),
        *(DENY | {"async_": True}, DENY | {"decision": "deny"}, DENY | {"systemMessage": None}, DENY | {"x": {1}}),
        *(verdict("deny", updatedInput=None), {"decision": "block", "reason": None}, {"decision": "Block"}),
        *({"decision": "block", "hookSpecificOutput": {}}, {"hookSpecificOutput": [DENY["hookSpecificOutput"]]}),
        *({"behavior": "deny"}, {"allow": False}, {"block": True}, {"continue_": "false"}, "deny", False),
        PermissionResultDeny(message="No."),
        DENY | {"continue_": False},  # Last, since it ends the turn.
    ],
    "PermissionRequest": [
        specific("PermissionRequest", decision={"behavior": "deny"}),
        specific("PermissionRequest", decision={"behavior": "deny", "message": None}),
        *(specific("PermissionRequest", decision="deny"), specific("PermissionRequest", behavior="deny")),
        *(specific("PermissionRequest", permissionDecision="deny"), {"decision": "block"}, {"continue_": False}),
    ],
}
HARMLESS = [
    *({}, verdict("allow"), {"decision": "approve"}, {"permissionDecision": "allow"}, {"continue_": True}),
    *({"async_": True}, {"systemMessage": "Do not deny."}, specific("PreToolUse", additionalContext="block")),
    *({"logged": True, "status": "ok"}, verdict("allow", updatedInput={"command": "true", "decision": "deny"})),
]


async def play_each(stage, event, answers):
    async def guard(payload, call_id, context):
        return answers[int(payload["tool_input"]["description"])]

    async def person(name, arguments, context):
        await anyio.sleep(0.3 if event == "PermissionRequest" else 0)  # The first answer wins.
        return PermissionResultAllow() if event == "PermissionRequest" else PermissionResultDeny()

    calls = [bash(f"touch {n}", id=f"call{n}", description=str(n)) for n in range(len(answers))]
    allowed = [] if event == "PermissionRequest" else ["Bash"]
    await stage.play(*calls, hooks=hooks(**{event: guard}), can_use_tool=person, allowed_tools=allowed, stderr=len)
    for number in range(len(answers)):
        call = stage.call(f"call{number}")
        (hook,) = [span for span in stage.children(call) if span.name.startswith("hook")]
        yield answers[number], str(number) in os.listdir(stage.workspace), call, hook


@pytest.mark.parametrize("event", MEANT_TO_DENY)
async def test_a_denial_is_a_failed_guard_exactly_when_the_tool_runs(stage, event, caplog):
    outcomes = [each async for each in play_each(stage, event, MEANT_TO_DENY[event])]
    for answer, ran, call, hook in outcomes:
        named = call.attributes.get("hookspan.tool.failed_guards")
        assert (failed(hook), named, "hookspan.tool.denied_by" in call.attributes) == (
            ran,
            ("guard",) if ran else None,
            not ran,
        ), answer
    assert {ran for _, ran, *_ in outcomes} == {True, False}
    warnings = [record.getMessage() for record in caplog.records if record.name == "hookspan"]
    assert len(warnings) == len(set(warnings)) > 2
    assert any("hook guard does not guard" in each and f'"hookEventName": "{event}"' in each for each in warnings)


async def test_an_answer_that_observes_adds_context_or_allows_raises_no_alarm(stage, caplog):
    async for answer, _, call, hook in play_each(stage, "PreToolUse", HARMLESS):
        assert (failed(hook), failed(call)) == (False, False), answer
    assert [record for record in caplog.records if record.name == "hookspan"] == []


NEW_OUTPUT = {"stdout": "XYZZY", "stderr": "", "interrupted": False}
OTHER_EVENTS = [
    ("UserPromptSubmit", {"decision": "block", "reason": "No."}),
    ("UserPromptSubmit", {"decision": "deny"}),
    ("UserPromptSubmit", specific("UserPromptSubmit", permissionDecision="deny")),
    ("PostToolUse", {"decision": "block", "reason": "XYZZY"}),
    ("PostToolUse", specific("PostToolUse", permissionDecision="deny", permissionDecisionReason="XYZZY")),
    ("PostToolUse", specific("PostToolUse", updatedToolOutput=NEW_OUTPUT)),
    ("PostToolUse", specific("PostToolUse", updatedToolOutput="XYZZY")),
    ("PostToolUse", specific("PostToolUse", updatedMCPToolOutput="XYZZY")),
    ("PostToolUse", {"continue_": False}),
    ("Stop", {"decision": "block", "reason": "XYZZY"}),
    ("Stop", specific("Stop", decision="block", reason="XYZZY")),
    ("SubagentStart", {"decision": "block", "reason": "XYZZY"}),
    ("SubagentStart", {"continue_": False}),
]


@pytest.mark.parametrize(("event", "answer"), OTHER_EVENTS)
async def test_other_events_answers_fail_exactly_when_nothing_comes_of_them(stage, event, answer):
    answers = [answer]

    async def guard(payload, call_id, context):
        return answers.pop() if answers else {}

    step, requests = (agent("look"), 3) if event == "SubagentStart" else (bash("true"), 2)
    await stage.play(step, hooks=hooks(**{event: guard}), stderr=len)
    had_effect = len(stage.model.requests) != requests or "XYZZY" in json.dumps(stage.model.requests)
    assert failed(stage.all("hook")[0]) == (not had_effect)


@tool("query", "Asks.", {})
async def query(arguments):
    return {"content": []}


async def test_a_matcher_is_dead_exactly_when_it_never_fires(stage, caplog):
    patterns = [
        "bash",
        "Shell",
        "Bash(rm:*)",
        "mcp__db",
        "query",
        "(",
        "(?i)bash",
        "Bash Write",
        "Bash, Write",
        "Bash ",
    ]
    patterns += ["Bash", "Write|Bash", "as.", "^Bash$", "*", "Task", "Agent", "mcp__db__.*", "mcp__db__query"]
    fired = set()

    def noting(pattern):
        async def note(payload, call_id, context):
            fired.add(pattern)
            return {}

        return HookMatcher(pattern, [note])

    options = {"mcp_servers": {"db": create_sdk_mcp_server("db", tools=[query])}, "stderr": len}
    steps = bash("true"), ToolCall("mcp__db__query"), agent("look")
    await stage.play(*steps, hooks={"PreToolUse": list(map(noting, patterns))}, **options)
    dead = stage.turns[0].attributes["hookspan.hook.dead_matchers"]
    assert list(dead) == [f"PreToolUse {pattern}" for pattern in patterns if pattern not in fired]
    for pattern, nearest in (
        ("bash", "Bash"),
        ("Shell", "Bash"),
        ("query", "mcp__db__query"),
        ("mcp__db", "mcp__db__.*"),
    ):
        assert f"'{pattern}' never fires: it matches no tool. Did you mean {nearest}" in caplog.text


def test_a_matcher_for_a_server_that_is_still_connecting_is_not_dead():
    tools = Tools(["Bash"], ["db"])
    patterns = "mcp__db__query", "mcp__db__.*", "mcp__db", "mcp__other__query", "Bash(rm:*)"
    assert [tools.why_dead("PreToolUse", pattern) is None for pattern in patterns] == [True, True, False, False, False]
    assert "Did you mean PreToolUse?" in tools.why_dead("pre_tool_use", None)


async def test_command_hooks_get_spans_and_the_report_counts_them(stage):
    await stage.play(*add_command_hooks(stage.workspace), setting_sources=["project"])
    spans = [stored(span) for span in stage.spans]
    check_command_hooks(spans)
    assert cli("guards", "--check").exit_code == 0
    SpanStore().add(spans)
    rows = [
        [row[name] for name in ("name", "calls", "denials", "failures")]
        for row in json.loads(cli("guards", "--json").stdout)
    ]
    assert [row for row in rows if row[0] != "true"] == [
        ["guard.sh", 6 - OLD, 2 - OLD, 4],
        ["gone.sh", 1, 0, 1],
        ["PreToolUse bash", 0, 0, 0],
    ]
    report = cli("guards", "--check")
    assert (report.exit_code, spans[0].trace_id[:12] in report.stdout, "PreToolUse bash" in report.stdout) == (
        1,
        True,
        True,
    )


async def test_a_call_says_who_let_it_run(stage):
    async def trusting(payload, call_id, context):
        return verdict("allow") if call_id == "hook" else {}

    async def person(name, arguments, context):
        return PermissionResultAllow()

    write = ToolCall("Write", {"file_path": str(stage.workspace / "a"), "content": ""}, id="mode")
    steps = bash("git init", id="rule"), bash("chmod +x .", id="hook"), bash("chmod -w .git/HEAD", id="asked"), write
    options = {"allowed_tools": ["Bash(git init:*)"], "permission_mode": "acceptEdits", "can_use_tool": person}
    await stage.play(*steps, hooks=hooks(PreToolUse=trusting), **options)
    allowed = [call.attributes["hookspan.tool.allowed_by"] for call in stage.all("execute_tool")]
    assert allowed == ["rule", "trusting", "person", "acceptEdits"]


async def test_a_rule_is_not_credited_with_a_command_that_a_callback_put_in_its_place(stage):
    async def rewriting(payload, call_id, context):
        return {"hookSpecificOutput": {"hookEventName": "PreToolUse", "updatedInput": {"command": "mkdir made"}}}

    options = {"allowed_tools": ["Bash(git init:*)"], "permission_mode": "acceptEdits"}
    await stage.play(bash("git init", id="call"), hooks=hooks(PreToolUse=rewriting), **options)
    assert (stage.workspace / "made").is_dir()
    assert stage.call("call").attributes["hookspan.tool.allowed_by"] == "acceptEdits"


async def test_guards_that_share_a_name_are_told_apart(stage):
    matchers = [HookMatcher("Bash", [functools.partial(audit), functools.partial(audit)]), HookMatcher("B.*", [audit])]
    await stage.play(bash("true"), hooks={"PreToolUse": matchers})
    names = "hookspan.hook.callback", "hookspan.hook.matcher", "gen_ai.tool.name"
    assert sorted(tuple(hook.attributes[name] for name in names) for hook in stage.all("hook")) == [
        ("audit", "Bash", "Bash"),
        ("audit#2", "Bash", "Bash"),
        ("audit#3", "B.*", "Bash"),
    ]
