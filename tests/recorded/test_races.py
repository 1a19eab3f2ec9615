"""Runs whose traces were once wrong because of the order in which things came, which a new run would seldom repeat.

The oracle leaves the recording of each run that fails in `build/failed-runs/`. Move it to `cassettes/races/`.
"""

import random
import time

import pytest

from hookspan.hooks.flush import sealing
from recorded.recorder import FRAMES, RACES
from recorded.recording import Recording
from recorded.through_commands import through_hooks, through_import
from recorded.ways import faults_on

DELAYS = 0, 0, 0, 0.1, 0.3, 0.7, 1.2, 2.5  # In seconds, on the replay's own clock.

# Broken guards are warned of, and a guard that asks brings in a `can_use_tool` that the SDK thinks is shadowed.
pytestmark = [pytest.mark.logs, pytest.mark.filterwarnings("ignore:can_use_tool will not be invoked")]


@pytest.mark.parametrize("name", sorted(path.stem for path in RACES.iterdir()))
def test_a_race_is_traced_truly(name, tmp_path):
    """A recording's name ends with the way in that had the fault."""
    way = name.rpartition(".")[2]
    assert faults_on(way, Recording(name, tmp_path, folder=RACES)) == []


def test_a_command_that_the_cli_killed_as_it_was_shut_down_was_interrupted(tmp_path):
    recording = Recording("subagent-begun-while-closing.client-then-import", tmp_path, folder=RACES)
    commands = [span for span in through_import(recording, {}) if span.name == "execute_tool Bash"]
    assert [span.attributes["hookspan.tool.outcome"] for span in commands] == ["ok", "interrupted"]


@pytest.mark.parametrize("seed", [0, 5])
@pytest.mark.parametrize(
    ("name", "folder"),
    [
        ("calls", FRAMES),
        ("background-work", FRAMES),
        ("resumed-at-once.hooks", RACES),
        ("deferred-call-resumed-at-once.hooks", RACES),
        ("quick-turns-after-a-cut-stream.hooks", RACES),
    ],
)
def test_flushes_that_are_held_up_while_the_agent_works_on_give_a_true_trace(name, folder, seed, tmp_path, monkeypatch):
    chance = random.Random(seed)

    def held_up(step):
        def take_step(*arguments, **keywords):
            time.sleep(chance.choice(DELAYS))
            return step(*arguments, **keywords)

        return take_step

    for step in "seal_session", "timeline_of", "Bills":
        monkeypatch.setattr(sealing, step, held_up(getattr(sealing, step)))
    recording = Recording(name, tmp_path, folder)
    assert recording.faults_in(traces={"hooks": through_hooks(recording, {})}) == []
