"""Compactions, refusals, untidy responses and the like, and what each cost: through a client and through hooks."""

import json
import subprocess
from dataclasses import replace

import anyio
import pytest

import hookspan
from agents.runners import Claude
from agents.support import configure, named
from hookspan._json import SECOND
from hookspan.agents.claude import log
from hookspan.agents.claude.lookups import charges_of
from hookspan.events import Compacted
from hookspan.export.local import stored
from hookspan.testing import HttpError, Reply, ServerToolCall, ToolCall
from support import (
    BEFORE_0_2_205,
    OLD,
    TOOLS,
    agent,
    ask,
    audit,
    bash,
    counts,
    hooks,
    results,
    since_0_2,
    since_0_2_205,
    verdict,
)

newest_only = since_0_2_205("leaves no such record")
ALLOWED = [*TOOLS, "Workflow", "EnterWorktree", "Skill"]
PARTS = "hookspan.chat.cost.usd", "hookspan.compact.cost.usd", "hookspan.turn.other_cost.usd"


@pytest.fixture(params=["client", pytest.param("hooks", marks=newest_only)])
def play(request, stage):
    """Sends each prompt in one session, and gives the spans."""

    def through_the_client(*prompts, woken=0, policy=None, **options):
        async def run():
            keywords = {"policy": hookspan.Policy(**policy or {})}
            async with stage.client(keywords, allowed_tools=ALLOWED, setting_sources=["project"], **options) as client:
                for prompt in prompts:
                    await ask(client, prompt)
                await results(client, woken) if woken else None

        anyio.run(run)
        return [stored(span) for span in stage.spans]

    def through_hooks(*prompts, woken=0, policy=None, **options):
        runner = Claude(stage.model, stage.box)
        runner.hookspan("setup-hooks", "--agent", "claude")
        configure("[policy]\n" + "".join(f"{name} = {json.dumps(value)}\n" for name, value in (policy or {}).items()))
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        for number, prompt in enumerate(prompts):
            runner.run(prompt, f"--allowedTools={','.join(ALLOWED)}", *flags, *["--continue"] * bool(number))
        return runner.spans()

    return through_the_client if request.param == "client" else through_hooks


def total(spans, *names):
    return sum(span.attributes.get(name, 0) for span in spans for name in names)


def turns(spans):
    return [span for span in spans if "hookspan.turn.origin" in span.attributes]


def events(spans, name):
    return [event["attributes"] for span in spans for event in span.events if event["name"] == name]


@pytest.mark.parametrize("model", ["claude-sonnet-4-5", "a-gateways-own-name"])
def test_chats_and_subagents_add_up_to_the_turns_cost(stage, play, model):
    stage.model.script |= {"go!": [bash("true"), agent("look")], "look": [Reply("Seen.")]}
    spans = play("go!", model=model)
    (turn,) = turns(spans)
    own = [span for span in named(spans, "chat") if span.parent_id == turn.span_id]
    cost = turn.attributes["hookspan.cost.usd"]
    assert total(spans, "hookspan.cost.usd") == cost > 0
    assert total(spans, *PARTS) == pytest.approx(cost) or OLD  # There the other cost may wait for a later turn.
    # A gateway's calls have a price only if the bill comes before they are exported.
    if model.startswith("claude") or all(PARTS[0] in chat.attributes for chat in named(spans, "chat")):
        assert total(own, PARTS[0]) + total(spans, "hookspan.agent.cost.usd") == pytest.approx(cost)
    assert turn.attributes["gen_ai.request.model"] == model
    if model.startswith("claude"):
        assert "hookspan.cost.estimated" not in turn.attributes
    assert named(spans, "invoke_agent general")[0].attributes["gen_ai.agent.description"] == "help"
    langfuse = [json.loads(span.attributes.get("langfuse.observation.usage_details", "{}")) for span in spans]
    assert sum(sum(each.values()) for each in langfuse) == sum(sum(counts(each)[:2]) for each in stage.model.served)


@since_0_2("often writes the last count after the bill, and the other cost then waits for a later turn")
def test_a_call_that_was_exported_before_its_price_was_known_is_in_the_other_cost(stage, play):
    stage.model.script["go!"] = [bash("sleep 5")]
    spans = play("go!", model="a-gateways-own-name")
    assert total(spans, *PARTS) == pytest.approx(turns(spans)[0].attributes["hookspan.cost.usd"])


