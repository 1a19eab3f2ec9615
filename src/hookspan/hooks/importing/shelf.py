"""Lets a session of any length be imported with only a few turns' content in memory.

A bill needs the whole session at once: the totals that the agent writes as it exits set the price of every response
before them. Spans need content, but only that of a few turns. So as the log is read, each finished run is cut down to
what the bill needs, and the rest waits in a file until the run's spans are made.
"""

from __future__ import annotations

import pickle
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import IO, Any

from ... import tools
from ...agents.entries import Entry, PromptEntry
from ...turns.responses import Response
from ..timeline import Timeline
from ..timeline.assembly import Assembly
from ..timeline.feeding import feed
from ..timeline.runs import Call, Run

_ENTRIES_AT_A_TIME = 500
_RESPONSES_AT_A_TIME = 250
_CONTENT = ("blocks", "parts", "server_calls", "calls", "answers", "told")  # Of a `Response`.
_REPEATED = ("model", "requested_model", "stop_reason", "shape")
_NO_ADVICE: list[Any] = []


@dataclass(slots=True)
class _Shelved:
    """What was taken from one run: the content of its `responses`, and all its calls but the `calls_left`."""

    responses: list[Response]
    calls_left: int
    calls_taken: int
    offset: int = 0
    in_memory: list[object] = field(default_factory=list)  # What the pickle refers to, and does not hold.


class Shelf:
    """Holds the content of a session's finished runs until their spans are made.

    `file` must be private to this process. With none, the content is thrown away, which is enough for a bill.
    """

    def __init__(self, file: IO[bytes] | None) -> None:
        self._file = file
        self._shelved: dict[Run, _Shelved] = {}
        self._calls_left: set[Call] = set()

    def timeline_of(self, entries: Iterable[tuple[str | None, Entry]]) -> Timeline:
        """The session's timeline, with all but its last few runs cut down."""
        assemblies: dict[str | None, Assembly] = {}
        unshelved: dict[str | None, Assembly] = {}  # Those that may still have a whole run.
        for batch in _batches(entries):
            for agent_id, assembly in list(unshelved.items()):
                is_at_work = agent_id is None or agent_id in batch
                self._put_runs_of(assembly, is_at_work)
                if not is_at_work:
                    del unshelved[agent_id]
            for agent_id, own in batch.items():
                if agent_id not in assemblies:
                    assemblies[agent_id] = Assembly(agent_id, stops_are_final=False, is_continued=False)
                unshelved[agent_id] = assemblies[agent_id]
                feed(assemblies[agent_id], own, events=[], hooks_text_only=False)
        return Timeline((), assembled=assemblies)

    def count_calls(self, run: Run) -> int:
        """How many calls the run has, with those that are on the shelf."""
        if shelved := self._shelved.get(run):
            return len(run.calls) + shelved.calls_taken
        return len(run.calls)

    def stretches(self, turns: list[Run]) -> Iterator[list[Run]]:
        """The turns, a few at a time. A stretch ends only where no subagent works on into the next turn."""
        stretch: list[Run] = []
        responses = busy_until = 0
        for turn in turns:
            if self._shelved and responses >= _RESPONSES_AT_A_TIME and turn.started >= busy_until:
                yield stretch
                stretch = []
                responses = 0
            stretch.append(turn)
            for run in turn.with_subagents():
                responses += len(run.responses)
                busy_until = max(busy_until, run.last_moment)
        yield stretch

    @contextmanager
    def lending(self, turns: list[Run]) -> Iterator[None]:
        """Makes these turns whole for a while. That can be done only once."""
        runs = [run for turn in turns for run in turn.with_subagents() if run in self._shelved]
        for run in runs:
            self._restore(run)
        yield
        for run in runs:
            run.calls = []
            for response in self._shelved.pop(run).responses:
                _empty(response, may_grow=False)

    def _put_runs_of(self, assembly: Assembly, is_at_work: bool) -> None:
        """Shelves an agent's runs, but for the last one of an agent that is still at work."""
        answered = [run for run in assembly.runs if run.responses]
        for run in answered:
            if run in self._shelved or (is_at_work and run is assembly.last):
                continue
            # The agent's next response, and how the run is taken to have ended, may depend on its last response.
            keeps_last = run is answered[-1] or run.failure is not None
            assembly.calls.forget(self._put(run, keeps_last, may_grow=run is assembly.last))

    def _put(self, run: Run, keeps_last: bool, may_grow: bool) -> list[Call]:
        """Moves a run's content to the file, and leaves what the bill needs. Returns the calls that were taken."""
        responses = list(run.responses.values())
        of_last = set()
        if keeps_last:
            last = responses.pop()
            of_last = {*last.calls, *last.answers}
        left = [call for call in run.calls if call in of_last or bears_on_the_bill(call)]
        self._calls_left.update(left)
        taken = [call for call in run.calls if call not in self._calls_left]
        shelved = self._shelved[run] = _Shelved(responses, calls_left=len(left), calls_taken=len(taken))

        if self._file:
            shelved.offset = self._file.tell()
            contents = [(each.requested_at, [getattr(each, name) for name in _CONTENT]) for each in responses]
            _Pickler(self._file, shelved.in_memory, self._calls_left).dump((run.calls, contents))
        run.calls = left
        for response in responses:
            _empty(response, may_grow)
        return taken

    def _restore(self, run: Run) -> None:
        """Gives a run its content back. What it has gained since it was shelved comes after what it had."""
        if self._file is None:
            return
        shelved = self._shelved[run]
        self._file.seek(shelved.offset)
        calls, contents = _Unpickler(self._file, shelved.in_memory).load()
        run.calls = calls + run.calls[shelved.calls_left :]
        for response, (requested_at, content) in zip(shelved.responses, contents, strict=True):
            response.requested_at = requested_at
            for name, items in zip(_CONTENT, content, strict=True):
                setattr(response, name, [*items, *getattr(response, name)])


