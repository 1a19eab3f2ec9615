"""`hookspan usage`."""

from __future__ import annotations

import sys
from typing import Annotated, Any

import typer

from ..store import bills
from ..store.spans import SpanStore
from ..store.usage import DIVIDE_TURNS, GROUPS, Selection, daily_costs, turns_in, usage_by
from ..views import bill
from ..views.text import plain
from .conditions import Where, conditions_of
from .empty import why_empty
from .output import AsJson, explained, fail, print_json, print_table
from .periods import Since, Until, moment_of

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
    as_html: Annotated[
        bool, typer.Option("--html", help="Print a page with a chart, the groups and findings.")
    ] = False,
) -> None:
    """Show the bill: the tokens and cost of every turn that was ever in the local store."""
    if as_html and as_json:
        fail("Give either --html or --json.")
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
        elif as_html:
            given = [("--since", since), ("--until", until), *(("--where", text) for text in where or [])]
            _print_page(store, by, selection, rows, options=[f"{flag} {text}" for flag, text in given if text])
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


def _print_page(store: SpanStore, by: str, selection: Selection, rows: list[bill.Row], options: list[str]) -> None:
    from ..findings import findings_in
    from ..views.bill_page import bill_page

    trace_ids = None
    if selection.conditions:
        trace_ids = {trace_id for trace_id, _ in turns_in(store.database, selection)}
    page = bill_page(
        by=by,
        rows=rows,
        total=_total(store, by, selection, rows),
        daily=daily_costs(store.database, by, selection),
        findings=findings_in(store, selection.since, selection.until, trace_ids=trace_ids),
        options=options,
    )
    sys.stdout.writelines(page)


def _draw(by: str, rows: list[bill.Row], total: bill.Row) -> None:
    bars = ["█" * round(_BAR_WIDTH * size) for size in bill.sizes_of(rows)]
    lines = [
        [bill.name_of(row["group"], by), *bill.figures_of(row).values(), bar]
        for row, bar in zip([*rows, total], [*bars, ""], strict=True)
    ]
    print_table([plain(bill.heading_of(by)), *bill.FIGURES, ""], lines, right=bill.FIGURES)
    print()
    for note in bill.notes_on(total, rows):
        print(plain(note))
