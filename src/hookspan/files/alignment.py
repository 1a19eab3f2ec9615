"""Lines up two versions of a file, as a diff does, in about linear time.

`difflib` alone can take quadratic time, which an agent would have to wait for. So a large stretch is first cut at the
lines that stand once in both versions, as in a patience diff, and `difflib` gets only the small gaps between them.
"""

from __future__ import annotations

import bisect
import difflib
from collections import Counter, defaultdict
from typing import NamedTuple

from .lines import Lines, identity

_SMALL_GAP = 10_000  # Its old length times its new length.
_MOST_CUTS = 8  # Of a gap within a gap. What is left after that counts as changed.

_Pair = tuple[int, int]  # An item's old place and its new place.


class _Gap(NamedTuple):
    """A stretch of both lists that is still to be lined up."""

    was: range
    now: range
    cuts: int = 0


class _Chain(NamedTuple):
    """Pairs that are in order in both lists, linked backward from the last."""

    last: _Pair
    before: _Chain | None


def aligned(old: Lines, new: Lines) -> dict[int, int]:
    """For each line of `new` that `old` has too, its place there. White space does not count."""
    return paired(list(map(identity, old)), list(map(identity, new)))


def paired(old: list[int], new: list[int]) -> dict[int, int]:
    """For each item of `new` that is in a long common subsequence of the two, its place in `old`."""
    places: dict[int, int] = {}
    gaps = [_Gap(range(len(old)), range(len(new)))]
    while gaps:
        was, now, cuts = _pair_ends(old, new, gaps.pop(), places)
        if not was or not now or cuts > _MOST_CUTS:
            continue
        old_items = old[was.start : was.stop]
        new_items = new[now.start : now.stop]

        if len(was) * len(now) <= _SMALL_GAP:
            matcher = difflib.SequenceMatcher(a=old_items, b=new_items, autojunk=False)
            for block in matcher.get_matching_blocks():
                for step in range(block.size):
                    places[now[block.b + step]] = was[block.a + step]
        elif anchors := _longest_chain(_possible_anchors(old_items, new_items)):
            old_start = new_start = 0
            for old_place, new_place in anchors:
                places[now[new_place]] = was[old_place]
                if old_place > old_start and new_place > new_start:
                    gaps.append(_Gap(was[old_start:old_place], now[new_start:new_place], cuts + 1))
                old_start = old_place + 1
                new_start = new_place + 1
            gaps.append(_Gap(was[old_start:], now[new_start:], cuts + 1))
    return places


def _pair_ends(old: list[int], new: list[int], gap: _Gap, places: dict[int, int]) -> _Gap:
    """Adds to `places` the items that are the same at a gap's start and at its end. Returns the gap between them."""
    was, now, cuts = gap
    shorter = min(len(was), len(now))
    at_start = 0
    while at_start < shorter and old[was[at_start]] == new[now[at_start]]:
        places[now[at_start]] = was[at_start]
        at_start += 1
    at_end = 0
    while at_start + at_end < shorter and old[was[-1 - at_end]] == new[now[-1 - at_end]]:
        places[now[-1 - at_end]] = was[-1 - at_end]
        at_end += 1
    return _Gap(was[at_start : len(was) - at_end], now[at_start : len(now) - at_end], cuts)


def _possible_anchors(old: list[int], new: list[int]) -> list[_Pair]:
    """The items that stand once in both lists, in their new order. If there are none, repeats are paired in turn."""
    old_places = defaultdict(list)  # Each item's first place is last, where `pop` takes it.
    for place in reversed(range(len(old))):
        old_places[old[place]].append(place)
    in_new = Counter(new)

    pairs = []
    for place, item in enumerate(new):
        if len(old_places[item]) == in_new[item] == 1:
            pairs.append((old_places[item][0], place))
    if pairs:
        return pairs
    return [(old_places[item].pop(), place) for place, item in enumerate(new) if old_places[item]]


def _longest_chain(pairs: list[_Pair]) -> list[_Pair]:
    """The most pairs whose old places rise as their new places do: a longest increasing subsequence."""
    best: list[_Chain | None] = [None]  # For each length from 0, the chain that ends at the lowest old place.
    ends: list[int] = []  # Those places, for each length from 1. They rise, so they can be searched.
    for pair in pairs:
        old_place = pair[0]
        length = bisect.bisect_left(ends, old_place)  # Of the longest chain that this pair can follow.
        longer = _Chain(pair, before=best[length])
        if length == len(ends):
            ends.append(old_place)
            best.append(longer)
        else:
            ends[length] = old_place
            best[length + 1] = longer

    found = []
    chain = best[-1]
    while chain is not None:
        found.append(chain.last)
        chain = chain.before
    return found[::-1]
