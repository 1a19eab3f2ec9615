"""Works out what a tool call did to a checkout's files, from a snapshot before it and one after.

Not every new line was *written* by the call. A `git merge`, `checkout` or `stash pop` *brings* lines that someone else
wrote, and those must keep their authors. So `between` takes four steps:

1. Ask git what the call did with it: where HEAD went, and what it committed, stashed or merged.
2. Find the files that changed while the call ran.
3. Read the versions of each: before, after, and in every commit that is involved.
4. Compare them, and set the lines that were brought apart from those that were written.

Lines are compared as tallies, which count how often each line occurs, whatever its place and white space. Of two
tallies, `a - b` is what only `a` has, `a & b` what both have, and `a | b` the larger count of each line. A *stamp*
stands for one state of a file on disk: see `snapshot.stamp_of`. A file is *dirty* if it differs from HEAD, and a call's
*sources* are the commits that it may have taken lines from.

Only time tells a call's change from a person's. What changed while the call ran is taken for the call's, even if a
person saved it just then. The one exception is a file that changed long before a command ended, and that the command
shows no sign of writing (`reach.is_target`). That edit is *unsure*, and its lines are not counted as the agent's.

This module sees one call, and names no authors. `entry` names them, from each `Edit`. `watch` deals with calls that
overlap in time.
"""

from __future__ import annotations

import itertools
import os
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from .._json import SECOND
from .git import Git, Step
from .ledger import Ledger
from .lines import LARGEST, Lines, fingerprints, tally
from .reach import is_target
from .snapshot import Snapshot, remember, stamp_of

# What an unfinished merge, cherry-pick, rebase or revert takes its lines from.
_IN_PROGRESS = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REBASE_HEAD", "REVERT_HEAD^")
_CONFLICT_MARKER = re.compile(rb"(?m)^(?:<{7}|={7}|>{7}|\|{7}).*\n")
# How far a file's times may lag behind the clock, on a file system that keeps whole seconds and on any other.
_COARSE_CLOCK = 2 * SECOND
_FINE_CLOCK = SECOND // 20
_NEVER = 1 << 63
# A change this close to a command's end is taken for the command's. To raise it gives the agent more of people's saves.
_SURELY_THE_CALLS = SECOND


@dataclass
class Edit:
    """One change that a call made to a file. A binary or very large file has no lines."""

    path: str
    before: Lines
    after: Lines
    is_new: bool = False
    is_gone: bool = False
    # Lines that the call cannot claim: git brought them, they were moved here with the file, or they may be old.
    # Some may not be in `after` at all.
    brought: Counter[int] = field(default_factory=Counter)
    is_unsure: bool = False  # A person may have saved the file while the command ran.

    @property
    def added(self) -> Counter[int]:
        return tally(self.after) - tally(self.before)

    @property
    def written(self) -> Counter[int]:
        """The added lines that are the call's own."""
        return self.added - self.brought


@dataclass(frozen=True)
class Window:
    """The times that decide whether a change to a file was the call's doing, in nanoseconds."""

    began: int  # When the first snapshot was taken.
    since: int  # When the call started to run, which is later if it waited for a permission.
    until: int | None  # When it ended, if that is known.
    looked_at: int  # When the second snapshot was begun.

    def saw_change(self, stamp: str | None) -> bool:
        """Whether the file changed while the call ran. One that is gone shows no time, and is taken to have."""
        if stamp is None:
            return True
        return self.since - _COARSE_CLOCK <= _changed_at(stamp) <= (self.until or _NEVER)

    def went_on_long_after(self, stamp: str | None) -> bool:
        """Whether the call went on for long after this change, as it would if the change were not its own."""
        if stamp is None:
            return False
        ended = min(self.until or _NEVER, self.looked_at)
        return ended - _changed_at(stamp) > _SURELY_THE_CALLS

    def saw_written(self, stamp: str) -> bool:
        """Whether the file's content dates from the call. A file that was only moved keeps its older time."""
        modified = _modified_at(stamp)
        if modified % SECOND == 0:  # This file system keeps no fractions of a second.
            return modified >= self.began - _COARSE_CLOCK
        return modified >= self.began - _FINE_CLOCK


@dataclass
class _GitActivity:
    """What the call did with git."""

    steps: list[Step] = field(default_factory=list)  # Each move of HEAD, by a commit or otherwise.
    stashed: list[Step] = field(default_factory=list)  # The stashes that it made.
    sources: list[str] = field(default_factory=list)  # Commits that it may have taken lines from, as in a merge.

    @property
    def made(self) -> list[Step]:
        """The commits and stashes that it made. What they add is the call's own work."""
        return [step for step in self.steps if step.is_commit] + self.stashed

    @property
    def visited(self) -> list[str]:
        """The commits that it moved HEAD to without making them, as by a checkout, a reset or a pull."""
        return [step.new for step in self.steps if not step.is_commit]


