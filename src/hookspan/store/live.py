"""What a traced client or the hooks have stored of a session, as an import needs to know it."""

from __future__ import annotations

import json
import math
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from .. import _names as names
from .._process import is_alive
from .bills import Source
from .spans import SpanStore, StoredSpan
from .tombstones import digest

# The error types of a span that ended because its watcher did, or lost sight of the agent.
_LOST_SIGHT = ("interrupted", "unknown", "no_result", "agent_exited")
_BILLS = """
    SELECT trace_id, span_id, start, "end", is_imported, max(is_estimate OR cost IS NULL), sum(input),
        project, session, agent, user
    FROM bills WHERE (conversation_id IS ? OR conversation_id = ?) AND is_imported != ? GROUP BY trace_id, span_id
"""
_UNNAMED_TRACES = f"""
    SELECT DISTINCT trace_id FROM spans
    WHERE trace_id IN (SELECT trace_id FROM bills WHERE conversation_id IS NULL AND "end" > ?)
    AND json_extract(attributes, '$."{names.AGENT_ID}"') IN (SELECT value FROM json_each(?))
"""


@dataclass(eq=False)
class LiveTurn:
    """A turn that a traced client or the hooks have stored.

    `span` is the turn's own. If that `is_pruned`, it has only what the bill remembers.

    `is_estimate` says that the bill is not the agent's own, and `was_completed` that an import has replaced it.
    `input_tokens` are those of the bill.
    """

    span: StoredSpan
    is_pruned: bool = False
    is_estimate: bool = True
    was_completed: bool = False
    input_tokens: int = 0

    @property
    def may_be_partial(self) -> bool:
        """Whether the agent may have gone on with it after the live way had stopped watching."""
        if self.was_completed or self.span.process:
            return True
        return self.is_estimate and (self.is_pruned or is_cut_off(self.span))


@dataclass
class LiveSession:
    """The turns of one session that a traced client or the hooks have stored.

    `turns` are in order of start. `watched_since` is the start of the oldest span that is still being traced.
    """

    store: SpanStore
    id: str
    turns: list[LiveTurn] = field(default_factory=list)
    watched_since: float = math.inf

    def spans_in(self, trace_id: str) -> list[StoredSpan]:
        """hookspan's own, also those from before the CLI had named the session."""
        spans = self.store.spans("trace_id = ? AND conversation_id IN (?, '') ORDER BY start", trace_id, self.id)
        return [span for span in spans if names.AGENT_NAME in span.attributes]


def live_session(store: SpanStore, conversation_id: str, began: int, agent_ids: Collection[str]) -> LiveSession:
    """Finds what was stored live of the session whose log is being imported.

    `began` is when the log's first turn did, and `agent_ids` name its subagents.

    A first prompt that forks a subagent runs before the CLI names the session. Its turn is known by that subagent.
    """
    bills = list(store.rows(_BILLS, conversation_id, digest(conversation_id), Source.IMPORT))
    running = list(store.spans("process != 'null' AND conversation_id = ?", conversation_id))
    if agent_ids:
        for (trace_id,) in list(store.rows(_UNNAMED_TRACES, began, json.dumps(list(agent_ids)))):
            bills += [row for row in store.rows(_BILLS, None, None, Source.IMPORT) if row[0] == trace_id]
            running += store.spans("process != 'null' AND conversation_id = '' AND trace_id = ?", trace_id)

    session = LiveSession(store, conversation_id)
    turns = {}
    for span in running:
        if span.process and is_alive(*span.process[:2]):
            session.watched_since = min(session.watched_since, span.start)
        if span.is_turn:  # One that the hooks show as running has no bill yet.
            turns[span.trace_id, span.span_id] = LiveTurn(span)
    for row in bills:
        turns[row[:2]] = _billed_turn(store, row)
    session.turns = sorted(turns.values(), key=lambda turn: turn.span.start)
    return session


def is_cut_off(span: StoredSpan) -> bool:
    """Whether the span lacks the real end of what it stands for."""
    if span.process or span.attributes.get(names.ERROR_TYPE) in _LOST_SIGHT:
        return True
    is_chat = span.attributes.get(names.OPERATION) == "chat"
    return is_chat and not span.failed and names.FINISH_REASONS not in span.attributes


def _billed_turn(store: SpanStore, row: Any) -> LiveTurn:
    trace_id, span_id, start, end, source, is_estimate, input_tokens, project, *who = row
    stored = list(store.spans("trace_id = ? AND span_id = ?", trace_id, span_id))
    named = zip((names.SESSION_ID, names.AGENT_NAME, names.USER_ID), who, strict=True)
    attributes = {name: value for name, value in named if value is not None}
    if stored:
        span = stored[0]
    else:  # It was pruned, so this is what the bill remembers of it.
        span = StoredSpan(
            trace_id=trace_id,
            span_id=span_id,
            parent_id=None,
            name="",
            start=start,
            end=end,
            attributes=attributes,
            project=project,
        )
    return LiveTurn(
        span=span,
        is_pruned=not stored,
        is_estimate=bool(is_estimate),
        was_completed=source == Source.COMPLETED,
        input_tokens=input_tokens or 0,
    )
