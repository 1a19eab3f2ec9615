"""One session's part of a flush: from its records and its log to spans in the backlog."""

from __future__ import annotations

import bisect
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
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
from .sources import latest_log, log_start, timeline_of

_MOST_LAUNCHES = 256  # For so many pieces of background work, a session remembers the turn that began them.


@dataclass(frozen=True, kw_only=True)
class _Reading:
    """A session as one flush has found it. `records` are by name, and in order of time."""

    records: dict[str, Record]
    gate: Gate
    facts: SessionFacts
    timeline: Timeline
    is_over: bool


def seal_session(
    home: str, backlog: Backlog, session: Session, settings: dict[str, Any], *, is_own: bool, is_follower: bool
) -> bool:
    """Queues the session's spans that are finished. Returns whether a turn or a subagent is still running.

    `is_own` says that a hook of this session started the flush, and `is_follower` that it will stay and flush again.
    """
    reading = _read(home, backlog, session, settings, is_own=is_own)
    records = list(reading.records.values())
    timeline = reading.timeline
    gate = reading.gate

    # Make the spans.
    changed_calls = leftovers.end_snapshots(home, session, timeline, gate)
    bills = Bills(timeline, session.progress.billed, session.progress.exported)
    maker = SpanMaker(reading.facts, timeline, bills, gate, launches=dict(session.progress.launches))
    _make_spans(maker, timeline)
    leftovers.name_calls(home, session, maker.traces)
    _note_what_is_withheld(home, session, timeline, gate)

    # Decide what the next flush must read again.
    is_running = timeline.is_running and not reading.is_over
    is_quiet = reading.is_over or not (is_running or bills.has_unbilled)
    if is_quiet:
        used_up = list(reading.records)
        progress = _progress_at_quiet_point(session, records, timeline, maker)
    else:
        used_up = []
        progress = replace(
            session.progress, billed=sorted(bills.billed), launches=_latest_launches(maker), exported=bills.exported
        )
        if records:
            leftovers.spool_changes(home, records[-1], changed_calls)

    # Show what is running, and queue what is finished.
    resource = _resource(settings, records, gate)
    spans = [Outgoing(span, resource) for span in maker.spans]
    keeps_copies = config.keeps_copies(settings)
    uses_store = keeps_copies or not settings.get("endpoint")
    if uses_store and (is_follower or not is_running):
        _show_running(home, session, maker, resource, is_copy=keeps_copies)
    # This is one transaction, and the last step, so a flush that is killed before it is simply done again.
    backlog.seal(session, spans, used_up, progress, with_copies=keeps_copies)
    return is_running


def _read(home: str, backlog: Backlog, session: Session, settings: dict[str, Any], *, is_own: bool) -> _Reading:
    """Reads the session's records and its log. In the timeline, only the runs that are safe to seal are over."""
    # The agent works on while a flush reads, and on a busy machine the log may then be seconds ahead of the records.
    # Both are whole only up to `read_at`, so that stands for the present.
    read_at = time.time_ns()
    was_over = session.is_over  # Asked first: what a dead agent wrote is all there by now.
    backlog.take_in()
    records_by_name = backlog.records(session)
    records = list(records_by_name.values())

    policy = held_to_records(Policy(**settings.get("policy", {})), records)
    gate = gate_for(policy, records, session.folder)
    # A flush that another session started may lack this one's secrets. It must then leave out the log's own text.
    # This is asked before the gate learns the settings' secrets, which are in no hook's digest.
    knows_secrets = is_own or all(record.secrets in (0, gate.secrets.digest) for record in records)
    if session.agent == "claude":
        gate.secrets.learn_given(given_to_cli(os.environ, session.folder))

    timeline = timeline_of(home, session, records, hooks_text_only=not knows_secrets)
    timeline.trust_stops(even_logged=session.pid is None)  # With no process to follow, no one would look again.
    is_over = was_over and not _has_been_resumed(backlog, session)
    if is_over:
        timeline.close()
    else:
        _hold_back_unsettled(timeline.runs, read_at)

    facts = _facts_of(session, records, settings, read_at)
    return _Reading(records=records_by_name, gate=gate, facts=facts, timeline=timeline, is_over=is_over)


def set_aside_culprit(home: str, backlog: Backlog, session: Session, error: Exception) -> bool:
    """Sets aside the first record with which the session can no longer be made into spans, if there is one."""
    records_by_name = backlog.records(session)
    records = list(records_by_name.values())

    def fails_with_first(count: int) -> bool:
        first = records[:count]
        try:
            gate = gate_for(held_to_records(Policy(), first), first)
            timeline = timeline_of(home, session, first)
            timeline.close()
            facts = SessionFacts(agent=session.agent, session=session.id)
            _make_spans(SpanMaker(facts, timeline, Bills(timeline), gate, launches={}), timeline)
        except UNUSABLE:
            return True
        return False

    count = bisect.bisect_left(range(len(records) + 1), True, key=fails_with_first)
    if count == 0 or count > len(records):  # It fails with no record, or not even with all, so none is to blame.
        return False
    backlog.set_aside(list(records_by_name)[count - 1], error)
    return True


