"""Opens hookspan's pages in Chromium, and measures what a reader would see."""

import shutil
from contextlib import contextmanager

import pytest

# The text whose colour has a contrast below 4.5 with the nearest background behind it.
FAINT_TEXT = """() => {
    const channels = colour => colour.match(/[\\d.]+/g).map(Number);
    const linear = value => value <= 10 ? value / 3294.6 : ((value / 255 + 0.055) / 1.055) ** 2.4;
    const luminance = ([r, g, b]) => 0.2126 * linear(r) + 0.7152 * linear(g) + 0.0722 * linear(b);
    const behind = element => {
        const colour = channels(getComputedStyle(element).backgroundColor);
        return colour[3] === 0 ? behind(element.parentElement) : colour;
    };
    const hasText = element => [...element.childNodes].some(node => node.nodeType === 3 && node.data.trim());
    return [...document.querySelectorAll("main *, footer")].filter(hasText).filter(element => {
        const both = [channels(getComputedStyle(element).color), behind(element)].map(luminance);
        return (Math.max(...both) + 0.05) / (Math.min(...both) + 0.05) < 4.5;
    }).map(element => element.textContent);
}"""


@contextmanager
def chromium():
    """For a fixture of a module at most: while it lasts, Playwright's event loop keeps async tests from running."""
    playwright = pytest.importorskip("playwright.sync_api")
    if not shutil.which("chromium"):
        pytest.skip("it needs chromium, which .ci/run installs")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"))


@contextmanager
def opened(browser, file, width=1280, mode="light", scripts=True):
    """It fails if the page asks for anything, or if the browser complains about it."""
    tab = browser.new_page(viewport={"width": width, "height": 800}, color_scheme=mode, java_script_enabled=scripts)
    requests = []
    complaints = []
    tab.on("request", lambda request: requests.append(request.url))
    tab.on("console", lambda message: complaints.append(message.text))
    tab.on("pageerror", lambda error: complaints.append(error.message))
    tab.goto(file.as_uri())
    yield tab
    tab.close()
    assert requests == [file.as_uri()]
    assert complaints == []


def open_all(tab):
    tab.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")


def scrolls_sideways(tab):
    return tab.evaluate("document.documentElement.scrollWidth > innerWidth")
