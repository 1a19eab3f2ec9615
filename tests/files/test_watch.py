"""Real git and real shell commands, with the snapshots taken by hand."""

import json
import os
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from files.repo import Agent, Repo, blame, by
from hookspan.files import git, snapshot, watch
from hookspan.files.alignment import aligned
from hookspan.files.ledger import CallIds
from hookspan.tools import may_write
from support import cli

CODE = "def total(cart):\n    result = 0\n\n    return result\n"


def write(name, text=CODE):
    return f"printf '{text}' >> '{name}'"


def test_created_changed_deleted_and_renamed_files_are_counted_as_git_would(repo, agent):
    repo.sh("seq 5 > gone; seq 100 110 > moved; git add -A; git commit -qm more")
    changes = agent.run(f"{write('new é.py')}; sed -i s/two/2/ old; rm gone; mv moved there; echo x >> there")
    assert (changes.paths, changes.added, changes.removed) == (["gone", "moved", "new é.py", "old", "there"], 6, 6)
    assert [by(repo.path / name) for name in ("new é.py", "old")] == [["call"] * 4, [None, "call", None]]
    assert by(repo.path / "there") == [None] * 11 + ["call"]


def test_a_persons_lines_before_and_after_stay_theirs_even_if_they_look_the_same(repo, agent):
    repo.sh("echo mine >> old")
    agent.run("echo same >> old; echo mine >> old")
    repo.sh("echo same >> old; echo later >> old")
    agent.run("echo again >> old", "second")
    assert by(repo.path / "old") == [None] * 4 + ["call", "call", None, None, "second"]


def test_lines_that_an_agent_only_moves_or_indents_keep_their_author(repo, agent):
    changes = agent.run("printf '  three\\n  one\\n  two\\n' > old")
    assert (changes.added, changes.removed, by(repo.path / "old")) == (3, 3, [None] * 3)


def test_a_function_that_an_agent_moves_to_another_file_keeps_its_author(repo, agent):
    agent.run("echo own > new; tail -n 2 old >> new; echo one > old")
    assert by(repo.path / "new") == ["call", None, None]


BRANCH = "git checkout -qb side; echo theirs >> old; echo file > extra; git add -A; git commit -qm s; git checkout -"
DIVERGED = f"{BRANCH}; echo x > other; git add -A; git commit -qm main"


@pytest.mark.parametrize(
    ("before", "command"),
    [
        (BRANCH, "git checkout side"),
        (BRANCH, "git checkout side -- old extra"),
        (BRANCH, "git restore --source=side old"),
        (BRANCH, "git merge side"),
        (BRANCH, "git merge --squash side && git commit -m squashed"),
        (DIVERGED, "git merge --no-edit side"),
        (DIVERGED, "git rebase side"),
        (DIVERGED, "git cherry-pick side"),
        (f"{BRANCH}; echo clash >> old; git commit -qam clash", "git merge side"),
        ("git clone -q . ../up; cd ../up; echo theirs >> old; git commit -qam up", "git pull ../up main"),
        ("echo theirs >> old; echo file > extra; git stash -u", "git stash pop"),
        ("echo theirs >> old; git stash", "git stash apply"),
        ("echo theirs >> old; git add old; echo bad > old", "git restore old"),
        ("git clone -q . ../up; cd ../up; echo theirs >> old; git commit -qam up", "git pull --squash ../up main"),
        (f"{BRANCH}; git checkout side; sed -i /theirs/d old; git commit -qam cut", "git revert --no-commit HEAD"),
        (BRANCH, "git cherry-pick -n main..side"),
        (BRANCH, "sh -c 'git checkout side -- old'"),
        (BRANCH, "git show side:old > old"),
        ("echo theirs >> old; git stash; echo 'git stash pop' > ../script", "sh ../script"),
        ("sed -i /two/d old; echo theirs >> old; git commit -qam cut; sed -i /theirs/d old", "git checkout -- old"),
    ],
    ids=lambda value: value[-30:],
)
def test_what_git_merely_brings_in_is_not_the_agents(repo, agent, before, command):
    repo.sh(before)
    changes = agent.run(f"{command}; echo own > own")
    assert "theirs" in (repo.path / "old").read_text()
    assert (changes.paths, set(by(repo.path / "old")), by(repo.path / "own")) == (["own"], {None}, ["call"])