@newest_only
def test_a_cost_that_the_cli_calls_unknown_is_an_estimate(stage, play):
    stage.model.script["go!"] = ["Done."]
    (turn,) = turns(play("go!", model="a-local-model"))
    assert turn.attributes["hookspan.cost.usd"] > 0
    assert turn.attributes["hookspan.cost.estimated"] is True


@newest_only
@pytest.mark.parametrize(
    ("model", "odd", "cost"),
    [
        ("claude-opus-4-6", {"input_tokens": 10_000, "speed": "fast"}, 0.45),
        ("claude-opus-4-6", {"input_tokens": 10_000, "inference_geo": "us"}, 0.0825),
        ("claude-haiku-5-5", {"input_tokens": 150_000}, 0.0775),
        ("claude-sonnet-4-5[1m]", {"input_tokens": 300_000}, 0.915),
    ],
)
def test_an_odd_call_among_plain_ones_has_its_own_price(stage, play, model, odd, cost):
    no_cache = {"cache_read_input_tokens": 0, "cache_creation_input_tokens": 0, "cache_creation": {}}
    stage.model.script["go!"] = [bash("true"), Reply("Done.", usage={"output_tokens": 1000, **no_cache, **odd})]
    spans = play("go!", model=model)
    (turn,) = turns(spans)
    plain, last = sorted(named(spans, "chat"), key=lambda chat: chat.start)
    assert last.attributes[PARTS[0]] == pytest.approx(cost)
    assert total([plain, last], PARTS[0]) == pytest.approx(turn.attributes["hookspan.cost.usd"])


@pytest.mark.parametrize("trigger", ["manual", "auto"])
def test_a_compaction_has_a_span_with_its_tokens_and_cost(stage, play, trigger):
    full = {"input_tokens": 990_000} if trigger == "auto" else {}
    stage.model.script["go!"] = [bash("true"), Reply(bash("true"), usage=full)]
    stage.model.script["Respond with TEXT ONLY"] = ["<summary>Ran.</summary>"]
    spans = play("go!", *["/compact"] * (trigger == "manual"))
    (compact,) = named(spans, "compact")
    assert (compact.attributes["hookspan.compact.trigger"], compact.parent_id) == (trigger, turns(spans)[-1].span_id)
    assert (
        min(compact.attributes[f"hookspan.compact.{name}"] for name in ("tokens_before", "tokens_after", "cost.usd"))
        > 0
    )
    served = sum(counts(each)[0] for each in stage.model.served)
    for side in turns(spans), [compact, *named(spans, "chat")]:
        assert total(side, "gen_ai.usage.input_tokens") == served
    assert total(spans, *PARTS) == pytest.approx(total(spans, "hookspan.cost.usd"))


@newest_only
def test_each_compaction_finds_its_own_summary_however_late_the_record_is_dated(stage):
    full = Reply(bash("true"), usage={"input_tokens": 990_000})
    stage.model.script["go!"] = [Reply(agent("look left"), agent("look right"))]
    stage.model.script |= {"look left": [bash("true"), full], "look right": [bash("true"), bash("true"), full]}
    stage.model.script["Respond with TEXT ONLY"] = [Reply("<summary>Ran.</summary>", usage={"output_tokens": 777})]

    async def run():
        async with stage.client() as client:
            for prompt in "go!", "/compact", "more", "/compact":
                await ask(client, prompt)

    anyio.run(run)
    summaries = sorted(counts(each)[:2] for each in stage.model.served if counts(each)[1] == 777)
    (transcript,) = stage.box.home.glob(".claude/projects/*/*.jsonl")
    compactions = [entry for _, entry in log.read(str(transcript), 0, {}) if isinstance(entry, Compacted)]
    assert len(compactions) == len(summaries) == 4
    for shift in -SECOND // 2, 0, SECOND // 2:
        shifted = [replace(each, at=each.at + shift, started=each.started + shift) for each in compactions]
        found = [pair for each in shifted for pair in charges_of(each, transcript).items()]
        assert sorted((charge.usage.input_tokens, charge.usage.output_tokens) for _, charge in found) == summaries
        assert {model for model, _ in found} == {stage.turns[0].attributes["gen_ai.request.model"]}


def test_a_refused_call_is_a_failed_chat_with_its_status(stage, play):
    stage.model.script["go!"] = [HttpError(403)]
    (chat,) = named(play("go!", model="claude-haiku-4-5"), "chat")
    assert (chat.name, chat.failed, chat.attributes["http.response.status_code"]) == (
        "chat claude-haiku-4-5",
        True,
        403,
    )
    assert not {"gen_ai.response.id", "gen_ai.usage.input_tokens"} & chat.attributes.keys()


