"""A turn that came in by two ways is stored and billed once."""

from dataclasses import replace
from datetime import datetime

import pytest

from history.logs import at, bill, call, imported, prompt, reply, write
from hookspan._process import this_process
from hookspan.store.spans import SpanStore, StoredSpan
from oracle.checks import stored_and_billed_once
from oracle.play import play
from oracle.scenario import Call, Response, Scenario, Turn

TRACE = "a" * 32
TURN = "b" * 16
DEAD = [2**22 + 1, 0.0]  # No process has this id.
APP = {"gen_ai.conversation.id": "s1", "session.id": "chat-7", "user.id": "ann", "gen_ai.agent.name": "shop", "tier": 2}
WHOLE_TURN = [prompt(1), *call(2, "make", output=20), reply(30, 300)]


@pytest.fixture
def log(tmp_path):
    return tmp_path / "claude" / "projects" / "-home-ann-shop" / "s1.jsonl"


def nanoseconds(seconds):
    return int(datetime.fromisoformat(at(0).replace("Z", "+00:00")).timestamp()) * 10**9 + int(seconds * 10**9)


def live_span(span_id, name, start, end, attributes, error=None, process=None, parent=TURN):
    attributes = APP | {"gen_ai.operation.name": name.split()[0]} | attributes
    if error:
        attributes["error.type"] = error
    times = nanoseconds(start), nanoseconds(end)
    return StoredSpan(TRACE, span_id, parent, name, *times, failed=bool(error), attributes=attributes, process=process)


def live_turn(start, end, output, span_id=TURN, **ending):
    """Only a turn that ended by itself has the CLI's own bill."""
    attributes = {"hookspan.turn.origin": "user", "input.value": "Go.", "gen_ai.usage.output_tokens": output}
    attributes |= {"hookspan.cost.usd": 0.01, "hookspan.cost.estimated": bool(ending)}
    return live_span(span_id, "invoke_agent shop", start, end, attributes, parent=None, **ending)


def first_chat():
    attributes = {"gen_ai.response.id": "msg_1_2", "gen_ai.response.finish_reasons": ["tool_use"]}
    return live_span("c" * 16, "chat claude-sonnet-4-5", 1, 2, attributes)


def stored():
    return list(SpanStore().spans("1 ORDER BY start, span_id"))


def operations():
    return sorted(span.name.split()[0] for span in stored())


@pytest.mark.parametrize("ending", [{"error": "interrupted"}, {"process": DEAD}], ids=["SIGTERM", "SIGKILL"])
@pytest.mark.parametrize("import_first", [False, True])
def test_a_turn_that_outlived_its_app_is_completed_in_place(log, ending, import_first):
    write(log, *WHOLE_TURN)
    if import_first:
        imported(log)
    cut_call = live_span("d" * 16, "execute_tool Bash", 2, 2.5, {"gen_ai.tool.call.id": "toolu_1"}, **ending)
    SpanStore().add([first_chat(), cut_call, live_turn(0.5, 2.5, output=20, **ending)])

    assert "Imported 1 turn " in imported(log)

    turn, chat, tool, last_chat = spans = stored()
    assert (bill(), bill("user"), bill("agent")) == ({"chat-7": 320}, {"ann": 320}, {"shop": 320})
    assert (turn.span_id, turn.end, chat, tool.span_id) == (TURN, nanoseconds(30), first_chat(), cut_call.span_id)
    assert (last_chat.parent_id, APP.items() <= last_chat.attributes.items()) == (TURN, True)
    assert {(span.trace_id, span.state, span.failed) for span in spans} == {(TRACE, "finished", False)}
    write(log, {"type": "summary"}, mode="a")
    assert ("Nothing is new" in imported(log), stored()) == (True, spans)


def test_responses_with_one_id_are_told_apart_by_their_counts(log):
    request, result = call(2, "make", output=20)
    answer = reply(30, 300, id=request["message"]["id"], uuid="second")
    answer["message"]["usage"]["input_tokens"] = 150
    write(log, prompt(1), request | {"uuid": "first"}, result, answer)
    counts = {"gen_ai.usage.input_tokens": 1150, "gen_ai.usage.output_tokens": 300}
    only_the_answer = live_span("c" * 16, "chat claude-sonnet-4-5", 29, 30, first_chat().attributes | counts)
    SpanStore().add([live_turn(0.9, 30, 300, process=DEAD), only_the_answer])
    imported(log)
    chats = [span for span in stored() if span.name.startswith("chat")]
    assert [chat.attributes["gen_ai.usage.output_tokens"] for chat in chats] == [20, 300]


def test_a_turn_is_completed_again_as_its_log_grows(log):
    SpanStore().add([live_turn(0.2, 0.5, output=0, process=DEAD)])  # Before the CLI had logged the prompt.
    write(log, *WHOLE_TURN[:2])
    imported(log)
    assert bill() == {"chat-7": 20}
    write(log, *WHOLE_TURN[2:], mode="a")
    imported(log)
    assert (bill(), operations()) == ({"chat-7": 320}, ["chat", "chat", "execute_tool", "invoke_agent"])
    assert not any(span.failed for span in stored())


def test_a_running_turn_is_left_alone_until_its_app_is_dead(log):
    write(log, *WHOLE_TURN)
    SpanStore().add([live_turn(0.5, 2.5, output=20, process=list(this_process()))])
    assert ("Nothing is new" in imported(log), bill()) == (True, {"chat-7": 20})
    SpanStore().add([live_turn(0.5, 2.5, output=20, process=DEAD)])
    imported(log)
    assert bill() == {"chat-7": 320}


def test_a_closing_clients_bill_for_two_turns_is_not_replaced_by_one_of_them(log):
    write(log, *WHOLE_TURN, prompt(31), reply(32, 15))
    SpanStore().add([live_turn(0.5, 33, output=335, error="interrupted")])
    imported(log)
    assert bill() == {"chat-7": 335}


