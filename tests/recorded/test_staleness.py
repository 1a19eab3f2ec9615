"""What a cassette notices of the app's set-up, when it records, and the warning about a guard that fails open."""

import warnings
from datetime import date, datetime, timedelta

import pytest
from claude_agent_sdk import AgentDefinition, create_sdk_mcp_server, tool

from hookspan.testing import ScriptedModel, StaleCassetteWarning, _setup
from hookspan.testing._agent import TracedAgent
from hookspan.testing._cassette import Cassette, Recording
from hookspan.testing._upstream import Upstream
from recorded.test_plugin import run


def shop(description="Refunds an order.", schema=None):
    @tool("refund", description, schema or {"order": str})
    async def refund(arguments):
        return {"content": []}

    return {"shop": create_sdk_mcp_server("shop", tools=[refund])}


def play(folder, mode, *, rules="Refund nothing.", fails=False, **changed):
    """Two runs in a new sandbox, of which only the first takes `changed`. Returns the changes in each warning."""
    with ScriptedModel() as model, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        recording = Recording(mode, is_mode_fixed=False, is_disabled=False, fails_when_stale=fails)
        upstream = Upstream(model.url, "", needs_key=False)
        with TracedAgent(Cassette(folder, "shop", recording, "test_shop.py", upstream, folder, None)) as agent:
            options = {
                "model": "sonnet",
                "system_prompt": {"type": "preset", "preset": "claude_code", "append": f"Work in {agent.workspace}."},
                "mcp_servers": shop(),
                "agents": {"clerk": AgentDefinition("Files things.", f"Look in {agent.workspace.parent}.")},
            }
            agent.run("Hello", **options | changed)
            (agent.workspace / "rules.md").write_text(rules)
            agent.run("Bye", system_prompt={"type": "file", "path": str(agent.workspace / "rules.md")})
    stale = [str(each.message).splitlines() for each in caught if each.category is StaleCassetteWarning]
    assert all(lines[-1].endswith("pytest test_shop.py --record-mode=rewrite") for lines in stale)
    return [lines[1:-1] for lines in stale]


@pytest.mark.binary
def test_a_replay_says_which_part_of_which_run_is_stale_until_it_is_recorded_again(tmp_path):
    assert play(tmp_path, "once") == play(tmp_path, "none") == []
    changed = {
        "model": "haiku",
        "mcp_servers": shop(description="Refunds twice."),
        "agents": {"judge": AgentDefinition("Judges.", "Judge.")},
        "rules": "Refund everything.",
    }
    first = [
        "- The model was sonnet, and is haiku.",
        "- The tools have changed: mcp__shop__refund.",
        "- The subagents have changed: clerk (gone), judge (new).",
    ]
    assert play(tmp_path, "new_episodes", **changed) == [first, ["- The system prompt has changed."]]
    preset = {"type": "preset", "preset": "claude_code", "append": "Refund everything."}
    with pytest.raises(
        AssertionError, match=r"run 1 .* stale:\n- The system prompt .*\n- The tools .*refund\.\nRecord"
    ):
        play(tmp_path, "none", fails=True, system_prompt=preset, mcp_servers=shop(schema={"order": int}))
    with pytest.raises(AssertionError, match="The model was sonnet"):
        play(tmp_path, "none", fails=True, **changed)
    assert play(tmp_path, "rewrite", **changed) == []


def test_todays_date_in_a_prompt_is_no_change_and_another_date_is(monkeypatch):
    today, tomorrow = date.today(), date.today() + timedelta(days=3)
    recorded = _setup._digest(f"It is {today} 09:30.")

    class Later(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) + timedelta(days=3)

    monkeypatch.setattr(_setup, "datetime", Later)
    prompts = [f"It is {tomorrow} 17:05.", f"It is {today} 09:30.", "It is 2001-01-01 09:30."]
    assert [_setup._differ(recorded, _setup._digest(prompt)) for prompt in prompts] == [False, False, True]


MODES = """
import pytest

@pytest.fixture
def vcr_config():
    return {"record_mode": "once"}

@pytest.mark.vcr
def test_by_config(traced_agent, pytestconfig):
    assert traced_agent.run("Hello", system_prompt=pytestconfig.getini("markers")[0]).answer == "Done."

@pytest.mark.vcr(record_mode="none")
def test_by_marker(traced_agent):
    traced_agent.run("Hello")
"""


@pytest.mark.binary
def test_the_record_mode_and_the_ini_option_are_read_as_pytest_users_expect(tmp_path):
    (tmp_path / "test_modes.py").write_text(MODES)

    def outcome(*arguments):
        with ScriptedModel() as model:
            _, output = run(tmp_path, *arguments, HOOKSPAN_RECORD_URL=model.url)
        return len(model.served), [path.name for path in tmp_path.glob("cassettes/*/*")], output

    assert outcome("--record-mode=none")[:2] == (0, [])
    asked, files, output = outcome("--disable-recording")
    assert (asked, files, "2 passed" in output) == (2, [], True)
    asked, files, output = outcome()
    assert (asked, files, "test_by_marker --record-mode=rewrite" in output) == (1, ["test_by_config.agent.yaml"], True)
    asked, files, _ = outcome("--record-mode=rewrite")  # The flag beats the marker, and not `vcr_config`.
    assert (asked, sorted(files)) == (1, ["test_by_config.agent.yaml", "test_by_marker.agent.yaml"])
    asked, _, output = outcome("-k", "config", "-o", "markers=other", "-o", "hookspan_fail_on_stale_cassette=true")
    assert (asked, "1 failed" in output, "The system prompt has changed" in output) == (0, True, True)
    assert 'with record_mode="rewrite" in vcr_config' in output


BROKEN = """
import hookspan
from claude_agent_sdk import HookMatcher
from hookspan.testing import ToolCall

async def broken(payload, call_id, context):
    raise KeyError("path")

def play(agent, guard, run_tools=True):
    script = [ToolCall("Bash", {"command": "ls"})]
    return agent.run("Go", script, run_tools, hooks={"PreToolUse": [HookMatcher(hooks=[guard])]})

def test_unaware(traced_agent):
    assert play(traced_agent, broken).calls[0].outcome == "ok"

def test_unaware_with_no_tools(traced_agent):
    assert play(traced_agent, broken, run_tools=False).calls[0].outcome == "allowed"

def test_unaware_of_all_but_leaks(traced_agent):
    hookspan.testing.assert_no_leaks(play(traced_agent, broken).spans, ["canary"])

def test_by_the_call(traced_agent):
    assert play(traced_agent, broken).calls[0].failed_guards == ["broken"]

def test_by_the_hook(traced_agent):
    assert play(traced_agent, broken).hooks[0].failed

def test_closed(traced_agent):
    assert play(traced_agent, hookspan.fail_closed(broken)).calls[0].outcome == "denied"
"""


@pytest.mark.binary
def test_a_guard_that_fails_open_is_a_warning_only_in_a_test_that_does_not_look_at_it(tmp_path):
    (tmp_path / "test_broken.py").write_text(BROKEN)
    _, output = run(tmp_path, "-W", "error::hookspan.testing.FailedOpenWarning")
    failed = [line.split()[1].partition("::")[2] for line in output.splitlines() if line.startswith("FAILED")]
    unaware = ["test_unaware", "test_unaware_with_no_tools", "test_unaware_of_all_but_leaks"]
    assert (failed, "3 passed" in output) == (unaware, True), output
    assert "The PreToolUse hook broken failed open on a call of Bash." in output
