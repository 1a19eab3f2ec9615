"""The line ledger: for each checkout, versions of files as fingerprints, with the call that wrote each line.

Versions are filed under the folder that they were written in. `landmarks` ties the folders of one repository together:
see `repository`. A file in no checkout is filed under `LOOSE`, by its whole path. A checkout also has the versions
that were filed for its files under a folder above it, so nothing needs moving when someone runs `git init`.

A call that was forgotten keeps only its agent, model and time, so that its lines stay an agent's. A version that only
such calls wrote is filed under a `hidden` path, since a file's name may say whose data it held.

It also holds the snapshots of calls that are running, since each command hook is a process of its own.
"""

from __future__ import annotations

import hashlib
import json
import os
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from .._json import SECOND
from ..store.database import Database
from .lines import Lines, packed, packed_words, unpacked, unpacked_text

HUMAN = 0
LOOSE = os.sep
FORGOTTEN = ""  # In place of a call's session and trace. A trace that is NULL is still to be named.
UNSURE = 1 << 62  # A bit of an author: the line changed during the call, and a person may have been the one.
_SHARED = 1  # Another: a call that ran at the same time may have been the one.
_HIDDEN = b".forgotten-"
_MOST_LANDMARKS = 40  # Of one checkout: half from its beginning, which is least likely to be rewritten.
_MOST_VERSIONS = 100  # Of one file.
_WEEK = 7 * 86_400 * SECOND
_MIGRATIONS = (
    (
        """CREATE TABLE calls (
            id INTEGER PRIMARY KEY, agent TEXT NOT NULL, session_id TEXT NOT NULL, tool_call_id TEXT, trace_id TEXT
        )""",
        """CREATE TABLE versions (
            id INTEGER PRIMARY KEY, checkout BLOB NOT NULL, path BLOB NOT NULL, head TEXT,
            lines BLOB NOT NULL, authors BLOB NOT NULL
        )""",
        "CREATE INDEX by_file ON versions (checkout, path)",
        """CREATE TABLE running (
            id INTEGER PRIMARY KEY, agent TEXT NOT NULL, session_id TEXT NOT NULL, key TEXT NOT NULL,
            started INTEGER NOT NULL, snapshots TEXT NOT NULL
        )""",
        "CREATE TABLE contents (stamp TEXT PRIMARY KEY, at INTEGER NOT NULL, lines BLOB)",
        "CREATE INDEX by_age ON contents (at)",
        """CREATE TABLE folders (
            agent TEXT NOT NULL, session_id TEXT NOT NULL, folder BLOB NOT NULL, at INTEGER NOT NULL,
            PRIMARY KEY (agent, session_id, folder)
        )""",
    ),
    (
        "ALTER TABLE calls ADD COLUMN model TEXT",
        "ALTER TABLE versions ADD COLUMN words BLOB",
        "DROP INDEX by_file",
        "CREATE INDEX by_file ON versions (path, checkout)",
        "ALTER TABLE contents ADD COLUMN words BLOB",
        "DELETE FROM contents WHERE NOT EXISTS (SELECT 1 FROM running)",  # It is a cache, and these lack their words.
        "CREATE TABLE landmarks (checkout BLOB NOT NULL, landmark TEXT NOT NULL, PRIMARY KEY (checkout, landmark))",
        """INSERT OR IGNORE INTO landmarks SELECT checkout, coalesce(head, '') FROM versions ORDER BY id""",
    ),
    (
        # For forgetting by age. An older call is dated by its session's last sign, or else by this upgrade.
        "ALTER TABLE calls ADD COLUMN at INTEGER",
        """UPDATE calls SET at = coalesce(
            (SELECT max(at) FROM folders WHERE agent = calls.agent AND session_id = calls.session_id),
            strftime('%s', 'now') * 1000000000
        )""",
    ),
)


def author(call: int, shared: bool, unsure: bool = False) -> int:
    """The number that is stored for each line that a call wrote: the call's id, between two bits of doubt."""
    number = call << 1
    if shared:
        number |= _SHARED
    if unsure:
        number |= UNSURE
    return number


def call_of(author: int) -> int:
    """The id of the call in a number that `author` made."""
    return (author & ~UNSURE) >> 1


def hidden(path: bytes) -> bytes:
    """What a forgotten file is filed under in place of its path. Only someone who knows the path can find it."""
    if path.startswith(_HIDDEN):
        return path
    return _HIDDEN + hashlib.sha256(path).hexdigest()[:32].encode()


class CallIds(NamedTuple):
    """What leads from a line to the trace of its call: the tool call's id, the trace's id and the model's name."""

    call: str | None
    trace: str | None
    model: str | None = None


class Writer(NamedTuple):
    """The agent that wrote a line. A git note names no call or trace, and a forgotten call no session either."""

    agent: str
    session_id: str
    model: str | None
    tool_call_id: str | None = None
    trace_id: str | None = None
    shared: bool = False
    unsure: bool = False


