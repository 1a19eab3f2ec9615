"""Takes a snapshot before a tool call and one after, and enters the difference in the ledger.

Each call has snapshots of its own. All of it blocks, and raises OSError or StoreError if it fails or takes too long.
"""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from .._json import SECOND
from ..store.database import StoreError
from . import edits, snapshot
from .births import at_birth, was_made_since
from .edits import Edit
from .entry import Changes, enter
from .folder import Folder, TooLarge
from .git import Git, GitError, checkout_of
from .ledger import CallIds, Ledger, OpenLedger, Running
from .reach import Reach, reach_of
from .repository import birthmark_of
from .snapshot import Snapshot

SECONDS = 5  # For the work before a call, and again after it.
_LOCKED_SECONDS = 3  # For entering its edits, which other calls wait for.
_FORGOTTEN = 3600 * SECOND  # A call that is older than this is no longer taken to be running.


class Watch:
    def __init__(self, home: str | Path, agent: str, session: str) -> None:
        self.ledger = Ledger(home, patience=_LOCKED_SECONDS + 1)
        self._who = agent, session

    def add_folders(self, folders: Sequence[str]) -> None:
        """Commands are watched in these too, for the rest of the session."""
        if folders:
            with self.ledger.writing() as records:
                records.add_folders(*self._who, folders)

    def running(self) -> list[Running]:
        with self.ledger.reading() as records:
            return records.running(*self._who)

    def begin(self, key: str, tool: str, input_: object, cwd: str, is_unique: bool = True) -> None:
        """Without `is_unique`, calls of the same `key` each get a snapshot, and end in the order that they began."""
        deadline, started, reach = time.monotonic() + SECONDS, time.time_ns(), self._reach(tool, input_, cwd)
        snapshots: dict[str, object] = dict.fromkeys(reach.checkouts)
        failure = None
        for root, scope in reach.checkouts.items():
            try:
                snapshots[root] = vars(self._first(Git(root, deadline), scope, reach))
            except GitError as error:
                failure = error
        snapshots |= self._first_of_loose(reach, deadline)
        with self.ledger.writing() as records:
            if not (is_unique and any(call.key == key for call in records.running(*self._who))):
                _pool_sources(records, call := Running(0, key, started, snapshots))
                records.start(*self._who, call)
            records.add_folders(*self._who, [root for root, scope in reach.checkouts.items() if scope])
        if failure:
            raise failure

    def drop(self, key: str) -> None:
        """The call never ran, so whatever changed meanwhile is not its doing."""
        if call := self._oldest(key):
            with self.ledger.writing() as records:
                records.stop(call.id)

    def end(
        self,
        key: str,
        ids: CallIds,
        called: tuple[str, object, str] | None = None,
        since: int = 0,
        until: int | None = None,
    ) -> Changes | None:
        """`called` is its tool, input and folder, to find checkouts it made.

        `since` and `until` are when it ran, if that is not from its first snapshot until now.
        """
        now = time.time_ns()
        call = self._oldest(key)
        if call is None:
            return None
        deadline, found = time.monotonic() + SECONDS, {}
        try:
            befores = {root: Snapshot(**fields) for root, fields in call.snapshots.items() if fields}
            born = self._checkouts_made(call, befores, called, deadline)
            for root in born:
                befores[root] = at_birth(Git(root, deadline), befores)
            window = edits.Window(call.started, max(since, call.started), until, now)
            for root, before in befores.items():
                if not _is_still_there(root, before):
                    continue
                git = _reader(root, before, deadline)
                with suppress(TooLarge):
                    after = snapshot.take(git, before.scope)
                    found[root] = before, after, edits.between(git, self.ledger, before, after, window)
            with self.ledger.writing() as records:
                for root in born:
                    if records.paths([root]):  # Its earlier files keep their authors if the folder gets a new name.
                        records.add_landmarks(root, [birthmark_of(root)])
                return self._enter(records, call, ids, found)
        except (OSError, StoreError):
            self.drop(key)
            raise

    def _checkouts_made(
        self, call: Running, befores: dict[str, Snapshot], called: tuple[str, object, str] | None, deadline: float
    ) -> list[str]:
        """Those that the call made, in the folders that were watched or where its input points. Outer ones first."""
        made = set()
        known = {root for root in call.snapshots if not (root in befores and befores[root].is_loose)}
        for root, before in befores.items():
            known.update(before.checkouts)
            if before.scope or not before.is_loose:
                continue
            if around := checkout_of(root):
                made.add(around)
                continue
            with suppress(TooLarge):
                inside = Folder(root, deadline).status().checkouts
                made.update(each for each in inside if was_made_since(each, call.started))
        if called:
            reached = self._reach(*called).checkouts
            made.update(root for root, scope in reached.items() if not scope and was_made_since(root, call.started))
        return sorted(made - known)

    def _first_of_loose(self, reach: Reach, deadline: float) -> dict[str, object]:
        """The snapshots of the folders that are in no checkout. One that is too large or too slow is not watched."""
        snapshots: dict[str, object] = {}
        for root, scope in reach.loose.items():
            if scope or not any(Path(root).is_relative_to(outer) for outer in snapshots):
                with suppress(GitError):
                    snapshots[root] = vars(self._first(Folder(root, deadline), scope, reach))
        return snapshots

    def _oldest(self, key: str) -> Running | None:
        return next((call for call in self.running() if call.key == key), None)

    def _reach(self, tool: str, input_: object, cwd: str) -> Reach:
        with self.ledger.reading() as records:
            return reach_of(tool, input_, cwd, records.folders(*self._who))

    def _first(self, git: Git, scope: list[str], reach: Reach) -> Snapshot:
        revisions = reach.revisions
        taken = snapshot.take(git, scope)
        taken.targets = reach.targets
        snapshot.remember(git.root, self.ledger, taken.dirty | taken.held)
        taken.staged = taken.staged if revisions else {}
        if {"fetch", "pull"}.intersection(revisions):
            taken.fetched = ["FETCH_HEAD", *(name for name in revisions if "/" in name)]
        if not scope:
            taken.stashes = git.stashes()
            taken.moves = git.moves() if revisions else None
            # Now, because afterwards a branch may hold what the call itself committed.
            taken.sources = git.commits(revisions) + (taken.stashes if "stash" in revisions else [])
        return taken

    def _enter(
        self,
        records: OpenLedger,
        call: Running,
        ids: CallIds,
        found: dict[str, tuple[Snapshot, Snapshot, list[Edit]]],
    ) -> Changes | None:
        running = {
            each.id: each
            for each in records.running()
            if each.id == call.id or call.started - each.started < _FORGOTTEN
        }
        if (latest := running.pop(call.id, None)) is None:  # Another process has ended it.
            return None
        records.stop(call.id)
        changes, deadline = Changes(), time.monotonic() + _LOCKED_SECONDS
        for root, (before, after, made) in found.items():
            if made:
                changes.entry = changes.entry or records.add_call(*self._who, ids)
                shared = set((latest.snapshots.get(root) or {}).get("shared", ()))
                for other in running.values():
                    if other.snapshots.get(root):
                        shared |= _overlap(other, root, before, after, made)
                        records.update(other)
                shared = set() if before.scope else shared
                enter(records, _reader(root, before, deadline), (before.head, after.head), made, shared, changes)
        changes.paths = list(dict.fromkeys(changes.paths))
        return changes if changes.paths else None