def test_a_queued_prompt_and_a_resumed_session_each_keep_their_own_turn(log):
    write(log, *WHOLE_TURN, prompt(31), reply(32, 4000), prompt(100), reply(101, 50_000))
    killed = live_turn(0.5, 2.5, output=20, error="interrupted")
    queued = live_turn(1.5, 2.5, output=0, span_id="e" * 16, error="interrupted")
    resumed = live_turn(99, 102, output=50_001, span_id="f" * 16)
    SpanStore().add([killed, queued, resumed])
    imported(log)
    outputs = {span.span_id: span.attributes["gen_ai.usage.output_tokens"] for span in stored() if span.is_turn}
    assert outputs == {TURN: 320, queued.span_id: 4000, resumed.span_id: 50_001}


def test_a_subagent_that_outlived_the_app_is_added_and_only_its_later_responses_are_billed(log):
    write(log, prompt(1), *call(2, "look", output=20, name="Agent"), reply(6, 300))
    write(log.parent / "s1/subagents/agent-own.jsonl", prompt(2), *call(4, "ls", 4000, id="t2"), reply(20, 50_000))
    turn = live_turn(0.5, 7, output=4320)
    launch = live_span("d" * 16, "execute_tool Agent", 2, 3, {"gen_ai.tool.call.id": "toolu_1"})
    SpanStore().add([launch, turn])
    imported(log)
    assert sum(bill().values()) == 54_320
    (last,) = [span for span in stored() if span.attributes.get("gen_ai.response.id") == "msg_1_20"]
    assert (last.trace_id, turn in stored()) == (TRACE, True)


@pytest.mark.parametrize("import_first", [False, True])
def test_a_turn_that_was_cut_off_before_its_session_had_a_name_is_known_by_its_subagent(log, import_first):
    write(log, prompt(1), *call(2, "look", output=20, name="Agent"), reply(30, 300))
    write(log.parent / "s1/subagents/agent-own.jsonl", prompt(2), reply(20, 4000))
    subagent = live_span("d" * 16, "invoke_agent helper", 2, 2.5, {"gen_ai.agent.id": "own"}, error="interrupted")
    unnamed = [subagent, live_turn(0.5, 2.5, output=0, error="interrupted")]
    for span in unnamed:
        del span.attributes["gen_ai.conversation.id"]
    if import_first:
        imported(log)
    SpanStore().add(unnamed)
    imported(log)
    assert (bill(), operations().count("invoke_agent")) == ({"chat-7": 4320}, 2)
    assert {(span.trace_id, span.attributes["gen_ai.conversation.id"]) for span in stored()} == {(TRACE, "s1")}


def test_a_killed_turn_keeps_the_subagents_responses_that_came_after_the_logs_last_word_on_it(log):
    write(log, prompt(1), *call(2, "look", output=20, name="Agent"))
    write(log.parent / "s1/subagents/agent-own.jsonl", prompt(2), reply(20, 4000))
    SpanStore().add([live_turn(0.5, 21, output=4020, process=DEAD)])
    imported(log)
    assert (bill(), [span.end for span in stored() if span.is_turn]) == ({"chat-7": 4020}, [nanoseconds(21)])


def test_a_pruned_turn_gets_only_its_bill_completed(log):
    write(log, *WHOLE_TURN)
    SpanStore().add([live_turn(0.5, 2.5, output=20, error="interrupted")])
    with SpanStore().database.writing() as db:
        db.execute("DELETE FROM spans")
    imported(log)
    assert (bill("user"), stored()) == ({"ann": 320}, [])


def test_a_turn_without_content_gets_none_and_is_not_sent(log, collector):
    write(log, *WHOLE_TURN)
    turn = live_turn(0.5, 2.5, output=20, error="interrupted")
    del turn.attributes["input.value"]
    SpanStore().add([turn])
    imported(log, "--endpoint", collector.url)
    assert (bill(), collector.spans) == ({"chat-7": 320}, [])
    assert [text for text in ("Go.", "make", "Done.") if text in str(stored())] == []


def test_hooks_that_deliver_a_turn_in_pieces_after_an_import_lose_none(log):
    write(log, *WHOLE_TURN)
    imported(log)
    from_hooks = [replace(span, service="hooks") for span in stored()]
    for span in sorted(from_hooks, key=lambda span: span.is_turn):
        SpanStore().add([span])
    assert (stored(), bill()) == (from_hooks, {"s1": 320})


def test_an_import_between_two_of_the_hooks_deliveries_loses_no_span(log):
    write(log, *WHOLE_TURN)
    imported(log)
    turn, chat, *rest = from_hooks = sorted(stored(), key=lambda span: not span.is_turn)
    SpanStore().path.unlink()
    SpanStore().add([chat])
    imported(log)
    SpanStore().add([*rest, turn])
    assert ({span.span_id for span in stored()}, bill()) == ({span.span_id for span in from_hooks}, {"s1": 320})


@pytest.mark.binary
@pytest.mark.parametrize("ending", ["SIGTERM", "SIGKILL"])
def test_a_real_cli_finishes_the_turn_of_a_killed_app(ending):
    turn = Turn(responses=(Response(calls=(Call(seconds=0.6),)),))
    played = play(Scenario(turns=(turn,), ending=ending))
    assert list(played.overlaps) == ["client, then import", "import, then client"]
    for way, (spans, rows) in played.overlaps.items():
        assert list(stored_and_billed_once(way, spans, rows, played)) == []
        assert [span.state for span in spans if span.is_turn] == ["finished"]
        assert len({span.trace_id for span in [*spans, *played.traces["client"]]}) == 1