@dataclass
class _File:
    """All the versions of one file that matter. A version is None if it is absent, binary, huge or unread."""

    path: str
    stamp: str | None  # None if the file is gone.
    existed: bool
    old: Lines | None
    new: Lines | None
    has_new_stamp: bool
    committed: dict[str, Lines | None]  # By commit, for those that have the file.
    in_sources: list[Lines | None]  # Its versions in the call's sources, and in the index.

    @property
    def exists(self) -> bool:
        return self.stamp is not None

    @property
    def has_changed(self) -> bool:
        if self.existed != self.exists or self.old != self.new:
            return True
        # There are no lines to compare in a binary or huge file, so its stamp decides.
        return self.exists and self.new is None and self.has_new_stamp

    def lines_in(self, commit: str | None) -> Lines:
        if commit is None:
            return ()
        return self.committed.get(commit) or ()


def between(git: Git, ledger: Ledger, before: Snapshot, after: Snapshot, window: Window) -> list[Edit]:
    """The edits that a call made between two snapshots of a checkout, in the order of their paths.

    A path has several if the call also committed or stashed lines that the working tree no longer has.
    """
    is_command = not before.is_for_file_tool
    activity = _GitActivity()
    if is_command:  # A file tool runs no git.
        activity = _git_activity(git, before, after)

    stamps = _touched_files(git, before, after, activity, window)
    if not stamps:
        return []

    edits: list[Edit] = []
    for file in _read_versions(git, ledger, before, stamps, activity):
        from_sources = _brought_from_sources(file)
        edits += _left_behind(file, activity, from_sources)

        brought = from_sources
        if file.path in after.unmerged:
            brought = brought + _conflict_markers(git.root, file.path)
        edit = _working_tree_edit(file, activity, window, brought)
        if edit is None:
            continue
        if is_command and window.went_on_long_after(file.stamp):
            # A person may have saved the file, unless the command shows a sign of writing it.
            edit.is_unsure = not is_target(file.path, before.targets)
        edits.append(edit)
    return edits


def _git_activity(git: Git, before: Snapshot, after: Snapshot) -> _GitActivity:
    stashes = []
    if before.stashes or before.sources:  # Only then did the first snapshot list them.
        stashes = git.stashes()

    # A stash is a commit. Its first parent is the HEAD that it was made on, and its third has the untracked files.
    # One that is gone was popped. A command that mentions stashes has them all as sources, since it may apply any.
    usable = [stash for stash in before.stashes if stash not in stashes or stash in before.sources]
    untracked_of_usable = [f"{stash}^3" for stash in usable]
    others = git.commits([*_IN_PROGRESS, *before.fetched, *untracked_of_usable])
    activity = _GitActivity(
        steps=git.steps(before.head, after.head, before.moves),
        sources=[*before.sources, *usable, *others],
    )

    for stash in stashes:
        if stash in before.stashes:
            continue
        base, *untracked = git.commits([f"{stash}^", f"{stash}^3"])
        activity.stashed.append(Step(old=base, new=stash, is_commit=True))
        activity.stashed += [Step(old=None, new=commit, is_commit=True) for commit in untracked]
    return activity


def _touched_files(
    git: Git, before: Snapshot, after: Snapshot, activity: _GitActivity, window: Window
) -> dict[str, str | None]:
    """The files that the call may have changed, each with its present stamp."""
    paths = set()
    for path in {*before.dirty, *after.dirty}:
        if before.state_of(path) != after.state_of(path):
            paths.add(path)
    for path, stamp in before.held.items():  # Git may have been told to overlook a file tool's file.
        if stamp != stamp_of(git.root, path):
            paths.add(path)
    for step in activity.made:  # A file that was written and then committed is clean in both snapshots.
        paths |= git.changed(step.old, step.new)

    stamps = {path: after.dirty.get(path) or stamp_of(git.root, path) for path in paths}
    return {path: stamp for path, stamp in stamps.items() if window.saw_change(stamp)}


def _read_versions(
    git: Git, ledger: Ledger, before: Snapshot, stamps: dict[str, str | None], activity: _GitActivity
) -> Iterator[_File]:
    """The ledger has what was in the working tree, and git has the rest. Each is asked once for all the files."""
    remember(git.root, ledger, stamps)
    old_stamps = before.dirty | before.held
    wanted_stamps = [*stamps.values(), *map(old_stamps.get, stamps)]
    with ledger.reading() as records:
        by_stamp = records.contents([stamp for stamp in wanted_stamps if stamp])

    filtered = git.filtered(stamps.keys() - old_stamps)
    commits = _commits_involved(before, activity)
    in_git = _read_from_git(git, stamps.keys(), commits, before.staged)

    for path, stamp in sorted(stamps.items()):
        committed = {commit: in_git[commit, path] for commit in commits if (commit, path) in in_git}
        in_sources = [committed[commit] for commit in activity.sources if commit in committed]
        if path in before.staged:
            in_sources.append(in_git.get((before.staged[path], "")))

        if path in old_stamps:  # The first snapshot read it.
            existed = old_stamps[path] is not None
            old = _lines_of(old_stamps[path], by_stamp)
        elif path in filtered:  # It was clean, but HEAD has it in another form, as with LFS or git-crypt.
            existed = before.head in committed
            old = None
        else:  # It was clean, and so the same as in HEAD.
            existed = before.head in committed
            old = _lines_of(before.head, committed)

        yield _File(
            path=path,
            stamp=stamp,
            existed=existed,
            old=old,
            new=_lines_of(stamp, by_stamp),
            has_new_stamp=stamp != old_stamps.get(path),
            committed=committed,
            in_sources=in_sources,
        )


