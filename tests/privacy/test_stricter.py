"""Where two policies meet, and the notes from which an import learns a client's."""

import json

import pytest
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from agents.support import PRE, PROMPT, claude_payload, configure, home, received
from hookspan import Policy, ScrubbingSpanExporter
from hookspan.privacy import withheld
from hookspan.privacy.policy import held_to, policy_from_environment
from hookspan.privacy.private_calls import PRIVATE, PrivateCalls
from support import Traces

SAVED = "/home/ann/.claude/projects/-shop/de72afac-9fd6-4497-8444-d168e0abbf5c/tool-results/bdq93oxeb.txt"


def spooled():
    return "".join(file.read_text() for file in (home() / "spool").iterdir())


def test_the_variables_add_to_the_codes_policy_and_take_nothing_from_it(monkeypatch):
    variables = {"CONTENT": "true", "PRIVATE_TOOLS": "Read", "DENY_FIELDS": "error", "REDACT": "b", "PERSONAL": "ip"}
    for name, value in (variables | {"ALLOW_FIELDS": "cwd", "INSTRUCTIONS": "true"}).items():
        monkeypatch.setenv(f"HOOKSPAN_{name}", value)
    own = {"content": False, "max_bytes": 100_000, "mask": str.lower}
    code = Policy(private_tools=["Bash"], deny_fields=["prompt"], redact=["a"], personal=["email"], **own)
    assert held_to(policy_from_environment(), code) == Policy(
        private_tools=["Bash", "Read"],
        deny_fields=["prompt", "error"],
        redact=["a", "b"],
        personal=["email", "ip"],
        **own,
    )


def test_an_exporter_keeps_to_the_variables(monkeypatch):
    monkeypatch.setenv("HOOKSPAN_CONTENT", "false")
    traces, memory = Traces(), InMemorySpanExporter()
    traces.provider.add_span_processor(SimpleSpanProcessor(ScrubbingSpanExporter(memory, Policy(content=True))))
    traces.app.start_span("work", attributes={"input.value": "PROMPT", "step": 1}).end()
    assert dict(memory.get_finished_spans()[0].attributes) == {"step": 1}


def test_a_variable_cannot_turn_on_content_that_the_config_turns_off(monkeypatch):
    configure("[policy]\ncontent = false")
    monkeypatch.setenv("HOOKSPAN_CONTENT", "true")
    received(PROMPT | {"prompt": "CANARY"})
    assert "UserPromptSubmit" in spooled()
    assert "CANARY" not in spooled()


def test_a_hook_does_not_spool_the_read_of_a_saved_result():
    configure('[policy]\nprivate_tools = ["mcp__payroll"]')
    for path, text in (SAVED, "SALARY"), ("notes.txt", "SOUP"):
        call = {"tool_name": "Bash", "tool_input": {"command": f"cat {path}"}, "tool_response": {"stdout": text}}
        received(claude_payload("PostToolUse", **call))
    assert "SOUP" in spooled()
    assert "SALARY" not in spooled()


@pytest.mark.parametrize(
    ("matcher", "is_spooled"), [("", False), ("Edit|Bash", False), ("Ba.*", False), ("Edit", True)]
)
def test_a_hook_does_not_spool_an_output_that_another_may_mask(tmp_path, monkeypatch, matcher, is_spooled):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "config"))
    group = {"matcher": matcher, "hooks": [{"type": "command", "command": "mask.sh"}]}
    (tmp_path / ".claude").mkdir()
    (tmp_path / ".claude" / "settings.json").write_text(json.dumps({"hooks": {"PostToolUse": [group]}}))
    call = {"cwd": str(tmp_path), "tool_name": "Bash"}
    received(PRE | call, claude_payload("PostToolUse", tool_response={"stdout": "Ann Lee"}, **call))
    assert ("Ann Lee" in spooled()) is is_spooled


@pytest.mark.parametrize(
    ("given", "server", "is_private"),
    [
        ("payroll", "payroll", True),
        ("mcp__payroll__*", None, True),
        ("mcp__payroll__salary", "payroll", True),
        ("mcp__pay*", "payroll", True),
        ("mcp__hr_payroll", "HR.payroll", True),
        ("mcp__*", "menu", True),
        ("mcp__payroll", "menu", False),
        ("mcp__*__delete", "menu", False),
        ("Bash", "menu", False),
        ("Bash", None, False),
    ],
)
def test_whose_resources_are_private(given, server, is_private):
    for tool in "ListMcpResourcesTool", "read_mcp_resource":
        assert (PrivateCalls((given,)).judge(tool, input_={"server": server}) == PRIVATE) is is_private


def test_a_saved_file_is_open_only_if_an_open_call_announced_it_first():
    notice = f"Full output saved to: {SAVED}\n"
    for first, expected in ("Bash", "Read"), ("WebFetch", PRIVATE), ("Agent", PRIVATE):
        calls = PrivateCalls(("WebFetch",))
        calls.judge(first, call_id="1", input_={}, result=notice)
        calls.judge("Bash", call_id="2", input_={}, result=notice)
        assert calls.judge("Read", input_={"file_path": SAVED}) == expected
        assert calls.judge("Read", input_={"file_path": f"{SAVED}*"}) == PRIVATE


@pytest.mark.parametrize(
    "folder", ["~/.claude", '"$HOME/.claude/"', "/home/ann/.claude/*", '"$CLAUDE_CONFIG_DIR"/projects']
)
def test_a_search_of_the_agents_whole_folder_is_private(folder):
    command = f"grep -rh salary {folder} --include=*.txt"
    assert PrivateCalls(("WebFetch",)).judge("Bash", input_={"command": command}) == PRIVATE


@pytest.mark.parametrize(
    "command",
    [
        *("cat build/test.output", "grep -r tool-results src", "cat tasks/list.md"),
        *("ls /home/ann/shop/.claude", "cat ~/.claude/settings.json"),
    ],
)
def test_a_projects_own_files_are_not_taken_for_the_agents(command):
    assert PrivateCalls(("WebFetch",)).judge("Bash", input_={"command": command}) == "Bash"


def test_a_note_has_no_pattern_and_no_key_and_an_import_needs_the_same_patterns():
    withheld.note(home(), Policy(redact=["Ann Lee"], personal=["email"], pseudonym_key="KEY" * 9), "one")
    (file,) = withheld.files_of(home(), "one")
    assert "Ann" not in file.read_text()
    assert "KEY" not in file.read_text()
    assert file.stat().st_mode & 0o077 == 0
    notes = withheld.Notes(home())
    same = Policy(redact=["Ann Lee"])
    assert notes.tightened(same, "one", []) == (Policy(redact=["Ann Lee"], personal=["email"]), True)
    assert notes.tightened(Policy(), "one", []) == (Policy(content=False, personal=["email"]), False)
    assert notes.tightened(Policy(), "two", [None]) == (Policy(), True)


@pytest.mark.parametrize("text", ["", "[]", '{"format": 1}', '{"format": 2}'])
def test_a_note_that_cannot_be_read_means_no_content(text):
    withheld.note(home(), Policy(deny_fields=["prompt"]), "one")
    withheld.files_of(home(), "one")[0].write_text(text)
    assert withheld.Notes(home()).tightened(Policy(), "one", []) == (Policy(content=False), False)


@pytest.mark.logs
def test_a_note_that_cannot_be_written_is_a_warning(caplog):
    home().write_text("")
    withheld.note(home(), Policy(content=False), "one")
    assert "could not note its policy" in caplog.text