@since_0_2("does not announce a fallback")
def test_a_fallback_and_a_rate_limit_are_events(stage, play):
    now = {"retry-after": "0"}
    stage.model.script["go!"] = [
        Reply(bash("true"), failures=[HttpError(429, headers=now)]),
        Reply("x", failures=[HttpError(529, headers=now)] * 3),
    ]
    spans = play("go!", fallback_model="claude-sonnet-4-5")
    assert [each["hookspan.fallback.to"] for each in events(spans, "hookspan.fallback")] == ["claude-sonnet-4-5"]
    assert events(spans, "hookspan.rate_limit") == [{"hookspan.rate_limit.status": "rejected"}]


def test_a_server_tool_an_advisor_and_one_hour_writes_are_traced_and_priced(stage, play):
    advisor = {"type": "advisor_message", "model": "claude-opus-4-6", "input_tokens": 40_000, "output_tokens": 3000}
    advisor |= {"cache_read_input_tokens": 0, "cache_creation_input_tokens": 0}
    split = {"ephemeral_1h_input_tokens": 7777, "ephemeral_5m_input_tokens": 1223}
    usage = {"iterations": [advisor], "cache_creation_input_tokens": 9000, "cache_creation": split}
    found = [{"type": "web_search_result", "title": "Cats", "url": "https://example.com", "encrypted_content": "x"}]
    stage.model.script["go!"] = [Reply(ServerToolCall("web_search", {"query": "cats"}, found), "Cats.", usage=usage)]
    spans = play("go!")
    (search,) = named(spans, "execute_tool web_search")
    assert json.loads(search.attributes["gen_ai.tool.call.arguments"]) == {"query": "cats"}
    assert json.loads(search.attributes["gen_ai.tool.call.result"])[0].keys() == {"type", "title", "url"}
    (advice,) = named(spans, "chat claude-opus-4-6")
    assert (advice.attributes["gen_ai.usage.output_tokens"], advice.attributes[PARTS[0]]) == (
        3000,
        pytest.approx(0.275),
    )
    assert total(named(spans, "chat"), "hookspan.usage.cache_write_1h.input_tokens") == 7777
    assert total(turns(spans), "gen_ai.usage.output_tokens") == 3000 + counts(stage.model.served[0])[1]
    assert total(spans, PARTS[0]) == pytest.approx(total(spans, "hookspan.cost.usd"))


@since_0_2("takes a cut stream for an answer")
def test_a_cut_stream_has_no_count_whatever_it_opened_with(stage, play):
    stage.model.script["go!"] = [Reply("One.", "Two.", cut=True, usage={"input_tokens": 6})]  # It opens with 8.
    spans = play("go!")
    cut = named(spans, "chat")[0].attributes
    assert (cut["error.type"], cut.get("gen_ai.usage.output_tokens"), cut.get("gen_ai.response.finish_reasons")) == (
        "incomplete_response",
        None,
        None,
    )
    assert total(spans, *PARTS) == pytest.approx(total(spans, "hookspan.cost.usd"))


@pytest.mark.anyio
@pytest.mark.parametrize("flags", [{}, {"no-session-persistence": None}], ids=["transcript", "none"])
async def test_a_gateways_late_usage_is_read(stage, flags):
    await stage.play(Reply("Hi.", gateway=True), include_partial_messages=True, extra_args=flags)
    stage.assert_chats_match_what_was_served()
    assert stage.one("chat").attributes["server.address"] == "127.0.0.1"


@newest_only
def test_a_workflows_subagents_are_in_the_trace_of_its_call(stage, play):
    script = (
        'export const meta = {name: "two", description: "two"}\nawait agent("first job")\nawait agent("second job")'
    )
    stage.model.script["go!"] = [ToolCall("Workflow", {"script": script})]
    stage.model.script |= {"first job": [bash("true"), Reply("One.", delay=1.5)], "second job": [bash("true"), "Two."]}
    spans = play("go!", woken=1)
    (call,) = named(spans, "execute_tool Workflow")
    subagents = named(spans, "invoke_agent workflow-subagent")
    assert [(each.parent_id, each.attributes["output.value"]) for each in subagents] == [
        (call.span_id, "One."),
        (call.span_id, "Two."),
    ]
    assert [each.parent_id for each in named(spans, "execute_tool Bash")] == [each.span_id for each in subagents]
    assert total(named(spans, "chat"), "gen_ai.usage.output_tokens") == sum(
        counts(each)[1] for each in stage.model.served
    )
    assert {span.trace_id for span in spans} == {call.trace_id}


