"""A turn's parts add up to the turn, with and without the CLI's own totals. Times are in seconds."""

import json

import pytest

from history.logs import at, write
from hookspan.agents.codex import log as codex_log
from hookspan.agents.entries import Block, Ending, PromptEntry, Totals
from hookspan.agents.jsonl import time_of
from hookspan.events import CUT_OFF, Charge, Usage
from hookspan.hooks.spans.billing import Bills
from hookspan.hooks.timeline import Timeline
from hookspan.turns.bills import guessed_among, other_cost, turn_ended, unexplained

S = 10**9
OPUS = "claude-opus-4-6"
CALL = Usage(input_tokens=10_000, output_tokens=1000, cache_read_input_tokens=0, cache_write_input_tokens=0)


def billed(*entries, is_history=True):
    """The end of the one turn, and the cost on each of its chats."""
    timeline = Timeline([(None, entry) for entry in (PromptEntry(at=S, text="go"), *entries)])
    timeline.close()
    (turn,) = timeline.turns
    bills = Bills(timeline, is_history=is_history)
    return bills.ending_of(turn), [bills.cost_of(response) for response in turn.responses.values()]


def response(second, model=OPUS, usage=CALL, is_final=True, **more):
    return Block(response_id=f"msg_{second}", at=second * S, model=model, usage=usage, is_final=is_final, **more)


@pytest.mark.parametrize("is_history", [True, False])
def test_a_stream_that_was_cut_is_in_the_other_cost(is_history):
    cut = response(2, usage=Usage(input_tokens=10_000, output_tokens=1), is_final=False, failure=CUT_OFF)
    ended, chats = billed(cut, response(3), Ending(at=4 * S), is_history=is_history)
    assert chats == [None, pytest.approx(0.075)]
    assert (ended.cost_usd, ended.other_cost_usd) == pytest.approx((0.125025, 0.050025))


def test_a_profile_that_names_no_model_is_priced_as_the_model_that_answered():
    profile = "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/abc123"
    ended, chats = billed(response(2, requested_model=profile), Ending(at=3 * S))
    assert [ended.cost_usd] == chats == [pytest.approx(0.075)]


def test_only_the_model_that_the_cli_does_not_know_is_an_estimate():
    stated = {OPUS: Charge(usage=CALL, cost_usd=0.075), "ours": Charge(usage=CALL, cost_usd=0.06)}
    totals = Totals(at=5 * S, charges=stated, increment=stated, has_unknown_model=True)
    ended, _ = billed(response(2), response(3, model="ours"), Ending(at=4 * S), totals)
    assert {model: charge.is_estimate for model, charge in ended.charges.items()} == {OPUS: False, "ours": True}
    assert guessed_among([OPUS]) == {OPUS}


def test_two_spellings_in_one_bill_are_one_model():
    charge = Charge(usage=CALL, cost_usd=0.075)
    (rest,) = unexplained({OPUS: charge, f"us.anthropic.{OPUS}-v1": charge}, [(OPUS, charge)]).values()
    assert (rest.usage, rest.cost_usd) == (CALL, pytest.approx(0.075))


def test_a_turn_with_a_model_that_has_no_price_claims_no_cost():
    charges = {OPUS: Charge(usage=CALL, cost_usd=0.075), "ours": Charge(usage=CALL)}
    ended = turn_ended(id="turn", at=0, charges=charges)
    assert (ended.usage.output_tokens, ended.cost_usd, other_cost(charges, [])) == (2000, None, None)


@pytest.mark.parametrize(
    ("since", "tiers"), [(0, ["priority", "priority", None]), (3, ["priority", None]), (6, [None])]
)
def test_codexs_service_tier_holds_until_it_changes_wherever_reading_starts(tmp_path, since, tiers):
    def line(second, kind, **body):
        return json.dumps({"timestamp": at(second), "type": "event_msg", "payload": {"type": kind, **body}})

    path = write(
        tmp_path / "rollout.jsonl",
        line(1, "thread_settings_applied", thread_settings={"service_tier": "priority"}),
        line(2, "token_usage_record", usage={}),
        line(2, "user_message", message="thread_settings_applied"),
        line(4, "token_usage_record", usage={}),
        line(5, "thread_settings_applied", thread_settings={}),
        line(7, "token_usage_record", usage={}),
    )
    entries = codex_log.read(str(path), time_of({"timestamp": at(since)}), {})
    assert [entry.usage.service_tier for _, entry in entries if isinstance(entry, Block)] == tiers
