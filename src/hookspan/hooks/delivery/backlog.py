"""What a flush keeps between runs: sessions, the events of their unfinished turns, and spans not yet delivered.

Each step is one transaction, and can be taken twice, so a flush may be killed anywhere.
"""

from __future__ import annotations

import itertools
import json
import os
import sqlite3
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ... import _seen
from ..._json import MILLISECOND, SECOND
from ..._process import is_alive
from ...agents import NAMES
from ...store.database import Database, used_bytes
from ...store.schema import BACKLOG_MIGRATIONS
from ...store.spans import StoredSpan
from ...store.tombstones import digest
from .. import spool
from ..record import Record, record_of

# What damaged data can raise on its way to a span.
UNUSABLE = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)
MOST_BYTES = 200_000_000
LOG_LEADS_BY = 250 * MILLISECOND  # A log may date a prompt before the first hook that we hear.
_FORGOTTEN_AFTER = 30 * 86_400 * SECOND
_PRESUMED_DEAD_AFTER = 86_400 * SECOND  # For a session whose process was never found.
_IS_UNSEALED = "EXISTS (SELECT 1 FROM events WHERE agent = s.agent AND session = s.id)"
_NOTE_SESSION = """
    INSERT INTO sessions (agent, id, folder, pid, pid_started, seen, ended)
    VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7 = 'SessionEnd')
    ON CONFLICT DO UPDATE SET
        folder = coalesce(folder, ?3), pid = coalesce(?4, pid), pid_started = coalesce(?5, pid_started),
        seen = max(seen, ?6),
        ended = CASE WHEN ?7 = 'SessionEnd' THEN 1 WHEN ?7 IN ('SessionStart', 'UserPromptSubmit') THEN 0 ELSE ended END
"""


@dataclass
class Progress:
    """How far a session has been exported. It is stored as JSON, so its fields keep their names."""

    since: int = 0  # The last quiet point. All of the log up to this time is done with.
    # The turns since then that have been exported, and the subagents' responses that those have counted.
    billed: list[str] = field(default_factory=list)
    # For each piece of background work, the `traceparent` of the turn that began it.
    launches: dict[str, str] = field(default_factory=dict)
    # For each response since then whose span has gone out, the cost that it had there.
    exported: dict[str, float] = field(default_factory=dict)
    # What finding cache misses and repeats needs of the turns before `since`: the fields of a `Carried`.
    carried: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Outgoing:
    """A finished span, with the resource attributes that it is to be sent with."""

    span: StoredSpan
    resource: dict[str, str]

    @property
    def for_store(self) -> StoredSpan:
        return self.span.with_user_of(self.resource)


@dataclass(frozen=True)
class Session:
    """A session that a hook has told of."""

    agent: str
    id: str
    folder: str | None  # Where it began.
    pid: int | None  # The agent's, if its process was found.
    pid_started: float
    seen: int  # The time of its latest event.
    ended: bool  # Whether it has had a SessionEnd hook, and has not gone on since.
    progress: Progress

    @property
    def is_over(self) -> bool:
        """Whether its agent has ended it, or is gone. This looks anew each time."""
        if self.ended:
            return True
        if self.pid is None:
            return time.time_ns() - self.seen > _PRESUMED_DEAD_AFTER
        return not is_alive(self.pid, self.pid_started)


