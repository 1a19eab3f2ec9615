"""The `traced_agent` fixture. pytest loads this module in every run, so all else waits until a test asks for it."""

from __future__ import annotations

import os
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import pytest

if TYPE_CHECKING:
    from .testing._agent import TracedAgent
    from .testing._cassette import Cassette
    from .testing._secrets import SecretSearch

_AGENT = pytest.StashKey["TracedAgent"]()
_IGNORED = pytest.StashKey[list[str | None]]()  # The hosts that vcrpy does not record.
_API = "https://api.anthropic.com"


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "allow_secrets(*values): hookspan may record these made-up secrets in a cassette; with none, any."
    )


@pytest.fixture
def traced_agent(request: pytest.FixtureRequest) -> Iterator[TracedAgent]:
    """Runs the real Claude Code binary in a sandbox, on a script or, with `@pytest.mark.vcr`, on a cassette."""
    from .testing._agent import TracedAgent

    with TracedAgent(_cassette_of(request)) as agent:
        request.node.stash[_AGENT] = agent
        yield agent


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    """vcrpy goes on recording the test's own requests. Ours to the model have a cassette of their own, with no key."""
    if "traced_agent" in getattr(item, "fixturenames", ()) and item.get_closest_marker("vcr"):
        is_recording = item.config.getoption("--record-mode", None) not in (None, "none")
        if is_recording or any("record_mode" in mark.kwargs for mark in item.iter_markers("vcr")):
            hosts = [host for mark in item.iter_markers("vcr") for host in mark.kwargs.get("ignore_hosts", ())]
            item.stash[_IGNORED] = hosts = [*hosts, urlsplit(_upstream()).hostname]
            item.add_marker(pytest.mark.vcr(ignore_hosts=hosts), append=False)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    agent = item.stash.get(_AGENT, None)
    if agent and report.when == "call" and report.failed and (waterfall := agent.waterfall()):
        report.sections.append(("hookspan trace", waterfall))
    return report


def _upstream() -> str:
    return os.environ.get("HOOKSPAN_RECORD_URL", "").strip().rstrip("/") or _API


def _cassette_of(request: pytest.FixtureRequest) -> Cassette | None:
    marks = list(request.node.iter_markers("vcr"))
    if not marks:
        return None
    try:
        from .testing._cassette import Cassette
        from .testing._upstream import Upstream

        folder, name = map(request.getfixturevalue, ("vcr_cassette_dir", "default_cassette_name"))
    except (ImportError, pytest.FixtureLookupError):
        pytest.fail('Cassettes need the test extra: pip install "hookspan[test]"', pytrace=False)
    marked = next((mark.kwargs["record_mode"] for mark in marks if "record_mode" in mark.kwargs), "none")
    mode = request.config.getoption("--record-mode") or marked
    if mode != "none" and urlsplit(_upstream()).hostname not in request.node.stash.get(_IGNORED, ()):
        pytest.fail("Set HOOKSPAN_RECORD_URL before pytest starts, or vcrpy would record your key.", pytrace=False)
    key = os.environ.get("HOOKSPAN_RECORD_API_KEY", "").strip()
    upstream = Upstream(_upstream(), key, needs_key=_upstream() == _API)
    test = str(request.config.cwd_relative_nodeid(request.node.nodeid))
    return Cassette(Path(folder), name, mode, test, upstream, request.config.rootpath, _secret_search(request))


def _secret_search(request: pytest.FixtureRequest) -> SecretSearch | None:
    from .testing._secrets import SecretSearch

    marks = list(request.node.iter_markers("allow_secrets"))
    allowed = [value for mark in marks for value in mark.args]
    if any(mark.kwargs for mark in marks) or not all(isinstance(value, str) and value for value in allowed):
        pytest.fail('allow_secrets takes the secrets as strings: allow_secrets("one", "two").', pytrace=False)
    if any(not mark.args for mark in marks):
        return None
    return SecretSearch(allowed)
