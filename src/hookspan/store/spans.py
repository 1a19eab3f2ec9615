"""The local trace store."""

from __future__ import annotations

import json
import os
import sqlite3
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .. import _names as names
from .database import Database, StoreError, home, used_bytes

_MIGRATIONS = (
    (
        """CREATE TABLE spans (
            trace_id TEXT NOT NULL, span_id TEXT NOT NULL, parent_id TEXT, name TEXT NOT NULL,
            start INTEGER NOT NULL, "end" INTEGER NOT NULL, failed INTEGER NOT NULL,
            is_turn INTEGER NOT NULL, session_id TEXT, conversation_id TEXT,
            description TEXT, service TEXT NOT NULL, attributes TEXT NOT NULL, events TEXT NOT NULL, links TEXT NOT NULL
        )""",
        "CREATE UNIQUE INDEX by_id ON spans (trace_id, span_id)",
        "CREATE INDEX turns ON spans (start, session_id, conversation_id, trace_id) WHERE is_turn",
        "CREATE INDEX failures ON spans (trace_id) WHERE failed",
    ),
    (
        "ALTER TABLE spans ADD COLUMN process TEXT NOT NULL DEFAULT 'null'",
        "CREATE INDEX running ON spans (conversation_id) WHERE process != 'null'",
    ),
)
_COLUMNS = (
    'trace_id, span_id, parent_id, name, start, "end", failed, description, service, attributes, events, links, process'
)
_INTO = f"INTO spans ({_COLUMNS}, is_turn, session_id, conversation_id) VALUES ({', '.join('?' * 16)})"
_DEFAULT_MEGABYTES = 500


@dataclass(frozen=True)
class StoredSpan:
    """Ids are in hex, and times in nanoseconds since the epoch.

    One that has not ended has the id and start of the `process` that runs it, and `end` is when it was last seen.
    A third item that is true marks one that has ended, and is shown ahead of its final form.
    """

    trace_id: str
    span_id: str
    parent_id: str | None
    name: str
    start: int
    end: int
    failed: bool = False
    description: str | None = None
    service: str = ""
    attributes: dict[str, Any] = field(default_factory=dict)
    events: list[dict[str, Any]] = field(default_factory=list)
    links: list[dict[str, str]] = field(default_factory=list)
    process: list[Any] | None = None

    @property
    def state(self) -> str:
        if self.process and not any(self.process[2:]):
            from .._process import is_alive

            return "running" if is_alive(*self.process[:2]) else "unfinished"
        return "unfinished" if self.attributes.get(names.ERROR_TYPE) == "unknown" else "finished"


