"""Asks git about a checkout, within a deadline.

The agent uses the same checkout meanwhile, so no command here may take a lock or refresh the index. Only
`GitNotes.write` changes the repository.
"""

from __future__ import annotations

import os
import subprocess
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from .lines import LARGEST, Lines, fingerprints

# These would point git at another repository than the one that is asked about.
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")
# A repo's own config could name any program as its file monitor.
_GIT = ("git", "--no-optional-locks", "--literal-pathspecs", "-c", "core.fsmonitor=false")
_NO_OBJECT = "0" * 40
_LONGEST_COMPLAINT = 200
# In `git status --porcelain=v2`, an entry's first letter is its kind: changed, unmerged or untracked.
_FIELDS_BEFORE_PATH = {"1": 8, "u": 10, "?": 1}
_STAGED_BLOB_FIELD = 7


class GitError(OSError):
    """Git is missing or has failed, or the deadline has passed."""


def checkout_of(path: str) -> str | None:
    """The top of the checkout or worktree that holds `path`, which need not exist."""
    folder = os.path.realpath(path)
    while not os.path.lexists(os.path.join(folder, ".git")):
        folder, name = os.path.split(folder)
        if not name or name == ".git":
            return None
    return folder


def git_path(path: str | os.PathLike[str], root: str | os.PathLike[str]) -> str:
    """`path` as git names it in the checkout at `root`: with slashes, also on Windows."""
    return os.path.relpath(path, root).replace(os.sep, "/")


@dataclass
class Status:
    """How a working tree differs from the commit that is checked out."""

    head: str | None = None  # That commit. A new repository has none.
    dirty: set[str] = field(default_factory=set)  # The files that differ from it, less the ignored ones.
    unmerged: set[str] = field(default_factory=set)  # Those of them that have a conflict.
    staged: dict[str, str] = field(default_factory=dict)  # The id of each staged file's blob, by its path.
    ignored: set[str] = field(default_factory=set)  # Among the paths that were asked about. Each ends in a slash.
    checkouts: list[str] = field(default_factory=list)  # Those inside a folder that is in none itself.


@dataclass(frozen=True)
class Step:
    """One move of HEAD."""

    old: str | None
    new: str
    is_commit: bool  # Whether the move made `new`, where a checkout or a reset only goes to it.


class _Object(NamedTuple):
    """An object of the repository, as `git cat-file` describes it."""

    id: str
    type: str
    size: int


