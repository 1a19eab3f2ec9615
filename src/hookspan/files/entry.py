"""Enters a call's edits in the ledger: a new version of each file, with the author of each line.

It goes through the edits twice. The first pass finds the lines that each file kept and lost. Only then can the second
tell a line that the call wrote from one that it moved, perhaps out of another file.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from .authors import Authors
from .edits import Edit
from .folder import Folder
from .git import Git
from .ledger import HUMAN, LOOSE, OpenLedger, Version, author
from .likeness import renames
from .lines import Lines, identity, is_distinctive
from .reflow import carried
from .repository import birthmark_of, checkouts_of


@dataclass
class Changes:
    """What one call changed in all its checkouts, which is what its span says."""

    entry: int = 0  # The call's number in the ledger, or 0 before it has one.
    paths: list[str] = field(default_factory=list)
    added: int = 0  # Lines.
    removed: int = 0
    shared: bool = False  # Whether another call that ran at the same time may have made some of the changes.


@dataclass
class _Comparison:
    """What an edit left of the file as it was."""

    edit: Edit
    kept: dict[int, int]  # The author of each line that was there before, by its new place.
    has_lost_lines: bool


class _Removed:
    """The lines that a call took out. One that it put back elsewhere has only moved, and keeps its author."""

    def __init__(self) -> None:
        # Both are by the line's identity.
        self._authors: defaultdict[int, list[int]] = defaultdict(list)
        self._paths: dict[int, set[str]] = {}

    def add(self, path: str, line: int, by: int) -> None:
        if is_distinctive(line):
            self._authors[identity(line)].append(by)
            self._paths.setdefault(identity(line), set()).add(path)

    def take(self, edit: Edit, place: int) -> int | None:
        """The author of the new line at `place`, if it was moved there. Each removed line is given out once."""
        line = identity(edit.after[place])
        if not self._authors.get(line):
            return None
        # From another file, a single line is more likely chance than a move.
        around = edit.after[max(0, place - 2) : place + 3]
        moved_with_others = sum(identity(other) in self._paths for other in around) > 1
        if moved_with_others or edit.path in self._paths[line]:
            return self._authors[line].pop()
        return None


def enter(
    records: OpenLedger,
    git: Git,
    *,
    heads: tuple[str | None, str | None],
    edits: list[Edit],
    shared: set[str],
    changes: Changes,
) -> None:
    """Stores the files that a call edited in one checkout, and adds their paths and counts to `changes`.

    `heads` are the commits that were checked out before the call and after. `shared` are the paths that another call
    may have changed just as well.
    """
    if not isinstance(git, Folder):
        records.add_landmarks(git.root, [birthmark_of(git.root), *heads])
    known = Authors(records, git.root, checkouts_of(git, records))
    gone = {edit.path: edit.before for edit in edits if edit.is_gone}
    come = {edit.path: edit.after for edit in edits if edit.is_new}
    former_names = renames(gone, come)
    renamed_away = set(former_names.values())

    removed = _Removed()
    comparisons = []
    for edit in edits:
        git.check_deadline()
        changes.paths.append(edit.path)
        changes.shared |= edit.path in shared
        if edit.path in renamed_away:
            continue  # Its lines are compared under its new name.
        old_path = former_names.get(edit.path, edit.path)
        old = gone.get(old_path, edit.before)
        comparisons.append(_compare(edit, old, known.of(old_path, old), removed, changes))

    for comparison in comparisons:
        git.check_deadline()
        authors = _authors(comparison, known, removed, changes, is_shared=comparison.edit.path in shared)
        if any(authors):  # A file that is all a person's needs no record.
            _store(records, git, comparison, authors, heads)


def _compare(edit: Edit, old: Lines, old_authors: list[int], removed: _Removed, changes: Changes) -> _Comparison:
    """Lines the edited file up with `old`. The lines that it lost go into `removed`, and the counts into `changes`."""
    places = carried(old, edit.after)
    lost = sorted(set(range(len(old))).difference(places.values()))
    for place in lost:
        removed.add(edit.path, old[place], old_authors[place])

    # A line that was only formatted keeps its author, but counts as changed, as it does in a diff.
    unchanged = len({was for now, was in places.items() if old[was] == edit.after[now]})
    changes.added += len(edit.after) - unchanged
    changes.removed += len(old) - unchanged
    kept = {now: old_authors[was] for now, was in places.items()}
    return _Comparison(edit, kept, has_lost_lines=bool(lost))


def _authors(
    comparison: _Comparison, known: Authors, removed: _Removed, changes: Changes, *, is_shared: bool
) -> list[int]:
    """The author of each line of the edited file. Lines that git brought are taken off the count in `changes`."""
    edit = comparison.edit
    # Lines that git brought may be an agent's from earlier, and shared ones another call's already.
    recorded = [HUMAN] * len(edit.after)
    if edit.brought or is_shared:
        recorded = known.of(edit.path, edit.after)
    this_call = author(changes.entry, shared=is_shared, unsure=edit.is_unsure)

    authors = []
    brought = edit.brought.copy()
    for place, line in enumerate(edit.after):
        if place in comparison.kept:
            authors.append(comparison.kept[place])
        elif brought[identity(line)] > 0:
            brought[identity(line)] -= 1
            changes.added -= 1
            authors.append(recorded[place])
        elif (before_the_move := removed.take(edit, place)) is not None:
            authors.append(before_the_move)
        elif is_shared and recorded[place] != HUMAN:
            authors.append(recorded[place])
        else:
            authors.append(this_call)
    return authors


def _store(
    records: OpenLedger, git: Git, comparison: _Comparison, authors: list[int], heads: tuple[str | None, str | None]
) -> None:
    """Adds the file's new version, in place of its last one if that is of no more use."""
    edit = comparison.edit
    head_before, head_after = heads
    replaced_id = 0
    for last in records.versions([git.root], edit.path, limit=1):
        # An earlier version stays if it may have been committed, or has lines that an undo could bring back.
        is_outgrown = last.lines == edit.before and not comparison.has_lost_lines
        if is_outgrown and last.head == head_before == head_after:
            replaced_id = last.id

    version = Version(id=replaced_id, head=head_before, lines=edit.after, authors=tuple(authors))
    if isinstance(git, Folder):
        file = Path(git.root, edit.path)
        records.add_version(LOOSE, file.relative_to(file.anchor).as_posix(), version)
    else:
        records.add_version(git.root, edit.path, version)
