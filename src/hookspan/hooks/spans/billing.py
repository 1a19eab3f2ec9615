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

from ...charges import Charges, by_model, total
from ...events import INTERRUPTED, Charge, Compacted, TurnEnded, Usage
from ...turns.bills import guessed_among, other_cost, summary_in, turn_ended, unexplained
from ...turns.models import key_of
from ...turns.prices import Rate, price
from ...turns.rates import read_rate
from ...turns.responses import Response
from ..timeline import Timeline
from ..timeline.exits import Exit
from ..timeline.runs import Run


@dataclass(slots=True)
class _Item:
    """One model's part in a response or a compaction. `name` is unique within its `owner`."""

    owner: str
    name: str
    at: int
    model: str
    charge: Charge
    is_whole: bool = True  # Whether its counts have stopped growing.
    is_shown: bool = True  # Whether its span has its cost.
    # A subagent's run gets another id when a later flush finds its call. This name for its item never changes.
    lasting_key: str | None = None

    @property
    def key(self) -> str:
        return f"{self.owner} {self.name}"


@dataclass
class _Terms:
    """How one process of the agent charged for one model."""

    exit: Exit
    rate: Rate
    is_estimate: bool


class Bills:
    """The bills of the turns that are over and have not been billed yet. All the work is done as it is made.

    Attributes:
        billed: The ids of the turns that have been billed, and the keys of the subagents' items in their bills. The
            caller gives those of earlier flushes, and this adds its own.
        exported: By an item's key, the cost with which its span went out, which is 0 if it had none. It grows in the
            same way.
        has_unbilled: Whether some item of a subagent waits for a later turn.
    """

    def __init__(
        self,
        timeline: Timeline,
        billed: Iterable[str] = (),
        exported: Mapping[str, float] | None = None,
        *,
        is_history: bool = False,
    ) -> None:
        self.billed = set(billed)
        self.exported = dict(exported or {})
        self.has_unbilled = False
        self._is_history = is_history
        self._terms = _terms_in(timeline)
        self._parts: dict[Response, tuple[_Item, ...]] = {}
        self._rest: dict[Run, Charges] = {}  # What a process was billed beyond its items, by its last turn.
        self._summaries: dict[str, Charges] = {}  # Of the compactions whose log does not have them.

        turns = [turn for turn in timeline.turns if turn.is_over and turn.id not in self.billed]
        self.billed.update(turn.id for turn in turns)
        items = {run: list(self._items_of(run)) for run in timeline.runs}
        self._items = {turn: list(items[turn]) for turn in turns}
        for subagent in timeline.subagents:
            for item in items[subagent]:
                self._add_to_first_turn_after(item)
        for exit_ in timeline.exits:
            its_items = [item for each in items.values() for item in each if exit_.covers(item.at)]
            its_turns = [turn for turn in timeline.turns if exit_.covers(turn.started)]
            self._add_rest(exit_, its_items, its_turns)

    def charge_for(self, model: str | None, usage: Usage, at: int, stated: float | None = None) -> Charge:
        """What one model call cost: as the agent `stated`, or else at its process's rate, or else as an estimate."""
        if stated or model is None:  # opencode states 0 for a model whose price it does not know.
            return Charge(usage=usage, cost_usd=stated or None)
        for terms in self._terms.get(key_of(model), []):
            if terms.exit.covers(at):
                cost = price(model, usage, at=at, rate=terms.rate)
                return Charge(usage=usage, cost_usd=cost, is_estimate=terms.is_estimate)
        return Charge(usage=usage, cost_usd=price(model, usage, at=at), is_estimate=True)

    def cost_of(self, response: Response) -> float | None:
        """The cost that the response's span has."""
        if not response.usage:
            return None
        own = self._parts[response][0]
        if not own.is_shown:
            return None
        return own.charge.cost_usd

    def broke_off(self, run: Run, response: Response) -> bool:
        """Whether an interrupt cut the response short."""
        if run.failure is not INTERRUPTED or response.is_final or response is not run.last_response:
            return False
        if self._is_history and response.calls:
            # An old log, whose blocks name no request, may lack the final counts of such a response that was whole.
            return any(block.request for block in response.blocks)
        return True

    def is_lower_bound(self, run: Run, response: Response) -> bool:
        """Old logs have many counts that grew and never became final. An import gives them, as lower bounds."""
        if not self._is_history or not response.usage:
            return False
        return not (response.is_final or response.failure or self.broke_off(run, response))

    def note_exported(self, response: Response) -> None:
        """Notes the cost with which the response's span goes out, since a later flush may price it differently."""
        if self._is_history:  # No later flush will ask, and the price cannot change meanwhile.
            return
        for item in self._parts.get(response, ()):
            self.exported.setdefault(item.key, item.charge.cost_usd or 0)

    def summary_of(self, compaction: Compacted) -> Charges | None:
        """What a compaction cost, by its own counts or else by the totals of its process."""
        counted = compaction.charges or {}
        priced = {model: self.charge_for(model, each.usage, compaction.at) for model, each in counted.items()}
        return priced or self._summaries.get(compaction.id)

    def ending_of(self, turn: Run) -> TurnEnded:
        """The event that ends a turn, with its bill. A turn that an earlier flush has billed gets none."""
        items = self._items.get(turn, [])
        rest = self._rest.get(turn, {})
        summaries = [each for compaction in turn.compactions for each in self._summaries.get(compaction.id, {}).items()]
        charges = by_model([*((item.model, item.charge) for item in items), *rest.items(), *summaries])
        if turn in self._rest:  # The agent's own totals have made up for them.
            charges = {model: replace(charge, is_lower_bound=False) for model, charge in charges.items()}

        shown = [self.exported.get(item.key, item.charge.cost_usd) for item in items if item.is_shown]
        shown += [charge.cost_usd for _, charge in summaries]
        return turn_ended(
            id=turn.id,
            at=turn.ended or 0,
            charges=charges or None,
            other_cost_usd=other_cost(charges, shown),
            answer=turn.answer,
            failure=turn.failure,
            gives_lower_bounds=not turn.is_hooked,
        )

    def _items_of(self, run: Run) -> Iterator[_Item]:
        for response in run.responses.values():
            self._parts[response] = tuple(self._parts_of(run, response))
            yield from self._parts[response]
        for compaction in run.compactions:
            for model, charge in (self.summary_of(compaction) or {}).items():
                yield _Item(owner=compaction.id, name=model, at=compaction.at, model=model, charge=charge)

    def _parts_of(self, run: Run, response: Response) -> list[_Item]:
        """The response itself, and then each call that it made to an adviser."""
        is_whole = response.is_final or run.is_over or response is not run.last_response
        parts: list[_Item] = []

        def add(model: str | None, charge: Charge, is_shown: bool) -> None:
            key = response.key
            if parts:
                key += f" {len(parts)}"
            name = model or "unknown"
            item = _Item(run.id, key, response.ended, name, charge, is_whole=is_whole, is_shown=is_shown)
            if run.agent_id and response.blocks and response.blocks[0].uuid:
                item.lasting_key = f"{run.agent_id} {response.blocks[0].uuid} {len(parts)}"
            parts.append(item)

        if response.usage:
            charge = self.charge_for(response.priced_model, response.usage, response.ended, response.cost)
            if charge.cost_usd is None:  # A gateway's alias or a Bedrock profile has no price, and what answered may.
                charge = self.charge_for(response.model, response.usage, response.ended)
            is_shown = response.is_final or self.is_lower_bound(run, response)
            add(response.priced_model, replace(charge, is_lower_bound=not response.is_final), is_shown)
        for model, usage in response.advice:
            add(model, self.charge_for(model, usage, response.ended), is_shown=True)
        return parts

    def _add_to_first_turn_after(self, item: _Item) -> None:
        """Bills a subagent's item. One that is not whole, or that no turn has ended after, waits for a later flush."""
        if item.key in self.billed or item.lasting_key in self.billed:
            return
        for turn, items in self._items.items():
            if item.is_whole and item.at <= (turn.ended or 0):
                items.append(item)
                self.billed.add(item.lasting_key or item.key)
                return
        self.has_unbilled = True

    def _add_rest(self, exit_: Exit, items: list[_Item], turns: list[Run]) -> None:
        """Gives the last of a process's `turns` what that process was billed beyond its `items`."""
        stated = exit_.totals.increment
        if not turns or stated is None:
            return
        if turns[-1] not in self._items:  # An earlier flush has billed it, or a later one will.
            return
        rest = unexplained(_with_guesses_marked(stated, exit_), [(item.model, item.charge) for item in items])
        if rest is None:
            return
        if items:
            rest = self._split_off_summary(rest, turns, model=items[0].model)
        self._rest[turns[-1]] = rest

    def _split_off_summary(self, rest: dict[str, Charge], turns: list[Run], model: str) -> dict[str, Charge]:
        """If just one compaction has no counts in the log, gives it its part of the `rest`. Returns what is left."""
        unbilled = [turn for turn in turns if turn in self._items]
        uncounted = [each for turn in unbilled for each in turn.compactions if not each.charges]
        summary = summary_in(rest, model)
        if len(uncounted) != 1 or not summary:
            return rest
        self._summaries[uncounted[0].id] = summary
        return {name: charge for name, charge in rest.items() if name not in summary}


