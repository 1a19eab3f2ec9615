"""What a checkout held before the call that made it, with `git init`, `git clone` or `git worktree add`."""

from __future__ import annotations

from pathlib import Path

from .git import Git
from .snapshot import Snapshot


def was_made_since(root: str, started: int) -> bool:
    git = Path(root, ".git")
    if git.is_dir():
        git /= "description"
    return git.exists() and git.lstat().st_mtime_ns > started - 10**8


def at_birth(git: Git, befores: dict[str, Snapshot]) -> Snapshot:
    """A clone or a worktree begins with its first commit, and a new repository with the files that were there.

    Those files are moved out of `befores`, the call's snapshots by their folders, so that no change counts twice.
    """
    born = Snapshot()
    first = git.steps(None, next(iter(git.commits(["HEAD"])), None))[:1]
    if first and not first[0].is_commit:
        born.head = first[0].new
    for folder, before in befores.items():
        born.targets = before.targets or born.targets
        for path in list(before.dirty):
            file = Path(folder, path)
            if file.is_relative_to(git.root):
                born.dirty[file.relative_to(git.root).as_posix()] = before.dirty.pop(path)
    return born
