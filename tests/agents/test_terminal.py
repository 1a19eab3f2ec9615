"""What only a person at Claude Code's terminal can do: type ahead, refuse, press Esc, run a `!` command."""

import json
import re
import threading
import time

import pexpect
import pytest

from agents.runners import only
from agents.support import named, sessions, stored_spans, tokens, tree, wait_for
from hookspan.testing import Reply
from support import BEFORE_0_2_205, counts, since_0_2, since_0_2_205

pytestmark = only("claude")
ESC = "\x1b"
CONTROLS = re.compile(rb"\x1b\[[\d;?]*[a-zA-Z]")


class Terminal:
    def __init__(self, agent):
        trusted = {str(agent.workspace): {"hasTrustDialogAccepted": True}}
        keys = {"approved": [agent.env["ANTHROPIC_API_KEY"][-20:]], "rejected": []}
        state = {"hasCompletedOnboarding": True, "customApiKeyResponses": keys, "projects": trusted}
        agent.write(".claude/.claude.json", json.dumps(state))
        env = agent.env | {"TERM": "xterm"}
        arguments = ["--permission-mode", "default"]
        self.process = pexpect.spawn(str(agent.binary()), arguments, cwd=agent.workspace, env=env, dimensions=(50, 160))
        self.shown = b""
        self._status = agent.box.home / ".claude" / "sessions" / f"{self.process.pid}.json"
        threading.Thread(target=self._read, daemon=True).start()
        self.wait_until("idle")
        self.wait_to_see(b"shortcuts")

    def _read(self):
        with pytest.raises((pexpect.EOF, ValueError, OSError)):
            while True:
                self.shown += self.process.read_nonblocking(65536, timeout=None)

    def wait_to_see(self, word):
        wait_for(lambda: word in self.shown)

    def wait_until(self, state):
        wait_for(lambda: [session["state"] for session in sessions()] == [state])

    def say(self, text):
        """An Enter that comes with the text would be taken for a part of a paste."""
        self.shown = b""
        self.process.send(text)
        self.wait_to_see(text.split()[-1].encode())
        self.process.send("\r")

    def choose(self, key):
        """A dialog ignores keys for a moment after it opens. Any key too many would land in the prompt."""
        self.wait_to_see(b"proceed")
        wait_for(self._is_asking)
        wait_for(lambda: not self._is_asking() or not self.process.send(key), every=1)

    def refuse(self):
        """Versions differ in how many ways to say yes come before the no."""
        self.choose(wait_for(lambda: re.search(rb"(\d)\. ?No", CONTROLS.sub(b"", self.shown)))[1])

    def _is_asking(self):
        return b'"status":"waiting"' in self._status.read_bytes()


@pytest.fixture
def terminal(agent):
    terminal = Terminal(agent)
    yield terminal
    terminal.process.kill(9)
    wait_for(lambda: not sessions())


def delivered(turns):
    """With no flush by hand."""
    wait_for(lambda: len(named(stored_spans(), "invoke_agent")) >= turns)
    return stored_spans()


def test_a_prompt_that_is_typed_during_the_last_answer_is_a_turn_of_its_own(agent, terminal):
    agent.model.script |= {"first!": [Reply("One.", delay=3)], "second!": ["Two."]}
    terminal.say("first!")
    wait_for(lambda: any("first!" in json.dumps(request) for request in agent.model.requests))
    terminal.say("second!")
    turns = named(delivered(2), "invoke_agent")
    assert [(turn.attributes["input.value"], turn.attributes["output.value"]) for turn in turns] == [
        ("first!", "One."),
        ("second!", "Two."),
    ]
    assert list(map(tokens, turns)) == [counts(served)[:3] for served in agent.model.served if served.marker]


@since_0_2_205("does not write down the answer to a permission prompt")
@pytest.mark.parametrize("refuse", [Terminal.refuse, lambda terminal: terminal.choose(ESC)], ids=["No", "Esc"])
def test_a_refusal_at_a_permission_prompt_is_a_denial_by_the_user(agent, terminal, refuse):
    agent.model.script["go!"] = [agent.shell("touch a")]
    terminal.say("go!")
    terminal.wait_until("waiting")
    refuse(terminal)
    spans = delivered(1)
    assert tree(spans) == [
        "invoke_agent claude !interrupted",
        "  chat",
        "  execute_tool Bash !denied",
        "    permission Bash",
    ]
    assert named(spans, "execute_tool")[0].attributes["hookspan.tool.denied_by"] == "user"
    assert named(spans, "permission")[0].attributes["hookspan.permission.decision"] == "deny"


def test_a_call_that_is_approved_and_then_stopped_is_interrupted(agent, terminal):
    agent.model.script["go!"] = [agent.shell("touch running; sleep 30")]
    terminal.say("go!")
    terminal.wait_until("waiting")
    terminal.choose("1")
    wait_for((agent.workspace / "running").exists)
    terminal.process.send(ESC)
    spans = delivered(1)
    permission, decision = ("permission Bash !interrupted", None) if BEFORE_0_2_205 else ("permission Bash", "allow")
    assert tree(spans)[2:] == ["  execute_tool Bash !interrupted", f"    {permission}"]
    assert named(spans, "permission")[0].attributes.get("hookspan.permission.decision") == decision


def test_esc_while_the_model_thinks_ends_the_turn_then_and_there(agent, terminal):
    agent.model.script["go!"] = [Reply("Never.", delay=60)]
    terminal.say("go!")
    wait_for(lambda: any("go!" in json.dumps(request) for request in agent.model.requests))
    thinking = time.time_ns()
    terminal.process.send(ESC)
    (turn,) = delivered(1)
    assert (turn.attributes["error.type"], turn.attributes["input.value"]) == ("interrupted", "go!")
    assert turn.start < thinking <= turn.end + 1_000_000
    assert sessions()[0]["state"] == "idle"


@since_0_2("calls no model after a shell command")
def test_the_model_call_after_a_shell_command_has_its_span(agent, terminal):
    terminal.say("!echo typed")
    spans = delivered(1)
    assert tree(spans) == ["invoke_agent claude", "  chat"]
    assert spans[0].attributes["input.value"] == "!echo typed"