def _has_been_resumed(backlog: Backlog, session: Session) -> bool:
    """Whether a session that was over has gone on since. What this flush has read may then be of a running turn."""
    backlog.take_in()
    latest = backlog.session(session.agent, session.id)
    return latest is not None and (latest.pid != session.pid or not latest.is_over)


def _facts_of(session: Session, records: Sequence[Record], settings: dict[str, Any], read_at: int) -> SessionFacts:
    """What the session runs in. For Claude Code, that takes in the other hooks in its settings, and their flaws."""
    facts = SessionFacts(
        agent=session.agent,
        session=session.id,
        log=latest_log(records),
        folder=session.folder,
        service=settings.get("service_name"),
        carried=Carried(**session.progress.carried),
        read_at=read_at,
    )
    if session.agent != "claude":
        return facts
    claude_home = config_folder(os.environ)
    plugins = enabled_plugins(claude_home, session.folder)
    hooks = configured([*settings_of(claude_home, session.folder), *plugin_hooks(plugins)])
    sources = [*sources_at(settings_paths(claude_home, session.folder)), *sources_of_plugins(plugins)]
    broken_guards = [flaw.guard for flaw in flaws_in(sources, session.folder or ".")]
    return replace(facts, hooks=hooks, broken_guards=list(dict.fromkeys(broken_guards)))


def _make_spans(maker: SpanMaker, timeline: Timeline) -> None:
    """Makes the spans of all the turns.

    Turns that were exported before are made again, with no bill, as parents for their subagents' late spans. The
    backlog drops each span that it has had.
    """
    maker.comparisons.take(timeline.turns, timeline.subagents)
    for turn in timeline.turns:
        maker.add_turn(turn)


def _progress_at_quiet_point(
    session: Session, records: Sequence[Record], timeline: Timeline, maker: SpanMaker
) -> Progress:
    """All the runs so far are done with, so the next flush reads the log from after the last of them."""
    before_first_entry = log_start(session, records) - 1
    since = max([before_first_entry, *(run.last_moment for run in timeline.runs)])
    return Progress(since=since, launches=_latest_launches(maker), carried=vars(maker.comparisons.to_carry))


def _latest_launches(maker: SpanMaker) -> dict[str, str]:
    return dict(list(maker.launches.items())[-_MOST_LAUNCHES:])


def _note_what_is_withheld(home: str, session: Session, timeline: Timeline, gate: Gate) -> None:
    """Notes how strict the gate was, for a later import, whose shell may lack the agent's variables and secrets."""
    responses = [response.id for turn in timeline.turns for response in turn.responses.values()]
    first_response = None
    if responses and not session.progress.since:  # One is enough to know a fork by.
        first_response = responses[0]
    withheld.note(Path(home), gate.policy, session.id, first_response, gate.secrets.met)


def _show_running(home: str, session: Session, maker: SpanMaker, resource: dict[str, Any], is_copy: bool) -> None:
    """Puts the spans that are not sealed yet in the local store, in place of those that an earlier flush showed."""
    maker.show_running(time.time_ns())
    process = this_process()  # The follower's, which outlives the agent for long enough to finish the turn.
    spans = []
    for span in maker.so_far:
        has_ended = span.process is None
        spans.append(replace(span.with_user_of(resource), process=[*process, has_ended]))
    sealed_ids = {span.span_id for span in maker.spans}

    patience = Database.patience
    if is_copy:
        patience = copies.BRIEF_PATIENCE  # The endpoint must not wait for the store.
    with suppress(StoreError):  # Delivery will say what is wrong with the store.
        SpanStore(Path(home), patience).show_running(session.id, spans, sealed_ids)


def _hold_back_unsettled(runs: list[Run], read_at: int) -> None:
    """A run that had only just ended, if at all, is left to the next flush. What we have of it may not be whole."""
    earliest = read_at - SETTLING
    latest = time.time_ns() + SETTLING  # Any later is a clock's mistake.
    for run in runs:
        if run.is_over and earliest < (run.ended or 0) < latest:
            run.hold_back()


def _resource(settings: dict[str, Any], records: Sequence[Record], gate: Gate) -> dict[str, Any]:
    """The spans' resource attributes, gated. What the agent was given wins over `config.toml`."""
    given = dict(settings.get("resource_attributes", {}))
    if records:
        given |= resource_attributes(records[-1].resource)
    return {gate.label(name) or "": gate.attribute(name, value) for name, value in given.items()}
