"""Puts our command into an agent's hooks file, without harming what else is there."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from ...agents import hook_format
from ...agents.hooks_file import Command, HooksFile
from ..spool import write_whole

_SCRIPT = Path(__file__).parents[2] / "_hook.py"


def command_for(home: str, agent: str) -> list[str]:
    """The command that the agent is to run for each hook. `-E` keeps the agent's `PYTHON*` variables out of it."""
    return [sys.executable, "-E", str(_SCRIPT), home, agent]


def hooks_file(home: str, agent: str) -> HooksFile:
    """Where this agent keeps its hooks, and how ours are added there and removed."""
    return hook_format(agent).hooks_file(Command(command_for(home, agent), partial(version_of, agent)))


def version_of(program: str) -> tuple[int, ...] | None:
    """The version that a program on the path states, or None if it cannot be asked."""
    with suppress(OSError, subprocess.SubprocessError):
        said = subprocess.run([program, "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=20).stdout
        if found := re.search(rb"(\d+)\.(\d+)\.(\d+)", said):
            return tuple(map(int, found.groups()))
    return None


def read(path: str) -> bytes | None:
    """The file's bytes, or None if there is no such file."""
    try:
        return Path(path).read_bytes()
    except FileNotFoundError:
        return None


def write(path: str, data: bytes | None) -> str | None:
    """Replaces the file that `path` leads to, or with None removes it. Returns the path of its backup, if it had one.

    If `path` is a symbolic link, a replacement leaves the link as it is.
    """
    target = os.path.realpath(path)
    before = None
    backup = None
    if os.path.exists(target):
        before = os.stat(target)
        if not os.access(target, os.W_OK):
            raise PermissionError(f"{path} is read-only. It was left as it is.")
        backup = shutil.copy2(target, _free_backup_path(path))
    if data is None:
        os.unlink(path)
    else:
        os.makedirs(os.path.dirname(target), 0o700, exist_ok=True)
        write_whole(target, data, like=before)
    return backup


def _free_backup_path(path: str) -> str:
    stem = f"{path}.hookspan-{time.strftime('%Y%m%d-%H%M%S')}"
    backup = f"{stem}.bak"
    while os.path.exists(backup):
        backup = f"{stem}-{os.urandom(2).hex()}.bak"
    return backup
