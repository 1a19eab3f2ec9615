"""Reads and writes the git notes by which a team shares its lines' authors. They follow the Git AI Standard 3.0.0.

A commit's note lists, for each file, the lines that the commit added and an agent's session wrote:

    src/cart.py
      d9978a8723e02b52 1-4,9
    ---
    {"schema_version": "authorship/3.0.0", "base_commit_sha": ..., "prompts": {"d9978a8723e02b52": {"agent_id": ...}}}

The key before the line numbers is described under `prompts`. Newer versions of git-ai also write keys like
`s_...::t_...`, whose first half is described under `sessions`, and `h_...` for a person, under `humans`. After a rebase
or a squash, a key may be described only in another commit's note.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from .._json import Json, mapping
from .git import Git
from .ledger import Writer

REF = "refs/notes/ai"
_SCHEMA = "authorship/3.0.0"
_LARGEST = 20_000_000
_READ_AT_ONCE = 50  # Older notes hold whole conversations, so they are large.
_DIVIDER = re.compile(r"(?m)^---\n(?=\s*\{)")  # A file may be called `---` too.
_ENTRY = re.compile(r"  (\S+) ([\d,-]+)\s*")
_RANGE = re.compile(r"(\d{1,10})(?:-(\d{1,10}))?")
_NEEDS_QUOTES = re.compile(r'\s|\A"|\A---\Z')
_PERSON = "h_"


@dataclass
class Note:
    """What one commit's note says."""

    files: dict[str, list[tuple[range, str]]]  # The line numbers that each key wrote. A later entry wins.
    described: dict[str, Writer | None]  # Who each key stands for. None is a person.
    is_ours: bool  # Whether hookspan wrote it, and so may replace it.


class GitNotes:
    """A repository's notes, read as they are asked for. `problems` says what could not be used."""

    def __init__(self, git: Git) -> None:
        self.problems: list[str] = []
        self._git = git
        listed = git.run("notes", "--ref", REF, "list", check=False).decode().split()
        self._blobs = dict(zip(listed[1::2], listed[::2], strict=True))  # Each note's blob, by its commit.
        self._read: dict[str, Note | None] = {}
        self._described: dict[str, Writer | None] = {}  # By any note that has been read.
        self._searched_for: set[str] = set()

    def __bool__(self) -> bool:
        """Whether the repository has any notes."""
        return bool(self._blobs)

    def of(self, commit: str) -> Note | None:
        """A commit's note, if it has one that can be read."""
        self.read([commit])
        return self._read.get(commit)

    def read(self, commits: Iterable[str]) -> None:
        """Reads many commits' notes ahead, which takes far fewer git processes than one by one."""
        unread = [commit for commit in dict.fromkeys(commits) if commit in self._blobs and commit not in self._read]
        for start in range(0, len(unread), _READ_AT_ONCE):
            batch = unread[start : start + _READ_AT_ONCE]
            sizes = self._git.sizes([self._blobs[commit] for commit in batch])
            contents = dict(self._git.blobs({blob: size for blob, size in sizes.items() if size <= _LARGEST}))
            for commit in batch:
                self._keep(commit, contents.get(self._blobs[commit]))

    def writer(self, commit: str, path: str, line: int) -> Writer | None:
        """The agent that wrote a line of a commit's file, if its note names one."""
        note = self.of(commit)
        if note is None:
            return None
        for lines, key in reversed(note.files.get(path, ())):
            if line not in lines:
                continue
            if key in note.described:
                return note.described[key]
            if key.startswith(_PERSON):  # As in git-ai, a person counts only in a note that describes them.
                continue
            self._search_for(key, commit)
            if key in self._described:
                return self._described[key]
        return None

    def is_anothers(self, commit: str) -> bool:
        """Whether the commit has a note that hookspan did not write, or cannot read."""
        note = self.of(commit)
        return commit in self._blobs and not (note and note.is_ours)

    def write(self, commit: str, files: Mapping[str, Mapping[int, Writer]]) -> bool:
        """Gives a commit its note, and says if that changed anything. `files` has each one's writers by line number."""
        git = self._git
        blob = git.run("hash-object", "-w", "--stdin", input=_written(commit, files)).decode().strip()
        if self._blobs.get(commit) == blob:
            return False
        committer = []
        if not git.run("var", "GIT_COMMITTER_IDENT", check=False):  # A CI job often has none.
            committer = ["-c", "user.name=hookspan", "-c", "user.email=hookspan@localhost"]
        git.run(*committer, "notes", "--ref", REF, "add", "--force", "-C", blob, commit)
        return True

    def _keep(self, commit: str, content: bytes | None) -> None:
        """Remembers a commit's note, or else why it cannot be used."""
        self._read[commit] = None
        try:
            if content is None:
                raise ValueError(f"it was not fetched, or is larger than {_LARGEST // 10**6} MB")
            self._read[commit] = note = _parsed(content)
        except (ValueError, RecursionError) as error:
            self.problems.append(f"The note of commit {commit[:12]} is malformed, and was skipped: {error}.")
        else:
            self._described.update(note.described)

    def _search_for(self, key: str, named_by: str) -> None:
        """Reads other notes until one describes `key`. The search goes through all of them, so it is made only once."""
        if key in self._described or key in self._searched_for:
            return
        self._searched_for.add(key)
        options = "--files-with-matches", "--fixed-strings", "--null", "--no-color"
        found = self._git.run("grep", *options, "-e", json.dumps(key), REF, "--", check=False)
        for name in found.decode(errors="replace").split("\0"):
            # A note's path is its commit's id, which git splits into folders once there are many.
            self.read([name.removeprefix(f"{REF}:").replace("/", "")])
            if key in self._described:
                return
        self.problems.append(
            f"The note of commit {named_by[:12]} names a session that no note describes. Its lines count as human."
        )


