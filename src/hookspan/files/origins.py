"""Finds the commit that each line comes from, and who wrote it according to that commit's git note.

This is how authors are known on a machine whose ledger never saw the line written. A line's *place* counts from 0, and
its number, as git and the notes have it, from 1.
"""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from .git import Git
from .ledger import Writer
from .likeness import renames
from .lines import Lines
from .notes import GitNotes, runs_in
from .reflow import carried

_DEEPEST = 8  # Formattings of one line, one after the other.
# In `git blame --line-porcelain`: the commit, the line's number there, and its number now.
_HEADER = re.compile(r"([0-9a-f]{40,64}) (\d+) (\d+)(?: \d+)?")
_MOST_RANGES = 1000  # Each is an argument of `git blame`, and a command line has a limit.


@dataclass(frozen=True)
class Origin:
    """Where a line stood in the commit that added it."""

    commit: str
    path: str
    line: int


class _Earlier(NamedTuple):
    """A commit's file as it was in the first parent."""

    parent: str  # Empty for a commit that has none.
    path: str  # The file's name there.
    places: dict[int, int]  # For each line that the parent had too, its place there.


class History:
    """A repository's commits and their notes. What it has read once, it remembers."""

    def __init__(self, git: Git) -> None:
        self.notes = GitNotes(git)
        self._git = git
        self._earlier: dict[tuple[str, str], _Earlier] = {}

    def origins(self, commit: str, path: str, places: Collection[int]) -> dict[int, Origin]:
        """Where the lines at `places`, counted from 0, of a commit's file come from.

        Git walks back until it has found every line that it was asked for. So ask for no more than is needed: one old
        line costs the file's whole history.
        """
        if not places:
            return {}
        runs = runs_in(sorted(place + 1 for place in places))
        if len(runs) > _MOST_RANGES:
            runs = [(runs[0][0], runs[-1][1])]
        ranges = [f"-L{first},{last}" for first, last in runs]
        found = self._blame(*ranges, commit, path=path)
        return {place: found[place] for place in places if place in found}

    def added_by(self, commit: str, path: str) -> dict[int, Origin]:
        """The lines of a file that this commit added, by place. Git looks no further back than its parents."""
        found = self._blame(f"{commit}^!", path=path)
        return {place: origin for place, origin in found.items() if origin.commit == commit}

    def writers(self, origins: Mapping[int, Origin]) -> dict[int, Writer]:
        """The agents that wrote those lines according to the notes, under the same keys.

        A commit that only formatted a line need not have a note, so the line is followed to the commit before.
        """
        writers: dict[int, Writer] = {}
        if not self.notes:
            return writers
        for _ in range(_DEEPEST):
            self.notes.read(origin.commit for origin in origins.values())
            unexplained = {}
            for key, origin in origins.items():
                if writer := self.notes.writer(origin.commit, origin.path, origin.line):
                    writers[key] = writer
                else:
                    unexplained[key] = origin
            origins = self._before_formatting(unexplained)
        return writers

    def lines_at(self, commit: str | None, paths: set[str]) -> dict[str, Lines]:
        """The lines of those of `paths` that are files in `commit`. A binary or huge file has none."""
        found = self._git.files((commit, path) for path in paths if commit)
        return {path: lines or () for (_, path), lines in found.items()}

    def _blame(self, *arguments: str, path: str) -> dict[int, Origin]:
        options = "--line-porcelain", "--no-textconv", "--ignore-revs-file="
        said = self._git.run("blame", *options, *arguments, "--", path, check=False)
        return _origins(os.fsdecode(said))

    def _before_formatting(self, origins: Mapping[int, Origin]) -> dict[int, Origin]:
        """The earlier origins of those lines that their commit only formatted. Git is asked once for each file."""
        asked: dict[tuple[str, str], dict[int, int]] = defaultdict(dict)
        for key, origin in origins.items():
            parent, path, places = self._before(origin.commit, origin.path)
            if origin.line - 1 in places:
                asked[parent, path][key] = places[origin.line - 1]
        earlier: dict[int, Origin] = {}
        for (parent, path), places in asked.items():
            found = self.origins(parent, path, set(places.values()))
            earlier |= {key: found[place] for key, place in places.items() if place in found}
        return earlier

    def _before(self, commit: str, path: str) -> _Earlier:
        """The file in the commit's first parent, also if the commit renamed it."""
        if (commit, path) in self._earlier:
            return self._earlier[commit, path]
        parent = self._git.parent(commit) or ""
        lines = self.lines_at(commit, {path}).get(path, ())
        old_files = self.lines_at(parent, {path})
        old_path = path
        if parent and not old_files:
            changed = self._git.changed(parent, commit)
            deleted = changed - self.lines_at(commit, changed).keys()
            old_files = self.lines_at(parent, deleted)
            old_path = renames(old_files, {path: lines}).get(path, path)
        earlier = _Earlier(parent, old_path, places=carried(old_files.get(old_path, ()), lines))
        self._earlier[commit, path] = earlier
        return earlier


def _origins(porcelain: str) -> dict[int, Origin]:
    """Reads what `git blame --line-porcelain` printed. The keys are places in the file that was asked about."""
    origins = {}
    header = None
    for line in porcelain.split("\n"):
        header = _HEADER.fullmatch(line) or header
        if header and line.startswith("filename "):
            commit, line_then, line_now = header.groups()
            path = _unquoted(line.removeprefix("filename "))
            origins[int(line_now) - 1] = Origin(commit, path, int(line_then))
    return origins


def _unquoted(path: str) -> str:
    """A path as it is on disk. Git prints an unusual one as a string of C, with octal escapes for its bytes."""
    if not path.startswith('"'):
        return path
    return os.fsdecode(os.fsencode(path[1:-1]).decode("unicode_escape").encode("latin-1"))