def _read_from_git(
    git: Git, paths: Collection[str], commits: list[str], staged: dict[str, str]
) -> dict[tuple[str, str], Lines | None]:
    """Each file as each commit has it, under `(commit, path)`, and as it was staged, under `(blob, "")`."""
    wanted = list(itertools.product(commits, paths))
    wanted += [(blob, "") for path, blob in staged.items() if path in paths]
    return git.files(wanted)


def _lines_of(key: str | None, versions: dict[str, Lines | None]) -> Lines | None:
    """A version by its stamp or its commit. A file that is gone has no stamp, and a new repository no commit."""
    if key is None:
        return None
    return versions.get(key)


def _commits_involved(before: Snapshot, activity: _GitActivity) -> list[str]:
    commits = {before.head, *activity.sources}
    for step in activity.steps + activity.stashed:
        commits |= {step.old, step.new}
    return [commit for commit in commits if commit]


def _brought_from_sources(file: _File) -> Counter[int]:
    """The lines that a source has and the file lacked. If they are there now, they are taken to be git's doing."""
    brought: Counter[int] = Counter()
    for lines in file.in_sources:
        brought |= tally(lines) - tally(file.old)
    return brought


def _left_behind(file: _File, activity: _GitActivity, from_sources: Counter[int]) -> Iterator[Edit]:
    """An edit for each commit or stash into which the call wrote lines that the working tree no longer has."""
    for step in activity.made:
        base = file.lines_in(step.old)
        uncommitted = tally(file.old) - tally(base)  # They were there before the call, which only committed them.
        edit = Edit(file.path, before=base, after=file.lines_in(step.new), brought=from_sources + uncommitted)
        if edit.written - tally(file.new):
            yield edit


def _working_tree_edit(file: _File, activity: _GitActivity, window: Window, brought: Counter[int]) -> Edit | None:
    """How the file differs from what it was. None if it does not, or if the whole difference is git's doing."""
    if not file.has_changed:
        return None
    edit = Edit(
        file.path,
        before=file.old or (),
        after=file.new or (),
        is_new=not file.existed,
        is_gone=not file.exists,
        brought=brought | _brought_by_visits(file, activity),
    )
    if _is_gits_doing(file, activity, edit):
        return None

    is_old_unknown = file.existed and file.old is None
    was_moved_here = file.stamp is not None and not file.existed and not window.saw_written(file.stamp)
    if is_old_unknown or was_moved_here:
        edit.brought = tally(file.new)  # No line is known to be the call's.
    return edit


def _brought_by_visits(file: _File, activity: _GitActivity) -> Counter[int]:
    """The lines that came with a move of HEAD. Those that the call itself committed stay its own wherever it goes."""
    own = _committed_by_call(file, activity)
    brought: Counter[int] = Counter()
    for commit in activity.visited:
        brought |= tally(file.lines_in(commit)) - tally(file.old) - own
    return brought


def _committed_by_call(file: _File, activity: _GitActivity) -> Counter[int]:
    lines: Counter[int] = Counter()
    for step in activity.made:
        lines += tally(file.lines_in(step.new)) - tally(file.lines_in(step.old))
    return lines


def _is_gits_doing(file: _File, activity: _GitActivity, edit: Edit) -> bool:
    """Whether git's own commands explain all of `edit`, so that the call wrote and deleted nothing."""
    if not file.exists:
        visited_commit_without_it = any(commit not in file.committed for commit in activity.visited)
        was_stashed = any(step.new in file.committed for step in activity.stashed)
        return visited_commit_without_it or was_stashed

    if file.new in file.in_sources:
        return True

    visited_versions = [file.committed[commit] for commit in activity.visited if commit in file.committed]
    has_own_lines = _committed_by_call(file, activity) & tally(file.new)
    if file.new in visited_versions and not has_own_lines:
        return True

    return bool(edit.added) and not edit.written


def _conflict_markers(root: str, path: str) -> Counter[int]:
    """The marker lines that git wrote into a file which it could not merge."""
    try:
        with open(os.path.join(root, path), "rb") as file:
            markers = _CONFLICT_MARKER.findall(file.read(LARGEST))
    except OSError:
        return Counter()
    return tally(fingerprints(b"".join(markers)))


def _changed_at(stamp: str) -> int:
    """When the file last changed in any way, also by a rename."""
    return int(stamp.split()[0])


def _modified_at(stamp: str) -> int:
    """When its content was last written."""
    return int(stamp.split()[1])
