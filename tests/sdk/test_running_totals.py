"""Before 2.1.358 a result has only running totals. A turn's bill is what they have grown by."""

import json
import os
from types import SimpleNamespace

import pytest

from hookspan.events import Charge, Usage
from hookspan.sdk.billing import Billing
from hookspan.sdk.transcripts import Resumed, Transcripts

MODEL = "a model with no list price"


def usage(output):
    return Usage(input_tokens=0, output_tokens=output, cache_read_input_tokens=0, cache_write_input_tokens=0)


def billed(billing, total, own):
    """The output tokens that are billed for a result with these running and own counts."""
    totals = {MODEL: Charge(usage(total), cost_usd=total / 100)}
    charges = billing.charge(SimpleNamespace(totals=totals, increment=None, is_error=False, own_usage=usage(own)), 0)
    return charges and charges[MODEL].usage.output_tokens


def left_by_a_process(path, output, modified=1000):
    line = {"type": "cost-state", "modelUsage": {MODEL: {"outputTokens": output, "costUSD": output / 100}}}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(line, separators=(",", ":")) + "\n")
    os.utime(path, (modified, modified))


def billing_after(config, resumed, session_id):
    transcripts = Transcripts(config, since=0, resumed=resumed)
    transcripts.started_in("/shop")
    transcripts.follow(session_id)
    return Billing(history=transcripts.of_resumed_session)


def test_totals_that_fall_have_begun_again():
    billing = Billing(history=None)
    assert [billed(billing, total, own=5) for total in (10, 25, 5)] == [10, 15, 5]


def test_a_crash_with_no_totals_is_no_reset():
    billing = Billing(history=None)
    billed(billing, 10, own=10)
    assert billing.charge(SimpleNamespace(totals={}, increment=None, is_error=True), 0) is None
    assert billed(billing, 25, own=15) == 15


@pytest.mark.parametrize(
    ("resumed", "session_id", "project"),
    [
        pytest.param(Resumed("old", fork=False), "old", "-shop", id="resume"),
        pytest.param(Resumed("old", fork=True), "new", "-elsewhere", id="fork from another project"),
        pytest.param(Resumed(None, fork=False), "old", "-shop", id="continue"),
        pytest.param(Resumed(None, fork=True), "new", "-shop", id="fork of the latest"),
    ],
)
def test_a_first_turn_is_not_billed_what_the_earlier_process_left(tmp_path, resumed, session_id, project):
    left_by_a_process(tmp_path / "projects" / "-shop" / "older.jsonl", 7, modified=10)
    left_by_a_process(tmp_path / "projects" / project / "old.jsonl", 100)
    assert billed(billing_after(tmp_path, resumed, session_id), total=130, own=20) == 30


@pytest.mark.parametrize("earlier", ["gone", "../*"])
def test_without_the_earlier_transcript_only_the_first_bill_is_unknown(tmp_path, earlier):
    left_by_a_process(tmp_path / "projects" / "other.jsonl", 100)
    billing = billing_after(tmp_path, Resumed(earlier, fork=True), "new")
    assert [billed(billing, total, own=20) for total in (130, 150)] == [None, 20]


def test_totals_that_are_all_the_turns_own_need_no_transcript(tmp_path):
    assert billed(billing_after(tmp_path, Resumed("gone", fork=False), "gone"), total=20, own=20) == 20
