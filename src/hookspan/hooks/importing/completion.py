"""Completes a live turn in place, with the spans that an import has made of the same turn.

Each imported span looks for its live twin. A twin that saw its real end stays, since it has the better times. One that
was cut off is replaced, and keeps its id. An imported span with no twin is added to the live trace.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from typing import Any

from ... import _names as names
from ...store.live import LiveTurn, is_cut_off
from ...store.spans import StoredSpan

_ID_BY_OPERATION = {"chat": names.RESPONSE_ID, "execute_tool": names.TOOL_CALL_ID, "invoke_agent": names.AGENT_ID}
_OUR_NAMES = {value for name, value in vars(names).items() if name.isupper() and isinstance(value, str)}
_WHO = (names.USER_ID, names.SESSION_ID)
# What a span that was cut off says of its bill, and its replacement may not say at all.
_OF_THE_BILL = (names.COST, names.COST_ESTIMATED, names.OTHER_COST, names.LOWER_BOUND)


@dataclass
class Completion:
    """What to change in the store. `turn` has the new bill, if there is one. `needless` are ids of spans to delete."""

    spans: list[StoredSpan] = field(default_factory=list)
    turn: StoredSpan | None = None
    needless: list[tuple[str, str]] = field(default_factory=list)

    @property
    def changes_anything(self) -> bool:
        return bool(self.spans or self.turn or self.needless)


def complete(live: LiveTurn, trace: list[StoredSpan], imported: list[StoredSpan], with_bill: bool) -> Completion:
    """Works out how the `imported` spans of a turn complete its `live` twin.

    `trace` has the session's stored spans in the live turn's trace. The turn's own span changes only `with_bill`.
    """
    return _Completer(live, trace, imported).run(with_bill)


class _Completer:
    """Walks the imported turn's tree from the top, and pairs each span with a stored one that is still unpaired."""

    def __init__(self, live: LiveTurn, trace: list[StoredSpan], imported: list[StoredSpan]) -> None:
        self._live = live
        self._stored = {span.span_id: span for span in trace}
        self._imported_turn = next(span for span in imported if span.is_turn)
        self._children: dict[str | None, list[StoredSpan]] = defaultdict(list)
        for span in sorted(imported, key=lambda span: span.start):
            self._children[span.parent_id].append(span)
        self._times_imported = Counter(_identity(span) for span in imported if _identity(span))
        # A stored span with an imported one's id is that span, from the hooks or from an earlier import.
        imported_ids = {span.span_id for span in imported}
        self._unpaired: dict[tuple[object, ...], list[StoredSpan]] = defaultdict(list)
        for span in trace:
            if span.span_id not in imported_ids and not span.is_turn and self._may_be_in_turn(span):
                self._unpaired[_identity(span) or (span.name, span.parent_id)].append(span)
        self._completion = Completion()

    def run(self, with_bill: bool) -> Completion:
        if with_bill:
            self._replace_turn()
        if not self._live.is_pruned:
            self._place_children(self._imported_turn, self._live.span.span_id, is_parent_final=not with_bill)
        if with_bill:
            self._adopt_orphans()
        return self._completion

    def _replace_turn(self) -> None:
        """Gives the live turn's own span the imported one's end and bill. A pruned one gets only the bill."""
        live = self._live.span
        turn = self._in_place_of(live, self._imported_turn)
        if names.FINGERPRINT in live.attributes:  # A client knows more of the configuration than a log does.
            turn.attributes[names.FINGERPRINT] = live.attributes[names.FINGERPRINT]
        if self._live.is_pruned:
            if turn.end > live.end:
                self._completion.turn = turn
        elif turn != live:
            self._completion.turn = turn
            self._completion.spans.append(turn)

    def _place_children(self, imported_parent: StoredSpan, parent_id: str, is_parent_final: bool) -> None:
        """Places all that is under an imported span. `parent_id` is the id that this span has in the live trace."""
        for imported in self._children[imported_parent.span_id]:
            twin = self._take_twin(imported, parent_id)
            if twin is None and is_parent_final and names.AGENT_ID not in imported.attributes:
                continue  # The live way saw all of the parent, and only a subagent can outlive that.
            span = self._place(imported, twin, parent_id)
            # A span that came from the log is never final, since the log may have grown.
            is_from_the_log = span.span_id == imported.span_id
            is_final = twin is not None and not is_from_the_log and not _is_improved(twin, imported)
            self._place_children(imported, span.span_id, is_parent_final=is_final)

    def _place(self, imported: StoredSpan, twin: StoredSpan | None, parent_id: str) -> StoredSpan:
        """The span that stands for an imported one in the live trace. It is noted as a change, if it is one."""
        if twin is None:
            span = self._as_live(imported)
        elif _is_improved(twin, imported):
            span = self._in_place_of(twin, imported)
        else:
            span = twin
        # A live span keeps its own parent, if that was stored.
        if twin is None or twin.parent_id not in self._stored or twin.span_id == imported.span_id:
            span = replace(span, parent_id=parent_id)
        if names.CONVERSATION_ID not in span.attributes:
            span = replace(span, attributes=_session_of(imported) | span.attributes)
        if span != twin:
            self._completion.spans.append(span)
        return span

    def _take_twin(self, imported: StoredSpan, parent_id: str) -> StoredSpan | None:
        """The stored span that is the same as an imported one. Spans that share an id, or have none, pair in order."""
        same = self._stored.get(imported.span_id)
        unpaired = self._unpaired[_identity(imported)] or self._unpaired[imported.name, parent_id]
        candidates = unpaired
        if self._times_imported[_identity(imported)] > 1:  # A gateway may give one id to every agent's responses.
            candidates = [span for span in unpaired if not _differ_in_counts(span, imported)]
        if not candidates:
            return same
        if same and not _identity(imported):
            return same
        if same:  # An earlier import added it just before the live way did.
            self._completion.needless.append((same.trace_id, same.span_id))
        twin = candidates[0]
        unpaired.remove(twin)
        return twin

    def _adopt_orphans(self) -> None:
        """A killed app may have stored a hook's span, and not the span of the call that it guarded."""
        for spans in self._unpaired.values():
            for span in spans:
                if span.parent_id not in self._stored:
                    self._completion.spans.append(replace(span, parent_id=self._live.span.span_id))

    def _may_be_in_turn(self, span: StoredSpan) -> bool:
        """A trace can hold several turns. A span whose parent was never stored may be of any that began before it."""
        while not span.is_turn and span.parent_id in self._stored:
            span = self._stored[span.parent_id]
        if span.is_turn:
            return span.span_id == self._live.span.span_id
        return span.start >= self._live.span.start

    def _in_place_of(self, twin: StoredSpan, imported: StoredSpan) -> StoredSpan:
        """The twin, with the imported span's end, outcome and attributes. It keeps its ids and its start."""
        span = self._as_live(imported)
        outdated = [names.ERROR_TYPE]
        if names.INPUT_TOKENS in span.attributes:
            outdated += _OF_THE_BILL
        kept = {name: value for name, value in twin.attributes.items() if name not in outdated}
        return replace(
            twin,
            end=max(span.end, twin.start),
            failed=span.failed,
            description=span.description,
            attributes=kept | span.attributes,
            events=max(twin.events, span.events, key=len),
            process=None,
        )

    def _as_live(self, imported: StoredSpan) -> StoredSpan:
        """The span with what only the app knew: its trace, user, session, agent's name and own attributes."""
        turn = self._live.span
        attributes: dict[str, Any] = dict(imported.attributes)
        for name, value in turn.attributes.items():
            if name in _WHO or not (name in _OUR_NAMES or name.startswith(("hookspan.", "gen_ai."))):
                attributes[name] = value
        is_main_agent = attributes.get(names.AGENT_NAME) == self._imported_turn.attributes.get(names.AGENT_NAME)
        if is_main_agent and names.AGENT_NAME in turn.attributes:
            attributes[names.AGENT_NAME] = turn.attributes[names.AGENT_NAME]
        span = replace(imported, trace_id=turn.trace_id, service=turn.service, attributes=attributes)
        if names.CONTENT.isdisjoint(turn.attributes) and not names.CONTENT.isdisjoint(self._imported_turn.attributes):
            return _without_content(span)  # The app had content off.
        return span


