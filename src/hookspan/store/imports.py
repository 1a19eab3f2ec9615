"""What the store remembers of imports, so that nothing is counted twice."""

from __future__ import annotations

import hashlib
import itertools
import json
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from . import bill_parts, bills, pruning
from .spans import SpanStore, StoredSpan, parts_of, row_of
from .tombstones import Tombstones, digest, import_key

_CLAIMS_AT_A_TIME = 2000


@dataclass
class Imported:
    """How far the import of one session has come.

    `stamp` changes with the session's logs. `turns` has, by each one's name, a digest of it and then its ids.
    """

    stamp: str = ""
    since: int = 0
    turns: dict[str, list[str]] = field(default_factory=dict)

    @property
    def size(self) -> int:
        """The size of the logs, or 0 if the stamp does not say."""
        size = self.stamp.partition(" ")[0]
        if not size.isdecimal():
            return 0
        return int(size)


class Seen(NamedTuple):
    """What was in a session's logs at its last import. `marks` is None if no import has noted that."""

    generation: int = 0
    marks: bytes | None = None


@dataclass
class Changes:
    """What the import of one session, or of a stretch of it, does to the store."""

    spans: list[StoredSpan] = field(default_factory=list)  # Of the turns that only the log has.
    bill_only: list[StoredSpan] = field(default_factory=list)  # Such turns, if their spans are not to be stored.
    parts: list[bill_parts.Part] = field(default_factory=list)  # Of both of those.
    gone: list[list[str]] = field(default_factory=list)  # Imported turns that the logs no longer give.
    completing: list[StoredSpan] = field(default_factory=list)  # Spans that complete live turns.
    rebilled: list[StoredSpan] = field(default_factory=list)  # Live turns whose bill is replaced.
    needless: list[tuple[str, str]] = field(default_factory=list)  # Ids of imported spans that now have a live twin.
    turns: int = 0  # How many are new, changed or completed.
    progress: Imported | None = None  # Only with the session's last stretch.

    def by_trace(self) -> list[Changes]:
        """The same changes, but for those that remove something, divided by trace."""
        traces: dict[str, Changes] = defaultdict(Changes)
        for name in "spans", "bill_only", "parts", "completing", "rebilled":
            for item in getattr(self, name):
                getattr(traces[item.trace_id], name).append(item)
        return list(traces.values())


