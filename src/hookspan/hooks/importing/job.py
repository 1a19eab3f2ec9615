"""Imports one past session: the same timeline and spans as a flush makes, from a log alone.

Four things keep a turn from being counted twice, or lost:

- One that a client or the hooks have stored is known by its session and its time (`overlap`). It is left as it is,
  or completed in place if the log goes on beyond it (`completion`).
- A response that a fork has copied belongs to the session that claims it first (`claims`).
- One that an earlier import stored is made again only if it has changed, and then replaces itself (`updates`).
- If the logs have lost lines since then, what was stored stays (`generations`).

A turn that was forgotten goes through the same steps, so that the bill stays right, but none of its spans is kept. So
does every turn with `--bill-only`.
"""

from __future__ import annotations

import errno
import functools
import math
import os
import tempfile
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...agents import history
from ...agents.claude.settings import given_to_cli
from ...agents.entries import Entry
from ...agents.history import PastSession
from ...agents.log_files import is_compressed
from ...privacy import Gate, Policy
from ...privacy.policy import changed, policy_from_environment
from ...privacy.withheld import Notes
from ...store.bills import UNSETTLED
from ...store.database import StoreError
from ...store.imports import Changes, Imported, Imports
from ...store.live import live_session
from ...store.spans import SpanStore, StoredSpan
from ..delivery.backlog import Backlog, Outgoing
from ..delivery.sender import Sender
from ..gates import gate_for
from ..spans.billing import Bills
from ..spans.maker import SessionFacts, SpanMaker
from ..timeline import Timeline
from .claims import keep_what_is_new
from .generations import LossDetector, is_of, suffix_of
from .overlap import Overlap
from .shelf import Shelf
from .updates import InStore, Update

_FITS_IN_MEMORY = 16_000_000  # Bytes of log.
_COMPRESSION = 8  # About how many times smaller a compressed log is.


@dataclass
class Tally:
    """What an import of some sessions came to, for its report."""

    sessions: int = 0  # Those with any turn that is new, changed or completed.
    turns: int = 0
    problems: list[str] = field(default_factory=list)
    unsent: int = 0  # Sessions of which the backend rejected some spans.
    killed: int = 0  # Sessions that were left out because their worker was killed.


@dataclass(frozen=True)
class Job:
    """One run of `hookspan import`. It is handed to each worker.

    Attributes:
        home: hookspan's own folder.
        settings: Those of `config.toml`.
        since: Turns that began before this time are left out.
        sends: Whether spans also go to the endpoint in the settings.
        bill_only: Whether only the bill is stored, and no traces.
        made_at: Tells this job from an earlier one in the same process.
    """

    home: str
    settings: dict[str, Any]
    since: int = 0
    sends: bool = False
    bill_only: bool = False
    made_at: int = field(default_factory=time.time_ns, compare=False)

    def name_of(self, session: PastSession) -> str:
        """The name under which a session's progress is stored.

        What has been imported may not have been sent, so each endpoint has its own.
        """
        name = f"{session.agent} {session.id!a}"
        if self.sends:
            name += f" {zlib.crc32(self.settings['endpoint'].encode()):08x}"
        return name

    def stamps_of(self, session: PastSession) -> list[str]:
        """The stamps with which a session is done. This job leaves the first."""
        with_traces = f"{session.size} {session.changed}"
        if self.bill_only:
            return [f"{with_traces} bill only", with_traces]
        return [with_traces]

    def run(self, sessions: list[PastSession]) -> Tally:
        """Imports these sessions, in order.

        It raises if the store or the backend fails. Any other fault costs only its own session.
        """
        tally = Tally()
        imports = Imports(SpanStore(Path(self.home)))
        sender = None
        if self.sends:
            sender = Sender(self.home, self.settings, is_import=True)
        for session in sessions:
            try:
                with self._shelf_for(session) as shelf:
                    turns = _SessionImport(self, session, imports, sender, tally).run(shelf)
            except _UnreadableError as error:
                tally.problems.append(f"{session.main} was skipped: {error}.")
            except (StoreError, OSError):
                raise
            except Exception as error:  # Its message may quote the log.
                tally.problems.append(f"{session.main} was skipped: it could not be read ({type(error).__name__}).")
            else:
                tally.turns += turns
                tally.sessions += bool(turns)
        return tally

    @contextmanager
    def _shelf_for(self, session: PastSession) -> Iterator[Shelf]:
        """A shelf for the session. It has a file only if there is content to keep, and too much of it for memory."""
        if self.bill_only or _fits_in_memory(session):
            yield Shelf(None)
            return
        os.makedirs(self.home, mode=0o700, exist_ok=True)
        try:
            # Not in the usual folder for such files, which may be in memory. With no name, no kill leaves it behind.
            with tempfile.TemporaryFile(dir=self.home) as file:
                yield Shelf(file)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise OSError(f"{self.home} has no room for the import of {session.main}: {error.strerror}.") from error


