"""Forgetting in the files that are no databases. They may be damaged, so they are searched, and not parsed."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from .. import _names as names
from .. import _seen
from .._json import SECOND, parse, string
from .._resource import resource_attributes
from .scope import Scope, mentions

_SESSION_FIELDS = ("session", "session_id", names.CONVERSATION_ID)


@dataclass
class Found:
    """The files that are to go as a whole, and the lines that are to go from `hooks.log`."""

    files: list[Path] = field(default_factory=list)
    log_lines: list[str] = field(default_factory=list)


def find(home: Path, scope: Scope) -> Found:
    """Looks for what `scope` covers, and changes nothing."""
    found = Found()
    for path in (*home.glob("spool/*"), *home.glob("set-aside/*")):
        with suppress(FileNotFoundError):  # A flush has taken it.
            if path.is_file() and _is_record_in(scope, path):
                found.files.append(path)
    found.files += _session_files(home, scope)
    found.log_lines = [line for line in _log_of(home) if _is_line_in(scope, line)]
    return found


def sessions_of(home: Path, users: tuple[str, ...]) -> Iterator[str]:
    """The sessions whose agent was given one of `users` as a resource attribute."""
    for path in (home / _seen.FOLDER).glob("*"):
        with suppress(FileNotFoundError, ValueError):  # It is gone, or it is a lock.
            resource = resource_attributes(string(parse(path.read_bytes()).get("resource")))
            if resource.get(names.USER_ID) in users:
                yield _seen.session_of(path.name)


def erase(home: Path, found: Found) -> None:
    """Deletes what was found. The log is read again, since a hook may have added to it."""
    for path in found.files:
        path.unlink(missing_ok=True)
    if found.log_lines:
        going = set(found.log_lines)
        kept = [line for line in _log_of(home) if line not in going]
        if kept:
            (home / "hooks.log").write_text("".join(kept), encoding="utf-8")
        else:
            (home / "hooks.log").unlink()


def _is_record_in(scope: Scope, path: Path) -> bool:
    """Whether a hook's event, or a span that was set aside, goes."""
    at = path.stat().st_mtime_ns
    if dated := re.match(r"\d{20}", path.name):  # An event's name begins with its time.
        at = int(dated[0])
    if at < scope.request.before:
        return True
    text = path.read_text(encoding="utf-8", errors="replace")
    for conversation in *scope.conversations, *scope.stretches:
        is_named = any(f'"{name}": {json.dumps(conversation)}' in text for name in _SESSION_FIELDS)
        if is_named and scope.covers(conversation, at):
            return True
    return False


def _session_files(home: Path, scope: Scope) -> Iterator[Path]:
    """The files in `seen/` that go: what a session's first hook found out, and its follower's locks.

    Their names have the session's id in hex.
    """
    in_hex = {_seen.in_hex(id_) for id_ in scope.conversations}
    for path in (home / _seen.FOLDER).glob("*"):
        with suppress(FileNotFoundError):
            if in_hex.intersection(re.split("[-.]", path.name)) or path.stat().st_mtime_ns < scope.request.before:
                yield path


def _log_of(home: Path) -> list[str]:
    try:
        return (home / "hooks.log").read_text(encoding="utf-8", errors="replace").splitlines(keepends=True)
    except FileNotFoundError:
        return []


def _is_line_in(scope: Scope, line: str) -> bool:
    """Whether a line of the log goes: it is too old, or has an id that goes, as it is or in a file's name."""
    with suppress(ValueError):
        written = time.mktime(time.strptime(line[:19], "%Y-%m-%d %H:%M:%S"))
        if written * SECOND < scope.request.before:
            return True
    return mentions(line, scope.ids) or any(f"-{_seen.in_hex(id_)}" in line for id_ in scope.conversations)
