"""A command hook does without the compiled libraries, and must get the same results."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hookspan import _compiled
from hookspan.privacy.secrets import names, places

LITERALS = tuple({*places.TRIGGERS, *names.STEMS})


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from([*sorted(LITERALS), " ", "x", "?"]), max_size=8).map("".join))
def test_every_literal_is_found_even_inside_another(text):
    assert _compiled.finder_of(LITERALS)(text) == {literal for literal in LITERALS if literal in text}


@pytest.mark.parametrize("value", [{"a": ["é\n\x00\u2028", None, True, 1.5]}, 2**70, "cut \ud83d", {1: 2}], ids=ascii)
def test_json_is_as_the_standard_librarys(value):
    assert _compiled.dumps(value) == json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    assert _compiled.loads(json.dumps(value).encode()) == json.loads(json.dumps(value))
