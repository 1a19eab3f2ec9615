import os
import time

import pytest

from files.repo import Agent, Repo


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "shop", old="one\ntwo\nthree\n")


@pytest.fixture
def agent(repo):
    return Agent(repo)


@pytest.fixture
def cpu_clock(monkeypatch):
    """A snapshot's time limits count only the work of this process and its children, however busy the machine is."""

    def seconds_of_work():
        times = os.times()
        return times.user + times.system + times.children_user + times.children_system

    monkeypatch.setattr(time, "monotonic", seconds_of_work)
