"""Holds back each compaction of a connection until its tokens are known, since the CLI announces one without them.

A compaction is a model call that summarises the conversation. Its tokens come from one of two places:

- Newer CLIs keep a record of that call in a file beside the transcript.
- With no record, and for `/compact`, they are what the turn was billed beyond its own model calls.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from .. import events as ev
from .._json import SECOND
from ..agents.claude.lookups import charges_of
from ..charges import Charges
from .billing import Billing
from .calls import Emit
from .transcripts import Transcripts

_PATIENCE = 2 * SECOND  # How long after a compaction we look for its record, if no bill has come by then.


@dataclass(frozen=True, slots=True)
class _BilledTurn:
    """A turn whose bill has come, and whose compactions are still to be reported. Its model may be unknown."""

    model: str | None


class Compactions:
    """The compactions, of turns and of subagents, that are `waiting` for their tokens."""

    def __init__(self, emit: Emit, billing: Billing, transcripts: Transcripts) -> None:
        self.waiting: list[ev.Compacted] = []
        self._emit = emit
        self._billing = billing
        self._transcripts = transcripts
        self._billed_turn: _BilledTurn | None = None

    def report_recorded(self, now: int, give_up: bool) -> None:
        """Reports those that have a record, so that they need not wait for the end of a long turn.

        With `give_up` it reports the others too, unless a bill has come from which `report_billed` can do better.
        """
        give_up = give_up and self._billed_turn is None
        for compaction in list(self.waiting):
            if not give_up and now - compaction.at <= _PATIENCE:
                continue
            recorded = self._record_of(compaction)
            if recorded or give_up:
                self._report_from_record(compaction, recorded)

    def turn_billed(self, model: str | None) -> None:
        """Notes that the bill has come for a turn that ran with this model."""
        self._billed_turn = _BilledTurn(model)

    def report_billed(self, *, others_are_running: bool) -> None:
        """Reports all that are waiting, if a bill has come. Call it only when the turn's model calls are all priced.

        What those calls leave of the bill is a compaction's only if nothing else can have spent it: neither another
        compaction, nor a turn or subagent that is running.
        """
        if self._billed_turn is None:
            return
        model = self._billed_turn.model
        for compaction in list(self.waiting):
            left_over: Charges = {}
            if model and not others_are_running and len(self.waiting) == 1:
                left_over = self._billing.summary_left(model)
            if left_over and (compaction.trigger == "manual" or not self._record_of(compaction)):
                self._billing.note_shown(left_over)
                self._report(compaction, left_over)
            else:
                self._report_from_record(compaction, self._record_of(compaction))
        self._billed_turn = None

    def _record_of(self, compaction: ev.Compacted) -> Charges | None:
        transcript = self._transcripts.main
        if transcript is None:
            return None
        return charges_of(compaction, transcript.path)

    def _report_from_record(self, compaction: ev.Compacted, recorded: Charges | None) -> None:
        if recorded:
            recorded = self._billing.priced(recorded)  # A record has tokens, and no cost.
        self._report(compaction, recorded)

    def _report(self, compaction: ev.Compacted, charges: Charges | None) -> None:
        self.waiting.remove(compaction)
        self._emit(replace(compaction, charges=charges))
