"""Replaces the local folders that we know of, in each spelling, with a label."""

from __future__ import annotations

import functools
import json
import os
import re

from .logins import Logins

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

PROJECT, HOME, CONFIG, TEMP, OTHER = ".", "~", "<config>", "<tmp>", "<dir>"
_DASHED_LABELS = {PROJECT: "<project>", HOME: "<home>"}
_DASHED_LENGTH = 200  # The CLI cuts longer folder names and appends a hash.
_SHARED = {"/tmp", "/var/tmp", "/private/tmp", "/home", "/Users", "/usr", "/etc", "/var", "/opt", "/dev"}
_MOST_OFFERED = 1000
_MOST_REMEMBERED = 64
_LONGEST_SPELLING_OF_A_LETTER = 12  # Four bytes in a URL, or a surrogate pair in JSON.
# What ends in a letter or digit and yet may stand before a path.
_LEAD_IN = r"""(?x)
    (?: \\[nrt] | \\u[0-9a-fA-F]{4} | %[0-9a-fA-F]{2}    # An escape: \n/app
      | \[[0-9;]*[mK]                                    # A colour code: [1m/app
      | (?:^|[\s"'=]) (?:-[A-Za-z]+|[ab])                # A flag, or a diff's side: -I/app, a/app
    ) \Z
"""

Spelling = tuple[str, str, int]  # A way to write a folder, its label, and how many folders deep it is.


class Paths:
    """The folders that must not show in a trace, each with the label that stands for it.

    It calls `changed` when it learns more, so that what was scrubbed earlier is not reused.
    """

    def __init__(self, changed: Callable[[], object] = lambda: None) -> None:
        self._changed = changed
        self.logins = Logins(changed)
        self.longest = 0  # No spelling of a folder is longer.
        self._offered: set[str] = set()  # Every hook names the same folders, which need only one look.
        self._labels: dict[str, str] = {}
        self._needles: frozenset[str] = frozenset()  # A text with none of these has none of the folders.
        # Exporters scrub from their own thread, so what `scrub` reads is replaced, never changed.
        self._spelled: tuple[dict[str, str], dict[tuple[str, ...], list[Spelling]]] = self._labels, {}

    def add(self, folder: object, label: str = OTHER) -> None:
        """Scrubs `folder` from now on. The first project is ".", and folders inside it need no label of their own."""
        if isinstance(folder, os.PathLike):
            folder = os.fspath(folder)
        if not isinstance(folder, str) or not folder or label + folder in self._offered:
            return
        if len(self._offered) > _MOST_OFFERED:
            self._offered.clear()
        self._offered.add(label + folder)

        forms = _absolute_forms(folder)
        projects = [root for root, known in self._labels.items() if known == PROJECT]
        is_second_project = label == PROJECT and projects and forms.isdisjoint(projects)
        if is_second_project:
            label = OTHER
        for form in forms:
            is_inside_project = label == OTHER and any(form.startswith(root + "/") for root in projects)
            if not is_inside_project:
                self._add_root(form, label)
            if home := _home_of(form):
                self._add_root(home, HOME)
                self.logins.add(home.rpartition("/")[2])

    def add_process(self, env: Mapping[str, str] = os.environ) -> None:
        """Adds the folders and login names that `env` and this process give away."""
        for source in env, os.environ:
            self.logins.add_process(source)
            self.add(source.get("HOME"), HOME)
            self.add(source.get("USERPROFILE"), HOME)
            self.add(source.get("CLAUDE_CONFIG_DIR"), CONFIG)
            for name in "CLAUDE_CODE_TMPDIR", "TMPDIR", "TEMP":
                self.add(source.get(name), TEMP)
        self.add(os.path.expanduser("~"), HOME)
        if hasattr(os, "getuid"):
            self.add(f"/tmp/claude-{os.getuid()}", TEMP)
        self.add(_working_directory())

    def learn(self, payload: Mapping[str, object]) -> None:
        """Adds the folders that a hook's input names."""
        self.add(payload.get("cwd"), PROJECT)
        if "new_cwd" in payload:
            self.add(payload["new_cwd"])
        transcript = payload.get("transcript_path")
        if isinstance(transcript, str) and transcript not in self._offered:
            self._offered.add(transcript)
            self.add(_config_folder_of(transcript), CONFIG)

    def is_home(self, folder: str) -> bool:
        """Whether this is a user's own folder, whose name is a login name."""
        return folder in (_home_of(folder), os.path.expanduser("~"))

    def spellings(self) -> dict[str, str]:
        """Each way to write each folder, with its label."""
        return {spelling: shown for root, label in self._labels.items() for spelling, shown, _ in _spell(root, label)}

    def scrub(self, text: str) -> str:
        """`text` with a label in the place of each folder."""
        needles = tuple([needle for needle in self._needles if needle in text])
        if not needles:
            return text
        for spelling, label, depth in self._spellings_with(needles):
            if spelling in text:
                text = _replace(text, spelling, label, depth)
        return text

    def _spellings_with(self, needles: tuple[str, ...]) -> list[Spelling]:
        """Those of the folders that have one of `needles`. The longest is first, so that a folder beats its parent."""
        labels, remembered = self._spelled
        if labels is not self._labels or len(remembered) > _MOST_REMEMBERED:
            labels, remembered = self._labels, {}
            self._spelled = labels, remembered
        if needles not in remembered:
            roots = [root for root in labels if not _needles_of(root).isdisjoint(needles)]
            spellings = [spelling for root in roots for spelling in _spell(root, labels[root])]
            remembered[needles] = sorted(spellings, key=lambda spelling: -len(spelling[0]))
        return remembered[needles]

    def _add_root(self, root: str, label: str) -> None:
        is_whole_disk = not root or root.endswith(":")
        if is_whole_disk or self._labels.get(root) == label:
            return
        if label != PROJECT and (root in _SHARED or root in self._labels):
            return  # Only the project may be a folder that all users share, or take over another's label.
        self._labels = {**self._labels, root: label}
        self._needles |= _needles_of(root)
        growth = 2  # An escape before each character.
        if not root.isascii():
            growth = _LONGEST_SPELLING_OF_A_LETTER
        self.longest = max(self.longest, growth * len(root))
        self._changed()


