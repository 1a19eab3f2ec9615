"""Ways to feed the hook command, and to read what came of it."""

import io
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import patch

import psutil

from hookspan._compiled import Libraries
from hookspan._faults import Log
from hookspan.hooks import receive
from hookspan.hooks.setup.install import command_for
from hookspan.store.spans import SpanStore
from recorded.payloads import CASSETTES, PINS
from support import cli


def home():
    return Path(os.environ["HOOKSPAN_HOME"])


def configure(text):
    home().mkdir(exist_ok=True)
    (home() / "config.toml").write_text(text)


def claude_payload(event, scenario="*", **changes):
    """One that the newest pinned binary sent."""
    files = sorted((CASSETTES / list(PINS["claude-agent-sdk"])[-1]).glob(f"{scenario}.hooks.json"))
    payloads = (payload for file in files for payload in json.loads(file.read_text()))
    found = next(p for p in payloads if p["hook_event_name"] == event and "agent_id" not in p)
    return json.loads(json.dumps(found).replace("<workspace>", "/srv/acme/shop")) | changes


PROMPT, STOP, END = (claude_payload(event) for event in ("UserPromptSubmit", "Stop", "SessionEnd"))
FAILURE = claude_payload("PostToolUseFailure")
PRE = claude_payload("PreToolUse", **{name: FAILURE[name] for name in ("tool_name", "tool_input", "tool_use_id")})
TURN = PROMPT, PRE, FAILURE, STOP


def start_hook(payload, agent="claude", event="", through=(), **env):
    command = [*through, *command_for(str(home()), agent), event]
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("CLAUDE", "COPILOT"))}
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    process = subprocess.Popen(command, env=inherited | env, **pipes)
    process.stdin.write(payload if isinstance(payload, bytes) else json.dumps(payload).encode())
    process.stdin.close()
    return process


def finished(process):
    with process:
        assert (process.stdout.read(), process.stderr.read(), process.wait()) == (b"", b"", 0)


def hook(*payloads, **options):
    for payload in payloads:
        finished(start_hook(payload, **options))


def received(*payloads, agent="claude", event=""):
    """Spools the payloads as `hook` does, but in this process and with no detached flush, which is far quicker.

    It is for tests of what a trace says. Tests of how the hook's process behaves use `hook`.
    """
    env = {name: value for name, value in os.environ.items() if not name.startswith(("CLAUDE", "COPILOT"))}
    for payload in payloads:
        with (
            patch.dict(os.environ, env, clear=True),
            patch.object(sys, "stdin", io.TextIOWrapper(io.BytesIO(json.dumps(payload).encode()))),
            patch.object(receive, "_detach_flush"),
            patch.object(Log, "is_silent", Log.is_silent),  # The hook sets these two for its whole process.
            patch.object(Libraries, "are_wanted", Libraries.are_wanted),
        ):
            receive.run(time.time_ns(), str(home()), agent, event)


def followers():
    """The detached processes that this test's hooks have started."""
    return [each for each in psutil.process_iter(["cmdline"]) if str(home()) in (each.info["cmdline"] or ())]


def flush():
    """`hookspan flush`, in this process, which saves loading hookspan anew. Gives its exit code and its output."""
    with patch.dict(os.environ):  # It removes the agent's own OTEL_* variables.
        done = cli("flush")
    if not isinstance(done.exception, (SystemExit, type(None))):
        raise done.exception
    return done.exit_code, done.output


def flush_in_a_process():
    done = subprocess.run([sys.executable, "-m", "hookspan", "flush"], capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def flushed():
    assert flush()[0] == 0
    return stored_spans()


def stored_spans():
    store = SpanStore()
    traces = {turn.trace_id for turn in store.spans("is_turn") if not turn.process}
    assert not (home() / "hooks.log").exists(), (home() / "hooks.log").read_text()
    return sorted(
        (span for trace in traces for span in store.trace(trace) if not span.process),
        key=lambda span: (span.start, -span.end),
    )


def named(spans, prefix):
    return [span for span in spans if span.name.startswith(prefix)]


def outcomes(spans):
    return [span.attributes["hookspan.tool.outcome"] for span in named(spans, "execute_tool")]


def sessions(*flags):
    return json.loads(cli("sessions", "--json", *flags).stdout)


def wait_for(condition, every=0.05):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(every)
    return found


def tokens(span):
    return tuple(
        span.attributes.get(f"gen_ai.usage.{name}")
        for name in ("input_tokens", "output_tokens", "cache_read.input_tokens")
    )


def tree(spans, parent=None, depth=0):
    """One line for each span, in order of start."""
    lines = []
    for span in spans:
        if span.parent_id == parent:
            name = "chat" if span.name.startswith("chat ") else span.name
            lines.append("  " * depth + name + (f" !{span.attributes['error.type']}" if span.failed else ""))
            lines += tree(spans, span.span_id, depth + 1)
    return lines