def _identity(span: StoredSpan) -> tuple[object, ...]:
    """What both ways in call it: a response's, a call's or a subagent's id. Empty for any other span."""
    name = _ID_BY_OPERATION.get(span.attributes.get(names.OPERATION, ""))
    if name is None or name not in span.attributes:
        return ()
    return name, span.attributes[name]


def _differ_in_counts(one: StoredSpan, other: StoredSpan) -> bool:
    """Whether both have their final counts, and those show them to be two model calls."""
    if names.OUTPUT_TOKENS not in one.attributes or names.OUTPUT_TOKENS not in other.attributes:
        return False
    return one.attributes.get(names.INPUT_TOKENS) != other.attributes.get(names.INPUT_TOKENS)


def _session_of(span: StoredSpan) -> dict[str, Any]:
    return {
        name: span.attributes[name] for name in (names.CONVERSATION_ID, names.SESSION_ID) if name in span.attributes
    }


def _is_improved(twin: StoredSpan, imported: StoredSpan) -> bool:
    """Whether the imported span knows an end that its twin does not, since that is still open or was cut off."""
    if twin.process:
        return True
    return is_cut_off(twin) and not is_cut_off(imported)


def _without_content(span: StoredSpan) -> StoredSpan:
    def cleared(attributes: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in attributes.items() if name not in names.CONTENT}

    events = [event | {"attributes": cleared(event["attributes"])} for event in span.events]
    return replace(span, description=None, attributes=cleared(span.attributes), events=events)
