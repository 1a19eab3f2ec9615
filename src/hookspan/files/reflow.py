"""Follows lines through a formatter, which may have wrapped, joined and respelled them.

Lines that stand once in both files hold the two in step. In each stretch between them, the old and the new words are
lined up. A new line is an old one's if all of its words are there, in one piece, with nothing cut off at either end.
"""

from __future__ import annotations

import itertools
import struct
from collections import Counter, defaultdict
from collections.abc import Iterator

from .alignment import aligned, paired
from .lines import Lines, Text, identity, is_distinctive, tally
from .words import WORD_BYTES

_BACKWARD = -1
_FORWARD = 1


def carried(old: Lines, new: Lines) -> dict[int, int]:
    """For each line of `new` that is one of `old` but for formatting, the place of that one."""
    places = aligned(old, new)
    if len(places) == len(new):
        return places
    if not (isinstance(old, Text) and isinstance(new, Text)):
        return places  # Their words are not known.

    for was, now in _stretches(old, new, places):
        if all(place in places for place in now):
            continue
        stretch = _Stretch(old, was, new, now)
        for place, old_place in stretch.lines():
            # A wrapped line's piece, or a blank line, may look like quite another line. The words know better.
            is_plain_twin = new.words[place] and identity(old[old_place]) == identity(new[place])
            if place not in places or stretch.has_same_words or not is_plain_twin:
                places[place] = old_place
    return places


def _stretches(old: Text, new: Text, places: dict[int, int]) -> Iterator[tuple[range, range]]:
    """Cuts both files at the lines that hold them in step, and yields each stretch's old and new places.

    A stretch includes the fixed lines on both sides of it, for a blank line to be held against.
    """
    fixed = [(0, 0)]
    if b"".join(old.words) != b"".join(new.words):  # If only the formatting changed, the words alone are in step.
        in_old = tally(old)
        in_new = tally(new)
        for now, was in sorted(places.items()):
            line = new[now]
            if is_distinctive(line) and in_old[identity(line)] == in_new[identity(line)] == 1:
                fixed.append((was, now))
    fixed.append((len(old) - 1, len(new) - 1))
    for (was, now), (next_was, next_now) in itertools.pairwise(fixed):
        yield range(was, next_was + 1), range(now, next_now + 1)


class _Stretch:
    """The lines `was` of the old file and the lines `now` of the new one, with their words lined up.

    A line is named by its place in its file, and a word by its number within the stretch.
    """

    def __init__(self, old: Text, was: range, new: Text, now: range) -> None:
        self._new = new
        self._now = now
        old_words = _words(old, was)
        new_words = _words(new, now)
        self.has_same_words = old_words == new_words
        self._old_line_of = _line_of_each_word(old, was)
        self._old_word_of = paired(old_words, new_words)  # For each new word that the old stretch has too.

        # Over how many new lines each old line is spread.
        new_line_of = _line_of_each_word(new, now)
        pieces = {(self._old_line_of[old_word], new_line_of[word]) for word, old_word in self._old_word_of.items()}
        self._piece_counts = Counter(old_line for old_line, _ in pieces)

        # The stretch's two ends count as words, so that its first and last words have neighbours.
        self._old_word_of[-1] = -1
        self._old_word_of[len(new_words)] = len(old_words)

        self._wordless = defaultdict(list)  # Old lines with no words, by the next word's number and their identity.
        next_word = 0
        for place in was:
            if not old.words[place]:
                self._wordless[next_word, identity(old[place])].append(place)
            next_word += len(old.words[place]) // WORD_BYTES

    def lines(self) -> Iterator[tuple[int, int]]:
        """The place of each new line that comes from an old one, and the place of that one."""
        start = 0
        for place in self._now:
            end = start + len(self._new.words[place]) // WORD_BYTES
            if end > start:
                old_place = self._source_of_words(start, end)
            else:
                old_place = self._source_of_wordless(place, next_word=start)
            if old_place is not None:
                yield place, old_place
            start = end

    def _source_of_words(self, start: int, end: int) -> int | None:
        """The old line that had most of the new words from `start` up to `end`, if they stood together before."""
        first = self._old_word_of.get(start)
        if first is None:
            return None
        if any(self._old_word_of.get(start + step) != first + step for step in range(end - start)):
            return None
        last = first + end - start - 1
        if not (self._is_clean_edge(start, first, _BACKWARD) and self._is_clean_edge(end - 1, last, _FORWARD)):
            return None
        [(old_place, _)] = Counter(self._old_line_of[first : last + 1]).most_common(1)
        return old_place

    def _is_clean_edge(self, word: int, old_word: int, outward: int) -> bool:
        """Whether nothing was cut off beyond `word`, which is the first or the last of a new line."""
        old_line = self._old_line_of[old_word]
        if not self._is_in(old_word + outward, old_line):
            return True  # The old line ended here too.
        neighbour = self._old_word_of.get(word + outward)
        if neighbour == old_word + outward:
            return True  # It goes on in the next new line.
        # It was wrapped, and then the next piece was edited.
        was_wrapped = self._piece_counts[old_line] > 1
        return was_wrapped and (neighbour is None or self._is_in(neighbour, old_line))

    def _is_in(self, old_word: int, old_line: int) -> bool:
        return 0 <= old_word < len(self._old_line_of) and self._old_line_of[old_word] == old_line

    def _source_of_wordless(self, place: int, next_word: int) -> int | None:
        """The old line that a blank line or a lone parenthesis belongs to.

        Such a line is formatting if the words on both sides of it were neighbours before. It is then the same line
        that stood between them, or else a piece of the line of the word before it.
        """
        before = self._old_word_of.get(next_word - 1)
        if before is None or self._old_word_of.get(next_word) != before + 1 or not self._old_line_of:
            return None
        if same_lines := self._wordless[before + 1, identity(self._new[place])]:
            return same_lines.pop(0)
        return self._old_line_of[max(before, 0)]


def _words(text: Text, places: range) -> list[int]:
    """The hash of each word in these lines."""
    data = b"".join(text.words[places.start : places.stop])
    return list(struct.unpack(f"{len(data) // WORD_BYTES}H", data))


def _line_of_each_word(text: Text, places: range) -> list[int]:
    lines = []
    for place in places:
        lines += [place] * (len(text.words[place]) // WORD_BYTES)
    return lines
