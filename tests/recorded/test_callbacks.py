"""Callbacks that go wrong, and the client's own callbacks that track files, on recorded frames and payloads."""

from functools import partial
from pathlib import Path

import anyio
import pytest
from claude_agent_sdk import HookMatcher, PermissionResultAllow

from files.repo import Repo, blame, by
from recorded.calling_back import CallingCli
from recorded.recording import Recording

pytestmark = pytest.mark.anyio
TRACK = {"track_files": True}


@pytest.fixture
def calls(tmp_path):
    """call_2 is a command that fails, call_3 a Write, call_4 a command, and call_5 and call_6 are Reads."""
    return Recording("calls", tmp_path)


@pytest.fixture
def guarded(tmp_path):
    """Five commands. call_2 and call_5 are denied, and permission is asked for call_5 and call_6."""
    return Recording("callback-guards", tmp_path)


def before(matcher, callback):
    return {"PreToolUse": [HookMatcher(matcher, [callback])]}


def checkout(recording, monkeypatch):
    monkeypatch.setenv("HOOKSPAN_HOME", recording.env["HOOKSPAN_HOME"])
    return Repo(recording.plan.workspace, old="one\n")


def files_by_call(traces):
    found = {}
    for span in traces.all("execute_tool"):
        if paths := span.attributes.get("hookspan.files.paths"):
            found[span.attributes["gen_ai.tool.call.id"]] = paths, span.attributes["hookspan.files.lines_added"]
    return found


@pytest.mark.logs
async def test_a_guard_that_raises_fails_its_span_and_the_cli_gets_its_error(calls, caplog):
    async def broken(payload, call_id, context):
        raise LookupError("no such rule")

    cli = CallingCli(calls)
    traces = await cli.play(hooks=before("Write", broken))

    hook = traces.one("hook")
    assert (hook.attributes["error.type"], hook.attributes["hookspan.hook.outcome"]) == ("LookupError", "raised")
    assert hook.parent.span_id == traces.one("execute_tool Write").context.span_id
    (exception,) = [event for event in hook.events if event.name == "exception"]
    assert f'File "{Path(__file__).name}"' in exception.attributes["exception.stacktrace"]
    assert [(answer["subtype"], answer["error"]) for answer in cli.answers] == [("error", "no such rule")]
    assert "broken raised LookupError, which refuses nothing" in caplog.text


@pytest.mark.logs
@pytest.mark.parametrize(
    ("answer", "error_type"), [("deny", "invalid_output"), ({"permissionDecision": "deny"}, "ignored_answer")]
)
async def test_a_guard_whose_answer_cannot_refuse_fails_its_span(calls, caplog, answer, error_type):
    async def refuse(reply, payload, call_id, context):
        return reply

    traces = await CallingCli(calls).play(hooks=before("Write", partial(refuse, answer)))

    assert traces.one("hook").attributes["error.type"] == error_type
    assert "The PreToolUse hook refuse does not guard" in caplog.text


@pytest.mark.logs
async def test_an_approver_that_raises_fails_each_permission_span(guarded):
    async def approver(tool, tool_input, request):
        raise TimeoutError("nobody is there")

    cli = CallingCli(guarded)
    traces = await cli.play(can_use_tool=approver)

    assert [span.attributes["error.type"] for span in traces.all("permission")] == ["TimeoutError"] * 2
    assert [answer["error"] for answer in cli.answers] == ["nobody is there"] * 2


async def test_tracked_lines_lead_to_the_span_of_the_call_that_wrote_them(calls, monkeypatch):
    repo = checkout(calls, monkeypatch)
    repo.sh("echo mine >> old")
    work = {
        "call_2": partial(repo.sh, "echo two >> old; echo three >> old"),
        "call_3": partial(repo.sh, "printf asked > call_3.written"),
    }

    traces = await CallingCli(calls, work).play(TRACK)

    assert files_by_call(traces) == {"call_2": (("old",), 2), "call_3": (("call_3.written",), 1)}
    assert by(repo.path / "old") == [None, None, "call_2", "call_2"]
    (line,) = blame(repo.path / "call_3.written")
    assert line["trace_id"] == f"{traces.one('execute_tool Write').context.trace_id:032x}"
    assert traces.all("hook") == []


async def test_what_a_person_types_during_a_denied_call_or_an_approval_is_not_the_agents(guarded, monkeypatch):
    repo = checkout(guarded, monkeypatch)

    async def approver(tool, tool_input, request):
        repo.sh("echo deciding >> old")
        return PermissionResultAllow()

    work = {"call_2": partial(repo.sh, "echo person >> old"), "call_4": partial(repo.sh, "echo agent >> old")}
    traces = await CallingCli(guarded, work).play(TRACK, can_use_tool=approver)

    assert files_by_call(traces) == {"call_4": (("old",), 1)}
    assert by(repo.path / "old") == [None, None, "call_4", None, None]


async def test_a_command_keeps_its_lines_when_the_client_closes_under_it(calls, monkeypatch):
    repo = checkout(calls, monkeypatch)

    with anyio.CancelScope() as playing:

        def write_and_leave():
            repo.sh("echo two >> old")
            playing.cancel()

        await CallingCli(calls, {"call_2": write_and_leave}).play(TRACK)

    assert playing.cancelled_caught
    assert by(repo.path / "old") == [None, "call_2"]


async def test_what_a_person_types_while_a_slow_guard_decides_is_not_the_agents(calls, monkeypatch):
    repo = checkout(calls, monkeypatch)

    async def slow_guard(payload, call_id, context):
        if call_id == "call_2":
            repo.sh("echo person >> old")
            await anyio.sleep(0.15)
        return {}

    cli = CallingCli(calls, {"call_2": partial(repo.sh, "echo agent >> old")})
    await cli.play(TRACK, hooks=before("Bash", slow_guard))

    assert by(repo.path / "old") == [None, None, "call_2"]


@pytest.mark.logs
async def test_a_ledger_that_cannot_be_used_costs_a_warning_and_no_call(calls, monkeypatch, caplog):
    checkout(calls, monkeypatch)
    Path(calls.env["HOOKSPAN_HOME"], "lines.db").mkdir(parents=True)

    cli = CallingCli(calls)
    traces = await cli.play(TRACK)

    assert "could not tell which lines a call changed" in caplog.text
    assert {answer["subtype"] for answer in cli.answers} == {"success"}
    assert traces.one("execute_tool Write").attributes["hookspan.tool.outcome"] == "ok"
