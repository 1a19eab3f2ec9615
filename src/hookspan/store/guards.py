"""What the stored spans say about each guard."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from .. import _names as names
from ..events import BrokenGuard
from .spans import SpanStore

_APPROVER = "can_use_tool"
_BEFORE_A_CALL = ("PreToolUse", "PermissionRequest", _APPROVER)
_HOOKS = """
    SELECT hook.trace_id, hook."end" - hook.start, hook.failed, json_remove(hook.attributes, '$."input.value"'),
        json_extract(call.attributes, '$."hookspan.tool.outcome"'),
        json_extract(call.attributes, '$."hookspan.tool.failed_guards"')
    FROM spans AS hook LEFT JOIN spans AS call ON call.trace_id = hook.trace_id AND call.span_id = hook.parent_id
    WHERE (hook.name GLOB 'hook *' OR hook.name GLOB 'permission *') AND hook.start >= ? ORDER BY hook.start
"""
_LISTED_ON_TURNS = """
    SELECT value, count(*), trace_id, max(start) FROM spans, json_each(attributes, ?)
    WHERE is_turn AND start >= ? GROUP BY value
"""


@dataclass
class Guard:
    """The totals of one guard's runs for one event.

    `trace_id` is the latest trace in which it failed, or else denied, or else ran.
    """

    name: str
    event: str
    calls: int = 0
    denials: int = 0
    failures: int = 0
    failed_open: int = 0
    total_ms: float = 0
    longest_ms: float = 0
    trace_id: str = ""


class GuardRun(NamedTuple):
    """How one run of a guard went."""

    name: str
    event: str
    denied: bool
    failed: bool
    failed_open: bool


def is_denial(attributes: Mapping[str, Any]) -> bool:
    return attributes.get(names.HOOK_DECISION, attributes.get(names.PERMISSION_DECISION)) in ("deny", "block")


def run_of(
    attributes: Mapping[str, Any], *, failed: bool, call_outcome: str | None, blamed: Collection[str]
) -> GuardRun | None:
    """Reads a hook's or a permission's span. `blamed` are the failed guards that its call names."""
    name = attributes.get(names.HOOK_CALLBACK)
    if name is None:  # Such as a person who was asked for permission.
        return None
    event = attributes.get(names.HOOK_EVENT, _APPROVER)
    if event == _APPROVER:  # Its span also fails when it is cancelled, as by an interrupt.
        failed = failed and name in blamed
    denied = is_denial(attributes)
    ran_anyway = event in _BEFORE_A_CALL and call_outcome in ("ok", "error")
    is_cancelled_request = event == "PermissionRequest" and attributes.get(names.HOOK_OUTCOME) == "cancelled"
    was_overruled = ran_anyway and (failed or denied) and not is_cancelled_request
    failed_open = bool(attributes.get(names.HOOK_FAILED_OPEN)) or was_overruled
    return GuardRun(name=name, event=event, denied=denied, failed=failed or failed_open, failed_open=failed_open)


def guards_in(store: SpanStore, since: int) -> list[Guard]:
    """The totals of each guard that has run from `since` on. Those that failed come first."""
    found: dict[tuple[str, str], Guard] = {}
    worst: Counter[tuple[str, str]] = Counter()
    for trace_id, nanoseconds, failed, text, outcome, blamed in store.rows(_HOOKS, since):
        run = run_of(json.loads(text), failed=bool(failed), call_outcome=outcome, blamed=json.loads(blamed or "[]"))
        if run is None:
            continue
        key = run.name, run.event
        guard = found.setdefault(key, Guard(*key))
        guard.calls += 1
        guard.denials += run.denied and not run.failed_open
        guard.failures += run.failed
        guard.failed_open += run.failed_open
        guard.total_ms += nanoseconds / 1e6
        guard.longest_ms = max(guard.longest_ms, nanoseconds / 1e6)
        interest = 2 * run.failed + run.denied
        if interest >= worst[key]:
            worst[key] = interest
            guard.trace_id = trace_id
    return sorted(found.values(), key=lambda guard: (-guard.failures, guard.name, guard.event))


def dead_matchers_in(store: SpanStore, since: int) -> list[tuple[str, int, str]]:
    """The matchers that never fire, each with the number of turns that had it and the latest of their traces."""
    rows = store.rows(_LISTED_ON_TURNS, f'$."{names.DEAD_MATCHERS}"', since)
    return [(matcher, turns, trace_id) for matcher, turns, trace_id, _ in rows]


def broken_guards_in(store: SpanStore, since: int) -> list[tuple[BrokenGuard, int, str]]:
    """The guards that cannot work, each with the number of turns that had it and the latest of their traces."""
    rows = store.rows(_LISTED_ON_TURNS, f'$."{names.BROKEN_GUARDS}"', since)
    return [(BrokenGuard.from_text(text), turns, trace_id) for text, turns, trace_id, _ in rows]
