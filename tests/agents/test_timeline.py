"""Orders of entries that are hard to get from a real binary on cue. Times are in seconds."""

from dataclasses import replace

import pytest

from hookspan.agents.entries import Block, CallResult, Ending, HookRun, PromptEntry, SubagentNote
from hookspan.agents.hook_event import HookEvent
from hookspan.events import CUT_OFF, INTERRUPTED, Failure, ToolRequest, Usage
from hookspan.hooks.spans.billing import Bills
from hookspan.hooks.timeline import Timeline

S = 10**9


def response(at, call=None):
    parts = [ToolRequest(id=call, name="Agent", input={})] if call else []
    return Block(f"response {at}", at * S, uuid=f"block {at}", parts=parts, usage=Usage(10, at, 0, 0), is_final=True)


def timeline_of(main, subagent):
    return Timeline([*((None, entry) for entry in main), *(("a", entry) for entry in subagent)])


def test_each_run_of_a_continued_subagent_is_under_its_own_call():
    main = [PromptEntry(S, "go"), response(2, "c1"), CallResult("c1", 5 * S, launched="a")]
    main += [response(6, "c2"), CallResult("c2", 9 * S, launched="a")]
    timeline = timeline_of(main, [PromptEntry(3 * S, "one"), response(4), PromptEntry(7 * S, "two"), response(8)])
    assert [run.call.id for run in timeline.subagents] == ["c1", "c2"]


def test_what_a_subagent_spends_after_the_last_turn_goes_to_a_closing_one_whenever_the_flushes_ran():
    main = [PromptEntry(S, "go"), response(2, "c1"), CallResult("c1", 3 * S, launched="a"), Ending(5 * S)]
    subagent = [PromptEntry(3 * S, "one"), response(4), response(9)]
    early = Bills(timeline_of(main, subagent[:2]))
    closed = timeline_of(main, subagent)
    closed.close()
    first, closing = closed.turns
    assert [Bills(closed).ending_of(turn).usage.output_tokens for turn in (first, closing)] == [2 + 4, 9]
    assert Bills(closed, early.billed).ending_of(closing).usage.output_tokens == 9


def test_a_subagent_is_billed_once_though_a_later_flush_moves_it_under_its_call():
    main = [PromptEntry(S, "go"), response(2), Ending(5 * S)]
    subagent = [PromptEntry(3 * S, "one"), response(4)]
    early = Bills(timeline_of(main, subagent))

    launcher = [PromptEntry(S + 1, "first"), response(2, "c2"), CallResult("c2", 6 * S, launched="a")]
    main += [PromptEntry(7 * S, "again"), response(8), Ending(9 * S)]
    entries = {None: main, "a": subagent, "b": launcher}
    later = Timeline([(agent_id, entry) for agent_id, own in entries.items() for entry in own])
    assert later.subagents[1].call.id == "c2"
    assert Bills(later, early.billed).ending_of(later.turns[1]).usage.output_tokens == 8 + 2  # Not the 4.


def test_a_hook_with_the_id_of_a_turns_second_prompt_begins_no_turn():
    news = [PromptEntry(at * S, "done", prompt_id=f"p{at}", task_id=f"t{at}") for at in (1, 2)]
    hooks = [HookEvent(kind="UserPromptSubmit", at=each.at, prompt_id=each.prompt_id) for each in news]
    hooks.append(HookEvent(kind="UserPromptSubmit", at=5 * S, prompt_id="p2", task_id="t3", digest="more news"))
    timeline = Timeline([(None, entry) for entry in (*news, response(3, "c1"))], hooks)
    assert [turn.is_running for turn in timeline.turns] == [True]


def test_news_that_waited_through_a_turn_begins_its_own_after_that_one():
    news = PromptEntry(S, "done", task_id="t1", joins=True)
    timeline = timeline_of([PromptEntry(2 * S, "go"), response(3), Ending(4 * S), news, response(5)], [])
    assert [turn.started for turn in timeline.turns] == [2 * S, 4 * S]