class _UnreadableError(Exception):
    """One of a session's logs could not be opened or read. The next import tries it again."""


class _SessionImport:
    """The import of one session, which adds its problems to `tally`."""

    def __init__(self, job: Job, session: PastSession, imports: Imports, sender: Sender | None, tally: Tally) -> None:
        self._job = job
        self._session = session
        self._imports = imports
        self._sender = sender
        self._tally = tally
        self._report = tally.problems.append
        self._name = job.name_of(session)
        self._before = imports.of(self._name)
        self._folders: set[str] = set()
        self._since = job.since
        if self._before.stamp:  # A later `since` must not remove what an earlier import stored.
            self._since = min(job.since, self._before.since)

    def run(self, shelf: Shelf) -> int:
        """Imports the session. Returns how many turns are new, changed or completed."""
        session = self._session
        timeline, generation = self._read(shelf)
        gate = self._strictest_gate(timeline)  # Now, while a fork still has its parent's responses.
        keep_what_is_new(timeline, session, self._imports, self._since, generation)

        began = min((turn.started for turn in timeline.turns), default=0)
        agent_ids = {run.agent_id for run in timeline.subagents if run.agent_id}
        live = live_session(self._imports.store, session.id, began, agent_ids)
        overlap = Overlap(timeline, live)
        for turn in timeline.turns:
            turn.id += suffix_of(generation)

        imported = self._imported_in(generation)
        lacking_spans: set[str] = set()
        if not self._job.bill_only:
            lacking_spans = self._imports.lacking_spans(session.id)
        stored = InStore(
            live=live,
            imported=imported,
            billed=self._imports.billed(imported.values()),
            lacking_spans=lacking_spans,
            forgotten=self._imports.forgotten(session.id, [turn.started for turn in timeline.turns]),
        )
        bills = Bills(timeline, is_history=True)
        maker = SpanMaker(self._facts(), timeline, bills, gate, launches={})
        update = Update(maker, bills, overlap, stored, self._job.bill_only)

        stamp = self._job.stamps_of(session)[0]
        if live.watched_since < math.inf:  # A live way that is at work may be killed, with no further line in the log.
            stamp = UNSETTLED
        return self._store(timeline, shelf, update, stamp, self._resource(gate))

    def _read(self, shelf: Shelf) -> tuple[Timeline, int]:
        """The timeline, and the generation of the logs."""
        session = self._session
        before = self._imports.seen(session.agent, session.id)
        detector = LossDetector(before)
        timeline = _timeline_of(detector.over(self._entries()), session, shelf)
        timeline.provider = session.provider
        if not timeline.runs:
            self._report(f"{session.main} was skipped: it has no turn in which the agent did anything.")

        seen = detector.seen(session.size, self._before.size)
        self._imports.note_seen(session.agent, session.id, seen)
        if seen.generation > before.generation:
            self._report(
                f"{session.main} or a log of its subagents has lost lines since it was imported. "
                "What was imported stays as it is, and only what is new is added."
            )
        if seen.generation:
            timeline.distrust_all_totals()  # They may count what the logs have lost, which is in the bill already.
        return timeline, seen.generation

    def _entries(self) -> Iterator[tuple[str | None, Entry]]:
        try:
            yield from history.read(self._session, self._folders, self._report)
        except OSError as error:
            raise _UnreadableError(f"{error.filename or 'it'} could not be read ({error.strerror})") from error

    def _imported_in(self, generation: int) -> dict[str, list[str]]:
        """The turns of earlier generations are left out, so that nothing replaces or removes them."""
        return {name: known for name, known in self._before.turns.items() if is_of(generation, name)}

    def _store(self, timeline: Timeline, shelf: Shelf, update: Update, stamp: str, resource: dict[str, Any]) -> int:
        """Makes, sends and stores the spans, a stretch of turns at a time. Returns how many turns changed.

        Each stretch is sent before it is stored, and only the last marks the session as done. So an import that is
        killed is taken up again.
        """
        turns = 0
        rejection = None
        gone = update.vanished(timeline.turns)
        stretches = list(shelf.stretches(timeline.turns))
        for stretch in stretches:
            changes = update.changes_by(stretch, shelf)
            changes.gone += gone  # These go with the first stretch.
            gone = []
            _add_resource(changes, resource)
            rejection = self._send(update.to_send, resource) or rejection
            changes.spans = [span.with_user_of(resource) for span in changes.spans]
            if stretch is stretches[-1]:
                changes.progress = Imported(stamp, self._since, update.imported)
            if changes.progress and rejection:  # The next import is to make and send these turns again.
                changes.progress = Imported(UNSETTLED, self._since, self._before.turns)
            self._imports.save(self._name, changes)
            turns += changes.turns
        if rejection:
            self._report(f"{self._session.main} is not marked as sent. {rejection}.")
            self._tally.unsent += 1
        return turns

    def _facts(self) -> SessionFacts:
        return SessionFacts(
            agent=self._session.agent,
            session=self._session.id,
            log=str(self._session.main),
            folder=self._session.folder,
            service=self._job.settings.get("service_name"),
        )

    def _strictest_gate(self, timeline: Timeline) -> Gate:
        """A gate with the import's policy, less what a live way in withheld from this session or its parent."""
        job = self._job
        own = policy_from_environment(**job.settings.get("policy", {}))
        if job.bill_only:
            own = changed(own, content=False)
        response_ids = [response.id for run in timeline.runs for response in run.responses.values()]
        notes = _notes_in(job.home, job.made_at)
        gate, is_exact = strictest_gate(own, notes, self._session, response_ids, self._folders)
        if not is_exact and not job.bill_only:
            self._report(
                f"{self._session.main} is imported without content: a traced client or the hooks hid parts of it in a "
                "way that this import cannot repeat, with a mask, or with a redact pattern or a secret that is not "
                "set here."
            )
        return gate

    def _resource(self, gate: Gate) -> dict[str, Any]:
        given = self._job.settings.get("resource_attributes", {})
        return {gate.label(name) or "": gate.attribute(name, value) for name, value in given.items()}

    def _send(self, spans: list[StoredSpan], resource: dict[str, Any]) -> str | None:
        """Sends the spans, if the job does that. Returns the backend's word on any that it rejected."""
        if self._sender is None:
            return None
        sent = Backlog(self._job.home).sealed_among([span.span_id for span in spans])  # By the hooks.
        return self._sender.send_all([Outgoing(span, resource) for span in spans if span.span_id not in sent])


def _timeline_of(entries: Iterable[tuple[str | None, Entry]], session: PastSession, shelf: Shelf) -> Timeline:
    if _fits_in_memory(session):
        return Timeline(entries)
    return shelf.timeline_of(entries)


def _fits_in_memory(session: PastSession) -> bool:
    if is_compressed(session.main):
        return session.size * _COMPRESSION < _FITS_IN_MEMORY
    return session.size < _FITS_IN_MEMORY


def _add_resource(changes: Changes, resource: dict[str, Any]) -> None:
    for span in (*changes.spans, *changes.bill_only):
        if span.is_turn:
            span.resource.update(resource)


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
