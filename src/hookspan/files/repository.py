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
    """Those in which an agent has changed something. With none, the repository has no record."""
    landmarks = records.landmarks()
    own = birthmark_of(git.root)
    commits = {mark for folder, mark in landmarks if folder != git.root and mark.isalnum()}
    present = {*git.commits(commits), own}
    checkouts = list(dict.fromkeys(folder for folder, mark in landmarks if folder == git.root or mark in present))
    if git.root not in checkouts and records.paths([git.root]):  # An agent wrote here before it was a checkout.
        checkouts.append(git.root)
    return checkouts


def birthmark_of(root: str) -> str | None:
    """For a repository with no commit yet. An inode alone would not do, since those are used again."""
    with suppress(OSError):
        about = os.stat(Path(root, ".git", "description"))
        return f"{about.st_ino} {about.st_mtime_ns}"
    return None
