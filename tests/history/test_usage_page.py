"""`hookspan usage --html`."""

import shutil
from dataclasses import replace
from datetime import date, timedelta

import pytest

from history.test_usage import SECOND, charge, turn
from hookspan.store.spans import SpanStore, StoredSpan
from hookspan.views.bill_chart import chart_of
from support import cli

HOSTILE = '</title></style><img src=x onerror="alert(1)">\x1b[31m' + "w" * 150
LOWEST_CONTRAST = """() => {
    const light = colour => colour.match(/[\\d.]+/g).slice(0, 3).map(part => part / 255)
        .map(part => part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4)
        .reduce((sum, part, index) => sum + part * [0.2126, 0.7152, 0.0722][index], 0.05);
    const behind = element => {
        const colour = getComputedStyle(element).backgroundColor;
        return colour == "rgba(0, 0, 0, 0)" ? behind(element.parentElement) : colour;
    };
    const ratios = [...document.querySelectorAll("body *")].filter(element => element.textContent.trim())
        .map(element => light(getComputedStyle(element).color) / light(behind(element)));
    return Math.min(...ratios.map(ratio => Math.max(ratio, 1 / ratio)));
}"""


def on_day(day, span):
    return replace(span, start=span.start + day * 86_400 * SECOND, end=span.end + day * 86_400 * SECOND)


def cache_miss(number):
    attributes = {
        "gen_ai.operation.name": "chat",
        "hookspan.cache.missed_tokens": 9000,
        "hookspan.cache.miss_cost.usd": 0.77,
        "hookspan.cache.miss_reason": "expired",
    }
    return StoredSpan(f"{number:032x}", "miss", f"turn{number}", "chat model", 1, 2, attributes=attributes)


def page_of(*arguments):
    done = cli("usage", "--html", *arguments)
    assert done.exit_code == 0, done.output
    return done.stdout


@pytest.mark.parametrize(
    ("days", "unit", "columns"), [(0, "day", 1), (9, "day", 10), (70, "week", 11), (730, "month", 25)]
)
def test_the_chart_has_a_column_for_each_period_with_or_without_a_cost(days, unit, columns):
    first = date(2026, 3, 2)
    chart = chart_of([(first, "a", 1.0), (first + timedelta(days), "b", 3.0)])
    assert (chart.unit, len(chart.columns), chart.series) == (unit, columns, ["b", "a"])
    heights = sorted(segment.height for column in chart.columns for segment in column.segments)
    assert heights[1] == pytest.approx(3 * heights[0])


def test_the_cheapest_groups_share_a_colour():
    chart = chart_of([(date(2026, 3, 2), f"group {cost}", cost) for cost in range(1, 10)])
    assert chart.columns[0].segments[-1].text == "2 Mar 2026, 4 others: $10.00"


def test_a_page_has_only_the_findings_of_its_turns():
    SpanStore().add([turn(1, tenant="a"), cache_miss(1), turn(2, tenant="b")])
    assert "$0.77" in page_of("--where", "tenant=a")
    assert "No findings." in page_of("--where", "tenant=b")


def test_a_page_says_when_there_is_nothing_to_draw():
    assert "No turn matches." in page_of()
    SpanStore().add([turn(1, charge("our-7b", 5, None))])
    assert "none of these turns has a cost" in page_of()
    assert "either --html or --json" in cli("usage", "--html", "--json").output


@pytest.mark.binary
@pytest.mark.skipif(not shutil.which("chromium"), reason="it needs chromium, which .ci/run installs")
def test_the_page_reads_in_a_browser(tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    turns = [on_day(number, turn(number, tenant=f"tenant {number}")) for number in range(1, 40)]
    SpanStore().add([*turns, on_day(40, turn(40, tenant=HOSTILE)), cache_miss(1)])
    file = tmp_path / "bill.html"
    file.write_text(page_of("--by", "tenant"))
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        fetched = []
        page.on("request", lambda request: fetched.append(request.url))
        page.goto(file.as_uri())
        assert page.locator("img, script").count() == 0
        assert page.locator(".groups tbody th").first.inner_text().startswith("</title></style><img")
        assert page.locator("svg rect").count() == 40
        assert "$8.20" in page.locator(".totals").inner_text()

        page.keyboard.press("Tab")  # Past the link to the findings.
        for _ in range(2):
            page.keyboard.press("Tab")
            page.keyboard.press("Enter")
        assert page.get_by_role("rowheader", name="tenant 1", exact=True).is_visible()

        for width in (390, 1280):
            for scheme in ("light", "dark"):
                page.set_viewport_size({"width": width, "height": 800})
                page.emulate_media(color_scheme=scheme)
                assert page.evaluate("document.documentElement.scrollWidth") <= width
                assert page.evaluate(LOWEST_CONTRAST) >= 4.5
        assert fetched == [file.as_uri()]


@pytest.mark.parametrize(("is_estimate", "shown"), [(True, "~$0.77"), (False, "$0.77")])
def test_a_finding_is_marked_as_an_estimate_where_the_bill_is(is_estimate, shown):
    SpanStore().add([turn(1, **{"hookspan.cost.estimated": is_estimate}), cache_miss(1)])
    assert f"<strong>{shown}</strong>" in page_of()
