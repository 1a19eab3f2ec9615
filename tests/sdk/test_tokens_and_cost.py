import json

import pytest
from claude_agent_sdk import InMemorySessionStore

import hookspan
from hookspan.agents.claude.transcript import Transcript
from hookspan.testing import HttpError, Reply, Text, Thinking, ToolCall
from support import (
    BEFORE_0_2_205,
    OLD,
    agent,
    ask,
    bash,
    counts,
    failed,
    results,
    seconds,
    since_0_2,
    tree,
    until,
)

pytestmark = pytest.mark.anyio


def costs(stage):
    return [turn.attributes["hookspan.cost.usd"] for turn in stage.turns]


@pytest.mark.parametrize("partial_messages", [False, True])
async def test_each_response_has_one_span_with_exact_counts(stage, partial_messages):
    stage.model.script["look"] = [Reply("First.", bash("echo inside")), "Seen."]
    # The first call ends while its response still streams.
    first = Reply(Thinking("Hm."), bash("echo 1"), Text("And", delay=0.4), bash("echo 2"))
    await stage.play(first, agent("look"), "Done.", include_partial_messages=partial_messages)
    stage.assert_chats_match_what_was_served()
    stage.assert_turns_add_up_to_what_was_served()
    assert seconds(stage.all("chat")[0]) >= 0.39


async def test_chat_spans_arrive_while_the_client_stays_open_and_idle(stage):
    stage.model.script |= {"go!": [agent("look"), "Done."], "look": [bash("echo inside"), "Seen."]}
    async with stage.client() as client:
        await ask(client)
        await until(lambda: len(stage.all("chat")) == 4 and len(stage.all("invoke_agent")) == 2)
        stage.assert_chats_match_what_was_served()


async def test_without_a_transcript_output_counts_are_left_out_and_totals_stay_exact(stage):
    await stage.play(bash("echo hi"), "Done.", extra_args={"no-session-persistence": None})
    chats = [chat.attributes for chat in stage.all("chat")]
    assert [chat["gen_ai.usage.input_tokens"] for chat in chats] == [counts(served)[0] for served in stage.model.served]
    assert [chat.get("gen_ai.usage.output_tokens") for chat in chats] == [None, None]
    assert [chat["hookspan.chat.timing"] for chat in chats] == ["inferred", "inferred"]
    stage.assert_turns_add_up_to_what_was_served()


async def test_without_a_transcript_stream_events_give_exact_counts(stage):
    options = {"extra_args": {"no-session-persistence": None}, "include_partial_messages": True}
    await stage.play(bash("echo hi"), Reply("Done.", delay=0.2), **options)
    stage.assert_chats_match_what_was_served()
    assert stage.all("chat")[1].attributes["gen_ai.response.time_to_first_chunk"] >= 0.2


async def test_a_retry_is_an_event_and_not_a_second_span(stage):
    await stage.play(Reply("At last.", failures=[HttpError(529)]))
    (event,) = stage.turns[0].events
    assert (event.name, event.attributes["http.response.status_code"]) == ("hookspan.retry", 529)
    assert seconds(stage.one("chat")) * 1000 >= event.attributes["hookspan.retry.delay_ms"] - 2
    stage.assert_chats_match_what_was_served()


async def test_an_http_error_fails_its_model_call_and_the_turn_which_keeps_its_usage(stage):
    result = await stage.play(bash("echo hi"), HttpError(400, "Too long."))
    assert (result.subtype, result.is_error) == ("success", True)
    assert stage.tree() == ["invoke_agent claude !api_error", "  chat", "  execute_tool Bash", "  chat !api_error"]
    assert "Too long." in stage.turns[0].status.description
    stage.assert_turns_add_up_to_what_was_served()


async def test_a_stream_that_breaks_off_never_reports_its_provisional_count(stage):
    await stage.play(Reply("Half", "lost", cut=True))
    cut = stage.all("chat")[0]
    assert "gen_ai.usage.output_tokens" not in cut.attributes
    assert failed(cut) != OLD  # 0.1.x gives no sign of it.
    assert not failed(stage.turns[0])


async def test_max_turns_is_an_error_with_its_usage(stage):
    await stage.play(bash("echo 1"), bash("echo 2"), bash("echo 3"), max_turns=2)
    assert stage.turns[0].attributes["error.type"] == "error_max_turns"
    stage.assert_turns_add_up_to_what_was_served()


async def test_structured_output_is_the_turns_answer(stage):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    await stage.play(ToolCall("StructuredOutput", {"n": 4}), output_format={"type": "json_schema", "schema": schema})
    assert stage.turns[0].attributes["output.value"] == '{"n":4}'
    stage.assert_chats_match_what_was_served()


async def test_turns_add_up_to_the_bill_through_compact_and_clear(stage):
    stage.model.script["go!"] = [bash("echo hi"), "Done."]
    async with stage.client() as client:
        before = [await ask(client, prompt) for prompt in ("go!", "more", "/compact")]
        after = [await ask(client, prompt) for prompt in ("/clear", "again")]
    bill = after[-1].total_cost_usd + (0 if OLD else before[-1].total_cost_usd)  # /clear resets the total since 0.2.
    assert sum(costs(stage)) == pytest.approx(bill)
    assert [cost > 0 for cost in costs(stage)] == [True, True, True, False, True]
    assert [span.name for span in stage.children(stage.turns[2])] == ["compact"]
    stage.assert_turns_add_up_to_what_was_served()
    assert [turn.attributes["gen_ai.conversation.id"] for turn in stage.turns] == [r.session_id for r in before + after]
    assert stage.all("chat")[-1].attributes["gen_ai.usage.output_tokens"] == counts(stage.model.served[-1])[1]
    assert [hookspan.turn_of(result).cost_usd for result in before + after] == costs(stage)


