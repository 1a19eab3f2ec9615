"""Which turn each model response counts toward.

A turn has its own responses. A subagent's response goes to the first turn that ends after that response, whether or not
the subagent is still running, which is how the CLI bills a traced client too. If no turn does, the timeline adds a
closing one as the session ends. So the turns always add up to all that the model served.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import astuple

from ..events import Usage
from .runs import Response, Run
from .timeline import Timeline


class Bills:
    """`billed` names the turns that earlier flushes have exported, and the subagents' responses in their bills."""

    def __init__(self, timeline: Timeline, billed: Iterable[str] = ()) -> None:
        self.billed = set(billed)
        self.has_unbilled = False
        turns = [turn for turn in timeline.turns if turn.is_over and turn.id not in self.billed]
        self._responses = {turn: list(turn.responses.values()) for turn in turns}
        self.billed.update(turn.id for turn in turns)
        for subagent in timeline.subagents:
            for response in subagent.responses.values():
                self._add(subagent, response)

    def usage_of(self, turn: Run) -> Usage | None:
        """A count that one of its responses lacks is not known for the turn."""
        rows = [astuple(usage) for response in self._responses.get(turn, ()) if (usage := response.known_usage)]
        sums = [None if None in column else sum(column) for column in zip(*rows, strict=True)]
        return Usage(*sums) if sums else None

    def cost_of(self, turn: Run) -> float | None:
        costs = [response.cost for response in self._responses.get(turn, ()) if response.cost is not None]
        return sum(costs) if costs else None

    def _add(self, subagent: Run, response: Response) -> None:
        key = f"{subagent.id} {response.id}"
        if key in self.billed:
            return
        is_whole = response.is_final or subagent.is_over or response is not subagent.last_response
        turn = next((turn for turn in self._responses if response.ended <= (turn.ended or 0)), None)
        if turn and is_whole:
            self._responses[turn].append(response)
            self.billed.add(key)
        else:
            self.has_unbilled = True
