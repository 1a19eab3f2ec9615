"""Run by `nox -s backends`, which installs Phoenix."""

import json

import pytest

import hookspan
from backends.servers import eventually
from hookspan.export.destination import Destination
from hookspan.export.senders import span_sender
from support import agent, audit, bash, counts, hooks, verdict

pytestmark = pytest.mark.anyio


async def test_phoenix_reads_kinds_tokens_session_user_and_hook_input(phoenix, stage):
    async def guard(payload, call_id, context):
        return verdict("allow")

    with hookspan.context(user_id="ann", session_id="chat-1"):
        await stage.play(bash("exit 7"), agent("look"), hooks=hooks(PreToolUse=guard, PostToolUseFailure=audit))
    send = span_sender(Destination(str(phoenix.base_url)), "otlp")
    assert send(stage.spans).verdict == "taken"

    def read():
        spans = phoenix.get("/v1/projects/default/spans").json().get("data", [])
        return spans if len(spans) == len(stage.spans) else None

    spans = eventually(read, 60)
    assert {
        (" ".join(span["name"].split()[: 2 if "hook" in span["name"] else 1]), span["span_kind"]) for span in spans
    } == {
        ("invoke_agent", "AGENT"),
        ("chat", "LLM"),
        ("execute_tool", "TOOL"),
        ("hook PreToolUse", "GUARDRAIL"),
        ("hook PostToolUseFailure", "CHAIN"),
    }
    assert {(span["attributes"]["session.id"], span["attributes"]["user.id"]) for span in spans} == {("chat-1", "ann")}
    (hook,) = [span for span in spans if span["name"] == "hook PostToolUseFailure audit"]
    assert json.loads(hook["attributes"]["input.value"])["error"] == "Exit code 7"
    fields = "cumulativeTokenCountPrompt cumulativeTokenCountCompletion"
    query = f'{{ getSpanByOtelId(spanId: "{stage.turns[0].context.span_id:016x}") {{ {fields} }} }}'
    totals = phoenix.post("/graphql", json={"query": query}).json()["data"]["getSpanByOtelId"]
    assert list(totals.values()) == [sum(counts(served)[n] for served in stage.model.served) for n in (0, 1)]
