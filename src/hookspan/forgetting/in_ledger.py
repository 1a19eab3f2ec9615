"""Forgetting in `lines.db`. The lines that a forgotten call wrote stay an agent's, and lead to no session or trace."""

from __future__ import annotations

import os
import sqlite3
from dataclasses import dataclass, field

from ..files.ledger import FORGOTTEN, HUMAN, call_of, hidden
from ..files.lines import unpacked
from .scope import Scope, mentions


@dataclass
class Found:
    """What is to go from the ledger."""

    calls: set[int] = field(default_factory=set)  # These stay, but lose their ids.
    rows: dict[str, set[int]] = field(default_factory=dict)  # The row ids that go, by table.
    checkouts: set[bytes] = field(default_factory=set)  # Those whose path has an id that goes.

    @property
    def count(self) -> int:
        return len(self.calls) + sum(map(len, self.rows.values()))


def find(db: sqlite3.Connection | None, scope: Scope) -> Found:
    """Looks for what `scope` covers, and changes nothing. `db` is None if there is no ledger."""
    found = Found()
    if db is None:
        return found

    query = "SELECT id, session_id, tool_call_id, trace_id, at FROM calls WHERE session_id != ?"
    for row, session, call_id, trace_id, at in db.execute(query, [FORGOTTEN]):
        is_of_a_turn = trace_id in scope.traces or (session, call_id) in scope.calls
        if is_of_a_turn or session in scope.conversations or at < scope.request.before:
            found.calls.add(row)
    for table, time_column in ("running", "started"), ("folders", "at"):
        rows = db.execute(f"SELECT rowid, session_id, {time_column} FROM {table}")
        found.rows[table] = {row for row, session, at in rows if scope.covers(session, at)}
    for (checkout,) in db.execute("SELECT checkout FROM landmarks UNION SELECT checkout FROM versions"):
        if mentions(os.fsdecode(checkout), scope.ids):
            found.checkouts.add(checkout)
    return found


def erase(db: sqlite3.Connection, found: Found) -> None:
    """Makes the calls that were found anonymous, and deletes or hides all else that could say whose they were."""
    if not found.count:
        return
    anonymous = "UPDATE calls SET session_id = ?1, trace_id = ?1, tool_call_id = NULL WHERE id = ?2"
    db.executemany(anonymous, [[FORGOTTEN, call] for call in found.calls])
    _hide_versions(db, found.checkouts)
    for table, rows in found.rows.items():
        db.executemany(f"DELETE FROM {table} WHERE rowid = ?", [[row] for row in rows])
    # This cache does not say whose its entries are, and only a running call needs it.
    db.execute("DELETE FROM contents WHERE NOT EXISTS (SELECT 1 FROM running)")
    db.execute("DELETE FROM landmarks WHERE NOT EXISTS (SELECT 1 FROM versions UNION ALL SELECT 1 FROM running)")
    unused = "DELETE FROM landmarks WHERE checkout = ?1 AND NOT EXISTS (SELECT 1 FROM versions WHERE checkout = ?1)"
    db.executemany(unused, [[checkout] for checkout in found.checkouts])


def _hide_versions(db: sqlite3.Connection, named_checkouts: set[bytes]) -> None:
    """Hides the versions that only forgotten calls wrote. Each loses its path and words, and keeps its lines' hashes.

    A checkout's path cannot be hidden. So in one that is named after the user or the session, such a version goes.
    """
    forgotten = {call for (call,) in db.execute("SELECT id FROM calls WHERE session_id = ?", [FORGOTTEN])}
    for version, checkout, path in db.execute("SELECT id, checkout, path FROM versions").fetchall():
        (authors,) = db.execute("SELECT authors FROM versions WHERE id = ?", [version]).fetchone()
        calls = {call_of(author) for author in set(unpacked(authors)) if author != HUMAN}
        if not calls <= forgotten:
            continue
        if checkout in named_checkouts:
            db.execute("DELETE FROM versions WHERE id = ?", [version])
        elif path != hidden(path):
            db.execute("UPDATE versions SET path = ?, words = NULL WHERE id = ?", [hidden(path), version])