def test_a_hook_for_more_news_joins_a_turn_that_has_not_asked_the_model_yet():
    hooks = [
        HookEvent(kind="UserPromptSubmit", at=at * S, prompt_id=f"p{at}", task_id=f"t{at}", digest=f"d{at}")
        for at in (1, 4)
    ]
    timeline = Timeline([(None, PromptEntry(S, "done", prompt_id="p1", task_id="t1"))], hooks)
    assert [(turn.is_running, len(turn.prompts)) for turn in timeline.turns] == [(True, 2)]


def test_a_hook_that_an_interrupt_overtook_begins_no_turn():
    entries = [PromptEntry(S, "go", prompt_id="p1"), response(2, "c1"), CallResult("c1", 3 * S)]
    entries.append(Ending(3 * S, INTERRUPTED))
    hook = HookEvent(kind="PreToolUse", at=3 * S + 1, prompt_id="p1", call_id="c1", tool_name="Agent")
    (turn,) = Timeline([(None, entry) for entry in entries], [hook]).turns
    assert (turn.failure, len(turn.calls)) == (INTERRUPTED, 1)


def test_a_subagent_that_is_woken_during_another_agents_launch_stays_under_its_own_call():
    main = [PromptEntry(S, "go"), response(2, "c1"), CallResult("c1", 3 * S, launched="a"), response(6, "c2")]
    woken = [PromptEntry(3 * S, "one"), response(4), PromptEntry(7 * S, "done", task_id="t1"), response(8)]
    timeline = timeline_of(main, [*woken, SubagentNote(0, call_id="c1")])
    assert [run.call.id for run in timeline.subagents] == ["c1", "c1"]


def test_a_deferred_call_has_the_hooks_that_were_quicker_than_ours():
    guard = HookRun(at=S, event="PreToolUse", name="guard.sh", call_id="c1")
    ours = HookEvent(kind="PreToolUse", at=2 * S, call_id="c1", tool_name="Bash")
    (turn,) = Timeline([(None, guard)], [ours], is_continued=True).turns
    assert (turn.hook_runs, turn.calls[0].hook_runs) == ([], [guard])


def test_a_turn_that_goes_on_after_a_cut_stream_can_be_interrupted():
    cut = replace(response(2, "c1"), is_final=False, failure=CUT_OFF)
    endings = Ending(3 * S, Failure("api_error"), is_final=False), Ending(5 * S, INTERRUPTED)
    (turn,) = timeline_of([PromptEntry(S, "go"), cut, *endings], []).turns
    assert (turn.failure, turn.ended) == (INTERRUPTED, 5 * S)


@pytest.mark.parametrize(("request_id", "broke_off"), [("r1", True), (None, False)])
def test_only_a_newer_log_shows_that_an_interrupt_cut_a_response_with_calls(request_id, broke_off):
    unfinished = replace(response(2, "c1"), is_final=False, request=request_id)
    timeline = timeline_of([PromptEntry(S, "go"), unfinished, Ending(3 * S, INTERRUPTED)], [])
    (turn,) = timeline.turns
    assert Bills(timeline, is_history=True).broke_off(turn, turn.last_response) is broke_off


def test_an_approved_plan_keeps_its_input_though_its_last_hook_has_none():
    plan = {"plan": "# The plan"}
    hooks = [
        HookEvent(kind="UserPromptSubmit", at=S),
        HookEvent(kind="PreToolUse", at=2 * S, call_id="c1", tool_name="ExitPlanMode", tool_input=plan),
        HookEvent(kind="PostToolUse", at=3 * S, call_id="c1", tool_name="ExitPlanMode", tool_input={}),
    ]
    (turn,) = Timeline([], hooks).turns
    assert [call.input for call in turn.calls] == [plan]


def test_a_failed_call_ends_its_subagent_unless_that_is_in_the_background():
    failed = CallResult("c1", 4 * S, outcome="interrupted", failure=INTERRUPTED)
    main = [PromptEntry(S, "go"), response(2, "c1"), failed]

    def subagent(in_background):
        note = SubagentNote(at=0, call_id="c1", in_background=in_background)
        return timeline_of(main, [PromptEntry(3 * S, "one"), note]).subagents[0]

    assert subagent(in_background=False).failure is INTERRUPTED
    assert subagent(in_background=True).is_running
