"""Finds turns and traces in the local store."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from .. import _names as names
from .. import tools
from .database import StoreError
from .errors import distinct_errors
from .spans import FAILED_CONNECTS, Outline, SpanStore, StoredSpan
from .usage import Condition, Selection, turns_in

_SEARCHED = names.INPUT_VALUE, names.OUTPUT_VALUE, names.TOOL_ARGUMENTS, names.TOOL_RESULT
_ATTRIBUTE_OF_GROUP = {
    "model": names.REQUEST_MODEL,
    "session": names.SESSION_ID,
    "agent": names.AGENT_NAME,
    "user": names.USER_ID,
    "skill": names.SKILL_NAME,
}
_IN_SESSION = "(instr(session_id, ?1) = 1 OR instr(conversation_id, ?1) = 1)"


@dataclass(frozen=True)
class Wanted:
    """The filters of `hookspan traces`. A turn must pass all that are set.

    `session` may be the start of an id. `text` is looked for as it is, and as a regular expression.
    """

    session: str | None = None
    agent: str | None = None
    since: int = 0
    failed: bool = False
    tool: str | None = None
    text: str | None = None
    users: tuple[str, ...] = ()  # The forms in which one user's id may be stored.
    conditions: Sequence[Condition] = ()


def turns(store: SpanStore, limit: int, wanted: Wanted) -> list[tuple[StoredSpan, int]]:
    """The latest turns, each with the number of things that went wrong in it.

    A failed attempt to connect stands for the turn that it kept from running.
    """
    query = f"SELECT rowid, start FROM spans AS turn WHERE is_turn AND {_IN_SESSION} AND start >= ?2"
    if wanted.failed:
        query += " AND EXISTS (SELECT 1 FROM spans INDEXED BY failures WHERE failed AND trace_id = turn.trace_id)"
    query += f" UNION ALL SELECT rowid, start FROM {FAILED_CONNECTS} AND {_IN_SESSION} AND start >= ?2"
    rows = [row for row, _ in store.rows(f"{query} ORDER BY start DESC", wanted.session or "", wanted.since)]
    if wanted.conditions:
        rows = _that_meet(wanted.conditions, store, rows)
    found: list[tuple[StoredSpan, int]] = []
    trace = None
    for turn in store.fetch(rows):
        if not _has_agent_and_user(turn, wanted):
            continue
        if trace is None or trace.id != turn.trace_id:
            trace = _Trace(store, turn.trace_id, wanted)
        if all(turn.span_id in matching for matching in trace.matches):
            found.append((turn, trace.errors[turn.span_id]))
        if len(found) == limit:
            break
    return found


def _has_agent_and_user(turn: StoredSpan, wanted: Wanted) -> bool:
    agent = str(turn.attributes.get(names.AGENT_NAME))
    if wanted.agent and agent.lower() != wanted.agent.lower():
        return False
    if not wanted.users:
        return True
    user = turn.attributes.get(names.USER_ID)
    return user is not None and str(user) in wanted.users


def _that_meet(conditions: Sequence[Condition], store: SpanStore, rows: list[int]) -> list[int]:
    """Those of the `rows` whose turns meet the conditions of `--where`.

    The bill decides, as it does for `usage`. A running turn or a failed connect has none, so its own span does.
    """
    chosen = turns_in(store.database, Selection(conditions=conditions))
    query = """
        SELECT spans.rowid, trace_id, span_id, billed_turns.id IS NOT NULL
        FROM spans LEFT JOIN billed_turns USING (trace_id, span_id)
        WHERE spans.rowid IN (SELECT value FROM json_each(?))
    """
    meeting = set()
    for row, trace_id, span_id, is_billed in list(store.rows(query, json.dumps(rows))):
        if is_billed:
            meets = (trace_id, span_id) in chosen
        else:
            meets = any(_meets(span, conditions) for span in store.fetch([row]))
        if meets:
            meeting.add(row)
    return [row for row in rows if row in meeting]


def _meets(span: StoredSpan, conditions: Sequence[Condition]) -> bool:
    known = span.attributes_with_resource
    known["project"] = span.project
    for group, name in _ATTRIBUTE_OF_GROUP.items():
        known[group] = known.get(name)
    return all(condition.holds_for(known.get(condition.name)) for condition in conditions)


def traces_named(store: SpanStore, name: str | None) -> list[str]:
    """The ids of the traces that `name` stands for: a trace's id or its start, a session's likewise, or a call's id.

    None stands for the latest trace. Raises StoreError if the start of an id fits several.
    """
    if name is None or re.fullmatch("[0-9a-fA-F]{1,32}", name):
        trace_id = store.trace_id(name)
        if trace_id:
            return [trace_id]
    if not name:
        return []
    return _traces_of_session(store, name) or _trace_of_call(store, name)


def _traces_of_session(store: SpanStore, name: str) -> list[str]:
    """In order of time. A session whose whole id is `name` wins over those that only start with it."""
    query = f"SELECT trace_id, session_id, conversation_id FROM spans WHERE is_turn AND {_IN_SESSION} ORDER BY start"
    rows = list(store.rows(query, name))
    exact = [row for row in rows if name in row]
    if exact:
        rows = exact
    else:
        fitting = set()
        for _, *session_ids in rows:
            fitting |= {id_ for id_ in session_ids if id_.startswith(name)}
        if len(fitting) > 1:
            raise StoreError(f"Several sessions start with {name!r}; give more of the id.")
    return list(dict.fromkeys(trace_id for trace_id, _, _ in rows))


def _trace_of_call(store: SpanStore, call_id: str) -> list[str]:
    """The latest trace that has this call, or none."""
    query = f"""SELECT trace_id FROM spans WHERE name GLOB 'execute_tool*' AND instr(attributes, ?1)
        AND json_extract(attributes, '$."{names.TOOL_CALL_ID}"') = ?1 ORDER BY start DESC LIMIT 1"""
    return [trace_id for (trace_id,) in store.rows(query, call_id)]


class _Trace:
    """Which of a trace's turns have what is wanted. A span counts toward the nearest turn above it."""

    def __init__(self, store: SpanStore, id_: str, wanted: Wanted) -> None:
        self.id = id_
        self._outline: dict[str, Outline] = {}
        self._turns = set()
        failed_rows = []
        query = 'SELECT is_turn, failed, span_id, parent_id, name, start, "end", rowid FROM spans WHERE trace_id = ?'
        for is_turn, failed, *fields in store.rows(query, id_):
            place = Outline(*fields)
            self._outline[place.span_id] = place
            if is_turn or (failed and place.name == names.CONNECT_SPAN and self._is_ours(store, place)):
                self._turns.add(place.span_id)
            if failed:
                failed_rows.append(place.row)
        errors = distinct_errors(store.fetch(failed_rows), self._outline)
        self.errors = Counter(self._turn_of(span.span_id) for span in errors)

        self.matches: list[set[str]] = []  # For each filter, the ids of the turns that pass it.
        if wanted.failed:
            self.matches.append(set(self.errors))
        if wanted.tool:
            self.matches.append(self._turns_that_call(wanted.tool))
        if wanted.text:
            self.matches.append(self._turns_with_text(store, wanted.text))

    def _turns_that_call(self, tool: str) -> set[str]:
        span_names = {f"execute_tool {name}" for name in tools.aliases(tool)}
        return {self._turn_of(place.span_id) for place in self._outline.values() if place.name.lower() in span_names}

    def _turns_with_text(self, store: SpanStore, text: str) -> set[str]:
        like = "%"
        if re.fullmatch(r"[A-Za-z0-9 _/-]+", text):
            # Such a text is the same in JSON, so SQLite can pass over the spans that lack it.
            like = f"%{text}%"
        spans = store.spans("trace_id = ? AND name NOT GLOB 'hook *' AND attributes LIKE ?", self.id, like)
        has_it = _finder(text)
        return {self._turn_of(span.span_id) for span in spans if any(map(has_it, _texts_of(span)))}

    @staticmethod
    def _is_ours(store: SpanStore, place: Outline) -> bool:
        """Whether a span named `connect` is a traced client's. Database and HTTP libraries have such spans too."""
        return any(names.CONNECT_DURATION in span.attributes for span in store.fetch([place.row]))

    def _turn_of(self, span_id: str) -> str:
        for _ in self._outline:  # A bound, in case the parents form a loop.
            if span_id in self._turns or span_id not in self._outline:
                break
            span_id = self._outline[span_id].parent_id or ""
        return span_id


def _finder(text: str) -> Callable[[str], object]:
    """A test for whether a string holds `text`, as it is or as a pattern if it is a valid one. Case is ignored."""
    with suppress(re.error, OverflowError, RecursionError):
        pattern = re.compile(text, re.IGNORECASE)
        return lambda each: text.lower() in each.lower() or pattern.search(each)
    return lambda each: text.lower() in each.lower()


def _texts_of(span: StoredSpan) -> Iterator[str]:
    """The texts that `--grep` searches. A call's arguments are decoded, so that JSON's escapes hide nothing."""
    for name in _SEARCHED:
        value = span.attributes.get(name, "")
        if name == names.TOOL_ARGUMENTS:
            with suppress(ValueError):
                value = json.loads(value)
        if isinstance(value, dict):
            yield from map(str, value.values())
        else:
            yield str(value)
