"""`hookspan sessions`, on payloads that a real binary sent."""

import json
import os
import signal
import subprocess
import sys
from functools import partial

import psutil

from agents.support import (
    FAILURE,
    PRE,
    PROMPT,
    STOP,
    claude_payload,
    hook,
    sessions,
    start_hook,
)
from hookspan import _process as process


def test_a_session_goes_through_its_states_and_ends_with_its_process(tmp_path):
    (agent := tmp_path / "claude").write_text('#!/bin/sh\nsh -c \'"$@"; true\' - "$@"; echo; exec sleep 60\n')
    agent.chmod(0o755)
    with start_hook(claude_payload("SessionStart"), through=[agent]) as running:
        running.stdout.readline()
        states = [sessions()[0]["state"]]
        question = PRE | {"tool_name": "AskUserQuestion", "tool_use_id": "ask"}
        asked, elicited = claude_payload("PermissionRequest"), claude_payload("Elicitation")
        for payload in PROMPT, PRE, asked, FAILURE, elicited, claude_payload("ElicitationResult"), question, STOP:
            hook(payload)
            states.append(sessions()[0]["state"])
        assert states == ["idle", "thinking", "tool", "waiting", "thinking", "waiting", "thinking", "waiting", "idle"]
        assert sessions()[0]["pid"] == running.pid
        running.kill()
    assert (sessions(), [session["state"] for session in sessions("--all")]) == ([], ["ended"])


def test_watch_prints_each_change_until_ctrl_c():
    hook(PROMPT)
    command = [sys.executable, "-m", "hookspan", "sessions", "--watch", "--json"]
    listens = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # A background job inherits it ignored.
    with subprocess.Popen(command, stdout=subprocess.PIPE, preexec_fn=listens) as watcher:
        try:
            before = json.loads(watcher.stdout.readline())
            hook(PRE)
            after = json.loads(watcher.stdout.readline())
        finally:
            watcher.send_signal(signal.SIGINT)
    assert ([each["state"] for each in before + after], watcher.returncode) == (["thinking", "tool"], 0)


def test_a_reused_process_id_is_dead_and_access_denied_is_alive(monkeypatch):
    started = process.start_of(psutil.Process())
    assert [process.is_alive(os.getpid(), time) for time in (started, started - 100)] == [True, False]

    def deny(pid):
        raise psutil.AccessDenied

    monkeypatch.setattr(psutil, "Process", deny)
    assert process.is_alive(1, 0)
