"""What happened in a session: its log and its hook events, put together as turns with their subagents.

A `Timeline` deals entries and events out to each agent, gives each turn its id, and has the subagents placed.

    runs         is what comes out: a `Run` with its `Call`s
    assembly     holds one agent's runs while they are put together; read this first
    feeding      gives it the log's entries and the hook events, in order of time
    from_log     says what each kind of entry does to it
    from_hooks   says what each kind of event does to it
    prompts      pairs a prompt in the log with its hook
    calls        finds the tool call that an entry or an event is about
    exits        says which time the totals of each of the agent's processes cover
    subagents    hangs each subagent under the call that launched it
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from ...agents.entries import Entry
from ...agents.hook_event import HookEvent
from ...events import COMPACTION_FAILED
from .assembly import Assembly
from .feeding import feed
from .runs import UNKNOWN, Run, RunState
from .subagents import place_subagents


class Timeline:
    """A session's runs, as far as its log and its hooks have told.

    Args:
        entries: The log's entries, each with its subagent's id, or with None for the main agent.
        events: The hook events.
        stops_are_final: Whether a Stop hook ends a run for good, since no log will mark its ending.
        is_continued: Whether earlier runs of the session have been exported and forgotten.
        hooks_text_only: Whether the log gives only its ids, times and counts, and none of its text.
        assembled: By agent, what earlier entries have made.

    Attributes:
        turns: The main agent's runs, oldest first.
        subagents: The runs of all subagents, at any depth, oldest first.
        provider: Who served the model, if the hooks name exactly one.
        server: The API's host and port, if a hook names them.
        exits: The totals that the agent's processes wrote as they exited.
    """

    def __init__(
        self,
        entries: Iterable[tuple[str | None, Entry]],
        events: Sequence[HookEvent] = (),
        *,
        stops_are_final: bool = False,
        is_continued: bool = False,
        hooks_text_only: bool = False,
        assembled: Mapping[str | None, Assembly] | None = None,
    ) -> None:
        logged: dict[str | None, list[Entry]] = defaultdict(list)
        for agent_id, entry in entries:
            logged[agent_id].append(entry)

        self._assemblies: dict[str | None, Assembly] = dict(assembled or {})
        for agent_id, own_events in _events_by_agent(events, logged).items():
            if agent_id not in self._assemblies:
                assembly = Assembly(agent_id, stops_are_final=stops_are_final, is_continued=is_continued)
                self._assemblies[agent_id] = assembly
            feed(self._assemblies[agent_id], logged[agent_id], own_events, hooks_text_only=hooks_text_only)

        main = self._assemblies[None]
        self.turns = [turn for turn in main.runs if not _led_to_no_work(turn)]
        self.subagents: list[Run] = []
        for agent_id, assembly in self._assemblies.items():
            if agent_id:
                self.subagents += assembly.runs
        self.subagents.sort(key=lambda run: run.started)
        self.provider = _only_provider(events)
        self.server = _first_server(events)
        self.exits = main.exits

        _name_turns(self.turns)  # First, since a subagent's id is made from its parent's.
        place_subagents(self.turns, self.subagents)

    @property
    def runs(self) -> list[Run]:
        return self.turns + self.subagents

    @property
    def is_running(self) -> bool:
        """Whether more is to come. A workflow runs on between its subagents, until the turn that its end wakes."""
        if not all(run.is_over for run in self.runs):
            return True
        workflows = set()
        ended_tasks: set[str | None] = set()
        for run in self.runs:
            workflows.update([call.launched for call in run.calls if call.logged and call.logged.workflow])
            ended_tasks.update(prompt.task_id for prompt in run.prompts)
        return not workflows.issubset(ended_tasks)

    @property
    def state(self) -> str:
        """What the agent is doing now, in the words of `hookspan sessions`."""
        running = [run for run in self.runs if run.is_running]
        if not running:
            return "idle"
        open_calls = [call for run in running for call in run.open_calls]
        asks_permission = any(call.asked and not call.answered for call in open_calls)
        if asks_permission or any(self._assemblies[run.agent_id].is_waiting for run in running):
            return "waiting"
        if open_calls:
            return "tool"
        return "thinking"

    def trust_stops(self, even_logged: bool) -> None:
        """Takes a Stop for the end, where no word will come from the log. A subagent's log never has one.

        `even_logged` does so for every run that has stopped.
        """
        for run in self.runs:
            if run.is_running:
                continue
            is_stopped_subagent = run.agent_id is not None and not run.has_broken_off
            if even_logged or is_stopped_subagent or not run.is_logged:
                run.conclude()

    def close(self) -> None:
        """Ends all that is still open, for an agent that is gone, and sees that all spending has a turn."""
        for run in self.runs:
            run.conclude()
        last_turn_end = max((turn.ended or 0 for turn in self.turns), default=0)
        last_response_end = max(self.ends_of_subagents_responses(), default=0)
        if last_response_end > last_turn_end:
            self.turns.append(Run.closing_turn(last_response_end))

    def ends_of_subagents_responses(self) -> list[int]:
        return [response.ended for run in self.subagents for response in run.responses.values()]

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
                exit_.distrust()

    def distrust_all_totals(self) -> None:
        for exit_ in self.exits:
            exit_.distrust()

    def adopt_orphans(self) -> None:
        """Ends every subagent, and gives a turn to each that has none. Old CLIs warmed the cache with such ones."""
        placed = {run for parent in self.runs for run in parent.subagents}
        for subagent in self.subagents:
            subagent.conclude()
            if subagent not in placed:
                turn = Run(
                    started=subagent.started,
                    id=f"turn:{subagent.id}",
                    ended=subagent.last_moment,
                    state=RunState.OVER,
                    subagents=[subagent],
                )
                self.turns.append(turn)
        self.turns.sort(key=lambda turn: turn.started)


def _events_by_agent(
    events: Sequence[HookEvent], logged_agents: Iterable[str | None]
) -> dict[str | None, list[HookEvent]]:
    """The events of each agent that either source names, in order of time. The main agent comes first."""
    by_agent: dict[str | None, list[HookEvent]] = {None: []}
    for event in events:
        by_agent.setdefault(event.agent_id, []).append(event)
    for agent_id in logged_agents:
        by_agent.setdefault(agent_id, [])

    session_ends = [event for event in by_agent[None] if event.kind == "SessionEnd"]
    for agent_id, own in by_agent.items():
        if agent_id:  # The session's end is the end of its subagents too.
            own.extend(session_ends)
        own.sort(key=lambda event: event.at)
    return by_agent


def _only_provider(events: Sequence[HookEvent]) -> str | None:
    providers = {event.provider for event in events if event.provider}
    if len(providers) == 1:
        return providers.pop()
    return None


def _first_server(events: Sequence[HookEvent]) -> str | None:
    for event in events:
        if event.server:
            return event.server
    return None


def _led_to_no_work(turn: Run) -> bool:
    """Whether all that the turn has is a command such as /model, or a prompt that was taken back."""
    if turn.responses or turn.calls or turn.compactions or not turn.prompts:
        return False
    if turn.failure and turn.failure.type == COMPACTION_FAILED:
        return False
    was_taken_back = turn.failure is UNKNOWN and not turn.is_hooked
    return turn.prompts[0].is_command or was_taken_back


def _name_turns(turns: list[Run]) -> None:
    """Gives each turn its id. That decides its trace's id, so it must come out the same in each flush."""
    taken: set[str] = set()
    for turn in turns:
        key = turn.prompt_id or turn.stamp
        if key and turn.origin == "user" and f"turn:{key}" not in taken:
            turn.id = f"turn:{key}"
        elif turn.prompts:
            turn.id = f"turn@{turn.prompts[0].at}"
        else:
            turn.id = f"turn@{turn.started}"
        if turn.id in taken:  # Only a log with made-up times has two prompts in one millisecond.
            turn.id += f"#{len(taken)}"
        taken.add(turn.id)
