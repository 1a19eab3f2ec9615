"""What happened in a session: its log and its hook events, put together as turns with their subagents.

Each agent's own runs come from an `Assembly`. The work here is to deal entries and events out to those in order of
time, and then to hang each subagent under the call that launched it.
"""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from .. import tools
from ..agents.entries import CallStart, Entry, PromptEntry, without_text
from ..agents.hook_event import HookEvent
from ..turns.answers import finish_last_response
from . import prompts
from .assembly import Assembly
from .runs import UNKNOWN, Call, Run


class Timeline:
    """`entries` come with their subagent's id. With `hooks_text_only`, the log gives its facts and none of its text.

    `assembled` has, by agent, what earlier entries have made. The other arguments are those of `Assembly`.
    """

    def __init__(
        self,
        entries: Iterable[tuple[str | None, Entry]],
        events: Sequence[HookEvent] = (),
        stops_are_final: bool = False,
        is_continued: bool = False,
        hooks_text_only: bool = False,
        assembled: Mapping[str | None, Assembly] | None = None,
    ) -> None:
        logged: dict[str | None, list[Entry]] = defaultdict(list)
        hooked: dict[str | None, list[HookEvent]] = defaultdict(list)
        for agent_id, entry in entries:
            logged[agent_id].append(entry)
        for event in events:
            hooked[event.agent_id].append(event)
        session_ends = [event for event in hooked[None] if event.kind == "SessionEnd"]
        self._assemblies: dict[str | None, Assembly] = dict(assembled or {})
        for agent_id in dict.fromkeys([None, *hooked, *logged]):
            assembly = self._assemblies.setdefault(agent_id, Assembly(agent_id, stops_are_final, is_continued))
            own = sorted(hooked[agent_id] + (session_ends if agent_id else []), key=lambda event: event.at)
            feed(assembly, logged[agent_id], own, hooks_text_only)
        self.turns = [turn for turn in self._assemblies[None].runs if not _is_nothing(turn)]
        self.subagents = [run for id_, each in self._assemblies.items() if id_ for run in each.runs]
        self.subagents.sort(key=lambda run: run.started)
        providers = {event.provider for event in events if event.provider}
        self.provider = providers.pop() if len(providers) == 1 else None
        self.server = next((event.server for event in events if event.server), None)
        self.exits = self._assemblies[None].exits
        self._name_turns()
        self._place_subagents()

    @property
    def runs(self) -> list[Run]:
        return self.turns + self.subagents

    @property
    def is_running(self) -> bool:
        """A workflow runs on between its subagents, until the turn that its end wakes."""
        woken = {prompt.task_id for run in self.runs for prompt in run.prompts}
        workflows = {call.launched for run in self.runs for call in run.calls if call.logged and call.logged.workflow}
        return not all(run.is_over for run in self.runs) or bool(workflows - woken)

    @property
    def state(self) -> str:
        running = [run for run in self.runs if run.ended is None]
        calls = [call for run in running for call in run.open_calls]
        is_asking = any(call.asked and not call.answered for call in calls)
        if is_asking or any(self._assemblies[run.agent_id].is_waiting for run in running):
            return "waiting"
        if calls:
            return "tool"
        return "thinking" if running else "idle"

    def trust_stops(self, even_logged: bool) -> None:
        """Takes a Stop for the end, where no word will come from the log. A subagent's log never has one."""
        for run in self.runs:
            if run.ended is None:
                continue
            is_stopped_subagent = run.agent_id is not None and not run.has_broken_off
            if even_logged or is_stopped_subagent or not run.is_logged:
                run.conclude()

    def close(self) -> None:
        """The agent is gone, and did not say when."""
        for run in self.runs:
            run.conclude()
        self._add_closing_turn()

    def drop(self, turn: Run) -> None:
        """Leaves out a turn with all that it launched. The agent's own totals then no longer fit."""
        self.distrust_totals_of(turn)
        dropped = set(turn.with_subagents())
        self.turns.remove(turn)
        self.subagents = [run for run in self.subagents if run not in dropped]

    def distrust_totals_of(self, turn: Run) -> None:
        """Keeps the totals of the turn's process out of the bill, because the turn's share of them is not known."""
        for exit_ in self.exits:
            if exit_.covers(turn.started):
                exit_.totals = replace(exit_.totals, increment=None)

    def distrust_all_totals(self) -> None:
        for exit_ in self.exits:
            exit_.totals = replace(exit_.totals, increment=None)

    def adopt_orphans(self) -> None:
        """Gives a turn to each subagent that has none, such as those with which old CLIs warmed the cache."""
        placed = {run for parent in self.runs for run in parent.subagents}
        for subagent in self.subagents:
            subagent.conclude()
            if subagent not in placed:
                ended = max(subagent.latest, subagent.ended or 0)
                self.turns.append(
                    Run(subagent.started, id=f"turn:{subagent.id}", ended=ended, is_over=True, subagents=[subagent])
                )
        self.turns.sort(key=lambda turn: turn.started)

    def _add_closing_turn(self) -> None:
        """For what subagents spent after the session's last turn had ended."""
        last_end = max((turn.ended or 0 for turn in self.turns), default=0)
        at = max((response.ended for run in self.subagents for response in run.responses.values()), default=0)
        if at > last_end:
            self.turns.append(Run(at, id=f"turn@{at}", ended=at, is_over=True))

    def _name_turns(self) -> None:
        """A turn's id decides its trace's, so it must come out the same in each flush."""
        taken: set[str] = set()
        for turn in self.turns:
            key = turn.prompt_id or turn.stamp
            turn.id = f"turn:{key}"
            if not key or turn.origin != "user" or turn.id in taken:
                turn.id = f"turn@{turn.prompts[0].at if turn.prompts else turn.started}"
            if turn.id in taken:  # Only a log with made-up times has two prompts in one millisecond.
                turn.id += f"#{len(taken)}"
            taken.add(turn.id)

    def _place_subagents(self) -> None:
        calls = [call for run in self.runs for call in run.calls] if self.subagents else []
        woken = {prompt.task_id: prompt.at for run in self.runs for prompt in run.prompts}
        launchers: dict[str | None, Call | None] = {}  # Of each subagent's latest run.
        for subagent in self.subagents:
            own_call = self._launcher(subagent, calls)
            # One that its own background work wakes has no new call, and stays under the one that launched it.
            subagent.call = call = own_call or launchers.get(subagent.agent_id)
            launchers[subagent.agent_id] = call
            parent = call.run if call else self._running_at(subagent.parent_agent_id, subagent.started)
            subagent.id = f"{subagent.agent_id}@{subagent.started}"
            if parent:  # It has none, and so no spans, if it began before the hooks were installed.
                earlier_runs = sum(run.agent_id == subagent.agent_id for run in parent.subagents)
                subagent.id = f"{parent.id}/{subagent.agent_id}#{earlier_runs}"
                parent.subagents.append(subagent)
            if call and subagent.workflow:
                if woken.get(call.launched, 0) > subagent.started:
                    subagent.conclude()
            elif own_call:
                calls.remove(own_call)
                _hand_back(subagent, own_call)
            if woken.get(subagent.agent_id, 0) > subagent.started:
                subagent.conclude()

    def _launcher(self, subagent: Run, calls: list[Call]) -> Call | None:
        # The latest first: a subagent that is continued has been launched more than once.
        earlier = [call for call in reversed(calls) if call.run is not subagent and call.started <= subagent.started]
        for call in earlier:
            if call.launched == subagent.agent_id or (call.id and call.id == subagent.call_id):
                return call
            if subagent.workflow and call.logged and call.logged.workflow == subagent.workflow:
                return call
        # With no word on it, it is the call's during which it started, if there can be only one.
        during = [call for call in earlier if tools.is_subagent(call.name) or call.name == tools.SKILL_TOOL]
        during = [call for call in during if not call.launched]
        during = [call for call in during if call.started <= subagent.started <= (call.ended or subagent.started)]
        return during[0] if len(during) == 1 else None

    def _running_at(self, agent_id: str | None, at: int) -> Run | None:
        runs = [run for run in self.runs if run.agent_id == agent_id and run.started <= at]
        return runs[-1] if runs else None


