"""Which of a log's turns a live way in, that is a traced client or the hooks, has stored already.

Such a turn stays in the timeline, so that a background subagent's responses go to the turn that really billed them.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from itertools import accumulate

from ..._json import SECOND
from ...store.live import LiveSession, LiveTurn, is_cut_off
from ..timeline import Timeline
from ..timeline.runs import Run

_TIME_TO_TAKE_A_PROMPT = 10 * SECOND  # A CLI that is starting logs a prompt well after the app has sent it.


class Overlap:
    """Pairs the log's turns with their live twins.

    Making one also closes the timeline, and prepares it for a bill that leaves out what the live way has billed.
    """

    def __init__(self, timeline: Timeline, live: LiveSession) -> None:
        self._live = live
        self._twins = _pair(timeline.turns, live.turns)
        self._outlasting = _outlasting(self._twins, timeline.subagents)
        for turn, twin in self._twins.items():
            turn.ended = max(turn.ended or 0, twin.span.end)  # Its bill has subagents' responses up to the live end.
        logged = set(timeline.turns)
        if live.turns:
            _close_each_process(timeline)
        timeline.close()
        self._pair_closing_turns([turn for turn in timeline.turns if turn not in logged])
        for turn in timeline.turns:
            if self.is_watched(turn) or (turn in self._twins and not self.needs_new_bill(turn)):
                timeline.distrust_totals_of(turn)

    def twin_of(self, turn: Run) -> LiveTurn | None:
        """The stored turn that a live way made of this one, if it did."""
        return self._twins.get(turn)

    def is_watched(self, turn: Run) -> bool:
        """Whether a process that is still running is going to store it."""
        return (turn.ended or 0) >= self._live.watched_since

    def needs_new_bill(self, turn: Run) -> bool:
        """Whether the log knows more of the turn than its twin does, so that the import's bill replaces the twin's."""
        return turn in self._outlasting

    def may_lack_spans(self, turn: Run) -> bool:
        """Whether the turn, or a subagent of it, went on after its live twin had ended, and nobody watches it now."""
        twin = self._twins[turn]
        last_sign = max(run.latest for run in turn.with_subagents())
        if last_sign >= self._live.watched_since:
            return False
        has_later_subagent = bool(turn.subagents) and last_sign > twin.span.end
        return self.needs_new_bill(turn) or (has_later_subagent and not twin.is_pruned)

    def _pair_closing_turns(self, closing_turns: list[Run]) -> None:
        """A live turn that the log does not have, such as a command, has billed what subagents spent before it."""
        paired = set(self._twins.values())
        spare = [twin for twin in self._live.turns if twin not in paired and not twin.span.process]
        for turn in closing_turns:
            for twin in spare:
                if twin.span.end >= turn.started:
                    self._twins.setdefault(turn, twin)


def _pair(turns: list[Run], live: list[LiveTurn]) -> dict[Run, LiveTurn]:
    """First the turns that a live one saw at work, and then those of which it saw only the beginning, or less."""
    twins: dict[Run, LiveTurn] = {}
    latest_ends = list(accumulate((twin.span.end for twin in live), max))
    for turn in turns:
        moments = _moments_in(turn)
        # Each live turn before this one had ended by then.
        for twin in live[bisect_left(latest_ends, min(moments)) :]:
            if twin.span.start > max(moments):
                break
            if any(twin.span.start <= moment <= twin.span.end for moment in moments):
                twins[turn] = twin
                break
    paired = set(twins.values())
    for twin in live:
        if twin in paired:
            continue
        for turn in turns:
            if turn not in twins and _began(twin, turn, turns):
                twins[turn] = twin
                break
    return twins


def _moments_in(turn: Run) -> list[int]:
    """A live turn that was running at one of these saw this turn at work."""
    moments = [(turn.started + (turn.ended or 0)) // 2]
    if first := turn.first_response:
        moments.append(first.ended)
    return moments


def _began(twin: LiveTurn, turn: Run, turns: list[Run]) -> bool:
    """Whether the live turn, which saw no turn of the log at work, is the beginning of this one."""
    span = twin.span
    if (turn.ended or 0) <= span.start:
        return False
    if not twin.may_be_partial:
        return turn.started < span.end and not turn.responses
    # A prompt that was still queued when the app died is taken once the turn before it has ended.
    earlier_ends = [each.ended or 0 for each in turns if each.started <= span.end and each is not turn]
    return turn.started <= max([span.end, *earlier_ends]) + _TIME_TO_TAKE_A_PROMPT


def _outlasting(twins: dict[Run, LiveTurn], subagents: list[Run]) -> set[Run]:
    """The turns whose bills are to replace their twins'.

    A client that is being closed puts all that the CLI still does into one turn. That bill covers several of the log's
    turns, and none of them may replace it alone.
    """
    turns_covered = Counter(twins.values())
    outlasting = set()
    for turn, twin in twins.items():
        has_shared_bill = turns_covered[twin] > 1 and not twin.span.process
        if _outlasts(turn, twin, subagents) and not has_shared_bill:
            outlasting.add(turn)
    return outlasting


def _outlasts(turn: Run, twin: LiveTurn, subagents: list[Run]) -> bool:
    """Whether the log knows more of the turn, or of what the session's `subagents` spent in it, than its twin does."""
    span = twin.span
    if span.process:
        return True
    if not twin.may_be_partial:
        return False
    if twin.was_completed and (turn.ended or 0) >= span.end:
        return True
    if twin.was_completed and not is_cut_off(span):  # After `--bill-only`, its span is still as it was cut off.
        return False
    if twin.is_pruned:
        return any(response.ended > span.end for response in turn.responses.values())
    if turn.failure is None or turn.last_moment > span.end:
        return True
    # A client that is being closed does not hear of the subagents that begin meanwhile.
    return _input_tokens_during(twin, [turn, *subagents]) > twin.input_tokens


def _input_tokens_during(twin: LiveTurn, runs: list[Run]) -> int:
    """Those of the responses that were completed while the live turn was running. Its bill must have all of them."""
    responses = [response for run in runs for response in run.responses.values() if response.is_final]
    during = [response for response in responses if twin.span.start <= response.ended <= twin.span.end]
    return sum(response.usage.input_tokens or 0 for response in during if response.usage)


def _close_each_process(timeline: Timeline) -> None:
    """Adds a closing turn to each process whose subagents spent something after its last turn.

    That is in no bill of the live process that resumed the session.
    """
    ends = timeline.ends_of_subagents_responses()
    for exit_ in timeline.exits:
        last_end = max((turn.ended or 0 for turn in timeline.turns if exit_.covers(turn.started)), default=0)
        at = max(filter(exit_.covers, ends), default=0)
        if at > last_end:
            timeline.turns.append(Run.closing_turn(at))
    timeline.turns.sort(key=lambda turn: turn.started)
