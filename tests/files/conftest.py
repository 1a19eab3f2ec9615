import pytest

from files.repo import Agent, Repo


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "shop", old="one\ntwo\nthree\n")


@pytest.fixture
def agent(repo):
    return Agent(repo)
