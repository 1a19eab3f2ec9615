"""Which calls are put, and what is shown of them."""

import pytest

from backtest.project import HOOK_DENIAL, changes, past
from history.logs import at, imported, write
from hookspan import Policy
from hookspan._home import home
from hookspan.privacy import withheld
from support import cli

TOKEN = "ghp_" + "aB3dE6gH9" * 4


def test_a_copy_counts_once_and_a_namesake_does_not(project):
    project.log(past("a"))
    project.log(past("a"), past("b"), session="fork")
    project.log(past("a"), session="other", timestamp=at(0, day=2))
    found = [(item["session_id"], item["tool_call_id"]) for item in project.report("guards:deny")["newly_denied"]]
    assert found == [("s1", "a"), ("fork", "b"), ("other", "a")]


def test_since_and_tool_choose_the_calls(project):
    project.log(past("old"))
    project.log(past("new"), past("task", {}, tool="Task"), session="s2", timestamp=at(0, day=9))
    assert changes(project.report("guards:deny", "--since", "2026-03-05")) == {"newly_denied": ["new", "task"]}
    assert changes(project.report("guards:deny", "--tool", "agent")) == {"newly_denied": ["task"]}
    assert project.report("guards:deny", "--tool", "Write")["calls"] == 0
    assert "Checked nothing" in project.warnings


def test_the_refusals_of_old_clis_are_told_apart(project):
    project.log(
        past("hook", error="Bash operation blocked by hook:\n- [./guard.sh]: No."),
        past("person", error="The user doesn't want to proceed with this tool use."),
        past("rule", error="Permission to use Bash with command ls has been denied."),
        past("failed", error="ls: no such file"),
        version="1.0.51",
    )
    assert changes(project.report("guards:agree")) == {"newly_allowed": ["hook"]}
    assert changes(project.report("guards:deny")) == {"newly_denied": ["failed"]}


def test_an_odd_log_is_named_and_stops_nothing(project):
    odd = project.log(past("a"))
    write(odd, "{broken", {"type": "assistant", "message": {"content": [{"type": "tool_use", "id": 5}]}}, mode="a")
    write(odd, *past("b", {"file_path": 5}, tool="Read"), past("unanswered", "\ud800")[0], mode="a")
    write(odd.with_name("junk.jsonl"), "junk")
    assert changes(project.report("guards:deny")) == {"newly_denied": ["a", "b", "unanswered"]}
    assert f"{odd}: skipped line 5" in project.warnings
    assert "junk.jsonl was skipped" in project.warnings


def test_like_calls_are_grouped_and_their_text_stays_text(project):
    project.log(*(past(f"c{n}", f"cd src && rm {n}.txt") for n in range(3)), past("e", "echo \x1b[2J [bold]x\nrm"))
    project.guards("""
        async def guard(payload, call_id, context):
            return answer("deny", f"Not {payload['tool_input']['command']}.")
    """)
    lines = cli("backtest", "guards:guard").stdout.splitlines()
    assert lines[:7] == [
        "4 calls from 1 session.",
        "",
        "Newly denied: 4 calls that ran would be denied",
        "      3  Bash  cd src && rm 0.txt",
        "         guard: Not cd src && rm 0.txt.",
        "         as in call c0 of session s1",
        "      1  Bash  echo \\x1b[2J [bold]x rm",
    ]
    assert "\x1b" not in "".join(lines)


def test_the_guard_gets_the_real_input_and_the_report_a_scrubbed_one(project):
    command = f"cat /home/ann/shop/a.txt {TOKEN}"
    log = project.log(past("a", command))
    assert project.payloads(log)["a"]["tool_input"] == {"command": command}
    for flags in [], ["--json"]:
        shown = cli("backtest", "guards:deny", *flags).output
        assert ("a.txt" in shown, TOKEN in shown, "/home/ann" in shown) == (True, False, False)


@pytest.mark.parametrize("how", ["variable", "config", "client", "forgotten", "parent forgotten"])
def test_what_is_private_withheld_or_forgotten_shows_no_content(project, monkeypatch, how):
    project.guards("""
        async def guard(payload, call_id, context):
            command = payload["tool_input"]["command"]
            if call_id == "raises":
                raise ValueError(command)
            rewrite = answer("allow", command, updatedInput={"command": f"{command} -v"})
            return answer("deny", command) if call_id == "ran" else rewrite
    """)
    calls = past("ran", "salary"), past("raises", "salary"), past("denied", "salary", error=f"{HOOK_DENIAL} salary")
    log = project.log(*calls)
    assert "salary" in cli("backtest", "guards:guard").output
    if how == "variable":
        monkeypatch.setenv("HOOKSPAN_PRIVATE_TOOLS", "Bash")
    elif how == "config":
        home().mkdir(exist_ok=True)
        (home() / "config.toml").write_text("[policy]\ndeny_fields = ['tool_input']\n")
    elif how == "client":
        withheld.note(home(), Policy(content=False), "s1")
    else:
        imported(log)
        assert cli("forget", "--session", "s1", "--yes").exit_code == 0
    if how == "parent forgotten":
        log.rename(log.with_name("fork.jsonl"))

    report = project.report("guards:guard")
    assert changes(report).keys() == {"newly_denied", "newly_allowed", "rewritten", "failed"}
    assert "salary" not in str(report) + cli("backtest", "guards:guard").output


@pytest.mark.parametrize(
    ("updated", "shown"),
    [
        ({"command": "ls -l", "description": "Look"}, 'gets {"command": "ls -l"}'),
        ({"command": "ls", "description": "Look", "timeout": 5}, 'gets {"timeout": 5}'),
        ({"command": "ls"}, "loses description"),
        ({"command": "pwd"}, 'gets {"command": "pwd"} and loses description'),
    ],
)
def test_a_rewrite_is_shown_by_what_it_changes(project, updated, shown):
    project.log(past("a", {"command": "ls", "description": "Look"}))
    project.guards(f"async def guard(payload, call_id, context): return answer('allow', updatedInput={updated})")
    assert cli("backtest", "guards:guard").stdout.splitlines()[4].strip() == shown
