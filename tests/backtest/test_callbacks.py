"""Targets as people name them, and callbacks as people write them."""

import os
import signal
import subprocess
import sys
import time
from functools import partial

import psutil
import pytest

from backtest.project import HOOK_DENIAL, changes, past
from hookspan.backtesting import guards
from support import cli

READ = past("read", {"file_path": "/etc/hosts"}, tool="Read")


@pytest.mark.parametrize(
    "target",
    [
        *("guards:OPTIONS", "guards:make", "guards:make_later", "guards:app.options", "guards:deny", "guards:partial"),
        *("guards:OPTIONS.hooks", "guards:an_object", "guards.py:deny", "./pkg/inner.py:deny", "pkg.inner:deny"),
    ],
)
def test_a_target_is_found(project, target):
    project.guards("""
        OPTIONS = options(matcher("Bash", deny))
        app = SimpleNamespace(options=OPTIONS)
        def make(model=None, user=None, folder=None): return OPTIONS
        async def make_later(): return OPTIONS
        async def with_reason(reason, payload, call_id, context): return answer("deny", reason)
        partial = functools.partial(with_reason, "No.")
        class Guard:
            async def __call__(self, *arguments): return answer("deny")
        an_object = Guard()
    """)
    (project.folder / "pkg").mkdir()
    (project.folder / "pkg" / "__init__.py").write_text("from guards import deny")
    (project.folder / "pkg" / "inner.py").write_text("from . import deny")
    project.log(past("a"))
    assert changes(project.report(target)) == {"newly_denied": ["a"]}


@pytest.mark.parametrize(
    ("code", "arguments", "cause"),
    [
        ("", [], "Name the guard"),
        ("", ["guards"], "is not MODULE:NAME"),
        ("", ["gone:deny"], "There is no module gone"),
        ("", ["gone.py:deny"], "gone.py does not exist"),
        ("", ["guards:denny"], "Did you mean deny?"),
        ("import absent", ["guards:deny"], "No module named 'absent' (guards.py, line"),
        ("sys.exit(3)", ["guards:deny"], "SystemExit: 3"),
        ("os._exit(3)", ["guards:deny"], "Python ended"),
        ("def (", ["guards:deny"], "SyntaxError"),
        ("X = 5", ["guards:X"], "of the type int"),
        ("X = SimpleNamespace(hooks={'preToolUse': []})", ["guards:X"], "Its other events: preToolUse"),
        ("X = options(deny)", ["guards:X"], "must be a list of HookMatcher"),
        ("def make(user): pass", ["guards:make"], "neither a hook callback"),
        ("def make(): return os.environ['ABSENT']", ["guards:make"], "raised KeyError: 'ABSENT'"),
        ("", ["guards:deny", "gone"], "gone does not exist"),
        ("", ["guards:deny", "."], "No log of Claude Code was found"),
        ("", ["guards:deny", "--since", "soon"], "is not a date"),
        ("", ["guards:deny", "--timeout", "nan"], "--timeout must be"),
        ("", ["guards:deny", "--command", "true"], "not both"),
        ("", ["--command", "./gone.sh"], "./gone.sh is missing"),
        ("", ["--command", "./guards.py"], "is not executable"),
        ("", ["--command", " "], "is empty"),
    ],
)
def test_bad_input_is_refused_with_its_cause(project, code, arguments, cause):
    project.guards(code)
    project.log(past("a"))
    done = cli("backtest", *arguments)
    assert (done.exit_code, done.stdout) == (1, "")
    assert cause in done.stderr