def test_a_line_added_to_what_git_brought_in_the_same_call_is_the_agents(repo, agent):
    repo.sh(BRANCH)
    assert agent.run("git merge side && echo own >> old && git commit -am own").added == 1
    assert by(repo.path / "old") == [None] * 4 + ["call"]


def test_what_a_call_commits_and_merges_itself_is_its_own(repo, agent):
    agent.run("git checkout -b work && echo own >> old && git commit -am own && git checkout main && git merge work")
    assert by(repo.path / "old") == [None] * 3 + ["call"]


@pytest.mark.parametrize(
    "later",
    [
        "git commit -qm work",
        "git commit -qm work && git commit -q --amend -m better",
        "git commit -qm work && git checkout -qb up HEAD~ && git commit --allow-empty -qm b && git rebase up main",
        "git stash && git stash pop",
        "sed -i 's/^/\\t/; s/$/\\r/' cart.py",
        "git mv cart.py basket.py && git commit -qm moved",
        "mv cart.py basket.py",
    ],
    ids=lambda value: value[-30:],
)
@pytest.mark.parametrize("who", ["person", "agent"])
def test_authors_survive(repo, agent, later, who):
    agent.run(write("cart.py"))
    repo.sh("echo '# mine' >> cart.py; git add -A")
    agent.run(later, "later") if who == "agent" else repo.sh(later)
    (file,) = repo.path.glob("*.py")
    assert by(file) == ["call"] * 4 + [None]


CLASH = f"{BRANCH}; echo clash >> old; git commit -qam clash"


@pytest.mark.parametrize(
    ("before", "command", "after"),
    [
        ("true", "git checkout -b work && echo own >> old && git commit -am own && git checkout -", "git merge work"),
        ("echo mine >> old", "echo own >> old && git stash", "git stash pop"),
        (CLASH, "git merge side; echo own >> old", "true"),
        (f"{CLASH}; git rebase side", "echo own >> old; git add old; GIT_EDITOR=true git rebase --continue", "true"),
    ],
    ids=["another branch", "a stash", "a conflict", "a rebase"],
)
def test_a_line_stays_the_agents_whatever_git_does_in_the_same_call(repo, agent, before, command, after):
    repo.sh(before, check=False)
    assert agent.run(command).added == 1
    repo.sh(after)
    assert [line["text"] for line in blame(repo.path / "old") if line["author"] == "ai"] == ["own"]


def test_an_undo_brings_back_an_earlier_calls_lines(repo, agent):
    agent.run("echo first >> old", "first")
    agent.run("sed -i s/first/second/ old")
    repo.sh("sed -i s/second/first/ old")
    assert by(repo.path / "old") == [None] * 3 + ["first"]


def test_a_rename_is_followed_past_a_shim_but_not_to_a_stranger_or_a_copy(repo, agent):
    agent.run(f"{write('cart.py')}; echo 'import os' > tmp.py; seq 3 > kept")
    repo.sh(
        "mv cart.py basket.py; echo shim > cart.py; rm tmp.py; (echo 'import os'; seq 50 55) > new.py; cp kept copy"
    )
    assert [set(by(repo.path / name)) for name in ("basket.py", "new.py", "copy")] == [{"call"}, {None}, {None}]


@pytest.mark.usefixtures("cpu_clock")
def test_many_renames_with_edits_count_only_the_edits(repo, agent):
    repo.sh("mkdir a; for n in $(seq 330); do seq ${n}00 ${n}09 > a/$n; done; git add -A; git commit -qm many")
    changes = agent.run("mv a b; for f in b/*; do echo x >> $f; done")
    assert (changes.added, changes.removed) == (330, 0)


def test_a_file_that_is_moved_in_or_was_too_large_before_is_not_the_agents(repo, agent):
    repo.sh("echo mine > ../outside; touch -d 2020-01-01 ../outside; seq 300000 > huge")
    agent.run("mv ../outside inside; head -n 2 huge > ../cut; cat ../cut > huge")
    assert by(repo.path / "inside") + by(repo.path / "huge") == [None] * 3


def test_files_that_there_was_no_time_to_read_cost_only_their_own_lines(repo, agent, monkeypatch):
    repo.sh("echo mine > unread")
    with monkeypatch.context() as patch:
        patch.setattr(snapshot, "_READING_SECONDS", 0)
        agent.begin("call")
    repo.sh("echo own >> old; echo own >> unread")
    agent.end("call")
    assert (by(repo.path / "old")[-1], by(repo.path / "unread")) == ("call", [None, None])


