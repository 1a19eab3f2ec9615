"""The `traced_agent` fixture. pytest loads this module in every run, so all else waits until a test asks for it."""

from __future__ import annotations

import os
import warnings
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import pytest

if TYPE_CHECKING:
    from .testing._agent import TracedAgent
    from .testing._cassette import Cassette, Recording
    from .testing._secrets import SecretSearch

_AGENT = pytest.StashKey["TracedAgent"]()
_IGNORED = pytest.StashKey[list[str | None]]()  # The hosts that vcrpy does not record.
_API = "https://api.anthropic.com"
_FAIL_WHEN_STALE = "hookspan_fail_on_stale_cassette"


def pytest_addoption(parser: pytest.Parser) -> None:
    help_ = "Fail a replay whose model, system prompt, tools or subagents are not the recorded ones."
    parser.addini(_FAIL_WHEN_STALE, help_, type="bool", default=False)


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
def pytest_fixture_setup(fixturedef: pytest.FixtureDef[object], request: pytest.FixtureRequest) -> None:
    """Keeps vcrpy off the model's host, since our requests to that have a cassette of their own, with no key.

    vcrpy goes on recording the test's other requests. The marker that does this is added just before pytest-recording
    reads the markers, which is the first moment at which `vcr_config` can be asked whether the test records.
    """
    if fixturedef.argname != "vcr_markers" or "traced_agent" not in request.fixturenames:
        return
    marks = list(request.node.iter_markers("vcr"))
    if not marks or _record_mode(request) == "none":
        return
    hosts = [urlsplit(_upstream()).hostname]
    for settings in (request.getfixturevalue("vcr_config"), *(mark.kwargs for mark in marks)):
        hosts += settings.get("ignore_hosts", ())
    request.node.stash[_IGNORED] = hosts
    request.node.add_marker(pytest.mark.vcr(ignore_hosts=hosts), append=False)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    """Warns of guards that failed open. Only when the test has passed is it known whether it looked at them."""
    __tracebackhide__ = True
    yield
    agent = item.stash.get(_AGENT, None)
    if agent and (failures := agent.unexpected_failures()):
        from .testing import FailedOpenWarning

        advice = "If the test expects that, assert on the call's `failed_guards` or the hook's `failed_open`."
        file, line_index, _ = item.reportinfo()
        message = " ".join([*failures, advice])
        warnings.warn_explicit(message, FailedOpenWarning, filename=str(file), lineno=(line_index or 0) + 1)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """Adds the agent's trace to the report of a test that failed."""
    report = yield
    agent = item.stash.get(_AGENT, None)
    if agent and report.when == "call" and report.failed and (waterfall := agent.waterfall()):
        report.sections.append(("hookspan trace", waterfall))
    return report


def _upstream() -> str:
    """The URL of the API that a recording is made from."""
    return os.environ.get("HOOKSPAN_RECORD_URL", "").strip().rstrip("/") or _API


def _cassette_of(request: pytest.FixtureRequest) -> Cassette | None:
    """The test's cassette, or None if the test has no `vcr` marker and so runs on a script."""
    if not request.node.get_closest_marker("vcr"):
        return None
    try:
        from .testing._cassette import Cassette
        from .testing._upstream import Upstream

        folder = request.getfixturevalue("vcr_cassette_dir")
        name = request.getfixturevalue("default_cassette_name")
    except (ImportError, pytest.FixtureLookupError):
        pytest.fail('Cassettes need the test extra: pip install "hookspan[test]"', pytrace=False)
    recording = _recording(request)
    is_vcrpy_recording = recording.mode != "none" and not recording.is_disabled
    if is_vcrpy_recording and urlsplit(_upstream()).hostname not in request.node.stash.get(_IGNORED, ()):
        pytest.fail("Set HOOKSPAN_RECORD_URL before pytest starts, or vcrpy would record your key.", pytrace=False)
    key = os.environ.get("HOOKSPAN_RECORD_API_KEY", "").strip()
    upstream = Upstream(_upstream(), key, needs_key=_upstream() == _API)
    test = str(request.config.cwd_relative_nodeid(request.node.nodeid))
    return Cassette(
        folder=Path(folder),
        name=name,
        recording=recording,
        test=test,
        upstream=upstream,
        project=request.config.rootpath,
        search=_secret_search(request),
    )


def _recording(request: pytest.FixtureRequest) -> Recording:
    from .testing._cassette import Recording

    return Recording(
        mode=_record_mode(request),
        is_mode_fixed=bool(_configured_mode(request)) and not _marked_mode(request),
        is_disabled=request.getfixturevalue("disable_recording"),
        fails_when_stale=request.config.getini(_FAIL_WHEN_STALE),
    )


def _record_mode(request: pytest.FixtureRequest) -> str:
    """The record mode of the test's cassette.

    A marker's mode is the test's default, so an explicit `--record-mode` beats it. With no such marker, the mode in
    `vcr_config` beats the flag, as in pytest-recording. `--record-mode=none` always holds, since recording costs money.
    """
    flag: str | None = request.config.getoption("--record-mode")
    if flag == "none":
        return "none"
    marked = _marked_mode(request)
    if marked:
        return flag or marked
    mode: str = _configured_mode(request) or request.getfixturevalue("record_mode")
    return mode


def _marked_mode(request: pytest.FixtureRequest) -> str | None:
    """The `record_mode` of the closest `vcr` marker that has one: the test's, its class's or its module's."""
    for mark in request.node.iter_markers("vcr"):
        mode: str | None = mark.kwargs.get("record_mode")
        if mode:
            return mode
    return None


def _configured_mode(request: pytest.FixtureRequest) -> str | None:
    """The `record_mode` of the `vcr_config` fixture."""
    mode: str | None = request.getfixturevalue("vcr_config").get("record_mode")
    return mode


def _secret_search(request: pytest.FixtureRequest) -> SecretSearch | None:
    """The search that keeps secrets out of a cassette, or None if a bare `allow_secrets` allows any."""
    from .testing._secrets import SecretSearch

    marks = list(request.node.iter_markers("allow_secrets"))
    allowed = [value for mark in marks for value in mark.args]
    if any(mark.kwargs for mark in marks) or not all(isinstance(value, str) and value for value in allowed):
        pytest.fail('allow_secrets takes the secrets as strings: allow_secrets("one", "two").', pytrace=False)
    if any(not mark.args for mark in marks):
        return None
    return SecretSearch(allowed)