@pytest.mark.parametrize(
    ("body", "reason", "is_open"),
    [
        ("return payload['absent']", "It raised KeyError. 'absent' (guards.py, line", True),
        ("sys.exit(2)", "It raised SystemExit", True),
        ("raise asyncio.CancelledError", "It raised CancelledError", True),
        ("return None", "must return a dict", True),
        ("return {'permissionDecision': 'deny'}", "has no effect", True),
        ("return answer('DENY')", "has no effect", True),
        ("return answer('allow', updatedInput={'timeout': 5})", "does not fit the tool", False),
        ("await asyncio.sleep(1000)", "timed out after 0.3 s", False),
        ("time.sleep(0.4); return answer('deny')", "timed out after 0.3 s", False),
        ("while True: pass", "timed out after 0.3 s", False),
        ("os._exit(1)", "ended its process", False),
    ],
)
def test_a_failure_is_no_denial_and_stops_no_other_call(project, body, reason, is_open):
    timeout = 0.3 if "timed out" in reason else 30
    project.guards(f"""
        async def guard(payload, call_id, context):
            if call_id == "last":
                return answer("deny")
            {body}
        OPTIONS = options(matcher("Bash", guard, timeout={timeout}))
    """)
    project.log(past("was_denied", error=HOOK_DENIAL), past("last"))
    report = project.report("guards:OPTIONS")
    allowed = {"newly_allowed": ["was_denied"]} if is_open else {}
    assert changes(report) == {"newly_denied": ["last"], "failed": ["was_denied"], **allowed}
    assert reason in report["failed"][0]["reason"]
    assert report["failed"][0]["failed_open"] is is_open


def test_a_plain_function_fails_as_it_does_in_the_sdk(project):
    project.guards("def guard(payload, call_id, context): return answer('deny')")
    project.log(past("a"))
    report = project.report("guards:guard")
    assert changes(report) == {"failed": ["a"]}
    assert "async def" in report["failed"][0]["reason"]


def test_a_guard_that_fails_closed_has_failed_and_denied(project):
    project.guards("""
        import hookspan
        from claude_agent_sdk import ClaudeAgentOptions, HookMatcher
        @hookspan.fail_closed(timeout=0.2)
        async def guard(payload, call_id, context):
            if call_id == "slow":
                await asyncio.sleep(1000)
            return payload["absent"]
        OPTIONS = ClaudeAgentOptions(hooks={"PreToolUse": [HookMatcher("Bash", [guard])]})
    """)
    project.log(past("slow"), past("was_denied", error=HOOK_DENIAL), READ)
    report = project.report("guards:OPTIONS")
    assert changes(report) == {"newly_denied": ["slow"], "failed": ["slow", "was_denied"]}
    assert [(item["error_type"], item["failed_open"]) for item in report["failed"]] == [
        ("timeout", False),
        ("KeyError", False),
    ]
    assert (report["calls"], report["guards"][0]["calls"]) == (3, 2)
    assert report["guards"][0]["longest_ms"] >= 200


def test_a_guard_may_print_change_its_payload_and_keep_state(project):
    project.guards("""
        print("loading")
        seen = []
        async def meddle(payload, call_id, context):
            os.write(1, b"noise")
            print(payload, sys.stdin.read(), file=sys.stderr)
            payload["tool_input"].clear()
            return {}
        async def only_once(payload, call_id, context):
            seen.append(payload["tool_input"]["command"])
            return answer("deny") if len(seen) > 1 else {}
        OPTIONS = options(matcher(None, meddle, only_once))
    """)
    project.log(past("a"), past("b"))
    report = project.report("guards:OPTIONS")
    assert changes(report) == {"newly_denied": ["b"]}
    assert report["newly_denied"][0]["input"] == {"command": "ls"}
    (warning,) = project.warnings.splitlines()
    assert ("What guards:OPTIONS printed is not shown" in warning, "noise" in warning) == (True, False)


@pytest.mark.parametrize("ending", ["sys.exit(1)", "os._exit(1)", "import absent"])
def test_a_target_that_does_not_load_is_quoted(project, ending):
    token = "ghp_" + "aB3dE6gH9" * 4
    project.guards(f"print('Set POLICY_URL for {token}'); {ending}")
    project.log(past("a"))
    said = cli("backtest", "guards:deny").stderr
    assert ("It printed: Set POLICY_URL for" in said, token in said) == (True, False)


