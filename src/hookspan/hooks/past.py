"""Imports one past session: the same timeline and spans as a flush makes, from a log alone.

Three things keep a turn from being counted twice:

- One that a client or the hooks have stored is known by its session and its time (`overlap`). It is left as it is,
  or completed in place if the log goes on beyond it (`completion`).
- A response that a fork has copied is known by its id and time. The session that claims it first has it.
- One that an earlier import stored is made again only if it has changed, and then replaces itself.

A turn that was forgotten goes through the same steps, so that the bill stays right, but none of its spans is kept.
"""

from __future__ import annotations

import functools
import math
import os
import time
import zlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .._json import SECOND
from ..agents import history
from ..agents.claude.settings import given_to_cli
from ..agents.history import PastSession
from ..privacy import Gate, Policy
from ..privacy.policy import policy_from_environment
from ..privacy.withheld import Notes
from ..store.bills import UNSETTLED
from ..store.imports import Changes, Imported, Imports
from ..store.live import LiveSession, LiveTurn, live_session
from ..store.spans import SpanStore, StoredSpan, parts_of
from ..turns.responses import Response
from .backlog import UNUSABLE, Backlog, Outgoing
from .billing import Bills
from .completion import complete
from .deliver import Sender
from .gates import gate_for
from .overlap import Overlap
from .runs import Run
from .spans import SessionFacts, SpanMaker
from .timeline import Timeline

_SAME_MOMENT = 2 * SECOND  # A live way and the log may date the end of one response this far apart.


@dataclass
class Outcome:
    sessions: int = 0
    turns: int = 0
    problems: list[str] = field(default_factory=list)
    unsent: int = 0  # Sessions of which the backend rejected some spans.


@dataclass(frozen=True)
class Job:
    """`settings` are those of `config.toml`. Spans also go to their endpoint if the job `sends`."""

    home: str
    settings: dict[str, Any]
    since: int = 0
    sends: bool = False
    made_at: int = field(default_factory=time.time_ns, compare=False)

    def name_of(self, session: PastSession) -> str:
        """What has been imported may not have been sent, so each endpoint has its own progress."""
        where = f" {zlib.crc32(self.settings['endpoint'].encode()):08x}" if self.sends else ""
        return f"{session.agent} {session.id!a}{where}"

    def run(self, sessions: list[PastSession]) -> Outcome:
        """Raises OSError if the backend does not take the spans."""
        outcome = Outcome()
        imports = Imports(SpanStore(Path(self.home)))
        sender = Sender(self.home, self.settings, is_import=True) if self.sends else None
        for session in sessions:
            try:
                turns = self._import(session, imports, sender, outcome)
            except (*UNUSABLE, FileNotFoundError, PermissionError) as error:
                outcome.problems.append(f"{session.main} was skipped: it could not be read ({type(error).__name__}).")
                continue
            outcome.turns += turns
            outcome.sessions += bool(turns)
        return outcome

    def _import(self, session: PastSession, imports: Imports, sender: Sender | None, outcome: Outcome) -> int:
        problems = outcome.problems
        before = imports.of(self.name_of(session))
        since = min(self.since, before.since) if before.stamp else self.since
        folders: set[str] = set()
        timeline = Timeline(history.read(session, folders, problems.append))
        timeline.provider = session.provider
        # Now, while a fork still has its parent's responses.
        gate = self._strictest_gate(session, timeline, folders, problems)
        _keep_what_is_new(timeline, session, imports, since)
        began = min((turn.started for turn in timeline.turns), default=0)
        agent_ids = {run.agent_id for run in timeline.subagents if run.agent_id}
        live = live_session(imports.store, session.id, began, agent_ids)
        overlap = Overlap(timeline, live)
        bills = Bills(timeline, is_history=True)
        service = self.settings.get("service_name")
        facts = SessionFacts(
            session.agent, session.id, (), str(session.main), session.folder, is_history=True, service=service
        )
        maker = SpanMaker(facts, timeline, bills, gate, {})
        # A live way that is still at work may be killed, with no further line in the log.
        now = Imported(stamp_of(session) if live.watched_since == math.inf else UNSETTLED, since)
        forgotten = imports.forgotten(session.id, [turn.started for turn in timeline.turns])
        update = _Update(maker, bills, live, before, imports.billed(before.turns.values()), forgotten)
        for turn in timeline.turns:
            if overlap.is_watched(turn):
                continue
            twin = overlap.twin_of(turn)
            if twin is None:
                now.turns[turn.id] = update.add(turn)
                continue
            if overlap.may_lack_spans(turn):
                update.complete(turn, twin, with_bill=overlap.needs_new_bill(turn))
            update.note_launches(turn, twin)
        changes = update.changes
        changes.gone = [known for name, known in before.turns.items() if now.turns.get(name, [])[1:] != known[1:]]
        resource = self._resource(gate)
        for span in (*changes.spans, *changes.bill_only):
            if span.is_turn:
                span.resource.update(resource)
        if sender and (rejection := self._send(sender, changes.spans, resource)):
            problems.append(f"{session.main} is not marked as sent. {rejection}.")
            outcome.unsent += 1
            now = Imported(UNSETTLED, since, before.turns)  # So the next import makes and sends these turns again.
        changes.spans = [span.with_user_of(resource) for span in changes.spans]
        imports.save(self.name_of(session), now, changes)
        return changes.turns

    def _strictest_gate(self, session: PastSession, timeline: Timeline, folders: set[str], problems: list[str]) -> Gate:
        """It has the import's policy, less what a traced client withheld from this session or its parent."""
        own = policy_from_environment(**self.settings.get("policy", {}))
        response_ids = [response.id for run in timeline.runs for response in run.responses.values()]
        gate, is_exact = strictest_gate(own, _notes_in(self.home, self.made_at), session, response_ids, folders)
        if not is_exact:
            problems.append(
                f"{session.main} is imported without content: a traced client or the hooks hid parts of it in a way "
                "that this import cannot repeat, with a mask, or with a redact pattern or a secret that is not "
                "set here."
            )
        return gate

    def _resource(self, gate: Gate) -> dict[str, Any]:
        given = self.settings.get("resource_attributes", {})
        return {gate.label(name) or "": gate.attribute(name, value) for name, value in given.items()}

    def _send(self, sender: Sender, spans: list[StoredSpan], resource: dict[str, Any]) -> str | None:
        sent = Backlog(self.home).sealed_among([span.span_id for span in spans])  # By the hooks.
        return sender.send_all([Outgoing(span, resource) for span in spans if span.span_id not in sent])


