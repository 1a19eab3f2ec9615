"""What git says about a checkout. Only `notes.write` writes, and no command may refresh the index."""

from __future__ import annotations

import os
import subprocess
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from .lines import LARGEST, Lines, fingerprints

_OWN = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")
# A repo's own config could name any program as its file monitor.
_GIT = ("git", "--no-optional-locks", "--literal-pathspecs", "-c", "core.fsmonitor=false")
_NO_OBJECT = "0" * 40


class GitError(OSError):
    pass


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
    """`dirty` are the files that differ from `head`, less the ignored ones. `staged` has blob ids from the index."""

    head: str | None = None
    dirty: set[str] = field(default_factory=set)
    unmerged: set[str] = field(default_factory=set)
    staged: dict[str, str] = field(default_factory=dict)
    ignored: set[str] = field(default_factory=set)  # Among the paths that were asked about. Each ends in a slash.
    checkouts: list[str] = field(default_factory=list)  # Those inside a folder that is in none itself.


@dataclass(frozen=True)
class Step:
    """One move of HEAD."""

    old: str | None
    new: str
    is_commit: bool


@dataclass(frozen=True)
class Git:
    """`deadline` is on the clock of `time.monotonic`."""

    root: str
    deadline: float | None = None

    def seconds_left(self) -> float | None:
        left = None if self.deadline is None else self.deadline - time.monotonic()
        if left is not None and left <= 0:
            raise GitError("it took too long")
        return left

    def run(self, *arguments: str, input: bytes = b"", check: bool = True) -> bytes:
        env = {name: value for name, value in os.environ.items() if name not in _OWN} | {"GIT_NO_LAZY_FETCH": "1"}
        command = [*_GIT, "-C", self.root, *arguments]
        try:
            done = subprocess.run(command, input=input, capture_output=True, env=env, timeout=self.seconds_left())
        except subprocess.TimeoutExpired:
            raise GitError(f"git {arguments[0]} took too long") from None
        except FileNotFoundError:
            raise GitError("git is not installed") from None
        if check and done.returncode:
            raise GitError(f"git {arguments[0]} failed: {done.stderr.decode(errors='replace').strip()[:200]}")
        return done.stdout

    def status(self, paths: Sequence[str] = ()) -> Status:
        options = "--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--untracked-files=all", "--no-renames"
        status = Status()
        asked = ["--ignored=matching", "--", *paths] if paths else []
        for entry in os.fsdecode(self.run("status", *options, "--ignore-submodules=all", *asked)).split("\0"):
            if entry.startswith("! "):
                status.ignored.add(entry[2:].rstrip("/") + "/")
            elif entry.startswith("# branch.oid ") and not entry.endswith("(initial)"):
                status.head = entry.split()[-1]
            elif (fields := {"1": 8, "u": 10, "?": 1}.get(entry[:1])) and not entry.endswith("/"):
                status.dirty.add(path := entry.split(" ", fields)[-1])
                if entry[0] == "u":
                    status.unmerged.add(path)
                elif entry.startswith(("1 M", "1 A")):
                    status.staged[path] = entry.split(" ", 8)[7]
        return status

    def changed(self, old: str | None, new: str) -> set[str]:
        listing = ("diff-tree", "--name-only", "--no-renames", old) if old else ("ls-tree", "--name-only")
        paths = os.fsdecode(self.run(listing[0], "-r", "-z", *listing[1:], new)).split("\0")
        return {path for path in paths if path}

    def commits(self, names: Iterable[str]) -> list[str]:
        """The ids of those among `names` that name a commit."""
        return [found[0] for found in self._look_up([f"{name}^{{commit}}" for name in names]) if found]

    def parent(self, commit: str) -> str | None:
        """The first, if it has any."""
        return next(iter(self.commits([f"{commit}^"])), None)

    def filtered(self, paths: Iterable[str]) -> set[str]:
        asked = os.fsencode("\0".join(paths))
        said = os.fsdecode(self.run("check-attr", "-z", "--stdin", "filter", input=asked) if asked else b"").split("\0")
        return {
            path for path, value in zip(said[::3], said[2::3], strict=False) if value not in ("unspecified", "unset")
        }

    def stashes(self) -> list[str]:
        return self.run("rev-list", "--walk-reflogs", "-n", "10", "refs/stash", "--", check=False).decode().split()

    def moves(self) -> int:
        """How often HEAD has moved."""
        return int(self.run("rev-list", "--walk-reflogs", "--count", "HEAD", "--", check=False) or 0)

    def steps(self, old: str | None, new: str | None, moves_then: int | None = None) -> list[Step]:
        """How HEAD came from `old` to `new`, oldest move first. Without `moves_then`, since it was last at `old`."""
        known = 0 if moves_then is None else self.moves() - moves_then
        if new is None or (old == new and known <= 0):
            return []
        log = self.run("log", "--walk-reflogs", "--no-show-signature", "-n", "200", "--format=%H %gs", check=False)
        moves = [line.split(" ", 1) for line in log.decode(errors="replace").splitlines()]
        steps: list[Step] = []
        for (id_, how), (before, _) in zip(moves, [*moves[1:], (old, "")], strict=False):
            if id_ == old and len(steps) >= known:
                break
            steps.append(Step(before, id_, how.startswith("commit") or "(continue)" in how.partition(":")[0]))
        return steps[::-1] or [Step(old, new, False)]

    def files(self, wanted: Iterable[tuple[str, str]]) -> dict[tuple[str, str], Lines | None]:
        """The lines of each (commit, path) that is a file, or (blob, ""). They are None if it is binary or huge."""
        keys = list(dict.fromkeys(wanted))
        found = zip(keys, self._look_up([self._object_name(commit, path) for commit, path in keys]), strict=True)
        blobs = {key: about for key, about in found if about and about[1] == "blob"}
        sizes = {id_: size for id_, _, size in blobs.values() if size <= LARGEST}
        lines = {id_: fingerprints(data) for id_, data in self.blobs(sizes)}
        return {key: lines.get(about[0]) for key, about in blobs.items()}

    def sizes(self, ids: list[str]) -> dict[str, int]:
        """In bytes, of those of the objects that the repository has."""
        return {id_: size for id_, _, size in filter(None, self._look_up(ids))}

    def blobs(self, sizes: Mapping[str, int]) -> Iterator[tuple[str, bytes]]:
        """The id and the content of each blob, all from one process. `sizes` has their sizes by id."""
        if not sizes:
            return
        data = self.run("cat-file", "--batch", input="\n".join(sizes).encode())
        start = 0
        for id_, size in sizes.items():
            self.seconds_left()
            start = data.index(b"\n", start) + 1  # Past the blob's header.
            yield id_, data[start : start + size]
            start += size + 1

    def _object_name(self, commit: str, path: str) -> str:
        """`_look_up` gives git one name to a line, so a path with a line break must be resolved before that."""
        if not path:
            return commit
        name = f"{commit}:{path}"
        if "\n" in path or "\r" in path:
            return self.run("rev-parse", "--verify", "--quiet", name, check=False).decode().strip() or _NO_OBJECT
        return name

    def _look_up(self, names: list[str]) -> list[tuple[str, str, int] | None]:
        said = self.run("cat-file", "--batch-check", input=os.fsencode("\n".join(names))) if names else b""
        answers = [line.split(" ") for line in os.fsdecode(said).split("\n")[:-1]]
        return [(a[0], a[1], int(a[2])) if len(a) == 3 and a[2].isdecimal() else None for a in answers]
