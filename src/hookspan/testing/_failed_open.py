"""Finds the guards that failed open in a test which did not expect it.

A test expects a failure if it looks for one: it reads the hook's `failed` or `failed_open`, or the call's
`failed_guards`. So a test that is about a broken guard needs no mark, and passes under `-W error`. To read the run's
`spans` is not enough, since tests do that for many other reasons.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from ._result import Run, Watched


@dataclass
class FailedOpen:
    """One failure of a guard. `shown_by` are the parts of the run's result in which a test could see it."""

    description: str
    shown_by: list[Watched]

    @property
    def is_expected(self) -> bool:
        return any(part.was_looked_at for part in self.shown_by)


def failed_open_in(run: Run) -> list[FailedOpen]:
    """The run's guards that failed open.

    Call it last before the test gets `run`, since it forgets what hookspan itself has looked at.
    """
    failures = [*_hooks_that_failed(run), *_guards_that_did_not_hold(run)]
    for part in (*run.calls, *run.hooks):
        part.was_looked_at = False
    return failures


def _hooks_that_failed(run: Run) -> Iterator[FailedOpen]:
    for hook in run.hooks:
        if not hook.failed_open:
            continue
        calls = [call for call in run.calls if call.id == hook.call_id]
        where = "".join(f" on a call of {call.name}" for call in calls)
        yield FailedOpen(f"The {hook.event} hook {hook.name} failed open{where}.", shown_by=[hook, *calls])


def _guards_that_did_not_hold(run: Run) -> Iterator[FailedOpen]:
    """The guards that answered well, but whose refusal or rewrite had no effect. Only the call shows that."""
    failed_hooks = {(hook.call_id, hook.name) for hook in run.hooks if hook.failed}
    for call in run.calls:
        for guard in call.failed_guards:
            if call.outcome != "denied" and (call.id, guard) not in failed_hooks:
                yield FailedOpen(f"The guard {guard} failed open on a call of {call.name}.", shown_by=[call])
