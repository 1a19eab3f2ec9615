"""Follows lines through a formatter, which may have wrapped, joined and respelled them.

Lines that stand once in both files hold the two in step. In each stretch between them, the old and the new words are
lined up. A new line is an old one's if all of its words are there, in one piece, with nothing cut off at either end.
"""

from __future__ import annotations

import itertools
import struct
from collections import Counter, defaultdict
from collections.abc import Iterator

from .lines import Lines, Text, aligned, identity, is_telling, paired, tally


def carried(old: Lines, new: Lines) -> dict[int, int]:
    """For each line of `new` that is one of `old` but for formatting, the place of that one."""
    places = aligned(old, new)
    if not (isinstance(old, Text) and isinstance(new, Text)) or len(places) == len(new):
        return places
    for was, now in _stretches(old, new, places):
        if any(place not in places for place in now):
            stretch = _Stretch(old, was, new, now)
            for place, source in stretch.lines():
                # A wrapped line's piece, or a blank line, may look like quite another line. The words know better.
                is_plain_twin = new.words[place] and identity(old[source]) == identity(new[place])
                if place not in places or stretch.is_same or not is_plain_twin:
                    places[place] = source
    return places


def _stretches(old: Text, new: Text, places: dict[int, int]) -> Iterator[tuple[range, range]]:
    """Each has the fixed lines on both sides of it too, for a blank line to be held against."""
    in_old, in_new = tally(old), tally(new)
    fixed = [
        (was, now)
        for now, was in sorted(places.items())
        if is_telling(new[now]) and in_old[identity(new[now])] == in_new[identity(new[now])] == 1
    ]
    if b"".join(old.words) == b"".join(new.words):
        fixed = []
    for (was, now), (next_was, next_now) in itertools.pairwise([(0, 0), *fixed, (len(old) - 1, len(new) - 1)]):
        yield range(was, next_was + 1), range(now, next_now + 1)


class _Stretch:
    def __init__(self, old: Text, was: range, new: Text, now: range) -> None:
        self._new = new
        self._now = now
        old_words, new_words = _words(old, was), _words(new, now)
        self.is_same = old_words == new_words
        self._line_of = [place for place in was for _ in range(len(old.words[place]) // 2)]
        self._new_line_of = [place for place in now for _ in range(len(new.words[place]) // 2)]
        # For each new word, its place among the old. The stretch's two ends count as words.
        self._pairs = paired(old_words, new_words) | {-1: -1, len(new_words): len(old_words)}
        pieces = {
            (self._line_of[at], self._new_line_of[place])
            for place, at in self._pairs.items()
            if 0 <= place < len(new_words)
        }
        self._pieces = Counter(line for line, _ in pieces)
        self._wordless = defaultdict(list)  # Old lines, by the number of words before them.
        count = 0
        for place in was:
            if not old.words[place]:
                self._wordless[count, identity(old[place])].append(place)
            count += len(old.words[place]) // 2

    def lines(self) -> Iterator[tuple[int, int]]:
        start = 0
        for place in self._now:
            end = start + len(self._new.words[place]) // 2
            was = self._with_words(start, end) if end > start else self._without_words(place, start)
            if was is not None:
                yield place, was
            start = end

    def _with_words(self, start: int, end: int) -> int | None:
        first = self._pairs.get(start)
        if first is None or any(self._pairs.get(start + step) != first + step for step in range(end - start)):
            return None
        last = first + end - start - 1
        if not (self._is_clean_edge(start, first, -1) and self._is_clean_edge(end - 1, last, 1)):
            return None
        return Counter(self._line_of[first : last + 1]).most_common(1)[0][0]

    def _is_clean_edge(self, place: int, at: int, step: int) -> bool:
        """Whether the old line ended here too, or goes on in the next new one, where it may have been edited."""
        line = self._line_of[at]
        if not 0 <= at + step < len(self._line_of) or self._line_of[at + step] != line:
            return True
        neighbour = self._pairs.get(place + step)
        if neighbour == at + step:
            return True
        return self._pieces[line] > 1 and (neighbour is None or self._is_in(neighbour, line))

    def _is_in(self, at: int, line: int) -> bool:
        return 0 <= at < len(self._line_of) and self._line_of[at] == line

    def _without_words(self, place: int, start: int) -> int | None:
        """A blank line or a lone parenthesis is formatting if the words on both sides were neighbours before."""
        before = self._pairs.get(start - 1)
        if before is None or self._pairs.get(start) != before + 1 or not self._line_of:
            return None
        same = self._wordless[before + 1, identity(self._new[place])]
        return same.pop(0) if same else self._line_of[max(before, 0)]


def _words(text: Text, places: range) -> list[int]:
    data = b"".join(text.words[places.start : places.stop])
    return list(struct.unpack(f"{len(data) // 2}H", data))
