"""The line ledger: for each checkout, versions of files as fingerprints, with the call that wrote each line.

It also holds the snapshots of calls that are running, since each command hook is a process of its own.
"""

from __future__ import annotations

import json
import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._json import SECOND
from ..store.database import Database
from .lines import Lines, packed, unpacked

HUMAN = 0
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
)


def author(call: int, shared: bool) -> int:
    return call << 1 | shared


@dataclass(frozen=True)
class Version:
    """`head` is the commit that was checked out before it was written."""

    id: int
    head: str | None
    lines: Lines
    authors: Lines


@dataclass
class Running:
    id: int
    key: str
    started: int
    snapshots: dict[str, Any]


class Ledger:
    def __init__(self, home: str | Path, patience: float = 30) -> None:
        self._database = Database(Path(home, "lines.db"), _MIGRATIONS, patience)

    @contextmanager
    def writing(self) -> Iterator[OpenLedger]:
        with self._database.writing() as db:
            yield OpenLedger(db)

    @contextmanager
    def reading(self) -> Iterator[OpenLedger]:
        with self._database.reading() as db:
            yield OpenLedger(db)


class OpenLedger:
    """The ledger while it is open. Paths are stored as bytes, since they need not be valid text."""

    def __init__(self, db: sqlite3.Connection | None) -> None:
        self._db = db

    def _run(self, query: str, *values: object) -> list[Any]:
        return self._db.execute(query, values).fetchall() if self._db else []

    def versions(self, checkout: str, path: str, limit: int = _MOST_VERSIONS) -> list[Version]:
        """The latest first."""
        query = "SELECT id, head, lines, authors FROM versions WHERE checkout = ? AND path = ? ORDER BY id DESC LIMIT ?"
        rows = self._run(query, os.fsencode(checkout), os.fsencode(path), limit)
        return [Version(id_, head, unpacked(lines), unpacked(authors)) for id_, head, lines, authors in rows]

    def paths(self, checkout: str) -> list[str]:
        rows = self._run("SELECT DISTINCT path FROM versions WHERE checkout = ?", os.fsencode(checkout))
        return [os.fsdecode(path) for (path,) in rows]

    def add_version(self, checkout: str, path: str, version: Version) -> None:
        """It replaces the one of the same id, if there is one."""
        file = os.fsencode(checkout), os.fsencode(path)
        self._run("DELETE FROM versions WHERE id = ?", version.id)
        values = *file, version.head, packed(version.lines), packed(version.authors)
        self._run("INSERT INTO versions VALUES (NULL, ?, ?, ?, ?, ?)", *values)
        oldest = "SELECT id FROM versions WHERE checkout = ? AND path = ? ORDER BY id DESC LIMIT -1 OFFSET ?"
        self._run(f"DELETE FROM versions WHERE id IN ({oldest})", *file, _MOST_VERSIONS)

    def add_call(self, agent: str, session: str, call_id: str | None, trace_id: str | None) -> int:
        self._run("INSERT INTO calls VALUES (NULL, ?, ?, ?, ?)", agent, session, call_id, trace_id)
        return int(self._run("SELECT last_insert_rowid()")[0][0])

    def name_call(self, entry: int, call_id: str | None, trace_id: str) -> None:
        """A command hook does not know its trace, and with some agents not its call."""
        self._run("UPDATE calls SET tool_call_id = ?, trace_id = ? WHERE id = ?", call_id, trace_id, entry)

    def about(self, author: int) -> dict[str, Any]:
        query = "SELECT agent, session_id, tool_call_id, trace_id FROM calls WHERE id = ?"
        (row,) = self._run(query, author >> 1) or [(None,) * 4]
        ids = dict(zip(("agent", "session_id", "tool_call_id", "trace_id"), row, strict=True))
        return {"author": "human" if author == HUMAN else "ai", **ids, "shared": bool(author & 1)}

    def has_loose_ends(self) -> bool:
        return bool(self._run("SELECT 1 FROM running UNION ALL SELECT 1 FROM calls WHERE trace_id IS NULL LIMIT 1"))

    def running(self, agent: str | None = None, session: str | None = None) -> list[Running]:
        """The oldest first."""
        query = "SELECT id, key, started, snapshots FROM running WHERE ?1 IS NULL OR agent = ?1 AND session_id = ?2"
        rows = self._run(f"{query} ORDER BY id", agent, session)
        return [Running(id_, key, started, json.loads(snapshots)) for id_, key, started, snapshots in rows]

    def start(self, agent: str, session: str, call: Running) -> None:
        long_ago = call.started - _WEEK
        self._run("DELETE FROM running WHERE started < ?", long_ago)
        self._run("DELETE FROM folders WHERE at < ?", long_ago)
        values = agent, session, call.key, call.started, json.dumps(call.snapshots)
        self._run("INSERT INTO running VALUES (NULL, ?, ?, ?, ?, ?)", *values)

    def update(self, call: Running) -> None:
        self._run("UPDATE running SET snapshots = ? WHERE id = ?", json.dumps(call.snapshots), call.id)

    def stop(self, id_: int) -> None:
        self._run("DELETE FROM running WHERE id = ?", id_)
        self._run("DELETE FROM contents WHERE at < ? AND NOT EXISTS (SELECT 1 FROM running)", time.time_ns() - _WEEK)

    def contents(self, stamps: Sequence[str]) -> dict[str, Lines | None]:
        return {stamp: None if lines is None else unpacked(lines) for stamp, lines in self._contents("lines", stamps)}

    def known(self, stamps: Sequence[str]) -> set[str]:
        return {stamp for stamp, _ in self._contents("NULL", stamps)}

    def _contents(self, column: str, stamps: Sequence[str]) -> list[Any]:
        query = f"SELECT stamp, {column} FROM contents WHERE stamp IN (SELECT value FROM json_each(?))"
        return self._run(query, json.dumps(stamps))

    def add_contents(self, contents: dict[str, Lines | None]) -> None:
        for stamp, lines in contents.items():
            values = stamp, time.time_ns(), None if lines is None else packed(lines)
            self._run("INSERT OR REPLACE INTO contents VALUES (?, ?, ?)", *values)

    def folders(self, agent: str, session: str) -> list[str]:
        query = "SELECT folder FROM folders WHERE agent = ? AND session_id = ? ORDER BY at DESC"
        return [os.fsdecode(folder) for (folder,) in self._run(query, agent, session)]

    def add_folders(self, agent: str, session: str, folders: Sequence[str]) -> None:
        for folder in folders:
            values = agent, session, os.fsencode(folder), time.time_ns()
            self._run("INSERT OR REPLACE INTO folders VALUES (?, ?, ?, ?)", *values)
