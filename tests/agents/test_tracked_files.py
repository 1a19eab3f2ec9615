"""`track_files` through the command hooks, on payloads that the real binary sent."""

import json

import pytest

from agents.support import FAILURE, PRE, PROMPT, STOP, configure, flushed, named, received
from files.repo import Repo, blame, by

CALL_ID = PRE["tool_use_id"]


@pytest.fixture
def repo(tmp_path):
    configure("track_files = true")
    return Repo(tmp_path / "shop", old="one\n")


def receive_in(repo, *payloads):
    received(*(payload | {"cwd": str(repo.path)} for payload in payloads))


def the_call():
    (call,) = named(flushed(), "execute_tool")
    return call


def test_a_command_that_fails_keeps_its_lines_and_they_lead_to_its_trace(repo):
    repo.sh("echo before >> old")
    receive_in(repo, PROMPT, PRE)
    repo.sh("echo agent >> old")
    receive_in(repo, FAILURE | {"duration_ms": 60_000}, STOP)
    repo.sh("echo after >> old")

    call = the_call()
    assert list(call.attributes["hookspan.files.paths"]) == ["old"]
    assert by(repo.path / "old") == [None, None, CALL_ID, None]
    assert blame(repo.path / "old")[2]["trace_id"] == call.trace_id


def test_a_command_with_no_post_hook_ends_with_its_turn(repo):
    receive_in(repo, PROMPT, PRE)
    repo.sh("echo agent >> old")
    receive_in(repo, STOP)
    repo.sh("echo after >> old")

    assert the_call().attributes["hookspan.files.lines_added"] == 1
    assert by(repo.path / "old") == [None, CALL_ID, None]


def test_a_file_tool_with_no_post_hook_wrote_nothing(repo):
    write = PRE | {"tool_name": "Write", "tool_input": {"file_path": str(repo.path / "old"), "content": "agent\n"}}
    receive_in(repo, PROMPT, write)
    repo.sh("echo person >> old")
    receive_in(repo, STOP)

    assert "hookspan.files.lines_added" not in the_call().attributes
    assert by(repo.path / "old") == [None, None]


def test_with_content_off_lines_are_counted_and_no_file_is_named(repo):
    configure("track_files = true\n[policy]\ncontent = false")
    receive_in(repo, PROMPT, PRE)
    repo.sh("echo agent > canary")
    receive_in(repo, FAILURE | {"duration_ms": 60_000}, STOP)

    call = the_call()
    assert call.attributes["hookspan.files.lines_added"] == 1
    assert "canary" not in json.dumps(call.attributes)
