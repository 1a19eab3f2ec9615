"""The plugin as a user meets it: their own project, in a pytest of its own, recording from a scripted upstream."""

import os
import shutil
import subprocess
import sys
from contextlib import closing

import httpx
import pytest

from hookspan.testing import ScriptedModel
from hookspan.testing._server import LoopbackServer, Response
from recorded.payloads import ROOT
from support import bash

KEY = "sk-ant-api03-" + "k" * 40
TEST = """
import pytest
from guard import OPTIONS

@pytest.mark.vcr
def test_it(traced_agent):
    (traced_agent.workspace / "a.txt").write_text("A")
    assert traced_agent.run("Tidy up", options=OPTIONS).calls[1].result == "A"
    assert traced_agent.run("Thanks", options=OPTIONS).answer == "Done."
"""
REWRITING = """
async def quiet(payload, call_id, context):
    payload["tool_input"]["command"] += " 2>/dev/null"
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", "updatedInput": payload["tool_input"]}}

OPTIONS.hooks["PreToolUse"][0].hooks.append(quiet)
"""


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    shutil.copy(ROOT / "examples" / "guarded" / "guard.py", folder)
    (folder / "test_it.py").write_text(TEST)
    return folder


def run(project, *arguments, **env):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *arguments]
    done = subprocess.run(command, cwd=project, env=os.environ | env, capture_output=True, text=True)
    return done.returncode, done.stdout


def record(project):
    keys = []

    def api(request):
        keys.append(request.headers["x-api-key"])
        if len(keys) == 2:  # Like a real model, it learns the workspace from a result and then uses it.
            folder = request.body.decode().split("WHERE ")[-1].split(" END")[0]
            model.script["Tidy up"] += [bash(f"cat {folder}/a.txt"), bash("rm -rf build"), f"Your key is {KEY}."]
        answer = httpx.post(model.url + request.path, content=request.body, trust_env=False)
        return Response([answer.content], answer.status_code, "text/event-stream")

    with (
        ScriptedModel({"Tidy up": [bash("echo WHERE $PWD END")], "Thanks": []}) as model,
        closing(LoopbackServer(api)) as server,
    ):
        code, output = run(project, "--record-mode=once", HOOKSPAN_RECORD_API_KEY=KEY, HOOKSPAN_RECORD_URL=server.url)
    assert (code, keys) == (0, [KEY] * 5), output
    (cassette,) = project.glob("cassettes/*/*")
    return cassette


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


@pytest.mark.binary
def test_a_cassette_is_small_and_clean_replays_elsewhere_and_notices_each_change(project):
    text = record(project).read_text()
    assert ("cat <workspace>/a.txt" in text, text.startswith("format_version: 2"), len(text) < 5 * 1500) == (True,) * 3
    assert [leak for leak in (KEY, "x-api-key", "127.0.0.1", "hookspan-", str(project.parent)) if leak in text] == []
    moved = project.rename(project.with_name("elsewhere"))
    (cassette,) = moved.glob("cassettes/*/*")
    cassette.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    assert run(moved)[0] == 0

    edit(cassette, "hook_event_name,", "")  # As if the CLI had added it since.
    assert run(moved, "-W", "error::UserWarning")[0] == 0

    edit(cassette, "tool_use_id", "call_number")
    edit(moved / "guard.py", '"hookSpecificOutput"', '"hook_specific_output"')
    code, output = run(moved)
    said = (
        "no longer get the field `call_number`",
        "hookspan trace",
        "execute_tool Bash",
    )
    said += "No longer: the PreToolUse hook no_rm answers deny to Bash", "Now: the PreToolUse hook no_rm fails on Bash"
    assert (code, [each for each in said if each not in output]) == (1, [])
    assert run(moved, *output.partition("accept it with: pytest ")[2].splitlines()[0].split())[0] == 0  # With no API.
    edit(moved / "test_it.py", "Thanks", "Cheers")
    assert "The prompts were ['Thanks'], and are ['Cheers']" in run(moved)[1]


@pytest.mark.binary
def test_a_guard_that_begins_to_rewrite_a_call_fails_the_replay(project):
    record(project)
    with open(project / "guard.py", "a") as file:
        file.write(REWRITING)
    code, output = run(project)
    assert (code, "Now: the PreToolUse hook quiet rewrites Bash" in output) == (1, True)


@pytest.mark.binary
def test_with_no_cassette_nothing_is_called_and_a_failed_recording_writes_none(project, collector):
    collector.answer = lambda request: collector.requests.append(request) or 401
    code, output = run(project, HOOKSPAN_RECORD_URL=collector.url)
    assert (code, "pytest test_it.py::test_it --record-mode=rewrite" in output, collector.requests) == (1, True, [])
    code, output = run(project, "--record-mode=rewrite", HOOKSPAN_RECORD_URL=collector.url)
    assert (code, "it answered 401" in output, list(project.glob("cassettes/*/*"))) == (1, True, [])


def test_an_upstream_that_is_named_too_late_to_keep_vcrpy_off_it_is_refused(project, collector):
    (project / "conftest.py").write_text(f"""
import pytest

@pytest.fixture(autouse=True)
def late(monkeypatch):
    monkeypatch.setenv("HOOKSPAN_RECORD_URL", "{collector.url}")
""")
    code, output = run(project, "--record-mode=once", HOOKSPAN_RECORD_API_KEY=KEY)
    assert (code, "before pytest starts" in output, list(project.glob("cassettes/*/*"))) == (1, True, [])


def test_a_test_that_does_not_use_the_plugin_loads_nothing_for_it(project):
    code = "import sys\ndef test_it(): assert not {'claude_agent_sdk', 'hookspan.testing'} & {*sys.modules}"
    (project / "test_it.py").write_text(code)
    assert run(project)[0] == 0
