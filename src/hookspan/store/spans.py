"""The local trace store."""

from __future__ import annotations

import itertools
import json
import os
import sqlite3
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from .. import _names as names
from . import bill_parts, bills, pruning
from .database import STEP_SECONDS, Database, StoreError, home, let_others_write
from .schema import MIGRATIONS
from .tombstones import Tombstones

_COLUMNS = (
    'trace_id, span_id, parent_id, name, start, "end", failed, description, service, '
    "attributes, events, links, process, project, branch"
)
_INTO = f"INTO spans ({_COLUMNS}, is_turn, session_id, conversation_id) VALUES ({', '.join('?' * 18)})"
FAILED_CONNECTS = f"""spans INDEXED BY failures
    WHERE failed AND name = '{names.CONNECT_SPAN}' AND instr(attributes, '"{names.CONNECT_DURATION}"')"""
_LATEST = f"""
    SELECT trace_id, start FROM (SELECT trace_id, start FROM spans WHERE is_turn ORDER BY start DESC LIMIT 1)
    UNION ALL SELECT trace_id, start FROM {FAILED_CONNECTS} ORDER BY start DESC LIMIT 1
"""
_DEFAULT_MEGABYTES = 500


class Outline(NamedTuple):
    """A span's place in its trace, and where to `fetch` the rest."""

    span_id: str
    parent_id: str | None
    name: str
    start: int
    end: int
    row: int


@dataclass(frozen=True)
class StoredSpan:
    """A span as the local store keeps it. Ids are in hex, and times in nanoseconds since the epoch.

    A span that has not ended has in `process` the id and start of the process that runs it, and its `end` is when it
    was last seen. A third item that is true marks a span that has ended, and is shown ahead of its final form.

    A turn's `resource` attributes go into its bill. They are not stored with the span.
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
    project: str | None = None
    branch: str | None = None
    resource: dict[str, Any] = field(default_factory=dict, compare=False)

    @property
    def is_turn(self) -> bool:
        return names.TURN_ORIGIN in self.attributes

    @property
    def attributes_with_resource(self) -> dict[str, Any]:
        resource = dict(self.resource)
        if self.service:
            resource["service.name"] = self.service
        return resource | self.attributes

    @property
    def has_unknown_outcome(self) -> bool:
        """Whether it is a call whose result was never seen. That has an error's status, but may well have succeeded."""
        return self.attributes.get(names.TOOL_OUTCOME) == "unknown"

    @property
    def state(self) -> str:
        """One of "running", "finished" and, for a span whose end will never be known, "unfinished"."""
        if self.process and not any(self.process[2:]):
            from .._process import is_alive

            if is_alive(*self.process[:2]):
                return "running"
            return "unfinished"
        if self.attributes.get(names.ERROR_TYPE) == "unknown":
            return "unfinished"
        return "finished"

    def with_user_of(self, resource: Mapping[str, Any]) -> StoredSpan:
        """A turn that names no user takes the resource's, so that `traces --user` and `forget --user` find it."""
        user = resource.get(names.USER_ID)
        if user is None or not self.is_turn:
            return self
        return replace(self, attributes={names.USER_ID: user, **self.attributes})


