"""Plays a recording through the real command hooks, with their flushes and followers, and through the real import."""

import io
import json
import os
from pathlib import Path
from unittest import mock

from hookspan._compiled import Libraries
from hookspan._faults import Log
from hookspan.hooks import receive
from hookspan.hooks.flush import follow
from hookspan.store.spans import SpanStore
from recorded.machine import SECOND, Machine
from support import cli


def through_hooks(recording, policy, flushes_by_hand=False):
    """Gives the spans that the hooks' own flushes deliver, or else those of one `hookspan flush` after the run."""
    home = _configured_home(recording, policy)
    machine = Machine(recording)
    for row in recording.rows("payload"):
        machine.start(_hook, home, row, at=row["at"])

    def detach_flush(*arguments):
        if not flushes_by_hand:
            machine.start(follow.flush_and_follow, *arguments)

    with (
        mock.patch.object(receive, "_detach_flush", detach_flush),
        # A hook sets these two for the whole of its process.
        mock.patch.object(Log, "is_silent", Log.is_silent),
        mock.patch.object(Libraries, "are_wanted", Libraries.are_wanted),
    ):
        machine.run()
    if flushes_by_hand:
        command_output(recording, "flush")
    log = home / "hooks.log"
    assert not log.exists(), log.read_text()
    return spans_in(recording)


def through_import(recording, policy):
    """Gives all the spans in the recording's store, which may have had some before."""
    _configured_home(recording, policy)
    command_output(recording, "import")
    return spans_in(recording)


def command_output(recording, *arguments):
    """Runs `hookspan` a while after the run."""
    runs = []
    machine = Machine(recording)
    machine.start(lambda: runs.append(cli(*arguments)), at=recording.ended + 30 * SECOND)
    machine.run()
    (run,) = runs
    assert run.exit_code == 0 and not run.stderr, (run.output, run.exception)
    return run.stdout


def store_of(recording):
    return SpanStore(Path(recording.env["HOOKSPAN_HOME"]))


def spans_in(recording):
    return list(store_of(recording).spans("1 ORDER BY start"))


def _hook(home, row):
    os.environ["CLAUDE_PID"] = str(row["pid"])
    payload = row["payload"]
    with mock.patch("sys.stdin", io.TextIOWrapper(io.BytesIO(json.dumps(payload).encode()))):
        receive.run(row["at"], str(home), "claude", payload["hook_event_name"])


def _configured_home(recording, policy):
    """`policy` has keywords of `hookspan.Policy`."""
    home = Path(recording.env["HOOKSPAN_HOME"])
    home.mkdir(exist_ok=True)
    lines = [f"{name} = {json.dumps(value)}" for name, value in policy.items()]
    (home / "config.toml").write_text("\n".join(["[policy]", *lines]))
    return home