def test_a_submodule_is_watched(repo, agent, tmp_path):
    Repo(tmp_path / "lib", a="1\n")
    repo.sh("git -c protocol.file.allow=always submodule add -q ../lib lib")
    agent.run("for f in l*; do (cd $f; echo x >> a); done")
    assert by(repo.path / "lib" / "a") == [None, "call"]


def test_what_one_call_checks_out_is_not_an_overlapping_calls_either(repo, agent):
    repo.sh(BRANCH)
    agent.begin("idle")
    agent.run("git checkout side -- old")
    assert agent.end("idle") is None


@given(st.lists(st.integers(0, 30), max_size=400), st.lists(st.integers(0, 30), max_size=400))
def test_lines_that_are_paired_are_equal_and_in_order(old, new):
    pairs = sorted(aligned(*(tuple(n << 16 for n in each * 3) for each in (old, new))).items())
    assert all((new * 3)[now] == (old * 3)[was] for now, was in pairs)
    assert [was for _, was in pairs] == sorted({was for _, was in pairs})


@pytest.mark.usefixtures("cpu_clock")
def test_a_lock_file_with_thousands_of_scattered_changes_is_counted_exactly(repo, agent):
    repo.sh("seq 5000 | sed 's/.*/name &\\nversion 1\\n},\\n/' > lock; git add -A; git commit -qm lock")
    changes = agent.run("sed -i '2~12s/1/2/' lock")
    assert (changes.added, changes.removed) == (1667, 1667)


def test_overlapping_calls_keep_their_own_snapshots_and_share_only_what_both_could_have_done(repo, agent):
    agent.begin("long")
    repo.sh("echo first > early")
    agent.begin("short")
    repo.sh("echo either > both")
    short = agent.end("short")
    repo.sh("echo last > late")
    long = agent.end("long")
    assert (short.paths, short.shared, long.paths, long.shared) == (["both"], True, ["both", "early", "late"], True)
    assert [by(repo.path / name) for name in ("early", "both", "late")] == [["long"], ["short*"], ["long"]]


def test_a_file_tools_edit_is_its_own_though_a_command_is_running(repo, agent):
    agent.begin("command")
    agent.watch.begin("edit", "Write", {"file_path": "new"}, str(repo.path))
    repo.sh("echo text > new; echo other > unrelated")
    edit = agent.watch.end("edit", CallIds("edit", None))
    assert (edit.paths, edit.shared, agent.end("command").paths) == (["new"], False, ["unrelated"])
    assert by(repo.path / "new") == ["edit"]


@pytest.mark.parametrize(
    "command",
    ["cd '../the lib' && echo x >> a", "git -C '../the lib' apply ../patch", "cd .. && cd 'the lib'; echo x >> a"],
)
def test_another_checkout_has_its_own_ledger(repo, agent, tmp_path, command):
    lib = Repo(tmp_path / "the lib", a="1\n")
    (tmp_path / "patch").write_text("--- a/a\n+++ b/a\n@@ -1 +1,2 @@\n 1\n+x\n")
    assert agent.run(command).paths == ["a"]
    repo.sh("printf '1\\nx\\n' > a")
    assert (by(lib.path / "a"), by(repo.path / "a")) == ([None, "call"], [None, None])


@pytest.mark.parametrize("make", ["git worktree add ../new", "git clone . ../new", "git init ../new"])
def test_a_checkout_that_the_call_itself_makes_is_watched(agent, tmp_path, make):
    assert agent.run(f"{make} && cd ../new && echo x >> old").added == 1
    assert by(tmp_path / "new" / "old")[-2:] == [None, "call"][make.startswith("git init") :]


def test_ignored_binary_and_huge_files_have_no_lines_and_a_repo_needs_no_commit(tmp_path):
    repo = Repo(tmp_path / "fresh")
    (repo.path / ".gitignore").write_text("*.log\n")
    changes = Agent(repo).run(
        "echo a > a.log; printf 'a\\0' > bin; seq 300000 > huge; printf 'a\\r\\nb' > dos; mkfifo pipe"
    )
    assert (changes.paths, changes.added, by(repo.path / "dos")) == (["bin", "dos", "huge"], 2, ["call"] * 2)
    assert by(repo.path / "a.log") == [None]
    assert "binary or larger" in cli("blame", repo.path / "huge").output


