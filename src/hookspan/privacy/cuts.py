"""Removes the halves of a path or a secret that an agent left on the two sides of a cut.

An agent shortens a long output by taking out its middle, wherever that falls. Half a folder's path matches no rule:

    /home/ann/sh

    ... [9000 characters truncated] ...

    nn/shop/a.py
"""

from __future__ import annotations

from .secrets.budget import Cost
from .secrets.values import compiled

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

    from .secrets.budget import Budget

# Claude Code's mark, and then that of Codex.
_MARK = r"(\n{0,2}\.\.\. \[\d+ (?:characters|lines) truncated\] \.\.\.\n{0,2}|…\d+ (?:chars|tokens) truncated…)"
_SHORTEST = 3  # A shorter piece says nothing, and would match by chance.


def without_halves(text: str, labels: Mapping[str, str], budget: Budget) -> str:
    """`text` with a label in place of each half at a cut. `labels` has the label of each text that must not show."""
    parts = compiled(_MARK).split(text)
    for mark in range(1, len(parts), 2):
        budget.spend(Cost.GLANCE * len(labels))
        before = parts[mark - 1]
        length, label = _longest(_first_half, before, labels)
        if length:
            parts[mark - 1] = before[:-length] + label
        after = parts[mark + 1]
        length, label = _longest(_second_half, after, labels)
        if length:
            parts[mark + 1] = label + after[length:]
    return "".join(parts)


def _longest(half: Callable[[str, str], int], text: str, labels: Mapping[str, str]) -> tuple[int, str]:
    """The length of the longest half in `text`, and its label."""
    lengths = {whole: half(whole, text) for whole in labels}
    whole = max(lengths, key=lengths.__getitem__)
    return lengths[whole], labels[whole]


def _first_half(whole: str, before: str) -> int:
    """How much of the start of `whole` is at the end of `before`."""
    start = before.find(whole[:_SHORTEST], max(0, len(before) - len(whole)))
    while start >= 0:
        length = len(before) - start
        is_inside_word = before[start - 1 : start].isalnum() and length < 2 * _SHORTEST
        if whole.startswith(before[start:]) and not is_inside_word:
            return length
        start = before.find(whole[:_SHORTEST], start + 1)
    return 0


def _second_half(whole: str, after: str) -> int:
    """How much of the end of `whole` is at the start of `after`."""
    length = after.rfind(whole[-1], 0, len(whole)) + 1
    while length:
        following = after[length : length + 1]
        is_more_than_chance = length >= _SHORTEST or following == "/"
        if is_more_than_chance and not following.isalnum() and whole.endswith(after[:length]):
            return length
        length = after.rfind(whole[-1], 0, length - 1) + 1
    return 0
