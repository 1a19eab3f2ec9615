"""The first reading of the spans: which turn each belongs to, and what they add up to. It keeps none of their text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone

from ... import _names as names
from ...store import spans as stored
from ...store.bills import Source
from ...store.errors import distinct_errors
from ...store.spans import SpanStore, StoredSpan
from ..describe import Tree
from .captions import kind_of, tags_of, tone_of
from .figures import Cost, cost_of, is_inferred, tokens_of, total

_DEEPEST = 8  # Deeper spans are listed at this level, which bounds the indent and the template's recursion.
_IMPORTED = "SELECT 1 FROM bills WHERE trace_id = ? AND is_imported != ? LIMIT 1"
_FAR_LONGER = 10  # Times as long.
_TEXTS = names.INPUT_VALUE, names.OUTPUT_VALUE, names.OUTPUT_MESSAGES, names.TOOL_ARGUMENTS, names.TOOL_RESULT
_TOKENS = names.INPUT_TOKENS, names.OUTPUT_TOKENS, names.CACHE_READ_TOKENS


@dataclass(slots=True, eq=False)
class Step:
    """A span's place on the page. One that `stands_out` is not folded away with the steps around it."""

    number: int
    trace_id: str
    place: stored.Outline
    turn: Turn | None
    depth: int
    cost: Cost
    stands_out: bool
    children: list[Step] = field(default_factory=list)

    @property
    def anchor(self) -> str:
        return f"span-{self.number}"

    @property
    def kind(self) -> str:
        return kind_of(self.place.name)

    @property
    def length(self) -> int:
        return self.place.end - self.place.start


@dataclass(frozen=True, slots=True)
class ModelCall:
    """What the context's chart needs to know of one chat span."""

    step: Step
    input_tokens: int
    cached_tokens: int
    is_miss: bool
    is_subagents: bool


@dataclass(eq=False)
class Turn:
    """One turn, with its steps and what they add up to.

    `span` has no content. `steps` are all that are below it, at any depth.
    """

    span: StoredSpan
    root: Step = field(init=False)
    number: int = 0
    steps: list[Step] = field(default_factory=list)
    model_calls: list[ModelCall] = field(default_factory=list)
    tokens_of_calls: Counter[str] = field(default_factory=Counter)
    failures: int = 0

    @property
    def began(self) -> datetime:
        return datetime.fromtimestamp(self.span.start / 1e9, timezone.utc)

    @property
    def calls(self) -> int:
        return sum(step.kind == "call" for step in self.steps)

    @property
    def cost(self) -> Cost:
        """Until its bill comes, a turn has cost at least what its model calls did."""
        if self.root.cost.usd is not None:
            return self.root.cost
        return replace(total(call.step.cost for call in self.model_calls), is_lower_bound=True)

    def tokens(self, name: str) -> int:
        if names.INPUT_TOKENS in self.span.attributes:
            return tokens_of(self.span, name)
        return self.tokens_of_calls[name]


def usual_scale(lengths: list[int]) -> int:
    """The longest of the turns' lengths, but for a few so much longer that they would make slivers of the rest."""
    longest_first = sorted(lengths, reverse=True)
    fewer_than_half = (len(lengths) - 1) // 2
    for left_out in range(fewer_than_half, 0, -1):
        if longest_first[left_out - 1] > _FAR_LONGER * longest_first[left_out]:
            return longest_first[left_out]
    return max(lengths, default=0)


