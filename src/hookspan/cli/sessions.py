"""`hookspan sessions` and `hookspan flush`."""

from __future__ import annotations

import json
import time
from contextlib import suppress
from typing import Annotated, Any

import typer

from ..store.database import home
from .output import AsJson, ago, console, explained, print_json, print_table


def sessions(
    everything: Annotated[bool, typer.Option("--all", help="Include sessions that have ended.")] = False,
    watch: Annotated[bool, typer.Option("--watch", help="Keep the list up to date, until Ctrl-C.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show what each live agent CLI session is doing."""
    with explained(), suppress(KeyboardInterrupt):
        if watch:
            _watch(everything, as_json)
        elif as_json:
            print_json(_listed(everything))
        else:
            _draw(_listed(everything))


def _watch(everything: bool, as_json: bool) -> None:
    """Prints the list whenever it changes. A terminal gets it each second, since it shows the age of each event."""
    shown = None
    while True:
        listed = _listed(everything)
        if as_json and listed != shown:
            print(json.dumps(listed), flush=True)
        elif not as_json and (listed != shown or console().is_terminal):
            console().clear()
            _draw(listed)
        shown = listed
        time.sleep(1)


def flush() -> None:
    """Export the agent CLIs' finished turns now. Waits for a flush that is running."""
    with explained():
        from ..hooks import flush

        sent = flush.flush(str(home()))
    if sent:
        print(f"Delivered {sent} spans.")
    else:
        print("Nothing is waiting.")


def _listed(everything: bool) -> list[dict[str, Any]]:
    from ..hooks.delivery.backlog import Backlog
    from ..hooks.flush.sources import timeline_of

    folder = str(home())
    backlog = Backlog(folder)
    listed = []
    backlog.take_in()
    for session in backlog.sessions():
        state = "ended"
        if not session.is_over:
            state = timeline_of(folder, session, list(backlog.records(session).values())).state
        if everything or state != "ended":
            about = {"agent": session.agent, "session_id": session.id, "folder": session.folder, "state": state}
            listed.append({**about, "pid": session.pid, "last_event": session.seen / 1e9})
    return listed


def _draw(listed: list[dict[str, Any]]) -> None:
    rows = [
        [each["agent"], each["session_id"], each["state"], ago(each["last_event"]), each["folder"]] for each in listed
    ]
    if rows:
        print_table(("Agent", "Session", "State", "Last event", "Folder"), rows)
    else:
        print("No sessions. `hookspan doctor` says whether the hooks are firing.", flush=True)
