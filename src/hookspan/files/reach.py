"""Guesses from a tool call's name and input where it might write, so that only those places need a snapshot.

A file tool names its files. A command can do anything, so it is watched in the whole of each checkout that it runs in
or mentions. Its text is only searched for signs, and never run or fully parsed.
"""

from __future__ import annotations

import os
import re
import shlex
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .. import tools
from .._json import mapping, string
from .git import checkout_of, git_path

_PATH_FIELDS = ("file_path", "notebook_path", "filePath", "path")
_PATCH_HEADER = re.compile(r"(?m)^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+?)\r?$")
_GIT = re.compile(r"\bgit\s")
# The git commands that can put lines into a file which the call did not write.
_USES_HISTORY = re.compile(r"\b(?:checkout|switch|restore|reset|merge|pull|rebase|cherry-pick|revert|stash|show)\b")
_MAKES_CHECKOUT = re.compile(r"\bgit\s[^;&|\n]{0,200}\b(?:init|clone)\b")
# A redirection, a program or function that writes files, or an option for an output file.
_WRITES = re.compile(
    r">(?!&| ?/dev/)|\b(?:tee|sed|perl|cp|mv|touch|patch|apply\w*|write\w*|open|format|fix)\b|\s-(?:o|-out)"
)
_FILE_NAME = re.compile(r"[^\s'\"<>|;&(),=]+")  # Also one inside a quoted script.
_REVISION = re.compile(r"\w[\w./~^@-]{0,200}")
_RANGE_DOTS = re.compile(r"\.{2,3}")
_SUBMODULE_PATH = re.compile(r"(?m)^\s*path ?= ?(.+?)\s*$")
_CHANGES_FOLDER = ("cd", "pushd")
_LONGEST_COMMAND = 20_000
_LONGEST_PATH = 1000
_MOST_CHECKOUTS = 8
_MOST_WORDS = 200
_MOST_TARGETS = 2000


@dataclass
class Reach:
    """Where one call might write, and what it might take lines from."""

    # For each checkout, the paths that a file tool names in it. With no paths, anything in it may change.
    checkouts: dict[str, list[str]] = field(default_factory=dict)
    # The same for folders that are in no checkout, but may become one.
    loose: dict[str, list[str]] = field(default_factory=dict)
    # The words of a git command that may bring in lines. Any of them may name a commit.
    revisions: list[str] = field(default_factory=list)
    # The names and patterns of the files that a command plainly writes. They are stored, so they are hashed.
    targets: list[int] = field(default_factory=list)


def reach_of(tool: str, input_: object, cwd: str, folders: Sequence[str]) -> Reach:
    """The reach of a call that runs in `cwd`. `folders` are others that the agent is known to work in."""
    fields = mapping(input_)
    named = [path for name in _PATH_FIELDS if (path := string(fields.get(name)))]
    if tools.is_file_writer(tool):
        return _reach_of_files(named or _patched_files(input_), cwd)
    command = string(fields.get("command")) or ""
    here = os.path.join(cwd, string(fields.get("workdir")) or "")
    return _reach_of_command(command[:_LONGEST_COMMAND], named=named, here=here, folders=folders)


def _patched_files(input_: object) -> list[str]:
    """The files that a patch names. The patch is the tool's whole input, or one of its fields."""
    paths = []
    for text in (input_, *mapping(input_).values()):
        if isinstance(text, str):
            paths += _PATCH_HEADER.findall(text)
    return paths


def _reach_of_files(paths: list[str], cwd: str) -> Reach:
    reach = Reach()
    for path in paths:
        real = os.path.realpath(os.path.join(cwd, os.path.expanduser(path)))
        if root := checkout_of(real):
            reach.checkouts.setdefault(root, []).append(git_path(real, root))
        elif folder := _loose_folder_of(real, cwd):
            reach.loose.setdefault(folder, []).append(git_path(real, folder))
    return reach


def _reach_of_command(command: str, *, named: list[str], here: str, folders: Sequence[str]) -> Reach:
    """The reach of any tool but a file tool. One that is no shell has no `command`, but may have `named` paths."""
    words = _words(command)
    makes_checkout = bool(_MAKES_CHECKOUT.search(command))
    mentioned = _places([*named, *words], here, every_word=makes_checkout)
    places = [here, *mentioned, *folders, *_submodules(checkout_of(here))]
    roots = list(dict.fromkeys(root for place in places if (root := checkout_of(place))))

    # Outside a checkout, a folder that the command only visits, such as /etc, is none of our business.
    new_folders = [place for place in _entered(words, here) if not os.path.exists(place)]
    if makes_checkout:
        new_folders += filter(os.path.isdir, mentioned)
    loose = _may_become_checkouts([here, *new_folders, *folders])

    return Reach(
        checkouts={root: [] for root in roots[:_MOST_CHECKOUTS]},
        loose={folder: [] for folder in loose},
        revisions=_revisions(command),
        targets=_targets(command, named, words),
    )


