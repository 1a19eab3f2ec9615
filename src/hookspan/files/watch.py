"""Takes a snapshot before a tool call and one after, and enters the difference in the ledger.

Each call has snapshots of its own. All of it blocks, and raises OSError or StoreError if it fails or takes too long.
"""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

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
_LONGEST_CALL = 3600 * SECOND  # A call that is older than this is no longer taken to be running.


class _Difference(NamedTuple):
    """What a call did in one checkout or loose folder."""

    before: Snapshot
    after: Snapshot
    edits: list[Edit]


class Watch:
    """Watches the calls of one session. All its state is in the ledger, so another process can end a call."""

    def __init__(self, home: str | Path, agent: str, session: str) -> None:
        self.ledger = Ledger(home, patience=_LOCKED_SECONDS + 1)
        self._who = agent, session

    def add_folders(self, folders: Sequence[str]) -> None:
        """Has commands watched in these folders too, for the rest of the session."""
        if folders:
            with self.ledger.writing() as records:
                records.add_folders(*self._who, folders)

    def running(self) -> list[Running]:
        """The session's calls that have begun and not ended, the oldest first."""
        with self.ledger.reading() as records:
            return records.running(*self._who)

    def begin(self, key: str, tool: str, input_: object, cwd: str, is_unique: bool = True) -> None:
        """Takes the snapshots before a call. `key` is what `end` or `drop` will name the call by.

        A second call of the same key is taken for a repeat of the first. Without `is_unique` it gets snapshots of its
        own, and the two end in the order that they began.
        """
        deadline = time.monotonic() + SECONDS
        started = time.time_ns()
        reach = self._reach(tool, input_, cwd)
        snapshots: dict[str, object] = dict.fromkeys(reach.checkouts)
        failure = None
        for root, scope in reach.checkouts.items():
            try:
                snapshots[root] = vars(self._first_snapshot(Git(root, deadline), scope, reach))
            except GitError as error:
                failure = error  # It is raised last, so that the other checkouts are still watched.
        snapshots |= self._first_snapshots_of_loose(reach, deadline)

        with self.ledger.writing() as records:
            is_repeat = is_unique and any(call.key == key for call in records.running(*self._who))
            if not is_repeat:
                call = Running(id=0, key=key, started=started, snapshots=snapshots)
                _pool_sources(records, call)
                records.start(*self._who, call)
            # Where a file tool has written, later commands may write too.
            records.add_folders(*self._who, [root for root, scope in reach.checkouts.items() if scope])
        if failure:
            raise failure

    def drop(self, key: str) -> None:
        """Forgets a call that never ran. Whatever changed meanwhile is not its doing."""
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
        """Takes the snapshots after a call, and enters its edits in the ledger.

        Args:
            key: What `begin` was given.
            ids: What the call's lines will lead to.
            called: Its tool, input and folder, to find the checkouts that it made.
            since: When it started to run, if that was after its first snapshot.
            until: When it ended, if that was before now.

        Returns:
            What it changed, or None if that is nothing or the call is not running.
        """
        now = time.time_ns()
        call = self._oldest(key)
        if call is None:
            return None
        deadline = time.monotonic() + SECONDS
        window = edits.Window(began=call.started, since=max(since, call.started), until=until, looked_at=now)
        try:
            befores = {root: Snapshot(**fields) for root, fields in call.snapshots.items() if fields}
            born = self._checkouts_made(call, befores, called, deadline)
            for root in born:
                befores[root] = at_birth(Git(root, deadline), befores)
            differences = self._differences(befores, window, deadline)
            with self.ledger.writing() as records:
                for root in born:
                    if records.paths([root]):  # Its earlier files keep their authors if the folder gets a new name.
                        records.add_landmarks(root, [birthmark_of(root)])
                return self._enter(records, call, ids, differences)
        except (OSError, StoreError):
            self.drop(key)
            raise

    def _differences(
        self, befores: dict[str, Snapshot], window: edits.Window, deadline: float
    ) -> dict[str, _Difference]:
        """Takes each folder's second snapshot, and compares it with the first."""
        differences = {}
        for root, before in befores.items():
            if not _is_still_there(root, before):
                continue
            git = _reader(root, before, deadline)
            with suppress(TooLarge):
                after = snapshot.take(git, before.scope)
                differences[root] = _Difference(before, after, edits.between(git, self.ledger, before, after, window))
        return differences

    def _checkouts_made(
        self, call: Running, befores: dict[str, Snapshot], called: tuple[str, object, str] | None, deadline: float
    ) -> list[str]:
        """The checkouts that the call made, in the folders that were watched or where its input points.

        Outer ones come first.
        """
        found = set()
        known = set(call.snapshots)
        for root, before in befores.items():
            if before.is_loose:
                known.discard(root)
                if not before.is_for_file_tool:  # A file tool makes no checkout.
                    found.update(_new_checkouts_at(root, call.started, deadline))
        for before in befores.values():
            known.update(before.checkouts)
        if called:
            reached = self._reach(*called).checkouts
            found.update(root for root, scope in reached.items() if not scope and was_made_since(root, call.started))
        return sorted(found - known)

    def _first_snapshots_of_loose(self, reach: Reach, deadline: float) -> dict[str, object]:
        """The snapshots of the folders that are in no checkout. One that is too large or too slow is not watched."""
        snapshots: dict[str, object] = {}
        for root, scope in reach.loose.items():
            is_covered = not scope and any(Path(root).is_relative_to(outer) for outer in snapshots)
            if not is_covered:
                with suppress(GitError):
                    snapshots[root] = vars(self._first_snapshot(Folder(root, deadline), scope, reach))
        return snapshots

    def _oldest(self, key: str) -> Running | None:
        for call in self.running():
            if call.key == key:
                return call
        return None

    def _reach(self, tool: str, input_: object, cwd: str) -> Reach:
        with self.ledger.reading() as records:
            return reach_of(tool, input_, cwd, records.folders(*self._who))

    def _first_snapshot(self, git: Git, scope: list[str], reach: Reach) -> Snapshot:
        """A snapshot with all that cannot be found out after the call: the files' lines, and where git stood."""
        taken = snapshot.take(git, scope)
        taken.targets = reach.targets
        snapshot.remember(git.root, self.ledger, taken.dirty | taken.held)
        if not scope:
            taken.stashes = git.stashes()

        revisions = reach.revisions
        if not revisions:  # The call does not have git bring in lines, from the index or from anywhere else.
            taken.staged = {}
            return taken
        taken.moves = git.moves()
        # The names are resolved now, because afterwards a branch may hold what the call itself committed.
        taken.sources = git.commits(revisions)
        if "stash" in revisions:
            taken.sources += taken.stashes
        if "fetch" in revisions or "pull" in revisions:
            taken.fetched = ["FETCH_HEAD", *(name for name in revisions if "/" in name)]
        return taken

    def _enter(
        self, records: OpenLedger, call: Running, ids: CallIds, differences: dict[str, _Difference]
    ) -> Changes | None:
        """Ends the call in the ledger, which is locked meanwhile, and stores its edits."""
        running = {each.id: each for each in records.running()}
        latest = running.pop(call.id, None)  # Calls that ended since `call` was read may have added to it.
        if latest is None:  # Another process has ended it.
            return None
        records.stop(call.id)
        others = [other for other in running.values() if call.started - other.started < _LONGEST_CALL]

        changes = Changes()
        deadline = time.monotonic() + _LOCKED_SECONDS
        for root, difference in differences.items():
            if not difference.edits:
                continue
            if not changes.entry:
                changes.entry = records.add_call(*self._who, ids)
            shared = _share_with_others(records, latest, others, root, difference)
            enter(
                records,
                _reader(root, difference.before, deadline),
                heads=(difference.before.head, difference.after.head),
                edits=difference.edits,
                shared=shared,
                changes=changes,
            )
        if not changes.paths:
            return None
        changes.paths = list(dict.fromkeys(changes.paths))
        return changes


