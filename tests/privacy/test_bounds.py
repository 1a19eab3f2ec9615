import base64
import json
import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hookspan import Policy
from hookspan.privacy import Gate
from hookspan.privacy.scrub import Scrubber

PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n" + random.Random(1).randbytes(299_992)).decode()


class Hostile:
    def __repr__(self):
        raise RuntimeError


def nested(levels):
    value = []
    for _ in range(levels):
        value = [value]
    return value


def cycle():
    value = {}
    value["self"] = value
    return value


def filtered(value):
    return Policy().filter({"tool_response": value})["tool_response"]


@pytest.mark.parametrize(
    ("make", "says"),
    [
        (lambda: "word " * 20_000_000, "more characters cut]"),
        (lambda: ["word " * 2000] * 10_000, "more items cut]"),
        (lambda: dict.fromkeys(map(str, range(1_000_000))), "more items cut]"),
        (lambda: nested(10_000), "more items cut]"),
        (cycle, "[cycle]"),
        (lambda: b"\xff" * 5, "[binary, 5 bytes]"),
        (lambda: [float("nan"), float("-inf")], '["nan","-inf"]'),
        (lambda: {"\ud800": "a\udfffb"}, '{"?":"a?b"}'),
        (lambda: {Hostile(): Hostile()}, '{"[Hostile]":"[Hostile]"}'),
        (lambda: 10**5000, "[integer"),
    ],
)
def test_any_value_gives_valid_bounded_json_and_spares_the_small_fields(make, says):
    text = Gate(Policy()).json({"tool_response": make(), "error": "Exit code 7"})
    assert len(text.encode()) <= 16_384
    assert json.loads(text, parse_constant=pytest.fail)["error"] == "Exit code 7"
    assert says in text


def test_the_work_does_not_grow_with_the_value(monkeypatch):
    scanned, scrub = [], Scrubber.scrub
    monkeypatch.setattr(Scrubber, "scrub", lambda self, text, *_: scanned.append(len(text)) or scrub(self, text))
    Gate(Policy()).json([f"{n} " * 100_000 for n in range(200)])
    assert 0 < sum(scanned) < 10 * 16_384


def test_the_note_counts_all_that_was_cut():
    kept, _, note = Gate(Policy(max_bytes=200)).text("word " * 100_000).partition("…")
    assert note == f"[{500_000 - len(kept)} more characters cut]"


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (PNG, "[image/png, 300000 bytes]"),
        (f"see data:image/gif;base64,{PNG[:400]} here", "see [image/gif, 300 bytes] here"),
        ({"type": "base64", "media_type": "image/webp", "data": "AAAA"}, "[image/webp, 3 bytes]"),
        ({"type": "image", "mimeType": "image/png", "data": PNG}, "[image/png, 300000 bytes]"),
        (base64.encodebytes(random.Random(2).randbytes(570)).decode(), "[base64, 570 bytes]\n"),
        ("ab12" * 100, "ab12" * 100),
    ],
    ids=["bare", "url", "api block", "mcp block", "wrapped", "a hash is not one"],
)
def test_base64_becomes_a_type_and_a_size(value, expected):
    kept = filtered(value)
    assert (kept["data"] if isinstance(kept, dict) else kept) == expected


def test_a_blob_at_the_cut_does_not_pass_off_what_follows_it_as_its_own():
    kept = filtered(f"{PNG[:40_000]} and then {'words ' * 10_000}")
    assert re.fullmatch(r"\[image/png, at least \d{5} bytes\]…\[\d+ more characters cut\]", kept)


texts = st.builds(lambda text, times: text * times, st.text(max_size=8), st.sampled_from([1, 30, 400]))
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts,
    lambda inner: st.lists(inner) | st.dictionaries(texts, inner),
    max_leaves=30,
)


@given(values, st.sampled_from([64, 100, 500, 4000]))
def test_every_attribute_fits_and_json_stays_valid(value, limit):
    gate = Gate(Policy(max_bytes=limit))
    json.loads(gate.json(value), parse_constant=pytest.fail)
    assert len(gate.json(value).encode()) <= limit
    assert len((gate.text(value) or "").encode()) <= limit


@pytest.mark.logs
def test_a_fault_in_the_gate_drops_the_value(monkeypatch):
    monkeypatch.setattr(Scrubber, "scrub", lambda self, text: 1 / 0)
    assert Policy().filter({"error": "secret"}) == {}