@dataclass(frozen=True)
class Version:
    """A file as one call left it."""

    id: int
    head: str | None  # The commit that was checked out before it was written.
    lines: Lines
    authors: Lines  # For each line, `HUMAN` or a number that `author` made.


@dataclass
class Running:
    """A call that has begun and not yet ended."""

    id: int
    key: str  # What its end will name it by.
    started: int  # In nanoseconds.
    snapshots: dict[str, Any]  # The fields of a `Snapshot` for each folder, or None where taking it failed.


class Ledger:
    """The file `lines.db` in `home`. `patience` is how many seconds to wait while another process writes to it."""

    def __init__(self, home: str | Path, patience: float = 30) -> None:
        self.database = Database(Path(home, "lines.db"), _MIGRATIONS, patience)

    @contextmanager
    def writing(self) -> Iterator[OpenLedger]:
        with self.database.writing() as db:
            yield OpenLedger(db)

    @contextmanager
    def reading(self) -> Iterator[OpenLedger]:
        with self.database.reading() as db:
            yield OpenLedger(db)


class OpenLedger:
    """The queries of the ledger while it is open. With no `db`, as before anything was written, it reads as empty.

    Paths are stored as bytes, since they need not be valid text.
    """

    def __init__(self, db: sqlite3.Connection | None) -> None:
        self._db = db

    def _run(self, query: str, *values: object) -> list[Any]:
        if self._db is None:
            return []
        return self._db.execute(query, values).fetchall()

    def versions(self, checkouts: Sequence[str], path: str, limit: int = _MOST_VERSIONS) -> list[Version]:
        """The versions of the file at `path` in any of `checkouts`, the latest first."""
        ids: list[int] = []
        for prefix, folders in _filings(checkouts).items():
            query = f"SELECT id FROM versions WHERE path IN (?, ?) AND {_among(folders)}"
            filed = prefix + os.fsencode(path)
            ids += [id_ for (id_,) in self._run(query, filed, hidden(filed), *folders)]
        query = "SELECT id, head, lines, words, authors FROM versions WHERE id IN (SELECT value FROM json_each(?))"
        rows = self._run(f"{query} ORDER BY id DESC LIMIT ?", json.dumps(ids), limit)
        return [
            Version(id=id_, head=head, lines=unpacked_text(lines, words), authors=unpacked(authors))
            for id_, head, lines, words, authors in rows
        ]

    def paths(self, checkouts: Sequence[str]) -> list[str]:
        """The paths of the files that have a version in any of `checkouts`."""
        paths = []
        for prefix, folders in _filings(checkouts).items():
            query = f"SELECT DISTINCT path FROM versions WHERE substr(path, 1, ?) = ? AND {_among(folders)}"
            paths += [path.removeprefix(prefix) for (path,) in self._run(query, len(prefix), prefix, *folders)]
        return [os.fsdecode(path) for path in dict.fromkeys(paths)]

    def landmarks(self) -> list[tuple[str, str]]:
        """Every checkout's landmarks, as pairs of the checkout and one landmark."""
        return [(os.fsdecode(folder), mark) for folder, mark in self._run("SELECT checkout, landmark FROM landmarks")]

    def add_landmarks(self, checkout: str, landmarks: Iterable[str | None]) -> None:
        """Notes what a checkout's repository can be recognised by. Only the oldest and the newest are kept."""
        folder = os.fsencode(checkout)
        for landmark in landmarks:
            self._run("INSERT OR IGNORE INTO landmarks VALUES (?, ?)", folder, landmark or "")
        rows = self._run("SELECT rowid FROM landmarks WHERE checkout = ? ORDER BY rowid", folder)
        for (row,) in rows[_MOST_LANDMARKS // 2 : -_MOST_LANDMARKS // 2]:
            self._run("DELETE FROM landmarks WHERE rowid = ?", row)

    def add_version(self, checkout: str, path: str, version: Version) -> None:
        """Stores a file's latest version in place of any with the same id, and drops its oldest beyond the limit."""
        folder = os.fsencode(checkout)
        file = os.fsencode(path)
        self._run("DELETE FROM versions WHERE id = ?", version.id)
        values = folder, file, version.head, packed(version.lines), packed(version.authors), packed_words(version.lines)
        self._run("INSERT INTO versions VALUES (NULL, ?, ?, ?, ?, ?, ?)", *values)
        oldest = "SELECT id FROM versions WHERE checkout = ? AND path IN (?, ?) ORDER BY id DESC LIMIT -1 OFFSET ?"
        self._run(f"DELETE FROM versions WHERE id IN ({oldest})", folder, file, hidden(file), _MOST_VERSIONS)

    def add_call(self, agent: str, session: str, ids: CallIds) -> int:
        """Stores a call that changed files, and returns its number in the ledger."""
        self._run("INSERT INTO calls VALUES (NULL, ?, ?, ?, ?, ?, ?)", agent, session, *ids, time.time_ns())
        return int(self._run("SELECT last_insert_rowid()")[0][0])

    def name_call(self, entry: int, ids: CallIds) -> None:
        """Fills in a call's ids later. A command hook knows no trace, and with some agents no call or model."""
        update = "UPDATE calls SET tool_call_id = ?, trace_id = ?, model = ? WHERE id = ? AND session_id != ?"
        self._run(update, *ids, entry, FORGOTTEN)

    def writer(self, author: int) -> Writer | None:
        """The call that a line's author stands for. It is None for a person."""
        query = "SELECT agent, session_id, model, tool_call_id, trace_id FROM calls WHERE id = ?"
        rows = self._run(query, call_of(author))
        if not rows:
            return None
        return Writer(*rows[0])._replace(shared=bool(author & _SHARED), unsure=bool(author & UNSURE))

    def has_loose_ends(self) -> bool:
        """Whether any call is still running, or still waits for `name_call`."""
        return bool(self._run("SELECT 1 FROM running UNION ALL SELECT 1 FROM calls WHERE trace_id IS NULL LIMIT 1"))

    def running(self, agent: str | None = None, session: str | None = None) -> list[Running]:
        """The running calls of one session or, with no arguments, of all. The oldest is first."""
        query = "SELECT id, key, started, snapshots FROM running WHERE ?1 IS NULL OR agent = ?1 AND session_id = ?2"
        rows = self._run(f"{query} ORDER BY id", agent, session)
        return [Running(id_, key, started, json.loads(snapshots)) for id_, key, started, snapshots in rows]

    def start(self, agent: str, session: str, call: Running) -> None:
        """Stores a call as running, and clears away what sessions left behind over a week ago."""
        long_ago = call.started - _WEEK
        self._run("DELETE FROM running WHERE started < ?", long_ago)
        self._run("DELETE FROM folders WHERE at < ?", long_ago)
        values = agent, session, call.key, call.started, json.dumps(call.snapshots)
        self._run("INSERT INTO running VALUES (NULL, ?, ?, ?, ?, ?)", *values)

    def update(self, call: Running) -> None:
        self._run("UPDATE running SET snapshots = ? WHERE id = ?", json.dumps(call.snapshots), call.id)

    def stop(self, id_: int) -> None:
        """Removes a running call. Old contents go only when none is left, since any snapshot may refer to them."""
        self._run("DELETE FROM running WHERE id = ?", id_)
        self._run("DELETE FROM contents WHERE at < ? AND NOT EXISTS (SELECT 1 FROM running)", time.time_ns() - _WEEK)

    def contents(self, stamps: Sequence[str]) -> dict[str, Lines | None]:
        """The lines that files had at those of `stamps` that are known. None is a binary, huge or unreadable file."""
        contents: dict[str, Lines | None] = {}
        for stamp, lines, words in self._contents("lines, words", stamps):
            if lines is None:
                contents[stamp] = None
            else:
                contents[stamp] = unpacked_text(lines, words)
        return contents

    def known(self, stamps: Sequence[str]) -> set[str]:
        """Those of `stamps` whose contents are stored."""
        return {stamp for stamp, _ in self._contents("NULL", stamps)}

    def _contents(self, column: str, stamps: Sequence[str]) -> list[Any]:
        query = f"SELECT stamp, {column} FROM contents WHERE stamp IN (SELECT value FROM json_each(?))"
        return self._run(query, json.dumps(stamps))

    def add_contents(self, contents: dict[str, Lines | None]) -> None:
        """Stores files' lines by their stamps, so that they can still be compared once the files have changed."""
        for stamp, lines in contents.items():
            packed_lines = None
            if lines is not None:
                packed_lines = packed(lines)
            values = stamp, time.time_ns(), packed_lines, packed_words(lines)
            self._run("INSERT OR REPLACE INTO contents VALUES (?, ?, ?, ?)", *values)

    def folders(self, agent: str, session: str) -> list[str]:
        """The folders that a session is known to work in, the latest first."""
        query = "SELECT folder FROM folders WHERE agent = ? AND session_id = ? ORDER BY at DESC"
        return [os.fsdecode(folder) for (folder,) in self._run(query, agent, session)]

    def add_folders(self, agent: str, session: str, folders: Sequence[str]) -> None:
        for folder in folders:
            values = agent, session, os.fsencode(folder), time.time_ns()
            self._run("INSERT OR REPLACE INTO folders VALUES (?, ?, ?, ?)", *values)


def _filings(checkouts: Sequence[str]) -> dict[bytes, list[bytes]]:
    """The folders under which the files of `checkouts` may be filed, by what stands before their paths there.

    The file `a.py` of `/src/shop` may also be `shop/a.py` under `/src`, or `src/shop/a.py` under `/`.
    """
    filings = {b"": [os.fsencode(checkout) for checkout in checkouts]}
    for checkout in map(Path, checkouts):
        for above in checkout.parents:
            prefix = os.fsencode(f"{checkout.relative_to(above).as_posix()}/")
            filings.setdefault(prefix, []).append(os.fsencode(above))
    return filings


def _among(checkouts: Sequence[bytes]) -> str:
    return f"checkout IN ({', '.join('?' * len(checkouts))})"
