"""`traces` and `show`, on an imported session."""

import json
import os
import subprocess
import sys

import pytest

from history.logs import call, imported, prompt, reply, write
from support import cli

HOSTILE = (
    "</pre></summary><img src=//127.0.0.1:9/x onerror=document.title='owned'><script>document.title='owned'</script>"
)


@pytest.fixture(autouse=True)
def session(tmp_path):
    first = prompt(1, "Migrate."), *call(2, "cd db\nalembic upgrade head"), reply(5, 1, "It is\nmigrated, café.")
    second = (
        prompt(10, HOSTILE),
        *call(11, HOSTILE, id="toolu_2", name="Odd" + HOSTILE, failed=True),
        reply(15, 1, HOSTILE),
    )
    imported(write(tmp_path / "logs" / "session-1.jsonl", *first, *second))


def prompts(*options):
    return [row["prompt"][:8] for row in json.loads(cli("traces", "--json", *options).stdout)]


def test_turns_are_found_by_text_tool_agent_and_time():
    for wanted in ["--grep", "ALEMBIC up"], ["--grep", "alembic.*head"], ["--grep", "café"], ["--tool", "bash"]:
        assert prompts(*wanted) == ["Migrate."], wanted
    for nothing in ["--grep", "command"], ["--grep", "%("], ["--agent", "codex"], ["--since", "2026-03-02"]:
        assert prompts(*nothing) == [], nothing
    for too_much in "a{99999999999}", "(" * 2000 + ")" * 2000:
        assert prompts("--grep", too_much) == []
    assert cli("traces", "--agent", "claude").stdout.splitlines()[-1].split()[3:6] == ["claude", "shop", "main"]


def test_a_date_far_in_the_future_is_a_date():
    assert cli("usage", "--until", "9999-12-31", "--json").stdout == cli("usage", "--json").stdout != ""


def test_show_says_what_a_call_did_and_ends_with_the_answer():
    shown = cli("show", "toolu_1").stdout
    assert ("cd db alembic upgrade head" in shown, shown.endswith("It is\nmigrated, café.\n")) == (True, True)
    assert cli("show", "session-1").stdout.count("Trace ") == 2
    assert len(json.loads(cli("show", "sess", "--json").stdout)) == 8
    screens = [
        cli(*command).output for command in (["show", "session-1", "-d"], ["traces", "-h"], ["setup-hooks", "-h"])
    ]
    assert [("\\n" in screen, "<bool>" in screen, len(screen) > 200) for screen in screens] == [
        (False, False, True)
    ] * 3


@pytest.mark.parametrize("command", [["show"], ["show", "--json"], ["show", "--html"], ["traces"], ["usage"]])
def test_a_closed_pipe_is_no_error(command):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([sys.executable, "-m", "hookspan", *command], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")


def test_the_shell_completes_commands():
    env = os.environ | {"_HOOKSPAN_COMPLETE": "complete_bash", "COMP_WORDS": "hookspan us", "COMP_CWORD": "1"}
    assert subprocess.run([sys.executable, "-m", "hookspan"], env=env, capture_output=True).stdout == b"usage\n"
