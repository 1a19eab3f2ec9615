"""`hookspan usage`."""

from __future__ import annotations

from typing import Annotated, Any

import typer

from ..store import bills
from ..store.spans import SpanStore
from ..store.usage import DIVIDE_TURNS, GROUPS, Selection, turns_in, usage_by
from ..views import bill
from ..views.text import plain
from .conditions import Where, conditions_of
from .empty import why_empty
from .output import AsJson, explained, print_json, print_table
from .times import Since, Until, moment_of

_BAR_WIDTH = 20


def usage(
    by: Annotated[
        str,
        typer.Option(
            metavar="GROUP",
            help=f"One of {', '.join(GROUPS)}, or any attribute or resource attribute of a turn.",
            autocompletion=lambda: list(GROUPS),
        ),
    ] = "day",
    where: Where = None,
    since: Since = None,
    until: Until = None,
    as_json: AsJson = False,
) -> None:
    """Show the bill: the tokens and cost of every turn that was ever in the local store."""
    with explained():
        store = SpanStore()
        end = Selection.until
        if until:
            end = moment_of(until, end_of_day=True) or 0
        selection = Selection(since=moment_of(since) or 0, until=end, conditions=conditions_of(where, store))
        bills.price_old_turns(store.database, _estimate)
        rows = usage_by(store.database, by, selection)
        if as_json:
            print_json(rows)
        elif rows:
            _draw(by, rows, _total(store, by, selection, rows))
        elif where:
            print("No turn matches.")
        elif since or until:
            print("No turn in that time.")
        else:
            print(why_empty(store))


def _estimate(model: str, counts: list[Any], at: int) -> float | None:
    from ..events import Usage
    from ..turns.prices import price

    return price(model, Usage(*counts), at=at, is_sum=True)


def _total(store: SpanStore, by: str, selection: Selection, rows: list[bill.Row]) -> bill.Row:
    if by in DIVIDE_TURNS:
        return bill.total_of(rows, turns=len(turns_in(store.database, selection)))
    return bill.total_of(rows, turns=sum(row["turns"] for row in rows))


def _draw(by: str, rows: list[bill.Row], total: bill.Row) -> None:
    bars = ["█" * round(_BAR_WIDTH * size) for size in bill.sizes_of(rows)]
    lines = [
        [bill.name_of(row, by), *bill.figures_of(row).values(), bar]
        for row, bar in zip([*rows, total], [*bars, ""], strict=True)
    ]
    print_table([plain(bill.heading_of(by)), *bill.FIGURES, ""], lines, right=bill.FIGURES)
    print()
    for note in bill.notes_on(total, rows):
        print(plain(note))
