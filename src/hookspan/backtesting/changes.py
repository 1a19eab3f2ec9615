"""Holds the guards' answers about a call against what became of that call."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from ..agents.claude.fates import Fate
from ..agents.claude.inputs import lacks_a_field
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
    """`run` is that of the guard which brings it about. A newly allowed call has none.

    A failure `is_open` if the call would go ahead.
    """

    kind: Kind
    call: PastCall
    run: HookRun | None = None
    is_open: bool = False


def changes_of(call: PastCall, runs: Sequence[HookRun]) -> Iterator[Change]:
    """As in the CLI, a denial wins over a question, and a question over consent."""
    denial = next((run for run in runs if run.decision in _DENIES), None)
    question = next((run for run in runs if run.decision in _ASKS), None)
    rewrite = None
    if denial is None:
        rewrite = _rewrite_that_holds(call, runs, is_asked=question is not None)
    failures = [run for run in runs if run.failure]
    is_stopped = denial is not None or any(run.failed_closed for run in runs)
    is_unknown = any(run.failure and run.failure.type == NOT_ASKED for run in runs)
    would_run = not (is_stopped or is_unknown)

    if denial and _has_run(call, denial):
        yield Change("newly_denied", call, denial)
    if would_run and question and (_has_run(call, question) or call.fate is Fate.DENIED_BY_HOOK):
        yield Change("newly_asked", call, question)
    if would_run and not question and call.fate in (Fate.DENIED_BY_HOOK, Fate.ASKED_IN_VAIN):
        yield Change("newly_allowed", call)
    if would_run and rewrite and rewrite.updated_input != call.input:
        yield Change("rewritten", call, rewrite)
    for run in failures:
        yield Change("failed", call, run, is_open=would_run)


def may_be_newly_allowed(call: PastCall, runs: Sequence[HookRun]) -> bool:
    """Whether an older CLI's log leaves it open that a hook denied a call which no guard now denies."""
    is_in_doubt = call.fate in (Fate.REFUSED_BY_SOMEONE, Fate.FAILED_OR_REFUSED)
    return is_in_doubt and not any(run.decision in _DENIES for run in runs)


def _has_run(call: PastCall, answer: HookRun) -> bool:
    if call.fate is Fate.FAILED_OR_REFUSED:  # If its error is this guard's reason, this guard refused it.
        return call.error != answer.reason
    return call.fate is Fate.RAN


def _rewrite_that_holds(call: PastCall, runs: Sequence[HookRun], *, is_asked: bool) -> HookRun | None:
    """Also marks as failed each rewrite that comes to nothing, by the rules for a call that was traced.

    Of several, the CLI takes the last to arrive. We take that to be the last in the options.
    """
    rewriters = [run for run in runs if run.updated_input is not None]
    if not rewriters:
        return None
    kept = [run for run in rewriters if not (is_asked and run.decision == "allow")]
    holding = kept[-1] if kept else None
    ending = ToolEnded(id=call.id, at=0, input_was_changed=holding is not None)

    if holding and lacks_a_field(call.tool, holding.updated_input):
        complaint = HookRun(0, EVENT, None, complains_of="input")
        effects.judge([holding, complaint], ending, requested=call.input, ran=None)
        return None
    effects.judge(runs, ending, requested=call.input, ran=holding.updated_input if holding else call.input)
    return holding
