"""`hookspan doctor`."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Any

import typer

from ..agents import NAMES
from ..hooks import config
from ..privacy.allowlist import INPUT, OUTPUT
from ..store.database import home
from ..store.spans import SpanStore
from ..views.text import plain
from .output import AsJson, ago, explained, print_json, print_table
from .setup import TRUST, found


def doctor(as_json: AsJson = False) -> None:
    """Check that hooks are installed and can record, and that traces have somewhere to go. Exits 1 if not."""
    from ..hooks.delivery.backlog import Backlog
    from ..hooks.delivery.sender import Sender
    from ..hooks.setup.probe import broken_guards, write_and_read_back

    folder = str(home())
    with explained():
        settings = config.load(folder)
        write_and_read_back(folder)
        backlog = Backlog(folder)
        seen = {session.agent: session.seen for session in reversed(backlog.sessions())}
        waiting = backlog.undelivered()
        uncopied = backlog.uncopied()
        copy = str(SpanStore().path) if config.keeps_copies(settings) else None
        sender = Sender(folder, settings)
        if copy or not settings.get("endpoint"):
            SpanStore().check()
        reply = sender.send([])
    problem = None if reply.verdict == "taken" else f"Spans cannot be sent: {reply.cause}."
    present = found()
    agents = [_check(folder, name, name in present, seen.get(name)) for name in NAMES]
    guards = broken_guards(Path.cwd())
    has_hooks = any(agent["hooks"] == "installed" for agent in agents)
    log = Path(folder, "hooks.log")
    recent = log.exists() and time.time() - log.stat().st_mtime < 86_400
    last = log.read_text(errors="replace").strip().rpartition("\n")[2] if recent else None
    if as_json:
        destination = {"destination": sender.name, "answers": problem is None, "undelivered_spans": waiting}
        destination |= {"local_copy": copy, "uncopied_spans": uncopied}
        print_json({"agents": agents, **destination, "last_problem": last, "broken_guards": guards})
    else:
        print_table(("Agent", "Hooks", "Trusted", "Firing"), map(_row, agents))
        answers = ", which answers" if settings.get("endpoint") else ""
        lines = [agent["advice"] for agent in agents] + guards
        lines += [None if has_hooks else "No agent has working hooks, so nothing is recorded."]
        lines += ["A test event was written and read back.", problem or f"Traces go to {sender.name}{answers}."]
        lines += [copy and f"Traces also go to {copy}.", uncopied and f"{uncopied} spans wait for the local store."]
        denied = settings.get("policy", {}).get("deny_fields", ())
        lines += [
            f"deny_fields names {name!r}, which no allowlist knows." for name in denied if name not in INPUT | OUTPUT
        ]
        lines += [waiting and f"{waiting} spans wait for `hookspan flush`.", last and f"Last problem in {log}: {last}"]
        print("\n".join(plain(line) for line in lines if line))
    if (
        problem
        or guards
        or not has_hooks
        or any(agent["advice"] and agent["hooks"] != "not installed" for agent in agents)
    ):
        raise typer.Exit(1)


def _check(folder: str, name: str, is_present: bool, seen: int | None) -> dict[str, Any]:
    from ..hooks.setup import install
    from ..hooks.setup.probe import switched_off
    from ..hooks.setup.trust import codex_trusts

    hooks, trusted, advice = "agent not found", None, None
    file = install.hooks_file(folder, name)
    try:
        present = install.read(file.path)
        if file.wanted(present, remove=True) != present:
            advice = switched_off(name, Path.cwd())
            hooks = "installed" if file.wanted(present, remove=False) == present else "stale"
        elif is_present:
            hooks = "not installed"
    except (ValueError, OSError) as error:
        hooks, advice = "unreadable", str(error)
    if hooks in ("stale", "not installed"):
        advice = f"Run `hookspan setup-hooks --agent {name}`."
    elif hooks == "installed":
        trusted = codex_trusts() if name == "codex" else True
        advice = TRUST if trusted is False else advice
    return {"agent": name, "hooks": hooks, "trusted": trusted, "last_event": seen and seen / 1e9, "advice": advice}


def _row(agent: dict[str, Any]) -> list[object]:
    if agent["hooks"] not in ("installed", "stale"):
        return [agent["agent"], agent["hooks"], None, None]
    trusted = {True: "yes", False: "no", None: "unknown"}[agent["trusted"]]
    firing = f"yes, {ago(agent['last_event'])}" if agent["last_event"] else "no event yet"
    return [agent["agent"], agent["hooks"], trusted, firing]