def _absolute_forms(path: str) -> set[str]:
    """`path` with and without its links resolved, with forward slashes and none at the end."""
    is_of_windows = _has_drive(path.replace("\\", "/")) or path.startswith("\\\\")
    forms = {path}
    if os.name == "nt" or not is_of_windows:  # A path from another system's log cannot be resolved here.
        forms = {os.path.abspath(path), os.path.realpath(path)}
    if is_of_windows:
        forms = {form.replace("\\", "/") for form in forms}
    return {form.rstrip("/") for form in forms}


def _config_folder_of(transcript: str) -> str:
    """Claude Code keeps a transcript at CONFIG/projects/FOLDER/SESSION.jsonl. Of any other, its own folder is taken."""
    config, *below = transcript.replace("\\", "/").rsplit("/", 3)
    if len(below) == 3 and below[0] == "projects":
        return transcript[: len(config)]
    return os.path.dirname(transcript)


def _has_drive(path: str) -> bool:
    return path[1:3] == ":/" and path[0].isascii() and path[0].isalpha()


def _home_of(path: str) -> str | None:
    """The user's folder that `path` is in."""
    parts = path.split("/", 3)[:3]
    is_in_homes = path.startswith(("/home/", "/Users/")) or (_has_drive(path) and path.startswith("/Users/", 2))
    if is_in_homes and parts[2]:
        return "/".join(parts)
    return None


def _needles_of(root: str) -> set[str]:
    """What each spelling of `root` has in it, so that one quick search rules them all out: its longest plain word."""
    if not root.isascii():
        return {""}  # An accent can be written in two ways, so no word is sure to be there.
    if _has_drive(root):
        root = root[2:]
    needle = max(re.findall("[A-Za-z0-9]+", root), key=len, default="")
    return {needle, needle.lower()}


def _working_directory() -> str | None:
    try:
        return os.getcwd()
    except OSError:
        return None


