"""Forgetting in `traces.db`. Spans go, bills lose their ids, and tombstones keep both from coming back.

A *tombstone* marks a stretch of a conversation as forgotten, so that a later import or a late span does not store it
again. The *horizon* does the same for all that is older than some time.
"""

from __future__ import annotations

import json
import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from .. import _names as names
from .._process import is_alive
from ..store import bills
from ..store.database import Database
from ..store.tombstones import Tombstone, Tombstones, digest
from .scope import Request, Scope, mentions

_USER = f"""CAST(json_extract(attributes, '$."{names.USER_ID}"') AS TEXT)"""
_SPANS_OF_TRACE = f"""
    SELECT rowid, trace_id, span_id, parent_id, name, start, "end", is_turn, process,
        conversation_id, session_id, {_USER},
        json_extract(attributes, '$."{names.RESPONSE_ID}"'), json_extract(attributes, '$."{names.PROMPT_ID}"'),
        json_extract(attributes, '$."{names.TOOL_CALL_ID}"')
    FROM spans WHERE trace_id = ?
"""
# A turn that is running has no bill yet, and one that was pruned has only its bill.
_TURNS = f"""
    SELECT trace_id, span_id, start, "end", coalesce(conversation_id, ''), session, user
    FROM bills WHERE NOT is_forgotten
    UNION SELECT trace_id, span_id, start, "end", conversation_id, session_id, {_USER}
    FROM spans WHERE is_turn AND process != 'null'
"""
_TRACES_THAT_MAY_MATCH = f"""
    SELECT DISTINCT trace_id FROM spans
    WHERE start < :before OR session_id = :session OR conversation_id IN (SELECT value FROM json_each(:conversations))
    OR (:users != '[]' AND {_USER} IN (SELECT value FROM json_each(:users)))
"""


class Turn(NamedTuple):
    """A row of `_TURNS`: when a turn ran, and whose it is."""

    trace_id: str
    span_id: str
    start: int
    end: int
    conversation: str
    session: str | None
    user: str | None


class Span(NamedTuple):
    """A row of `_SPANS_OF_TRACE`: what it takes to judge a span, and to keep it from coming back."""

    row: int
    trace_id: str
    span_id: str
    parent_id: str | None
    name: str
    start: int
    end: int
    is_turn: bool
    process: str
    conversation: str
    session: str
    user: str | None
    response_id: str | None
    prompt_id: str | None
    call_id: str | None


@dataclass
class Found:
    """What a request comes to in the store."""

    scope: Scope
    turns: list[Turn] = field(default_factory=list)
    spans: list[Span] = field(default_factory=list)


def find(db: sqlite3.Connection | None, request: Request) -> Found:
    """Looks for what a request covers, and changes nothing. It also works out the scope for all the other files."""
    found = Found(Scope(request))
    scope = found.scope
    if request.session:
        scope.conversations.add(request.session)
    if db is None:
        scope.conversations |= request.users_conversations
        return found

    turns = [Turn(*row) for row in db.execute(_TURNS)]
    scope.conversations |= _whole_conversations(turns, request)
    kept_traces = set()
    for turn in turns:
        if not _is_asked_for(turn, scope):
            kept_traces.add(turn.trace_id)
            continue
        found.turns.append(turn)
        if turn.conversation and turn.conversation not in scope.conversations:
            scope.stretches[turn.conversation].append((turn.start, turn.end))
    scope.traces = {turn.trace_id for turn in found.turns} - kept_traces

    values = {
        "before": request.before,
        "session": request.session,
        "conversations": json.dumps(list(scope.conversations)),
        "users": json.dumps(request.users),
    }
    for (trace_id,) in db.execute(_TRACES_THAT_MAY_MATCH, values).fetchall():
        found.spans += _Trace(db, trace_id, scope).going()
    scope.calls = {(span.conversation, span.call_id) for span in found.spans if span.call_id}
    return found


def erase(database: Database, request: Request) -> None:
    """Removes what a request covers.

    It works in short steps, so that others can write meanwhile. If it is stopped, a second run finds the rest.
    """
    # Tombstones come first, so that nothing of these turns is stored behind our back.
    with database.reading() as db:
        first_look = find(db, request)
    with database.writing() as db:
        tombstones = Tombstones(db)
        tombstones.move_horizon(request.before)
        tombstones.add(_tombstones_for(first_look))

    with database.reading() as db:
        found = find(db, request)
    if latecomers := list(_tombstones_for(_without(found, first_look))):
        with database.writing() as db:
            Tombstones(db).add(latecomers)

    by_trace = defaultdict(list)
    for span in found.spans:
        by_trace[span.trace_id].append(span)
    database.write_in_steps(by_trace.values(), _erase_spans)
    # Bills come last, since they say whose a session is.
    database.write_in_steps([(turn.trace_id, turn.span_id) for turn in found.turns], bills.make_anonymous)


def _erase_spans(db: sqlite3.Connection, spans: list[Span]) -> None:
    Tombstones(db).add_marks(_marks_of(spans))
    ids = [(span.trace_id, span.span_id) for span in spans]
    db.executemany("DELETE FROM spans WHERE trace_id = ? AND span_id = ?", ids)


