"""One session's part of a flush: from its records and its log to spans in the backlog."""

from __future__ import annotations

import bisect
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..._process import this_process
from ..._resource import resource_attributes
from ...agents.claude.configured import configured
from ...agents.claude.flaws import flaws_in, sources_at, sources_of_plugins
from ...agents.claude.plugins import enabled_plugins
from ...agents.claude.settings import config_folder, given_to_cli, plugin_hooks, settings_of, settings_paths
from ...privacy import Gate, Policy, withheld
from ...store.database import Database, StoreError
from ...store.spans import SpanStore
from .. import config
from ..delivery.backlog import UNUSABLE, Backlog, Outgoing, Progress, Session
from ..gates import gate_for, held_to_records
from ..record import Record
from ..spans.billing import Bills
from ..spans.comparisons import Carried
from ..spans.maker import SETTLING, SessionFacts, SpanMaker
from ..timeline import Timeline
from ..timeline.runs import Run
from . import copies, leftovers
from .sources import log_start, timeline_of

_MOST_LAUNCHES = 256


def seal_session(
    home: str, backlog: Backlog, session: Session, settings: dict[str, Any], is_own: bool, is_follower: bool
) -> bool:
    """Returns whether a turn or a subagent is still running."""
    is_over = session.is_over  # Asked first: what a dead agent wrote is all there by now.
    if is_over:
        backlog.take_in()
    named = backlog.records(session)
    records = list(named.values())
    gate = gate_for(held_to_records(Policy(**settings.get("policy", {})), records), records, session.folder)
    # A flush that another session started may lack this one's secrets. It must then leave out the log's own text.
    knows_secrets = is_own or all(record.secrets in (0, gate.secrets.digest) for record in records)
    hooks = []
    flaws = []
    if session.agent == "claude":
        claude_home = config_folder(os.environ)
        plugins = enabled_plugins(claude_home, session.folder)
        hooks = configured([*settings_of(claude_home, session.folder), *plugin_hooks(plugins)])
        sources = [*sources_at(settings_paths(claude_home, session.folder)), *sources_of_plugins(plugins)]
        flaws = flaws_in(sources, session.folder or ".")
        gate.secrets.learn_given(given_to_cli(os.environ, session.folder))
    timeline = timeline_of(home, session, records, hooks_text_only=not knows_secrets)
    timeline.trust_stops(even_logged=session.pid is None)  # With no process to follow, no one would look again.
    if is_over:
        timeline.close()
    else:
        _hold_back_unsettled(timeline.runs)
    changed = leftovers.end_snapshots(home, session, timeline, gate)

    bills = Bills(timeline, session.progress.billed, session.progress.exported)
    log = next((record.event.log for record in reversed(records) if record.event.log), None)
    facts = SessionFacts(
        session.agent,
        session.id,
        hooks,
        log,
        session.folder,
        service=settings.get("service_name"),
        broken_guards=list(dict.fromkeys(flaw.guard for flaw in flaws)),
        carried=Carried(**session.progress.carried),
    )
    maker = SpanMaker(facts, timeline, bills, gate, dict(session.progress.launches))
    maker.comparisons.take(timeline.turns, timeline.subagents)
    # Turns that were exported before are made again, with no bill, as parents for their subagents' late spans. The
    # backlog drops each span that it has had.
    for turn in timeline.turns:
        maker.add_turn(turn)
    leftovers.name_calls(home, session, maker.traces)
    _note_what_is_withheld(home, session, timeline, gate)

    launches = dict(list(maker.launches.items())[-_MOST_LAUNCHES:])
    progress = Progress(
        session.progress.since, sorted(bills.billed), launches, bills.exported, session.progress.carried
    )
    is_running = timeline.is_running and not is_over
    is_quiet = is_over or not (is_running or bills.has_unbilled)
    if is_quiet:
        ends = [max(run.latest, run.ended or 0) for run in timeline.runs]
        progress = Progress(max([log_start(session, records) - 1, *ends]), [], launches)
        progress.carried = vars(maker.comparisons.to_carry)
    elif records:
        leftovers.spool_changes(home, records[-1], changed)
    resource = _resource(settings, records, gate)
    spans = [Outgoing(span, resource) for span in maker.spans]
    keeps_copies = config.keeps_copies(settings)
    if (keeps_copies or not settings.get("endpoint")) and (is_follower or not is_running):
        _show_running(home, session, maker, resource, keeps_copies)
    backlog.seal(session, spans, list(named) if is_quiet else [], progress, with_copies=keeps_copies)
    return is_running


def set_aside_culprit(home: str, backlog: Backlog, session: Session, error: Exception) -> bool:
    """Finds the first record with which the session can no longer be made into spans. Returns whether there is one."""
    named = backlog.records(session)
    records = list(named.values())

    def fails(count: int) -> bool:
        try:
            gate = gate_for(held_to_records(Policy(), records[:count]), records[:count])
            timeline = timeline_of(home, session, records[:count])
            timeline.close()
            maker = SpanMaker(SessionFacts(session.agent, session.id), timeline, Bills(timeline), gate, {})
            maker.comparisons.take(timeline.turns, timeline.subagents)
            for turn in timeline.turns:
                maker.add_turn(turn)
        except UNUSABLE:
            return True
        return False

    count = bisect.bisect_left(range(len(records) + 1), True, key=fails)
    if 0 < count <= len(records):
        backlog.set_aside(list(named)[count - 1], error)
    return 0 < count <= len(records)


def _note_what_is_withheld(home: str, session: Session, timeline: Timeline, gate: Gate) -> None:
    """An import reads the same log, but from a shell that may lack the agent's variables and secrets."""
    responses = [response.id for turn in timeline.turns for response in turn.responses.values()]
    first_response = None
    if responses and not session.progress.since:  # One is enough to know a fork by.
        first_response = responses[0]
    withheld.note(Path(home), gate.policy, session.id, first_response, gate.secrets.met)


def _show_running(home: str, session: Session, maker: SpanMaker, resource: dict[str, Any], is_copy: bool) -> None:
    maker.show_running(time.time_ns())
    process = this_process()  # The follower's, which outlives the agent for long enough to finish the turn.
    spans = [replace(span.with_user_of(resource), process=[*process, span.process is None]) for span in maker.so_far]
    patience = copies.BRIEF_PATIENCE if is_copy else Database.patience  # The endpoint must not wait for the store.
    with suppress(StoreError):  # Delivery will say what is wrong with the store.
        SpanStore(Path(home), patience).show_running(session.id, spans, {span.span_id for span in maker.spans})


def _hold_back_unsettled(runs: list[Run]) -> None:
    """A run that has only just ended is left to the next flush, since its log may not be whole."""
    settled = time.time_ns() - SETTLING
    for run in runs:
        if run.is_over and settled < (run.ended or 0) < settled + 2 * SETTLING:  # Any later is a clock's mistake.
            run.hold_back()


def _resource(settings: dict[str, Any], records: Sequence[Record], gate: Gate) -> dict[str, Any]:
    """What the agent was given wins over `config.toml`."""
    given = dict(settings.get("resource_attributes", {}))
    given |= resource_attributes(records[-1].resource if records else None)
    return {gate.label(name) or "": gate.attribute(name, value) for name, value in given.items()}
