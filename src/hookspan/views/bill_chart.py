"""Cost over time as stacked columns. Places are percentages, so the chart fits any width and its text is not scaled."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, timedelta

from .bill import dollars

_MOST_SERIES = 5  # The stylesheet has one colour more, for all the other groups.
_LONGEST_IN_DAYS = {"day": 62, "week": 62 * 7, "month": 62 * 30, "year": math.inf}  # A phone has room for 62 columns.
_FORMATS = {"day": "%d %b %Y", "week": "%d %b %Y", "month": "%b %Y", "year": "%Y"}
_FEWEST_PLACES = 7  # A single column would be as wide as the page.


@dataclass(frozen=True)
class Segment:
    """One series' part of a column. `series` counts from 1, and `top` from the top of the chart."""

    series: int
    top: float
    height: float
    text: str


@dataclass(frozen=True)
class CostColumn:
    """The cost of one day, week or month, with a segment for each series."""

    label: str
    cost: str
    left: float
    width: float
    segments: list[Segment]


@dataclass(frozen=True)
class CostChart:
    """The bill's chart, laid out for the template.

    `unit` is the time that a column covers. `ticks` are the axis' labels, from the top down.
    """

    unit: str
    series: list[str]
    ticks: list[str]
    columns: list[CostColumn]
    peak: CostColumn


def chart_of(costs: Iterable[tuple[date, str, float]]) -> CostChart | None:
    """Lays out what each group cost on each day as a chart. Returns None if nothing had a cost."""
    paid = [(day, name, cost) for day, name, cost in costs if cost > 0]
    if not paid:
        return None
    first = min(day for day, _, _ in paid)
    last = max(day for day, _, _ in paid)
    unit = next(unit for unit, longest in _LONGEST_IN_DAYS.items() if (last - first).days < longest)
    days = (first + timedelta(offset) for offset in range((last - first).days + 1))
    periods = sorted({_start_of(unit, day) for day in days})

    series, numbers = _series_of(paid)
    stacks: defaultdict[date, defaultdict[int, float]] = defaultdict(lambda: defaultdict(float))
    for day, name, cost in paid:
        stacks[_start_of(unit, day)][numbers[name]] += cost
    sums = [sum(stacks[period].values()) for period in periods]
    ceiling = _round_above(max(sums))

    room = 100 / max(len(periods), _FEWEST_PLACES)
    columns = []
    for place, period in enumerate(periods):
        label = period.strftime(_FORMATS[unit]).removeprefix("0")
        segments = []
        top = 100.0
        for number, cost in sorted(stacks[period].items()):
            height = 100 * cost / ceiling
            top -= height
            text = f"{label}, {series[number - 1]}: {dollars(cost)}"
            segments.append(Segment(series=number, top=top, height=height, text=text))
        left = room * (place + 0.1)
        columns.append(
            CostColumn(label=label, cost=dollars(sums[place]), left=left, width=room * 0.8, segments=segments)
        )
    ticks = [dollars(ceiling), dollars(ceiling / 2), "$0"]
    return CostChart(unit=unit, series=series, ticks=ticks, columns=columns, peak=columns[sums.index(max(sums))])


def _series_of(paid: list[tuple[date, str, float]]) -> tuple[list[str], dict[str, int]]:
    """The names in the legend, and each group's number there. The cheapest groups share the last."""
    totals: defaultdict[str, float] = defaultdict(float)
    for _, name, cost in paid:
        totals[name] += cost
    ranked = [name for name, _ in Counter(totals).most_common()]
    numbers = {name: min(rank, _MOST_SERIES + 1) for rank, name in enumerate(ranked, start=1)}
    if len(ranked) <= _MOST_SERIES + 1:
        return ranked, numbers
    return [*ranked[:_MOST_SERIES], f"{len(ranked) - _MOST_SERIES:,} others"], numbers


def _start_of(unit: str, day: date) -> date:
    if unit == "week":
        return day - timedelta(day.weekday())
    if unit == "month":
        return day.replace(day=1)
    if unit == "year":
        return day.replace(month=1, day=1)
    return day


def _round_above(amount: float) -> float:
    power = 10.0 ** math.floor(math.log10(amount))
    return next(power * step for step in (1, 2, 3, 4, 6, 8, 10, 20) if power * step >= amount)
