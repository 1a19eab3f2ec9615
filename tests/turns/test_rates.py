"""What a bill shows of the rate. The costs are worked out by hand from the list."""

from dataclasses import replace

import pytest

from hookspan.events import Charge, Usage
from hookspan.turns.prices import Rate
from hookspan.turns.rates import Rates, Reading, read_rate

OPUS = "claude-opus-4-6"
PLAIN = Usage(input_tokens=10_000, output_tokens=1000)  # $0.075
FAST = replace(PLAIN, speed="fast")  # $0.45


def bill(cost, calls, input_tokens=10_000, **more):
    counts = {"one_hour_write_tokens": 0} | more
    return Charge(usage=Usage(input_tokens=calls * input_tokens, output_tokens=calls * 1000, **counts), cost_usd=cost)


@pytest.mark.parametrize("scale", [1, 0.8])
def test_a_fast_call_is_no_change_of_rate(scale):
    assert read_rate(OPUS, bill(0.525 * scale, calls=2), [PLAIN, FAST]) == Reading(Rate(scale), is_certain=True)


def test_short_calls_do_not_add_up_to_a_long_one():
    call = Usage(input_tokens=60_000, output_tokens=1000)
    assert read_rate("claude-haiku-5-5", bill(0.013, calls=2, input_tokens=60_000), [call, call]).rate == Rate()


@pytest.mark.parametrize("seen", [[], [FAST], [FAST] * 3], ids=["none", "one of two", "more than were billed"])
def test_calls_that_were_not_seen_may_have_been_fast(seen):
    assert read_rate(OPUS, bill(0.9, calls=2), seen) == Reading(Rate(), is_certain=False)


def test_output_that_was_not_seen_may_be_a_long_calls():
    provisional = Usage(input_tokens=150_000, output_tokens=1)
    reading = read_rate("claude-haiku-5-5", bill(0.0775, calls=1, input_tokens=150_000), [provisional])
    assert reading == Reading(Rate(), is_certain=False)


def test_a_discount_shows_beside_a_side_call_and_spares_searches():
    reading = read_rate(OPUS, bill(0.12 + 0.01, calls=2, web_searches=1), [PLAIN])
    assert reading == Reading(Rate(0.8), is_certain=False)


@pytest.mark.parametrize(("cost", "counts_one_hour"), [(0.0875, False), (0.125, True)])
def test_a_cli_that_does_not_state_its_one_hour_writes_shows_whether_it_charges_them(cost, counts_one_hour):
    call = replace(PLAIN, cache_write_input_tokens=10_000, one_hour_write_tokens=10_000)
    stated = bill(cost, calls=1, cache_write_input_tokens=10_000, one_hour_write_tokens=None)
    assert read_rate(OPUS, stated, [call]).rate == Rate(counts_one_hour=counts_one_hour)


def test_a_bill_with_no_tokens_shows_no_rate():
    assert read_rate(OPUS, bill(0, calls=0), []) is None


def test_it_takes_two_bills_in_a_row_to_change_the_standing_rate():
    rates = Rates()
    history = []
    for scale in (1, 6, 1, 0.8, 0.8):
        rates.note(OPUS, Rate(scale))
        history.append((rates.of(OPUS).scale, rates.is_confirmed(OPUS)))
    assert history == [(1, True), (1, False), (1, True), (1, False), (0.8, True)]


def test_a_model_that_is_not_listed_has_the_rate_of_its_first_bill():
    rates = Rates()
    assert rates.of("ours") is None
    rates.note("ours", Rate(2))
    assert (rates.of("ours"), rates.is_confirmed("ours")) == (Rate(2), False)
