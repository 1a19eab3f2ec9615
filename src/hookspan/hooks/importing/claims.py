"""Which responses in a session's log are its own. A fork's log begins with copies of its parent's.

A response is known by its id and its time, and the session that claims it first has it.
"""

from __future__ import annotations

import itertools
from collections import defaultdict

from ..._json import SECOND
from ...agents.history import PastSession
from ...store.imports import Imports
from ...turns.responses import Response
from ..timeline import Timeline
from ..timeline.runs import Run
from .generations import suffix_of

_SAME_MOMENT = 2 * SECOND  # A live way and the log may date the end of one response this far apart.


def keep_what_is_new(timeline: Timeline, session: PastSession, imports: Imports, since: int, generation: int) -> None:
    """Drops the turns before `since`, and all that another session or generation has claimed. Claims the rest."""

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
    commands = [name_of_turn(turn) for turn in timeline.turns if turn.subagents and not turn.responses]
    names = itertools.chain((name for turn in timeline.turns for name in names_in(turn)), commands)
    copied = imports.claim(f"{session.agent} {session.id}{suffix_of(generation)}", names)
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
