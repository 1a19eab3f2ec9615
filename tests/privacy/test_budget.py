"""The limit on the scrub's work spares ordinary text, and holds only where an agent waits."""

import pytest

from hookspan import Policy
from hookspan.hooks.gates import gate_for
from hookspan.privacy import Gate
from hookspan.privacy.scrub import TOO_SLOW
from hookspan.privacy.secrets.budget import Budget
from privacy.ordinary import ordinary_texts

TEXTS = ordinary_texts()
ONLY_NAMES = "pw:" * 5000


@pytest.mark.parametrize("name", TEXTS)
def test_an_ordinary_text_comes_out_as_with_no_limit(name):
    policy = Policy(personal=True)
    assert Gate(policy).text(TEXTS[name]) == Gate(policy, is_awaited=False).text(TEXTS[name])


def test_small_objects_that_fit_the_bound_are_all_kept():
    tags = [{"key": f"k{number}", "value": number} for number in range(550)]
    assert Gate(Policy(personal=True)).clean(tags) == tags


@pytest.mark.parametrize("row", ["a,password\n", "password  a\n", "| a | secret |\n", "a,password\nb,token\n"])
def test_rows_that_all_look_like_headings_take_linear_work(row):
    def work_for(rows):
        budget = Budget(10**9)
        Gate(Policy()).scrubber.scrub(row * rows, budget=budget)
        return 10**9 - budget.left

    assert work_for(400) < 11 * work_for(40)


def test_a_larger_bound_has_more_work():
    text = TEXTS["lexer"] * 3
    assert Gate(Policy(max_bytes=100_000)).text(text) == text


def test_each_of_several_heavy_texts_keeps_its_first_lines():
    texts = [TEXTS[name] for name in ("lexer", "tests", "minified", "logfmt")]
    kept = Gate(Policy()).clean(texts)
    assert [text[:200] for text in kept] == [text[:200] for text in texts]
    assert all(text.endswith("more characters cut]") for text in kept)


def test_a_secret_is_masked_after_the_budget_is_spent():
    kept = Gate(Policy()).clean([TEXTS["lexer"], TEXTS["tests"], "DB_PASSWORD=tulip"])
    assert kept[-1] == "DB_PASSWORD=[redacted]"


@pytest.mark.logs
def test_a_text_of_nothing_but_names_is_dropped_and_says_so():
    assert Gate(Policy()).clean({"stdout": ONLY_NAMES, "code": 1}) == {"stdout": TOO_SLOW, "code": 1}


def test_an_import_or_a_flush_drops_nothing():
    text = "A_TOKEN=tulip\n" * 1100
    assert Gate(Policy()).text(text) != Gate(Policy(), is_awaited=False).text(text)
    assert gate_for(Policy(), []).text(text).startswith("A_TOKEN=[redacted]\n" * 800)


def test_a_list_that_uses_up_the_work_is_cut_and_says_so():
    *kept, note = Gate(Policy()).clean([f"DB_PW={number:04}" for number in range(3000)])
    assert len(kept) < 1500  # There is room for them all.
    assert note == f"…[{3000 - len(kept)} more items cut]"
