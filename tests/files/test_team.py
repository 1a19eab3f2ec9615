"""Authors through worktrees, other clones and git notes."""

import hashlib
import json
import time

import pytest

from files.repo import Agent, Repo, blame, by
from hookspan.files.ledger import CallIds
from support import cli

COMMIT = "git add -A && git commit -qm work"


def clone(repo, monkeypatch, *options):
    """As on another machine."""
    repo.sh(f"git clone -q {' '.join(options)} file://{repo.path} ../clone")
    monkeypatch.setenv("HOOKSPAN_HOME", str(repo.path.parent / "other-state"))
    monkeypatch.chdir(repo.path.parent / "clone")
    return Repo(repo.path.parent / "clone")


def authors(file):
    return [line["agent"] for line in blame(file)]


def test_two_worktrees_that_are_merged_and_removed_in_a_folder_that_is_renamed(repo):
    for name, edit in ("top", "sed -i '1i first()\\n' old"), ("end", "printf '\\nlast()\\n' >> old"):
        repo.sh(f"git worktree add -q ../{name}")
        tree = Repo(repo.path.parent / name)
        Agent(tree).run(edit, name)
        tree.sh(COMMIT)
    repo.sh(
        "git merge -q top && git merge -q --no-edit end && git worktree remove ../top && git worktree remove ../end"
    )
    assert by(repo.path.rename(repo.path.with_name("store")) / "old") == ["top", "top", None, None, None, "end", "end"]


def test_a_renamed_repository_with_no_commit_keeps_its_authors_and_a_stranger_gets_none(tmp_path):
    Agent(Repo(tmp_path / "a")).run("echo line > new")
    assert by((tmp_path / "a").rename(tmp_path / "b") / "new") == ["call"]
    stranger = Repo(tmp_path / "c", new="line\n").path / "new"
    assert (
        [line["recorded"] for line in blame(stranger)],
        "no record for this repository" in cli("blame", stranger).stderr,
    ) == ([False], True)


def test_a_file_that_is_saved_during_a_long_command_is_unsure_unless_the_command_names_it(repo, agent, monkeypatch):
    command = "pytest old; echo own > named; ./generate"
    agent.begin("call", command)
    repo.sh("echo mine >> old.txt; echo own > named")
    time.sleep(1.1)
    repo.sh("echo own > generated")
    agent.end("call", command)
    (line,) = blame(repo.path / "old.txt")
    assert (line["author"], line["unsure"], line["maybe"]["tool_call_id"]) == ("human", True, "call")
    assert by(repo.path / "named") + by(repo.path / "generated") == ["call"] * 2
    monkeypatch.chdir(repo.path)
    assert {"file": "old.txt", "ai": 0, "human": 1, "unsure": 1} in json.loads(cli("attribution", "--json").stdout)


@pytest.mark.parametrize(
    "hide",
    [
        "git update-index --assume-unchanged old",
        "git config filter.x.clean 'tr a-z b-za'; git config filter.x.smudge 'tr b-za a-z'; "
        f"echo 'old filter=x' > .gitattributes; git add --renormalize old; {COMMIT}",
    ],
    ids=["assume-unchanged", "a filter"],
)
def test_a_file_that_git_sees_otherwise_gives_a_file_tool_its_lines_and_never_more(repo, agent, hide):
    repo.sh(hide)
    agent.run("echo command >> old")
    assert by(repo.path / "old") == [None] * 4
    repo.sh(COMMIT, check=False)
    agent.watch.begin("edit", "Edit", {"file_path": "old"}, str(repo.path))
    repo.sh("echo own >> old")
    agent.watch.end("edit", CallIds("edit", None))
    assert by(repo.path / "old") == [None] * 4 + ["edit"]


@pytest.fixture
def shared(repo, agent, monkeypatch):
    monkeypatch.chdir(repo.path)
    agent.run("printf 'total(a, b)\\nmore()\\n' > 'my é.py'")
    repo.sh(f"sed -i '1a mine()' my*; {COMMIT}")
    assert (cli("attribution", "HEAD~..HEAD").exit_code, repo.sh("git for-each-ref refs/notes")) == (0, b"")
    assert "Wrote 1 note." in cli("attribution", "HEAD~..HEAD", "--write-notes").stderr
    return repo


