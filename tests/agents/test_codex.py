"""Orders of lines that the real Codex writes only now and then."""

from itertools import permutations

import pytest

from hookspan.agents.codex.log import Rollout

ABORTED = {"type": "function_call_output", "call_id": "call", "output": "Wall time: 6.3 seconds\naborted by user"}
KILLED = {"type": "item_completed", "item": {"id": "call", "exit_code": 137}}


def outcome_after(*lines):
    rollout = Rollout()
    *_, last = (entry for at, line in enumerate(lines, 1) for entry in rollout.entries({"payload": line}, at))
    return last.outcome, last.content


@pytest.mark.parametrize("lines", list(permutations([ABORTED, KILLED])), ids=["aborted first", "killed first"])
def test_a_command_that_an_interrupt_killed_is_interrupted_whatever_its_exit_code(lines):
    assert outcome_after(*lines) == ("interrupted", ABORTED["output"])


def test_a_command_that_something_else_killed_is_an_error():
    assert outcome_after(KILLED) == ("error", "Exit code 137")