class SpanStore:
    def __init__(self, folder: Path | None = None) -> None:
        self.path = (folder or home()) / "traces.db"
        self._database = Database(self.path, _MIGRATIONS)
        megabytes = os.environ.get("HOOKSPAN_STORE_MAX_MB", "").strip() or str(_DEFAULT_MEGABYTES)
        if not megabytes.isdecimal() or int(megabytes) < 1:
            raise ValueError(f"HOOKSPAN_STORE_MAX_MB must be a whole number of at least 1, not {megabytes!r}.")
        self._most_bytes = int(megabytes) * 1_000_000

    def add(self, spans: Sequence[StoredSpan]) -> None:
        """A span that is stored already is replaced. Past the size cap, the oldest traces go, each as a whole."""
        rows = [_row(span) for span in spans]
        with self._database.writing() as db:
            db.executemany(f"INSERT OR REPLACE {_INTO}", rows)
            oldest = "DELETE FROM spans WHERE trace_id = (SELECT trace_id FROM spans ORDER BY rowid LIMIT 1)"
            while used_bytes(db) > self._most_bytes and db.execute(oldest).rowcount:
                pass

    def show_running(self, conversation_id: str, spans: Sequence[StoredSpan], keep: Collection[str]) -> None:
        """Replaces what was shown of a session's running turn. The spans in `keep` are on their way for good."""
        if not (spans or self.path.exists()):
            return
        with self._database.writing() as db:
            shown = db.execute(
                "SELECT rowid, span_id FROM spans WHERE process != 'null' AND conversation_id = ?", [conversation_id]
            )
            db.executemany(
                "DELETE FROM spans WHERE rowid = ?", [[row] for row, id_ in shown.fetchall() if id_ not in keep]
            )
            db.executemany(f"INSERT OR IGNORE {_INTO}", map(_row, spans))

    def check(self) -> None:
        self._database.check()

    def rows(self, query: str, *values: object) -> Iterator[Any]:
        with self._database.reading() as db:
            yield from db.execute(query, values) if db else ()

    def turns(self, limit: int, session: str | None = None, failed: bool = False) -> list[tuple[StoredSpan, int]]:
        """The latest turns, each with the number of its spans that failed. `session` may be the start of an id."""
        query = "SELECT rowid, trace_id FROM spans AS turn WHERE is_turn"
        if session:
            query += " AND (instr(session_id, :session) = 1 OR instr(conversation_id, :session) = 1)"
        if failed:
            query += " AND EXISTS (SELECT 1 FROM spans INDEXED BY failures WHERE failed AND trace_id = turn.trace_id)"
        found: list[tuple[StoredSpan, int]] = []
        errors: dict[str, Counter[str]] = {}
        with self._database.reading() as db:
            if db is None:
                return []
            for rowid, trace_id in db.execute(f"{query} ORDER BY start DESC", {"session": session}):
                if len(found) == limit:
                    break
                errors[trace_id] = errors[trace_id] if trace_id in errors else _errors_by_turn(db, trace_id)
                turn = _span(db.execute(f"SELECT {_COLUMNS} FROM spans WHERE rowid = ?", [rowid]).fetchone())
                if errors[trace_id][turn.span_id] or not failed:
                    found.append((turn, errors[trace_id][turn.span_id]))
        return found

    def trace(self, prefix: str | None = None, limit: int = -1) -> list[StoredSpan]:
        """The earliest `limit` spans of the trace whose id starts with `prefix`, or of the latest turn's trace."""
        with self._database.reading() as db:
            if db is None:
                return []
            if prefix is None:
                latest = "SELECT trace_id FROM spans WHERE is_turn ORDER BY start DESC LIMIT 1"
                ids = db.execute(latest).fetchall()
                ids = ids or db.execute("SELECT trace_id FROM spans ORDER BY rowid DESC LIMIT 1").fetchall()
            else:
                matching = "SELECT DISTINCT trace_id FROM spans WHERE trace_id >= ?1 AND trace_id < ?1 || 'g' LIMIT 2"
                ids = db.execute(matching, [prefix.lower()]).fetchall()
            if len(ids) > 1:
                raise StoreError(f"Several traces start with {prefix!r}; give more of the id.")
            chosen = "SELECT rowid FROM spans WHERE trace_id = ? ORDER BY start LIMIT ?"
            query = f'SELECT {_COLUMNS} FROM spans WHERE rowid IN ({chosen}) ORDER BY start, "end"'
            return [_span(row) for row in db.execute(query, [ids[0][0], limit])] if ids else []


def _row(span: StoredSpan) -> tuple[object, ...]:
    *plain, attributes, events, links, process = vars(span).values()
    session = [str(attributes.get(name, "")) for name in (names.SESSION_ID, names.CONVERSATION_ID)]
    encoded = [json.dumps(value, separators=(",", ":"), default=str) for value in (attributes, events, links, process)]
    return *plain, *encoded, names.TURN_ORIGIN in attributes, *session


def _span(row: Sequence[Any]) -> StoredSpan:
    values: list[Any] = [*row[:6], bool(row[6]), *row[7:9], *map(json.loads, row[9:])]
    return StoredSpan(*values)


def _errors_by_turn(db: sqlite3.Connection, trace_id: str) -> Counter[str]:
    """Counts each failed span towards the nearest turn above it."""
    climb = """
        WITH RECURSIVE up (origin, span_id, parent_id, is_turn) AS (
            SELECT span_id, span_id, parent_id, is_turn FROM spans INDEXED BY failures WHERE failed AND trace_id = ?1
            UNION
            SELECT up.origin, s.span_id, s.parent_id, s.is_turn FROM up JOIN spans AS s
            ON s.trace_id = ?1 AND s.span_id = up.parent_id WHERE NOT up.is_turn
        )
        SELECT span_id, count(*) FROM up WHERE is_turn GROUP BY span_id
    """
    return Counter(dict(db.execute(climb, [trace_id]).fetchall()))
