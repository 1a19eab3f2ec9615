"""What the command hooks withhold is in none of their files, and a later import does not bring it out."""

import json

import pytest

from agents.support import PROMPT, TURN, claude_payload, flushed, home, received
from history.logs import call, imported, prompt, reply, write
from hookspan.hooks import spool
from hookspan.privacy import withheld

SESSION = PROMPT["session_id"]


def all_bytes():
    return b"".join(path.read_bytes() for path in home().rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("variable", "value"),
    [("HOOKSPAN_CONTENT", "false"), ("HOOKSPAN_PERSONAL", "email"), ("HOOKSPAN_REDACT", "ann@")],
)
def test_an_import_is_as_strict_as_the_hooks_were(variable, value, tmp_path, collector, monkeypatch):
    with monkeypatch.context() as agents_own:
        agents_own.setenv(variable, value)
        for _ in range(2):
            received(*TURN)
            flushed()
    assert len(withheld.files_of(home(), SESSION)) == 1
    lines = prompt(1, "I am ann@example.com"), *call(2, "echo ann@example.com", output=20), reply(30, 300)
    imported(write(tmp_path / f"{SESSION}.jsonl", *lines), "--endpoint", collector.url)
    assert collector.spans
    assert "ann@" not in str(collector.spans)
    assert b"ann@example" not in all_bytes()


def test_hooks_that_withhold_nothing_leave_no_note():
    received(*TURN)
    flushed()
    assert withheld.files_of(home(), SESSION) == []


def test_personal_data_in_resource_attributes_reaches_no_file(monkeypatch):
    monkeypatch.setenv("HOOKSPAN_PERSONAL", "true")
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "owner=ann%40example.com,team=a%2Cb")
    received(PROMPT)
    ((_, record),) = spool.waiting(str(home()))
    assert record.resource == "owner=<email>,team=a%2Cb"
    assert b"example.com" not in all_bytes()


def test_an_output_that_a_plugins_hook_may_mask_is_not_spooled(tmp_path, monkeypatch):
    plugin = tmp_path / "plugin"
    hooks = {"PostToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "./mask.sh"}]}]}
    files = {
        plugin / "hooks" / "hooks.json": {"hooks": hooks},
        tmp_path / ".claude" / "settings.json": {"enabledPlugins": {"mask@shop": True}},
        tmp_path / ".claude" / "plugins" / "installed_plugins.json": {
            "plugins": {"mask@shop": [{"installPath": str(plugin)}]}
        },
    }
    for path, content in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(content))
    monkeypatch.setenv("HOME", str(tmp_path))
    received(claude_payload("PostToolUse", tool_name="Bash", tool_response={"stdout": "Ann Lee owes"}))
    assert len(list(spool.waiting(str(home())))) == 1
    assert b"Ann Lee" not in all_bytes()
