"""`hookspan traces` and `hookspan show`."""

from __future__ import annotations

import re
import time
from contextlib import suppress
from datetime import datetime, timezone
from typing import Annotated, Any

import typer

from .. import _names as names
from ..store.spans import SpanStore, StoredSpan
from ..views.text import duration, plain
from ..views.waterfall import draw
from .output import AsJson, console, explained, fail, print_json, print_table

_MOST_DRAWN = 2000
_PROMPT_WIDTH = 40
Trace = Annotated[str | None, typer.Argument(help="A trace id, or its start. By default the latest.")]


def traces(
    session: Annotated[str | None, typer.Option(help="Only this session; the start of its id is enough.")] = None,
    failed: Annotated[bool, typer.Option("--failed", help="Only turns in which something failed.")] = False,
    limit: Annotated[int, typer.Option("--limit", "-n", min=1, help="How many turns.")] = 20,
    as_json: AsJson = False,
) -> None:
    """List recent turns in the local store, with tokens, cost and errors."""
    with explained():
        store = SpanStore()
        turns = store.turns(limit, session, failed)
    if as_json:
        print_json([_summary(turn, errors) for turn, errors in turns])
    elif turns:
        headings = "Trace", "Started", "Agent", "Session", "Time", "In", "Out", "Cost", "Errors", "Prompt"
        print_table(headings, [_row(turn, errors) for turn, errors in turns], right=headings[4:9])
    else:
        print("No turn matches." if session or failed else f"No traces in {store.path} yet. Try `hookspan demo`.")


def show(
    trace: Trace = None,
    details: Annotated[bool, typer.Option("--details", "-d", help="Print every attribute and event.")] = False,
    everything: Annotated[bool, typer.Option("--all", help=f"Draw more than {_MOST_DRAWN} spans.")] = False,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep drawing until the turn ends.")] = False,
    as_json: AsJson = False,
) -> None:
    """Draw a trace from the local store as a waterfall."""
    if trace is not None and not re.fullmatch("[0-9a-fA-F]{1,32}", trace):
        fail(f"{trace!r} is not a trace id, which has up to 32 hex digits. `hookspan traces` lists them.")
    with explained():
        store = SpanStore()
        spans = store.trace(trace, -1 if as_json or everything else _MOST_DRAWN)
    if not spans:
        fail(f"No trace {trace} in {store.path}." if trace else f"No traces in {store.path} yet. Try `hookspan demo`.")
    with explained(), suppress(KeyboardInterrupt):
        while follow and any(span.state == "running" for span in spans):
            shown = spans
            if not as_json:
                console().clear()
                _draw(spans, details)
            while spans == shown and any(span.state == "running" for span in spans):
                time.sleep(0.25)
                spans = store.trace(shown[0].trace_id, -1 if as_json or everything else _MOST_DRAWN) or shown
            console().clear()
    if as_json:
        print_json([_as_json(span) for span in spans])
        return
    _draw(spans, details)
    if len(spans) == _MOST_DRAWN and not everything:
        print(f"Only the first {_MOST_DRAWN} spans are drawn; --all draws the rest.")


def spans_of(trace: str | None) -> list[StoredSpan]:
    store = SpanStore()
    return store.trace(trace) or fail(
        f"No trace {trace} in {store.path}." if trace else f"No traces in {store.path} yet."
    )


def _as_json(span: StoredSpan) -> dict[str, Any]:
    return {name: value for name, value in vars(span).items() if name != "process"} | {"state": span.state}


def _draw(spans: list[StoredSpan], details: bool) -> None:
    out = console()
    out.print(f"Trace {spans[0].trace_id}", style="bold")
    for span in spans:
        if names.TURN_ORIGIN in span.attributes and (prompt := span.attributes.get(names.INPUT_VALUE)):
            out.print(f"> {plain(prompt[:2000])}", no_wrap=not details, overflow="ellipsis")
    draw(out, spans, details)


def _summary(turn: StoredSpan, errors: int) -> dict[str, Any]:
    get = turn.attributes.get
    return {
        "trace_id": turn.trace_id,
        "span_id": turn.span_id,
        "started": datetime.fromtimestamp(turn.start / 1e9, timezone.utc).isoformat(timespec="milliseconds"),
        "duration_ms": (turn.end - turn.start) / 1e6,
        "agent": get(names.AGENT_NAME),
        "session_id": get(names.SESSION_ID),
        "user_id": get(names.USER_ID),
        "input_tokens": get(names.INPUT_TOKENS),
        "output_tokens": get(names.OUTPUT_TOKENS),
        "cost_usd": get(names.COST),
        "failed": turn.failed,
        "errors": errors,
        "state": turn.state,
        "prompt": get(names.INPUT_VALUE),
    }


def _row(turn: StoredSpan, errors: int) -> list[object]:
    about = _summary(turn, errors)
    prompt = " ".join(str(about["prompt"] or "").split())
    return [
        turn.trace_id[:12],
        f"{datetime.fromtimestamp(turn.start / 1e9):%m-%d %H:%M:%S}",
        about["agent"],
        str(about["session_id"] or "")[:13],
        duration(turn.end - turn.start) if about["state"] == "finished" else about["state"],
        about["input_tokens"],
        about["output_tokens"],
        None if about["cost_usd"] is None else f"${about['cost_usd']:.4f}",
        errors or None,
        prompt if len(prompt) <= _PROMPT_WIDTH else prompt[: _PROMPT_WIDTH - 1] + "…",
    ]