@since_0_2("leaves its transcript where it was")
def test_counts_are_found_after_the_transcript_moves_to_a_worktree(stage, play):
    git = "git init -q && git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m first"
    subprocess.run(git, shell=True, cwd=stage.workspace, check=True)
    stage.model.script["go!"] = [bash("sleep 0.2"), ToolCall("EnterWorktree", {"name": "try"}), bash("true")]
    spans = play("go!", "again")
    assert [chat.attributes.get("gen_ai.usage.output_tokens") for chat in named(spans, "chat")] == [
        counts(each)[1] for each in stage.model.served
    ]


def test_a_skill_is_named_with_content_off(stage, play):
    (folder := stage.workspace / ".claude" / "skills" / "tidy").mkdir(parents=True)
    (folder / "SKILL.md").write_text("---\nname: tidy\ndescription: Tidies\n---\nSweep up.")
    stage.model.script["go!"] = [ToolCall("Skill", {"skill": "tidy"})]
    spans = play("go!", "/tidy now", policy={"content": False})
    with_skill = [span for span in spans if span.attributes.get("hookspan.skill.name") == "tidy"]
    assert with_skill == [*named(spans, "execute_tool Skill"), turns(spans)[1]]


@pytest.mark.parametrize("is_on", [True, False])
def test_instructions_take_an_option_and_pass_the_gate(stage, play, is_on):
    stage.model.script["go!"] = [bash("sleep 0.3")]
    spans = play("go!", policy={"instructions": is_on}, system_prompt=f"Work in {stage.workspace}/src.")
    turn = turns(spans)[0].attributes
    assert ("Work in ./src." in turn.get("gen_ai.system_instructions", "")) == is_on
    assert ("Bash" in [tool["name"] for tool in json.loads(turn.get("gen_ai.tool.definitions", "[]"))]) == is_on
    described = "gen_ai.tool.description" in named(spans, "execute_tool")[0].attributes
    assert described == is_on or BEFORE_0_2_205


@pytest.mark.anyio
@pytest.mark.skipif(OLD, reason="0.1.x resumes a deferred call only in the terminal")
@pytest.mark.parametrize("resumed_with", ["a hook", "a prompt"])
async def test_a_deferred_call_is_no_error_and_gets_a_span_when_it_runs(stage, resumed_with):
    async def later(payload, call_id, context):
        return verdict("defer")

    first = await stage.play(bash("touch made"), hooks=hooks(PreToolUse=later))
    given = hooks(PreToolUse=audit) if resumed_with == "a hook" else {}
    async with stage.client(resume=first.session_id, hooks=given) as client:
        await client.query("more") if not given else None
        await results(client, 1 if given else 2)
    calls = stage.all("execute_tool Bash")
    assert [(call.attributes["hookspan.tool.outcome"], call.status.is_ok) for call in calls] == [
        ("deferred", True),
        ("ok", True),
    ]
    assert ("touch made" in calls[1].attributes["gen_ai.tool.call.arguments"], stage.parent(calls[1])) == (
        True,
        stage.turns[1],
    )
    assert [turn.attributes.get("input.value") for turn in stage.turns] == ["go!", None, *["more"] * (not given)]


@newest_only
def test_a_deferred_call_through_hooks(stage):
    runner = Claude(stage.model, stage.box)
    runner.hookspan("setup-hooks", "--agent", "claude")
    runner.add_hook("PreToolUse", f"mkdir once 2>/dev/null && echo '{json.dumps(verdict('defer'))}'; true")
    stage.model.script["go!"] = [bash("true")]
    runner.run("go!")
    runner.run("more", "--resume", runner.spans()[0].attributes["session.id"])
    calls = named(runner.spans(), "execute_tool")
    assert [(call.attributes["hookspan.tool.outcome"], call.failed) for call in calls] == [
        ("deferred", False),
        ("ok", False),
    ]


@pytest.mark.anyio
async def test_a_turn_names_the_hook_that_stopped_it(stage):
    async def enough(payload, call_id, context):
        return {"continue_": False}

    await stage.play(bash("true"), hooks=hooks(PostToolUse=enough))
    assert stage.turns[0].attributes["hookspan.turn.stopped_by"] == "enough"
