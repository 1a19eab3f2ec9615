"""Takes the calls of past sessions to the guards, and their answers to the report."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from .. import tools
from ..agents.claude.matchers import Tools
from ..agents.history import PastSession
from ..hooks.importing.job import strictest_gate
from ..privacy import Policy
from ..privacy.policy import changed
from ..privacy.withheld import Notes
from ..store.imports import Imports
from ..store.spans import SpanStore
from .calls import PastCall, SessionCalls
from .changes import Change, changes_of, may_be_newly_allowed
from .guards import EVENT, Asker, Guard, Question, Runner
from .report import Report

_BATCH = 200  # Calls that go to the guards together, since to wait for each would take longer than most guards do.


class Backtest:
    """Puts past sessions' calls to the guards, and fills `report`.

    It leaves out calls before `since`, and those of other tools than `only_tools`, if that is given.
    """

    def __init__(
        self,
        runner: Runner,
        report: Report,
        *,
        home: Path,
        policy: Policy,
        since: int,
        only_tools: Sequence[str],
        warn: Callable[[str], object],
    ) -> None:
        self._guards = runner.guards
        self._report = report
        self._policy = policy
        self._since = since
        self._only_tools = {name for tool in only_tools for name in tools.aliases(tool)}
        self._warn = warn
        self._asker = Asker(runner, warn)
        self._notes = Notes(home)
        self._imports = Imports(SpanStore(home))
        self._seen: set[int] = set()
        self._tools: set[str] = set()
        self._guards_of = functools.cache(self._matching_guards)

    def run(self, sessions: Iterable[PastSession]) -> Iterator[int]:
        """Yields after each call and each session, with the bytes of log that are newly done."""
        # A call that several sessions have goes to the one that made it.
        for session in sorted(sessions, key=lambda session: (session.is_fork, session.began, session.size)):
            yield from self._replay(session)
            yield session.size
        self._warn_of_dead_matchers()

    def _replay(self, session: PastSession) -> Iterator[int]:
        source = SessionCalls(session, self._warn)
        calls = filter(self._is_due, source)
        calls_before = self._report.calls
        changes: list[Change] = []
        while batch := list(itertools.islice(calls, _BATCH)):
            answers = self._asker.answers(self._questions_about(batch))
            for call in batch:
                runs = []
                for guard in self._guards_of(call.tool):
                    run = next(answers)
                    self._report.timings[guard].add(run)
                    if run.caution:
                        self._warn(f"Check {guard.name}. {run.caution}")
                    runs.append(run)
                changes += changes_of(call, runs)
                call.payload = b""
                self._report.calls += 1
                self._report.in_doubt += may_be_newly_allowed(call, runs)
                yield 0
            next(answers, None)  # Lets it act on the last answer.
        self._report.sessions += self._report.calls > calls_before
        if changes:
            yield from self._add_to_report(changes, source)

    def _is_due(self, call: PastCall) -> bool:
        """Whether the call passes the filters, and was not already seen in another session."""
        self._tools.add(call.tool)
        if call.at < self._since:
            return False
        if self._only_tools and self._only_tools.isdisjoint(tools.aliases(call.tool)):
            return False
        identity = call.identity
        is_new = identity not in self._seen
        self._seen.add(identity)
        return is_new

    def _matching_guards(self, tool: str) -> list[Guard]:
        return [guard for guard in self._guards if Tools().fires(guard.matcher, tool)]

    def _questions_about(self, calls: list[PastCall]) -> list[Question]:
        return [
            Question(guard=guard, payload=call.payload, tool=call.tool, cwd=call.cwd, project=call.project)
            for call in calls
            for guard in self._guards_of(call.tool)
        ]

    def _add_to_report(self, changes: list[Change], source: SessionCalls) -> Iterator[int]:
        """Adds a session's changes to the report, through the strictest gate that applies to each.

        Only once a session is read are all its folders known, and all that was withheld from it.
        """
        session = source.session
        gate, _ = strictest_gate(self._policy, self._notes, session, source.response_ids, source.folders)
        forgotten_moments = self._imports.forgotten(session.id, [change.call.at for change in changes])
        copied = self._imports.forgotten_elsewhere(session.id, filter(None, source.response_ids))
        forgotten_responses = {response_id for response_id, _ in copied}
        closed_gate = gate
        if forgotten_moments or forgotten_responses:
            closed_gate, _ = strictest_gate(changed(gate.policy, content=False), self._notes, session, (), set())
        for change in changes:
            is_forgotten = change.call.at in forgotten_moments or change.call.response_id in forgotten_responses
            if is_forgotten:
                self._report.add(change, session.id, closed_gate)
            else:
                self._report.add(change, session.id, gate)
            yield 0

    def _warn_of_dead_matchers(self) -> None:
        known = Tools(names=sorted({*tools.CLAUDE_TOOLS, *self._tools}))
        for guard in self._guards:
            if why := known.why_dead(EVENT, guard.matcher):
                self._warn(f"The matcher {guard.matcher!r} of {guard.name} never fires: {why}")