def _without(found: Found, earlier: Found) -> Found:
    """What was stored after the `earlier` look."""
    known_turns = set(earlier.turns)
    known_spans = set(earlier.spans)
    return Found(
        scope=replace(found.scope, conversations=found.scope.conversations - earlier.scope.conversations),
        turns=[turn for turn in found.turns if turn not in known_turns],
        spans=[span for span in found.spans if span not in known_spans],
    )


def _whole_conversations(turns: list[Turn], request: Request) -> set[str]:
    """The conversations that go as a whole, since they name only the user or the session of the request.

    A turn of theirs that names nobody goes too.
    """
    named: defaultdict[str, set[str]] = defaultdict(set)
    for conversation in request.users_conversations:
        named[conversation].update(request.users)
    for turn in turns:
        owner = turn.session
        if request.users:
            owner = turn.user
        # Where the application names no session, the conversation's id stands in for one.
        if turn.conversation and owner and owner != turn.conversation:
            named[turn.conversation].add(owner)
    return {conversation for conversation, owners in named.items() if owners.issubset(request.ids)}


def _is_asked_for(item: Turn | Span, scope: Scope) -> bool:
    """Whether a turn or a span is covered by its own time, conversation, user or session."""
    request = scope.request
    if item.start < request.before or item.conversation in scope.conversations:
        return True
    return item.user in request.users or (request.session is not None and item.session == request.session)


class _Trace:
    """Which spans of one trace go. It may hold several people's turns, and the spans of the application around them."""

    def __init__(self, db: sqlite3.Connection, trace_id: str, scope: Scope) -> None:
        self._db = db
        self._scope = scope
        spans = [Span(*row) for row in db.execute(_SPANS_OF_TRACE, [trace_id])]
        self._spans = {span.span_id: span for span in spans}
        kept = [span for span in spans if self._stays(span)]
        asked_for = [span for span in spans if _is_asked_for(span, scope)]
        self._keeps_any = bool(kept)
        self._above_kept = self._ids_at_or_above(kept)
        self._above_asked_for = self._ids_at_or_above(asked_for)

    def going(self) -> list[Span]:
        """The spans to remove. If nothing in the trace is someone else's or later, that is all of them."""
        if not self._keeps_any:
            return list(self._spans.values())
        return [span for span in self._spans.values() if self._goes(span)]

    def _stays(self, span: Span) -> bool:
        """Whether this is a turn, or other work, of someone else or of a later time."""
        request = self._scope.request
        if _is_asked_for(span, self._scope):
            return False
        if span.is_turn:
            return True
        if any(above.is_turn for above in self._upward(span)):
            return False  # Its turn decides.
        if request.users:
            return bool(span.user or span.conversation)
        return bool(request.before or span.session or span.conversation)

    def _goes(self, span: Span) -> bool:
        """Whether a span goes from a trace of which some part stays. A span under a turn shares that turn's fate."""
        request = self._scope.request
        if not request.before and _is_asked_for(span, self._scope):
            return True
        upward = list(self._upward(span))
        for above in upward:
            if above.is_turn:
                return _is_asked_for(above, self._scope)
        if request.before:
            return span.end < request.before
        # Such as the request that led to a turn that goes, and the queries that it made beside that turn.
        branch = [above for above in upward if above.span_id not in self._above_kept]
        return any(above.span_id in self._above_asked_for for above in branch) or self._names_them(span)

    def _names_them(self, span: Span) -> bool:
        """Whether any text of the span has an id that goes."""
        query = "SELECT name, description, attributes, events FROM spans WHERE rowid = ?"
        texts = self._db.execute(query, [span.row]).fetchone()
        return any(mentions(text, self._scope.ids) for text in texts if text)

    def _ids_at_or_above(self, spans: list[Span]) -> set[str]:
        ids: set[str] = set()
        for span in spans:
            ids.update(above.span_id for above in self._upward(span))
        return ids

    def _upward(self, span: Span) -> Iterator[Span]:
        """The span, and then each one above it."""
        for _ in self._spans:  # Bounded, since the parents in a damaged trace could form a circle.
            yield span
            if span.parent_id not in self._spans:
                return
            span = self._spans[span.parent_id]


def _tombstones_for(found: Found) -> Iterator[Tombstone]:
    """One for each whole conversation, for each turn, and for each run whose process may still store more of it."""
    now = time.time_ns()
    for conversation in found.scope.conversations:
        yield Tombstone(digest(conversation), start=0, end=now)
    for turn in found.turns:
        if turn.end >= found.scope.request.before:  # The horizon stands for those that had ended by then.
            end = max(turn.end, turn.start + 1)
            yield Tombstone(digest(turn.conversation), turn.start, end, turn.trace_id, turn.span_id)
    for span in found.spans:
        process = json.loads(span.process)
        if process and span.name.startswith("invoke_agent") and is_alive(*process[:2]):
            yield Tombstone(digest(span.conversation), span.start, now, span.trace_id, span.span_id, is_running=True)


def _marks_of(spans: list[Span]) -> Iterator[tuple[str, str, int]]:
    """The ids of the responses and prompts in these spans, by which a fork's copies of them are known later."""
    for span in spans:
        if span.response_id and span.conversation:
            yield str(span.response_id), span.conversation, span.end
        if span.is_turn and span.prompt_id:
            yield span.prompt_id, span.conversation, span.start
