"""Answers `hookspan blame` and `hookspan attribution`, and writes the git notes that share those answers.

A line's writer comes from this machine's ledger, or else from a git note. A line with neither counts as a person's, so
a report also says where there is no record at all.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from . import snapshot
from .authors import Authors
from .git import Git, checkout_of, git_path
from .ledger import Ledger, OpenLedger, Writer
from .likeness import renames
from .lines import LARGEST, Lines, fingerprints, split
from .notes import fits_a_note
from .origins import History, Origin
from .reflow import carried
from .repository import checkouts_of

_TRUNKS = ("origin/HEAD", "origin/main", "origin/master", "main", "master", "trunk", "develop")
_WRITER_FIELDS = ("agent", "session_id", "model", "tool_call_id", "trace_id")
_HOW_TO_FETCH = "If the authors were shared, run: git fetch origin refs/notes/ai:refs/notes/ai"


@contextmanager
def reports_on(ledger: Ledger, path: Path) -> Iterator[Reports]:
    """Opens the reports on the checkout that holds `path`. It raises ValueError if there is none."""
    root = checkout_of(str(path))
    if root is None:
        raise ValueError(f"{path} is not in a git checkout, and lines are tracked only there.")
    with ledger.reading() as records:
        yield Reports(Git(root), records)


class Reports:
    """The reports on one checkout. After a report, `has_record` is whether anything was known of its authors."""

    def __init__(self, git: Git, records: OpenLedger) -> None:
        self.has_record = False
        self._git = git
        self._records = records
        self._checkouts = checkouts_of(git, records)
        self._history = History(git)
        self._head = git.commit("HEAD")
        self._gaps: list[str] = []

    @property
    def gaps(self) -> list[str]:
        """Sentences for the user on what the reports so far could not know or do."""
        return self._history.notes.problems + self._gaps

    def blame(self, file: Path) -> list[dict[str, Any]]:
        """A row for each line of a file in the working tree, with its author, its commit and its text."""
        data, lines = _read_tracked(file)
        path = git_path(os.path.realpath(file), self._git.root)
        origins = self._origins(None, path, lines, range(len(lines)))
        commits = {place: origin.commit for place, origin in origins.items()}
        authors = self._authors(None)
        writers = self._writers(authors, path, lines, origins)
        self._note_gaps_in_file(commits, writers, is_in_ledger=authors.has_found)
        self._note_if_shallow()
        return [
            {
                "line": place + 1,
                **_about(writer),
                "commit": commits.get(place),
                "recorded": self.has_record,
                "text": text.decode("utf-8-sig", "replace"),
            }
            for place, (writer, text) in enumerate(zip(writers, split(data), strict=False))
        ]

    def attribution(self, span: str | None) -> list[dict[str, Any]]:
        """A row for each file to which a range adds lines, with how many are an agent's and how many a person's.

        `span` is a range such as `main..topic`. One revision, or none, means up to the working tree.
        """
        base, tip = _ends(self._git, span, self._head)
        old, new = self._changed_files(base, tip)
        gone = {path: old[path] for path in old.keys() - new}
        come = {path: new[path] for path in sorted(new.keys() - old)}
        former_names = renames(gone, come)

        authors = self._authors(tip)
        rows = []
        for path, lines in sorted(new.items()):
            old_path = former_names.get(path, path)
            kept = carried(old.get(old_path, ()), lines)
            added = [place for place in range(len(lines)) if place not in kept]
            if not added:
                continue
            origins = {}
            if self._history.notes:  # A line's commit is only of use for finding its note.
                origins = self._origins(tip, path, lines, added)
            writers = self._writers(authors, path, lines, origins)
            rows.append(_counts(path, [writers[place] for place in added]))

        commits = self._commits(base, tip or self._head, "--no-merges")
        self._note_gaps_in_range(commits, is_in_ledger=authors.has_found, adds_lines=bool(rows))
        self._note_if_shallow()
        return rows

    def write_notes(self, span: str | None) -> int:
        """Gives each commit of a range that has an agent's lines a note. Returns how many are new or have changed."""
        base, tip = _ends(self._git, span, self._head)
        written = 0
        commits = self._commits(base, tip or self._head)
        self._history.notes.read(commits)
        for commit in commits:
            if self._history.notes.is_anothers(commit):
                self._gaps.append(f"Commit {commit[:12]} has another tool's note, which was left as it is.")
            elif files := self._added_by_agents(commit):
                written += self._history.notes.write(commit, files)
        return written

    def _changed_files(self, base: str | None, tip: str | None) -> tuple[dict[str, Lines], dict[str, Lines]]:
        """The files that differ between `base` and `tip`, as each of the two has them. No `tip` is the working tree."""
        git = self._git
        paths = set()
        if last_commit := tip or self._head:
            paths = git.changed(base, last_commit)
        if tip:
            return self._history.lines_at(base, paths), self._history.lines_at(tip, paths)
        paths |= git.status().dirty
        return self._history.lines_at(base, paths), _in_working_tree(git, paths)

    def _note_gaps_in_file(self, commits: dict[int, str], writers: list[Writer | None], *, is_in_ledger: bool) -> None:
        """Sets `has_record` and adds to `gaps` for one file. `commits` has each committed line's, by its place."""
        notes = self._history.notes
        self.has_record = bool(self._checkouts) or any(writers) or any(map(notes.of, commits.values()))
        if not self.has_record:
            what = "this repository"
            if notes:
                what = "this file"
            self._gaps.append(f"There is no record for {what}, so its authors are not known. {_HOW_TO_FETCH}")
        elif not is_in_ledger:
            unexplained = {commit for place, commit in commits.items() if writers[place] is None}
            if self._by_others(self._without_note(unexplained)):
                self._gaps.append(
                    f"There is no record for other people's commits. Those count as human. {_HOW_TO_FETCH}"
                )

    def _note_gaps_in_range(self, commits: list[str], *, is_in_ledger: bool, adds_lines: bool) -> None:
        """Sets `has_record` and adds to `gaps` for a range. `is_in_ledger` is whether any of its files is."""
        unknown = self._without_note(commits)
        self.has_record = is_in_ledger or len(unknown) < len(commits)
        if not adds_lines:
            return
        if is_in_ledger:
            unknown = self._unknown_to_ledger(unknown)
        if not self.has_record:
            self._gaps.append(f"There is no record for this range, so its lines only count as human. {_HOW_TO_FETCH}")
        elif unknown:
            self._gaps.append(
                f"There is no record for {len(unknown)} of its {len(commits)} commits. Those count as human."
            )

    def _added_by_agents(self, commit: str) -> dict[str, dict[int, Writer]]:
        """What a commit's note should say: for each file, the agents that surely wrote its new lines, by number."""
        authors = self._authors(commit)
        files = {}
        for path, lines in self._history.lines_at(commit, self._changed_by(commit)).items():
            if not lines:
                continue
            origins = self._history.added_by(commit, path)
            writers = self._writers(authors, path, lines, origins)
            by_number = {place + 1: writer for place in origins if (writer := writers[place]) and not writer.unsure}
            if by_number and not fits_a_note(path):
                self._gaps.append(f"A note cannot hold the name {path!r}, so that file's authors were not written.")
            elif by_number:
                files[path] = by_number
        return files

    def _authors(self, commit: str | None) -> Authors:
        """What the ledger says of the files of `commit` or, with None, of the working tree."""

        def content(path: str) -> Lines | None:
            if commit is None:
                return snapshot.read(self._git.root, path)
            return self._history.lines_at(commit, {path}).get(path)

        return Authors(self._records, root=self._git.root, checkouts=self._checkouts, content=content)

    def _origins(self, commit: str | None, path: str, lines: Lines, places: Iterable[int]) -> dict[int, Origin]:
        """Where the lines at `places` come from, in `commit` or else in the working tree.

        A line that is not committed has no origin. One that has only been formatted since its commit does.
        """
        at = commit or self._head
        if at is None:
            return {}
        committed_at = carried(self._history.lines_at(at, {path}).get(path, ()), lines)
        wanted = {place: committed_at[place] for place in places if place in committed_at}
        origins = self._history.origins(at, path, set(wanted.values()))
        return {place: origins[there] for place, there in wanted.items() if there in origins}

    def _writers(self, authors: Authors, path: str, lines: Lines, origins: Mapping[int, Origin]) -> list[Writer | None]:
        """Each line's writer by the ledger or else, if the line is in `origins`, by the notes."""
        numbers = authors.of(path, lines)
        known = {number: self._records.writer(number) for number in set(numbers)}
        writers = [known[number] for number in numbers]
        unknown = {place: origin for place, origin in origins.items() if writers[place] is None}
        for place, writer in self._history.writers(unknown).items():
            writers[place] = writer
        return writers

    def _commits(self, base: str | None, tip: str | None, *options: str) -> list[str]:
        """The commits that `tip` has and `base` lacks, the oldest first."""
        if tip is None:
            return []
        ends = [tip]
        if base:
            ends.append(f"^{base}")
        return self._git.run("rev-list", *options, "--reverse", *ends, "--").decode().split()

    def _without_note(self, commits: Collection[str]) -> list[str]:
        self._history.notes.read(commits)
        return [commit for commit in commits if self._history.notes.of(commit) is None]

    def _by_others(self, commits: list[str]) -> list[str]:
        """Those of `commits` that have another author than this user. This machine's ledger cannot speak for them."""
        own = self._git.run("config", "user.email", check=False).strip().lower()
        if not (own and commits):
            return []
        listed = self._git.run("log", "--no-walk", "--stdin", "--format=%H %ae", input="\n".join(commits).encode())
        pairs = (line.partition(b" ") for line in listed.lower().splitlines())
        return [commit.decode() for commit, _, email in pairs if email != own]

    def _unknown_to_ledger(self, commits: list[str]) -> list[str]:
        """Those of `commits` that are other people's, and touch no file that the ledger has.

        One that touches such a file may be this user's after all: a host that squashes one's work may re-address it.
        """
        recorded = set(self._records.paths(self._checkouts))
        return [commit for commit in self._by_others(commits) if recorded.isdisjoint(self._changed_by(commit))]

    def _changed_by(self, commit: str) -> set[str]:
        return self._git.changed(self._git.parent(commit), commit)

    def _note_if_shallow(self) -> None:
        if self._history.notes and self._git.run("rev-parse", "--is-shallow-repository").startswith(b"true"):
            self._gaps.append(
                "This clone is shallow, so older commits' notes cannot be used. Run: git fetch --unshallow"
            )


