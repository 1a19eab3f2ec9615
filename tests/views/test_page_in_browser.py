"""`show --html`, as a reader meets it."""

from contextlib import ExitStack

import pytest

from browser import FAINT_TEXT, chromium, open_all, opened, scrolls_sideways
from views.stored import HEBREW, JSON_FILE, a_bit_of_everything, html, one_failure_among

pytestmark = pytest.mark.binary


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser, tmp_path):
    with ExitStack() as stack:

        def visit(**options):
            file = tmp_path / "trace.html"
            file.write_text(html())
            return stack.enter_context(opened(browser, file, **options))

        yield visit


def row(tab, text):
    return tab.locator(".row", has=tab.locator("summary", has_text=text)).first


def is_in_view(locator):
    return locator.is_visible() and 0 <= locator.bounding_box()["y"] < 800


@pytest.mark.parametrize(("width", "mode"), [(390, "light"), (390, "dark"), (1280, "light"), (1280, "dark")])
def test_all_of_it_fits_and_can_be_read(visit, width, mode):
    a_bit_of_everything()
    tab = visit(width=width, mode=mode)
    read = row(tab, "package.json")
    assert read.locator(".subject").bounding_box()["width"] > 60
    assert read.locator(".track i").is_visible()
    assert not scrolls_sideways(tab)

    open_all(tab)
    assert not scrolls_sideways(tab)
    assert tab.evaluate(FAINT_TEXT) == []
    output = read.locator(".code pre").last
    assert output.inner_text() == JSON_FILE
    assert output.bounding_box()["width"] > 250


def test_hostile_text_stays_text_and_no_other_script_can_run(visit):
    a_bit_of_everything()
    tab = visit()
    open_all(tab)
    assert tab.title().startswith("Rule 0")
    assert tab.locator("img, a:not([href^='#'])").count() == 0
    assert tab.locator("script").count() == 1
    text = tab.locator("main").inner_text()
    assert "<script>document.title='owned'</script>{{ 7 * 7 }}\\u202e" in text
    assert not {"\u202e", "\x1b"} & set(text)
    policy = tab.locator("meta[http-equiv]").get_attribute("content")
    assert policy.startswith("default-src 'none'")
    assert policy.partition("script-src ")[2].startswith("'sha256-")


@pytest.mark.parametrize(("width", "scripts"), [(390, False), (1280, True)])
def test_one_failure_among_300_calls_is_found_at_once(visit, width, scripts):
    one_failure_among(300)
    tab = visit(width=width, scripts=scripts)
    link = tab.locator("#failures a")
    assert is_in_view(link)
    assert "1 failed, 79 passed" in link.inner_text()
    assert tab.locator("main").bounding_box()["height"] < 3000

    link.click()
    failed = tab.locator(".row.error")
    failed.locator(".opened").wait_for()
    assert is_in_view(failed.locator("summary").first)
    assert failed.inner_text().count("assert 41 == 42") == 1
    assert "collected 80 items" not in failed.inner_text()
    failed.get_by_text("earlier lines").click()
    assert failed.inner_text().count("Exit code 1\ncollected 80 items\n") == 1

    # This row is in a folded stretch.
    costliest = tab.locator("#costliest a").first
    costliest.click()
    target = tab.locator(costliest.get_attribute("href"))
    target.wait_for()
    assert is_in_view(target)


def test_the_keyboard_reaches_a_failure_and_opens_rows(visit):
    one_failure_among(30)
    tab = visit()
    for _ in range(3):  # Past the links of the cost and the time.
        tab.keyboard.press("Tab")
    assert "pytest" in tab.locator(":focus").inner_text()
    assert tab.locator(":focus").evaluate("link => getComputedStyle(link).outlineStyle") == "solid"
    tab.keyboard.press("Enter")
    tab.locator(".row.error[open] > summary:focus").wait_for()
    tab.keyboard.press("Space")
    assert not tab.locator(".row.error .opened").is_visible()


def test_turns_read_as_a_conversation_on_one_time_scale(visit):
    a_bit_of_everything()
    tab = visit()
    prompts = tab.locator(".turn .prompt")
    assert [text.split()[1] for text in prompts.all_inner_texts()[:2]] == ["Rule", "Run"]
    assert prompts.first.bounding_box()["height"] < 300
    assert "392 more lines" in prompts.first.inner_text()
    assert "POST /chat" in tab.locator(".outside").inner_text()

    widths = [bar.bounding_box()["width"] for bar in tab.locator("#turns .track i").all()]
    assert [round(120 * width / max(widths)) for width in widths] == [30, 120, 60]


def test_a_row_has_the_colour_of_its_gravest_outcome(visit):
    a_bit_of_everything()
    tab = visit()
    style = "bar => getComputedStyle(bar).backgroundColor"
    bars = [row(tab, text).locator(".track i").first.evaluate(style) for text in ("package.json", "deploy", "pytest")]
    assert len(set(bars)) == 3
    assert "error" in row(tab, "pytest").get_attribute("class")


def test_a_hebrew_sentence_runs_from_right_to_left(visit):
    a_bit_of_everything()
    answer = visit().locator(".turn .said pre", has_text=HEBREW).first
    left_of = """(pre, word) => {
        const range = new Range(), start = pre.firstChild.data.indexOf(word);
        range.setStart(pre.firstChild, start);
        range.setEnd(pre.firstChild, start + word.length);
        return range.getBoundingClientRect().left;
    }"""
    lefts = [answer.evaluate(left_of, word) for word in HEBREW.split()]
    assert lefts == sorted(lefts, reverse=True)
