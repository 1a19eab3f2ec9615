"""What differs between two snapshots, and which of those lines the call merely brought in."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from .._json import SECOND
from .git import Git, Step
from .ledger import Ledger
from .lines import LARGEST, Lines, fingerprints, tally
from .reach import is_named
from .snapshot import Snapshot, remember, stamp_of

_IN_PROGRESS = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REBASE_HEAD", "REVERT_HEAD^")
_CONFLICT_MARKER = re.compile(rb"(?m)^(?:<{7}|={7}|>{7}|\|{7}).*\n")


@dataclass
class Edit:
    """A binary or very large file has no lines. `brought` counts, by identity, those that the call did not write."""

    path: str
    before: Lines
    after: Lines
    is_new: bool = False
    is_gone: bool = False
    brought: Counter[int] = field(default_factory=Counter)
    is_unsure: bool = False  # A person may have saved the file while the command ran.

    @property
    def written(self) -> Counter[int]:
        return tally(self.after) - tally(self.before) - self.brought


@dataclass(frozen=True)
class Window:
    """When the first snapshot was taken, and when the call ran. What changed at another time is not its doing."""

    began: int
    since: int
    until: int | None
    looked_at: int  # When the second snapshot was begun.

    def holds(self, stamp: str | None) -> bool:
        return stamp is None or self.since - 2 * SECOND <= int(stamp.split()[0]) <= (self.until or 1 << 63)

    def is_long_after(self, stamp: str | None) -> bool:
        """Whether the call went on for long after this change, as it would if the change were not its own."""
        ended = min(self.until or 1 << 63, self.looked_at)
        return stamp is not None and ended - int(stamp.split()[0]) > SECOND

    def saw_written(self, stamp: str) -> bool:
        modified = int(stamp.split()[1])
        return modified >= self.began - (SECOND // 20 if modified % SECOND else 2 * SECOND)  # Clocks are rough.


@dataclass
class _History:
    """Where HEAD went during a call, the commits that it made aside (stashes too), and those it could draw on."""

    steps: list[Step] = field(default_factory=list)
    stashed: list[Step] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)

    @property
    def made(self) -> list[Step]:
        return [step for step in self.steps if step.is_commit] + self.stashed

    @property
    def moves(self) -> list[str]:
        return [step.new for step in self.steps if not step.is_commit]


def between(git: Git, ledger: Ledger, before: Snapshot, after: Snapshot, window: Window) -> list[Edit]:
    """A path has several edits if the call also committed or stashed lines that it then left."""
    history = _History() if before.scope else _history(git, before, after)
    paths = {path for path in {*before.dirty, *after.dirty} if before.state_of(path) != after.state_of(path)}
    paths |= {path for path, stamp in before.held.items() if stamp != stamp_of(git.root, path)}
    paths = paths.union(*(git.changed(step.old, step.new) for step in history.made))
    stamps = {path: after.dirty.get(path) or stamp_of(git.root, path) for path in paths}
    stamps = {path: stamp for path, stamp in stamps.items() if window.holds(stamp)}
    if not stamps:
        return []
    remember(git.root, ledger, stamps)
    seen = before.dirty | before.held
    with ledger.reading() as records:
        contents = records.contents([each for path in stamps for each in (stamps[path], seen.get(path)) if each])
    # A commit has such a file in another form than the working tree, as with LFS or git-crypt.
    filtered = git.filtered(stamps.keys() - seen)
    ends = (commit for step in history.steps + history.stashed for commit in (step.old, step.new))
    commits = [commit for commit in {before.head, *history.sources, *ends} if commit]
    wanted = [(commit, path) for commit in commits for path in stamps]
    stored = git.files([*wanted, *((blob, "") for path, blob in before.staged.items() if path in stamps)])
    edits: list[Edit] = []
    for path, stamp in sorted(stamps.items()):
        versions = {commit: stored[commit, path] for commit in commits if (commit, path) in stored}
        if path in seen:
            existed, old = seen[path] is not None, contents.get(seen[path] or "")
        else:
            existed, old = before.head in versions, None if path in filtered else versions.get(before.head or "")
        new = contents.get(stamp or "")
        edit = Edit(path, old or (), new or (), not existed, stamp is None)
        edit.is_unsure = not before.scope and window.is_long_after(stamp) and not is_named(path, before.targets)
        drawn_on = [versions[commit] for commit in history.sources if commit in versions]
        drawn_on += [stored.get((before.staged[path], ""))] if path in before.staged else []
        for lines in drawn_on:
            edit.brought |= tally(lines) - tally(old)
        edits += _left_behind(edit, versions, history)
        if path in after.unmerged:
            edit.brought += _markers(git.root, path)
        is_opaque = stamp is not None and new is None and stamp != seen.get(path)
        is_changed = existed != (stamp is not None) or old != new or is_opaque
        if is_changed and not _is_all_gits(edit, new, versions, drawn_on, history):
            # What it held before is not known, or it was only moved here.
            if (existed and old is None) or (stamp and not existed and not window.saw_written(stamp)):
                edit.brought = tally(new)
            edits.append(edit)
    return edits


def _history(git: Git, before: Snapshot, after: Snapshot) -> _History:
    stashes = git.stashes() if before.stashes or before.sources else []
    popped = [stash for stash in before.stashes if stash not in stashes or stash in before.sources]
    # A stash keeps untracked files in its third parent.
    drawn_on = git.commits([*_IN_PROGRESS, *before.fetched, *(f"{stash}^3" for stash in popped)])
    history = _History(git.steps(before.head, after.head, before.moves), [], [*before.sources, *popped, *drawn_on])
    for stash in stashes:
        if stash not in before.stashes:
            base, *untracked = git.commits([f"{stash}^", f"{stash}^3"])
            history.stashed += [Step(base, stash, True), *(Step(None, commit, True) for commit in untracked)]
    return history


def _left_behind(edit: Edit, versions: dict[str, Lines | None], history: _History) -> Iterator[Edit]:
    """The lines that the call wrote into a commit or a stash, and that the working tree no longer has."""
    for step in history.made:
        base = versions.get(step.old or "") or ()
        brought = edit.brought + (tally(edit.before) - tally(base))
        aside = Edit(edit.path, base, versions.get(step.new) or (), brought=brought)
        if aside.written - tally(edit.after):
            yield aside


def _is_all_gits(
    edit: Edit, new: Lines | None, versions: dict[str, Lines | None], drawn_on: list[Lines | None], history: _History
) -> bool:
    """Adds what HEAD's moves brought to `edit`. What the call itself committed stays its own, wherever it then goes."""
    committed: Counter[int] = Counter()
    for step in history.made:
        committed += tally(versions.get(step.new)) - tally(versions.get(step.old or ""))
    reached = [versions[commit] for commit in history.moves if commit in versions]
    for lines in reached:
        edit.brought |= tally(lines) - tally(edit.before) - committed
    if edit.is_gone:  # By a move to a commit that lacks it, or into a stash.
        return len(reached) < len(history.moves) or any(step.new in versions for step in history.stashed)
    if new in drawn_on or (new in reached and not committed & tally(new)):
        return True
    return bool(tally(edit.after) - tally(edit.before)) and not edit.written


def _markers(root: str, path: str) -> Counter[int]:
    try:
        with open(os.path.join(root, path), "rb") as file:
            return tally(fingerprints(b"".join(_CONFLICT_MARKER.findall(file.read(LARGEST)))))
    except OSError:
        return Counter()
