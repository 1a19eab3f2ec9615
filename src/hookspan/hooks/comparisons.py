"""Holds a session's responses and calls against those before them: cache misses, the sizes of results, and repeats."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..agents.claude.lookups import TranscriptHistory
from ..agents.claude.transcript import subagent_path
from ..events import CacheMiss, ToolRequest, Usage
from ..turns.context import ContextMeter, Sent
from ..turns.repeats import Failures, Repeats
from ..turns.responses import RequestedCall, Response
from .billing import Bills
from .runs import Call, Run
from .timeline import Timeline


@dataclass(frozen=True)
class Carried:
    """What a flush must know of the main agent's turns that are done with. It holds counts and digests, and no text."""

    last_request: list[Any] | None = None  # A `Sent`.
    failures: Failures = field(default_factory=list)


class Comparisons:
    """`transcript` is the session's, if it is Claude Code's. `to_carry` is for the flush after this timeline."""

    def __init__(self, timeline: Timeline, bills: Bills, transcript: Path | None, carried: Carried) -> None:
        self.misses: dict[Response, CacheMiss | None] = {}
        self.result_tokens: dict[RequestedCall, int] = {}
        self.repeats: dict[Call, int | None] = {}
        self._bills = bills
        self._transcript = transcript

        meters: dict[str | None, ContextMeter] = defaultdict(ContextMeter)
        # A transcript is asked instead, since it also has what happened while no hook was installed.
        if carried.last_request and transcript is None:
            meters[None].previous = Sent(*carried.last_request)
        for run in timeline.runs:
            self._measure(run, meters[run.agent_id])

        repeats = Repeats(carried.failures)
        self._count_repeats(timeline, repeats)
        last_request = meters[None].previous
        self.to_carry = Carried(list(last_request) if last_request else None, repeats.failures)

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

    def _count_repeats(self, timeline: Timeline, repeats: Repeats) -> None:
        steps: list[tuple[int, Run | Call]] = [(turn.started, turn) for turn in timeline.turns]
        asked_for: dict[RequestedCall, object] = {}
        for run in timeline.runs:
            steps += [(call.ended, call) for call in run.calls if call.ended]
            asked_for |= _inputs_in_log(run)

        for _, step in sorted(steps, key=lambda step: step[0]):
            if isinstance(step, Run):
                repeats.turn_began()
            elif result := step.result:
                agent = step.run.id if step.run.agent_id else None
                input_ = asked_for.get(step)
                if input_ is None:
                    input_ = step.digest
                self.repeats[step] = repeats.number_of(agent, step.name, input_, result)


def _inputs_in_log(run: Run) -> dict[RequestedCall, object]:
    """The input that a hook gave a call has passed the gate, which may have made different ones alike."""
    inputs: dict[RequestedCall, object] = {call: call.input for call in run.calls if call.digest is None}
    for response in run.responses.values():
        requests = {part.id: part.input for part in response.parts if isinstance(part, ToolRequest)}
        inputs |= {call: requests.get(call.id or "") for call in response.calls}
    return inputs