class Outline:
    """The shape of the traces on a page: their turns, steps and failures.

    `steps` has every span, in the order of their trees. `outside` has the topmost of those that are in no turn.
    """

    def __init__(self, store: SpanStore, trace_ids: Sequence[str]) -> None:
        self.trace_ids = trace_ids
        self.steps: list[Step] = []
        self.turns: list[Turn] = []
        self.outside: list[Step] = []
        self.failures: list[Step] = []
        self.unknown_outcomes = 0
        self.has_inferred_times = False
        self.has_content = False
        self.text_lengths: Counter[int] = Counter()
        for trace_id in trace_ids:
            self._read(store, trace_id)

        self.turns.sort(key=lambda turn: turn.span.start)
        for number, turn in enumerate(self.turns, start=1):
            turn.number = number
        self.is_imported = any(list(store.rows(_IMPORTED, trace_id, Source.LIVE)) for trace_id in trace_ids)
        self.longest = max([1, *(step.length for step in [turn.root for turn in self.turns] or self.outside)])
        self.usual_scale = usual_scale([turn.root.length for turn in self.turns]) or self.longest

    def scale_of(self, turn: Turn | None) -> int:
        """The time that the full width of a bar inside this turn stands for."""
        if turn and turn.root.length > self.usual_scale:
            return self.longest
        return self.usual_scale

    def _read(self, store: SpanStore, trace_id: str) -> None:
        places = {place.span_id: place for place in store.outline(trace_id)}
        if not places:  # It was pruned a moment ago.
            return
        failed: dict[str, tuple[StoredSpan, Step]] = {}
        for span, step in self._placed(Tree(list(places.values()), store.fetch), places):
            self.unknown_outcomes += span.has_unknown_outcome
            self.has_inferred_times |= is_inferred(span)
            lengths = [len(str(span.attributes[name])) for name in _TEXTS if name in span.attributes]
            self.text_lengths.update(lengths)
            if lengths and step.kind != "hook":  # A hook keeps its metadata fields when content is off.
                self.has_content = True
            if span.failed:
                failed[span.span_id] = _without_content(span), step

        for error in distinct_errors((span for span, _ in failed.values()), places):
            _, step = failed[error.span_id]
            self.failures.append(step)
            if step.turn:
                step.turn.failures += 1

    def _placed(self, tree: Tree, places: dict[str, stored.Outline]) -> Iterator[tuple[StoredSpan, Step]]:
        """Gives each span a step below its parent's. A turn begins a tree of its own, whatever is around it."""
        above: list[Step] = []
        for _, _, span in tree.rows():
            while above and above[-1].place.span_id != span.parent_id:
                above.pop()
            step = Step(
                number=len(self.steps),
                trace_id=span.trace_id,
                place=places[span.span_id],
                turn=None,
                depth=0,
                cost=Cost(),
                stands_out=tone_of(tags_of(span)) in ("error", "warning") or kind_of(span.name) == "compact",
            )
            self.steps.append(step)
            if span.is_turn:
                step.turn = Turn(_without_content(span))
                step.turn.root = step
                self.turns.append(step.turn)
            elif above:
                _put_below(above, step, span)
            else:
                self.outside.append(step)
            is_estimate = step.turn is not None and bool(step.turn.span.attributes.get(names.COST_ESTIMATED))
            step.cost = cost_of(span, is_estimate)
            above.append(step)
            yield span, step


def _put_below(above: list[Step], step: Step, span: StoredSpan) -> None:
    parent = next(each for each in reversed(above) if each.depth < _DEEPEST)
    parent.children.append(step)
    step.turn = turn = parent.turn
    if turn is None or parent is not turn.root:
        step.depth = parent.depth + 1
    if turn is None:
        return
    turn.steps.append(step)
    if step.kind == "chat":
        turn.tokens_of_calls.update({name: tokens_of(span, name) for name in _TOKENS})
        call = ModelCall(
            step=step,
            input_tokens=tokens_of(span, names.INPUT_TOKENS),
            cached_tokens=tokens_of(span, names.CACHE_READ_TOKENS),
            is_miss=names.CACHE_MISS_REASON in span.attributes,
            is_subagents=parent is not turn.root,
        )
        turn.model_calls.append(call)


def _without_content(span: StoredSpan) -> StoredSpan:
    metadata = {name: value for name, value in span.attributes.items() if name not in names.CONTENT}
    return replace(span, attributes=metadata, description=None)