class Backlog:
    """The database `spool.db`. These are its tables:

    sessions    one row for each `Session`
    events      the records that are not done with
    outbox      the spans that wait to be delivered
    copies      those that wait for the local store, where it is used beside an endpoint
    sealed      the ids of the spans that have been queued, so that none is queued twice
    forgotten   digests of the sessions that were forgotten, so that their late events are dropped
    """

    def __init__(self, home: str) -> None:
        self._home = home
        self._database = Database(Path(home, "spool.db"), BACKLOG_MIGRATIONS)

    def take_in(self) -> None:
        """Moves the spool's records here. A file is deleted only once its record is safely stored."""
        waiting = spool.waiting(self._home)
        while batch := list(itertools.islice(waiting, 500)):
            with self._database.writing() as db:
                for path, record in batch:
                    try:
                        if os.path.exists(path):  # Else another process has taken it, and may be done with it.
                            _insert(db, os.path.basename(path), record)
                    except (*UNUSABLE, sqlite3.IntegrityError) as error:
                        spool.set_aside(self._home, os.path.basename(path), error, path=path)
                self._keep_to_cap(db)
            for path, _ in batch:
                with suppress(FileNotFoundError):
                    os.unlink(path)

    def sessions(self, unsealed: bool = False) -> list[Session]:
        """The sessions, the latest first. With `unsealed`, only those that have records which are not done with."""
        condition = ""
        if unsealed:
            condition = f"WHERE {_IS_UNSEALED}"
        return [_session(row) for row in self._rows(f"SELECT * FROM sessions AS s {condition} ORDER BY seen DESC")]

    def session(self, agent: str, id_: str) -> Session | None:
        rows = self._rows("SELECT * FROM sessions WHERE agent = ? AND id = ?", agent, _storable(id_))
        if not rows:
            return None
        return _session(rows[0])

    def records(self, session: Session) -> dict[str, Record]:
        """The session's records that are not done with, by name and in order of time. A damaged one is set aside."""
        query = "SELECT name, record FROM events WHERE agent = ? AND session = ? ORDER BY at, name"
        records = {}
        for name, text in self._rows(query, session.agent, session.id):
            try:
                records[name] = record_of(json.loads(text))
            except UNUSABLE as error:
                self.set_aside(name, error)
        return records

    def set_aside(self, name: str, cause: object) -> None:
        """Moves a record that cannot be used to a file of its own, where it holds nothing up."""
        with self._database.writing() as db:
            for (text,) in db.execute("DELETE FROM events WHERE name = ? RETURNING record", [name]).fetchall():
                spool.set_aside(self._home, name, cause, text=text)

    def forget(self, session: Session) -> None:
        with self._database.writing() as db:
            db.execute("DELETE FROM events WHERE agent = ? AND session = ?", [session.agent, session.id])
            db.execute("DELETE FROM sessions WHERE agent = ? AND id = ?", [session.agent, session.id])

    def check(self) -> None:
        self._database.check()

    def last_record(self, session: Session) -> Record | None:
        """The main agent's latest record or, if it has none, a subagent's."""
        query = "SELECT record FROM events WHERE agent = ? AND session = ? ORDER BY agent_id IS NULL DESC, at DESC"
        rows = self._rows(f"{query} LIMIT 1", session.agent, session.id)
        if not rows:
            return None
        return record_of(json.loads(rows[0][0]))

    def seal(
        self, session: Session, spans: list[Outgoing], used_up: list[str], progress: Progress, with_copies: bool = False
    ) -> None:
        """Queues the spans that were never queued before, and drops the events named in `used_up`.

        `with_copies` queues each for the local store too.
        """
        now = time.time_ns()
        with self._database.writing() as db:
            for each in spans:
                span = each.span
                text = json.dumps({**vars(span), "resource": each.resource})
                if db.execute("INSERT OR IGNORE INTO sealed VALUES (?, ?)", [span.span_id, now]).rowcount:
                    db.execute("INSERT INTO outbox (span) VALUES (?)", [text])
                    if with_copies:
                        db.execute("INSERT INTO copies (span) VALUES (?)", [text])
            db.executemany("DELETE FROM events WHERE name = ?", [[name] for name in used_up])
            update = "UPDATE sessions SET since = ?, progress = ? WHERE agent = ? AND id = ?"
            db.execute(update, [progress.since, json.dumps(vars(progress)), session.agent, session.id])

            # While we have the lock, drop what is too old to matter.
            db.execute("DELETE FROM sealed WHERE at < ?", [now - _FORGOTTEN_AFTER])
            db.execute("DELETE FROM forgotten WHERE at < ?", [now - _FORGOTTEN_AFTER])
            db.execute(f"DELETE FROM sessions AS s WHERE seen < ? AND NOT {_IS_UNSEALED}", [now - _FORGOTTEN_AFTER])
            self._keep_to_cap(db)
        for marker in Path(self._home, _seen.FOLDER).glob("*"):
            with suppress(OSError):
                if marker.stat().st_mtime_ns < now - _FORGOTTEN_AFTER:
                    marker.unlink()

    def sealed_among(self, span_ids: list[str]) -> set[str]:
        """Those of these spans that a flush has queued, whether or not they have been delivered since."""
        query = "SELECT span_id FROM sealed WHERE span_id IN (SELECT value FROM json_each(?))"
        return {span_id for (span_id,) in self._rows(query, json.dumps(span_ids))}

    def undelivered(self) -> int:
        return sum(count for (count,) in self._rows("SELECT count(*) FROM outbox"))

    def next_batch(self, size: int) -> dict[int, Outgoing]:
        """The next spans to send, by row.

        Those that failed go last, so that a span which the backend never takes cannot hold up the rest.
        """
        first = "SELECT id FROM outbox WHERE failures = (SELECT min(failures) FROM outbox) ORDER BY id LIMIT ?"
        rows = self._rows(f"SELECT id, span FROM outbox WHERE id IN ({first})", size)
        batch = {}
        for id_, text in rows:
            try:
                batch[id_] = outgoing_of(json.loads(text))
            except UNUSABLE as error:
                self.set_span_aside(id_, error)
        if rows and not batch:  # All were damaged, and an empty batch would say that nothing waits.
            return self.next_batch(size)
        return batch

    def set_span_aside(self, id_: int, cause: object) -> None:
        with self._database.writing() as db:
            for (text,) in db.execute("DELETE FROM outbox WHERE id = ? RETURNING span", [id_]).fetchall():
                spool.set_aside(self._home, f"span-{time.time_ns()}.json", cause, text=text)

    def mark(self, ids: list[int], delivered: bool) -> None:
        """Takes spans out of the queue if they were delivered, and else counts a failure against each."""
        action = "UPDATE outbox SET failures = failures + 1"
        if delivered:
            action = "DELETE FROM outbox"
        with self._database.writing() as db:
            db.executemany(f"{action} WHERE id = ?", [[id_] for id_ in ids])

    def uncopied(self) -> int:
        return sum(count for (count,) in self._rows("SELECT count(*) FROM copies"))

    def next_copies(self, size: int) -> dict[int, str]:
        """The oldest that wait for the local store, each as the JSON of an `Outgoing`."""
        return dict(self._rows("SELECT id, span FROM copies ORDER BY id LIMIT ?", size))

    def forget_copies(self, ids: list[int]) -> None:
        with self._database.writing() as db:
            db.executemany("DELETE FROM copies WHERE id = ?", [[id_] for id_ in ids])

    def _rows(self, query: str, *values: object) -> list[Any]:
        with self._database.reading() as db:
            if db is None:  # Nothing has been written yet.
                return []
            return db.execute(query, values).fetchall()

    def _keep_to_cap(self, db: sqlite3.Connection) -> None:
        """Drops the oldest rows while the database is larger than `MOST_BYTES`, and logs that."""
        dropped = 0
        for table in "copies", "outbox", "events":  # A store that is down must not cost the endpoint a span.
            oldest = f"DELETE FROM {table} WHERE rowid IN (SELECT rowid FROM {table} ORDER BY rowid LIMIT 20)"
            while used_bytes(db) > MOST_BYTES and (count := db.execute(oldest).rowcount):
                dropped += count
        if dropped:
            spool.log(self._home, f"The spool is at its cap, so its {dropped} oldest spans and events were dropped.")


