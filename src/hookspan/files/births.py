"""Deals with a checkout that a call itself made, with `git init`, `git clone` or `git worktree add`.

No snapshot could be taken of it before the call, so one is put together afterwards.
"""

from __future__ import annotations

from pathlib import Path

from .._json import SECOND
from .git import Git
from .snapshot import Snapshot

_CLOCK_LAG = SECOND // 10  # How far a file's time may be behind the clock.


def was_made_since(root: str, started: int) -> bool:
    """Whether the checkout at `root` is newer than `started`, which is in nanoseconds."""
    written_once = Path(root, ".git")  # In a worktree this is a file.
    if written_once.is_dir():
        written_once /= "description"  # The folder's own time changes whenever git writes in it.
    return written_once.exists() and written_once.lstat().st_mtime_ns > started - _CLOCK_LAG


def at_birth(git: Git, befores: dict[str, Snapshot]) -> Snapshot:
    """The snapshot that stands for a new checkout before the call.

    A clone or a worktree begins with its first commit, and a new repository with the files that were there. Those files
    are moved out of `befores`, the call's snapshots by their folders, so that no change counts twice.
    """
    born = Snapshot()
    steps = git.steps(None, git.commit("HEAD"))
    if steps and not steps[0].is_commit:
        born.head = steps[0].new
    for folder, before in befores.items():
        born.targets = before.targets or born.targets
        for path in list(before.dirty):
            file = Path(folder, path)
            if file.is_relative_to(git.root):
                born.dirty[file.relative_to(git.root).as_posix()] = before.dirty.pop(path)
    return born
