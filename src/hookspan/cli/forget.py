"""`hookspan forget`."""

from __future__ import annotations

import sys
import time
from datetime import datetime
from typing import Annotated

import typer

from ..forgetting.erasing import Counts, Eraser
from ..forgetting.scope import Request
from ..store.database import StoreError, home
from ..store.spans import SpanStore
from ..views.text import counted, plain
from .output import explained, fail
from .periods import Before, moment_of
from .users import NO_KEY, lacks_key, stored_forms

_OTHER_COPIES = "The agent's own logs, and any backend that the traces were sent to, still have their copies."


def forget(
    user: Annotated[str | None, typer.Option(metavar="ID", help="This user's turns.")] = None,
    session: Annotated[str | None, typer.Option(metavar="ID", help="This session, by its whole id.")] = None,
    before: Before = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be removed.")] = False,
) -> None:
    """Remove a user's, a session's or old data from hookspan's files. The bill keeps its totals."""
    with explained():
        request, subject = _request_for(user, session, before)
        _forget(request, subject, yes=yes, dry_run=dry_run)
        print(_OTHER_COPIES)
        if lacks_key(request.users, SpanStore()):
            fail(NO_KEY)  # A script must not take this for a user who is forgotten.


def _forget(request: Request, subject: str, yes: bool, dry_run: bool) -> None:
    eraser = Eraser(home())
    counts = eraser.count(request)
    if not counts:
        print(plain(f"There is nothing {subject} in {home()}.{_hint(request)}"))
        if not dry_run:
            _compact(eraser)  # An earlier run may have failed at this step, or the size cap may have pruned it.
        return

    print(plain(f"This is what {home()} has {subject}:"))
    for line in _described(counts):
        print(f"  {line}")
    if dry_run:
        print("Nothing was removed, since this is a dry run.")
        return
    if not yes:
        _ask()
    try:
        eraser.erase(request)
    except (StoreError, OSError) as error:
        fail(f"{error} Not everything was forgotten, so run this again.")
    _compact(eraser)
    print("It is forgotten. The bill keeps its totals, without the ids.")


def _request_for(user: str | None, session: str | None, before: str | None) -> tuple[Request, str]:
    """The request, and the words for it."""
    given = [value for value in (user, session, before) if value is not None]
    if len(given) != 1:
        fail("Give one of --user, --session and --before.")
    if not given[0].strip():
        fail("The value of --user, --session or --before is empty.")
    if user:
        return Request(users=stored_forms(user, SpanStore())), f"of the user {user!r}"
    if session:
        return Request(session=session), f"of the session {session!r}"
    moment = min(moment_of(before) or 0, time.time_ns())  # What has not happened yet cannot be forgotten.
    moment = max(moment, 0)
    return Request(before=moment), f"from before {datetime.fromtimestamp(moment / 1e9):%Y-%m-%d %H:%M}"


def _hint(request: Request) -> str:
    """`hookspan traces` shows only the start of a session's id, which is too little to delete by."""
    query = "SELECT session FROM bills WHERE instr(session, ?) = 1 LIMIT 1"
    for (whole,) in SpanStore().rows(query, request.session):
        return f" Give the whole id, such as {whole!r}."
    return ""


def _described(counts: Counts) -> list[str]:
    lines = []
    if counts.turns or counts.spans:
        lines.append(f"traces.db: {counted(counts.turns, 'turn')} and {counted(counts.spans, 'span')}")
    if counts.backlog_entries:
        lines.append(f"spool.db: {counted(counts.backlog_entries, 'record')} of sessions, events and undelivered spans")
    if counts.ledger_entries:
        lines.append(f"lines.db: {counted(counts.ledger_entries, 'record')} of who wrote which lines")
    if counts.files:
        lines.append(f"{counted(counts.files, 'file')} of events and sessions")
    if counts.log_lines:
        lines.append(f"hooks.log: {counted(counts.log_lines, 'line')}")
    return lines


def _ask() -> None:
    try:
        answer = input("Remove it for good? [y/N] ")
    except EOFError:
        print(file=sys.stderr)
        fail("Nothing was removed, since there was no answer. Pass --yes to go on without being asked.")
    if answer.strip().lower() not in ("y", "yes"):
        fail("Nothing was removed.")


def _compact(eraser: Eraser) -> None:
    try:
        eraser.compact()
    except StoreError as error:
        fail(f"{error} What was removed may still be in its bytes, so run this again.")
