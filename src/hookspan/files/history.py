"""Which commit each line comes from, and who wrote it according to that commit's note."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass

from .git import Git
from .ledger import Writer
from .lines import Lines, renames
from .notes import Notes
from .reflow import carried

_DEEPEST = 8  # Formattings of one line, one after the other.
_HEADER = re.compile(r"([0-9a-f]{40,64}) (\d+) \d+(?: \d+)?")


@dataclass(frozen=True)
class Origin:
    """Where a line stood in the commit that added it."""

    commit: str
    path: str
    line: int


class History:
    def __init__(self, git: Git) -> None:
        self.notes = Notes(git)
        self._git = git
        self._origins: dict[tuple[str, str], list[Origin]] = {}
        self._earlier: dict[tuple[str, str], tuple[str, str, dict[int, int]]] = {}

    def origins(self, commit: str, path: str) -> list[Origin]:
        """Empty if the commit has no such file."""
        if (commit, path) not in self._origins:
            options = "--line-porcelain", "--no-textconv", "--ignore-revs-file="
            said = self._git.run("blame", *options, commit, "--", path, check=False)
            self._origins[commit, path] = _origins(os.fsdecode(said))
        return self._origins[commit, path]

    def writer(self, origin: Origin) -> Writer | None:
        """A commit that only formatted the line need not have a note: the line is followed to the one before."""
        for _ in range(_DEEPEST if self.notes else 0):
            note = self.notes.of(origin.commit)
            if note and (writer := note.writer(origin.path, origin.line)):
                return writer
            parent, path, places = self._before(origin.commit, origin.path)
            earlier = self.origins(parent, path) if origin.line - 1 in places else []
            if not earlier:
                break
            origin = earlier[places[origin.line - 1]]
        return None

    def lines_at(self, commit: str | None, paths: set[str]) -> dict[str, Lines]:
        found = self._git.files((commit, path) for path in paths if commit)
        return {path: lines or () for (_, path), lines in found.items()}

    def _before(self, commit: str, path: str) -> tuple[str, str, dict[int, int]]:
        """The first parent, the file's name there, and the place there of each line that it had."""
        if (commit, path) not in self._earlier:
            parent = self._git.parent(commit) or ""
            now = self.lines_at(commit, {path}).get(path, ())
            old = self.lines_at(parent, {path})
            former = path
            if parent and not old:
                changed = self._git.changed(parent, commit)
                old = self.lines_at(parent, changed - self.lines_at(commit, changed).keys())
                former = renames(old, {path: now}).get(path, path)
            self._earlier[commit, path] = parent, former, carried(old.get(former, ()), now)
        return self._earlier[commit, path]


def _origins(porcelain: str) -> list[Origin]:
    origins = []
    header = None
    for line in porcelain.split("\n"):
        header = _HEADER.fullmatch(line) or header
        if header and line.startswith("filename "):
            origins.append(Origin(header[1], _unquoted(line.removeprefix("filename ")), int(header[2])))
    return origins


def _unquoted(path: str) -> str:
    """Git quotes an unusual name as C would."""
    if not path.startswith('"'):
        return path
    return os.fsdecode(os.fsencode(path[1:-1]).decode("unicode_escape").encode("latin-1"))
