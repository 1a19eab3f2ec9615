"""Finds the UserPromptSubmit hook of each prompt in the log.

The log says when the agent took a prompt in, and whether it began a turn or joined one. The hook cannot: for a prompt
that is typed during a turn it fires at once, with the running turn's id. So a hook whose prompt the log has is folded
into that entry, and gives it no more than an earlier start and, where the log's text may not be used, its own.
"""

from __future__ import annotations

from collections.abc import Callable

from .._json import SECOND
from ..agents.entries import PromptEntry
from ..agents.hook_event import HookEvent, digest_of

_NEAR = 2 * SECOND  # A log may date a prompt a little before its hook ran.


def pair(logged: list[PromptEntry], hooked: list[HookEvent]) -> list[tuple[PromptEntry, HookEvent]]:
    """By the same text, else by the same id, else (as for a command, which the log respells) by time."""
    pairs = []
    entries = list(logged)
    events = list(hooked)
    digests = {id(entry): digest_of(entry.text) for entry in entries} if events else {}
    tests: tuple[Callable[[PromptEntry, HookEvent], bool], ...] = (
        lambda entry, event: digests[id(entry)] == event.digest and entry.at > event.at - _NEAR,
        lambda entry, event: entry.prompt_id is not None and entry.prompt_id == event.prompt_id,
        lambda entry, event: not (entry.prompt_id and event.prompt_id) and abs(entry.at - event.at) < _NEAR,
    )
    for is_same in tests:
        for event in list(events):
            index = next((n for n, entry in enumerate(entries) if is_same(entry, event)), None)
            if index is not None:
                pairs.append((entries.pop(index), event))
                events.remove(event)
    return pairs
