"""Finds the UserPromptSubmit hook of each prompt in the log.

The log says when the agent took a prompt in, and whether it began a turn or joined one. The hook cannot: for a prompt
that is typed during a turn it fires at once, with the running turn's id. So a hook whose prompt the log has is folded
into that entry, and gives it no more than an earlier start and, where the log's text may not be used, its own.
"""

from __future__ import annotations

from ..._json import SECOND
from ...agents.entries import PromptEntry
from ...agents.hook_event import HookEvent, digest_of

_NEAR = 2 * SECOND  # A log may date a prompt a little before its hook ran.


def pair(logged: list[PromptEntry], hooked: list[HookEvent]) -> list[tuple[PromptEntry, HookEvent]]:
    """Pairs prompts in the log with their hooks. Each is in one pair at most, and some may be in none."""
    if not hooked:
        return []
    digests = {id(entry): digest_of(entry.text) for entry in logged}

    def has_same_text(entry: PromptEntry, event: HookEvent) -> bool:
        return digests[id(entry)] == event.digest and entry.at > event.at - _NEAR

    pairs = []
    entries = list(logged)
    events = list(hooked)
    # All hooks get the surer test before any gets a weaker one, so that a guess never takes another hook's prompt.
    for is_same in has_same_text, _has_same_id, _has_same_time:
        for event in list(events):
            for place, entry in enumerate(entries):
                if is_same(entry, event):
                    pairs.append((entries.pop(place), event))
                    events.remove(event)
                    break
    return pairs


def _has_same_id(entry: PromptEntry, event: HookEvent) -> bool:
    return entry.prompt_id is not None and entry.prompt_id == event.prompt_id


def _has_same_time(entry: PromptEntry, event: HookEvent) -> bool:
    """For a prompt that the log respells, such as a command, where ids cannot tell."""
    if entry.prompt_id and event.prompt_id:
        return False
    return abs(entry.at - event.at) < _NEAR
