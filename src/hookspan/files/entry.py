"""Enters a call's edits in the ledger: a new version of each file, with the author of each line."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from .authors import Authors
from .edits import Edit
from .folder import Folder
from .git import Git
from .ledger import HUMAN, LOOSE, OpenLedger, Version, author
from .lines import identity, is_telling, renames
from .reflow import carried
from .repository import birthmark_of, checkouts_of


@dataclass
class Changes:
    """`entry` is the call's number in the ledger. `shared` is whether another call may have made some of them."""

    entry: int = 0
    paths: list[str] = field(default_factory=list)
    added: int = 0
    removed: int = 0
    shared: bool = False


class _Removed:
    """The lines that a call took out. One that it put back elsewhere has only moved, and keeps its author."""

    def __init__(self) -> None:
        self._authors: defaultdict[int, list[int]] = defaultdict(list)
        self._paths: dict[int, set[str]] = {}

    def add(self, path: str, line: int, by: int) -> None:
        if is_telling(line):
            self._authors[identity(line)].append(by)
            self._paths.setdefault(identity(line), set()).add(path)

    def take(self, edit: Edit, place: int) -> int | None:
        """From another file, a single line is more likely chance than a move."""
        line, near = identity(edit.after[place]), edit.after[max(0, place - 2) : place + 3]
        in_company = sum(identity(other) in self._paths for other in near) > 1
        return (
            self._authors[line].pop()
            if self._authors.get(line) and (in_company or edit.path in self._paths[line])
            else None
        )


def enter(
    records: OpenLedger,
    git: Git,
    heads: tuple[str | None, str | None],
    made: list[Edit],
    shared: set[str],
    changes: Changes,
) -> None:
    """`heads` are the commits that were checked out before the call and after. It adds its counts to `changes`."""
    root = git.root
    is_loose = isinstance(git, Folder)
    if not is_loose:
        records.add_landmarks(root, [birthmark_of(root), *heads])
    known = Authors(records, root, checkouts_of(git, records))
    gone = {edit.path: edit.before for edit in made if edit.is_gone}
    renamed = renames(gone, {edit.path: edit.after for edit in made if edit.is_new})
    origins = set(renamed.values())
    removed = _Removed()
    plans = []
    for edit in made:
        changes.paths.append(edit.path)
        git.seconds_left()
        changes.shared |= edit.path in shared
        if edit.path not in origins:
            origin = renamed.get(edit.path, edit.path)
            old = gone.get(origin, edit.before)
            earlier = known.of(origin, old)
            places = carried(old, edit.after)
            lost = sorted(set(range(len(old))).difference(places.values()))
            for place in lost:
                removed.add(edit.path, old[place], earlier[place])
            same = len({was for now, was in places.items() if old[was] == edit.after[now]})
            changes.added += len(edit.after) - same
            changes.removed += len(old) - same
            plans.append((edit, {now: earlier[was] for now, was in places.items()}, bool(lost)))
    for edit, kept, has_lost in plans:
        git.seconds_left()
        authors = _authors(known, edit, kept, removed, edit.path in shared, changes)
        if any(authors):
            last = next(iter(records.versions([root], edit.path, 1)), None)
            # An earlier version stays if it may have been committed, or has lines that an undo could bring back.
            is_outgrown = last and last.lines == edit.before and not has_lost
            replaced = last.id if last and is_outgrown and last.head == heads[0] == heads[1] else 0
            version = Version(replaced, heads[0], edit.after, tuple(authors))
            if is_loose:
                file = Path(root, edit.path)
                records.add_version(LOOSE, file.relative_to(file.anchor).as_posix(), version)
            else:
                records.add_version(root, edit.path, version)


def _authors(
    known: Authors, edit: Edit, kept: dict[int, int], removed: _Removed, is_shared: bool, changes: Changes
) -> list[int]:
    # Lines that git brought may be an agent's from earlier, and shared ones another call's already.
    claimed = known.of(edit.path, edit.after) if edit.brought or is_shared else [HUMAN] * len(edit.after)
    own = author(changes.entry, is_shared, edit.is_unsure)
    authors = []
    for place, line in enumerate(edit.after):
        if place in kept:
            authors.append(kept[place])
        elif edit.brought[identity(line)] > 0:
            edit.brought[identity(line)] -= 1
            changes.added -= 1
            authors.append(claimed[place])
        elif (earlier := removed.take(edit, place)) is not None:
            authors.append(earlier)
        else:
            authors.append(claimed[place] if is_shared and claimed[place] else own)
    return authors
