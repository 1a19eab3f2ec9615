"""The second reading of the spans: the rows of the conversation, made one at a time as the page is written."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from ... import _names as names
from ...store.spans import SpanStore, StoredSpan
from ..text import counted
from .captions import Tag, label_of, shortened, subject_of, tags_of, tone_of
from .contents import Contents
from .figures import is_inferred, short, time_of, tokens_of
from .outline import Outline, Step

_MOST_TEXT = 4_000_000  # Characters. Past this, the longest texts of ordinary rows are cut.
_SHORTEST_CUT = 200
_MOST_WITH_ATTRIBUTES = 3000  # Past so many spans, only the rows that stand out have their raw attributes.
_MOST_WHOLE = 200
_MOST_UNFOLDED = 40  # A turn with more steps has its stretches of ordinary ones folded.
_SHORTEST_STRETCH = 4
_LONGEST_STRETCH = 200
_READ_AHEAD = 200


@dataclass(frozen=True)
class Stretch:
    """Steps in a row, which are folded into one line if there is nothing to see in them."""

    steps: list[Step]
    is_folded: bool

    @property
    def start(self) -> int:
        return self.steps[0].place.start

    @property
    def length(self) -> int:
        return max(step.place.end for step in self.steps) - self.start

    @property
    def makeup(self) -> str:
        calls = Counter(label_of(step.place.name) for step in self.steps if step.kind == "call")
        parts = [f"{number} {tool}" for tool, number in calls.most_common()]
        if chats := sum(step.kind == "chat" for step in self.steps):
            parts.append(counted(chats, "model call"))
        return ", ".join(parts)


class Row:
    """A step with its span."""

    def __init__(self, step: Step, span: StoredSpan) -> None:
        self.step = step
        self.span = span
        self.label = label_of(span.name)
        self.subject = subject_of(span)
        self.tags: list[Tag] = tags_of(span)
        self.tone = tone_of(self.tags)
        self.time = time_of(span)
        self.is_inferred = is_inferred(span)
        if span.is_turn and step.turn:
            self.label = f"Turn {step.turn.number}"
            self.subject = shortened(str(span.attributes.get(names.INPUT_VALUE, "")), 120)

    @property
    def origin(self) -> str:
        """What began a turn, if that was not a person."""
        return str(self.span.attributes[names.TURN_ORIGIN]).removeprefix("user")

    @property
    def tokens(self) -> str:
        """What a model call read and wrote, or what a call's result added to the context."""
        if added := tokens_of(self.span, names.TOOL_RESULT_TOKENS):
            return f"Its result added about {added:,} tokens to the context."
        if names.INPUT_TOKENS not in self.span.attributes:
            return ""
        text = f"{tokens_of(self.span, names.INPUT_TOKENS):,} tokens in"
        if cached := tokens_of(self.span, names.CACHE_READ_TOKENS):
            text += f", {cached:,} of them from the cache"
        if missed := tokens_of(self.span, names.CACHE_MISSED_TOKENS):
            text += f", and {short(missed)} that missed it"
        if names.OUTPUT_TOKENS not in self.span.attributes:
            return f"{text}."
        written = tokens_of(self.span, names.OUTPUT_TOKENS)
        if self.span.attributes.get(names.LOWER_BOUND):
            return f"{text}. At least {written:,} out."
        return f"{text}. {written:,} out."


class Rows:
    """Makes the row of each step, from its whole span in the store.

    `longest` is the length to which the texts of ordinary rows are cut, or None if the page has room for all.
    """

    def __init__(self, store: SpanStore, outline: Outline) -> None:
        self._store = store
        self._outline = outline
        self._ahead: dict[tuple[str, str], StoredSpan] = {}
        self.longest = _fair_length(outline.text_lengths)
        self.has_all_attributes = len(outline.steps) <= _MOST_WITH_ATTRIBUTES

    def next(self, step: Step) -> Row:
        """For steps that are asked for in about their order, since the store is read many spans at a time."""
        key = step.trace_id, step.place.span_id
        if key not in self._ahead:
            coming = self._outline.steps[step.number : step.number + _READ_AHEAD]
            spans = self._store.fetch(each.place.row for each in coming)
            self._ahead = {(span.trace_id, span.span_id): span for span in spans}
        if key in self._ahead:
            return Row(step, self._ahead[key])
        return self.one(step)

    def one(self, step: Step) -> Row:
        """It goes by id, since a running span is stored anew when it ends. One that has been pruned is left bare."""
        place = step.place
        for span in self._store.spans("trace_id = ? AND span_id = ?", step.trace_id, place.span_id):
            return Row(step, span)
        return Row(step, StoredSpan(step.trace_id, place.span_id, place.parent_id, place.name, place.start, place.end))

    def contents(self, row: Row) -> Contents:
        if row.span.is_turn or row.step in self._whole:
            return Contents(row.span, longest=None)
        return Contents(row.span, longest=self.longest)

    def has_attributes(self, step: Step) -> bool:
        return self.has_all_attributes or step in self._whole

    @cached_property
    def _whole(self) -> set[Step]:
        """The steps that lose nothing, however large the page. Findings have marked theirs by now."""
        standing_out = [step for step in self._outline.steps if step.stands_out]
        return {*self._outline.failures[:_MOST_WHOLE], *standing_out[:_MOST_WHOLE]}

    def stretches(self, steps: list[Step]) -> Iterator[Stretch]:
        for is_ordinary, group in groupby(steps, key=_is_ordinary):
            alike = list(group)
            turn = alike[0].turn
            count = len(steps)
            if turn:
                count = len(turn.steps)
            is_long = count > _MOST_UNFOLDED
            for start in range(0, len(alike), _LONGEST_STRETCH):
                part = alike[start : start + _LONGEST_STRETCH]
                yield Stretch(part, is_folded=is_long and is_ordinary and len(part) >= _SHORTEST_STRETCH)

    def bar(self, step: Step, start: int, length: int) -> str:
        """The style of a bar in the turn of `step`. What is around the turns has none, as it is off their scale."""
        if step.turn:
            origin = step.turn.span.start
        elif self._outline.turns:
            return ""
        else:
            origin = self._outline.outside[0].place.start
        scale = self._outline.scale_of(step.turn)
        if step.turn and step is step.turn.root:  # In the list of turns, they are compared with each other.
            scale = self._outline.longest
        left = min(max(100 * (start - origin) / scale, 0), 99)
        width = min(100 * length / scale, 100 - left)
        return f"left:{left:.1f}%;width:{width:.1f}%"


def _is_ordinary(step: Step) -> bool:
    return not step.stands_out and step.kind != "agent" and all(map(_is_ordinary, step.children))


def _fair_length(lengths: Counter[int]) -> int | None:
    """The length at which all texts together fit the page, to within a fifth."""
    longest = whole = max(lengths, default=0)
    while longest > _SHORTEST_CUT and sum(min(size, longest) * times for size, times in lengths.items()) > _MOST_TEXT:
        longest = max(longest * 4 // 5, _SHORTEST_CUT)
    if longest == whole:
        return None
    return longest