@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        ("answer('allow'), answer('deny'), answer('ask')", {"newly_denied": ["ran"]}),
        ("answer('allow'), answer('ask')", {"newly_asked": ["ran", "denied"]}),
        ("answer('allow', updatedInput=NEW), answer('deny')", {"newly_denied": ["ran"]}),
        ("answer('allow', updatedInput={'command': 'ls'}), {}", {"newly_allowed": ["denied"]}),
        ("answer('allow', updatedInput=NEW), {}", {"newly_allowed": ["denied"], "rewritten": ["ran", "denied"]}),
        (
            "answer('allow', updatedInput=NEW), answer('ask')",
            {"newly_asked": ["ran", "denied"], "failed": ["ran", "denied"]},
        ),
    ],
)
def test_several_answers_combine_as_in_the_cli(project, answers, expected):
    project.guards(f"""
        NEW = {{"command": "ls -l"}}
        async def give(given, *arguments): return given
        OPTIONS = options(matcher("Bash", *[functools.partial(give, each) for each in ({answers})]))
    """)
    project.log(past("ran"), past("denied", error=HOOK_DENIAL))
    assert changes(project.report("guards:OPTIONS")) == expected


def test_a_denied_call_that_no_matcher_covers_is_newly_allowed(project):
    project.guards("OPTIONS = options(matcher('bash', deny))")
    project.log(past("a", error=HOOK_DENIAL), READ)
    assert project.report("guards:OPTIONS")["newly_allowed"][0]["reason"] == HOOK_DENIAL
    assert "Did you mean Bash?" in project.warnings
    assert cli("backtest", "guards:OPTIONS", "--check").exit_code == 1
    assert cli("backtest", "guards:OPTIONS", "--check", "--tool", "Read").exit_code == 0


def test_a_guard_that_always_hangs_is_asked_ever_less_and_the_others_go_on(project, monkeypatch):
    monkeypatch.setattr(guards, "_MOST_TIME_LOST", 0)
    project.guards("""
        async def hang(payload, call_id, context): await asyncio.sleep(1000)
        OPTIONS = options(matcher("Bash", hang, timeout=0.05), matcher("Bash", deny))
    """)
    project.log(*(past(f"c{number}") for number in range(300)))
    report = project.report("guards:OPTIONS")
    assert [guard["calls"] for guard in report["guards"]] == [5, 300]
    assert (len(report["failed"]), len(report["newly_denied"])) == (300, 300)
    assert "hang skips its next 1,000 calls" in project.warnings


def test_a_guard_that_hangs_on_a_few_calls_in_a_row_is_asked_again(project, monkeypatch):
    monkeypatch.setattr(guards, "_MOST_TIME_LOST", 0)
    project.guards("""
        async def guard(payload, call_id, context):
            if payload["tool_input"]["command"] == "curl":
                await asyncio.sleep(1000)
            return answer("deny")
    """)
    project.log(*(past(f"slow{n}", "curl") for n in range(4)), *(past(f"quick{n}") for n in range(30)))
    report = project.report("guards:guard", "--timeout", "0.3")
    assert [item["error_type"] for item in report["failed"]] == ["timeout"] * 3 + ["not_asked"] * 10
    assert len(report["newly_denied"]) == 21


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("target", [["guards:spin"], ["--command", "./guard.sh"]])
def test_an_interrupt_is_clean(project, target, stop):
    project.guards("""
        async def spin(payload, call_id, context):
            open("began", "w").close()
            while True: pass
    """)
    project.script("sleep 1000 & touch began; wait")
    project.log(past("a"))
    words = [sys.executable, "-m", "hookspan", "backtest", *target, "--timeout", "100"]
    listens = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # A background job inherits it ignored.
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True, preexec_fn=listens) as process:
        while not os.path.exists("began") and process.poll() is None:
            time.sleep(0.02)
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(stop)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode != 0
    assert children
    _, alive = psutil.wait_procs(children, timeout=1)
    assert [child for child in alive if child.status() != psutil.STATUS_ZOMBIE] == []