def _read_tracked(file: Path) -> tuple[bytes, Lines]:
    """A file's content and its fingerprints. It raises ValueError for a file whose lines are not tracked."""
    if file.stat().st_size <= LARGEST:
        data = file.read_bytes()
        lines = fingerprints(data)
        if lines is not None:
            return data, lines
    raise ValueError(f"{file} is binary or larger than {LARGEST // 10**6} MB, so its lines are not tracked.")


def _about(writer: Writer | None) -> dict[str, Any]:
    """What a row of `blame` says of a line's author."""
    human = {"author": "human", **dict.fromkeys(_WRITER_FIELDS), "shared": False, "unsure": False}
    if writer is None:
        return human
    ids = {name: getattr(writer, name) or None for name in _WRITER_FIELDS}  # A forgotten call's ids are empty.
    if writer.unsure:  # A line that the agent may not have written counts as a person's.
        return {**human, "unsure": True, "maybe": ids}
    return {"author": "ai", **ids, "shared": writer.shared, "unsure": False}


def _counts(path: str, writers: list[Writer | None]) -> dict[str, Any]:
    """A row of `attribution`, from the writers of a file's added lines. The unsure lines are among the human ones."""
    agents = [writer for writer in writers if writer]
    unsure = sum(writer.unsure for writer in agents)
    by_ai = len(agents) - unsure
    row = {"file": path, "ai": by_ai, "human": len(writers) - by_ai}
    if unsure:
        row["unsure"] = unsure
    return row


def _ends(git: Git, span: str | None, head: str | None) -> tuple[str | None, str | None]:
    """The base and the tip of a range. The tip is None if it goes up to the working tree.

    As in a pull request, the base is where the two ends parted. With no `span`, the other end is the main branch.
    """
    tip = None
    if span is None:
        start = git.commit(*_TRUNKS) or head
    else:
        left, dots, right = span.replace("...", "..").partition("..")
        start = _commit(git, left or "HEAD")
        if dots:
            tip = _commit(git, right or "HEAD")

    end = tip or head
    if start is None or end is None:
        return start, tip
    parted_at = git.run("merge-base", start, end, check=False).decode().strip()
    return parted_at or start, tip  # Unrelated histories never parted.


def _commit(git: Git, name: str) -> str:
    """The id of the commit that a user named. Git would take a name with a line break for two."""
    if "\n" not in name and (commit := git.commit(name)):
        return commit
    raise ValueError(f"{name!r} is not a commit in {git.root}.")


def _in_working_tree(git: Git, paths: set[str]) -> dict[str, Lines]:
    return {path: snapshot.read(git.root, path) or () for path in paths if snapshot.stamp_of(git.root, path)}