class SpanStore:
    """Writes and reads the spans in `traces.db`, and keeps that file under its size cap."""

    def __init__(self, folder: Path | None = None, patience: float = Database.patience) -> None:
        """`patience` is how many seconds to wait for another writer."""
        self.path = (folder or home()) / "traces.db"
        self.database = Database(self.path, MIGRATIONS, patience)
        megabytes = os.environ.get("HOOKSPAN_STORE_MAX_MB", "").strip() or str(_DEFAULT_MEGABYTES)
        if not megabytes.isdecimal() or int(megabytes) < 1:
            raise ValueError(f"HOOKSPAN_STORE_MAX_MB must be a whole number of at least 1, not {megabytes!r}.")
        self.megabytes = int(megabytes)
        self._has_more_to_prune = False

    def add(self, spans: Sequence[StoredSpan]) -> None:
        """Stores the spans, in place of any that are there. Past the size cap, the oldest traces go whole."""
        rows = list(map(row_of, spans))
        with self.database.writing() as db:
            # The hooks give a turn the ids that an import does, and store its children first.
            for parent in {(span.trace_id, span.parent_id) for span in spans if span.parent_id and not span.is_turn}:
                bills.give_way(db, parent)
            self.bill(db, [span for span in spans if span.is_turn], bills.Source.LIVE)
            bill_parts.enter(db, parts_of(spans))
            self.insert(db, rows)
        self.finish_pruning()

    def bill(
        self, db: sqlite3.Connection, turns: list[StoredSpan], source: bills.Source, *, keeps_spans: bool = False
    ) -> None:
        """Enters the turns in the bill. One that was forgotten is billed without its ids.

        Each replaces an imported form of itself, whose spans go too unless this `keeps_spans`.
        """
        if not turns:
            return
        tombstones = Tombstones(db)
        for turn in turns:
            ids = turn.trace_id, turn.span_id
            bills.forget_import(db, ids, keeps_spans=keeps_spans)
            bills.enter(db, ids, (turn.start, turn.end), turn.attributes_with_resource, turn.project, source)
            conversation = str(turn.attributes.get(names.CONVERSATION_ID, ""))
            if tombstones.covers_span(turn.trace_id, conversation, turn.start, turn.end):
                bills.make_anonymous(db, ids)

    def insert(self, db: sqlite3.Connection, rows: list[tuple[object, ...]]) -> None:
        """Stores those of the `rows` that were not forgotten, and prunes the store for one step."""
        by_trace = defaultdict(list)
        for row in _not_forgotten(rows, Tombstones(db)):
            by_trace[row[0]].append(row)
        step_ends = time.monotonic() + STEP_SECONDS
        for trace_id, own in by_trace.items():
            db.executemany(f"INSERT OR REPLACE {_INTO}", own)
            self._has_more_to_prune = pruning.prune(db, self.megabytes, until=step_ends, grown=trace_id)

    def finish_pruning(self) -> None:
        """Prunes until the store is under its cap. A write's one step is too little if the cap was lowered by much."""
        while self._has_more_to_prune:
            let_others_write()
            with self.database.writing() as db:
                self._has_more_to_prune = pruning.prune(db, self.megabytes, until=time.monotonic() + STEP_SECONDS)

    def show_running(self, conversation_id: str, spans: Sequence[StoredSpan], keep: Collection[str]) -> None:
        """Replaces what was shown of a session's running turn. The spans in `keep` are on their way for good."""
        if not (spans or self.path.exists()):
            return
        with self.database.writing() as db:
            shown = db.execute(
                "SELECT rowid, span_id FROM spans WHERE process != 'null' AND conversation_id = ?", [conversation_id]
            )
            db.executemany(
                "DELETE FROM spans WHERE rowid = ?", [[row] for row, id_ in shown.fetchall() if id_ not in keep]
            )
            db.executemany(f"INSERT OR IGNORE {_INTO}", _not_forgotten(map(row_of, spans), Tombstones(db)))

    def check(self) -> None:
        self.database.check()

    def rows(self, query: str, *values: object) -> Iterator[Any]:
        """The rows of a query. There are none if nothing has been stored yet."""
        with self.database.reading() as db:
            if db:
                yield from db.execute(query, values)

    def spans(self, condition: str, *values: object) -> Iterator[StoredSpan]:
        """The spans that meet `condition`, which is SQL of ours and never holds a value."""
        return map(span_of, self.rows(f"SELECT {_COLUMNS} FROM spans WHERE {condition}", *values))

    def trace(self, trace_id: str | None = None) -> list[StoredSpan]:
        """The spans of the trace whose id starts with `trace_id`, or of the latest turn's trace."""
        return list(self.stream(self.trace_id(trace_id)))

    def stream(self, trace_id: str | None) -> Iterator[StoredSpan]:
        """A trace's spans in order of start, a few at a time, so that neither memory nor a lock is held for long."""
        return self.fetch(each.row for each in self.outline(trace_id))

    def outline(self, trace_id: str | None) -> list[Outline]:
        query = (
            'SELECT span_id, parent_id, name, start, "end", rowid FROM spans WHERE trace_id = ? ORDER BY start, "end"'
        )
        return list(map(Outline._make, self.rows(query, trace_id)))

    def fetch(self, rows: Iterable[int]) -> Iterator[StoredSpan]:
        """The spans in these rows, in that order. One that has been replaced or pruned since is left out."""
        left = iter(rows)
        while wanted := list(itertools.islice(left, 200)):
            query = f"SELECT rowid, {_COLUMNS} FROM spans WHERE rowid IN (SELECT value FROM json_each(?))"
            found = {row[0]: row[1:] for row in self.rows(query, json.dumps(wanted))}
            yield from (span_of(found[row]) for row in wanted if row in found)

    def trace_id(self, prefix: str | None) -> str | None:
        """The id of the one trace that starts with `prefix`, or with None that of the latest turn's trace."""
        if prefix is None:
            ids = list(self.rows(_LATEST))
            ids = ids or list(self.rows("SELECT trace_id FROM spans ORDER BY rowid DESC LIMIT 1"))
        else:
            matching = "SELECT DISTINCT trace_id FROM spans WHERE trace_id >= ?1 AND trace_id < ?1 || 'g' LIMIT 2"
            ids = list(self.rows(matching, prefix.lower()))
        if len(ids) > 1:
            raise StoreError(f"Several traces start with {prefix!r}; give more of the id.")
        if not ids:
            return None
        trace_id: str = ids[0][0]
        return trace_id


