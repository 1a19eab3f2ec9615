"""Who wrote each line of a file, by lining it up with the versions in the ledger."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Callable

from .ledger import HUMAN, OpenLedger, Version
from .lines import Lines, aligned, gist, identity, is_akin, is_telling, tally


class Authors:
    """`content` gives the lines of a path in the tree that is asked about, if it is there.

    Without it, only a file that has left the working tree is looked at as another's former name, which is quicker.
    """

    def __init__(
        self, records: OpenLedger, checkout: str, content: Callable[[str], Lines | None] | None = None
    ) -> None:
        self._records, self._checkout, self._content = records, checkout, content
        self._gists: dict[str, frozenset[int]] | None = None

    def of(self, path: str, lines: Lines) -> list[int]:
        versions, ours = self._records.versions(self._checkout, path) if lines else [], gist(lines)
        if ours and not any(is_akin(gist(version.lines), ours) for version in versions):
            versions += self._before_a_rename(path, ours)
        authors: list[int | None] = [None] * len(lines)
        if versions:
            # The closest version decides, so that a line which a person wrote stays theirs. Of equals, the latest.
            have = tally(lines)
            closest = max(versions, key=lambda version: 3 * (tally(version.lines) & have).total() - len(version.lines))
            if gist(closest.lines) & ours or not ours:
                for place, old in aligned(closest.lines, lines).items():
                    authors[place] = closest.authors[old]
            if None in authors:
                _find_moved(versions, lines, authors)
        return [author or HUMAN for author in authors]

    def _before_a_rename(self, path: str, ours: frozenset[int]) -> list[Version]:
        records, checkout, content = self._records, self._checkout, self._content
        if self._gists is None:
            paths = [p for p in records.paths(checkout) if content or not os.path.lexists(os.path.join(checkout, p))]
            self._gists = {p: gist(records.versions(checkout, p, 1)[0].lines) for p in paths}
        akin = {p: theirs for p, theirs in self._gists.items() if p != path and is_akin(theirs, ours)}
        for former in sorted(akin, key=lambda p: -len(akin[p] & ours))[:10]:
            if not (content and is_akin(akin[former], gist(content(former) or ()))):  # Else ours is a copy.
                return records.versions(checkout, former)
        return []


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