def test_a_note_follows_the_standard_and_is_written_once(shared):
    attested, about = shared.sh("git notes --ref=ai show").decode().split("\n---\n")
    key = hashlib.sha256(b"claude:session").hexdigest()[:16]
    assert (attested, json.loads(about)["schema_version"]) == (f'"my é.py"\n  {key} 1,3', "authorship/3.0.0")
    prompt = json.loads(about)["prompts"][key]
    assert prompt["agent_id"] == {"tool": "claude", "id": "session", "model": "opus"}
    assert "messages" not in prompt
    assert "Wrote 0 notes" in cli("attribution", "HEAD~..HEAD", "--write-notes").stderr


def test_a_clone_says_that_it_knows_nothing_until_it_has_the_notes(shared, monkeypatch):
    other = clone(shared, monkeypatch)
    assert "no record for this range" in cli("attribution", "HEAD~..HEAD").stdout
    assert "unknown" in cli("blame", "my é.py").stdout
    other.sh("git fetch -q origin refs/notes/ai:refs/notes/ai")
    assert json.loads(cli("attribution", "HEAD~..HEAD", "--json").stdout) == [{"file": "my é.py", "ai": 2, "human": 1}]
    head = other.sh("git rev-parse HEAD").decode().strip()
    assert [
        (line["line"], line["model"], line["commit"])
        for line in json.loads(cli("blame", "my é.py", "-L", "2,+2", "--json").stdout)
    ] == [(2, None, head), (3, "opus", head)]
    other.sh(
        f"rm my*; printf 'total(\\n  a,\\n  b,\\n);\\nmine();\\nmore();\\n' > new.py; {COMMIT}; sed -i '1i 0' new.py"
    )
    assert authors("new.py") == [None, *["claude"] * 4, None, "claude"]
    for wrong in "9,12", "x", "0":
        assert cli("blame", "new.py", "-L", wrong).exit_code == 1


def test_ones_own_record_does_not_hide_that_a_teammates_commit_has_none(shared, monkeypatch):
    other = clone(shared, monkeypatch)
    other.sh("git config user.email bob@example.com")
    Agent(other).run("echo mine > mine.py")
    other.sh(f"{COMMIT} --author 'Bob <bob@example.com>'")
    assert "no record for 1 of its 2 commits" in cli("attribution", "HEAD~2..HEAD").stdout
    assert "no record for other people's commits" in cli("blame", "my é.py").output
    assert "no record" not in cli("blame", "mine.py").output + cli("attribution", "HEAD~..HEAD").output
    other.sh("git fetch -q origin refs/notes/ai:refs/notes/ai")
    assert "no record" not in cli("attribution", "HEAD~2..HEAD").output


def test_an_agents_resolution_of_a_conflict_is_shared(repo, agent, monkeypatch):
    monkeypatch.chdir(repo.path)
    repo.sh(f"git checkout -qb side; echo side > old; {COMMIT}; git checkout -q main; echo main > old; {COMMIT}")
    repo.sh("git merge side", check=False)
    agent.run("printf 'main\\nboth\\n' > old; git commit -qam merge")
    assert "Wrote 1 note" in cli("attribution", "side..HEAD", "--write-notes").output
    clone(repo, monkeypatch).sh("git fetch -q origin refs/notes/ai:refs/notes/ai")
    assert authors("old") == [None, "claude"]


def test_another_tools_note_is_read_and_kept_and_a_malformed_one_is_named(repo, agent, monkeypatch):
    monkeypatch.chdir(repo.path)
    prompts = {"abc1234": {"agent_id": {"tool": "cursor", "id": "1", "model": "m"}}}
    theirs = "old\n  abc1234 4-999999999\n---\n" + json.dumps(
        {"schema_version": "authorship/3.0.0", "prompts": prompts}
    )
    for number, note in enumerate([theirs, theirs.replace("4-", "4 to ")]):
        repo.sh(f"echo theirs{number} >> old")
        agent.run(f"echo own > own{number}")
        (repo.path.parent / "note").write_text(note)
        repo.sh(f"{COMMIT}; git notes --ref=ai add -F ../note")
    before = repo.sh("git rev-parse refs/notes/ai")
    output = cli("attribution", "HEAD~2..HEAD", "--write-notes").output
    assert (output.count("another tool's note"), repo.sh("git rev-parse refs/notes/ai")) == (2, before)
    assert authors("old") == [None] * 3 + ["cursor", None]
    assert f"commit {repo.sh('git rev-parse HEAD').decode()[:12]} is malformed" in cli("blame", "old").stderr
