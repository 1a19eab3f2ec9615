"""The secrets that calls have lately printed. They are masked everywhere, since many spans repeat an output."""

from __future__ import annotations

import itertools
import json

from .values import compiled

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

# Each is looked for in every text. One that was forgotten is learned again with the next copy of its output.
_MOST = 256
_SHORTEST_ANYWHERE = 8


class Printed:
    def __init__(self) -> None:
        # Exporters scrub from their own thread, so these are replaced, never changed.
        self.values: tuple[str, ...] = ()
        self._longest_first: list[str] = []

    def add(self, secrets: Iterable[str]) -> bool:
        """Returns whether any of them is new."""
        spellings = (spelling for secret in secrets for spelling in (secret, json.dumps(secret)[1:-1]))
        new = [spelling for spelling in dict.fromkeys(spellings) if spelling not in self.values]
        if not new:
            return False
        self.values = tuple(itertools.islice([*new, *self.values], _MOST))
        self._longest_first = sorted(self.values, key=len, reverse=True)
        return True

    def masked(self, text: str, mask: str) -> str:
        for value in self._longest_first:
            if value not in text:
                continue
            if len(value) >= _SHORTEST_ANYWHERE and not (value.isalpha() and value.islower()):
                text = text.replace(value, mask)
            else:
                text = _without_line(text, value, mask)
        return text


def _without_line(text: str, word: str, mask: str) -> str:
    """A password such as `admin` is an ordinary word too, so it goes only where it is all that a line says."""
    lines = text.split("\n")
    for number, line in enumerate(lines):
        if word in line and compiled(r"""[\s\d→"']*""").fullmatch(line.replace(word, "", 1)):
            lines[number] = line.replace(word, mask, 1)
    return "\n".join(lines)
