"""`hookspan findings`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from typing import Annotated

import typer
from rich.text import Text

from ..findings import Finding, findings_in
from ..store.search import traces_named
from ..store.spans import SpanStore
from ..views.text import duration, plain
from .empty import why_empty
from .output import AsJson, console, explained, fail, print_json
from .times import Since, moment_of

_MOST_PRINTED = 20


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
        found = findings_in(store, moment_of(since) or 0, trace_ids=trace_ids)
        if as_json:
            print_json([asdict(finding) for finding in found])
        elif found:
            print_findings(found[:_MOST_PRINTED])
            if len(found) > _MOST_PRINTED:
                print(f"\nThese are the first {_MOST_PRINTED} of {len(found):,} findings; --json has them all.")
        elif store.trace_id(None) is None:
            print(why_empty(store))
        else:
            print("No findings.")


def print_findings(found: Sequence[Finding]) -> None:
    """Each has a line of figures, a line that says what happened, and a line of advice."""
    out = console()
    for number, finding in enumerate(found, start=1):
        figures = [f"{number}. {finding.kind} x{finding.count:,}"]
        if finding.cost_usd is not None:
            figures.append(_dollars(finding.cost_usd))
        if finding.seconds is not None:
            figures.append(duration(round(finding.seconds * 1e9)))
        heading = Text.assemble(("  ".join(figures), "bold"), (f"  trace {plain(finding.trace_id[:12])}", "dim"))
        out.print(heading, soft_wrap=True)
        out.print(Text(f"   {plain(finding.summary)}"), soft_wrap=True)
        out.print(Text(f"   {plain(finding.advice)}", style="cyan"), soft_wrap=True)


def _dollars(cost: float) -> str:
    if cost < 0.1:
        return f"${cost:.4f}"
    return f"${cost:,.2f}"
