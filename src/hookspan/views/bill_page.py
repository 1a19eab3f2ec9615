"""The bill as one HTML page: its totals, cost over time, the groups and the findings."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import date

from ..findings import Finding
from ..store.usage import DailyCost
from . import bill
from .bill_chart import chart_of
from .templating import render

_FIRST_ROWS = 25
_FIRST_FINDINGS = 6
_MOST_FINDINGS = 100


def bill_page(
    *,
    by: str,
    rows: list[bill.Row],
    total: bill.Row,
    daily: Sequence[DailyCost],
    findings: Sequence[Finding],
    options: Sequence[str],
) -> Iterator[str]:
    """The page of `usage --html`, in pieces. `options` are those that chose the turns, as they were typed."""
    costs = [(date.fromisoformat(each.day), _series_name(each, by), each.cost or 0) for each in daily]
    lines = [
        {"name": bill.name_of(row["group"], by), "figures": bill.figures_of(row), "size": size}
        for row, size in zip(rows, bill.sizes_of(rows), strict=True)
    ]
    return render(
        "usage.html",
        by=by,
        heading=bill.heading_of(by),
        options=options,
        days=sorted({each.day for each in daily}),
        total=bill.figures_of(total),
        chart=chart_of(costs),
        first_lines=lines[:_FIRST_ROWS],
        more_lines=lines[_FIRST_ROWS:],
        notes=bill.notes_on(total, rows),
        first_findings=findings[:_FIRST_FINDINGS],
        more_findings=findings[_FIRST_FINDINGS:_MOST_FINDINGS],
        finding_count=len(findings),
        dollars=bill.dollars,
        is_estimate=total["estimated"],
    )


def _series_name(cost: DailyCost, by: str) -> str:
    if by == "day":
        return "cost"
    return bill.name_of(cost.group, by)
