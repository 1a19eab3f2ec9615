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
# What ends in a letter or digit and yet may stand before a path: an escape, a colour code, a flag, a diff's side.
_LEAD_IN = r"(?:\\[nrt]|\\u[0-9a-fA-F]{4}|%[0-9a-fA-F]{2}|\[[0-9;]*[mK]|(?:^|[\s\"'=])(?:-[A-Za-z]+|[ab]))\Z"


class Paths:
    """Calls `changed` when it learns more, so that what was scrubbed earlier is not reused."""

    def __init__(self, changed: Callable[[], object] = lambda: None) -> None:
        self._changed = changed
        self.logins = Logins(changed)
        self.longest = 0
        self._offered: set[str] = set()
        self._labels: dict[str, str] = {}
        self._needles: frozenset[str] = frozenset()
        # Exporters scrub from their own thread, so what `scrub` reads is replaced, never changed.
        self._spelled: tuple[dict[str, str], dict[tuple[str, ...], list[tuple[str, str, int]]]] = self._labels, {}

    def add(self, folder: object, label: str = OTHER) -> None:
        """Scrubs `folder` from now on. The first project is ".", and folders inside it need no label of their own."""
        path = os.fspath(folder) if isinstance(folder, os.PathLike) else folder
        if not isinstance(path, str) or label + path in self._offered:
            return
        if len(self._offered) > 1000:
            self._offered.clear()
        self._offered.add(label + path)
        windows = _has_drive(path.replace("\\", "/")) or path.startswith("\\\\")
        forms = {path} if windows and os.name != "nt" else {os.path.abspath(path), os.path.realpath(path)}
        forms = {(form.replace("\\", "/") if windows else form).rstrip("/") for form in forms}
        projects = [root for root, known in self._labels.items() if known == PROJECT]
        if label == PROJECT and projects and not forms.intersection(projects):
            label = OTHER
        for form in forms if path else ():
            inside = label == OTHER and any(form.startswith(root + "/") for root in projects)
            if not inside:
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
        cwd, transcript = payload.get("cwd"), payload.get("transcript_path")
        if not (isinstance(cwd, str) and PROJECT + cwd in self._offered):
            self.add(cwd, PROJECT)
        if "new_cwd" in payload:
            self.add(payload["new_cwd"])
        if isinstance(transcript, str) and transcript not in self._offered:
            self._offered.add(transcript)
            config, *below = transcript.replace("\\", "/").rsplit("/", 3)  # CONFIG/projects/FOLDER/SESSION.jsonl
            is_usual = len(below) == 3 and below[0] == "projects"
            self.add(transcript[: len(config)] if is_usual else os.path.dirname(transcript), CONFIG)

    def is_home(self, folder: str) -> bool:
        return folder in (_home_of(folder), os.path.expanduser("~"))

    def spellings(self) -> dict[str, str]:
        """Each way to write each folder, with its label."""
        return {spelling: shown for root, label in self._labels.items() for spelling, shown, _ in _spell(root, label)}

    def scrub(self, text: str) -> str:
        present = tuple([needle for needle in self._needles if needle in text])
        if not present:
            return text
        labels, by_needles = self._spelled
        if labels is not self._labels or len(by_needles) > 64:
            labels, by_needles = self._spelled = self._labels, {}
        if (spellings := by_needles.get(present)) is None:
            roots = [root for root in labels if not _needles_of(root).isdisjoint(present)]
            spellings = [entry for root in roots for entry in _spell(root, labels[root])]
            by_needles[present] = spellings = sorted(spellings, key=lambda entry: -len(entry[0]))
        for spelling, label, depth in spellings:
            if spelling in text:
                text = _replace(text, spelling, label, depth)
        return text

    def _add_root(self, root: str, label: str) -> None:
        too_wide = not root or root.endswith(":") or (root in _SHARED and label != PROJECT)
        if too_wide or (root in self._labels and label != PROJECT) or self._labels.get(root) == label:
            return
        self._labels = {**self._labels, root: label}
        self._needles |= _needles_of(root)
        self.longest = max(self.longest, len(root) * (2 if root.isascii() else 12))
        self._changed()


def _has_drive(path: str) -> bool:
    return path[1:3] == ":/" and path[0].isascii() and path[0].isalpha()


