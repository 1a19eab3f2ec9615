"""Holds a session's responses and calls against those before them: cache misses, the sizes of results, and repeats."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...agents.claude.lookups import TranscriptHistory
from ...agents.claude.transcript import subagent_path
from ...events import CacheMiss, ToolRequest, Usage
from ...turns.context import ContextMeter, Sent
from ...turns.repeats import Failures, Repeats
from ...turns.responses import RequestedCall, Response
from ..timeline.runs import Call, Run
from .billing import Bills


@dataclass(frozen=True)
class Carried:
    """What a flush must know of the main agent's turns that are done with. It holds counts and digests, and no text."""

    last_request: list[Any] | None = None  # A `Sent`.
    failures: Failures = field(default_factory=list)


class Comparisons:
    """What is found by comparing a session's runs. `transcript` is the session's, if it is Claude Code's.

    Attributes:
        misses: For each response, the cache miss of its request, if it had one.
        result_tokens: How many tokens a call's result added to the next request.
        repeats: For each call, its number among the same calls with the same result, if it is a repeat.
    """

    def __init__(self, bills: Bills, transcript: Path | None, carried: Carried) -> None:
        self.misses: dict[Response, CacheMiss | None] = {}
        self.result_tokens: dict[RequestedCall, int] = {}
        self.repeats: dict[Call, int | None] = {}
        self._bills = bills
        self._transcript = transcript
        self._counter = Repeats(carried.failures)
        self._meters: dict[str | None, ContextMeter] = defaultdict(ContextMeter)
        # A transcript is asked instead, since it also has what happened while no hook was installed.
        if carried.last_request and transcript is None:
            self._meters[None].previous = Sent(*carried.last_request)

    def take(self, turns: list[Run], subagents: list[Run]) -> None:
        """Compares the session's next runs. What was found for earlier ones is dropped."""
        self.misses = {}
        self.result_tokens = {}
        self.repeats = {}
        runs = turns + sorted(subagents, key=lambda run: run.started)
        for run in runs:
            self._measure(run, self._meters[run.agent_id])
        self._count_repeats(turns, runs)

    @property
    def to_carry(self) -> Carried:
        """What the next flush needs, once the records and the log so far are forgotten."""
        last_request = self._meters[None].previous
        if last_request is None:
            return Carried(failures=self._counter.failures)
        return Carried(last_request=list(last_request), failures=self._counter.failures)

    def _measure(self, run: Run, meter: ContextMeter) -> None:
        def price(model: str, usage: Usage) -> float | None:
            return self._bills.charge_for(model, usage, run.started).cost_usd

        history = None
        if self._transcript and run.agent_id:
            history = TranscriptHistory(subagent_path(self._transcript, run.agent_id))
        elif self._transcript:
            history = TranscriptHistory(self._transcript)

        meter.compactions += [compaction.at for compaction in run.compactions]
        own_calls = set(run.calls)
        for response in run.responses.values():
            measures = meter.measure(response, price=price, history=history)
            self.misses[response] = measures.miss
            for call in response.answers:
                # A live way has sent the calls of an earlier turn by now, and all ways give the same trace.
                if call in own_calls and call.id in measures.result_tokens:
                    self.result_tokens[call] = measures.result_tokens[call.id]

    def _count_repeats(self, turns: list[Run], runs: list[Run]) -> None:
        """Plays the starts of turns and the ends of all agents' calls to the counter, in order of time."""
        steps: list[tuple[int, Run | Call]] = [(turn.started, turn) for turn in turns]
        asked_for: dict[RequestedCall, object] = {}
        for run in runs:
            steps += [(call.ended, call) for call in run.calls if call.ended]
            asked_for |= _inputs_in_log(run)

        for _, step in sorted(steps, key=lambda step: step[0]):
            if isinstance(step, Run):
                self._counter.turn_began()
            elif result := step.result:
                agent = None  # The main agent's count goes on across its turns.
                if step.run.agent_id:
                    agent = step.run.id
                input_ = asked_for.get(step)
                if input_ is None:
                    input_ = step.digest
                self.repeats[step] = self._counter.number_of(agent, step.name, input_, result)


def _inputs_in_log(run: Run) -> dict[RequestedCall, object]:
    """Each call's input as the model asked for it. A hook's has passed the gate, which may make two alike."""
    inputs: dict[RequestedCall, object] = {call: call.input for call in run.calls if call.digest is None}
    for response in run.responses.values():
        requests = {part.id: part.input for part in response.parts if isinstance(part, ToolRequest)}
        inputs |= {call: requests.get(call.id or "") for call in response.calls}
    return inputs