class _Update:
    """Gathers the `changes` that a session's turns make. `billed` has the span ids of those imported before.

    `forgotten` has the starts of the turns that were forgotten.
    """

    def __init__(
        self, maker: SpanMaker, bills: Bills, live: LiveSession, before: Imported, billed: set[str], forgotten: set[int]
    ) -> None:
        self._forgotten = forgotten
        self.changes = Changes()
        self._maker = maker
        self._bills = bills
        self._live = live
        self._before = before
        self._billed = billed

    def add(self, turn: Run) -> list[str]:
        """Takes a turn that only the log has, and returns what to remember of it."""
        digest = _digest(turn, self._bills)
        known = self._before.turns.get(turn.id, ["", "", ""])
        is_stored = known[0] == digest and known[2] in self._billed
        # A turn that background work has woken is in the trace of the turn that launched that work.
        is_linked = any(call.launched for call in turn.calls) or any(prompt.task_id for prompt in turn.prompts)
        if is_stored and not is_linked:
            return known
        spans = self._spans_of(turn)
        made = next([digest, span.trace_id, span.span_id] for span in spans if span.is_turn)
        if is_stored and made == known:
            return made
        self.changes.parts += [part._replace(imported_with=made[2]) for part in parts_of(spans)]
        if turn.started in self._forgotten:
            self.changes.bill_only += [span for span in spans if span.is_turn]
        else:
            self.changes.spans += spans
            self.changes.turns += 1
        return made

    def complete(self, turn: Run, twin: LiveTurn, with_bill: bool) -> None:
        completion = complete(twin, self._live.spans_in(twin.span.trace_id), self._spans_of(turn), with_bill)
        if completion.turn:
            self.changes.rebilled.append(completion.turn)
        if turn.started in self._forgotten:
            return
        self.changes.completing += completion.spans
        self.changes.needless += completion.needless
        self.changes.turns += completion.changes_anything

    def note_launches(self, turn: Run, twin: LiveTurn) -> None:
        """Puts the turns that this one's background work wakes into the live trace."""
        for run in turn.with_subagents():
            for call in run.calls:
                if call.launched and not twin.is_pruned:
                    self._maker.launches[call.launched] = f"00-{twin.span.trace_id}-{twin.span.span_id}-01"

    def _spans_of(self, turn: Run) -> list[StoredSpan]:
        self._maker.spans = []
        self._maker.add_turn(turn)
        return self._maker.spans