def _home_of(path: str) -> str | None:
    """The user's folder that `path` is in."""
    parts = path.split("/", 3)[:3]
    is_in_homes = path.startswith(("/home/", "/Users/")) or (_has_drive(path) and path.startswith("/Users/", 2))
    return "/".join(parts) if is_in_homes and parts[2] else None


def _needles_of(root: str) -> set[str]:
    """The longest run of plain letters is the same in every spelling. Where accents vary, it is not."""
    needle = max(re.findall("[A-Za-z0-9]+", root[2:] if _has_drive(root) else root), key=len, default="")
    return {needle, needle.lower()} if root.isascii() else {""}


def _working_directory() -> str | None:
    try:
        return os.getcwd()
    except OSError:
        return None


@functools.lru_cache(maxsize=256)
def _spell(root: str, label: str) -> list[tuple[str, str, int]]:
    """Each way to write `root`, with its label and how many folders deep it is."""
    forms = {root}
    if not root.isascii():
        import unicodedata

        forms |= {unicodedata.normalize("NFC", root), unicodedata.normalize("NFD", root)}
    if drive := _has_drive(root):
        letter, rest = root[0], root[2:]
        forms |= {letter.upper() + ":" + rest, letter.lower() + ":" + rest, root.lower()}
        forms |= {f"/{letter.lower()}{rest}", f"/mnt/{letter.lower()}{rest}", f"/{letter.lower()}%3A{rest}"}
    dashed = {re.sub("[^A-Za-z0-9]", "-", form)[:_DASHED_LENGTH] for form in forms}
    if drive or root.startswith("//"):
        forms |= {form.replace("/", "\\") for form in forms}
    for form in list(forms):
        escaped = json.dumps(form)[1:-1]
        forms |= {escaped, escaped.replace("/", "\\/"), json.dumps(form, ensure_ascii=False)[1:-1]}
        url = _percent(form)
        forms |= {url, url.replace("/", "%2F"), form.replace(" ", "%20"), form.replace(" ", "\\ ")}
        if not form.isascii():  # As git and ls quote it.
            forms.add("".join(chr(b) if b < 128 else f"\\{b:o}" for b in form.encode(errors="replace")))
    depth = root.count("/")
    dashed_label = _DASHED_LABELS.get(label, label)
    return [(form, label, depth) for form in forms] + [
        (form, dashed_label, depth) for form in dashed if form.strip("-")
    ]


def _percent(path: str) -> str:
    plain = b"/:._-~%"
    return "".join(
        chr(b) if b in plain or (b < 128 and chr(b).isalnum()) else f"%{b:02X}" for b in path.encode(errors="replace")
    )


def _replace(text: str, spelling: str, label: str, depth: int) -> str:
    dashed = not ("/" in spelling or "\\" in spelling or "%" in spelling)
    pieces, done, start = [], 0, text.find(spelling)
    while start >= 0:
        end = start + len(spelling)
        before, after = text[max(0, start - 16) : start], text[end : end + 2]
        if _ends(after, dashed) and _begins(before, dashed, depth):
            pieces += [text[done:start], label]
            done = end
        start = text.find(spelling, max(done, start + 1))
    return "".join(pieces) + text[done:]


def _ends(after: str, dashed: bool) -> bool:
    """Whether the folder's name ends here: `/app` is not in `/apple`, `/app-old` or `/app.bak`."""
    if dashed:
        return not _word(after[:1])
    return not (_word(after[:1]) or (after[:1] in (".", "-") and _word(after[1:])))


def _begins(before: str, dashed: bool, depth: int) -> bool:
    """Whether a path begins here. A deep one is ours wherever it stands, such as under a container's mount."""
    if dashed and depth == 1:  # Else a project in /app would turn `--app` into a label.
        return before.endswith(("/", "\\"))
    inside_another = _word(before[-1:]) or (not dashed and before.endswith((".", "~", ">", "}")) and depth == 1)
    if before.endswith(">") and not before.endswith((CONFIG, TEMP, OTHER)):
        return True
    return depth > 2 or not inside_another or re.search(_LEAD_IN, before) is not None


def _word(character: str) -> bool:
    # Chinese and Japanese prose puts no space around a path.
    return character == "_" or (character.isalnum() and character < "\u2e80")
