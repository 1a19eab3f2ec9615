"""Finds the agent among a hook's ancestors."""

from __future__ import annotations

import os
from contextlib import suppress

import psutil

from ..._process import start_of

_MOST_ANCESTORS = 32
_RUNTIMES = ("node", "bun", "deno", "python", "sh", "bash")


def find_agent(agent: str) -> tuple[int, float] | None:
    """Its process id and start time."""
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
    """Those that the agent was given with `--add-dir`."""
    folders, takes = [], False
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        for word in process.cmdline():
            name, equals, value = word.partition("=")
            path = os.path.join(process.cwd(), value if name == "--add-dir" else word)
            if (takes or (name == "--add-dir" and equals)) and os.path.isdir(path):
                folders.append(path)
            takes = word == "--add-dir" or (takes and not word.startswith("-"))
    return folders


def _is_agent(process: psutil.Process, agent: str) -> bool:
    if agent == "claude" and os.environ.get("CLAUDE_PID") == str(process.pid):
        return True
    # Its process name can be anything: Copilot's is "MainThread".
    program, script = [*map(os.path.basename, process.cmdline()), "", ""][:2]
    names = [process.name(), program, script if program.startswith(_RUNTIMES) else ""]
    return any(name.lstrip(".").startswith(agent) for name in names)