def parts_of(spans: Iterable[StoredSpan]) -> list[bill_parts.Part]:
    """Those of the spans by which a bill is divided."""
    parts = (
        bill_parts.part_of((each.trace_id, each.span_id), each.parent_id, each.end, each.attributes) for each in spans
    )
    return [part for part in parts if part]


def _not_forgotten(rows: Iterable[Any], tombstones: Tombstones) -> list[Any]:
    """The rows that no tombstone covers. Of a covered span that has ended, only the end is noted."""
    kept = []
    for row in rows:
        trace_id, span_id, _, _, start, end, *_, process, _, _, _, _, conversation = row
        if not tombstones.covers_span(trace_id, conversation, start, end):
            kept.append(row)
        elif process == "null":
            tombstones.note_end(trace_id, span_id, end)
    return kept


def row_of(span: StoredSpan) -> tuple[object, ...]:
    """The span's values for `_COLUMNS`, and then for the three columns that searches use."""
    return (
        span.trace_id,
        span.span_id,
        span.parent_id,
        span.name,
        span.start,
        span.end,
        span.failed,
        span.description,
        span.service,
        _as_json(span.attributes),
        _as_json(span.events),
        _as_json(span.links),
        _as_json(span.process),
        span.project,
        span.branch,
        span.is_turn,
        str(span.attributes.get(names.SESSION_ID, "")),
        str(span.attributes.get(names.CONVERSATION_ID, "")),
    )


def _as_json(value: object) -> str:
    import orjson  # Commands that only read start sooner without it.

    try:
        return orjson.dumps(value, default=str).decode()
    except TypeError:  # Half a surrogate pair, or a huge number.
        return json.dumps(value, default=str)


def span_of(row: Sequence[Any]) -> StoredSpan:
    """The span in a row of `_COLUMNS`, which are in the order of its fields. Four of them hold JSON."""
    values: list[Any] = [*row[:6], bool(row[6]), *row[7:9], *map(json.loads, row[9:13]), *row[13:]]
    return StoredSpan(*values)
