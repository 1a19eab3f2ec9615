"""`hookspan doctor`."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from ..agents import NAMES
from ..hooks import config
from ..privacy.allowlist import INPUT, OUTPUT
from ..store.database import home
from ..store.spans import SpanStore
from ..views.text import plain
from .output import AsJson, ago, explained, print_json, print_table
from .setup import TRUST, found

if TYPE_CHECKING:
    from ..hooks.delivery.backlog import Backlog


@dataclass
class _AgentCheck:
    """The state of one agent's hooks. The fields are the keys of `--json`."""

    agent: str
    hooks: str = "agent not found"  # Or "installed", "stale", "not installed" or "unreadable".
    trusted: bool | None = None
    last_event: float | None = None  # In seconds since the epoch.
    advice: str | None = None

    @property
    def is_broken(self) -> bool:
        """Whether its hooks need mending. To leave an agent without hooks is the user's choice."""
        return bool(self.advice) and self.hooks != "not installed"


@dataclass
class _DeliveryCheck:
    """Where the hooks' traces go, and how many spans still wait to get there."""

    destination: str
    is_endpoint: bool
    problem: str | None
    undelivered: int
    local_copy: str | None  # The store's path, if it gets the traces as well as an endpoint.
    uncopied: int


def doctor(as_json: AsJson = False) -> None:
    """Check that hooks are installed and can record, and that traces have somewhere to go. Exits 1 if not."""
    from ..hooks.delivery.backlog import Backlog
    from ..hooks.setup.probe import broken_guards, write_and_read_back

    folder = str(home())
    with explained():
        settings = config.load(folder)
        write_and_read_back(folder)
        backlog = Backlog(folder)
        seen = {session.agent: session.seen for session in reversed(backlog.sessions())}
        delivery = _check_delivery(folder, settings, backlog)
    present = found()
    agents = [_check_agent(folder, name, is_present=name in present, seen=seen.get(name)) for name in NAMES]
    guards = broken_guards(Path.cwd())
    log = Path(folder, "hooks.log")
    last_problem = _last_problem_in(log)

    if as_json:
        print_json(
            {
                "agents": [asdict(agent) for agent in agents],
                "destination": delivery.destination,
                "answers": delivery.problem is None,
                "undelivered_spans": delivery.undelivered,
                "local_copy": delivery.local_copy,
                "uncopied_spans": delivery.uncopied,
                "last_problem": last_problem,
                "broken_guards": guards,
            }
        )
    else:
        print_table(("Agent", "Hooks", "Trusted", "Firing"), map(_row, agents))
        for line in _remarks(agents, guards, delivery, settings):
            print(plain(line))
        if last_problem:
            print(plain(f"Last problem in {log}: {last_problem}"))

    hooks_work = _has_hooks(agents) and not any(agent.is_broken for agent in agents)
    if delivery.problem or guards or not hooks_work:
        raise typer.Exit(1)


def _has_hooks(agents: list[_AgentCheck]) -> bool:
    return any(agent.hooks == "installed" for agent in agents)


def _remarks(
    agents: list[_AgentCheck], guards: list[str], delivery: _DeliveryCheck, settings: dict[str, Any]
) -> Iterator[str]:
    """The sentences below the table."""
    for agent in agents:
        if agent.advice:
            yield agent.advice
    yield from guards
    if not _has_hooks(agents):
        yield "No agent has working hooks, so nothing is recorded."
    yield "A test event was written and read back."

    if delivery.problem:
        yield delivery.problem
    elif delivery.is_endpoint:
        yield f"Traces go to {delivery.destination}, which answers."
    else:
        yield f"Traces go to {delivery.destination}."
    if delivery.local_copy:
        yield f"Traces also go to {delivery.local_copy}."
    if delivery.uncopied:
        yield f"{delivery.uncopied} spans wait for the local store."
    for name in settings.get("policy", {}).get("deny_fields", ()):
        if name not in INPUT | OUTPUT:
            yield f"deny_fields names {name!r}, which no allowlist knows."
    if delivery.undelivered:
        yield f"{delivery.undelivered} spans wait for `hookspan flush`."


def _check_delivery(folder: str, settings: dict[str, Any], backlog: Backlog) -> _DeliveryCheck:
    """Tries the destination with an empty batch. Raises StoreError if the store is needed and cannot be used."""
    from ..hooks.delivery.sender import Sender

    is_endpoint = bool(settings.get("endpoint"))
    local_copy = None
    if config.keeps_copies(settings):
        local_copy = str(SpanStore().path)
    sender = Sender(folder, settings)
    if local_copy or not is_endpoint:
        SpanStore().check()
    reply = sender.send([])
    problem = None
    if reply.verdict != "taken":
        problem = f"Spans cannot be sent: {reply.cause}."
    return _DeliveryCheck(
        destination=sender.name,
        is_endpoint=is_endpoint,
        problem=problem,
        undelivered=backlog.undelivered(),
        local_copy=local_copy,
        uncopied=backlog.uncopied(),
    )


def _last_problem_in(log: Path) -> str | None:
    """The last line of the hooks' log, if that was written to in the past day."""
    if not log.exists() or time.time() - log.stat().st_mtime >= 86_400:
        return None
    return log.read_text(errors="replace").strip().rpartition("\n")[2]


def _check_agent(folder: str, name: str, *, is_present: bool, seen: int | None) -> _AgentCheck:
    """Looks at one agent's hooks. `seen` is when one of them last fired, in nanoseconds."""
    from ..hooks.setup import install
    from ..hooks.setup.probe import switched_off
    from ..hooks.setup.trust import codex_trusts

    check = _AgentCheck(name)
    if seen is not None:
        check.last_event = seen / 1e9
    file = install.hooks_file(folder, name)
    try:
        present = install.read(file.path)
        has_ours = file.wanted(present, remove=True) != present
        if has_ours and file.wanted(present, remove=False) == present:
            check.advice = switched_off(name, Path.cwd())
            check.hooks = "installed"
        elif has_ours:
            check.hooks = "stale"
        elif is_present:
            check.hooks = "not installed"
    except (ValueError, OSError) as error:
        check.hooks = "unreadable"
        check.advice = str(error)

    if check.hooks in ("stale", "not installed"):
        check.advice = f"Run `hookspan setup-hooks --agent {name}`."
    elif check.hooks == "installed" and name == "codex":
        check.trusted = codex_trusts()
        if check.trusted is False:
            check.advice = TRUST
    elif check.hooks == "installed":
        check.trusted = True
    return check


def _row(check: _AgentCheck) -> list[object]:
    if check.hooks not in ("installed", "stale"):
        return [check.agent, check.hooks, None, None]
    trusted = {True: "yes", False: "no", None: "unknown"}[check.trusted]
    firing = "no event yet"
    if check.last_event:
        firing = f"yes, {ago(check.last_event)}"
    return [check.agent, check.hooks, trusted, firing]
