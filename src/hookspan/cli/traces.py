"""`hookspan traces`."""

from __future__ import annotations

from datetime import datetime, timezone
from typing import Annotated, Any

import typer

from .. import _names as names
from ..store import search
from ..store.spans import SpanStore, StoredSpan
from ..views.describe import cost_text
from ..views.text import duration
from .conditions import Where, conditions_of
from .empty import why_empty
from .output import AsJson, explained, print_json, print_table, warn
from .periods import Since, moment_of
from .users import NO_KEY, lacks_key, stored_forms

_PROMPT_WIDTH = 40
_FIGURES = ("Time", "In", "Out", "Cost", "Errors")
_HEADINGS = ("Trace", "Started", "Agent", "Project", "Branch", "Session", *_FIGURES, "Prompt")


def traces(
    grep: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="Only turns with this text or pattern in a prompt, an answer or a call."),
    ] = None,
    tool: Annotated[str | None, typer.Option(metavar="NAME", help="Only turns that called this tool.")] = None,
    agent: Annotated[str | None, typer.Option(metavar="NAME", help="Only this agent's turns.")] = None,
    session: Annotated[
        str | None, typer.Option(metavar="ID", help="Only this session; the start of its id is enough.")
    ] = None,
    user: Annotated[str | None, typer.Option(metavar="ID", help="Only this user's turns.")] = None,
    where: Where = None,
    since: Since = None,
    failed: Annotated[bool, typer.Option("--failed", help="Only turns in which something failed.")] = False,
    limit: Annotated[int, typer.Option("--limit", "-n", metavar="N", min=1, help="How many turns.")] = 20,
    as_json: AsJson = False,
) -> None:
    """List recent turns in the local store, with tokens, cost and errors."""
    with explained():
        store = SpanStore()
        users: tuple[str, ...] = ()
        if user is not None:
            users = stored_forms(user, store)
        wanted = search.Wanted(
            session=session,
            agent=agent,
            since=moment_of(since) or 0,
            failed=failed,
            tool=tool,
            text=grep,
            users=users,
            conditions=conditions_of(where, store),
        )
        if lacks_key(wanted.users, store):
            warn(NO_KEY)
        turns = search.turns(store, limit, wanted)
        if as_json:
            print_json([_summary(turn, errors) for turn, errors in turns])
        elif turns:
            print_table(_HEADINGS, [_row(turn, errors) for turn, errors in turns], right=_FIGURES)
        elif store.trace_id(None):
            print("No turn matches.")
        else:
            print(why_empty(store))


def _summary(turn: StoredSpan, errors: int) -> dict[str, Any]:
    """A turn as `--json` prints it."""
    get = turn.attributes.get
    return {
        "trace_id": turn.trace_id,
        "span_id": turn.span_id,
        "started": datetime.fromtimestamp(turn.start / 1e9, timezone.utc).isoformat(timespec="milliseconds"),
        "duration_ms": (turn.end - turn.start) / 1e6,
        "agent": get(names.AGENT_NAME),
        "project": turn.project,
        "branch": turn.branch,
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
    if not turn.is_turn:
        prompt = f"(did not connect: {turn.attributes.get(names.ERROR_TYPE)})"
    if len(prompt) > _PROMPT_WIDTH:
        prompt = prompt[: _PROMPT_WIDTH - 1] + "…"
    time = about["state"]
    if about["state"] == "finished":
        time = duration(turn.end - turn.start)
    cost = None
    if about["cost_usd"] is not None:
        cost = cost_text(turn, about["cost_usd"])
    return [
        turn.trace_id[:12],
        f"{datetime.fromtimestamp(turn.start / 1e9):%Y-%m-%d %H:%M}",
        about["agent"],
        turn.project,
        turn.branch,
        str(about["session_id"] or "")[:13],
        time,
        about["input_tokens"],
        about["output_tokens"],
        cost,
        errors or None,
        prompt,
    ]
