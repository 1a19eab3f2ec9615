"""Finds who wrote each line of a file, by lining the file up with its versions in the ledger.

An author is a number: `HUMAN`, which is 0, or one that `ledger.author` made for a call. While the search goes on, None
stands for a line that no version has explained yet. A line that stays so is a person's.
"""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

from .ledger import HUMAN, OpenLedger, Version
from .likeness import FEW_PHRASES, gist, is_akin, phrases
from .lines import Lines, identity, is_distinctive, tally
from .reflow import carried

_MOST_VERSIONS_TRIED = 4  # Of the closest, and again of the latest. Lining a version up is the slow part.
_MOST_FORMER_NAMES = 10


class Authors:
    """Looks up the authors of files in one tree: a commit's, or the working tree.

    Args:
        records: The ledger.
        root: The checkout that is asked about.
        checkouts: All the checkouts of its repository, since a line may have been written in any of them.
        content: Gives the lines of a path in that tree, if it is there. Without it, only a file that has left the
            working tree is considered as another's former name, which is quicker.
    """

    def __init__(
        self,
        records: OpenLedger,
        root: str,
        checkouts: Sequence[str],
        content: Callable[[str], Lines | None] | None = None,
    ) -> None:
        self.has_found = False  # Whether the ledger had a version of any file that was asked about.
        self._records = records
        self._root = root
        self._checkouts = checkouts
        self._content = content

    def of(self, path: str, lines: Lines) -> list[int]:
        """The author of each of `lines`, which are the content of the file at `path`."""
        if not lines:
            return []
        versions = self._records.versions(self._checkouts, path)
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
        """The versions that the file had under a former name, if a recorded file is enough like it."""
        likeness = self._likeness_to_candidates(lines)
        likeliest = sorted(likeness.keys() - {path}, key=lambda former: (-likeness[former], former))
        for former in likeliest[:_MOST_FORMER_NAMES]:
            if not self._is_still_there(former):  # If it is, this file is a copy, and the copier's work.
                return self._records.versions(self._checkouts, former)
        return []

    def _likeness_to_candidates(self, lines: Lines) -> dict[str, int]:
        """The recorded files that are akin to `lines`, each with how much the two have in common."""
        our_gist = gist(lines)
        likeness = {}
        for path, candidate in self._candidates.items():
            if is_akin(candidate.gist, our_gist):
                likeness[path] = len(candidate.gist & our_gist)
        if likeness:
            return likeness

        our_phrases = phrases(lines)  # The file may have been formatted as well as renamed.
        for path, candidate in self._candidates.items():
            if is_akin(candidate.phrases, our_phrases, FEW_PHRASES):
                likeness[path] = len(candidate.phrases & our_phrases)
        return likeness

    def _is_still_there(self, path: str) -> bool:
        """Whether the tree has much the same file at `path` as the ledger has."""
        if self._content is None:
            return False  # Only files that are gone were candidates.
        return is_akin(self._candidates[path].gist, gist(self._content(path) or ()))

    @cached_property
    def _candidates(self) -> dict[str, _Candidate]:
        """The recorded files that may have been renamed, by their paths."""
        candidates = {}
        for path in self._records.paths(self._checkouts):
            is_gone = not os.path.lexists(os.path.join(self._root, path))
            if not (is_gone or self._content):
                continue
            (latest,) = self._records.versions(self._checkouts, path, limit=1)
            if is_gone:
                candidates[path] = _Candidate(gist(latest.lines), phrases(latest.lines))
            else:
                candidates[path] = _Candidate(gist(latest.lines))
        return candidates


class _Candidate(NamedTuple):
    """What a recorded file can be recognised by under another name. Only one that is gone has `phrases`."""

    gist: frozenset[int]
    phrases: frozenset[bytes] = frozenset()


class _Match(NamedTuple):
    """A version lined up with a file. `places` has, for each line that both have, its place in the version."""

    version: Version
    places: dict[int, int]

    def distance(self) -> int:
        """It grows with the version's lines that the file lacks, and shrinks with the file's lines that it explains."""
        lacked = len(self.version.lines) - len(set(self.places.values()))
        return lacked - 2 * len(self.places)


def _line_up(versions: list[Version], lines: Lines, authors: list[int | None]) -> None:
    """Fills in `authors` for the lines that stand in a version in the same order.

    The closest version decides, so that a line which a person wrote stays theirs. Of equals, the latest does.
    """
    matches = _closest_first(versions, lines)
    if not matches:
        return
    closest, *others = matches
    for place, old_place in closest.places.items():
        authors[place] = closest.version.authors[old_place]

    # A call that the closer versions know nothing of wrote on another branch, which has been merged.
    known = set(closest.version.authors)
    for version, places in others:
        for place, old_place in places.items():
            author = version.authors[old_place]
            if authors[place] is None and author != HUMAN and author not in known:
                authors[place] = author
        known.update(version.authors)


def _closest_first(versions: list[Version], lines: Lines) -> list[_Match]:
    """Lines the file up with its likeliest versions. One that shares only blank lines and brackets is left out."""
    has_distinctive_lines = bool(gist(lines))
    matches = []
    for version in _worth_lining_up(versions, lines):
        places = carried(version.lines, lines)
        if not has_distinctive_lines or any(is_distinctive(lines[place]) for place in places):
            matches.append(_Match(version, places))
    return sorted(matches, key=_Match.distance)


def _worth_lining_up(versions: list[Version], lines: Lines) -> list[Version]:
    """Picks a few versions by counting the lines that they share with the file, which is quick."""
    ours = tally(lines)

    def rough_distance(version: Version) -> int:
        common = (tally(version.lines) & ours).total()
        lacked = len(version.lines) - common
        return lacked - 2 * common

    closest = sorted(versions, key=rough_distance)
    if ours <= tally(closest[0].lines):
        return closest[:1]
    # The file may have been formatted, and then be closer to another version than the count says.
    tried = closest[:_MOST_VERSIONS_TRIED] + versions[:_MOST_VERSIONS_TRIED]
    return [version for version in versions if version in tried]


def _find_moved(versions: list[Version], lines: Lines, authors: list[int | None]) -> None:
    """Fills in `authors` for an agent's lines that have moved, or have come from another branch.

    Each counts only as often as the agent wrote it, so that a person's copy of it stays the person's.
    """
    unplaced: Counter[tuple[int, int]] = Counter()
    for version in versions:
        unplaced |= _agents_lines(version.lines, version.authors)
    unplaced -= _agents_lines(lines, authors)
    spare_authors = defaultdict(list)
    for line_identity, author in unplaced.elements():
        spare_authors[line_identity].append(author)

    for place, line in enumerate(lines):
        candidates = spare_authors.get(identity(line))
        if authors[place] is not None or not candidates:
            continue
        if place > 0 and (above := authors[place - 1]) in candidates:
            author = above  # Even a blank line or a bracket moves with the line above it.
        elif is_distinctive(line):
            author = candidates[0]
        else:
            continue
        authors[place] = author
        candidates.remove(author)


def _agents_lines(lines: Lines, authors: Sequence[int | None]) -> Counter[tuple[int, int]]:
    """How often each call wrote each line, by the line's identity and the author."""
    return Counter((identity(line), author) for line, author in zip(lines, authors, strict=True) if author)
