"""What the stored spans say about each guard."""

from __future__ import annotations

import json
from collections import Counter
from dataclasses import dataclass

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
    """`trace_id` is the latest in which it failed, or else denied, or else ran."""

    name: str
    event: str
    calls: int = 0
    denials: int = 0
    failures: int = 0
    failed_open: int = 0
    total_ms: float = 0
    longest_ms: float = 0
    trace_id: str = ""


def guards_in(store: SpanStore, since: int) -> list[Guard]:
    """Those that failed come first."""
    found: dict[tuple[str, str], Guard] = {}
    worst: Counter[tuple[str, str]] = Counter()
    for trace_id, nanoseconds, failed, text, outcome, blamed in store.rows(_HOOKS, since):
        attributes = json.loads(text)
        name = attributes.get(names.HOOK_CALLBACK)
        if name is None:  # Such as a person who was asked for permission.
            continue
        key = name, attributes.get(names.HOOK_EVENT, _APPROVER)
        guard = found.setdefault(key, Guard(*key))
        if names.HOOK_EVENT not in attributes:  # Its span also fails when it is cancelled, as by an interrupt.
            failed = failed and name in json.loads(blamed or "[]")
        denied = attributes.get(names.HOOK_DECISION, attributes.get(names.PERMISSION_DECISION)) in ("deny", "block")
        ran_anyway = guard.event in _BEFORE_A_CALL and outcome in ("ok", "error")
        is_cancelled_request = guard.event == "PermissionRequest" and attributes.get(names.HOOK_OUTCOME) == "cancelled"
        failed_open = bool(
            attributes.get(names.HOOK_FAILED_OPEN) or (ran_anyway and (failed or denied) and not is_cancelled_request)
        )
        guard.calls += 1
        guard.denials += denied and not failed_open
        guard.failures += bool(failed or failed_open)
        guard.failed_open += failed_open
        guard.total_ms += nanoseconds / 1e6
        guard.longest_ms = max(guard.longest_ms, nanoseconds / 1e6)
        interest = 2 * bool(failed or failed_open) + denied
        if interest >= worst[key]:
            worst[key] = interest
            guard.trace_id = trace_id
    return sorted(found.values(), key=lambda guard: (-guard.failures, guard.name, guard.event))


def dead_matchers_in(store: SpanStore, since: int) -> list[tuple[str, int, str]]:
    """Each with the number of turns that had it, and the latest of their traces."""
    rows = store.rows(_LISTED_ON_TURNS, f'$."{names.DEAD_MATCHERS}"', since)
    return [(matcher, turns, trace_id) for matcher, turns, trace_id, _ in rows]


def broken_guards_in(store: SpanStore, since: int) -> list[tuple[BrokenGuard, int, str]]:
    """Each with the number of turns that had it, and the latest of their traces."""
    rows = store.rows(_LISTED_ON_TURNS, f'$."{names.BROKEN_GUARDS}"', since)
    return [(BrokenGuard.from_text(text), turns, trace_id) for text, turns, trace_id, _ in rows]
