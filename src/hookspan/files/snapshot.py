"""Notes the state of a checkout: its commit, and a stamp for each file that differs from that commit.

A *stamp* stands for one state of a file on disk. The lines that go with it are kept in the ledger, so a file is read
once for each change, and nothing is written to git.
"""

from __future__ import annotations

import os
import stat
import time
from dataclasses import dataclass, field

from .folder import Folder
from .git import Git
from .ledger import Ledger
from .lines import LARGEST, Lines, fingerprints

_READING_SECONDS = 2


@dataclass
class Snapshot:
    """A checkout at one moment. The ledger stores it by these fields' names while its call runs."""

    head: str | None = None
    # The stamp of each path that differs from `head`. It is None for what is no file, such as one that was deleted.
    dirty: dict[str, str | None] = field(default_factory=dict)
    unmerged: list[str] = field(default_factory=list)  # The paths that have a conflict.
    scope: list[str] = field(default_factory=list)  # The paths that a file tool names. With none, it covers all.

    # These tell what a command does with git from what it writes.
    stashes: list[str] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)  # Commits that it may take lines from.
    staged: dict[str, str] = field(default_factory=dict)  # Blobs that it may take lines from, by their paths.
    fetched: list[str] = field(default_factory=list)  # Refs that it may take lines from, as they are after the call.
    moves: int | None = None  # How often HEAD had moved.

    shared: list[str] = field(default_factory=list)  # The paths that other calls have changed since.
    # The stamps of a file tool's own files, even if git takes them for unchanged.
    held: dict[str, str | None] = field(default_factory=dict)
    targets: list[int] = field(default_factory=list)  # Hashes of the names of the files that a command plainly writes.
    is_loose: bool = False  # Whether it is of a folder in no checkout.
    checkouts: list[str] = field(default_factory=list)  # Those inside such a folder.

    @property
    def is_for_file_tool(self) -> bool:
        """Whether its call names the files that it changes, as Write does. Otherwise the call is a command."""
        return bool(self.scope)

    def covers(self, path: str) -> bool:
        return not self.is_for_file_tool or path in self.scope

    def state_of(self, path: str) -> object:
        """A value to compare with another snapshot's. If the two are equal, the file has not changed."""
        return self.dirty.get(path, ("clean", self.head))


def take(git: Git, scope: list[str]) -> Snapshot:
    """A snapshot of the paths in `scope` or, with none, of the whole checkout. It reads no file: `remember` does."""
    status = git.status(scope)
    dirty = {path: stamp_of(git.root, path) for path in status.dirty}
    ignored = tuple(status.ignored)
    held = {path: stamp_of(git.root, path) for path in scope if not f"{path}/".startswith(ignored)}
    return Snapshot(
        head=status.head,
        dirty=dirty,
        unmerged=sorted(status.unmerged),
        scope=scope,
        staged=status.staged,
        held=held,
        is_loose=isinstance(git, Folder),
        checkouts=status.checkouts,
    )


def remember(root: str, ledger: Ledger, stamps: dict[str, str | None]) -> None:
    """Stores the lines of the files that were not seen in this state before. `stamps` is by path.

    There may be too many to read in time, so those that changed last come first.
    """
    with ledger.reading() as records:
        known = records.known([stamp for stamp in stamps.values() if stamp])
    unread = [(stamp, path) for path, stamp in stamps.items() if stamp and stamp not in known]

    deadline = time.monotonic() + _READING_SECONDS
    contents = {}
    for stamp, path in sorted(unread, reverse=True):
        if time.monotonic() >= deadline:
            break
        contents[stamp] = read(root, path)
    if contents:
        with ledger.writing() as records:
            records.add_contents(contents)


def stamp_of(root: str, path: str) -> str | None:
    """A text that differs whenever the file has changed, or None if there is no regular file at `path`.

    It starts with the time of the last change, which unlike the modification time no command can set.
    """
    try:
        about = os.lstat(os.path.join(root, path))
    except OSError:
        return None
    if not stat.S_ISREG(about.st_mode):
        return None
    return f"{about.st_ctime_ns} {about.st_mtime_ns} {about.st_size} {about.st_dev} {about.st_ino}"


def read(root: str, path: str) -> Lines | None:
    """The lines of a file in the working tree, or None if it is binary, huge or cannot be read."""
    try:
        with open(os.path.join(root, path), "rb") as file:
            if os.fstat(file.fileno()).st_size > LARGEST:
                return None
            return fingerprints(file.read())
    except OSError:
        return None
