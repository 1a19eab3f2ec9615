"""Which calls are repeats, by the rules that all ways in share."""

import pytest

from hookspan.agents.entries import CallResult
from hookspan.events import Failure
from hookspan.turns.repeats import Repeats


def command(text, output="", *, fails=False, **more):
    return tool("Bash", {"command": text}, output, fails=fails, **more)


def tool(name, input_, output="", *, fails=False, agent=None, **more):
    failure = Failure("tool_error", output, exit_code=1) if fails else None
    return agent, name, input_, CallResult(call_id="call", at=0, content=output, failure=failure, **more)


def numbers(*calls, repeats=None):
    repeats = repeats or Repeats()
    return [repeats.number_of(*call) for call in calls]


TESTS = command("pytest", "1 failed in 0.31s", fails=True)
READ = tool("Read", {"file_path": "a.py"}, "text")
EDIT = {"file_path": "a.py", "old_string": "a", "new_string": "b"}


def test_timings_and_captions_do_not_set_failures_apart():
    captioned = tool("Bash", {"command": "pytest", "description": "Again"}, "1 failed in 2.5s", fails=True)
    other = command("pytest", "2 failed in 0.31s", fails=True)
    assert numbers(TESTS, captioned, TESTS, other) == [None, 2, 3, None]


@pytest.mark.parametrize(
    "edit",
    [
        tool("Edit", EDIT, "Updated."),
        tool("Write", {"file_path": "a.py"}, "Created.", agent="a subagent"),
        tool("apply_patch", "*** Begin Patch", "Done."),
        command("sed -i s/a/b/ a.py"),
        command("echo b > a.py; false", fails=True),
        command("pip install six", "Installed."),
    ],
)
def test_an_edit_starts_the_count_again(edit):
    assert numbers(TESTS, TESTS, edit, TESTS, TESTS) == [None, 2, None, None, 2]


@pytest.mark.parametrize(
    "look", [READ, command("git status"), command("ls 2>/dev/null"), tool("Edit", EDIT, "Not found.", fails=True)]
)
def test_a_look_or_a_failed_edit_does_not(look):
    assert numbers(TESTS, look, TESTS) == [None, None, 2]


@pytest.mark.parametrize(
    "stuck",
    [
        command("pytest > out.log", "Exit code 1", fails=True),
        command("make 2>&1 | tee build.log; false", "No rule.", fails=True),
        tool("TaskOutput", {"task_id": "gone"}, "No task found.", fails=True),
        tool("Edit", EDIT, "Not found.", fails=True),
        tool("Write", {"file_path": "a.py", "content": "a"}, "Updated."),
    ],
)
def test_the_same_call_in_a_row_is_a_loop(stuck):
    assert numbers(stuck, stuck, stuck) == [None, 2, 3]


@pytest.mark.parametrize(
    "poll",
    [
        tool("TaskOutput", {"task_id": "b1"}, "running"),
        tool("BashOutput", {"bash_id": "b1"}, "running"),
        tool("Read", {"file_path": "/tmp/claude/tasks/b1.output"}, "Building"),
        command("sleep 5"),
        command("sleep 5 && curl localhost:8000", "Connection refused", fails=True),
        command("tail server.log", "Starting"),
        tool("Read", {"file_path": "server.log"}, "Starting"),
    ],
)
def test_polling_a_background_task_is_no_loop(poll):
    assert numbers(command("npm start", in_background=True), poll, poll, poll) == [None] * 4


def test_a_loop_beside_a_background_task_is_still_one():
    assert numbers(command("npm start", in_background=True), TESTS, TESTS, READ, READ) == [None, None, 2, None, 2]


def test_each_agent_has_its_own_count():
    theirs = command("pytest", "1 failed", fails=True, agent="a subagent")
    assert numbers(TESTS, theirs, TESTS, theirs) == [None, None, 2, 2]


def test_only_failures_count_on_in_the_next_turn_and_the_next_flush():
    repeats = Repeats()
    numbers(TESTS, READ, repeats=repeats)
    assert numbers(TESTS, READ, repeats=Repeats(repeats.failures)) == [2, None]
    repeats.turn_began()
    assert numbers(TESTS, READ, repeats=repeats) == [2, None]
