"""Which of the ledger's folders are, or were, checkouts of one repository.

Nothing may be written to git, so a repository has no id of ours. Each folder is known by landmarks instead: commits
that were checked out in it, and the file that `git init` made. A folder belongs to a repository that has one of its
landmarks. That still holds once the folder is a removed worktree, or has been renamed.
"""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from .git import Git
from .ledger import OpenLedger


def checkouts_of(git: Git, records: OpenLedger) -> list[str]:
    """The folders of this repository in which an agent has changed something. With none, it has no record."""
    landmarks = records.landmarks()
    # A birthmark has a space in it, so what is left are commits.
    others_commits = {mark for folder, mark in landmarks if folder != git.root and mark.isalnum()}
    own_landmarks = {*git.commits(others_commits), birthmark_of(git.root)}
    checkouts = []
    for folder, mark in landmarks:
        if folder not in checkouts and (folder == git.root or mark in own_landmarks):
            checkouts.append(folder)
    if git.root not in checkouts and records.paths([git.root]):  # An agent wrote here before it was a checkout.
        checkouts.append(git.root)
    return checkouts


def birthmark_of(root: str) -> str | None:
    """A landmark that a repository has even before its first commit: the inode and time of a file from `git init`.

    An inode alone would not do, since those are used again.
    """
    with suppress(OSError):
        about = os.stat(Path(root, ".git", "description"))
        return f"{about.st_ino} {about.st_mtime_ns}"
    return None
