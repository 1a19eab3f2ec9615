"""`hookspan guards`."""

from __future__ import annotations

from typing import Annotated

import typer

from ..store.guards import Guard, dead_matchers_in, guards_in
from ..store.spans import SpanStore
from ..views.text import duration
from .output import AsJson, explained, print_json, print_table
from .times import Since, moment_of


def guards(
    check: Annotated[bool, typer.Option("--check", help="Exit 1 if a guard failed open.")] = False,
    since: Since = None,
    as_json: AsJson = False,
) -> None:
    """Report each hook's calls, denials, failures and time, and the matchers that never fire."""
    with explained():
        store = SpanStore()
        found = guards_in(store, moment_of(since) or 0)
        dead = dead_matchers_in(store, moment_of(since) or 0)
    if as_json:
        rows = [{**vars(guard), "dead_matcher": False} for guard in found]
        for matcher, _, trace_id in dead:
            rows.append({**vars(Guard(matcher, matcher.split()[0], trace_id=trace_id)), "dead_matcher": True})
        print_json(rows)
    else:
        _draw(found, dead, store)
    if check and not found:
        typer.echo(f"Checked nothing: no run of a guard was found in {store.path}.", err=True)
    if check and any(guard.failed_open for guard in found):
        raise typer.Exit(1)


def _draw(found: list[Guard], dead: list[tuple[str, int, str]], store: SpanStore) -> None:
    headings = "Guard", "Event", "Calls", "Denials", "Failures", "Failed open", "Mean", "Longest", "Trace"
    if found:
        print_table(headings, map(_row, found), right=headings[2:8])
    else:
        print(f"No hook has run in {store.path}.")
    if dead:
        print()
        print_table(("Matcher that never fires", "Turns", "Trace"), [(m, n, id_[:12]) for m, n, id_ in dead], ["Turns"])


def _row(guard: Guard) -> list[object]:
    times = [duration(int(ms * 1e6)) for ms in (guard.total_ms / guard.calls, guard.longest_ms)]
    counts = [guard.calls, guard.denials, guard.failures, guard.failed_open]
    return [guard.name, guard.event, *counts, *times, guard.trace_id[:12]]
