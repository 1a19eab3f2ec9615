"""Keeps `traces.db` under its cap, and remembers which turns lost their spans to it.

A turn's `pruned_at_cap` is the cap in megabytes at that time, and NULL while it has its spans. It is 0 if no cap is to
blame, as after `import --bill-only`. An import adds a turn's spans again once the cap is higher than that.
"""

from __future__ import annotations

import sqlite3
import time
from typing import NamedTuple

from .database import Database, used_bytes

# A condition on `billed_turns`, which takes today's cap.
MAY_COME_BACK = (
    "pruned_at_cap < ? AND EXISTS (SELECT 1 FROM bills WHERE turn = id AND is_imported = 1 AND NOT is_forgotten)"
)
# The earlier of the first turn and the first span: an import stores old turns late, and some traces have no turn.
_OLDEST = """
    SELECT trace_id, min(start) FROM (
        SELECT * FROM (SELECT trace_id, start FROM spans WHERE is_turn ORDER BY start LIMIT 1)
        UNION ALL SELECT * FROM (SELECT trace_id, start FROM spans ORDER BY rowid LIMIT 1)
    )
"""
_PRUNED = """
    SELECT count(DISTINCT turn) FILTER (WHERE is_imported = 1), count(DISTINCT turn) FILTER (WHERE is_imported != 1)
    FROM billed_turns JOIN bills ON turn = id WHERE pruned_at_cap > 0 AND NOT is_forgotten
"""


class Pruned(NamedTuple):
    """How many turns have lost their spans to the cap."""

    imported: int = 0
    live: int = 0


def prune(db: sqlite3.Connection, megabytes: int, until: float, grown: str | None = None) -> bool:
    """Removes the oldest traces, and returns whether it had to stop early, at the monotonic time `until`.

    No trace goes to make room for the one that has `grown` if that would then have to go too.
    """
    most_bytes = megabytes * 1_000_000
    if used_bytes(db) <= most_bytes:
        return False
    is_out_of_time = False
    db.execute("SAVEPOINT before_pruning")
    while not is_out_of_time and used_bytes(db) > most_bytes and (oldest := db.execute(_OLDEST).fetchone()[0]):
        if oldest == grown:
            db.execute("ROLLBACK TO before_pruning")
        db.execute("DELETE FROM spans WHERE trace_id = ?", [oldest])
        db.execute("UPDATE billed_turns SET pruned_at_cap = ? WHERE trace_id = ?", [megabytes, oldest])
        is_out_of_time = time.monotonic() >= until
    db.execute("RELEASE before_pruning")
    return is_out_of_time


def note_unstored(db: sqlite3.Connection, turns: list[tuple[str, str]]) -> None:
    """These turns were billed without their spans, or with newer ones than the store has."""
    db.executemany("UPDATE billed_turns SET pruned_at_cap = 0 WHERE trace_id = ? AND span_id = ?", turns)


def pruned_in(database: Database) -> Pruned:
    with database.reading() as db:
        if db is None:
            return Pruned()
        return Pruned(*db.execute(_PRUNED).fetchone())
