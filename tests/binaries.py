"""Keeps the tests that start an agent, an npm tool or a browser apart from the rest, which `nox -s quick` runs.

Such a test has the mark `binary`. It gets that by using the `binary` fixture, as `stage` does, or `traced_agent`.
A test without the mark is stopped when it starts such a program, and one that has it in vain is named in the summary.
"""

import os
import shutil
import sys
from pathlib import Path

import pytest

PROGRAMS = {"claude", "codex", "copilot", "opencode", "node", "npm", "npx", "prettier"}  # Playwright starts node.
_FIXTURES = {"binary", "traced_agent"}
_IN_VAIN = "marked binary in vain"


class Starts:
    """What this process starts during one test. Python reports each start to its audit hooks."""

    def __init__(self):
        self.begin(is_allowed=True, scratch=None)

    def begin(self, is_allowed, scratch):
        """A program in the folder `scratch` is a stand-in that the test wrote, whatever its name."""
        self.is_allowed = is_allowed
        self.has_started_any = False
        self.refused = None
        self._scratch = scratch

    def hear(self, event, arguments):
        if event == "socket.connect" and isinstance(arguments[1], str):  # To a fork server, as the oracle has.
            self.has_started_any = True
        if event not in ("subprocess.Popen", "os.fork"):
            return
        self.has_started_any = True
        if event == "os.fork" or self.is_allowed:
            return
        program, _, _, env = arguments
        if Path(os.fsdecode(program)).name not in PROGRAMS:
            return
        found = shutil.which(os.fsdecode(program), path=os.pathsep.join(os.get_exec_path(env)))
        if found and not Path(found).is_relative_to(self._scratch):
            self.refused = f"This test starts {found}, so it needs @pytest.mark.binary."
            raise PermissionError(self.refused)


_starts = Starts()
sys.addaudithook(_starts.hear)


@pytest.fixture
def binary():
    """A fixture that leads to a binary asks for this one, and so marks each test that uses it."""


@pytest.hookimpl(tryfirst=True)  # Before `-m` selects.
def pytest_collection_modifyitems(items):
    for item in items:
        if _FIXTURES.intersection(item.fixturenames):
            item.add_marker("binary")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """A module's fixture, such as its browser, is set up before the fixture below, for the first test that needs it."""
    _starts.is_allowed = item.get_closest_marker("binary") is not None


@pytest.fixture(autouse=True)
def binaries_need_the_mark(request, tmp_path_factory):
    is_marked = request.node.get_closest_marker("binary") is not None
    _starts.begin(is_allowed=is_marked, scratch=tmp_path_factory.getbasetemp())
    yield
    if _starts.refused:  # The code under test may have swallowed the error.
        pytest.fail(_starts.refused, pytrace=False)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    result = yield
    if _starts.is_allowed and not _starts.has_started_any and "browser" not in item.fixturenames:
        item.user_properties.append((_IN_VAIN, True))
    return result


def pytest_terminal_summary(terminalreporter):
    for report in terminalreporter.stats.get("passed", ()):
        if (_IN_VAIN, True) in report.user_properties:
            terminalreporter.line(f"{report.nodeid} is marked binary, but started no program.", yellow=True)
