"""`hookspan import`."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..store.database import home
from ..views.text import counted, plain
from .output import explained, fail
from .times import Since, moment_of

if TYPE_CHECKING:
    from ..privacy import Policy


def import_logs(
    path: Annotated[
        Path | None,
        typer.Argument(metavar="PATH", help="A log or a folder. By default Claude Code's and Codex's own folders."),
    ] = None,
    since: Since = None,
    send: Annotated[bool, typer.Option("--send", help="Also send the traces to the endpoint that is set up.")] = False,
    endpoint: Annotated[str | None, typer.Option(metavar="URL", help="Also send them to this OTLP endpoint.")] = None,
) -> None:
    """Turn Claude Code's and Codex's logs into traces in the local store. It can be stopped, and run again."""
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

    from ..agents.history import sessions_in
    from ..forgetting.expiry import expire, keep_days
    from ..hooks import config, importing
    from ..hooks.past import Job
    from ..privacy.policy import policy_from_environment

    def report(problem: str) -> None:
        print(f"hookspan: {plain(problem)}", file=sys.stderr)

    if path and not path.exists():
        fail(f"{path} does not exist.")
    with explained():
        settings = config.load(str(home()))
        policy = policy_from_environment(**settings.get("policy", {}))  # A mistake in it is no fault of a log's.
        if send or endpoint:
            settings = _with_endpoint(settings, endpoint)
        job = Job(str(home()), settings, moment_of(since) or 0, send or bool(endpoint))
        found = sessions_in([path.absolute()] if path else importing.own_folders(), report)
        if not found and path and path.is_file():
            fail(f"{path} is no log of Claude Code or Codex: it holds no conversation.")
        if not found:
            place = path.absolute() if path else "their own folders"
            print(f"No log of Claude Code or Codex was found in {plain(place)}.")
            return
        expire(home(), is_by_hand=True)
        if days := keep_days(home()):
            print(f"keep_days is set, so turns older than {counted(days, 'day')} go only into the bill.")
        due = importing.due(job, found)
        if job.sends and due:
            print(plain(_policy_notice(policy)), flush=True)
        sessions = turns = unsent = 0
        columns = "Importing", BarColumn(), DownloadColumn(), TimeRemainingColumn()
        is_hidden = not sys.stderr.isatty()
        # The bar gets no thread of its own: a worker that is forked while that thread draws would inherit its lock.
        with Progress(
            *columns, console=Console(stderr=True), auto_refresh=False, transient=True, disable=is_hidden
        ) as bar:
            task = bar.add_task("", total=sum(session.size for session in due))
            for size, outcome in importing.run(job, due):
                sessions += outcome.sessions
                turns += outcome.turns
                unsent += outcome.unsent
                bar.update(task, advance=size, refresh=True)
                for problem in outcome.problems:
                    report(problem)
    print(
        f"Imported {counted(turns, 'turn')} from {counted(sessions, 'session')}."
        if turns
        else f"Nothing is new in {counted(len(found), 'session')}{' since that time' if since else ''}."
    )
    print("`hookspan usage` shows the bill, and `hookspan traces` the turns.")
    if unsent:
        fail(f"The backend rejected spans of {counted(unsent, 'session')}. The next import sends those turns again.")


def _policy_notice(policy: Policy) -> str:
    """What will leave the machine. Patterns are only counted, since one may spell out what it hides."""
    from ..privacy.switches import captures_content

    rules = ["content is off"]
    if captures_content(policy.content):
        rules = ["content is on (prompts, answers, and the tools' input and output)"]
    lists = {"private tools": policy.private_tools, "denied fields": policy.deny_fields, "masked": policy.personal}
    rules += [f"{title}: {', '.join(items)}" for title, items in lists.items() if items]
    if policy.redact:
        rules.append(counted(len(policy.redact), "redact pattern"))
    return (
        f"Sending with the policy of config.toml and the HOOKSPAN_* variables: {'; '.join(rules)}. "
        "What a traced client on this machine noted as withheld stays withheld."
    )


def _with_endpoint(settings: dict[str, Any], given: str | None) -> dict[str, Any]:
    """Headers hold keys, so each set goes only to the endpoint that it was given with."""
    from ..export.destination import Destination, origin_of

    own = settings.get("endpoint")
    if own and (given is None or origin_of(given) == origin_of(own)):
        return settings | {"endpoint": given or own}
    destination = Destination(given, env=os.environ)
    url = destination.url("traces") or fail("There is no endpoint to send to. Name one with --endpoint.")
    return settings | {
        "endpoint": url,
        "headers": destination.all_headers("traces"),
        "protocol": destination.transport("traces"),
    }
