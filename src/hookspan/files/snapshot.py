"""The state of a checkout: its commit, and a stamp for each file that differs from it. No object is written."""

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
    """`dirty` has None for what is no file. `scope` is the paths that it covers; with none, it covers all.

    The call may take lines from the commits in `sources`, the blobs in `staged`, and the refs in `fetched` as they are
    afterwards. `shared` are the paths that other calls changed meanwhile. `held` has a file tool's own files, even
    if git takes them for unchanged, and `targets` is as in `Reach`.

    A snapshot that `is_loose` is of a folder in no checkout, and `checkouts` are those inside that folder.
    """

    head: str | None = None
    dirty: dict[str, str | None] = field(default_factory=dict)
    unmerged: list[str] = field(default_factory=list)
    scope: list[str] = field(default_factory=list)
    stashes: list[str] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)
    staged: dict[str, str] = field(default_factory=dict)
    fetched: list[str] = field(default_factory=list)
    moves: int | None = None
    shared: list[str] = field(default_factory=list)
    held: dict[str, str | None] = field(default_factory=dict)
    targets: list[int] = field(default_factory=list)
    is_loose: bool = False
    checkouts: list[str] = field(default_factory=list)

    def covers(self, path: str) -> bool:
        return not self.scope or path in self.scope

    def state_of(self, path: str) -> object:
        return self.dirty.get(path, ("clean", self.head))


def take(git: Git, scope: list[str]) -> Snapshot:
    status = git.status(scope)
    dirty = {path: stamp_of(git.root, path) for path in status.dirty}
    held = {path: stamp_of(git.root, path) for path in scope if not any(map(f"{path}/".startswith, status.ignored))}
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
    """Reads the files that were not seen in this state before, the latest first, for as long as there is time."""
    with ledger.reading() as records:
        known = records.known([stamp for stamp in stamps.values() if stamp])
    unread = sorted(((stamp, path) for path, stamp in stamps.items() if stamp and stamp not in known), reverse=True)
    deadline = time.monotonic() + _READING_SECONDS
    if contents := {stamp: read(root, path) for stamp, path in unread if time.monotonic() < deadline}:
        with ledger.writing() as records:
            records.add_contents(contents)


def stamp_of(root: str, path: str) -> str | None:
    """It starts with the time of the last change, which unlike the modification time no command can set."""
    try:
        about = os.lstat(os.path.join(root, path))
    except OSError:
        return None
    is_file = stat.S_ISREG(about.st_mode)
    return f"{about.st_ctime_ns} {about.st_mtime_ns} {about.st_size} {about.st_dev} {about.st_ino}" if is_file else None


def read(root: str, path: str) -> Lines | None:
    try:
        with open(os.path.join(root, path), "rb") as file:
            return fingerprints(file.read()) if os.fstat(file.fileno()).st_size <= LARGEST else None
    except OSError:
        return None
