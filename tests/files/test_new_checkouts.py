"""Lines that an agent writes before their folder is a checkout, or in the call that makes it one."""

import json

import pytest

from files.repo import Agent, Folder, Repo, by
from hookspan.files import folder as folders
from hookspan.files.ledger import CallIds
from support import cli

COMMIT = "git add -A && git commit -qm first"


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path / "new")


@pytest.fixture
def agent(folder):
    return Agent(folder)


def write(agent, file, text):
    called = "Write", {"file_path": str(file)}, str(agent.repo.path)
    agent.watch.begin("write", *called)
    file.parent.mkdir(exist_ok=True)
    file.write_text(text)
    return agent.watch.end("write", CallIds("write", "ab" * 16), called)


@pytest.mark.parametrize("top", [".", "app"])
@pytest.mark.parametrize("then", ["true", COMMIT])
@pytest.mark.parametrize("when", ["in the same call", "in a later call", "by a person"])
def test_lines_from_before_git_init_keep_their_authors(folder, agent, top, then, when):
    folder.sh("mkdir app; echo mine > app/both; echo untouched > app/mine")
    writes = "echo own >> app/both; echo new > app/new"
    init = f"git init -q {top} && cd {top} && {then}"
    if when == "in the same call":
        changes = agent.run(f"{writes}; {init}")
    elif when == "in a later call":
        changes = agent.run(writes)
        assert agent.run(init, "init") is None
    else:
        changes = agent.run(writes)
        folder.sh(init)
    assert (len(changes.paths), changes.added, changes.removed) == (2, 2, 0)
    assert [by(folder.path / "app" / name) for name in ("both", "new", "mine")] == [[None, "call"], ["call"], [None]]


@pytest.mark.parametrize("top", ["new", "new/app", "beside"])
def test_a_file_tools_lines_outlast_git_init_later_edits_and_a_new_name(agent, tmp_path, top):
    write(agent, tmp_path / top / "a", "written\n")
    agent.run(f"git init -q {tmp_path / top}", "init")
    (tmp_path / top).rename(tmp_path / "moved")
    assert by(tmp_path / "moved" / "a") == ["write"]
    Agent(Folder(tmp_path / "moved")).run("echo more >> a", "later")
    assert by(tmp_path / "moved" / "a") == ["write", "later"]


def test_attribution_counts_them(folder, agent, monkeypatch):
    folder.sh("echo mine > a")
    agent.run("echo own >> a")
    folder.sh(f"git init -q && git commit -qm empty --allow-empty && {COMMIT}")
    monkeypatch.chdir(folder.path)
    assert json.loads(cli("attribution", "HEAD~..HEAD", "--json").stdout) == [{"file": "a", "ai": 1, "human": 1}]


def test_a_repository_that_is_made_inside_another(repo):
    agent = Agent(repo)
    agent.run("mkdir app; echo early > app/a", "early")
    changes = agent.run("echo late >> app/a; git init -q app", "late")
    assert (by(repo.path / "app" / "a"), changes.added) == (["early", "late"], 1)


def test_a_script_that_makes_a_repository(folder, agent):
    (folder.path.parent / "scaffold").write_text("mkdir app; cd app; echo new > a; git init -q")
    agent.run("sh ../scaffold")
    assert by(folder.path / "app" / "a") == ["call"]


@pytest.mark.parametrize(("target", "top"), [("", "shop"), ("copy", "copy"), (".", ".")])
def test_what_a_clone_brings_is_not_the_agents(repo, folder, agent, target, top):
    changes = agent.run(f"git clone -q {repo.path} {target} && echo own >> {top}/old")
    assert (by(folder.path / top / "old"), changes.added) == ([None, None, None, "call"], 1)


def test_checkouts_packages_and_environments_inside_the_folder_are_passed_over(folder, agent):
    Repo(folder.path / "other", old="one\n")
    changes = agent.run("mkdir node_modules env; touch node_modules/a env/pyvenv.cfg env/b; echo x > a")
    assert changes.paths == ["a"]


def test_a_home_a_large_folder_and_settings_are_not_watched(folder, agent, tmp_path, monkeypatch):
    assert write(agent, tmp_path / ".ssh" / "config", "Host shop\n") is None
    with monkeypatch.context() as patch:
        patch.setenv("HOME", str(folder.path))
        assert agent.run("echo x > a") is None
    monkeypatch.setattr(folders, "MOST_ENTRIES", 2)
    assert agent.run("touch b c") is None
    assert agent.run("echo x > d") is None
    assert agent.run("mkdir app && cd app && echo x > e").paths == ["e"]
