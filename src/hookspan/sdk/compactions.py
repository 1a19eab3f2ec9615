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
                self._report(compaction, recorded)

    def turn_billed(self, model: str | None) -> None:
        """`model` is the turn's, if all of its model calls have been priced."""
        for compaction in list(self.waiting):
            rest = self._billing.unexplained(model) if model and len(self.waiting) == 1 else None
            left = {model: rest} if model and rest else None
            recorded = None if left and compaction.trigger == "manual" else self._recorded(compaction)
            self._report(compaction, recorded or left)

    def _recorded(self, compaction: ev.Compacted) -> Charges | None:
        main = self._transcripts.main
        return charges_of(compaction, main.path) if main else None

    def _report(self, compaction: ev.Compacted, charges: Charges | None) -> None:
        self.waiting.remove(compaction)
        self._emit(replace(compaction, charges=charges and self._billing.priced(charges)))