@dataclass(frozen=True)
class Git:
    """The checkout at `root`. Once `time.monotonic` has passed `deadline`, whatever would run git raises GitError."""

    root: str
    deadline: float | None = None

    def check_deadline(self) -> float | None:
        """Raises GitError if the deadline has passed. Else it returns the seconds that are left, if there is one."""
        if self.deadline is None:
            return None
        left = self.deadline - time.monotonic()
        if left <= 0:
            raise GitError("it took too long")
        return left

    def run(self, *arguments: str, input: bytes = b"", check: bool = True) -> bytes:
        """What a git command prints. Without `check`, its exit code is ignored."""
        env = {name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES}
        env["GIT_NO_LAZY_FETCH"] = "1"  # A partial clone would go to the network for an object that it lacks.
        command = [*_GIT, "-C", self.root, *arguments]
        try:
            done = subprocess.run(command, input=input, capture_output=True, env=env, timeout=self.check_deadline())
        except subprocess.TimeoutExpired:
            raise GitError(f"git {arguments[0]} took too long") from None
        except FileNotFoundError:
            raise GitError("git is not installed") from None
        if check and done.returncode:
            complaint = done.stderr.decode(errors="replace").strip()
            raise GitError(f"git {arguments[0]} failed: {complaint[:_LONGEST_COMPLAINT]}")
        return done.stdout

    def status(self, paths: Sequence[str] = ()) -> Status:
        """The status of these paths or, with none, of the whole checkout."""
        options = ["--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--untracked-files=all", "--no-renames"]
        options.append("--ignore-submodules=all")  # Each is watched as a checkout of its own.
        if paths:
            options += ["--ignored=matching", "--", *paths]

        status = Status()
        for entry in os.fsdecode(self.run("status", *options)).split("\0"):
            kind = entry[:1]
            if entry.startswith("! "):
                status.ignored.add(entry[2:].rstrip("/") + "/")
            elif entry.startswith("# branch.oid ") and not entry.endswith("(initial)"):
                status.head = entry.split()[-1]
            elif kind in _FIELDS_BEFORE_PATH and not entry.endswith("/"):  # A folder is a checkout inside this one.
                *fields, path = entry.split(" ", _FIELDS_BEFORE_PATH[kind])
                status.dirty.add(path)
                if kind == "u":
                    status.unmerged.add(path)
                elif entry.startswith(("1 M", "1 A")):  # It is modified or added in the index.
                    status.staged[path] = fields[_STAGED_BLOB_FIELD]
        return status

    def changed(self, old: str | None, new: str) -> set[str]:
        """The paths that differ between two commits. With no `old`, that is all of `new`."""
        if old:
            listed = self.run("diff-tree", "-r", "-z", "--name-only", "--no-renames", old, new)
        else:
            listed = self.run("ls-tree", "-r", "-z", "--name-only", new)
        return {path for path in os.fsdecode(listed).split("\0") if path}

    def commits(self, names: Iterable[str]) -> list[str]:
        """The ids of those among `names` that name a commit."""
        return [found.id for found in self._look_up([f"{name}^{{commit}}" for name in names]) if found]

    def commit(self, *names: str) -> str | None:
        """The id of the first among `names` that names a commit, if any does."""
        found = self.commits(names)
        if not found:
            return None
        return found[0]

    def parent(self, commit: str) -> str | None:
        """A commit's first parent, if it has any."""
        return self.commit(f"{commit}^")

    def filtered(self, paths: Iterable[str]) -> set[str]:
        """Those of `paths` that git stores in another form than the working tree has, as with LFS or git-crypt."""
        asked = os.fsencode("\0".join(paths))
        if not asked:
            return set()
        # Each answer has three fields: the path, the attribute's name and its value.
        fields = os.fsdecode(self.run("check-attr", "-z", "--stdin", "filter", input=asked)).split("\0")
        answers = zip(fields[::3], fields[2::3], strict=False)
        return {path for path, value in answers if value not in ("unspecified", "unset")}

    def stashes(self) -> list[str]:
        """The ids of the ten latest stashes."""
        return self.run("rev-list", "--walk-reflogs", "-n", "10", "refs/stash", "--", check=False).decode().split()

    def moves(self) -> int:
        """How often HEAD has moved."""
        return int(self.run("rev-list", "--walk-reflogs", "--count", "HEAD", "--", check=False) or 0)

    def steps(self, old: str | None, new: str | None, moves_then: int | None = None) -> list[Step]:
        """How HEAD came from `old` to `new`, oldest move first.

        HEAD may have passed through `old` on its way. `moves_then`, which is what `moves` said at the start, tells
        that from the start itself. Without it, the steps are those since HEAD was last at `old`.
        """
        fewest_steps = 0
        if moves_then is not None:
            fewest_steps = self.moves() - moves_then
        if new is None or (old == new and fewest_steps <= 0):
            return []

        log = self.run("log", "--walk-reflogs", "--no-show-signature", "-n", "200", "--format=%H %gs", check=False)
        moves = [line.split(" ", 1) for line in log.decode(errors="replace").splitlines()]  # The latest is first.
        left_commits = [*(commit for commit, _ in moves[1:]), old]
        steps: list[Step] = []
        for (commit, message), left_commit in zip(moves, left_commits, strict=False):
            if commit == old and len(steps) >= fewest_steps:
                break
            action = message.partition(":")[0]  # Such as `commit (amend)`, `checkout` or `rebase (continue)`.
            is_commit = action.startswith("commit") or "(continue)" in action
            steps.append(Step(old=left_commit, new=commit, is_commit=is_commit))
        if not steps:  # The reflog may be turned off.
            return [Step(old=old, new=new, is_commit=False)]
        return steps[::-1]

    def files(self, wanted: Iterable[tuple[str, str]]) -> dict[tuple[str, str], Lines | None]:
        """Reads many files at once. Each is named as `(commit, path)`, or as `(blob, "")`.

        A name that is no file is left out of the answer. The lines of a binary or huge file are None.
        """
        keys = list(dict.fromkeys(wanted))
        objects = self._look_up([self._object_name(commit, path) for commit, path in keys])
        blobs = {key: found for key, found in zip(keys, objects, strict=True) if found and found.type == "blob"}
        sizes = {blob.id: blob.size for blob in blobs.values() if blob.size <= LARGEST}
        lines = {id_: fingerprints(data) for id_, data in self.blobs(sizes)}
        return {key: lines.get(blob.id) for key, blob in blobs.items()}

    def sizes(self, ids: list[str]) -> dict[str, int]:
        """The size in bytes of each of these objects that the repository has."""
        return {found.id: found.size for found in self._look_up(ids) if found}

    def blobs(self, sizes: Mapping[str, int]) -> Iterator[tuple[str, bytes]]:
        """The id and the content of each blob, all from one process. `sizes` has their sizes by id."""
        if not sizes:
            return
        data = self.run("cat-file", "--batch", input="\n".join(sizes).encode())
        start = 0
        for id_, size in sizes.items():
            self.check_deadline()
            start = data.index(b"\n", start) + 1  # Past the blob's header.
            yield id_, data[start : start + size]
            start += size + 1

    def _object_name(self, commit: str, path: str) -> str:
        """A name for `_look_up`. That gives git one name to a line, so a path with a line break is resolved here."""
        if not path:
            return commit
        name = f"{commit}:{path}"
        if "\n" in path or "\r" in path:
            return self.run("rev-parse", "--verify", "--quiet", name, check=False).decode().strip() or _NO_OBJECT
        return name

    def _look_up(self, names: list[str]) -> list[_Object | None]:
        """The object that each name stands for, or None, all from one process."""
        if not names:
            return []
        answers = self.run("cat-file", "--batch-check", input=os.fsencode("\n".join(names)))
        objects: list[_Object | None] = []
        for answer in os.fsdecode(answers).split("\n")[:-1]:
            match answer.split(" "):
                case [id_, type_, size] if size.isdecimal():
                    objects.append(_Object(id_, type_, int(size)))
                case _:  # Such as `NAME missing`.
                    objects.append(None)
        return objects
