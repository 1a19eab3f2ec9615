"""Who wrote each line of a file, by lining it up with the versions in the ledger."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from .ledger import HUMAN, OpenLedger, Version
from .lines import FEW_PHRASES, Lines, gist, identity, is_akin, is_telling, phrases, tally
from .reflow import carried

_TRIED = 4


class Authors:
    """`checkouts` are the repository's, and `root` the one that is asked about.

    `content` gives the lines of a path in the tree that is asked about, if it is there. Without it, only a file that
    has left the working tree is looked at as another's former name, which is quicker.
    """

    def __init__(
        self,
        records: OpenLedger,
        root: str,
        checkouts: Sequence[str],
        content: Callable[[str], Lines | None] | None = None,
    ) -> None:
        self.has_found = False  # Any version of a file that it was asked about.
        self._records = records
        self._root = root
        self._checkouts = checkouts
        self._content = content
        self._gists: dict[str, frozenset[int]] | None = None
        self._phrases: dict[str, frozenset[bytes]] = {}

    def of(self, path: str, lines: Lines) -> list[int]:
        versions = self._records.versions(self._checkouts, path) if lines else []
        ours = gist(lines)
        if ours and not any(is_akin(gist(version.lines), ours) for version in versions):
            versions += self._before_a_rename(path, lines)
        authors: list[int | None] = [None] * len(lines)
        if versions:
            self.has_found = True
            _line_up(versions, lines, authors)
            if None in authors:
                _find_moved(versions, lines, authors)
        return [author or HUMAN for author in authors]

    def _before_a_rename(self, path: str, lines: Lines) -> list[Version]:
        if self._gists is None:
            self._read_candidates()
        ours, says = gist(lines), phrases(lines)
        akin = {each: len(theirs & ours) for each, theirs in (self._gists or {}).items() if is_akin(theirs, ours)}
        akin = akin or {
            each: len(theirs & says) for each, theirs in self._phrases.items() if is_akin(theirs, says, FEW_PHRASES)
        }
        for former in sorted(akin.keys() - {path}, key=lambda each: (-akin[each], each))[:10]:
            still_there = gist(self._content(former) or ()) if self._content else frozenset()
            if not is_akin((self._gists or {})[former], still_there):  # Else ours is a copy.
                return self._records.versions(self._checkouts, former)
        return []

    def _read_candidates(self) -> None:
        self._gists = {}
        for path in self._records.paths(self._checkouts):
            is_gone = not os.path.lexists(os.path.join(self._root, path))
            if is_gone or self._content:
                (latest,) = self._records.versions(self._checkouts, path, 1)
                self._gists[path] = gist(latest.lines)
                self._phrases[path] = phrases(latest.lines) if is_gone else frozenset()


def _line_up(versions: list[Version], lines: Lines, authors: list[int | None]) -> None:
    """The closest version decides, so that a line which a person wrote stays theirs. Of equals, the latest."""
    have = tally(lines)
    by_lines = sorted(versions, key=lambda version: len(version.lines) - 3 * (tally(version.lines) & have).total())
    candidates = by_lines[:1]
    if have - tally(by_lines[0].lines):  # It may have been formatted, and then be closer to another than it looks.
        candidates = [version for version in versions if version in by_lines[:_TRIED] or version in versions[:_TRIED]]
    lined_up = [(version, carried(version.lines, lines)) for version in candidates]
    lined_up = [each for each in lined_up if not gist(lines) or any(is_telling(lines[place]) for place in each[1])]
    lined_up.sort(key=lambda each: len(each[0].lines) - len({*each[1].values()}) - 2 * len(each[1]))
    known: set[int] = set()
    for rank, (version, places) in enumerate(lined_up):
        for place, old in places.items():
            by = version.authors[old]
            # A call that the closer versions know nothing of wrote on another branch, which has been merged.
            if rank == 0 or (authors[place] is None and by and by not in known):
                authors[place] = by
        known.update(version.authors)


def _find_moved(versions: list[Version], lines: Lines, authors: list[int | None]) -> None:
    """An agent's line may have moved, or come from another branch. Each counts only as often as it was written."""
    written: Counter[tuple[int, int]] = Counter()
    for version in versions:
        written |= Counter((identity(line), by) for line, by in zip(version.lines, version.authors, strict=True) if by)
    written -= Counter((identity(line), by) for line, by in zip(lines, authors, strict=True) if by)
    spare = defaultdict(list)
    for line, by in written.elements():
        spare[line].append(by)
    for place, line in enumerate(lines):
        if authors[place] is None and (candidates := spare.get(identity(line))):
            neighbour = authors[place - 1] if place else None
            if neighbour in candidates or is_telling(line):
                authors[place] = by = neighbour if neighbour and neighbour in candidates else candidates[0]
                candidates.remove(by)
