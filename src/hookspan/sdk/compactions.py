"""The compactions of one connection. The CLI announces one without its tokens, so its span waits for those.

Newer CLIs keep a record of the summary's model calls. With older ones, and for `/compact`, the tokens are what the turn
was billed beyond its own model calls.
"""

from __future__ import annotations

from dataclasses import replace

from .. import events as ev
from .._json import SECOND
from ..agents.claude.lookups import charges_of
from ..charges import Charges
from .billing import Billing
from .calls import Emit
from .transcripts import Transcripts

_PATIENCE = 2 * SECOND


class Compactions:
    def __init__(self, emit: Emit, billing: Billing, transcripts: Transcripts) -> None:
        self.waiting: list[ev.Compacted] = []
        self._emit = emit
        self._billing = billing
        self._transcripts = transcripts

    def catch_up(self, now: int, give_up: bool) -> None:
        for compaction in list(self.waiting):
            is_due = give_up or now - compaction.at > _PATIENCE
            if is_due and ((recorded := self._recorded(compaction)) or give_up):
                self._report_recorded(compaction, recorded)

    def turn_billed(self, model: str | None) -> None:
        """`model` is the turn's, if all of its model calls have been priced."""
        for compaction in list(self.waiting):
            left: Charges = {}
            if model and len(self.waiting) == 1:
                left = self._billing.summary_left(model)
            if left and (compaction.trigger == "manual" or not self._recorded(compaction)):
                self._billing.note_shown(left)
                self._report(compaction, left)
            else:
                self._report_recorded(compaction, self._recorded(compaction))

    def _recorded(self, compaction: ev.Compacted) -> Charges | None:
        main = self._transcripts.main
        return charges_of(compaction, main.path) if main else None

    def _report_recorded(self, compaction: ev.Compacted, recorded: Charges | None) -> None:
        """A record has tokens, and no cost."""
        self._report(compaction, recorded and self._billing.priced(recorded))

    def _report(self, compaction: ev.Compacted, charges: Charges | None) -> None:
        self.waiting.remove(compaction)
        self._emit(replace(compaction, charges=charges))
