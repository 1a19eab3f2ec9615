"""Holds the guards' answers about a call against what became of that call."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from ..agents.claude.fates import Fate
from ..agents.claude.tidying import lacks_a_field
from ..agents.entries import HookRun
from ..events import ToolEnded
from ..turns import effects
from .calls import PastCall
from .guards import EVENT, NOT_ASKED

Kind = Literal["newly_denied", "newly_asked", "newly_allowed", "rewritten", "failed"]

_DENIES = ("deny", "block")
_ASKS = ("ask", "defer")


@dataclass(slots=True)
class Change:
    """One way in which the guards would change a past call.

    `run` is that of the guard which brings it about. A newly allowed call has none. A failure `is_open` if the call
    would go ahead.
    """

    kind: Kind
    call: PastCall
    run: HookRun | None = None
    is_open: bool = False


def changes_of(call: PastCall, runs: Sequence[HookRun]) -> Iterator[Change]:
    """What these runs of the guards would change about the call. As in the CLI, a denial wins over all else."""
    denial = _first_deciding(runs, _DENIES)
    would_run = False
    if denial:
        if _has_run(call, denial):
            yield Change("newly_denied", call, denial)
    else:
        question = _first_deciding(runs, _ASKS)
        rewrite = _rewrite_that_holds(call, runs, is_asked=question is not None)
        would_run = not any(_may_stop_the_call(run) for run in runs)
        if would_run:
            yield from _changes_to_a_running_call(call, question, rewrite)
    for run in runs:
        if run.failure:
            yield Change("failed", call, run, is_open=would_run)


def _first_deciding(runs: Sequence[HookRun], decisions: tuple[str, ...]) -> HookRun | None:
    for run in runs:
        if run.decision in decisions:
            return run
    return None


def _may_stop_the_call(run: HookRun) -> bool:
    """Whether the guard failed closed, or was not asked so that its answer is unknown."""
    was_not_asked = run.failure is not None and run.failure.type == NOT_ASKED
    return run.failed_closed or was_not_asked


def _changes_to_a_running_call(call: PastCall, question: HookRun | None, rewrite: HookRun | None) -> Iterator[Change]:
    """The changes to a call that no guard stops. A question wins over consent."""
    if question:
        if _has_run(call, question) or call.fate is Fate.DENIED_BY_HOOK:
            yield Change("newly_asked", call, question)
    elif call.fate in (Fate.DENIED_BY_HOOK, Fate.ASKED_IN_VAIN):
        yield Change("newly_allowed", call)
    if rewrite and rewrite.updated_input != call.input:
        yield Change("rewritten", call, rewrite)


def may_be_newly_allowed(call: PastCall, runs: Sequence[HookRun]) -> bool:
    """Whether an older CLI's log leaves it open that a hook denied a call which no guard now denies."""
    is_in_doubt = call.fate in (Fate.REFUSED_BY_SOMEONE, Fate.FAILED_OR_REFUSED)
    return is_in_doubt and not any(run.decision in _DENIES for run in runs)


def _has_run(call: PastCall, answer: HookRun) -> bool:
    """Whether the call ran in the past, and so is not one that the guard with this `answer` stopped then too."""
    if call.fate is Fate.FAILED_OR_REFUSED:  # If its error is this guard's reason, this guard refused it.
        return call.error != answer.reason
    return call.fate is Fate.RAN


def _rewrite_that_holds(call: PastCall, runs: Sequence[HookRun], *, is_asked: bool) -> HookRun | None:
    """The run whose rewritten input the call would get, if there is one.

    Of several, the CLI takes the last to arrive. We take that to be the last in the options. This also marks as failed
    each rewrite that comes to nothing, by the rules for a call that was traced.
    """
    rewriters = [run for run in runs if run.updated_input is not None]
    if not rewriters:
        return None
    kept = [run for run in rewriters if not (is_asked and run.decision == "allow")]
    holding = None
    ran: object = call.input
    if kept:
        holding = kept[-1]
        ran = holding.updated_input
    ending = ToolEnded(id=call.id, at=0, input_was_changed=holding is not None)

    if holding and lacks_a_field(call.tool, holding.updated_input):
        complaint = HookRun(0, EVENT, None, complains_of="input")
        effects.judge([holding, complaint], ending, requested=call.input, ran=None)
        return None
    effects.judge(runs, ending, requested=call.input, ran=ran)
    return holding