@pytest.mark.parametrize("how", ["resume", "fork", "continue", "continue and fork", "store"])
async def test_a_resumed_session_pays_and_shows_only_what_is_new(stage, how):
    stage.model.script |= {"first": [bash("echo old"), "Old."], "second": [agent("look"), "New."], "look": ["Seen."]}
    store = {"session_store": InMemorySessionStore()} if how == "store" else {}
    async with stage.client(**store) as client:
        first = await ask(client, "first")
    resume = {"continue_conversation": True} if "continue" in how else {"resume": first.session_id}
    async with stage.client(**resume, **store, fork_session="fork" in how) as client:
        second = await ask(client, "second")
    stage.assert_chats_match_what_was_served()
    stage.assert_turns_add_up_to_what_was_served()
    assert len(stage.all("execute_tool")) == 2
    totalled = sum(model["outputTokens"] for model in second.model_usage.values())
    carried_over = first.total_cost_usd if totalled > stage.turns[1].attributes["gen_ai.usage.output_tokens"] else 0
    assert costs(stage) == pytest.approx([first.total_cost_usd, second.total_cost_usd - carried_over])


@since_0_2("holds back the first result")
async def test_background_work_is_billed_once_and_wakes_a_child_turn(stage):
    stage.model.script |= {"go!": [agent("look", background=True), "Started."], "look": [bash("sleep 1"), "Seen."]}
    async with stage.client() as client:
        with hookspan.context(user_id="u1"):
            await client.query("go!")
        last = (await results(client, 2))[-1]
    assert stage.tree() == tree("""
        invoke_agent claude
          chat
          execute_tool Agent
            invoke_agent general-purpose
              chat
              execute_tool Bash
              chat
          chat
          invoke_agent claude
            chat
    """)
    first, woken = stage.turns
    assert (woken.attributes["hookspan.turn.origin"], woken.attributes["user.id"]) == ("task-notification", "u1")
    assert stage.one("invoke_agent general-purpose").end_time > first.end_time
    assert sum(costs(stage)) == pytest.approx(last.total_cost_usd)
    stage.assert_chats_match_what_was_served()
    stage.assert_turns_add_up_to_what_was_served()


@pytest.mark.skipif(not OLD, reason="only 0.1.x holds back a result")
async def test_a_result_that_is_held_back_for_background_work_ends_one_turn(stage):
    stage.model.script["look"] = [bash("sleep 1", id="inner"), "Seen."]
    await stage.play(agent("look", background=True), "Started.")
    assert [turn.attributes["hookspan.turn.origin"] for turn in stage.turns] == ["user"]
    assert stage.parent(stage.call("inner")).name == "invoke_agent general-purpose"
    stage.assert_chats_match_what_was_served()
    stage.assert_turns_add_up_to_what_was_served()


async def test_a_count_that_comes_after_a_subagents_block_was_written_is_exact_or_absent(stage):
    stage.model.script["count"] = [Reply(bash("echo hi"), linger=0.4), Reply("counted", linger=0.4)]
    stage.model.script["go!"] = [agent("count")]
    async with stage.client() as client:
        await ask(client)
        await until(lambda: stage.all("invoke_agent general-purpose"))
    first, last = (served for served in stage.model.served if served.marker == "count")
    outputs = {
        c.attributes["gen_ai.response.id"]: c.attributes.get("gen_ai.usage.output_tokens") for c in stage.all("chat")
    }
    assert outputs[first.id] == (None if first.id in stage.left_provisional() else first.usage["output_tokens"])
    assert outputs[last.id] == last.usage["output_tokens"]
    stage.assert_chats_match_what_was_served()
    stage.assert_turns_add_up_to_what_was_served()


@pytest.mark.skipif(not BEFORE_0_2_205, reason="newer CLIs write a response's blocks together")
async def test_a_subagent_whose_last_block_is_written_late_keeps_its_whole_answer(stage, monkeypatch):
    records, held = Transcript.entries_of, []

    def lagging(transcript, line):
        if line.get("type") == "assistant" and '"second"' in json.dumps(line["message"]):
            held.append((transcript, line))
            return []
        return records(transcript, line)

    monkeypatch.setattr(Transcript, "entries_of", lagging)
    monkeypatch.setattr("hookspan.sdk.conversation._PATIENCE", 10**11)
    stage.model.script |= {"go!": [agent("count")], "count": [Reply("first", Text("second", delay=0.5))]}
    async with stage.client() as client:
        await ask(client)
        await until(lambda: held)
        ((transcript, line),) = held
        monkeypatch.setattr(Transcript, "read", lambda each: records(each, line) if each is transcript else [])
        await until(lambda: stage.all("invoke_agent general-purpose"))
    assert stage.one("invoke_agent general-purpose").attributes["output.value"] == "first\nsecond"
