"""What the store remembers of imports, so that nothing is counted twice."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, field

from . import bills
from .spans import SpanStore, StoredSpan, row_of


@dataclass
class Imported:
    """`stamp` changes with the session's logs. `turns` has, by each one's name, a digest of it and then its ids."""

    stamp: str = ""
    since: int = 0
    turns: dict[str, list[str]] = field(default_factory=dict)


class Imports:
    def __init__(self, store: SpanStore) -> None:
        self._store = store

    def stamps(self) -> dict[str, tuple[str, int]]:
        return {row[0]: row[1:] for row in self._store.rows("SELECT session, stamp, since FROM imports")}

    def of(self, session: str) -> Imported:
        rows = list(self._store.rows("SELECT stamp, since, turns FROM imports WHERE session = ?", session))
        return Imported(rows[0][0], rows[0][1], json.loads(rows[0][2])) if rows else Imported()

    def traced_live(self, conversation_id: str) -> list[tuple[int, int]]:
        """When each turn that a client or the hooks have stored began and ended."""
        query = 'SELECT DISTINCT start, "end" FROM bills WHERE conversation_id = ? AND is_imported = 0'
        return list(self._store.rows(query, conversation_id))

    def claim(self, session: str, responses: Iterable[str]) -> set[str]:
        """Claims these for `session`, and returns those that another has claimed before."""
        own = _number(session)
        numbered = {_number(response): response for response in responses}
        with self._store.database.writing() as db:
            db.executemany("INSERT OR IGNORE INTO claims VALUES (?, ?)", [(number, own) for number in numbered])
            query = "SELECT response FROM claims WHERE session != ? AND response IN (SELECT value FROM json_each(?))"
            return {numbered[number] for (number,) in db.execute(query, [own, json.dumps(list(numbered))])}

    def save(self, session: str, imported: Imported, spans: list[StoredSpan], gone: list[list[str]]) -> None:
        """All in one step, so that an import can be stopped anywhere. `gone` are turns that the logs no longer give."""
        rows = list(map(row_of, spans))
        with self._store.database.writing() as db:
            for _, trace_id, span_id in gone:
                bills.forget_import(db, (trace_id, span_id))
            self._store.insert(db, rows, [span for span in spans if span.is_turn], is_imported=True)
            progress = [session, imported.stamp, imported.since, json.dumps(imported.turns)]
            db.execute("INSERT OR REPLACE INTO imports VALUES (?, ?, ?, ?)", progress)


def _number(name: str) -> int:
    return int.from_bytes(hashlib.blake2b(name.encode(errors="replace"), digest_size=8).digest(), "big", signed=True)
