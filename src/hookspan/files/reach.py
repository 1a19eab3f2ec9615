"""Where a tool call might write, as far as its name and input say."""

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
_USES_HISTORY = re.compile(r"\b(?:checkout|switch|restore|reset|merge|pull|rebase|cherry-pick|revert|stash|show)\b")
_MAKES_CHECKOUT = re.compile(r"\bgit\s[^;&|\n]{0,200}\b(?:init|clone)\b")
_WRITES = re.compile(
    r">(?!&| ?/dev/)|\b(?:tee|sed|perl|cp|mv|touch|patch|apply\w*|write\w*|open|format|fix)\b|\s-(?:o|-out)"
)
_MOST_CHECKOUTS, _MOST_WORDS = 8, 200


@dataclass
class Reach:
    """`checkouts` has the paths that a file tool names in each, or no paths if anything in it may change.

    `loose` has the same for folders that are in no checkout, but may become one.
    `revisions` are the words of a git command that may bring in lines. `targets` are hashes of the names and patterns
    of the files that a command plainly writes.
    """

    checkouts: dict[str, list[str]] = field(default_factory=dict)
    loose: dict[str, list[str]] = field(default_factory=dict)
    revisions: list[str] = field(default_factory=list)
    targets: list[int] = field(default_factory=list)


def reach_of(tool: str, input_: object, cwd: str, folders: Sequence[str]) -> Reach:
    """`folders` are others that the agent is known to work in."""
    fields, reach = mapping(input_), Reach()
    named = [path for name in _PATH_FIELDS if (path := string(fields.get(name)))]
    if tools.is_file_writer(tool):
        texts = [text for text in (input_, *fields.values()) if isinstance(text, str)]
        for path in named or [path for text in texts for path in _PATCH_HEADER.findall(text)]:
            real = os.path.realpath(os.path.join(cwd, os.path.expanduser(path)))
            if root := checkout_of(real):
                reach.checkouts.setdefault(root, []).append(git_path(real, root))
            elif folder := _loose_folder_of(real, cwd):
                reach.loose.setdefault(folder, []).append(git_path(real, folder))
        return reach
    command = (string(fields.get("command")) or "")[:20_000]
    here, words = os.path.join(cwd, string(fields.get("workdir")) or ""), _words(command)
    makes_checkout = bool(_MAKES_CHECKOUT.search(command))
    mentioned_places = _places([*named, *words], here, every_word=makes_checkout)
    places = [here, *mentioned_places, *folders, *_submodules(checkout_of(here))]
    roots = dict.fromkeys(root for place in places if (root := checkout_of(place)))
    reach.checkouts = {root: [] for root in list(roots)[:_MOST_CHECKOUTS]}
    # A folder that the command only visits, such as /etc, is none of our business.
    entered = [place for place in _entered(words, here) if not os.path.exists(place)]
    if makes_checkout:
        entered += filter(os.path.isdir, mentioned_places)
    reach.loose = {folder: [] for folder in _may_become_checkouts([here, *entered, *folders])}
    if _WRITES.search(command) or not command:
        mentioned = [*named, *re.findall(r"[^\s'\"<>|;&(),=]+", command), *words]
        reach.targets = list(dict.fromkeys(_hash(os.path.basename(word)) for word in mentioned))[: 10 * _MOST_WORDS]
    if (git := re.search(r"\bgit\s", command)) and _USES_HISTORY.search(command, git.end()):
        names = [name for word in re.findall(r"\w[\w./~^@-]{0,200}", command) for name in re.split(r"\.{2,3}", word)]
        reach.revisions = list(dict.fromkeys(["HEAD", *filter(None, names)]))[:_MOST_WORDS]
    return reach


def is_named(path: str, targets: list[int]) -> bool:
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
    """Outer folders come before those inside them."""
    folders = dict.fromkeys(os.path.realpath(place) for place in places)
    loose = [folder for folder in folders if not (checkout_of(folder) or _holds_home(folder))]
    return sorted(loose[:_MOST_CHECKOUTS])


def _holds_home(folder: str) -> bool:
    return Path(os.path.realpath(os.path.expanduser("~"))).is_relative_to(folder)


def _entered(words: list[str], here: str) -> Iterator[str]:
    """The folders that a command changes to, or makes."""
    for before, word in zip(["", *words], words, strict=False):
        if before in ("cd", "pushd", "mkdir", "-p") and _may_be_path(word) and not word.startswith("-"):
            place = os.path.join(here, os.path.expandvars(os.path.expanduser(word)))
            yield place
            if before in ("cd", "pushd"):
                here = place


def _may_be_path(word: str) -> bool:
    return "\0" not in word and len(word) <= 1000


def _submodules(root: str | None) -> list[str]:
    try:
        with open(os.path.join(root or os.devnull, ".gitmodules"), errors="replace") as file:
            return [os.path.join(root or "", path) for path in re.findall(r"(?m)^\s*path ?= ?(.+?)\s*$", file.read())]
    except OSError:
        return []


def _words(command: str) -> list[str]:
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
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
        if before in ("cd", "pushd", "-C") or "/" in path:
            places.append(os.path.join(here, path))
            here = places[-1] if before in ("cd", "pushd") else here
    return list(dict.fromkeys(places))[:_MOST_WORDS]