@functools.lru_cache(maxsize=256)
def _spell(root: str, label: str) -> list[Spelling]:
    """Each way to write `root`."""
    forms = _equivalents(root)
    # Claude Code names a project's folder of transcripts so: /home/ann/shop is -home-ann-shop.
    dashed = {re.sub("[^A-Za-z0-9]", "-", form)[:_DASHED_LENGTH] for form in forms}
    if _has_drive(root) or root.startswith("//"):
        forms |= {form.replace("/", "\\") for form in forms}
    written = {quoted for form in forms for quoted in _quotings(form)}

    depth = root.count("/")
    dashed_label = _DASHED_LABELS.get(label, label)
    spellings = [(form, label, depth) for form in written]
    spellings += [(form, dashed_label, depth) for form in dashed if form.strip("-")]
    return spellings


def _equivalents(root: str) -> set[str]:
    """The paths that name the same folder as `root`."""
    forms = {root}
    if not root.isascii():
        import unicodedata

        forms |= {unicodedata.normalize("NFC", root), unicodedata.normalize("NFD", root)}
    if _has_drive(root):
        letter = root[0].lower()
        rest = root[2:]
        forms |= {f"{letter.upper()}:{rest}", f"{letter}:{rest}", root.lower()}
        forms |= {f"/{letter}{rest}", f"/mnt/{letter}{rest}", f"/{letter}%3A{rest}"}  # Git Bash, WSL and VS Code.
    return forms


def _quotings(path: str) -> set[str]:
    """`path` as it is, and as JSON, a URL, a shell and git write it."""
    in_json = json.dumps(path)[1:-1]
    in_url = _escaped(path, keeps=_is_plain_in_url, escape="%{:02X}")
    return {
        path,
        in_json,
        in_json.replace("/", "\\/"),
        json.dumps(path, ensure_ascii=False)[1:-1],
        in_url,
        in_url.replace("/", "%2F"),
        path.replace(" ", "%20"),
        path.replace(" ", "\\ "),
        _escaped(path, keeps=bytes.isascii, escape="\\{:o}"),
    }


def _escaped(path: str, *, keeps: Callable[[bytes], bool], escape: str) -> str:
    """`path` with `escape` formatted for each byte but those that it `keeps`."""
    pieces = []
    for byte in path.encode(errors="replace"):
        if keeps(bytes([byte])):
            pieces.append(chr(byte))
        else:
            pieces.append(escape.format(byte))
    return "".join(pieces)


def _is_plain_in_url(byte: bytes) -> bool:
    return byte.isalnum() or byte in b"/:._-~%"


def _replace(text: str, spelling: str, label: str, depth: int) -> str:
    """Puts `label` wherever `spelling` is the folder, and not a piece of some other name."""
    is_dashed = not ("/" in spelling or "\\" in spelling or "%" in spelling)
    pieces = []
    done = 0
    start = text.find(spelling)
    while start >= 0:
        end = start + len(spelling)
        before = text[max(0, start - 16) : start]
        after = text[end : end + 2]
        if _ends(after, is_dashed) and _begins(before, is_dashed, depth):
            pieces += [text[done:start], label]
            done = end
        start = text.find(spelling, max(done, start + 1))
    return "".join(pieces) + text[done:]


def _ends(after: str, is_dashed: bool) -> bool:
    """Whether the folder's name ends here: `/app` is not in `/apple`, `/app-old` or `/app.bak`."""
    if _is_in_word(after[:1]):
        return False
    has_suffix = after[:1] in (".", "-") and _is_in_word(after[1:])
    return is_dashed or not has_suffix


def _begins(before: str, is_dashed: bool, depth: int) -> bool:
    """Whether a path begins here. A deep one is ours wherever it stands, such as under a container's mount."""
    if is_dashed and depth == 1:  # Else a project in /app would turn `--app` into a label.
        return before.endswith(("/", "\\"))
    follows_tag_or_redirect = before.endswith(">") and not before.endswith((CONFIG, TEMP, OTHER))
    if depth > 2 or follows_tag_or_redirect:
        return True
    follows_other_root = depth == 1 and before.endswith((".", "~", ">", "}"))  # As in ./app or ${ROOT}/app.
    if _is_in_word(before[-1:]) or follows_other_root:
        return re.search(_LEAD_IN, before) is not None
    return True


def _is_in_word(character: str) -> bool:
    # Chinese and Japanese prose puts no space around a path.
    return character == "_" or (character.isalnum() and character < "\u2e80")
