"""Keeps a session's bill when its logs lose lines: when one is cut short, replaced, or deleted.

An import replaces what it stored of a session with what the logs say now, which is right only while they grow. Once
they have lost something, they begin a new *generation*. That is imported like a fork of the session: what earlier
generations stored stays as it is, and only the responses that none of them had are added.
"""

from __future__ import annotations

import zlib
from array import array
from collections.abc import Iterable, Iterator

from ...agents.entries import Block, Entry, Totals
from ...store.imports import Seen

_GENERATION = " in generation "


class LossDetector:
    """Notes each count in a session's logs as they are read. `before` is what the last import saw there."""

    def __init__(self, before: Seen) -> None:
        self._before = before
        self._marks = array("I")

    def over(self, entries: Iterable[tuple[str | None, Entry]]) -> Iterator[tuple[str | None, Entry]]:
        """Passes the entries on, and notes a mark for each count and each exit among them."""
        exits = 0
        for agent_id, entry in entries:
            if isinstance(entry, Block) and entry.usage:
                self._note(f"{entry.response_id} {entry.usage.output_tokens}")
            elif isinstance(entry, Totals):
                exits += 1
                self._note(f"exit {exits}")
            yield agent_id, entry

    def seen(self, size: int, size_before: int) -> Seen:
        """What to remember of the logs. Their sizes count only after an import that kept no marks, as in format 2."""
        if self._before.marks is None:
            has_lost = size < size_before
        else:
            has_lost = bool(set(array("I", self._before.marks)).difference(self._marks))
        generation = self._before.generation
        if has_lost:
            generation += 1
        return Seen(generation, self._marks.tobytes())

    def _note(self, text: str) -> None:
        self._marks.append(zlib.crc32(text.encode(errors="replace")))


def suffix_of(generation: int) -> str:
    """What sets the names of a generation's turns and claims apart from those of the others."""
    if generation == 0:
        return ""
    return f"{_GENERATION}{generation}"


def is_of(generation: int, turn_name: str) -> bool:
    """Whether a turn with this name was stored by this generation."""
    return turn_name.partition(_GENERATION)[2] == suffix_of(generation).removeprefix(_GENERATION)
