"""`--command`."""

import json

import pytest

from backtest.project import changes, past
from support import verdict

DENY = f"echo '{json.dumps(verdict('deny', 'In JSON.'))}'"


@pytest.mark.parametrize(
    ("script", "kind", "reason"),
    [
        ("echo Never. >&2; exit 2", "newly_denied", "Never."),
        (DENY, "newly_denied", "In JSON."),
        (f"{DENY}; exit 1", "newly_denied", "In JSON."),
        (f"{DENY}; exit 2", "newly_denied", "In JSON."),
        (f"{DENY}; (while echo >&2; do sleep 0.2; done) &", "newly_denied", "In JSON."),
        (f"echo '{json.dumps(verdict('allow'))}'; echo Never. >&2; exit 2", "newly_denied", "Never."),
        (f"echo '{json.dumps(verdict('ask', 'Sure?'))}'", "newly_asked", "Sure?"),
        ("printf 'Never \\377' >&2; exit 1", "failed", "Only exit code 2 blocks. Never"),
        (f"echo Checking; {DENY}", "failed", "nothing around it"),
        (f"{DENY} >&2", "failed", "went to stderr"),
        ("""echo '{"permissionDecision": "deny"}'""", "failed", "has no effect"),
        ("./gone.sh", "failed", "was not found"),
        ("sleep 1000 & sleep 1000", "failed", "timed out after 1 s"),
        ("yes", "failed", "timed out after 1 s"),
    ],
)
def test_a_commands_answer_is_judged_as_the_cli_does(project, script, kind, reason):
    project.script(script)
    project.log(past("a", "x" * 200_000))
    report = project.report("--command", "./guard.sh", "--timeout", 1 if "timed out" in reason else 30)
    assert changes(report) == {kind: ["a"]}
    assert reason in report[kind][0]["reason"]


@pytest.mark.parametrize(
    "line", ["./guard.sh", "sh guard.sh", '"$CLAUDE_PROJECT_DIR"/guard.sh', "A=1 sh '${CLAUDE_PROJECT_DIR}/guard.sh'"]
)
def test_it_is_found_from_here_and_runs_in_the_sessions_folder(project, tmp_path, line):
    seen = tmp_path / "seen"
    project.script(f"""grep -q '"command":"ls é"' && echo "$(pwd -P) $CLAUDE_PROJECT_DIR" >> {seen}""")
    project.log(past("a", "ls é"), cwd=str(tmp_path))
    log = project.log(past("b", "ls é"), session="s2", cwd="/gone")
    assert changes(project.report("--command", line, log.parent)) == {}
    assert set(seen.read_text().splitlines()) == {f"{tmp_path} {tmp_path}", f"{project.folder} /gone"}
