"""git-ai's notes as it writes them, odd file names, and how far back a report looks."""

import json
import ntpath
import subprocess
import sys
from types import SimpleNamespace

from files.repo import blame, by
from hookspan.files import git
from support import cli

COMMIT = "git add -A && git commit -qm work"


def session(tool):
    return {"agent_id": {"tool": tool, "id": "1", "model": "m"}, "human_author": None}


def commit_with_note(repo, files, attested, **about):
    for name, count in files.items():
        (repo.path / name).write_text("".join(f"line_{number}()\n" for number in range(count)))
    about = {"schema_version": "authorship/3.0.0", "prompts": {}, **about}
    (repo.path.parent / "note").write_text(f"{attested}---\n{json.dumps(about, indent=2)}")
    repo.sh(f"{COMMIT} --allow-empty; git notes --ref=ai add -C $(git hash-object -w ../note)")


def authors(file):
    return [line["agent"] for line in blame(file)]


def test_each_kind_of_key_counts_and_one_that_no_note_describes_costs_only_its_own_lines(repo):
    commit_with_note(repo, {}, "", prompts={"abc1234": session("cursor")})
    attested = "new\n  own 1-3,\n  h_ann 2\n  h_stranger 3\n  s_1::t_9 4\n  abc1234 5\n  lost 6\n"
    described = {"prompts": {"own": session("amp")}, "sessions": {"s_1": session("codex")}}
    commit_with_note(repo, {"new": 6}, attested, humans={"h_ann": {"author": "Ann"}}, **described)
    assert authors(repo.path / "new") == ["amp", None, "amp", "codex", "cursor", None]
    assert cli("blame", repo.path / "new").stderr.count("no note describes") == 1


def test_names_are_read_as_git_ai_quotes_them(repo):
    written = {"---": "---", "a b": '"a b"', "two\nlines": '"two\nlines"', '"open': '"open', 'a "b"': '"a "b""'}
    attested = "".join(f"no entry\n\n{quoted}\n  s_1::t_1 1\n" for quoted in written.values())
    commit_with_note(repo, dict.fromkeys(written, 1), attested, prompts=None, sessions={"s_1": session("codex")})
    assert {name: authors(repo.path / name) for name in written} == {name: ["codex"] for name in written}


def test_an_odd_name_is_tracked_listed_as_text_and_shared(repo, agent, monkeypatch):
    monkeypatch.chdir(repo.path)
    cells = {
        "two\nlines": r"two\\nlines",
        "end\r": r"end\\r",
        "$a$.tsx": "`$a$.tsx`",
        "@team|#1`": r"`` @team\|#1` ``",
        "forged\n  key 1": r"forged\\n  key 1",
    }
    agent.begin("call")
    for number, name in enumerate(cells):
        (repo.path / name).write_text(f"own_{number}()\n")
    agent.end("call")
    assert by(repo.path / "two\nlines") == ["call"]
    repo.sh(COMMIT)
    output = cli("attribution", "HEAD~..HEAD", "--write-notes").output
    assert [cell for cell in cells.values() if f"| {cell} | 1 | 0 |" not in output] == []
    assert "A note cannot hold the name 'forged" in output
    monkeypatch.setenv("HOOKSPAN_HOME", str(repo.path.parent / "other-state"))
    rows = json.loads(cli("attribution", "HEAD~..HEAD", "--json").stdout)
    assert {row["file"]: row["ai"] for row in rows} == dict.fromkeys(cells, 1) | {"forged\n  key 1": 0}


def test_attribution_reads_no_note_of_a_line_that_the_range_did_not_add(repo, monkeypatch):
    monkeypatch.chdir(repo.path)
    commit_with_note(repo, {"new": 2}, "new\n  malformed\n")
    commit_with_note(repo, {"new": 4}, "new\n  own 4\n", prompts={"own": session("amp")})
    done = cli("attribution", "HEAD~..HEAD", "--json")
    assert (json.loads(done.stdout), done.stderr) == ([{"file": "new", "ai": 1, "human": 1}], "")


def test_a_windows_path_gets_gits_slashes(monkeypatch):
    monkeypatch.setattr(git, "os", SimpleNamespace(path=ntpath, sep="\\"))
    assert git.git_path(r"C:\shop\src\cart.py", r"C:\shop") == "src/cart.py"


def test_without_fcntl_flush_says_what_it_needs():
    code = "import runpy, sys; sys.modules['fcntl'] = None; runpy.run_module('hookspan', run_name='__main__')"
    done = subprocess.run([sys.executable, "-c", code, "flush"], capture_output=True, text=True)
    assert (done.returncode, "need Linux or macOS" in done.stderr, "Traceback" in done.stderr) == (1, True, False)
