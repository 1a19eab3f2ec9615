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
    """`transcript` is the session's, if it is Claude Code's."""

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
        """For the next flush."""
        last_request = self._meters[None].previous
        return Carried(list(last_request) if last_request else None, self._counter.failures)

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
        steps: list[tuple[int, Run | Call]] = [(turn.started, turn) for turn in turns]
        asked_for: dict[RequestedCall, object] = {}
        for run in runs:
            steps += [(call.ended, call) for call in run.calls if call.ended]
            asked_for |= _inputs_in_log(run)

        for _, step in sorted(steps, key=lambda step: step[0]):
            if isinstance(step, Run):
                self._counter.turn_began()
            elif result := step.result:
                agent = step.run.id if step.run.agent_id else None
                input_ = asked_for.get(step)
                if input_ is None:
                    input_ = step.digest
                self.repeats[step] = self._counter.number_of(agent, step.name, input_, result)


def _inputs_in_log(run: Run) -> dict[RequestedCall, object]:
    """The input that a hook gave a call has passed the gate, which may have made different ones alike."""
    inputs: dict[RequestedCall, object] = {call: call.input for call in run.calls if call.digest is None}
    for response in run.responses.values():
        requests = {part.id: part.input for part in response.parts if isinstance(part, ToolRequest)}
        inputs |= {call: requests.get(call.id or "") for call in response.calls}
    return inputs