def _terms_in(timeline: Timeline) -> dict[str, list[_Terms]]:
    """By model, what the totals of each process show when they are set against that process's calls."""
    if not timeline.exits:
        return {}
    calls = list(_calls_in(timeline))
    terms: dict[str, list[_Terms]] = {}
    for exit_ in timeline.exits:
        # Where the increment is not known, the totals have earlier calls too, which count as calls that we did not see.
        charges = _with_guesses_marked(exit_.totals.increment or exit_.totals.charges, exit_)
        models = {key_of(model): model for model in charges}  # One model may go by several names.
        for key, model in models.items():
            stated = total(charge for name, charge in charges.items() if key_of(name) == key)
            own_calls = [usage for name, usage, at in calls if name and key_of(name) == key and exit_.covers(at)]
            if reading := read_rate(model, stated, own_calls):
                terms.setdefault(key, []).append(_Terms(exit=exit_, rate=reading.rate, is_estimate=stated.is_estimate))
    return terms


def _with_guesses_marked(stated: Charges, exit_: Exit) -> Charges:
    """The agent's charges, with those marked as estimates for which it made up a price."""
    if not exit_.totals.has_unknown_model:
        return stated
    guessed = guessed_among(exit_.totals.charges)
    return {model: replace(charge, is_estimate=model in guessed) for model, charge in stated.items()}


def _calls_in(timeline: Timeline) -> Iterator[tuple[str | None, Usage, int]]:
    """The model, the counts and the time of every model call that the log has."""
    for run in timeline.runs:
        for response in run.responses.values():
            if response.usage:
                yield response.priced_model, response.usage, response.ended
            for model, usage in response.advice:
                yield model, usage, response.ended
        for compaction in run.compactions:
            for model, charge in (compaction.charges or {}).items():
                yield model, charge.usage, compaction.at
