"""What `blame` and `attribution` say. A line's writer comes from this machine's ledger, or else from a git note."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from . import snapshot
from .authors import Authors
from .git import Git, checkout_of, git_path
from .history import History, Origin
from .ledger import Ledger, OpenLedger, Writer
from .lines import LARGEST, Lines, fingerprints, renames, split
from .notes import fits_a_note
from .reflow import carried
from .repository import checkouts_of

_TRUNKS = ("origin/HEAD", "origin/main", "origin/master", "main", "master", "trunk", "develop")
_HOW_TO_FETCH = "If the authors were shared, run: git fetch origin refs/notes/ai:refs/notes/ai"


@contextmanager
def reports_on(ledger: Ledger, path: Path) -> Iterator[Reports]:
    root = checkout_of(str(path))
    if root is None:
        raise ValueError(f"{path} is not in a git checkout, and lines are tracked only there.")
    with ledger.reading() as records:
        yield Reports(Git(root), records)


class Reports:
    """`gaps` says, after a report, what is not known. `has_record` is whether anything was."""

    def __init__(self, git: Git, records: OpenLedger) -> None:
        self.has_record = False
        self._git = git
        self._records = records
        self._checkouts = checkouts_of(git, records)
        self._history = History(git)
        self._head = next(iter(git.commits(["HEAD"])), None)
        self._gaps: list[str] = []

    @property
    def gaps(self) -> list[str]:
        return self._history.notes.problems + self._gaps

    def blame(self, file: Path) -> list[dict[str, Any]]:
        data = file.read_bytes() if file.stat().st_size <= LARGEST else b"\0"
        if (lines := fingerprints(data)) is None:
            raise ValueError(f"{file} is binary or larger than {LARGEST // 10**6} MB, so its lines are not tracked.")
        path = git_path(os.path.realpath(file), self._git.root)
        origin_at = self._origins(None, path, lines, range(len(lines)))
        origins = [origin_at.get(place) for place in range(len(lines))]
        authors = self._authors(None)
        writers = self._writers(authors, path, lines, origin_at)
        notes = self._history.notes
        self.has_record = (
            bool(self._checkouts) or any(writers) or any(notes.of(each.commit) for each in origins if each)
        )
        if not self.has_record:
            what = "this file" if notes else "this repository"
            self._gaps.append(f"There is no record for {what}, so its authors are not known. {_HOW_TO_FETCH}")
        elif not authors.has_found:
            commits = {origin.commit for origin, writer in zip(origins, writers, strict=False) if origin and not writer}
            if self._by_others(self._without_note(commits)):
                self._gaps.append(
                    f"There is no record for other people's commits. Those count as human. {_HOW_TO_FETCH}"
                )
        self._mind_shallow()
        texts = [text.decode("utf-8-sig", "replace") for text in split(data)]
        return [
            {
                "line": number,
                **_about(writer),
                "commit": origin and origin.commit,
                "recorded": self.has_record,
                "text": text,
            }
            for number, (writer, origin, text) in enumerate(zip(writers, origins, texts, strict=False), 1)
        ]

    def attribution(self, span: str | None) -> list[dict[str, Any]]:
        """The lines that a range adds to each file. One revision, or none, means up to the working tree."""
        git = self._git
        base, tip = _ends(git, span, self._head)
        committed = tip or self._head
        paths = (git.changed(base, committed) if committed else set()) | (set() if tip else git.status().dirty)
        old = self._history.lines_at(base, paths)
        new = self._history.lines_at(tip, paths) if tip else _in_working_tree(git, paths)
        renamed = renames({p: old[p] for p in old.keys() - new}, {p: new[p] for p in sorted(new.keys() - old)})
        authors = self._authors(tip)
        rows = []
        for path, lines in sorted(new.items()):
            kept = carried(old.get(renamed.get(path, path), ()), lines)
            if len(kept) == len(lines):
                continue
            new_places = [place for place in range(len(lines)) if place not in kept]
            origins = {}
            if self._history.notes:
                origins = self._origins(tip, path, lines, new_places)
            writers = self._writers(authors, path, lines, origins)
            added = [writers[place] for place in new_places]
            unsure = sum(writer.unsure for writer in added if writer)
            by_ai = len(added) - added.count(None) - unsure
            rows.append(
                {"file": path, "ai": by_ai, "human": len(added) - by_ai, **({"unsure": unsure} if unsure else {})}
            )
        commits = self._commits(base, committed, "--no-merges")
        without_note = self._without_note(commits)
        self.has_record = authors.has_found or len(without_note) < len(commits)
        unknown = self._unknown_to_ledger(without_note) if authors.has_found else without_note
        if rows and not self.has_record:
            self._gaps.append(f"There is no record for this range, so its lines only count as human. {_HOW_TO_FETCH}")
        elif rows and unknown:
            self._gaps.append(
                f"There is no record for {len(unknown)} of its {len(commits)} commits. Those count as human."
            )
        self._mind_shallow()
        return rows

    def write_notes(self, span: str | None) -> int:
        """Returns how many commits' notes are new or have changed. One with no agent's line gets none."""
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

    def _added_by_agents(self, commit: str) -> dict[str, dict[int, Writer]]:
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
        """For the tree of `commit`, or the working tree."""

        def at_commit(path: str) -> Lines | None:
            return self._history.lines_at(commit, {path}).get(path)

        content = at_commit if commit else partial(snapshot.read, self._git.root)
        return Authors(self._records, self._git.root, self._checkouts, content)

    def _origins(self, commit: str | None, path: str, lines: Lines, places: Iterable[int]) -> dict[int, Origin]:
        """For those of the lines at `places` that are committed. One that has only been formatted since is."""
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
        ends = [tip, *([f"^{base}"] if base else [])] if tip else []
        return self._git.run("rev-list", *options, "--reverse", *ends, "--").decode().split() if ends else []

    def _without_note(self, commits: Collection[str]) -> list[str]:
        self._history.notes.read(commits)
        return [commit for commit in commits if self._history.notes.of(commit) is None]

    def _by_others(self, commits: list[str]) -> list[str]:
        """This machine's ledger cannot speak for a commit that was made on another."""
        own = self._git.run("config", "user.email", check=False).strip().lower()
        if not (own and commits):
            return []
        listed = self._git.run("log", "--no-walk", "--stdin", "--format=%H %ae", input="\n".join(commits).encode())
        pairs = (line.partition(b" ") for line in listed.lower().splitlines())
        return [commit.decode() for commit, _, email in pairs if email != own]

    def _unknown_to_ledger(self, commits: list[str]) -> list[str]:
        """Other people's, less those that touch a recorded file: a host that squashes one's work may re-address it."""
        recorded = set(self._records.paths(self._checkouts))
        return [commit for commit in self._by_others(commits) if recorded.isdisjoint(self._changed_by(commit))]

    def _changed_by(self, commit: str) -> set[str]:
        return self._git.changed(self._git.parent(commit), commit)

    def _mind_shallow(self) -> None:
        if self._history.notes and self._git.run("rev-parse", "--is-shallow-repository").startswith(b"true"):
            self._gaps.append(
                "This clone is shallow, so older commits' notes cannot be used. Run: git fetch --unshallow"
            )


