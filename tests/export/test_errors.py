"""`hookspan traces` counts each failure once, however many spans repeat it."""

import json

import pytest

from hookspan.export.local import stored
from hookspan.store.spans import SpanStore, StoredSpan
from hookspan.testing import HttpError
from support import agent, cli, run_python

OURS = {
    "turn": ("invoke_agent bot", {"hookspan.turn.origin": "user"}),
    "subagent": ("invoke_agent helper", {"hookspan.agent.cost.usd": 0.1}),
    "costless": ("invoke_agent helper", {"gen_ai.agent.id": "a1"}),
    "chat": ("chat opus", {}),
    "timed": ("chat opus", {"hookspan.chat.timing": "inferred"}),
    "call": ("execute_tool pay", {"hookspan.tool.outcome": "error"}),
    "unknown": ("execute_tool pay", {"hookspan.tool.outcome": "unknown"}),
    "hook": ("hook PreToolUse guard", {"hookspan.hook.event": "PreToolUse"}),
}


def store(*lines):
    """Each line is a span, a space deeper than its parent. One that failed has `!` and its error's type."""
    spans, parents = [], {-1: None}
    for number, line in enumerate(lines):
        kind, _, error_type = line.strip().partition("!")
        name, attributes = OURS.get(kind, (kind, {}))
        if error_type:
            attributes = attributes | {"error.type": error_type}
        depth = len(line) - len(line.lstrip())
        parents[depth] = str(number)
        place = "ab" * 16, str(number), parents[depth - 1]
        spans.append(StoredSpan(*place, name, number + 1, 100, failed=bool(error_type), attributes=attributes))
    SpanStore().add(spans)


def errors(*options):
    return [turn["errors"] for turn in json.loads(cli("traces", "--json", *options).stdout)]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["turn", " call!tool_error", "  tools/call!a"], [1]),
        (["turn", " call!tool_error", "  tools/call", "   GET!a", "    connect!b"], [1]),
        (["turn", " call!tool_error", "  execute_tool of a library!a"], [1]),
        (["turn", " call", "  GET!a", "   connect!b"], [1]),
        (["turn", " call", "  GET!a", "  GET!a"], [2]),
        (["turn", " call", "  hook!a", "   GET!b"], [1]),
        (["turn", " call!exit_code", "  hook!a"], [2]),
        (["turn", " call!exit_code", "  hook", "   GET!a"], [2]),
        (["turn", " call!exit_code", " call!exit_code"], [2]),
        (["request!a", " turn!api_error", "  chat!api_error"], [1]),
        (["request!a", " turn"], [0]),
        (["turn!max_turns", " call!exit_code"], [2]),
        (["turn", " call!tool_error", "  subagent!subagent_failed", "   chat!api_error"], [1]),
        (["turn", " call!tool_error", "  costless!subagent_failed", "   timed!api_error"], [1]),
        (["turn", " call!tool_error", "  tools/call!a", "   turn!api_error"], [1, 1]),
        (["turn", " unknown!no_result"], [0]),
        (["turn", " unknown!no_result", "  GET!a"], [1]),
    ],
)
def test_each_failure_counts_once(lines, expected):
    store(*lines)
    assert errors() == expected
    assert errors("--failed") == [count for count in expected if count]


def test_an_unknown_outcome_is_shown_as_neither_success_nor_failure():
    store("turn", " unknown!no_result")
    assert "outcome unknown" in cli("show").stdout
    page = cli("show", "--html").stdout
    assert '<details class="row call unknown">' in page
    assert 'id="failures"' not in page


@pytest.mark.anyio
async def test_a_subagent_whose_model_fails_is_one_error(stage):
    stage.model.script["help!"] = [HttpError(400)]
    await stage.play(agent("help!"))
    SpanStore().add([stored(span) for span in stage.spans])
    assert errors() == [1], stage.tree()


@pytest.mark.binary
def test_an_in_process_mcp_tool_that_fails_is_one_error():
    """In a process of its own, since mcp makes its span with the global provider."""
    done = run_python("""
        import anyio, hookspan
        from claude_agent_sdk import create_sdk_mcp_server, tool
        from hookspan.testing import Sandbox, ScriptedModel, ToolCall

        @tool("pay", "Pays.", {})
        async def pay(arguments):
            raise ConnectionError("The bank is closed.")

        async def main():
            servers = {"shop": create_sdk_mcp_server("shop", tools=[pay])}
            with ScriptedModel([ToolCall("mcp__shop__pay"), "No."]) as model, Sandbox(model) as box:
                options = box.options(mcp_servers=servers, allowed_tools=["mcp__shop__pay"])
                async for _ in hookspan.query(prompt="go", options=options):
                    pass

        hookspan.configure()
        anyio.run(main)
    """)
    assert (done.returncode, errors()) == (0, [1]), done.stderr
