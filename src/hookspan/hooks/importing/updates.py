"""Works out what the turns of a past session change in the store."""

from __future__ import annotations

import zlib
from dataclasses import dataclass

from ...store.imports import Changes
from ...store.live import LiveSession, LiveTurn
from ...store.spans import StoredSpan, parts_of
from ..spans.billing import Bills
from ..spans.maker import SpanMaker
from ..timeline.runs import Run
from .completion import complete
from .overlap import Overlap
from .shelf import Shelf, bears_on_the_bill


@dataclass(frozen=True)
class InStore:
    """What the store has of a session as its import begins."""

    live: LiveSession
    imported: dict[str, list[str]]  # The turns of earlier imports, as in `Imported`.
    billed: set[str]  # The span ids of those that are still in the bill.
    lacking_spans: set[str]  # The span ids of those whose traces this import is to add.
    forgotten: set[int]  # The starts of the turns that were forgotten.


class Update:
    """Takes a session's turns in order, a stretch at a time, and works out what each changes in the store.

    Attributes:
        imported: By a turn's id, what the next import is to know of it: its digest, its trace's id and its span's.
        to_send: The latest stretch's spans that no earlier import of this kind has made.
    """

    def __init__(self, maker: SpanMaker, bills: Bills, overlap: Overlap, stored: InStore, bill_only: bool) -> None:
        self.imported: dict[str, list[str]] = {}
        self.to_send: list[StoredSpan] = []
        self._changes = Changes()
        self._maker = maker
        self._bills = bills
        self._overlap = overlap
        self._stored = stored
        self._bill_only = bill_only

    def vanished(self, turns: list[Run]) -> list[list[str]]:
        """The imported turns that are not among all of the session's `turns` now, or that a live way has taken over."""
        names = {turn.id for turn in turns if not (self._overlap.is_watched(turn) or self._overlap.twin_of(turn))}
        return [known for name, known in self._stored.imported.items() if name not in names]

    def changes_by(self, turns: list[Run], shelf: Shelf) -> Changes:
        """What the next stretch of turns changes."""
        self._changes = Changes()
        self.to_send = []
        # These come before the turns are made whole, since the shelf counts the calls that it holds.
        digests = {turn: _digest(turn, self._bills, shelf) for turn in turns}
        with shelf.lending(turns):
            if not self._bill_only:
                subagents = [run for turn in turns for run in turn.with_subagents() if run is not turn]
                self._maker.comparisons.take(turns, subagents)
            for turn in turns:
                self._take(turn, digests[turn])
        self._maker.traces.clear()  # It would keep every call in memory.
        return self._changes

    def _take(self, turn: Run, digest: str) -> None:
        if self._overlap.is_watched(turn):
            return
        twin = self._overlap.twin_of(turn)
        if twin is None:
            self.imported[turn.id] = self._add(turn, digest)
            return
        if self._overlap.may_lack_spans(turn):
            self._complete(turn, twin)
        self._note_launches(turn, twin)

    def _add(self, turn: Run, digest: str) -> list[str]:
        """Takes a turn that only the log has, and returns what to remember of it."""
        known = self._stored.imported.get(turn.id)
        is_billed = is_stored = False  # As it is now, by an earlier import.
        if known:
            known_digest, _, known_span_id = known
            is_billed = known_digest == digest and known_span_id in self._stored.billed
            is_stored = is_billed and known_span_id not in self._stored.lacking_spans
            if is_stored and not _is_linked(turn):
                return known

        spans = self._spans_of(turn)
        (own,) = [span for span in spans if span.is_turn]
        made = [digest, own.trace_id, own.span_id]
        if is_stored and made == known:
            return made

        if known and known[1:] != made[1:]:  # Its ids have changed, so the new spans will not replace the old.
            self._changes.gone.append(known)
        self._store(turn, own, spans, is_new=not (is_billed and made == known))
        return made

    def _store(self, turn: Run, own: StoredSpan, spans: list[StoredSpan], is_new: bool) -> None:
        """Adds a turn's bill to the changes and, where they are wanted, its `spans`. `own` is the turn's own span."""
        changes = self._changes
        changes.parts += [part._replace(imported_with=own.span_id) for part in parts_of(spans)]
        if turn.started in self._stored.forgotten:
            changes.bill_only.append(own)
            return
        changes.turns += 1
        if self._bill_only:
            changes.bill_only.append(own)
            return
        changes.spans += spans
        if is_new:
            self.to_send += spans

    def _complete(self, turn: Run, twin: LiveTurn) -> None:
        """Adds to a live turn what only the log has of it."""
        trace = self._stored.live.spans_in(twin.span.trace_id)
        completion = complete(twin, trace, self._spans_of(turn), with_bill=self._overlap.needs_new_bill(turn))
        changes = self._changes
        if completion.turn:
            changes.rebilled.append(completion.turn)
        if turn.started in self._stored.forgotten:
            return
        if self._bill_only:
            changes.parts += parts_of(completion.spans)
            changes.turns += completion.turn is not None
            return
        changes.completing += completion.spans
        changes.needless += completion.needless
        changes.turns += completion.changes_anything

    def _note_launches(self, turn: Run, twin: LiveTurn) -> None:
        """Puts the turns that this one's background work wakes into the live trace."""
        for run in turn.with_subagents():
            for call in run.calls:
                if call.launched and not twin.is_pruned:
                    self._maker.launches[call.launched] = f"00-{twin.span.trace_id}-{twin.span.span_id}-01"

    def _spans_of(self, turn: Run) -> list[StoredSpan]:
        if self._bill_only:
            _cut_down_to_bill(turn)
        self._maker.spans = []
        self._maker.add_turn(turn)
        return self._maker.spans


def _is_linked(turn: Run) -> bool:
    """Whether the turn launches background work, or is woken by some. Both are in one trace, so both are made again."""
    return any(call.launched for call in turn.calls) or any(prompt.task_id for prompt in turn.prompts)


def _cut_down_to_bill(turn: Run) -> None:
    """Leaves only what shapes the turn's own span, or says how its bill divides. `Bills` has counted the rest."""
    for run in turn.with_subagents():
        launchers = {subagent.call for subagent in run.subagents}
        run.calls = [call for call in run.calls if call in launchers or bears_on_the_bill(call)]
    responses = list(turn.responses.values())
    needed = set(responses[:1])  # It gives the turn's model. One that ends late prolongs the turn.
    needed |= {each for each in responses if each.failed_servers or each.ended > (turn.ended or 0)}
    turn.responses = {key: response for key, response in turn.responses.items() if response in needed}


def _digest(turn: Run, bills: Bills, shelf: Shelf) -> str:
    """A value that changes when the turn or its bill does. The next import compares it with the stored one."""
    sizes = [(run.ended, run.latest, len(run.responses), shelf.count_calls(run)) for run in turn.with_subagents()]
    return f"{zlib.crc32(ascii([sizes, bills.ending_of(turn).charges]).encode()):08x}"