class Imports:
    """Reads what earlier imports have stored, and saves the changes of a new one."""

    def __init__(self, store: SpanStore) -> None:
        self.store = store

    def stamps(self) -> dict[str, tuple[str, int]]:
        """The `stamp` and `since` of each imported session, by its `import_key`."""
        return {row[0]: row[1:] for row in self.store.rows("SELECT session, stamp, since FROM imports")}

    def of(self, session: str) -> Imported:
        rows = list(self.store.rows("SELECT stamp, since, turns FROM imports WHERE session = ?", import_key(session)))
        if not rows:
            return Imported()
        stamp, since, turns = rows[0]
        return Imported(stamp, since, json.loads(turns))

    def billed(self, turns: Iterable[list[str]]) -> set[str]:
        """The span ids of those among `turns` that are still in the bill. One may have given way to a live turn."""
        query = "SELECT span_id FROM bills WHERE is_imported = 1 AND trace_id IN (SELECT value FROM json_each(?))"
        trace_ids = [trace_id for _, trace_id, _ in turns]
        return {span_id for (span_id,) in self.store.rows(query, json.dumps(trace_ids))}

    def lacking_spans(self, conversation: str) -> set[str]:
        """The span ids of a session's imported turns that have only a bill, though their traces may now fit."""
        query = f"SELECT span_id FROM billed_turns WHERE conversation = ? AND {pruning.MAY_COME_BACK}"
        return {span_id for (span_id,) in self.store.rows(query, digest(conversation), self.store.megabytes)}

    def sessions_lacking_spans(self) -> set[str]:
        """The digests of the ids of the sessions that have such turns."""
        query = f"SELECT DISTINCT conversation FROM billed_turns WHERE {pruning.MAY_COME_BACK}"
        return {conversation for (conversation,) in self.store.rows(query, self.store.megabytes)}

    def seen(self, agent: str, session: str) -> Seen:
        query = "SELECT generation, marks FROM seen_in_logs WHERE session = ?"
        rows = list(self.store.rows(query, _number(f"{agent} {session}")))
        if not rows:
            return Seen()
        return Seen(*rows[0])

    def note_seen(self, agent: str, session: str, seen: Seen) -> None:
        with self.store.database.writing() as db:
            db.execute("INSERT OR REPLACE INTO seen_in_logs VALUES (?, ?, ?)", [_number(f"{agent} {session}"), *seen])

    def claim(self, session: str, responses: Iterable[str]) -> set[str]:
        """Claims these for `session`, and returns those that another has claimed before."""
        own = _number(session)
        query = "SELECT response FROM claims WHERE session != ? AND response IN (SELECT value FROM json_each(?))"
        left = iter(responses)
        copied: set[str] = set()
        while numbered := {_number(response): response for response in itertools.islice(left, _CLAIMS_AT_A_TIME)}:
            with self.store.database.writing() as db:
                db.executemany("INSERT OR IGNORE INTO claims VALUES (?, ?)", [(number, own) for number in numbered])
                copied.update(numbered[number] for (number,) in db.execute(query, [own, json.dumps(list(numbered))]))
        return copied

    def forgotten(self, conversation: str, moments: Iterable[int]) -> set[int]:
        """Those of a session's `moments` that were forgotten."""
        with self.store.database.reading() as db:
            if db is None:
                return set()
            tombstones = Tombstones(db)
            return {at for at in moments if tombstones.covers_moment(conversation, at)}

    def forgotten_elsewhere(self, conversation: str, ids: Iterable[str]) -> list[tuple[str, int]]:
        """Those of the responses' and prompts' `ids` that were forgotten in another session, with their times."""
        with self.store.database.reading() as db:
            if db is None:
                return []
            return Tombstones(db).marked_elsewhere(ids, conversation)

    def save(self, session: str, changes: Changes) -> None:
        """Writes a session's changes, in short transactions.

        A trace is stored whole, and the progress comes last. So an import can be stopped anywhere, and run again.
        """
        steps: list[Callable[[sqlite3.Connection], object]] = []
        for _, trace_id, span_id in changes.gone:
            steps.append(partial(bills.forget_import, ids=(trace_id, span_id)))
        steps.append(partial(_remove_spans, ids=changes.needless))
        for trace in changes.by_trace():
            rows = list(map(row_of, trace.spans))  # Now, while others may still write.
            steps.append(partial(self._save_trace, trace=trace, rows=rows))
        if changes.progress:
            steps.append(partial(_note_progress, session=session, imported=changes.progress))
        self.store.database.write_in_steps(steps, lambda db, step: step(db))
        self.store.finish_pruning()

    def _save_trace(self, db: sqlite3.Connection, trace: Changes, rows: list[tuple[object, ...]]) -> None:
        turns = [span for span in trace.spans if span.is_turn]
        begun = {turn.span_id: turn for turn in turns + trace.bill_only if _is_begun_by_hooks(db, turn)}
        bill_only = [turn for turn in trace.bill_only if turn.span_id not in begun]
        self.store.bill(db, [*trace.rebilled, *begun.values()], bills.Source.COMPLETED)
        self.store.bill(db, [turn for turn in turns if turn.span_id not in begun], bills.Source.IMPORT)
        self.store.bill(db, bill_only, bills.Source.IMPORT, keeps_spans=True)
        pruning.note_unstored(db, [(turn.trace_id, turn.span_id) for turn in bill_only])
        bill_parts.enter(db, [*trace.parts, *parts_of(trace.completing)])
        self.store.insert(db, [*map(row_of, trace.completing), *rows])


def _remove_spans(db: sqlite3.Connection, ids: list[tuple[str, str]]) -> None:
    db.executemany("DELETE FROM spans WHERE trace_id = ? AND span_id = ?", ids)
    db.executemany("DELETE FROM bill_parts WHERE trace_id = ? AND span_id = ?", ids)


def _note_progress(db: sqlite3.Connection, session: str, imported: Imported) -> None:
    progress = [import_key(session), imported.stamp, imported.since, json.dumps(imported.turns)]
    db.execute("INSERT OR REPLACE INTO imports VALUES (?, ?, ?, ?)", progress)


def _is_begun_by_hooks(db: sqlite3.Connection, turn: StoredSpan) -> bool:
    """Whether the hooks have stored a part of this turn, and no bill yet.

    They store a turn's chats early, and only once. Such a turn is live, and must not give way to their rest.
    """
    query = """
        SELECT 1 FROM spans WHERE trace_id = ?1 AND parent_id = ?2 AND NOT is_turn
        AND NOT EXISTS (SELECT 1 FROM bills WHERE trace_id = ?1 AND span_id = ?2)
    """
    return db.execute(query, [turn.trace_id, turn.span_id]).fetchone() is not None


def _number(name: str) -> int:
    """A name as a 64-bit key, which is small to store and does not give the name away."""
    return int.from_bytes(hashlib.blake2b(name.encode(errors="replace"), digest_size=8).digest(), "big", signed=True)
