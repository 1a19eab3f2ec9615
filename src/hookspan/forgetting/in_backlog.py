"""Forgetting in `spool.db`: the command hooks' sessions, their events, and the spans that are not delivered yet."""

from __future__ import annotations

import json
import sqlite3
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from .. import _names as names
from ..store.spans import StoredSpan
from ..store.tombstones import digest
from .scope import Scope, mentions

_QUEUES = ("outbox", "copies")  # The tables of spans that wait to be delivered.


@dataclass
class Found:
    """What is to go from the backlog."""

    rows: dict[str, list[int]] = field(default_factory=dict)  # Row ids, by table.
    sessions: set[str] = field(default_factory=set)  # The ids of those that go as a whole.
    # The turns among the spans that go, by queue. Their cost must still be billed.
    turns: dict[str, list[StoredSpan]] = field(default_factory=lambda: {queue: [] for queue in _QUEUES})

    @property
    def count(self) -> int:
        return sum(map(len, self.rows.values()))


def find(db: sqlite3.Connection | None, scope: Scope) -> Found:
    """Looks for what `scope` covers, and changes nothing. `db` is None if there is no backlog."""
    found = Found(sessions=set(scope.conversations))
    if db is None:
        return found

    found.rows["sessions"] = []
    for row, session, seen in db.execute("SELECT rowid, id, seen FROM sessions"):
        if session in scope.conversations or seen < scope.request.before:
            found.rows["sessions"].append(row)
            found.sessions.add(session)

    events = db.execute("SELECT rowid, session, at FROM events")
    found.rows["events"] = [row for row, session, at in events if scope.covers(session, at)]

    for queue in _QUEUES:
        found.rows[queue], found.turns[queue] = _find_in_queue(db, queue, scope)
    return found


def _find_in_queue(db: sqlite3.Connection, queue: str, scope: Scope) -> tuple[list[int], list[StoredSpan]]:
    """The row ids of a queue's spans that go, and the turns among them."""
    rows = []
    turns = []
    for row, text in db.execute(f"SELECT id, span FROM {queue}"):
        try:
            span = StoredSpan(**json.loads(text))
            goes = scope.covers(span.attributes.get(names.CONVERSATION_ID), span.start)
        except (ValueError, TypeError, AttributeError):
            # It is damaged. A flush would set it aside with all that it holds, so its text is searched.
            if mentions(str(text), scope.ids):
                rows.append(row)
            continue
        if goes:
            rows.append(row)
            if span.is_turn:
                turns.append(span)
    return rows, turns


def sessions_of(db: sqlite3.Connection | None, users: tuple[str, ...]) -> Iterator[str]:
    """The sessions that have an undelivered span whose resource names one of `users`."""
    if db is None:
        return
    for queue in _QUEUES:
        query = f"""
            SELECT DISTINCT json_extract(span, '$.attributes."{names.CONVERSATION_ID}"'),
                CAST(json_extract(span, '$.resource."{names.USER_ID}"') AS TEXT)
            FROM {queue} WHERE json_valid(span)
        """
        yield from (session for session, user in db.execute(query) if session and user in users)


def erase(db: sqlite3.Connection, found: Found) -> None:
    """Deletes what was found, and notes a digest of each session's id as forgotten."""
    # A session that stays must not read from its log what the events that go were about.
    move_on = """
        UPDATE sessions SET since = max(since, events.at) FROM events
        WHERE events.rowid = ? AND events.agent = sessions.agent AND events.session = sessions.id
    """
    db.executemany(move_on, [[row] for row in found.rows["events"]])
    for table, rows in found.rows.items():
        db.executemany(f"DELETE FROM {table} WHERE rowid = ?", [[row] for row in rows])
    now = time.time_ns()
    db.executemany("INSERT OR REPLACE INTO forgotten VALUES (?, ?)", [[digest(id_), now] for id_ in found.sessions])
