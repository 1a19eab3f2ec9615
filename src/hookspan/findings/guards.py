"""Guards that failed, that cannot work, or that are slow."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from .. import _names as names
from ..events import BrokenGuard
from ..store.guards import is_denial, run_of
from ..store.spans import StoredSpan
from .finding import Finding
from .measures import elapsed_seconds, length_of

_SLOW = 10**9  # Nanoseconds. The store's index of notable spans has nothing quicker.


class Ending(NamedTuple):
    """How a call ended, which shows whether its guards held."""

    outcome: str | None = None
    failed_guards: Collection[str] = ()


def may_have_failed(span: StoredSpan) -> bool:
    """A denial is a failure too if the call ran all the same. A guard that a person interrupted did not fail."""
    if names.HOOK_CALLBACK not in span.attributes or span.attributes.get(names.ERROR_TYPE) == "interrupted":
        return False
    return span.failed or names.HOOK_FAILED_OPEN in span.attributes or is_denial(span.attributes)


def is_slow(span: StoredSpan) -> bool:
    """`can_use_tool` has no hook event, and its time counts as waiting for a person."""
    return names.HOOK_EVENT in span.attributes and length_of(span) >= _SLOW


def has_flaws(span: StoredSpan) -> bool:
    return names.BROKEN_GUARDS in span.attributes


def failures(spans: Iterable[StoredSpan], endings: Mapping[tuple[str, str | None], Ending]) -> Iterator[Finding]:
    """One finding for each guard that failed. `endings` are by the call's trace and span."""
    failed = defaultdict(list)
    failed_open = defaultdict(list)
    for span in filter(may_have_failed, spans):
        call = endings.get((span.trace_id, span.parent_id), Ending())
        run = run_of(span.attributes, failed=span.failed, call_outcome=call.outcome, blamed=call.failed_guards)
        if run and run.failed:
            failed[run.event, run.name].append(span)
        if run and run.failed_open:
            failed_open[run.event, run.name].append(span)

    for (event, name), runs in failed.items():
        open_runs = failed_open[event, name]
        example = (open_runs or runs)[-1]
        cause = example.attributes.get(names.ERROR_TYPE, "overruled")
        summary = f"The {event} guard {name} failed ({cause})"
        if open_runs:
            summary += " and stopped nothing"
        if 0 < len(open_runs) < len(runs):
            summary += f" in {len(open_runs):,} of those runs"
        yield Finding(
            kind="guard",
            count=len(runs),
            trace_id=example.trace_id,
            span_id=example.span_id,
            summary=summary,
            advice=_advice(cause, is_open=bool(open_runs)),
        )


def _advice(cause: str, *, is_open: bool) -> str:
    if cause == "ignored_answer":
        return "The agent ignored its answer. The hook's span says which field to change."
    if cause == "overruled":
        return "It refused a call that ran all the same. Refuse in a PreToolUse hook, before anything can allow it."
    if cause == "timeout":
        return "Make it answer sooner, or give it a longer timeout."
    if is_open:
        return "Fix the error on its span. A callback that must not let calls through can use `hookspan.fail_closed`."
    return "Fix the error on its span."


def flaws(spans: Iterable[StoredSpan]) -> Iterator[Finding]:
    """One finding for each setting that cannot work, with the number of turns that had it."""
    turns = defaultdict(list)
    for turn in filter(has_flaws, spans):
        for text in turn.attributes[names.BROKEN_GUARDS]:
            turns[text].append(turn)

    for text, had_it in turns.items():
        guard = BrokenGuard.from_text(text)
        yield Finding(
            kind="guard",
            count=len(had_it),
            trace_id=had_it[-1].trace_id,
            span_id=had_it[-1].span_id,
            summary=f"The {guard.event} guard {guard.name} cannot work ({guard.flaw})",
            advice="Run `hookspan doctor` in the project's folder for the fix.",
        )


def slow_guards(spans: Iterable[StoredSpan]) -> Iterator[Finding]:
    """One finding for each hook, which counts only its slow runs."""
    slow = defaultdict(list)
    for span in filter(is_slow, spans):
        slow[span.attributes[names.HOOK_EVENT], span.attributes.get(names.HOOK_CALLBACK)].append(span)

    for (event, name), runs in slow.items():
        slowest = max(runs, key=length_of)
        yield Finding(
            kind="guard",
            count=len(runs),
            seconds=elapsed_seconds(runs),
            trace_id=slowest.trace_id,
            span_id=slowest.span_id,
            summary=f"The {event} hook {name} was slow, and took up to {length_of(slowest) / 1e9:,.1f} s",
            advice="The agent waits for it. Run it for fewer calls, or move work that decides nothing out of it.",
        )
