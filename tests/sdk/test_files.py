"""`track_files=True`, with the real binary."""

import os
import signal

import anyio
import pytest
from claude_agent_sdk import PermissionResultAllow, PermissionResultDeny

from files.repo import Repo, blame, by
from hookspan import Policy
from hookspan.testing import Reply, ToolCall, assert_no_leaks
from support import agent, answer, bash, hooks, until, verdict

pytestmark = pytest.mark.anyio
TRACK = {"track_files": True}


@pytest.fixture(autouse=True)
def repo(stage):
    return Repo(stage.workspace, old="one\ntwo\n")


def files(span):
    return tuple(span.attributes.get(f"hookspan.files.{name}") for name in ("paths", "lines_added", "lines_removed"))


async def test_file_tools_and_commands_lead_from_a_line_to_their_span(stage, repo):
    repo.sh("echo mine >> old")
    old = str(repo.path / "old")
    result = await stage.play(
        ToolCall("Read", {"file_path": old}, id="read"),
        Reply(
            ToolCall("Edit", {"file_path": old, "old_string": "two", "new_string": "2"}, id="edit"),
            bash("echo tail >> old; exit 3", id="fails"),
            ToolCall("Write", {"file_path": str(repo.path / "dir/né w"), "content": "a\nb\n"}, id="write"),
        ),
        bash("mv 'dir/né w' moved", id="move"),
        keywords=TRACK,
    )
    repo.sh("echo later >> old")
    assert (by(old), by(repo.path / "moved")) == ([None, "edit", None, "fails", None], ["write"] * 2)
    assert [files(stage.call(id_)) for id_ in ("read", "edit", "fails", "write", "move")] == [
        (None, None, None),
        (("old",), 1, 1),
        (("old",), 1, 0),
        (("dir/né w",), 2, 0),
        (("dir/né w", "moved"), 0, 0),
    ]
    line, trace_id = blame(old)[1], f"{stage.call('edit').context.trace_id:032x}"
    assert (line["author"], line["agent"], line["session_id"], line["trace_id"]) == (
        "ai",
        "claude",
        result.session_id,
        trace_id,
    )
    assert stage.all("hook") == []


@pytest.mark.parametrize("how", ["interrupt", "kill"])
async def test_a_command_that_is_cut_short_keeps_its_lines(stage, repo, how):
    stage.model.script["go!"] = [bash("echo own >> old; echo $PPID > ../pid; mv ../pid ../running; sleep 9", id="call")]
    async with stage.client(TRACK) as client:
        await client.query("go!")
        await until((running := stage.box.root / "running").exists)
        if how == "interrupt":
            await client.interrupt()
            await answer(client)
        else:
            os.kill(int(running.read_text()), signal.SIGKILL)
            await until(lambda: stage.turns)
        repo.sh("echo later >> old")
    assert (by(repo.path / "old"), files(stage.call("call"))) == ([None, None, "call", None], (("old",), 1, 0))


async def test_overlapping_commands_of_two_subagents_lose_nothing(stage, repo):
    wait = "until [ -e ../{} ]; do sleep 0.05; done"
    stage.model.script["left"] = [
        bash(f"touch ../l; {wait.format('r')}; echo l > l; touch ../l2; {wait.format('r2')}", id="l")
    ]
    stage.model.script["right"] = [bash(f"touch ../r; {wait.format('l2')}; echo r > r; touch ../r2", id="r")]
    await stage.play(Reply(agent("left"), agent("right")), keywords=TRACK)
    # Both files were written while both calls ran, so both go to whichever ended first.
    assert (by(repo.path / "l"), by(repo.path / "r")) in [(["l*"], ["l*"]), (["r*"], ["r*"])]
    assert [stage.call(id_).attributes["hookspan.files.shared"] for id_ in "lr"] == [True, True]


async def test_other_checkouts_are_reached_by_a_file_tool_an_added_folder_and_cd(stage, repo):
    root = stage.box.root
    touched, added = Repo(root / "touched"), Repo(root / "added")
    repo.sh("git worktree add -q ../tree")
    (root / "script").write_text(f"echo x >> {touched.path}/a; echo x > {added.path}/a")
    write = ToolCall("Write", {"file_path": str(touched.path / "a"), "content": "w\n"}, id="write")
    steps = write, bash("sh ../script", id="script"), bash("cd ../tree && echo x >> old", id="cd")
    await stage.play(*steps, keywords=TRACK, add_dirs=[added.path])
    assert (by(touched.path / "a"), by(added.path / "a")) == (["write", "script"], ["script"])
    assert (by(root / "tree" / "old"), by(repo.path / "old")) == ([None, None, "cd"], [None, None])


async def test_what_a_person_types_while_deciding_or_during_a_refusal_is_theirs(stage, repo):
    async def guard(payload, call_id, context):
        return verdict("ask")

    async def decide(tool, arguments, context):
        repo.sh("echo mine >> old")
        return PermissionResultAllow() if "own" in arguments["command"] else PermissionResultDeny(message="No.")

    steps = bash("echo no >> old"), bash("echo own >> old", id="call")
    await stage.play(*steps, keywords=TRACK, can_use_tool=decide, hooks=hooks(PreToolUse=guard), allowed_tools=[])
    assert by(repo.path / "old") == [None] * 4 + ["call"]


async def test_what_a_person_types_while_a_guard_waits_is_theirs(stage, repo):
    async def guard(payload, call_id, context):
        await anyio.sleep(0.5)
        repo.sh("echo mine >> old")
        return {}

    await stage.play(bash("echo own >> old", id="call"), keywords=TRACK, hooks=hooks(PreToolUse=guard))
    assert by(repo.path / "old") == [None] * 3 + ["call"]


async def test_without_content_file_names_stay_home(stage):
    await stage.play(bash("echo x > PAYROLL", id="call"), keywords=TRACK | {"policy": Policy(content=False)})
    assert files(stage.call("call")) == (None, 1, 0)
    assert_no_leaks(stage.spans, ["PAYROLL"])


async def test_a_write_that_fits_the_buffer_untraced_still_fits(stage, repo):
    await stage.play(
        ToolCall("Write", {"file_path": str(repo.path / "big"), "content": "word\n" * 120_000}), keywords=TRACK
    )
    assert files(stage.one("execute_tool")) == (("big",), 120_000, 0)


@pytest.mark.logs
async def test_a_snapshot_that_fails_does_not_stop_the_tool(stage, repo, caplog):
    (repo.path / ".git" / "index").write_text("broken")
    await stage.play(bash("touch ran"), keywords=TRACK)
    assert ((repo.path / "ran").exists(), "git status failed" in caplog.text) == (True, True)


async def test_it_is_off_by_default(stage, repo):
    await stage.play(bash("echo x >> old", id="call"))
    assert (files(stage.call("call")), by(repo.path / "old")) == ((None,) * 3, [None] * 3)


async def test_lines_from_before_git_init_are_the_agents(stage, repo):
    repo.sh("rm -rf .git")
    write = ToolCall("Write", {"file_path": str(repo.path / "a"), "content": "one\n"}, id="write")
    steps = write, bash("echo two >> a", id="before"), bash("echo own >> old && git init -q", id="init")
    await stage.play(*steps, keywords=TRACK)
    assert (by(repo.path / "a"), by(repo.path / "old")) == (["write", "before"], [None, None, "init"])
    assert files(stage.call("before")) == (("a",), 1, 0)
