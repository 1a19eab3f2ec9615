"""Lets a folder that is in no checkout be watched like one.

An agent often writes a project's first files before it runs `git init`. Such a folder is called *loose*.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

from .git import Git, GitError, Status, git_path

MOST_ENTRIES = 2000
# There is no git to say what is ignored, so installed packages, caches and our own state are known by these names.
_SKIPPED_FOLDERS = {"node_modules", "__pycache__"}
_SIGNS_OF_SKIPPED_FOLDERS = {"pyvenv.cfg", "CACHEDIR.TAG", "lines.db"}


class TooLarge(GitError):
    """The folder holds too much to be a project that is just beginning."""


class Folder(Git):
    """Stands in for `Git` in a loose folder. It answers as a checkout would in which every file is untracked."""

    def run(self, *arguments: str, input: bytes = b"", check: bool = True) -> bytes:
        return b""

    def status(self, paths: Sequence[str] = ()) -> Status:
        if paths:
            return Status(dirty={path for path in paths if os.path.lexists(os.path.join(self.root, path))})
        status = Status()
        for folder, names in self._walk():
            if ".git" in names:
                status.checkouts.append(folder)
            else:
                status.dirty.update(git_path(os.path.join(folder, name), self.root) for name in names)
        return status

    def _walk(self) -> Iterator[tuple[str, list[str]]]:
        """Each folder with the names of its files. A checkout has only `.git`, and is not entered."""
        entries = 0
        for folder, subfolders, files in os.walk(self.root):
            self.check_deadline()
            if ".git" in subfolders or ".git" in files:
                subfolders.clear()
                yield folder, [".git"]
                continue
            if _SIGNS_OF_SKIPPED_FOLDERS.intersection(files):
                subfolders.clear()
                continue
            entries += len(subfolders) + len(files)
            if entries > MOST_ENTRIES:
                raise TooLarge(f"{self.root} is no checkout, and holds over {MOST_ENTRIES} files and folders")
            subfolders[:] = [name for name in subfolders if name not in _SKIPPED_FOLDERS]
            yield folder, files
