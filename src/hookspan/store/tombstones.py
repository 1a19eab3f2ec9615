"""What the store remembers of forgotten data, so that it is not stored again. It has times and digests, and no id."""

from __future__ import annotations

import hashlib
import json
import re
import sqlite3
import time
from collections.abc import Iterable
from typing import NamedTuple


class Tombstone(NamedTuple):
    """A stretch of time in a session: a forgotten turn or subagent, or with no ids, all of the session so far.

    `conversation` is a digest. While the span `is_running`, its end is not known.
    """

    conversation: str
    start: int
    end: int
    trace_id: str | None = None
    span_id: str | None = None
    is_running: bool = False


def digest(id_: str) -> str:
    """Stands for an id that an agent made up. Those are random, so it cannot be guessed back, as a user's id could."""
    return hashlib.blake2b(id_.encode(errors="replace"), digest_size=16).hexdigest()


def import_key(name: str) -> str:
    """The name of an imported session, such as `claude 'ID'`, with a digest in place of the quoted id."""
    return re.sub(r"""(['"]).*\1""", lambda quoted: digest(quoted[0]), name)


class Tombstones:
    """The tombstones of an open store. It reads each only once, so it serves for one transaction."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._read: dict[tuple[str, str], list[Tombstone]] = {}
        self.horizon: int = db.execute("SELECT at FROM horizon").fetchone()[0]
        if self.horizon > time.time_ns():
            self.horizon = 0  # The clock was wrong when it was set, and it would keep every new span out.

    def add(self, tombstones: Iterable[Tombstone]) -> None:
        self._db.executemany("INSERT INTO tombstones VALUES (?, ?, ?, ?, ?, ?)", tombstones)
        self._read.clear()

    def add_marks(self, marks: Iterable[tuple[str, str, int]]) -> None:
        """Each is the id of a response or a prompt, its conversation's id, and its time. A fork copies the first."""
        rows = [(digest(id_), digest(conversation), at) for id_, conversation, at in marks]
        self._db.executemany("INSERT OR IGNORE INTO marks VALUES (?, ?, ?)", rows)

    def move_horizon(self, at: int) -> None:
        """All that is older than `at` is forgotten."""
        self.horizon = max(self.horizon, at)
        self._db.execute("UPDATE horizon SET at = ?", [self.horizon])

    def covers_moment(self, conversation: str, at: int) -> bool:
        if at < self.horizon:
            return True
        return any(each.start <= at < each.end for each in self._with("conversation", digest(conversation)))

    def covers_span(self, trace_id: str, conversation: str, start: int, end: int) -> bool:
        """Whether a span belongs to something that was forgotten, and so must not be stored.

        `conversation` is empty for other code's spans, and for ours until the agent has named its session.
        """
        in_trace = self._with("trace_id", trace_id)
        if not conversation:
            if end < self.horizon:
                return True
            return any(each.start <= end and (each.is_running or start < each.end) for each in in_trace)
        if self.covers_moment(conversation, start):
            return True
        for each in in_trace:
            is_same_session = each.conversation in (digest(conversation), digest(""))
            if is_same_session and each.start <= start and (each.is_running or start < each.end):
                return True
        return False

    def note_end(self, trace_id: str, span_id: str, end: int) -> None:
        """A span that was forgotten while it ran has ended, so what begins later is new."""
        self._db.execute(
            'UPDATE tombstones SET is_running = 0, "end" = max("end", ?) WHERE trace_id = ? AND span_id = ?',
            [end, trace_id, span_id],
        )

    def marked_elsewhere(self, ids: Iterable[str], conversation: str) -> list[tuple[str, int]]:
        """Those of `ids` that were forgotten in another session, each with its time there."""
        by_digest = {digest(id_): id_ for id_ in ids}
        query = "SELECT mark, at FROM marks WHERE conversation != ? AND mark IN (SELECT value FROM json_each(?))"
        rows = self._db.execute(query, [digest(conversation), json.dumps(list(by_digest))])
        return [(by_digest[mark], at) for mark, at in rows]

    def _with(self, column: str, value: str) -> list[Tombstone]:
        if (column, value) not in self._read:
            rows = self._db.execute(f"SELECT * FROM tombstones WHERE {column} = ?", [value])
            self._read[column, value] = [Tombstone(*row) for row in rows]
        return self._read[column, value]