def _revisions(command: str) -> list[str]:
    """Every word that may name a commit, if the command has git bring in lines. Git says later which of them do."""
    git = _GIT.search(command)
    if git is None or not _USES_HISTORY.search(command, git.end()):
        return []
    names = ["HEAD"]
    for word in _REVISION.findall(command):
        names += [name for name in _RANGE_DOTS.split(word) if name]
    return list(dict.fromkeys(names))[:_MOST_WORDS]


def _targets(command: str, named: list[str], words: list[str]) -> list[int]:
    """A hash of every word that may name a file, unless the command shows no sign of writing."""
    if command and not _WRITES.search(command):
        return []
    mentioned = [*named, *_FILE_NAME.findall(command), *words]
    hashes = dict.fromkeys(_hash(os.path.basename(word)) for word in mentioned)
    return list(hashes)[:_MOST_TARGETS]


def is_target(path: str, targets: list[int]) -> bool:
    """Whether a command with these `targets` names the file, by its name or by a pattern such as `*.py`."""
    name = os.path.basename(path)
    return any(_hash(each) in targets for each in (name, f"*{os.path.splitext(name)[1]}"))


def _hash(name: str) -> int:
    return zlib.crc32(name.encode(errors="replace"))


def _loose_folder_of(file: str, cwd: str) -> str | None:
    """The folder under which a file in no checkout is watched. Settings elsewhere, such as in ~/.ssh, are not."""
    cwd = os.path.realpath(cwd)
    if ".git" in Path(file).parts:
        return None
    if Path(file).is_relative_to(cwd) and not _holds_home(cwd):
        return cwd
    if any(part.startswith(".") for part in Path(file).parts):
        return None
    return os.path.dirname(file)


def _may_become_checkouts(places: list[str]) -> list[str]:
    """Those of `places` to watch as loose folders. Outer folders come before those inside them."""
    folders = dict.fromkeys(os.path.realpath(place) for place in places)
    loose = [folder for folder in folders if not (checkout_of(folder) or _holds_home(folder))]
    return sorted(loose[:_MOST_CHECKOUTS])


def _holds_home(folder: str) -> bool:
    """Whether this is the user's home or a folder above it, which is no project."""
    return Path(os.path.realpath(os.path.expanduser("~"))).is_relative_to(folder)


def _entered(words: list[str], here: str) -> Iterator[str]:
    """The folders that a command changes to, or makes."""
    for before, word in zip(["", *words], words, strict=False):
        if before in (*_CHANGES_FOLDER, "mkdir", "-p") and _may_be_path(word) and not word.startswith("-"):
            place = os.path.join(here, os.path.expandvars(os.path.expanduser(word)))
            yield place
            if before in _CHANGES_FOLDER:
                here = place


def _may_be_path(word: str) -> bool:
    return "\0" not in word and len(word) <= _LONGEST_PATH


def _submodules(root: str | None) -> list[str]:
    """The folders of a checkout's submodules, each of which is a checkout of its own."""
    if root is None:
        return []
    try:
        listing = Path(root, ".gitmodules").read_text(errors="replace")
    except OSError:
        return []
    return [os.path.join(root, path) for path in _SUBMODULE_PATH.findall(listing)]


def _words(command: str) -> list[str]:
    """A command's words and operators, much as a shell would split them."""
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    lexer.commenters = ""
    words: list[str] = []
    try:
        words.extend(lexer)
    except ValueError:  # An open quote, as in the text of a here-document.
        words += command.split()
    return words


def _places(words: list[str], here: str, every_word: bool) -> list[str]:
    """The folders that `cd` and `-C` lead to, and every word that is a path out of the folder it is run in.

    `every_word` is for `git init` and `git clone`, which take a new checkout's name from a bare word or a URL's end.
    """
    places = []
    for before, word in zip(["", *words], words, strict=False):
        if not _may_be_path(word):
            continue
        path = os.path.expandvars(os.path.expanduser(word))
        if every_word:
            places.append(os.path.join(here, os.path.basename(path.rstrip("/")).removesuffix(".git")))
        if before in _CHANGES_FOLDER:
            here = os.path.join(here, path)
            places.append(here)
        elif before == "-C" or "/" in path:
            places.append(os.path.join(here, path))
    return list(dict.fromkeys(places))[:_MOST_WORDS]
