"""Forgetting in `lines.db`. The lines that a forgotten call wrote no longer have a writer."""

from __future__ import annotations

import sqlite3
from dataclasses import dataclass, field

from ..files.ledger import HUMAN, call_of
from ..files.lines import packed, unpacked
from .scope import Scope


@dataclass
class Found:
    """The row ids that go, by table."""

    rows: dict[str, set[int]] = field(default_factory=dict)

    @property
    def count(self) -> int:
        return sum(map(len, self.rows.values()))


def find(db: sqlite3.Connection | None, scope: Scope) -> Found:
    found = Found()
    if db is None:
        return found

    found.rows["calls"] = set()
    query = "SELECT id, session_id, tool_call_id, trace_id, at FROM calls"
    for row, session, call_id, trace_id, at in db.execute(query):
        is_of_a_turn = trace_id in scope.traces or (session, call_id) in scope.calls
        if is_of_a_turn or session in scope.conversations or at < scope.request.before:
            found.rows["calls"].add(row)
    for table, time_column in ("running", "started"), ("folders", "at"):
        rows = db.execute(f"SELECT rowid, session_id, {time_column} FROM {table}")
        found.rows[table] = {row for row, session, at in rows if scope.covers(session, at)}
    return found


def erase(db: sqlite3.Connection, found: Found) -> None:
    if not found.count:
        return
    _disown_lines(db, found.rows["calls"])
    for table, rows in found.rows.items():
        db.executemany(f"DELETE FROM {table} WHERE rowid = ?", [[row] for row in rows])
    # This cache does not say whose its entries are, and only a running call needs it.
    db.execute("DELETE FROM contents WHERE NOT EXISTS (SELECT 1 FROM running)")
    db.execute("DELETE FROM landmarks WHERE NOT EXISTS (SELECT 1 FROM versions UNION ALL SELECT 1 FROM running)")


def _disown_lines(db: sqlite3.Connection, calls: set[int]) -> None:
    """A version of a file goes, with its path, unless it also has lines of a call that stays."""
    for (version,) in db.execute("SELECT id FROM versions").fetchall():
        (blob,) = db.execute("SELECT authors FROM versions WHERE id = ?", [version]).fetchone()
        authors = unpacked(blob)
        going = {author for author in set(authors) if call_of(author) in calls}
        if not going:
            continue
        if set(authors) <= {HUMAN, *going}:
            db.execute("DELETE FROM versions WHERE id = ?", [version])
        else:
            left = [HUMAN if author in going else author for author in authors]
            db.execute("UPDATE versions SET authors = ? WHERE id = ?", [packed(left), version])
