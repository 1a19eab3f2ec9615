"""A turn whose tool hangs, in a real process that is then stopped or killed."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

from agents.runners import Claude
from agents.support import wait_for
from collector import attributes
from hookspan.store.spans import SpanStore
from hookspan.testing import Reply
from support import bash, cli

APP = """
import anyio, hookspan, signal
from claude_agent_sdk import ClaudeAgentOptions

telemetry = hookspan.configure()
signal.signal(signal.SIGUSR1, lambda *_: telemetry.shutdown())
signal.signal(signal.SIGUSR2, lambda *_: telemetry.flush())

async def main():
    options = ClaudeAgentOptions(allowed_tools=["Bash"], permission_mode="default")
    async for _ in hookspan.query(prompt="go!", options=options):
        pass

anyio.run(main)
"""


@pytest.fixture
def start(stage):
    stage.model.script["go!"] = [bash("echo first"), bash("until [ -e go ]; do sleep 0.1; done")]
    processes = []

    def start(way="client", **env):
        if way == "hooks":
            runner = Claude(stage.model, stage.box)
            runner.hookspan("setup-hooks", "--agent", "claude")
            processes.append(runner.start("go!"))
        else:
            env = os.environ | stage.box.env | env
            processes.append(
                subprocess.Popen([sys.executable, "-c", APP], cwd=stage.workspace, env=env, start_new_session=True)
            )
        return processes[0]

    yield start
    (stage.workspace / "go").touch()
    with processes[0], suppress(ProcessLookupError):
        os.killpg(processes[0].pid, signal.SIGKILL)


def shown():
    """The turn comes first, also where its first model call starts at the same time."""
    spans = sorted(SpanStore().trace(), key=lambda span: span.parent_id is not None)
    return [(span.name.split()[0], span.state) for span in spans]


def listed():
    return [turn["state"] for turn in json.loads(cli("traces", "--json").stdout)]


HANGING = [
    ("invoke_agent", "running"),
    ("chat", "finished"),
    ("execute_tool", "finished"),
    ("chat", "finished"),
    ("execute_tool", "running"),
]


@pytest.mark.parametrize("way", ["client", "hooks"])
def test_a_running_turn_is_shown_and_stays_when_it_is_killed(start, way):
    process = start(way)
    wait_for(lambda: shown() == HANGING)
    assert (listed(), "until [ -e go ]" in cli("show").stdout) == (["running"], True)
    os.killpg(process.pid, signal.SIGKILL)
    wait_for(lambda: listed() == ["unfinished"] and len(shown()) == len(HANGING))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR2], ids=["SIGTERM", "flush"])
def test_a_call_that_waits_for_its_size_is_shown_and_is_not_lost(stage, start, collector, number):
    def exported_calls():
        return [attributes(span)["hookspan.tool.outcome"] for span in collector.spans if "execute_tool" in span.name]

    stage.model.script["go!"] = [bash("true"), Reply("Done.", delay=60)]
    process = start(OTEL_EXPORTER_OTLP_ENDPOINT=collector.url, HOOKSPAN_LOCAL="true")
    wait_for(lambda: ("execute_tool", "finished") in shown())
    assert exported_calls() == []
    process.send_signal(number)
    wait_for(lambda: exported_calls() == ["ok"])


def test_a_running_turn_is_shown_beside_an_endpoint(start, collector):
    start(OTEL_EXPORTER_OTLP_ENDPOINT=collector.url, HOOKSPAN_LOCAL="true")
    wait_for(lambda: shown() == HANGING and len(collector.spans) == 3)


@pytest.mark.parametrize("way", ["client", "hooks"])
def test_follow_draws_until_the_turn_ends(stage, start, way):
    start(way)
    wait_for(lambda: shown() == HANGING)
    with subprocess.Popen(
        [sys.executable, "-u", "-m", "hookspan", "show", "-f"], stdout=subprocess.PIPE, text=True
    ) as show:
        next(line for line in show.stdout if "running" in line)
        (stage.workspace / "go").touch()
        last = show.stdout.read().rpartition("Trace ")[2]
    assert (show.returncode, last.count("chat "), "running" in last) == (0, 3, False)
    assert [state for _, state in shown()] == ["finished"] * 6


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1], ids=["SIGTERM", "shutdown"])
def test_model_calls_go_out_while_a_tool_hangs_and_the_rest_at_the_end(start, collector, number):
    process = start(OTEL_EXPORTER_OTLP_ENDPOINT=collector.url)
    wait_for(lambda: len(collector.spans) == 3)
    assert [attributes(span)["hookspan.chat.cost.usd"] > 0 for span in collector.spans if "chat" in span.name] == [
        True
    ] * 2
    process.send_signal(number)
    wait_for(lambda: len(collector.spans) == 5)
    call, turn = map(attributes, collector.spans[3:])
    assert (call["hookspan.tool.outcome"], turn["error.type"], turn["hookspan.cost.estimated"]) == (
        "interrupted",
        "interrupted",
        True,
    )
    assert number != signal.SIGTERM or process.wait(30) == -signal.SIGTERM
