"""The same script gives the same trace through a traced client and through command hooks."""

import json
import re

import anyio
import pytest

import hookspan
from agents.runners import only
from agents.support import configure, named, tokens
from hookspan.export.local import stored
from hookspan.testing import Reply, Thinking, ToolCall
from support import OLD, Traces, bash, counts, results
from support import agent as subagent

pytestmark = only("claude")
SCRIPTS = {
    "parallel calls": [Reply(Thinking("Hm."), "Both.", bash("echo a"), bash("sleep 0.3; echo b")), "Done."],
    "a failure": [bash("echo oops; exit 7"), ToolCall("Teleport"), "Failed."],
    "a denial": [bash("rm x"), "Refused."],
    "a subagent": [subagent("inner!"), "Heard."],
    "a subagent in the background": [subagent("slow!", background=True), "Started.", "Woken."],
}
SUBAGENTS = {
    "inner!": [Reply("Look.", bash("echo in")), "Report."],
    "slow!": [Reply(bash("echo in"), delay=3), "Late."],
}


def through_the_client(agent, content, turns):
    traces = Traces()
    options = agent.box.options(allowed_tools=["Bash", "Agent"], disallowed_tools=["Bash(rm:*)"])

    async def run():
        policy = hookspan.Policy(content=content)
        async with hookspan.TracedClient(options, tracer_provider=traces.provider, policy=policy) as client:
            await client.query("go!")
            await results(client, turns)

    anyio.run(run)
    return [stored(span) for span in traces.spans]


def described(spans):
    """Each span's `gen_ai` attributes and outcome, without what the CLI makes up anew in each run."""
    kept = (
        "gen_ai.",
        "hookspan.tool.outcome",
        "hookspan.tool.denied_by",
        "hookspan.turn.origin",
        "process.",
        "server.",
        "hookspan.chat.cost",
    )
    # 0.1.x bills a one-hour cache write as a short one. Hooks see no bill there, and estimate from the list.
    left_out = ("gen_ai.usage.cost", "hookspan.chat.cost.usd") if OLD else ()
    text = json.dumps(
        [
            {
                k: round(v, 9) if isinstance(v, float) else v
                for k, v in sorted(span.attributes.items())
                if k.startswith(kept) and k not in left_out
            }
            for span in spans
        ]
    )
    return json.loads(
        re.sub(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|a[0-9a-f]{16}|duration_ms\W+\d+", "<id>", text)
    )


@pytest.mark.parametrize("content", [True, False], ids=["content on", "content off"])
@pytest.mark.parametrize("scenario", SCRIPTS)
def test_both_ways_in_give_the_same_tree_and_attributes(agent, scenario, content):
    if OLD and "background" in scenario:
        pytest.skip("0.1.x holds back the client's first result")
    agent.model.script |= {"go!": SCRIPTS[scenario], **SUBAGENTS}
    by_client = through_the_client(agent, content, turns=2 if "background" in scenario else 1)
    agent.model._attempts.clear()  # So that the model gives the same ids and counts again.
    agent.model.served.clear()
    configure(f"[policy]\ncontent = {json.dumps(content)}\n")
    agent.run("go!", "--disallowedTools=Bash(rm:*)")
    by_hooks = agent.spans()

    assert parents(by_hooks) == parents(by_client)
    assert described(sorted(by_hooks, key=identity)) == described(sorted(by_client, key=identity))
    turns = [tokens(span) for span in named(by_hooks, "invoke_agent claude")]
    served = [counts(served)[:3] for served in agent.model.served]
    assert list(map(sum, zip(*turns, strict=True))) == list(map(sum, zip(*served, strict=True)))


def identity(span):
    names = "gen_ai.tool.call.id", "gen_ai.response.id", "hookspan.turn.origin"
    return span.name, *(span.attributes.get(name, "") for name in names)


def parents(spans):
    by_id = {span.span_id: identity(span) for span in spans}
    return {identity(span): by_id.get(span.parent_id) for span in spans}