def feed(assembly: Assembly, entries: list[Entry], events: list[HookEvent], hooks_text_only: bool) -> None:
    """Gives one agent's entries and events to its assembly, in order of time."""
    logged_prompts = [entry for entry in entries if isinstance(entry, PromptEntry)]
    pairs = prompts.pair(logged_prompts, [event for event in events if event.kind == "UserPromptSubmit"])
    hook_of = {id(entry): event for entry, event in pairs}
    paired = {id(event) for _, event in pairs}
    unpaired = [(event.at, event) for event in events if id(event) not in paired]
    # The line that tells of a call's start is written at once, ahead of older ones, so only its time gives its place.
    starts = [(entry.at, entry) for entry in entries if isinstance(entry, CallStart)]
    others = _timed([entry for entry in entries if not isinstance(entry, CallStart)])
    timed: Iterable[tuple[int, Entry | HookEvent]] = heapq.merge(others, unpaired, starts, key=lambda each: each[0])
    for _, item in timed:
        if isinstance(item, HookEvent):
            assembly.take_event(item)
        elif isinstance(item, PromptEntry) and (hook := hook_of.get(id(item))):
            assembly.take_prompt(replace(item, text=hook.prompt or "", files=[]) if hooks_text_only else item, hook)
        else:
            assembly.take_entry(without_text(item) if hooks_text_only else item)


def _timed(entries: list[Entry]) -> Iterator[tuple[int, Entry]]:
    """The log's own order stands, even where its times run backwards."""
    at = 0
    for entry in entries:
        at = max(at, entry.at or 0)
        yield at, entry


def _is_nothing(turn: Run) -> bool:
    """Such as /model, or a prompt that was taken back: the log has it, and it led to no work."""
    if turn.responses or turn.calls or turn.compactions or not turn.prompts:
        return False
    return turn.prompts[0].is_command or (turn.failure is UNKNOWN and not turn.is_hooked)


def _hand_back(subagent: Run, call: Call) -> None:
    """A call that waited for its subagent tells how that ended and, for older CLIs, its last response's count.

    History keeps the counts of the responses' own lines, so that its totals can be held against other tools'.
    """
    result = call.result
    if result is None or result.at is None:
        return
    if result.failure and (subagent.ended is None or subagent.failure is UNKNOWN or subagent.has_broken_off):
        subagent.end(result.at, result.failure)
    handed_back = call.logged.last_response if call.logged else None
    last = subagent.last_response
    if handed_back is None:
        return
    if subagent.is_hooked and last:
        finish_last_response(last, handed_back)
    subagent.conclude()
