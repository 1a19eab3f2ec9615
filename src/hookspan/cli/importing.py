"""`hookspan import`."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..store.database import home
from ..views.text import counted, plain
from .output import explained, fail, warn
from .periods import Since, moment_of

if TYPE_CHECKING:
    from ..agents.history import PastSession
    from ..hooks.importing.job import Job, Tally
    from ..privacy import Policy


def import_logs(
    path: Annotated[
        Path | None,
        typer.Argument(metavar="PATH", help="A log or a folder. By default Claude Code's and Codex's own folders."),
    ] = None,
    since: Since = None,
    send: Annotated[bool, typer.Option("--send", help="Also send the traces to the endpoint that is set up.")] = False,
    endpoint: Annotated[str | None, typer.Option(metavar="URL", help="Also send them to this OTLP endpoint.")] = None,
    bill_only: Annotated[
        bool, typer.Option("--bill-only", help="Store only the bill, which is faster. A later import adds the traces.")
    ] = False,
) -> None:
    """Turn Claude Code's and Codex's logs into traces in the local store. It can be stopped, and run again."""
    from ..forgetting.expiry import expire, keep_days
    from ..hooks import config
    from ..hooks.importing import workers
    from ..hooks.importing.job import Job
    from ..privacy.policy import policy_from_environment
    from ..store.pruning import pruned_in
    from ..store.spans import SpanStore

    if path and not path.exists():
        fail(f"{path} does not exist.")
    sends = send or bool(endpoint)
    if bill_only and sends:
        fail("--bill-only makes no traces, so there are none to send. Leave it out, or --send and --endpoint.")
    with explained():
        settings = config.load(str(home()))
        policy = policy_from_environment(**settings.get("policy", {}))  # A mistake in it is no fault of a log's.
        if sends:
            settings = _with_endpoint(settings, endpoint)
        job = Job(str(home()), settings, since=moment_of(since) or 0, sends=sends, bill_only=bill_only)
        found = _sessions_at(path)
        if not found:
            return

        expire(home(), is_by_hand=True)
        if days := keep_days(home()):
            print(f"keep_days is set, so turns older than {counted(days, 'day')} go only into the bill.")
        due = workers.due(job, found)
        if job.sends and due:
            print(plain(_policy_notice(policy)), flush=True)
        store = SpanStore()
        pruned_before = pruned_in(store.database)
        tally = _run_with_progress(job, due)
        pruned = pruned_in(store.database)

    print(_summary(tally, found=len(found), is_since=bool(since), bill_only=bill_only))
    if bill_only:
        print("`hookspan usage` shows the bill, and `hookspan import` adds the traces.")
    else:
        _tell_of_pruning(store.megabytes, imported=pruned.imported, live=pruned.live - pruned_before.live)
        print("`hookspan usage` shows the bill, and `hookspan traces` the turns.")
    _fail_if_incomplete(tally)


def _sessions_at(path: Path | None) -> list[PastSession]:
    """The sessions in a log or a folder, or else in the agents' own folders. It says so if there are none."""
    from ..agents.history import sessions_in
    from ..hooks.importing import workers

    if path is None:
        place = "their own folders"
        found = sessions_in(workers.own_folders(), warn)
    else:
        place = str(path.absolute())
        found = sessions_in([path.absolute()], warn)
        if not found and path.is_file():
            fail(f"{path} is no log of Claude Code or Codex that can be read.")
    if not found:
        print(f"No log of Claude Code or Codex was found in {plain(place)}.")
    return found


def _summary(tally: Tally, *, found: int, is_since: bool, bill_only: bool) -> str:
    if not tally.turns and is_since:
        return f"Nothing is new in {counted(found, 'session')} since that time."
    if not tally.turns:
        return f"Nothing is new in {counted(found, 'session')}."
    turns = f"{counted(tally.turns, 'turn')} from {counted(tally.sessions, 'session')}"
    if bill_only:
        return f"Imported the bill of {turns}."
    return f"Imported {turns}."


def _fail_if_incomplete(tally: Tally) -> None:
    if tally.unsent:
        sessions = counted(tally.unsent, "session")
        fail(f"The backend rejected spans of {sessions}. The next import sends those turns again.")
    if tally.killed:
        fail(f"The bill lacks {counted(tally.killed, 'session')}. The next import tries again.")


def _run_with_progress(job: Job, sessions: list[PastSession]) -> Tally:
    """Imports the sessions under a progress bar, tells of problems as they come, and sums their tallies."""
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

    from ..hooks.importing import workers
    from ..hooks.importing.job import Tally

    total = Tally()
    columns = "Importing", BarColumn(), DownloadColumn(), TimeRemainingColumn()
    is_hidden = not sys.stderr.isatty()
    # The bar gets no thread of its own: a worker that is forked while that thread draws would inherit its lock.
    with Progress(*columns, console=Console(stderr=True), auto_refresh=False, transient=True, disable=is_hidden) as bar:
        task = bar.add_task("", total=sum(session.size for session in sessions))
        try:
            for size, tally in workers.run(job, sessions):
                total.sessions += tally.sessions
                total.turns += tally.turns
                total.unsent += tally.unsent
                total.killed += tally.killed
                bar.update(task, advance=size, refresh=True)
                for problem in tally.problems:
                    warn(problem)
        except KeyboardInterrupt:
            print(f"Stopped after {counted(total.turns, 'turn')}. The next import goes on from there.")
            raise
    return total


def _tell_of_pruning(megabytes: int, imported: int, live: int) -> None:
    if imported:
        print(
            f"The store's cap, now {megabytes} MB, has pruned the traces of {counted(imported, 'imported turn')}. "
            "The bill is whole. To bring them back, raise HOOKSPAN_STORE_MAX_MB and import their logs again."
        )
    if live > 0:
        print(f"To stay under {megabytes} MB, this import pruned the traces of {counted(live, 'turn')} traced live.")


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
    """The settings for sending to the `given` endpoint, or else to that of config.toml or of the variables.

    Headers hold keys, so each set goes only to the endpoint that it was given with.
    """
    from ..export.destination import Destination, origin_of

    own = settings.get("endpoint")
    if own and (given is None or origin_of(given) == origin_of(own)):
        return settings | {"endpoint": given or own}
    destination = Destination(given, env=os.environ)
    url = destination.url("traces")
    if not url:
        fail("There is no endpoint to send to. Name one with --endpoint.")
    return settings | {
        "endpoint": url,
        "headers": destination.all_headers("traces"),
        "protocol": destination.transport("traces"),
    }