def bears_on_the_bill(call: Call) -> bool:
    """Whether the call may launch work, load a skill or change how its run ends, or may still be heard of."""
    result = call.logged
    if result is None or result.outcome == "deferred":
        return True
    if call.launched or result.workflow or result.skill or tools.is_subagent(call.name):
        return True
    if call.name == tools.SKILL_TOOL:
        return True
    end = call.run.ended or call.run.latest
    return (call.ended or 0) > end or any(hook.stops_turn or hook.at > end for hook in call.hook_runs)


def _batches(entries: Iterable[tuple[str | None, Entry]]) -> Iterator[dict[str | None, list[Entry]]]:
    """Entries by agent. A batch ends only before a new prompt, since the lines of one turn may be out of order."""
    batch: dict[str | None, list[Entry]] = defaultdict(list)
    size = 0
    for agent_id, entry in entries:
        if size >= _ENTRIES_AT_A_TIME and isinstance(entry, PromptEntry) and not entry.joins:
            yield batch
            batch = defaultdict(list)
            size = 0
        batch[agent_id].append(entry)
        size += 1
    yield batch


def _empty(response: Response, may_grow: bool) -> None:
    """Takes a response's content out. A session may have 100,000 responses, so they then share what they can."""
    response.requested_at = None
    for name in _CONTENT:
        if may_grow:
            setattr(response, name, [])
        else:
            setattr(response, name, ())
    if not (may_grow or response.advice):
        response.advice = _NO_ADVICE
    for name in _REPEATED:
        if text := getattr(response, name):
            setattr(response, name, sys.intern(text))


class _Pickler(pickle.Pickler):
    """Runs, and the calls that stay with them, are only referred to, so that no copy of one comes back."""

    def __init__(self, file: IO[bytes], in_memory: list[object], calls_left: set[Call]) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._in_memory = in_memory
        self._calls_left = calls_left

    def persistent_id(self, obj: object) -> int | None:
        stays = type(obj) is Run or (type(obj) is Call and obj in self._calls_left)
        if not stays:
            return None
        if not self._in_memory or self._in_memory[-1] is not obj:
            self._in_memory.append(obj)
        return len(self._in_memory) - 1


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes], in_memory: list[object]) -> None:
        super().__init__(file)
        self._in_memory = in_memory

    def persistent_load(self, pid: Any) -> object:
        return self._in_memory[pid]
