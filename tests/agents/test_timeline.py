"""Orders of entries that are hard to get from a real binary on cue. Times are in seconds."""

from hookspan.agents.entries import Block, CallResult, Ending, PromptEntry
from hookspan.events import ToolRequest, Usage
from hookspan.hooks.spans.billing import Bills
from hookspan.hooks.timeline import Timeline

S = 10**9


def response(at, call=None):
    parts = [ToolRequest(id=call, name="Agent", input={})] if call else []
    return Block(f"response {at}", at * S, parts=parts, usage=Usage(10, at, 0, 0), is_final=True)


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
