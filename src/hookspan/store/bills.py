"""The bill: each turn's tokens and cost by model, kept apart from the spans so that pruning does not change it."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Callable, Mapping
from enum import IntEnum
from typing import Any

from .. import _names as names
from . import bill_attributes, bill_parts
from .database import Database
from .tombstones import digest, import_key

COUNTS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
UNSETTLED = "unsettled"  # The stamp of an imported session that the next import must read again.
_ATTRIBUTES = names.INPUT_TOKENS, names.OUTPUT_TOKENS, names.CACHE_READ_TOKENS, names.CACHE_WRITE_TOKENS
_ENTERED = """
    turn, trace_id, span_id, start, "end", conversation_id, session, agent, user, project, is_imported,
    model, input, output, cache_read, cache_write, cost, is_estimate, is_lower_bound
"""
_IMPORTED_DURING = """
    SELECT DISTINCT trace_id, span_id FROM bills
    WHERE conversation_id IN (?, ?) AND is_imported = 1 AND "end" > ? AND start < ?
"""
_SESSIONS_IMPORTED_DURING = """
    SELECT DISTINCT conversation_id FROM bills WHERE is_imported = 1 AND "end" > ? AND start < ?
"""
_BELOW = """
    WITH RECURSIVE below (span_id) AS (
        VALUES (?2) UNION SELECT spans.span_id FROM below CROSS JOIN spans
        WHERE trace_id = ?1 AND parent_id = below.span_id AND NOT is_turn
    )
    DELETE FROM spans WHERE trace_id = ?1 AND span_id IN below
"""


class Source(IntEnum):
    """Where a turn's bill came from. It is kept in the column `is_imported`."""

    LIVE = 0
    IMPORT = 1
    COMPLETED = 2  # A live turn that was cut off, and that an import has completed from the log.


def enter(
    db: sqlite3.Connection,
    ids: tuple[str, str],
    times: tuple[int, int],
    attributes: Mapping[str, Any],
    project: str | None,
    source: Source,
) -> None:
    """Enters a turn, in place of an earlier form of it. One that cost nothing gets a row too, for imports.

    `attributes` are the turn's own, on top of its resource's. No span need be stored for it.
    """
    if source is Source.COMPLETED:  # The application knew more of the turn than a log does.
        attributes = {**attributes, **bill_attributes.known_before_the_end(db, ids)}
    get = attributes.get
    conversation = get(names.CONVERSATION_ID)
    if source is Source.LIVE:  # An import that ran meanwhile may have taken the same turn from the log.
        for twin in db.execute(_IMPORTED_DURING, [conversation, digest(str(conversation)), *times]).fetchall():
            give_way(db, twin)
        if conversation is None:  # Only an import can tell whether it has this turn, by the turn's subagents.
            for (session,) in db.execute(_SESSIONS_IMPORTED_DURING, times).fetchall():
                _unsettle(db, session)
    db.execute("DELETE FROM bills WHERE trace_id = ? AND span_id = ?", ids)
    turn = bill_attributes.enter(db, ids, times[1], attributes)
    bill_parts.drop_own_calls(db, ids)
    whole = {
        "model": get(names.REQUEST_MODEL),
        "cost_usd": get(names.COST),
        **dict(zip(COUNTS, map(get, _ATTRIBUTES), strict=True)),
    }
    who = [_as_text(get(name)) for name in (names.SESSION_ID, names.AGENT_NAME, names.USER_ID)]
    marks = [bool(get(name)) for name in (names.COST_ESTIMATED, names.LOWER_BOUND)]
    for charge in json.loads(get(names.TURN_CHARGES, "null")) or [whole]:
        spent = [charge[name] for name in ("model", *COUNTS, "cost_usd")]
        row = [turn, *ids, *times, conversation, *who, project, int(source), *spent, *marks]
        db.execute(f"INSERT INTO bills ({_ENTERED}) VALUES ({', '.join('?' * len(row))})", row)


def make_anonymous(db: sqlite3.Connection, ids: tuple[str, str]) -> None:
    """Takes the ids out of a turn's bill. An import still knows the turn, by the digest of its conversation's id."""
    bill_attributes.clear(db, ids)
    turn = "trace_id = ? AND span_id = ? AND NOT is_forgotten"
    for row, conversation in db.execute(f"SELECT rowid, conversation_id FROM bills WHERE {turn}", ids).fetchall():
        db.execute(
            "UPDATE bills SET conversation_id = ?, session = NULL, user = NULL, is_forgotten = 1 WHERE rowid = ?",
            [conversation and digest(conversation), row],
        )


def give_way(db: sqlite3.Connection, ids: tuple[str, str]) -> None:
    """Removes an imported turn that a live way is storing too.

    The live way may be cut off before the turn's end, so the next import reads the session again, changed or not.
    """
    query = "SELECT conversation_id FROM bills WHERE trace_id = ? AND span_id = ? AND is_imported = 1"
    if imported := db.execute(query, ids).fetchone():
        _unsettle(db, imported[0])
        forget_import(db, ids)


def _unsettle(db: sqlite3.Connection, conversation_id: str) -> None:
    db.execute("UPDATE imports SET stamp = ? WHERE instr(session, ?)", [UNSETTLED, import_key(ascii(conversation_id))])


def forget_import(db: sqlite3.Connection, ids: tuple[str, str], *, keeps_spans: bool = False) -> None:
    """Removes a turn's bill, and as a rule its spans, if it was imported."""
    if db.execute("DELETE FROM bills WHERE trace_id = ? AND span_id = ? AND is_imported = 1", ids).rowcount:
        db.execute("DELETE FROM billed_turns WHERE trace_id = ? AND span_id = ?", ids)
        db.execute("DELETE FROM bill_parts WHERE trace_id = ? AND imported_with = ?", ids)
        if not keeps_spans:
            db.execute(_BELOW, ids)


def price_old_turns(database: Database, estimate: Callable[[str, list[Any], int], float | None]) -> None:
    """Estimates the cost of the turns that command hooks stored in format 1, which have none.

    `estimate` takes a model, its `COUNTS` and a time.
    """
    query = "SELECT rowid, model, start, input, output, cache_read, cache_write FROM bills WHERE is_estimate IS NULL"
    with database.reading() as db:
        if db is None:
            return
        rows = db.execute(query).fetchall()
    costs = []
    for row, model, at, *counts in rows:
        cost = None
        if model:
            cost = estimate(model, counts, at)
        costs.append((cost, row))
    if costs:
        with database.writing() as db:
            db.executemany("UPDATE bills SET cost = ?, is_estimate = 1 WHERE rowid = ?", costs)


def _as_text(value: object) -> str | None:
    if value is None:
        return None
    return str(value)
