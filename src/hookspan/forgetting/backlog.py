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

_QUEUES = ("outbox", "copies")


@dataclass
class Found:
    """`rows` has the row ids that go, by table. `turns` has the turns among the spans of each queue."""

    rows: dict[str, list[int]] = field(default_factory=dict)
    sessions: set[str] = field(default_factory=set)
    turns: dict[str, list[StoredSpan]] = field(default_factory=lambda: {queue: [] for queue in _QUEUES})

    @property
    def count(self) -> int:
        return sum(map(len, self.rows.values()))


def find(db: sqlite3.Connection | None, scope: Scope) -> Found:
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
        found.rows[queue] = []
        for row, text in db.execute(f"SELECT id, span FROM {queue}"):
            try:
                span = StoredSpan(**json.loads(text))
                goes = scope.covers(span.attributes.get(names.CONVERSATION_ID), span.start)
            except (ValueError, TypeError, AttributeError):  # A flush would set it aside, with all that it holds.
                if mentions(str(text), scope.ids):
                    found.rows[queue].append(row)
                continue
            if goes:
                found.rows[queue].append(row)
            if goes and span.is_turn:
                found.turns[queue].append(span)
    return found


def sessions_of(db: sqlite3.Connection | None, users: tuple[str, ...]) -> Iterator[str]:
    """Those with an undelivered span whose resource names one of `users`."""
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