def _pool_sources(records: OpenLedger, call: Running) -> None:
    """Gives a new call and each running one the other's sources. What git brings in for one, the other sees too."""
    for other in records.running():
        for root, theirs in other.snapshots.items():
            ours = call.snapshots.get(root)
            if theirs and ours and ours["sources"] != theirs["sources"]:
                ours["sources"] = theirs["sources"] = sorted({*ours["sources"], *theirs["sources"]})
                records.update(other)


def _new_checkouts_at(loose_folder: str, started: int, deadline: float) -> list[str]:
    """The checkout that a loose folder has become part of, or else those made inside it since `started`."""
    if around := checkout_of(loose_folder):
        return [around]
    try:
        inside = Folder(loose_folder, deadline).status().checkouts
    except TooLarge:
        return []
    return [root for root in inside if was_made_since(root, started)]


def _is_still_there(root: str, before: Snapshot) -> bool:
    """Whether a second snapshot can be taken. A checkout may be gone, and a loose folder may now be part of one."""
    if before.is_loose:
        return before.is_for_file_tool or checkout_of(root) is None
    return Path(root, ".git").exists()


def _reader(root: str, before: Snapshot, deadline: float) -> Git:
    if before.is_loose:
        return Folder(root, deadline)
    return Git(root, deadline)


def _share_with_others(
    records: OpenLedger, call: Running, others: list[Running], root: str, difference: _Difference
) -> set[str]:
    """Tells the other running calls of this one's edits in `root`. Returns the paths that may not be its own work."""
    shared = set()
    if own_snapshot := call.snapshots.get(root):
        shared.update(own_snapshot.get("shared", ()))
    for other in others:
        if other.snapshots.get(root):
            shared |= _overlap(other, root, difference)
            records.update(other)
    if difference.before.is_for_file_tool:
        return set()  # A file tool's change is certainly its own.
    return shared


def _overlap(other: Running, root: str, difference: _Difference) -> set[str]:
    """The paths that `other` may have changed just as well. Its snapshot is told of them, for its own end."""
    before = difference.before
    after = difference.after
    theirs = Snapshot(**other.snapshots[root])
    edited = {edit.path for edit in difference.edits}
    paths = {path for path in edited if theirs.covers(path) and theirs.state_of(path) != after.state_of(path)}
    for path in paths:
        # A file tool's change is certainly its own, so the other call's snapshot can simply move past it.
        if before.is_for_file_tool and theirs.state_of(path) == before.state_of(path) and path in after.dirty:
            theirs.dirty[path] = after.dirty[path]
        else:
            theirs.shared.append(path)
    other.snapshots[root] = vars(theirs)
    return paths
