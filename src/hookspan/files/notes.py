"""Authors as git notes, in the Git AI Standard 3.0.0.

A commit's note lists, for each file, the lines that the commit added and an agent's session wrote:

    src/cart.py
      d9978a8723e02b52 1-4,9
    ---
    {"schema_version": "authorship/3.0.0", "base_commit_sha": ..., "prompts": {"d9978a8723e02b52": {"agent_id": ...}}}
"""

from __future__ import annotations

import hashlib
import itertools
import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .git import Git
from .ledger import Writer

REF = "refs/notes/ai"
_SCHEMA = "authorship/3.0.0"
_LARGEST = 20_000_000
_ENTRY = re.compile(r"  (\S+) (\d{1,9}(?:-\d{1,9})?(?:,\d{1,9}(?:-\d{1,9})?)*)")


@dataclass
class Note:
    files: dict[str, list[tuple[range, Writer]]]
    is_ours: bool

    def writer(self, path: str, line: int) -> Writer | None:
        return next((writer for lines, writer in reversed(self.files.get(path, ())) if line in lines), None)


class Notes:
    """A repository's notes, read as they are asked for. `problems` names those that are malformed."""

    def __init__(self, git: Git) -> None:
        self.problems: list[str] = []
        self._git = git
        listed = git.run("notes", "--ref", REF, "list", check=False).decode().split()
        self._blobs = dict(zip(listed[1::2], listed[::2], strict=True))
        self._read: dict[str, Note | None] = {}

    def __bool__(self) -> bool:
        return bool(self._blobs)

    def of(self, commit: str) -> Note | None:
        if commit in self._blobs and commit not in self._read:
            self._read[commit] = None
            try:
                if int(self._git.run("cat-file", "-s", self._blobs[commit])) > _LARGEST:
                    raise ValueError(f"it is larger than {_LARGEST // 10**6} MB")
                self._read[commit] = _parsed(self._git.run("cat-file", "blob", self._blobs[commit]))
            except (ValueError, RecursionError) as error:
                self.problems.append(f"The note of commit {commit[:12]} is malformed, and was skipped: {error}.")
        return self._read.get(commit)

    def is_anothers(self, commit: str) -> bool:
        note = self.of(commit)
        return commit in self._blobs and not (note and note.is_ours)

    def write(self, commit: str, files: Mapping[str, Mapping[int, Writer]]) -> bool:
        """`files` has each one's writers by line number. Returns whether the note is new or has changed."""
        git = self._git
        blob = git.run("hash-object", "-w", "--stdin", input=_written(commit, files)).decode().strip()
        if self._blobs.get(commit) == blob:
            return False
        has_name = git.run("var", "GIT_COMMITTER_IDENT", check=False)  # A CI job often has none.
        name = () if has_name else ("-c", "user.name=hookspan", "-c", "user.email=hookspan@localhost")
        git.run(*name, "notes", "--ref", REF, "add", "--force", "-C", blob, commit)
        return True


def _parsed(data: bytes) -> Note:
    attested, divider, rest = ("\n" + os.fsdecode(data).replace("\r\n", "\n")).partition("\n---\n")
    if not divider:
        raise ValueError("it has no line with ---")
    about = json.loads(rest)
    if not isinstance(about, dict) or not str(about.get("schema_version")).startswith("authorship/3."):
        raise ValueError(f"its schema_version is not {_SCHEMA}")
    files: dict[str, list[tuple[range, Writer]]] = {}
    entries = None
    for line in filter(None, attested.split("\n")):
        entry = _ENTRY.fullmatch(line.rstrip())
        if not line.startswith(" "):
            entries = files.setdefault(line[1:-1] if line[0] == line[-1] == '"' else line, [])
        elif entry is None or entries is None:
            raise ValueError("it has a line that is neither a file nor a list of lines")
        elif not entry[1].startswith("h_"):  # git-ai lists people too.
            writer = _writer(about, entry[1])
            ranges = (each.split("-") for each in entry[2].split(","))
            entries += [(range(int(ends[0]), int(ends[-1]) + 1), writer) for ends in ranges]
    return Note(files, is_ours=about.get("generator") == "hookspan")


def _writer(about: dict[str, Any], key: str) -> Writer:
    """Newer versions of git-ai have `sessions` beside `prompts`, and add a suffix to their keys."""
    try:
        agent = {**about.get("sessions", {}), **about["prompts"]}[key.partition("::")[0]]["agent_id"]
        return Writer(str(agent["tool"]), str(agent["id"]), str(agent["model"]) if agent.get("model") else None)
    except (LookupError, TypeError, AttributeError):
        raise ValueError("it names a session that it does not describe") from None


def _written(commit: str, files: Mapping[str, Mapping[int, Writer]]) -> bytes:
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
        lines.append(f'"{path}"' if re.search(r'\s|\A"|\A---\Z', path) else path)
        lines += [f"  {key} {_as_ranges(each)}" for key, each in numbers.items()]
    prompts = {
        key: {
            "agent_id": {"tool": writer.agent, "id": writer.session_id, "model": writer.model or "unknown"},
            "messages": [],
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
    runs = (
        [number for _, number in run]
        for _, run in itertools.groupby(enumerate(numbers), lambda each: each[1] - each[0])
    )
    return ",".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)
