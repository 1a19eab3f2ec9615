"""Tells whether two files are versions of one, so that a renamed file keeps its authors."""

from __future__ import annotations

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from .lines import Lines, Text, identity, is_distinctive
from .words import WORD_BYTES

FEW_PHRASES = 60  # A file with fewer is tiny, for `is_akin`.
_FEW_LINES = 10
_PHRASE_BYTES = 4 * WORD_BYTES
# The most pairs of an old and a new file that are compared by their lines, and by their phrases.
_MOST_PAIRS_BY_LINES = 100_000
_MOST_PAIRS_BY_PHRASES = 2500
_MOST_NAMESAKES = 100


def gist(lines: Lines) -> frozenset[int]:
    """What a file can be recognised by: the identities of its distinctive lines."""
    return frozenset(map(identity, filter(is_distinctive, lines)))


def phrases(lines: Lines) -> frozenset[bytes]:
    """What a file can be recognised by even after formatting: each run of four words."""
    if not isinstance(lines, Text):
        return frozenset()
    words = b"".join(lines.words)
    starts = range(0, len(words) - _PHRASE_BYTES + 1, WORD_BYTES)
    return frozenset(words[start : start + _PHRASE_BYTES] for start in starts)


def is_akin(old: frozenset[Any], new: frozenset[Any], tiny: int = _FEW_LINES) -> bool:
    """Whether two gists, or two sets of phrases, are of one file. One smaller than `tiny` may be in any by chance."""
    common = len(old & new)
    is_half_of_each = 2 * common >= max(1, len(old), len(new))
    is_nearly_all_of_one = common >= max(tiny, 0.9 * min(len(old), len(new)))
    return is_half_of_each or is_nearly_all_of_one


def renames(gone: Mapping[str, Lines], come: Mapping[str, Lines]) -> dict[str, str]:
    """For each new file that is akin to a file that went, that file's path. No old file is given out twice."""
    if not come:
        return {}
    found = _renames_by_lines(gone, come)

    # A file may have been formatted as well as renamed.
    taken = set(found.values())
    old_paths = [path for path in gone if path not in taken]
    new_paths = [path for path in come if path not in found]
    if 0 < len(old_paths) * len(new_paths) <= _MOST_PAIRS_BY_PHRASES:
        unclaimed = {path: phrases(gone[path]) for path in old_paths}
        for path in new_paths:
            if former := _claim_closest(phrases(come[path]), unclaimed, among=unclaimed, tiny=FEW_PHRASES):
                found[path] = former
    return found


def _renames_by_lines(gone: Mapping[str, Lines], come: Mapping[str, Lines]) -> dict[str, str]:
    unclaimed = {path: gist(lines) for path, lines in gone.items()}
    by_content = {lines: path for path, lines in gone.items() if lines}
    by_name = defaultdict(list)
    for path in gone:
        by_name[posixpath.basename(path)].append(path)
    are_too_many = len(gone) * len(come) > _MOST_PAIRS_BY_LINES

    found = {}
    for path, lines in come.items():
        if by_content.get(lines) in unclaimed:
            candidates = [by_content[lines]]
        elif are_too_many:  # Then a folder has probably moved, and its files have kept their names.
            candidates = by_name[posixpath.basename(path)][:_MOST_NAMESAKES]
        else:
            candidates = list(unclaimed)
        if former := _claim_closest(gist(lines), unclaimed, among=candidates, tiny=_FEW_LINES):
            found[path] = former
    return found


def _claim_closest(
    ours: frozenset[Any], unclaimed: dict[str, frozenset[Any]], *, among: Iterable[str], tiny: int
) -> str | None:
    """Takes the path that has most in common with `ours` out of `unclaimed`, if the two are akin."""
    candidates = [path for path in among if path in unclaimed]
    if not candidates:
        return None
    closest = max(candidates, key=lambda path: len(unclaimed[path] & ours))
    if not is_akin(unclaimed[closest], ours, tiny):
        return None
    del unclaimed[closest]
    return closest
