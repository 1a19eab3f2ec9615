"""Finds the agent's process among a hook's ancestors, so that a flush can tell when the agent is gone."""

from __future__ import annotations

import os
from contextlib import suppress

import psutil

from ..._process import start_of

_MOST_ANCESTORS = 32
_RUNTIMES = ("node", "bun", "deno", "python", "sh", "bash")


def find_agent(agent: str) -> tuple[int, float] | None:
    """The agent's process id and start time. The time tells it from a later process with the same id."""
    with suppress(psutil.Error):
        process = psutil.Process()
        for _ in range(_MOST_ANCESTORS):
            if not (parent := process.ppid()):
                break
            process = psutil.Process(parent)
            with suppress(psutil.AccessDenied):
                if _is_agent(process, agent):
                    return process.pid, start_of(process)
    return None


def added_folders(pid: int) -> list[str]:
    """The folders that the agent was given with `--add-dir`."""
    folders = []
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        for value in _values_of("--add-dir", process.cmdline()):
            path = os.path.join(process.cwd(), value)
            if os.path.isdir(path):
                folders.append(path)
    return folders


def _values_of(flag: str, words: list[str]) -> list[str]:
    """What a command line gives a flag, as in `--flag=a` or in `--flag a b`, which reaches up to the next flag."""
    values = []
    follows_flag = False
    for word in words:
        if word.startswith(f"{flag}="):
            values.append(word.removeprefix(f"{flag}="))
        if word.startswith("-"):
            follows_flag = word == flag
        elif follows_flag:
            values.append(word)
    return values


def _is_agent(process: psutil.Process, agent: str) -> bool:
    if agent == "claude" and os.environ.get("CLAUDE_PID") == str(process.pid):
        return True
    # Its process name can be anything: Copilot's is "MainThread". So its program counts too, or a runtime's script.
    words = [os.path.basename(word) for word in process.cmdline()[:2]]
    names = [process.name(), *words[:1]]
    if words and words[0].startswith(_RUNTIMES):
        names += words[1:]
    return any(name.lstrip(".").startswith(agent) for name in names)
