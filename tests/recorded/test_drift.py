import getpass
import json
import re
import shutil
import socket
from pathlib import Path

import pytest

from recorded import drift
from recorded.payloads import CASSETTES, PINS, ROOT, agent_cassette, agent_fields, sdk_fields
from recorded.scenarios import SCENARIOS

NEWEST = list(PINS["claude-agent-sdk"])[-1]
LEAK = re.compile(
    r"(?i)(?<![\w>.])/(?:home|Users|root|tmp|var|private|work)/|[A-Z]:\\\\Users|hookspan-\w{8}|-(?:home|Users|tmp)-\w+-"
    r"|sk-ant-|dummy-key|x-api-key|authorization:|request-id|organization-id|127\.0\.0\.1|localhost"
)


def test_the_allowlist_has_a_word_for_every_recorded_field_and_no_kept_field_is_gone():
    problems = drift.problems(sdk_fields())
    assert not problems, "\n".join(problems)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda p: p.update(exit_signal=9), f"{NEWEST} sends `exit_signal` in PostToolUseFailure"),
        (lambda p: p.pop("is_interrupt"), f"{NEWEST} no longer sends `is_interrupt` in PostToolUseFailure"),
    ],
)
def test_drift_is_noticed_and_its_message_says_where(tmp_path, change, message):
    folder = shutil.copytree(ROOT / "cassettes", tmp_path / "cassettes")
    for file in (folder / NEWEST).glob("*.hooks.json"):
        payloads = json.loads(file.read_text())
        for payload in payloads:
            if payload["hook_event_name"] == "PostToolUseFailure":
                change(payload)
        file.write_text(json.dumps(payloads))
    (problem,) = drift.problems(sdk_fields(folder))
    assert problem.startswith(message)
    assert drift.ALLOWLIST in problem
    assert (ROOT / drift.ALLOWLIST).exists()


@pytest.mark.parametrize("version", PINS["claude-agent-sdk"])
def test_each_pinned_version_has_every_scenario(version):
    wanted = {name + ending for name in SCENARIOS for ending in (".agent.yaml", ".hooks.json")}
    assert {path.name for path in (CASSETTES / version).iterdir()} == wanted
    assert {"PostToolUseFailure", "PermissionRequest", "PreCompact", "SubagentStop"} <= sdk_fields()[version].keys()


@pytest.mark.parametrize("name", PINS["agents"])
def test_every_field_that_an_agent_cli_sends_has_been_reviewed(name):
    agent, events = name.rstrip("12"), agent_fields(json.loads(agent_cassette(name).read_text()))
    problems = drift.agent_problems(agent, PINS["agents"][name], events)
    assert not problems, "\n".join(problems)
    assert "`novel` in Stop" in drift.agent_problems(agent, "", {"Stop": {"cwd", "novel"}})[0]


def test_the_table_in_the_docs_is_what_the_cassettes_say():
    written = drift.GENERATED.search(drift.PAGE.read_text())[0]
    assert written == drift.table(sdk_fields(ROOT / "cassettes")), "`nox -s record` rewrites it."


def leaks(text):
    own = [str(ROOT), str(Path.home()) + "/", f"{getpass.getuser()}@{socket.gethostname()}"]
    return LEAK.findall(text) + [mark for mark in own if mark in text]


def test_no_cassette_holds_a_key_a_header_or_a_local_path():
    files = [path for path in CASSETTES.rglob("*") if path.is_file()]
    assert len(files) >= 2 * len(SCENARIOS)
    assert {str(path): found for path in files if (found := leaks(path.read_text()))} == {}
    assert leaks('"cwd": "/home/ann/acme", "x-api-key": "sk-ant-1"') == ["/home/", "x-api-key", "sk-ant-"]
