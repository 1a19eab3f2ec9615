"""`hookspan guards`."""

from __future__ import annotations

from typing import Annotated

import typer

from ..events import BrokenGuard
from ..store.guards import Guard, broken_guards_in, dead_matchers_in, guards_in
from ..store.spans import SpanStore
from ..views.text import duration
from .output import AsJson, explained, print_json, print_table
from .periods import Since, moment_of


def guards(
    check: Annotated[bool, typer.Option("--check", help="Exit 1 if a guard failed open.")] = False,
    since: Since = None,
    as_json: AsJson = False,
) -> None:
    """Report each hook's calls, denials, failures and time, and the matchers that never fire."""
    with explained():
        store = SpanStore()
        start = moment_of(since) or 0
        found = guards_in(store, start)
        dead = dead_matchers_in(store, start)
        broken = broken_guards_in(store, start)
    if as_json:
        rows = [{**vars(guard), "dead_matcher": False} for guard in found]
        for matcher, _, trace_id in dead:
            rows.append({**vars(Guard(matcher, matcher.split()[0], trace_id=trace_id)), "dead_matcher": True})
        print_json([*rows, *(_broken_as_json(*each) for each in broken)])
    else:
        _draw(found, dead, store)
        _draw_broken(broken)
    if check and not found:
        typer.echo(f"Checked nothing: no run of a guard was found in {store.path}.", err=True)
    has_failed_open = any(guard.failed_open for guard in found) or any(guard.is_open for guard, _, _ in broken)
    if check and has_failed_open:
        raise typer.Exit(1)


def _draw(found: list[Guard], dead: list[tuple[str, int, str]], store: SpanStore) -> None:
    headings = "Guard", "Event", "Calls", "Denials", "Failures", "Failed open", "Mean", "Longest", "Trace"
    if found:
        print_table(headings, map(_row, found), right=headings[2:8])
    else:
        print(f"No hook has run in {store.path}.")
    if dead:
        print()
        rows = [(matcher, turns, trace_id[:12]) for matcher, turns, trace_id in dead]
        print_table(("Matcher that never fires", "Turns", "Trace"), rows, right=["Turns"])


def _draw_broken(broken: list[tuple[BrokenGuard, int, str]]) -> None:
    if not broken:
        return
    rows = [(guard.name, guard.event, guard.flaw, turns, trace_id[:12]) for guard, turns, trace_id in broken]
    print()
    print_table(("Guard that cannot work", "Event", "Flaw", "Turns", "Trace"), rows, right=["Turns"])
    print("The client's log has each fix, and so has `hookspan doctor` in the project's folder.")


def _broken_as_json(broken: BrokenGuard, turns: int, trace_id: str) -> dict[str, object]:
    failed_open = 0
    if broken.is_open:
        failed_open = turns
    guard = Guard(broken.name, broken.event, failures=turns, failed_open=failed_open, trace_id=trace_id)
    return {**vars(guard), "dead_matcher": False, "flaw": broken.flaw}


def _row(guard: Guard) -> list[object]:
    times = [duration(int(ms * 1e6)) for ms in (guard.total_ms / guard.calls, guard.longest_ms)]
    counts = [guard.calls, guard.denials, guard.failures, guard.failed_open]
    return [guard.name, guard.event, *counts, *times, guard.trace_id[:12]]
