"""`hookspan usage`."""

from __future__ import annotations

from typing import Annotated, Any

import typer

from ..store import bills
from ..store.spans import SpanStore
from ..views.text import plain
from .empty import why_empty
from .output import AsJson, explained, fail, print_json, print_table
from .times import Since, Until, moment_of

_BAR_WIDTH = 20


def usage(
    by: Annotated[
        str,
        typer.Option(
            metavar="GROUP", help=f"One of {', '.join(bills.GROUPS)}.", autocompletion=lambda: list(bills.GROUPS)
        ),
    ] = "day",
    since: Since = None,
    until: Until = None,
    as_json: AsJson = False,
) -> None:
    """Show the bill: the tokens and cost of every turn that was ever in the local store."""
    if by not in bills.GROUPS:
        fail(f"--by takes one of {', '.join(bills.GROUPS)}, not {by!r}.")
    with explained():
        store = SpanStore()
        period = moment_of(since) or 0, moment_of(until, end_of_day=True) if until else 2**63 - 1
        bills.price_old_turns(store.database, _estimate)
        rows = bills.usage_by(store.database, by, period[0], period[1] or 0)
        if as_json:
            print_json(rows)
        elif rows:
            _draw(by, rows)
        else:
            print("No turn in that time." if since or until else why_empty(store))


def _estimate(model: str, counts: list[Any], at: int) -> float | None:
    from ..events import Usage
    from ..turns.prices import price

    return price(model, Usage(*counts), at=at, is_sum=True)


def _draw(by: str, rows: list[dict[str, Any]]) -> None:
    costs = [row["cost_usd"] for row in rows if row["cost_usd"] is not None]
    unpriced = sorted({model for row in rows for model in row["unpriced_models"]})
    total = {
        "group": "Total",
        **{name: sum(row[name] for row in rows) for name in bills.COUNTS},
        "cost_usd": sum(costs) if costs else None,
        "estimated": any(row["estimated"] for row in rows),
        "unpriced_models": unpriced,
    }
    measure = "cost_usd" if any(costs) else "input_tokens"
    most = max(row[measure] or 0 for row in rows) or 1
    bars = ["█" * round(_BAR_WIDTH * (row[measure] or 0) / most) for row in rows]
    headings = by.capitalize(), "Input", "Output", "Cache read", "Cache write", "Cost", ""
    print_table(
        headings, [[*_cells(row), bar] for row, bar in zip([*rows, total], [*bars, ""], strict=True)], headings[1:6]
    )
    notes = ["Input includes the cache."]
    if total["estimated"]:
        notes.append("~ is an estimate from list prices, where the agent stated no cost.")
    if any(row["lower_bound"] for row in rows):
        notes.append("Output is a lower bound: some counts in the logs never became final.")
    if unpriced:
        notes.append(f"+ leaves out what has no known price: {plain(', '.join(unpriced))}.")
    print("\n" + "\n".join(notes))


def _cells(row: dict[str, Any]) -> list[str]:
    cost = "no price"
    if row["cost_usd"] is not None:
        digits = 4 if 0 < row["cost_usd"] < 0.1 else 2
        cost = f"{'~' if row['estimated'] else ''}${row['cost_usd']:,.{digits}f}{'+' if row['unpriced_models'] else ''}"
    return [row["group"] or "(none)", *(f"{row[name]:,}" for name in bills.COUNTS), cost]
