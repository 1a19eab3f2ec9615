"""`hookspan show`."""

from __future__ import annotations

import json
import sys
import time
from contextlib import suppress
from typing import Annotated

import typer

from ..store.search import traces_named
from ..store.spans import SpanStore
from ..views.describe import Tree
from ..views.page import page
from ..views.waterfall import draw
from .empty import why_empty
from .output import AsJson, console, explained, fail

Trace = Annotated[
    str | None,
    typer.Argument(
        metavar="ID", help="A trace's or a session's id, or its start, or a call's id. By default the latest trace."
    ),
]
_MOST_DRAWN = 2000


def show(
    trace: Trace = None,
    details: Annotated[bool, typer.Option("--details", "-d", help="Print every attribute and event.")] = False,
    everything: Annotated[bool, typer.Option("--all", help=f"Draw more than {_MOST_DRAWN} spans.")] = False,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep drawing until the turn ends.")] = False,
    as_html: Annotated[bool, typer.Option("--html", help="Print a page that needs nothing else.")] = False,
    as_json: AsJson = False,
) -> None:
    """Draw a trace from the local store as a waterfall."""
    if as_html and as_json:
        fail("Give either --html or --json.")
    with explained():
        store = SpanStore()
        ids = traces_for(store, trace)
        with suppress(KeyboardInterrupt):
            if follow:
                _follow(store, ids[-1], details, is_drawn=not (as_json or as_html))
        if as_json:
            _print_json(store, ids)
        elif as_html:
            sys.stdout.writelines(page(store, ids))
        else:
            for number, id_ in enumerate(ids):
                if number > 0:
                    print()
                _draw(store, id_, details, everything)


def traces_for(store: SpanStore, name: str | None) -> list[str]:
    """The ids of the traces that the ID argument names. The command fails if there are none."""
    if store.trace_id(None) is None:
        fail(why_empty(store))
    trace_ids = traces_named(store, name)
    if not trace_ids:
        fail(f"No trace {name} in {store.path}, and no such session or call.")
    return trace_ids


def _follow(store: SpanStore, trace_id: str, details: bool, is_drawn: bool) -> None:
    """Waits while the trace has a running span. If it `is_drawn`, it is drawn again whenever it changes."""
    shown = None
    while any(span.state == "running" for span in list(store.spans("trace_id = ? AND process != 'null'", trace_id))):
        outline = [(each.span_id, each.row) for each in store.outline(trace_id)]
        if is_drawn and outline != shown:
            console().clear()
            _draw(store, trace_id, details, everything=False)
            sys.stdout.flush()
        shown = outline
        time.sleep(0.25)
    if is_drawn and shown:
        console().clear()


def _draw(store: SpanStore, trace_id: str, details: bool, everything: bool) -> None:
    outline = store.outline(trace_id)
    out = console()
    out.print(f"Trace {trace_id}", style="bold")
    is_cut = len(outline) > _MOST_DRAWN and not everything
    if is_cut:
        outline = outline[:_MOST_DRAWN]
    if outline:
        draw(out, Tree(outline, store.fetch), details)
    if is_cut:
        print(f"Only the first {_MOST_DRAWN} spans are drawn; --all draws the rest.")


def _print_json(store: SpanStore, ids: list[str]) -> None:
    """Prints a JSON list with a span to a line, without holding a whole trace in memory."""
    before = "["
    for span in (span for id_ in ids for span in store.stream(id_)):
        fields = {name: value for name, value in vars(span).items() if name != "process"}
        sys.stdout.write(f"{before}\n{json.dumps({**fields, 'state': span.state})}")
        before = ","
    if before == "[":
        print("[]")
    else:
        print("\n]")
