"""Which responses in a session's log are its own. A fork's log begins with copies of its parent's.

A response is known by its id and its time, and the session that claims it first has it.
"""

from __future__ import annotations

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
    timeline.adopt_orphans()
    for turn in list(timeline.turns):
        turn.conclude()
        if turn.started < since:
            timeline.drop(turn)
    _drop_copies_of_forgotten(timeline, session, imports)

    names = [name for turn in timeline.turns for name in _names_in(turn, session.agent)]
    # A fork copies no subagents, so its copy of a turn in which only they answered goes by the turn's own name.
    names += [_name_of_turn(turn) for turn in timeline.turns if turn.subagents and not turn.responses]
    copied = imports.claim(f"{session.agent} {session.id}{suffix_of(generation)}", names)
    if copied:
        _drop_claimed(timeline, copied, session.agent)


def _drop_claimed(timeline: Timeline, copied: set[str], agent: str) -> None:
    """Drops the turns that are copies through and through, and the copied responses of the others."""
    for turn in list(timeline.turns):
        if copied.issuperset(_names_in(turn, agent)):
            timeline.drop(turn)
            continue
        for run in turn.with_subagents():
            responses = run.responses.items()
            run.responses = {key: each for key, each in responses if _name_of(each, run, agent) not in copied}


def _names_in(turn: Run, agent: str) -> list[str]:
    """The names under which a turn is claimed: those of its responses and its subagents', or else its own."""
    names = []
    for run in turn.with_subagents():
        names += [_name_of(response, run, agent) for response in run.responses.values()]
    return names or [_name_of_turn(turn)]


def _name_of(response: Response, run: Run, agent: str) -> str:
    # Codex dates a fork's copies anew, and keeps their turn's id. Claude Code does the opposite.
    if agent == "codex" and run.prompt_id:
        return f"{response.id} {run.prompt_id}"
    return f"{response.id} {response.ended}"


def _name_of_turn(turn: Run) -> str:
    """The name of a turn with no response. Names are stored, so even the trailing space must stay."""
    if turn.prompts:
        return f"turn {turn.prompts[0].at} "
    if turn.subagents:
        return f"turn {turn.started} {turn.id}"
    return f"turn {turn.started} "


def _drop_copies_of_forgotten(timeline: Timeline, session: PastSession, imports: Imports) -> None:
    """Drops a fork's copies of turns that were forgotten. If those were traced live, no import has claimed them."""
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