def _session(row: Any) -> Session:
    agent, id_, folder, pid, pid_started, seen, ended, since, progress = row
    made = Progress(**{**json.loads(progress), "since": since})
    return Session(agent, id_, folder, pid, pid_started, seen, bool(ended), made)


def outgoing_of(fields: dict[str, Any]) -> Outgoing:
    """Reads a span as `Backlog.seal` queued it."""
    span = StoredSpan(**fields)
    return Outgoing(span, span.resource)


def _insert(db: sqlite3.Connection, name: str, record: Record) -> None:
    """Stores one record, and brings its session's row up to date."""
    event = record.event
    session = _storable(event.session)
    if not (session and event.kind and record.agent in NAMES):
        raise ValueError("It lacks its agent, session or kind.")
    # Copilot names a nested subagent's parent, but not the session that both belong to.
    query = "SELECT session FROM events WHERE agent_id = ? AND agent = ? LIMIT 1"
    if root := db.execute(query, [session, record.agent]).fetchone():
        session = root[0]
    forgotten = db.execute("SELECT at FROM forgotten WHERE session = ?", [digest(session)]).fetchone()
    if forgotten and (event.at < forgotten[0] or event.kind not in ("SessionStart", "UserPromptSubmit")):
        return  # It is the rest of a turn that was forgotten.
    row = [name, record.agent, session, _storable(event.agent_id), event.at, json.dumps(record.as_json())]
    db.execute("INSERT OR IGNORE INTO events VALUES (?, ?, ?, ?, ?, ?)", row)

    kind = _storable(event.kind)
    if event.agent_id:  # No event of a subagent ends or reopens the session.
        kind = ""
    about = [_storable(event.cwd), record.pid, record.pid_started, event.at, kind]
    db.execute(_NOTE_SESSION, [record.agent, session, *about])
    if forgotten:  # The session goes on. Its log so far is done with, and has been billed.
        since = max(forgotten[0], event.at - LOG_LEADS_BY)
        db.execute("UPDATE sessions SET since = ? WHERE agent = ? AND id = ?", [since, record.agent, session])
        db.execute("DELETE FROM forgotten WHERE session = ?", [digest(session)])


def _storable(text: str | None) -> str | None:
    """The text without lone surrogates, which JSON can carry and SQLite refuses."""
    if not text:
        return None
    return text.encode(errors="replace").decode()
