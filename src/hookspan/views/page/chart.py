"""How the context grew from one model call to the next, and where the cache was missed."""

from __future__ import annotations

import math
from dataclasses import dataclass

from .figures import short
from .outline import ModelCall, Turn

_MOST_COLUMNS = 100
_FEWEST_CALLS = 3


@dataclass(frozen=True)
class Column:
    """The context of one model call, which may stand for its neighbours too.

    `height` is a percentage of the chart's, and `cached` of the column's. `turn` is one that begins here, or 0.
    """

    call: ModelCall
    height: float
    cached: float
    turn: int


@dataclass(frozen=True, kw_only=True)
class Chart:
    """The context's chart, laid out for the template. `top` and `middle` label its axis."""

    columns: list[Column]
    top: str
    middle: str
    peak: str
    calls_per_column: int
    subagent_misses: int


def chart_of(turns: list[Turn]) -> Chart | None:
    """The chart of the main agent's model calls, or None if there are too few.

    It leaves out subagents, since each has a context of its own.
    """
    everyones = [call for turn in turns for call in turn.model_calls if call.input_tokens > 0]
    calls = [call for call in everyones if not call.is_subagents]
    if len(calls) < _FEWEST_CALLS:
        return None
    peak = max(call.input_tokens for call in calls)
    top = _round_up(peak)
    per_column = math.ceil(len(calls) / _MOST_COLUMNS)

    columns = []
    last_turn = None
    next_label = 0
    for index, start in enumerate(range(0, len(calls), per_column)):
        call = max(calls[start : start + per_column], key=lambda call: (call.is_miss, call.input_tokens))
        turn = call.step.turn
        label = 0
        if turn and turn is not last_turn and len(turns) > 1 and index >= next_label:
            label = turn.number
            next_label = index + len(calls) // per_column // 14 + 1  # Any closer, and they overlap on a phone.
        last_turn = turn
        height = 100 * call.input_tokens / top
        columns.append(Column(call, height=height, cached=100 * call.cached_tokens / call.input_tokens, turn=label))
    return Chart(
        columns=columns,
        top=short(top),
        middle=short(top / 2),
        peak=short(peak),
        calls_per_column=per_column,
        subagent_misses=sum(call.is_miss for call in everyones if call.is_subagents),
    )


def _round_up(tokens: int) -> float:
    """A round number for the top of the axis, whose half is round too."""
    power: int = 10 ** (len(str(tokens)) - 1)
    return next(factor * power for factor in (1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10) if factor * power >= tokens)