def test_a_folder_that_is_no_repo_is_watched_but_cannot_be_blamed_yet(repo, agent):
    repo.sh("rm -rf .git")
    assert agent.run("echo x > a").paths == ["a"]
    assert "not in a git checkout" in cli("blame", repo.path / "a").output
    assert "not a file" in cli("blame", repo.path / "b").output


def test_nothing_of_the_users_is_touched_and_no_source_is_kept(repo, agent, monkeypatch):
    def state():
        return {
            path: (path.read_bytes(), path.stat().st_mtime_ns) for path in repo.path.glob(".git/**/*") if path.is_file()
        }

    repo.sh("echo staged > staged; git add staged; git config core.fsmonitor 'touch ran'; touch old")
    before = state()
    agent.run("echo CANARY > new")
    monkeypatch.chdir(repo.path)
    assert (len(blame(repo.path / "new")), cli("attribution").exit_code) == (1, 0)
    assert (state(), (repo.path / "ran").exists()) == (before, False)
    assert b"CANARY" not in agent.watch.ledger.database.path.read_bytes()


def test_a_snapshot_that_runs_out_of_time_attributes_nothing(repo, agent, monkeypatch):
    repo.sh("echo mine >> old")
    with monkeypatch.context() as patch, pytest.raises(git.GitError, match="too long"):
        patch.setattr(watch, "SECONDS", 0)
        agent.begin("call")
    assert (agent.end("call"), agent.watch.running()) == (None, [])


def test_a_call_that_is_ended_late_does_not_take_files_from_after_its_end(repo, agent):
    agent.begin("call")
    repo.sh("echo own > own")
    ended = time.time_ns()
    repo.sh("sleep 0.05; echo mine > mine")
    assert agent.watch.end("call", CallIds("call", None), until=ended).paths == ["own"]


def test_read_only_tools_take_no_snapshot():
    calls = [("Read", {}), ("grep", {}), ("Bash", {"command": "git status && ls"}), ("Bash", {"command": "ls > a"})]
    assert [may_write(*call) for call in [*calls, ("mcp__x__y", {})]] == [False, False, False, True, True]


def test_attribution_counts_a_range_as_a_pull_request_would(repo, agent, monkeypatch):
    monkeypatch.chdir(repo.path)
    repo.sh("git checkout -qb work")
    agent.run(write("a|b.py"))
    repo.sh("echo mine >> 'a|b.py'; git mv old renamed; echo four >> renamed; git add -A; git commit -qm work")
    repo.sh("git checkout -q main; echo later > later; git add -A; git commit -qm later; git checkout -q work")
    agent.run("echo more > draft", "uncommitted")
    rows = [{"file": "a|b.py", "ai": 4, "human": 1}, {"file": "renamed", "ai": 0, "human": 1}]
    assert json.loads(cli("attribution", "main..work", "--json").stdout) == rows
    assert cli("attribution").stdout.splitlines()[2:] == [
        "| a\\|b.py | 4 | 1 | 80% |",
        "| draft | 1 | 0 | 100% |",
        "| renamed | 0 | 1 | 0% |",
        "| **Total** | 5 | 2 | 71% |",
    ]
    assert "'nope' is not a commit" in cli("attribution", "nope..HEAD").output


def test_a_ledger_of_the_first_format_still_opens(repo):
    (home := Path(os.environ["HOOKSPAN_HOME"])).mkdir()
    with closing(sqlite3.connect(home / "lines.db", isolation_level=None)) as db:
        db.executescript((Path(__file__).parents[1] / "formats" / "lines-1.sql").read_text())
        db.execute("UPDATE versions SET checkout = ?", [bytes(repo.path)])
    assert by(repo.path / "old") == [None, "call", None]


def test_a_first_format_ledger_of_a_folder_that_is_gone_is_found_by_its_commit(repo, agent):
    (home := Path(os.environ["HOOKSPAN_HOME"])).mkdir()
    with closing(sqlite3.connect(home / "lines.db", isolation_level=None)) as db:
        db.executescript((Path(__file__).parents[1] / "formats" / "lines-1.sql").read_text())
        db.execute("UPDATE versions SET head = ?", [repo.sh("git rev-parse HEAD").decode().strip()])
    agent.run("echo more >> old", "later")
    assert by(repo.path / "old") == [None, "call", None, "later"]
