"""Fingerprints of lines, and how two lists of them line up.

A fingerprint has 48 bits for the line without its white space, which is its identity; 15 for the line as it stands;
and one that says whether it holds a letter or digit. Beside them, `Text` has each line's `words`, by which `reflow`
follows a line through a formatter.
"""

from __future__ import annotations

import bisect
import difflib
import hashlib
import itertools
import posixpath
import re
import struct
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .words import words_of

FEW_PHRASES = 60
LARGEST = 1_000_000  # Bytes.
Lines = tuple[int, ...]

_SMALL, _DEEPEST, _MOST_PAIRS = 10_000, 8, 100_000
_WORDY = re.compile(rb"[\w\x80-\xff]")


class Text(tuple[int, ...]):
    """Lines whose words are known too. Those from a ledger of format 1 are not."""

    words: Sequence[bytes]

    def __new__(cls, lines: Iterable[int], words: Sequence[bytes]) -> Text:
        text = super().__new__(cls, lines)
        text.words = words
        return text


def split(data: bytes) -> list[bytes]:
    """Into lines as git counts them, whatever their ends."""
    return [line.removesuffix(b"\r") for line in data.removesuffix(b"\n").split(b"\n")] if data else []


def fingerprints(data: bytes) -> Lines | None:
    """None for a binary or very large file."""
    if len(data) > LARGEST or b"\0" in data[:8000]:
        return None
    data = data.removeprefix(b"\xef\xbb\xbf")
    lines = split(data)
    return Text(map(_fingerprint, lines), words_of(data)[: len(lines)])


def _fingerprint(line: bytes) -> int:
    digest = int.from_bytes(hashlib.blake2b(b"".join(line.split()), digest_size=6).digest(), "big")
    return digest << 16 | (zlib.crc32(line) & 0x7FFF) << 1 | bool(_WORDY.search(line))


def identity(line: int) -> int:
    return line >> 16


def is_telling(line: int) -> bool:
    """A blank line or a lone bracket says nothing about where it came from."""
    return bool(line & 1)


def tally(lines: Iterable[int] | None) -> Counter[int]:
    return Counter(map(identity, lines or ()))


def packed(numbers: Sequence[int]) -> bytes:
    return struct.pack(f"<{len(numbers)}Q", *numbers)


def unpacked(data: bytes) -> Lines:
    return struct.unpack(f"<{len(data) // 8}Q", data)


def packed_words(lines: Lines | None) -> bytes | None:
    if not isinstance(lines, Text):
        return None
    return struct.pack(f"<{len(lines)}I", *map(len, lines.words)) + b"".join(lines.words)


def unpacked_text(data: bytes, words: bytes | None) -> Lines:
    lines = unpacked(data)
    if words is None:
        return lines
    ends = list(itertools.accumulate(struct.unpack_from(f"<{len(lines)}I", words), initial=4 * len(lines)))
    return Text(lines, [words[start:end] for start, end in itertools.pairwise(ends)])


def aligned(old: Lines, new: Lines) -> dict[int, int]:
    """For each line of `new` that `old` has too, its place there."""
    return paired(list(map(identity, old)), list(map(identity, new)))


def paired(a: list[int], b: list[int]) -> dict[int, int]:
    """For each item of `b` that is in a long common subsequence, its place in `a`. It takes about linear time."""
    places: dict[int, int] = {}
    gaps = [(0, len(a), 0, len(b), 0)]
    while gaps:
        i, i_end, j, j_end, depth = gaps.pop()
        while i < i_end and j < j_end and a[i] == b[j]:
            places[j], i, j = i, i + 1, j + 1
        while i < i_end and j < j_end and a[i_end - 1] == b[j_end - 1]:
            i_end, j_end = i_end - 1, j_end - 1
            places[j_end] = i_end
        if i == i_end or j == j_end or depth > _DEEPEST:
            continue
        if (i_end - i) * (j_end - j) <= _SMALL:
            blocks = difflib.SequenceMatcher(None, a[i:i_end], b[j:j_end], False).get_matching_blocks()
            places.update((j + y + n, i + x + n) for x, y, size in blocks for n in range(size))
        elif anchors := [(i + x, j + y) for x, y in _anchors(a[i:i_end], b[j:j_end])]:
            for x, y in anchors:
                gaps.append((i, x, j, y, depth + 1))
                places[y], i, j = x, x + 1, y + 1
            gaps.append((i, i_end, j, j_end, depth + 1))
    return places


def _anchors(a: list[int], b: list[int]) -> list[tuple[int, int]]:
    """The longest run, in order, of lines that stand once in both (as in a patience diff), or else of repeats too."""
    in_a, in_b, spots = Counter(a), Counter(b), defaultdict(list)
    for x in reversed(range(len(a))):
        spots[a[x]].append(x)
    pairs = [(spots[line][0], y) for y, line in enumerate(b) if in_a[line] == 1 == in_b[line]]
    pairs = pairs or [(spots[line].pop(), y) for y, line in enumerate(b) if spots[line]]
    ends: list[int] = []
    runs: list[Any] = [None]  # For each length, the last pair of its best run, and the run before that.
    for pair in pairs:
        length = bisect.bisect_left(ends, pair[0])
        ends[length : length + 1], runs[length + 1 : length + 2] = [pair[0]], [(pair, runs[length])]
    found, run = [], runs[-1]
    while run:
        found.append(run[0])
        run = run[1]
    return found[::-1]


def gist(lines: Lines) -> frozenset[int]:
    return frozenset(map(identity, filter(is_telling, lines)))


def phrases(lines: Lines) -> frozenset[bytes]:
    """A gist that formatting does not change: each run of four words."""
    words = b"".join(lines.words) if isinstance(lines, Text) else b""
    return frozenset(words[start : start + 8] for start in range(0, len(words) - 7, 2))


def is_akin(old: frozenset[Any], new: frozenset[Any], tiny: int = 10) -> bool:
    """Whether two gists are of one file: half of each is common, or nearly all of one that is not tiny."""
    common = len(old & new)
    return 2 * common >= max(1, len(old), len(new)) or common >= max(tiny, 0.9 * min(len(old), len(new)))


def renames(gone: Mapping[str, Lines], come: Mapping[str, Lines]) -> dict[str, str]:
    """For each new file that is akin to a file that went, that file's path."""
    left, found, by_name = {path: gist(lines) for path, lines in gone.items()} if come else {}, {}, defaultdict(list)
    exact = {lines: path for path, lines in gone.items() if lines}
    for path in left:
        by_name[posixpath.basename(path)].append(path)
    for path, lines in come.items():
        ours, many = gist(lines), len(gone) * len(come) > _MOST_PAIRS
        near = [exact[lines]] if exact.get(lines) in left else by_name[posixpath.basename(path)][:100] if many else left
        best = max((old for old in near if old in left), key=lambda old: len(left[old] & ours), default=None)
        if best is not None and is_akin(left[best], ours):
            found[path] = best
            del left[best]
    unmatched = [path for path in come if path not in found]
    said = {path: phrases(gone[path]) for path in left} if 0 < len(left) * len(unmatched) <= 2500 else {}
    for path in unmatched if said else ():  # It may have been formatted too.
        says = phrases(come[path])
        best = max(said, key=lambda old: len(said[old] & says), default=None)
        if best is not None and is_akin(said[best], says, FEW_PHRASES):
            found[path] = best
            del said[best]
    return found