def fits_a_note(path: str) -> bool:
    """Whether a note can name this file.

    The format has no escapes, so what follows a line break in a name must not look like a part of the note.
    """
    return re.search(r'\n |\n---\r?\n|["\r]\n', path) is None


def runs_in(numbers: list[int]) -> list[tuple[int, int]]:
    """The first and the last of each stretch of consecutive numbers. `numbers` is sorted."""
    runs: list[tuple[int, int]] = []
    for number in numbers:
        first = number
        if runs and runs[-1][1] == number - 1:
            first, _ = runs.pop()
        runs.append((first, number))
    return runs


def _parsed(data: bytes) -> Note:
    """Reads a note. It raises ValueError, with the reason, if `data` is none."""
    parts = _DIVIDER.split(os.fsdecode(data).replace("\r\n", "\n"), maxsplit=1)
    if len(parts) != 2:
        raise ValueError("it has no line with --- before its metadata")
    attested, metadata = parts
    about = json.loads(metadata)
    if not str(about.get("schema_version")).startswith("authorship/3."):
        raise ValueError(f"its schema_version is not {_SCHEMA}")
    return Note(_files_in(attested), _described_in(about), is_ours=about.get("generator") == "hookspan")


def _files_in(attested: str) -> dict[str, list[tuple[range, str]]]:
    """Reads the part above the divider: each file's name, with an indented entry for each key that wrote in it."""
    files: dict[str, list[tuple[range, str]]] = {}
    name_lines: list[str] = []  # Those since the last entry. A quoted name may go over several.
    entries = None
    for line in attested.split("\n"):
        if not line.startswith("  "):
            name_lines.append(line)
            continue
        if any(name_lines):
            entries = files.setdefault(_last_name_in(name_lines), [])
        name_lines = []
        if line.isspace():
            continue
        entry = _ENTRY.fullmatch(line)
        if entry is None or entries is None:
            raise ValueError("it has a line that is neither a file nor a list of lines")
        key = entry[1].partition("::")[0]
        entries += [(lines, key) for lines in _ranges_in(entry[2])]
    return files


def _last_name_in(lines: list[str]) -> str:
    """The file that the next entry belongs to. Any names before the last are of files that have no entry."""
    text = "\n".join(lines).rstrip()
    if text.endswith('"'):
        opening = f"\n{text[:-1]}".rfind('\n"')
        if opening >= 0:
            return text[opening + 1 : -1]
    return text.rpartition("\n")[2]


def _ranges_in(text: str) -> Iterator[range]:
    """Reads line numbers such as `1-4,9`."""
    for part in filter(None, text.split(",")):
        ends = _RANGE.fullmatch(part)
        if ends is None:
            raise ValueError("it has a list of lines that cannot be read")
        yield range(int(ends[1]), int(ends[2] or ends[1]) + 1)


def _described_in(about: Json) -> dict[str, Writer | None]:
    """Who each key in a note's metadata stands for. None is a person."""
    described: dict[str, Writer | None] = dict.fromkeys(mapping(about.get("humans")))
    for section in ("sessions", "prompts"):
        for key, record in mapping(about.get(section)).items():
            agent = mapping(mapping(record).get("agent_id"))
            if "tool" in agent and "id" in agent:
                model = str(agent.get("model") or "")
                described[key] = Writer(agent=str(agent["tool"]), session_id=str(agent["id"]), model=model or None)
    return described


def _written(commit: str, files: Mapping[str, Mapping[int, Writer]]) -> bytes:
    """The text of a commit's note. The same authors always give the same bytes, so writing it again changes nothing."""
    lines = []
    sessions: dict[str, Writer] = {}
    counts: Counter[str] = Counter()
    for path, writers in sorted(files.items()):
        numbers = defaultdict(list)
        for number, writer in sorted(writers.items()):
            key = hashlib.sha256(os.fsencode(f"{writer.agent}:{writer.session_id}")).hexdigest()[:16]
            numbers[key].append(number)
            sessions[key] = writer
            counts[key] += 1
        if _NEEDS_QUOTES.search(path):
            lines.append(f'"{path}"')
        else:
            lines.append(path)
        lines += [f"  {key} {_as_ranges(each)}" for key, each in numbers.items()]
    prompts = {
        key: {
            "agent_id": {"tool": writer.agent, "id": writer.session_id, "model": writer.model or "unknown"},
            "total_additions": counts[key],
            "total_deletions": 0,
            "accepted_lines": counts[key],
            "overriden_lines": 0,  # The standard spells it so.
        }
        for key, writer in sessions.items()
    }
    about = {"schema_version": _SCHEMA, "generator": "hookspan", "base_commit_sha": commit, "prompts": prompts}
    return os.fsencode("\n".join([*lines, "---", json.dumps(about, indent=2), ""]))


def _as_ranges(numbers: list[int]) -> str:
    ranges = []
    for first, last in runs_in(numbers):
        if first == last:
            ranges.append(str(first))
        else:
            ranges.append(f"{first}-{last}")
    return ",".join(ranges)