def strictest_gate(
    own: Policy, notes: Notes, session: PastSession, response_ids: Iterable[str | None], folders: set[str]
) -> tuple[Gate, bool]:
    """A past session's gate, which also withholds what a traced client did, and whether it can do that exactly."""
    gate = _gate_of(own, session, folders)
    policy, is_exact = notes.tightened(own, session.id, response_ids, gate.secrets.known_texts)
    if policy != own:
        gate = _gate_of(policy, session, folders)
    return gate, is_exact


def _gate_of(policy: Policy, session: PastSession, folders: set[str]) -> Gate:
    gate = gate_for(policy, [], session.folder)
    gate.paths.learn({"transcript_path": str(session.main)})
    for folder in sorted(folders):
        gate.paths.add(folder)
    if session.agent == "claude":
        gate.secrets.learn_given(given_to_cli(os.environ, session.folder))
    return gate


@functools.lru_cache(maxsize=1)
def _notes_in(home: str, job_made_at: int) -> Notes:
    """Each process reads them once for a job, and not for each of its sessions."""
    return Notes(Path(home))


def stamp_of(session: PastSession) -> str:
    return f"{session.size} {session.changed}"


def _keep_what_is_new(timeline: Timeline, session: PastSession, imports: Imports, since: int) -> None:
    def name_of(response: Response, run: Run) -> str:
        # Codex dates a fork's copies anew, and keeps their turn's id. Claude Code does the opposite.
        return f"{response.id} {run.prompt_id if session.agent == 'codex' and run.prompt_id else response.ended}"

    def names_in(turn: Run) -> list[str]:
        own = [name_of(response, run) for run in turn.with_subagents() for response in run.responses.values()]
        return own or [name_of_turn(turn)]

    def name_of_turn(turn: Run) -> str:
        """For a turn with no response. A fork's copy of a forking command is one, since subagents are not copied."""
        if turn.prompts:
            return f"turn {turn.prompts[0].at} "
        return f"turn {turn.started} {turn.id if turn.subagents else ''}"

    timeline.adopt_orphans()
    for turn in list(timeline.turns):
        turn.conclude()
        if turn.started < since:
            timeline.drop(turn)
    _drop_copies_of_forgotten(timeline, session, imports)
    names = [name for turn in timeline.turns for name in names_in(turn)]
    names += [name_of_turn(turn) for turn in timeline.turns if turn.subagents and not turn.responses]
    copied = imports.claim(f"{session.agent} {session.id}", names)
    for turn in list(timeline.turns):
        if copied.issuperset(names_in(turn)):
            timeline.drop(turn)
            continue
        for run in turn.with_subagents() if copied else ():
            run.responses = {id_: each for id_, each in run.responses.items() if name_of(each, run) not in copied}


def _drop_copies_of_forgotten(timeline: Timeline, session: PastSession, imports: Imports) -> None:
    """A fork has copies of its parent's turns. If those were traced live, no import may ever have claimed them."""
    ids: list[str | None] = [response.id for turn in timeline.turns for response in turn.responses.values()]
    ids += [turn.prompt_id for turn in timeline.turns]
    times = defaultdict(list)
    for id_, at in imports.forgotten_elsewhere(session.id, filter(None, ids)):
        times[id_].append(at)

    def is_copy(turn: Run) -> bool:
        if session.agent == "codex":
            return turn.prompt_id in times
        # The time tells a copy from another response with the same id, which some gateways give.
        responses = turn.responses.values()
        return any(abs(each.ended - at) < _SAME_MOMENT for each in responses for at in times.get(each.id or "", []))

    copies = [turn for turn in timeline.turns if is_copy(turn)]
    if not copies:
        return
    # Copies come first in a log, so an unanswered prompt before one is a copy too.
    unanswered = [turn for turn in timeline.turns if not turn.responses and turn.started < copies[-1].started]
    for turn in {*copies, *unanswered}:
        timeline.drop(turn)


def _digest(turn: Run, bills: Bills) -> str:
    sizes = [(run.ended, run.latest, len(run.responses), len(run.calls)) for run in turn.with_subagents()]
    return f"{zlib.crc32(ascii([sizes, bills.ending_of(turn).charges]).encode()):08x}"
