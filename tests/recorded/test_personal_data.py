"""One recorded run, with a customer's data put in its prompt and its tools' output, through each way in."""

import json

import pytest

import hookspan
from hookspan.privacy.pseudonyms import pseudonym, user_pseudonym
from hookspan.store.spans import SpanStore
from recorded import recording as recordings
from recorded.through_client import through_client
from recorded.through_commands import through_hooks, through_import

KEY = "a-made-up-key-for-pseudonyms"
POLICY = {"personal": True, "pseudonym_key": KEY}
CUSTOMER = "Ann@example.com 4111-1111-1111-1111 cvv 737 from 203.0.113.7"


@pytest.fixture
def recording(tmp_path, monkeypatch):
    rows = json.dumps(recordings._read_rows(recordings.FRAMES / "calls.jsonl", tmp_path))
    rows = rows.replace("word asked", CUSTOMER).replace("Here is", CUSTOMER)
    monkeypatch.setattr(recordings, "_read_rows", lambda file, root: json.loads(rows))
    return recordings.Recording("calls", tmp_path)


@pytest.mark.parametrize("through", [through_client, through_hooks, through_import])
def test_each_way_in_gives_the_same_pseudonyms_and_keeps_no_personal_data(through, recording):
    spans = through(recording, POLICY)
    email, ip = pseudonym("email", "ann@example.com", KEY), pseudonym("ip", "203.0.113.7", KEY)
    masked = f"{email} [redacted] cvv [redacted] from {ip}"
    assert f"Exit code 1\n{masked}" in [span.attributes.get("gen_ai.tool.call.result") for span in spans]

    kept = [file for file in (recording.root / "hookspan").rglob("*") if file.is_file() and file.stem != "config"]
    everything = repr(spans).encode() + b"".join(file.read_bytes() for file in kept)
    assert [leak for leak in ("@example", "4111-", "cvv 737", "203.0", KEY) if leak.encode() in everything] == []


def test_the_user_has_a_pseudonym_on_each_span_and_in_the_bills(recording):
    with hookspan.context(user_id="u-4242"):
        spans = through_client(recording, POLICY)
    store = SpanStore()
    store.add(spans)
    user = user_pseudonym("u-4242", KEY)
    assert {span.attributes["user.id"] for span in spans if span.name != "connect"} == {user}
    assert [tuple(row) for row in store.rows("SELECT DISTINCT user FROM bills")] == [(user,)]
