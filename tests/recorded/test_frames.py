"""The readers and the assembly, on recorded frames and transcripts."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from agents.support import named, tree
from hookspan import Policy
from hookspan.privacy.allowlist import INPUT
from hookspan.testing import Reply, Thinking, ToolCall
from recorded.frames import Recorder, Recording
from recorded.payloads import PINS
from support import SDK, agent, audit, bash, hooks, results
from support import tree as lines

EVENTS = "UserPromptSubmit PreToolUse PostToolUse PostToolUseFailure PostToolBatch SubagentStart SubagentStop Stop"
SCRIPTS = {
    "calls": {
        "go!": [
            Reply(Thinking("Hm."), "Both.", bash("sleep 0.1; exit 7", id="call_12345678"), bash("echo b")),
            ToolCall("Teleport"),
            bash("rm x"),
            "Done.",
        ]
    },
    "subagents": {
        "go!": [agent("inner!"), agent("slow!", background=True), "Started.", "Woken."],
        "inner!": [bash("echo in"), "Report."],
        "slow!": [Reply("Late.", delay=1.5)],
    },
}
TREES = {
    "calls": """
        invoke_agent claude
          chat
          execute_tool Bash !exit_code
          execute_tool Bash
          chat
          execute_tool Teleport !unknown_tool
          chat
          execute_tool Bash !denied
          chat
    """,
    "subagents": """
        invoke_agent claude
          chat
          execute_tool Agent
            invoke_agent general-purpose
              chat
              execute_tool Bash
              chat
          chat
          execute_tool Agent
            invoke_agent general-purpose
              chat
          chat
          invoke_agent claude
            chat
    """,
}
WAYS = {
    "client": Recording.through_the_client,
    "hooks and log": Recording.through_hooks,
    "log alone": lambda recording, policy: recording.through_hooks(policy, with_hooks=False),
    "hooks alone": lambda recording, policy: recording.through_hooks(policy, with_log=False),
}
pytestmark = pytest.mark.parametrize("name", SCRIPTS)


@pytest.mark.anyio
async def test_recording(name, stage, record_mode, monkeypatch):
    if record_mode == "none" or list(PINS["claude-agent-sdk"])[-1] != SDK:
        pytest.skip("`nox -s record` records these, with the newest pinned SDK")
    recorder = Recorder(stage, monkeypatch)
    stage.model.script |= SCRIPTS[name]
    callbacks = hooks(**dict.fromkeys(EVENTS.split(), audit))
    async with stage.client(hooks=callbacks, disallowed_tools=["Bash(rm:*)"]) as client:
        await client.query("go!")
        await results(client, 2 if name == "subagents" else 1)
    stage.assert_chats_match_what_was_served()
    recorder.save(name)


@pytest.mark.parametrize("way", ["client", "hooks and log", "log alone"])
def test_each_way_in_gives_the_tree_and_every_token(name, way, tmp_path):
    recording = Recording(name, tmp_path)
    spans = WAYS[way](recording, Policy())
    assert sorted(tree(spans)) == sorted(lines(TREES[name]))
    counted = "input_tokens", "output_tokens", "cache_read.input_tokens", "cache_write.input_tokens"

    def counts(span):
        return [span.attributes[f"gen_ai.usage.{each}"] for each in counted]

    chats = [[chat.attributes["gen_ai.response.id"], *counts(chat)] for chat in named(spans, "chat")]
    assert sorted(chats) == sorted(recording.served)
    turns = [counts(turn) for turn in named(spans, "invoke_agent claude")]
    assert list(map(sum, zip(*turns, strict=True))) == list(map(sum, list(zip(*chats, strict=True))[1:]))


def test_hooks_alone_give_the_turns_and_the_calls_that_ran(name, tmp_path):
    spans = WAYS["hooks alone"](Recording(name, tmp_path), Policy())
    expected = [line.replace("denied", "no_result") for line in lines(TREES[name])]
    assert sorted(tree(spans)) == sorted(line for line in expected if "chat" not in line and "Teleport" not in line)


POLICIES = st.builds(
    Policy,
    version=st.sampled_from([1, 2]),
    content=st.booleans(),
    deny_fields=st.lists(st.sampled_from(list(INPUT)[:24]), max_size=6),
    private_tools=st.lists(st.sampled_from(["Bash", "Agent", "*"]), max_size=2),
    redact=st.lists(st.sampled_from([r"\d{8}", r"\d", "task", "[a-f0-9]{6}", "<", "Agent|Bash"]), max_size=3),
    max_bytes=st.sampled_from([64, 100, 16_384]),
)


def shape(spans):
    """Each span's parent, times and outcome. Its name may lose a word to the policy."""
    places = {span.span_id: place for place, span in enumerate(spans)}
    return [
        (places.get(span.parent_id), span.start, span.end, span.failed, span.attributes.get("hookspan.tool.outcome"))
        for span in spans
    ]


@pytest.mark.parametrize("way", WAYS)
@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(policy=POLICIES)
def test_no_policy_changes_a_traces_shape(name, way, policy, tmp_path):
    recording = Recording(name, tmp_path)
    assert shape(WAYS[way](recording, policy)) == shape(WAYS[way](recording, Policy()))


def test_with_content_off_a_woken_turn_keeps_its_origin(name, tmp_path):
    spans = WAYS["hooks alone"](Recording(name, tmp_path), Policy(content=False))
    origins = [turn.attributes["hookspan.turn.origin"] for turn in named(spans, "invoke_agent claude")]
    assert origins == {"calls": ["user"], "subagents": ["user", "task-notification"]}[name]
