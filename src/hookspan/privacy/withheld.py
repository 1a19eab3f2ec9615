"""Notes of what a traced client or the command hooks withheld from a session, so that an import withholds the same.

Each note is a small file, `withheld/SESSION.HASH.json`, named by what it says. So writers need no lock, and a session
that was resumed under several policies has several. A note may name one of the session's responses. A fork has another
id, but its log has a copy of that response.

Both ids stand here as hashes. So a note can outlive `hookspan forget`, and still guard the session's later turns.

A note holds no key, secret or pattern of `redact`, which may spell out what it hides. For a pattern, and for a secret
that the client knew by its value and met, it has a short digest, by which an import can tell whether it knows the same.
"""

from __future__ import annotations

import hashlib
import json
import os
import threading
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from .._faults import contained, warn_once
from .._home import home
from .allowlist import DEFAULT_VERSION
from .policy import Policy, changed, strictest
from .switches import captures_content

FORMAT = 1
FOLDER = "withheld"


def withholds_anything(policy: Policy) -> bool:
    """Whether it keeps back what an import with no settings would store."""
    has_rules = any((policy.private_tools, policy.deny_fields, policy.redact, policy.mask, policy.personal))
    is_narrower = policy.version < DEFAULT_VERSION or policy.max_bytes < Policy().max_bytes
    return has_rules or is_narrower or not captures_content(policy.content)


@contained
def note_soon(policy: Policy, session_id: str, response_id: str | None, secrets: Collection[str]) -> None:
    """Leaves a note without waiting for the disk. The thread is no daemon, so that the process waits as it exits."""
    if secrets or withholds_anything(policy):
        arguments = home(), policy, session_id, response_id, tuple(secrets)
        threading.Thread(target=note, args=arguments, name="hookspan-note", daemon=False).start()


@contained
def note(
    home: Path, policy: Policy, session_id: str, response_id: str | None = None, secrets: Collection[str] = ()
) -> None:
    """Leaves a note of what `policy` withholds from a session, unless that is nothing or the same note is there.

    `secrets` are those that were masked by their values. A failure is only a warning, since the agent must go on.
    """
    if not (secrets or withholds_anything(policy)):
        return
    text = json.dumps(
        {
            "format": FORMAT,
            "response": response_id and _hashed(response_id),
            "version": policy.version,
            "content": captures_content(policy.content),
            "deny_fields": policy.deny_fields,
            "private_tools": policy.private_tools,
            "personal": policy.personal,
            "max_bytes": policy.max_bytes,
            "digests": sorted(_digests(policy, secrets, _hashed(session_id))),
            "has_mask": policy.mask is not None,
        }
    )
    folder = home / FOLDER
    path = folder / f"{_hashed(session_id)}.{_hashed(text)[:12]}.json"
    partial = path.with_suffix(f".{os.urandom(6).hex()}.tmp")
    try:
        if path.exists():
            return
        home.mkdir(0o700, parents=True, exist_ok=True)
        folder.mkdir(0o700, exist_ok=True)
        partial.touch(0o600)
        partial.write_text(text)
        partial.replace(path)
    except OSError as error:
        warn_once(
            f"hookspan could not note its policy in {folder} ({error.strerror}), so `hookspan import` on this machine "
            "would not know what was withheld. Set HOOKSPAN_HOME to a folder that it can write to."
        )


def files_of(home: Path, session_id: str) -> list[Path]:
    """The files of one session's notes."""
    return list((home / FOLDER).glob(f"{_hashed(session_id)}.*"))


@dataclass(frozen=True)
class _Note:
    """One note as it was read. Its ids are hashes."""

    session_id: str
    policy: Policy  # It lacks the client's mask and patterns.
    response_id: str | None = None
    digests: frozenset[str] = frozenset()  # Of the client's patterns and secrets.
    has_mask: bool = False

    def can_be_kept_by(self, policy: Policy, secrets: Collection[str]) -> bool:
        """Whether an import has all the patterns and secrets that the client had. No note can vouch for a mask."""
        return not self.has_mask and self.digests <= _digests(policy, secrets, self.session_id)


class Notes:
    """All the notes on this machine, as they were when this was made."""

    def __init__(self, home: Path) -> None:
        self._by_id: dict[str | None, list[_Note]] = defaultdict(list)  # By their session's, and their response's.
        folder = home / FOLDER
        if not folder.exists():
            return
        # Not a glob, which would take a folder that it may not read for an empty one.
        for name in os.listdir(folder):
            if name.endswith(".json"):
                each = _read(folder / name)
                self._by_id[each.session_id].append(each)
                self._by_id[each.response_id].append(each)

    def tightened(
        self, policy: Policy, session_id: str, response_ids: Iterable[str | None], secrets: Collection[str] = ()
    ) -> tuple[Policy, bool]:
        """`policy` with all that clients withheld from this session, and whether that could be done exactly.

        If it could not, the policy has no content. `secrets` are those that the import knows by their values.
        """
        notes: list[_Note] = []
        for id_ in (session_id, *response_ids):
            if id_:
                notes += self._by_id.get(_hashed(id_), ())
        tight = strictest(policy, *(each.policy for each in notes))
        if all(each.can_be_kept_by(policy, secrets) for each in notes):
            return tight, True
        return changed(tight, content=False), False


def _read(path: Path) -> _Note:
    """Reads a note. One that is damaged, or from a newer release, counts as having a mask, which withholds content."""
    session_id = path.name.partition(".")[0]
    unknown = _Note(session_id, Policy(), has_mask=True)
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] != FORMAT:
            return unknown
        settings = ("version", "content", "deny_fields", "private_tools", "personal", "max_bytes")
        return _Note(
            session_id=session_id,
            policy=Policy(**{name: stored[name] for name in settings}),
            response_id=stored["response"] and str(stored["response"]),
            digests=frozenset(stored["digests"]),
            has_mask=stored["has_mask"],
        )
    except (OSError, ValueError, LookupError, TypeError):
        return unknown


def _hashed(id_: str) -> str:
    return hashlib.sha256(id_.encode(errors="replace")).hexdigest()[:32]


def _digests(policy: Policy, secrets: Collection[str], session_id: str) -> set[str]:
    """A digest of each secret and pattern. It is long enough to tell a few apart, and too short to give one away."""
    texts = [*secrets, *(f"{pattern.flags} {pattern.pattern}" for pattern in policy.redact)]
    return {hashlib.sha256(f"{session_id} {text!a}".encode()).hexdigest()[:4] for text in texts}
