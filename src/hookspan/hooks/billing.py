"""Which turn each model response counts toward.

A turn has its own responses, and those of subagents that ended before it did and that no earlier turn has. That is how
the CLI bills a traced client too. A subagent in the background can outlive the last turn; what it spent then goes to a
closing turn with no prompt, so that the turns always add up to all that the model served.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import astuple

from ..events import Usage
from .runs import Response, Run
from .timeline import Timeline

Bills = dict[Run, list[Response]]


def key_of(run: Run, response: Response) -> str:
    return f"{run.id} {response.id}"


def bills(timeline: Timeline, turns: list[Run], billed: Collection[str], is_over: bool) -> tuple[Bills, list[str]]:
    """Bills for `turns`, which have just finished, and the keys of the responses in them."""
    made: Bills = {turn: list(turn.responses.values()) for turn in turns}
    keys = []
    for subagent in timeline.subagents:
        for response in subagent.responses.values():
            key = key_of(subagent, response)
            is_whole = response.is_final or subagent.is_final or response is not subagent.last_response
            if key in billed or not is_whole:
                continue
            turn = next((turn for turn in made if response.ended <= (turn.ended or 0)), None)
            if turn is None and is_over:
                turn = _closing_turn(timeline, made, response)
            if turn:
                made[turn].append(response)
                keys.append(key)
    return made, keys


def usage_of(responses: list[Response]) -> Usage | None:
    """A count that one of them lacks is not known for all."""
    rows = [astuple(usage) for response in responses if (usage := response.known_usage)]
    sums = [None if None in column else sum(column) for column in zip(*rows, strict=True)]
    return Usage(*sums) if sums else None


def cost_of(responses: list[Response]) -> float | None:
    costs = [response.cost for response in responses if response.cost is not None]
    return sum(costs) if costs else None


def _closing_turn(timeline: Timeline, made: Bills, response: Response) -> Run:
    if not made:
        at = response.ended
        timeline.turns.append(Run(at, id=f"turn@{at}", ended=at, is_final=True))
        made[timeline.turns[-1]] = []
    return next(reversed(made))
