"""What each model response cost, and which turn it counts toward.

A turn has its own responses. A subagent's response goes to the first turn that ends after that response, whether or not
the subagent is still running, which is how the CLI bills a traced client too. If no turn does, the timeline adds a
closing one as the session ends. So the turns always add up to all that the model served.

Cost is an estimate unless the agent states it. Claude Code does as it exits, for the whole process. Its responses are
then priced at that rate, and what it was billed beyond them (side calls, and counts that never became final) goes to
the last turn of that process. A response whose span went out before that keeps its estimate, so the turn's other cost
makes up the difference.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from ..agents.claude.prices import key_of, rate_in
from ..charges import Charges, beyond, by_model, total
from ..events import Charge, Compacted, TurnEnded, Usage
from .prices import estimate
from .runs import Exit, Response, Run
from .timeline import Timeline


@dataclass
class _Item:
    """One model's part in a response or a compaction."""

    key: str
    at: int
    model: str
    charge: Charge
    is_whole: bool = True


class Bills:
    """`billed` names the turns that earlier flushes have exported, and the subagents' items in their bills.

    `exported` has the cost with which each item's span went out, which is 0 if it had none.
    """

    def __init__(
        self, timeline: Timeline, billed: Iterable[str] = (), exported: Mapping[str, float] | None = None
    ) -> None:
        self.billed = set(billed)
        self.exported = dict(exported or {})
        self.has_unbilled = False
        self._exits = timeline.exits
        self._costs: dict[Response, float | None] = {}
        self._parts: dict[Response, list[_Item]] = {}
        self._rest: dict[Run, Charges] = {}
        self._summaries: dict[str, Charges] = {}  # Of the compactions whose log does not have them.
        turns = [turn for turn in timeline.turns if turn.is_over and turn.id not in self.billed]
        self.billed.update(turn.id for turn in turns)
        items = {run: list(self._items_of(run)) for run in timeline.runs}
        self._items = {turn: list(items[turn]) for turn in turns}
        for subagent in timeline.subagents:
            for item in items[subagent]:
                self._add(item)
        for exit_ in self._exits:
            self._add_rest(exit_, [item for each in items.values() for item in each if exit_.covers(item.at)])

    def charge_for(self, model: str | None, usage: Usage, at: int, stated: float | None = None) -> Charge:
        if stated or model is None:  # opencode states 0 for a model whose price it does not know.
            return Charge(usage, stated or None)
        exit_ = next((each for each in self._exits if each.covers(at)), None)
        for name, charge in exit_.totals.charges.items() if exit_ else ():
            if key_of(name) == key_of(model) and (rate := rate_in(name, charge)):
                return Charge(usage, rate.cost(name, usage))
        return Charge(usage, estimate(model, usage, at), is_estimate=True)

    def cost_of(self, response: Response) -> float | None:
        return self._costs.get(response)

    def note_exported(self, response: Response) -> None:
        for item in self._parts.get(response, []):
            self.exported.setdefault(item.key, item.charge.cost_usd or 0)

    def summary_of(self, compaction: Compacted) -> Charges | None:
        counted = compaction.charges or {}
        priced = {model: self.charge_for(model, each.usage, compaction.at) for model, each in counted.items()}
        return priced or self._summaries.get(compaction.id)

    def ending_of(self, turn: Run) -> TurnEnded:
        items = self._items.get(turn, [])
        rest = self._rest.get(turn, {})
        summaries = [each for compaction in turn.compactions for each in self._summaries.get(compaction.id, {}).items()]
        charges = by_model([*((item.model, item.charge) for item in items), *rest.items(), *summaries])
        if not charges:
            return TurnEnded(turn.id, turn.ended or 0, turn.answer, failure=turn.failure)
        if turn in self._rest:  # The agent's own totals have made up for them.
            charges = {model: replace(charge, is_lower_bound=False) for model, charge in charges.items()}
        whole = total(charges.values())
        usage = replace(whole.usage, output_tokens=None) if whole.is_lower_bound and turn.is_hooked else whole.usage
        cost = None if any(charge.cost_usd is None for charge in charges.values()) else whole.cost_usd
        unshown = [item.charge for item in items if item.charge.is_lower_bound and turn.is_hooked]
        repriced = sum(self._repriced_by(item) for item in items)
        other = (total([*rest.values(), *unshown]).cost_usd or 0) + repriced
        return TurnEnded(turn.id, turn.ended or 0, turn.answer, usage, cost, turn.failure, charges, other or None)

    def _repriced_by(self, item: _Item) -> float:
        cost = item.charge.cost_usd or 0
        return cost - self.exported.get(item.key, cost)

    def _items_of(self, run: Run) -> Iterator[_Item]:
        for response in run.responses.values():
            is_whole = response.is_final or run.is_over or response is not run.last_response
            for number, (model, charge) in enumerate(self._charges_of(response)):
                key = f"{run.id} {response.id}" + (f" {number}" if number else "")
                item = _Item(key, response.ended, model or "unknown", charge, is_whole)
                self._parts.setdefault(response, []).append(item)
                yield item
        for compaction in run.compactions:
            for model, charge in (self.summary_of(compaction) or {}).items():
                yield _Item(f"{compaction.id} {model}", compaction.at, model, charge)

    def _charges_of(self, response: Response) -> Iterator[tuple[str | None, Charge]]:
        if response.usage:
            charge = self.charge_for(response.priced_model, response.usage, response.ended, response.cost)
            self._costs[response] = charge.cost_usd
            yield response.priced_model, charge if response.is_final else replace(charge, is_lower_bound=True)
        for model, usage in response.advice:
            yield model, self.charge_for(model, usage, response.ended)

    def _add(self, item: _Item) -> None:
        if item.key in self.billed:
            return
        turn = next((turn for turn in self._items if item.at <= (turn.ended or 0)), None)
        if turn and item.is_whole:
            self._items[turn].append(item)
            self.billed.add(item.key)
        else:
            self.has_unbilled = True

    def _add_rest(self, exit_: Exit, items: list[_Item]) -> None:
        turns = [turn for turn in self._items if exit_.covers(turn.started)]
        stated = exit_.totals.increment
        if not turns or stated is None:
            return
        names = {key_of(name): name for name in stated}
        rest = beyond(stated, by_model((names.get(key_of(item.model), item.model), item.charge) for item in items))
        if rest is None:
            return
        uncounted = [each for turn in turns for each in turn.compactions if not each.charges]
        if len(uncounted) == 1 and (model := names.get(key_of(items[0].model)) if items else None) in rest:
            self._summaries[uncounted[0].id] = {str(model): rest.pop(str(model))}
        self._rest[turns[-1]] = rest