def _pool_sources(records: OpenLedger, call: Running) -> None:
    """What git brings in for one of two overlapping calls, the other sees too."""
    for other in records.running():
        for root, theirs in other.snapshots.items():
            if theirs and (ours := call.snapshots.get(root)) and ours["sources"] != theirs["sources"]:
                ours["sources"] = theirs["sources"] = sorted({*ours["sources"], *theirs["sources"]})
                records.update(other)


def _is_still_there(root: str, before: Snapshot) -> bool:
    """A checkout may have been removed, and a loose folder may have become part of one."""
    if before.is_loose:
        return bool(before.scope) or checkout_of(root) is None
    return Path(root, ".git").exists()


def _reader(root: str, before: Snapshot, deadline: float) -> Git:
    if before.is_loose:
        return Folder(root, deadline)
    return Git(root, deadline)


def _overlap(other: Running, root: str, before: Snapshot, after: Snapshot, made: list[Edit]) -> set[str]:
    """The paths that `other` may have changed just as well. It learns of them for its own end."""
    theirs = Snapshot(**other.snapshots[root])
    paths = {e.path for e in made if theirs.covers(e.path) and theirs.state_of(e.path) != after.state_of(e.path)}
    for path in paths:
        # A file tool's change is certainly its own, so the other call's snapshot can simply move past it.
        if before.scope and theirs.state_of(path) == before.state_of(path) and path in after.dirty:
            theirs.dirty[path] = after.dirty[path]
        else:
            theirs.shared.append(path)
    other.snapshots[root] = vars(theirs)
    return paths
