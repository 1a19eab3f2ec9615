"""How one connection's bills set the price of its calls, and of other connections'. These need no binary."""

from types import SimpleNamespace

import pytest

from hookspan.events import Charge, Usage
from hookspan.sdk import billing
from hookspan.turns.rates import Rates

OPUS = "claude-opus-4-6"
CALL = Usage(input_tokens=10_000, output_tokens=1000, one_hour_write_tokens=0)  # $0.075 on the list.


@pytest.fixture(autouse=True)
def a_new_process(monkeypatch):
    monkeypatch.setattr(billing, "_rates", Rates())


def play_turn(connection, stated, calls_billed=1):
    """One call waits for its bill. Gives that call's cost, and the turn's other cost."""
    usage = Usage(input_tokens=10_000 * calls_billed, output_tokens=1000 * calls_billed, one_hour_write_tokens=0)
    charges = {OPUS: Charge(usage=usage, cost_usd=stated)}
    connection.charge(SimpleNamespace(totals=charges, increment=charges), now=0, waiting=[(OPUS, CALL)])
    return connection.price(OPUS, CALL), connection.settle()


def test_a_discount_applies_to_its_connection_at_once_and_to_others_after_a_second_bill():
    connection = billing.Billing(history=None)
    assert play_turn(connection, stated=0.06) == (pytest.approx(0.06), None)
    assert billing.Billing(history=None).price(OPUS, CALL) == pytest.approx(0.075)
    play_turn(connection, stated=0.06)
    assert billing.Billing(history=None).price(OPUS, CALL) == pytest.approx(0.06)


def test_a_bill_with_calls_that_were_not_seen_does_not_set_the_price_of_the_next_turn():
    connection = billing.Billing(history=None)
    play_turn(connection, stated=0.525, calls_billed=2)
    assert connection.price(OPUS, CALL) == pytest.approx(0.075)