def _about(writer: Writer | None) -> dict[str, Any]:
    """A line that the agent may not have written counts as a person's, and has the call under `maybe`."""
    names = "agent", "session_id", "model", "tool_call_id", "trace_id"
    ids = {name: getattr(writer, name, None) or None for name in names}
    if writer and writer.unsure:
        return {"author": "human", **dict.fromkeys(names), "shared": False, "unsure": True, "maybe": ids}
    return {"author": "ai" if writer else "human", **ids, "shared": bool(writer and writer.shared), "unsure": False}


def _ends(git: Git, span: str | None, head: str | None) -> tuple[str | None, str | None]:
    """As in a pull request, a range starts where its two ends parted."""
    if span is None:
        start, tip = next(iter(git.commits(_TRUNKS)), head), None
    else:
        left, dots, right = span.replace("...", "..").partition("..")
        start, tip = _commit(git, left or "HEAD"), _commit(git, right or "HEAD") if dots else None
    if start is None or (end := tip or head) is None:
        return start, tip
    return git.run("merge-base", start, end, check=False).decode().strip() or start, tip


def _commit(git: Git, name: str) -> str:
    if "\n" in name or not (found := git.commits([name])):
        raise ValueError(f"{name!r} is not a commit in {git.root}.")
    return found[0]


def _in_working_tree(git: Git, paths: set[str]) -> dict[str, Lines]:
    return {path: snapshot.read(git.root, path) or () for path in paths if snapshot.stamp_of(git.root, path)}
