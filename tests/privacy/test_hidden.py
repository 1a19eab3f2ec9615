"""Secrets and paths that something hides from a plain reading: colours, a cut, or a mark that only the call has."""

import json

import pytest

from hookspan import Policy
from hookspan import events as ev
from hookspan.agents.claude import settings
from hookspan.privacy import Gate
from hookspan.privacy.secrets.asked_for import request_of
from hookspan.tracker import content

ACME = "/home/alice/acme"
HEX = "5f2a9c0b7d1e" * 3
RED, OFF = "\x1b[01;31m\x1b[K", "\x1b[m\x1b[K"
CUT = "\n\n... [9000 characters truncated] ...\n\n"


def scrubbed(output, **tool_input):
    return Policy().filter({"cwd": ACME, "tool_input": tool_input, "tool_response": output})["tool_response"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f'{RED}"password"{OFF}: {RED}"tulip"{OFF}', f'{RED}"password"{OFF}: {RED}"[redacted]"{OFF}'),
        (f"DB_{RED}PASS{OFF}WORD=tulip\n{RED}ok{OFF}", f"DB_{RED}PASS{OFF}WORD=[redacted]\n{RED}ok{OFF}"),
        (f"{RED}ghp_{OFF}{'Canary12' * 5} x", f"{RED}[redacted]{OFF} x"),
        (f"in /home/{RED}alice{OFF}/acme/{RED}a{OFF}.py", f"in .{RED}{OFF}/{RED}a{OFF}.py"),
        (r"token\u001b[0m=\u001b[32m" + HEX, r"token\u001b[0m=\u001b[32m[redacted]"),
        (f"{RED}a{OFF}\n-----BEGIN PRIVATE KEY-----\n{HEX}", f"{RED}a{OFF}\n[redacted]"),
    ],
)
def test_colours_hide_nothing_and_stay(text, expected):
    assert scrubbed(text) == expected


def test_coloured_text_with_nothing_to_hide_is_unchanged():
    text = f"{RED}password{OFF}: {RED}null{OFF}\n\x1b[32m5 passed\x1b(B\x1b[m"
    assert scrubbed(text) == text


@pytest.mark.parametrize("at", range(3, len(ACME)))
def test_no_half_of_a_path_survives_the_agents_cut(at):
    before, after = scrubbed(f"x {ACME[:at]}{CUT}{ACME[at:]}/a.py").split(CUT)
    assert before in ("x .", "x ~")
    assert after == "./a.py"


def test_no_half_of_a_known_secret_survives_the_agents_cut(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", HEX)
    assert scrubbed(f"a {HEX[:9]}{CUT}{HEX[-9:]} b") == f"a [redacted]{CUT}[redacted] b"
    assert scrubbed(f"some words{CUT}more words") == f"some words{CUT}more words"


def test_the_read_tool_tells_a_secret_by_its_file():
    result = {"type": "text", "file": {"content": "tulip\n", "numLines": 1}}
    assert scrubbed(result, file_path="/run/secrets/db_password")["file"]["content"] == "[redacted]\n"
    assert scrubbed("     1\ttulip\n", file_path="/run/secrets/db_password") == "     1\t[redacted]\n"
    assert scrubbed(result, file_path="/srv/flower") == result


def test_the_next_chat_knows_the_command_of_a_result_that_no_tool_span_has_shown():
    """An import makes a turn's chats before its calls."""
    gate = Gate(Policy())
    request = ev.ToolRequest(id="a", name="Bash", input={"command": "gh auth token"})
    results = [ev.ToolResult(id="a", name="Bash", result=HEX, failed=False)]
    content.of_chat(gate, ev.ModelAnswered(id="1", at=1, started=0, owner="t", outputs=[request]), None)
    said = json.dumps(content.of_chat(gate, ev.ModelAnswered(id="2", at=2, started=1, owner="t", inputs=results), None))
    assert "[redacted]" in said
    assert HEX not in said


def test_a_printed_password_that_is_also_a_word_spoils_no_other_text():
    gate = Gate(Policy())
    gate.outputs.learn({"command": "printenv DB_PASSWORD"}, "postgres\n")
    assert [gate.text("postgres\n"), gate.text("postgres is up")] == ["[redacted]\n", "postgres is up"]


SERVERS = {"shop": {"command": "x", "env": {"SHOP_TOKEN": HEX}}}


@pytest.mark.parametrize(
    "files",
    [
        {"plugin/.mcp.json": SERVERS},
        {"plugin/.mcp.json": {"mcpServers": SERVERS}},
        {"plugin/.claude-plugin/plugin.json": {"mcpServers": SERVERS}},
        {"plugin/.claude-plugin/plugin.json": {"mcpServers": ["./more.json"]}, "plugin/more.json": SERVERS},
        {"managed/managed-settings.d/10-shop.json": SERVERS["shop"]},
        {"managed/managed-mcp.json": {"mcpServers": SERVERS}},
    ],
)
def test_secrets_of_plugins_and_managed_files_are_known(files, tmp_path, monkeypatch):
    installed = {"version": 2, "plugins": {"shop@acme": [{"installPath": str(tmp_path / "plugin")}]}}
    for name, document in {**files, "config/plugins/installed_plugins.json": installed}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(json.dumps(document))
    monkeypatch.setattr(settings, "managed_settings", lambda: str(tmp_path / "managed" / "managed-settings.json"))
    gate = Gate(Policy())
    assert gate.text(HEX) == HEX
    gate.secrets.learn_given(settings.given_to_cli({"CLAUDE_CONFIG_DIR": str(tmp_path / "config")}, None))
    assert gate.text(HEX) == "[redacted]"


@pytest.mark.parametrize(
    ("command", "asks"),
    [("pwd", False), ("sleep 1; pwd -P", False), ("echo $PWD", False), ("echo $(pwd)", False), ("echo $DB_PWD", True)],
)
def test_the_working_folder_is_no_password(command, asks):
    assert (request_of({"command": command}) is not None) == asks
