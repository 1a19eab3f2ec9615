"""`hookspan findings`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import Annotated

import typer

from ..findings import Finding, findings_in
from ..store.search import traces_named
from ..store.spans import SpanStore
from ..store.usage import has_estimates
from ..views.bill import dollars
from ..views.text import duration, plain
from .empty import why_empty
from .output import AsJson, explained, fail, print_json, print_lines
from .periods import Since, moment_of

_MOST_OF_A_KIND = 7  # So that many loops, say, do not bury the rest.


def findings(
    trace: Annotated[
        str | None,
        typer.Argument(metavar="ID", help="A trace's or a session's id, or its start. By default the whole store."),
    ] = None,
    since: Since = None,
    as_json: AsJson = False,
) -> None:
    """Rank what is worth fixing, such as cache misses, loops and failed guards."""
    with explained():
        store = SpanStore()
        trace_ids = None
        if trace is not None:
            trace_ids = traces_named(store, trace) or fail(f"No trace {trace} in {store.path}, and no such session.")
        start = moment_of(since) or 0
        found = findings_in(store, start, trace_ids=trace_ids)
        if as_json:
            print_json([asdict(finding) for finding in found])
        elif found:
            print_findings(found, is_estimate=has_estimates(store.database, start, trace_ids))
        elif store.trace_id(None) is None:
            print(why_empty(store))
        else:
            print("No findings.")


def print_findings(found: Sequence[Finding], *, is_estimate: bool) -> None:
    """Prints three lines for each finding: its figures, what happened, and advice.

    With `is_estimate`, every cost gets a `~`. One finding can sum up many turns, so as on the pages, one estimated turn
    among those searched is enough for that.
    """
    lines = []
    seen: Counter[str] = Counter()
    number = 0
    for finding in found:
        seen[finding.kind] += 1
        if seen[finding.kind] > _MOST_OF_A_KIND:
            continue
        number += 1
        figures = [f"{number}. {finding.kind} x{finding.count:,}"]
        if finding.cost_usd is not None:
            cost = dollars(finding.cost_usd)
            if is_estimate:
                cost = f"~{cost}"
            figures.append(cost)
        if finding.seconds is not None:
            figures.append(duration(round(finding.seconds * 1e9)))
        trace = typer.style(f"  trace {plain(finding.trace_id[:12])}", dim=True)
        lines.append(typer.style("  ".join(figures), bold=True) + trace)
        lines.append(f"   {plain(finding.summary)}")
        lines.append(typer.style(f"   {plain(finding.advice)}", italic=True))
    left_out = [f"{count - _MOST_OF_A_KIND:,} {kind}" for kind, count in seen.items() if count > _MOST_OF_A_KIND]
    if left_out:
        lines += ["", f"More findings, which --json has: {', '.join(left_out)}."]
    print_lines(lines)
