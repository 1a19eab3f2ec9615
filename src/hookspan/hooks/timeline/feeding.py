"""Merges one agent's log entries and hook events in order of time, and gives them to its `Assembly`."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator
from dataclasses import replace

from ...agents.entries import CallStart, Entry, PromptEntry, without_text
from ...agents.hook_event import HookEvent
from . import from_hooks, from_log, prompts
from .assembly import Assembly


def feed(assembly: Assembly, entries: list[Entry], events: list[HookEvent], *, hooks_text_only: bool) -> None:
    """Gives the assembly its next entries, in the log's order, and events, which must be in order of time.

    With `hooks_text_only`, the log gives its ids, times and counts, and none of its text.
    """
    logged_prompts = [entry for entry in entries if isinstance(entry, PromptEntry)]
    prompt_hooks = [event for event in events if event.kind == "UserPromptSubmit"]
    pairs = prompts.pair(logged_prompts, prompt_hooks)
    hook_of_prompt = {id(entry): event for entry, event in pairs}  # By identity, since two prompts can be equal.
    paired = {id(event) for _, event in pairs}
    other_events = [event for event in events if id(event) not in paired]

    for _, item in _merged(entries, other_events):
        if isinstance(item, HookEvent):
            from_hooks.take_event(assembly, item)
        elif isinstance(item, PromptEntry) and id(item) in hook_of_prompt:
            _take_prompt_with_hook(assembly, item, hook_of_prompt[id(item)], hooks_text_only)
        elif hooks_text_only:
            from_log.take_entry(assembly, without_text(item))
        else:
            from_log.take_entry(assembly, item)


def _take_prompt_with_hook(assembly: Assembly, prompt: PromptEntry, hook: HookEvent, hooks_text_only: bool) -> None:
    if hooks_text_only:
        prompt = replace(prompt, text=hook.prompt or "", files=[])
    if run := from_log.take_prompt(assembly, prompt, hooked_at=hook.at):
        from_hooks.note_common_fields(run, hook)


def _merged(entries: list[Entry], events: list[HookEvent]) -> Iterable[tuple[int, Entry | HookEvent]]:
    """All the items, each with the time that gives it its place."""
    # The line that tells of a call's start is written at once, ahead of older ones, so only its time gives its place.
    starts = [(entry.at, entry) for entry in entries if isinstance(entry, CallStart)]
    others = [entry for entry in entries if not isinstance(entry, CallStart)]
    timed_events = [(event.at, event) for event in events]
    return heapq.merge(_in_logged_order(others), timed_events, starts, key=lambda timed: timed[0])


def _in_logged_order(entries: Iterable[Entry]) -> Iterator[tuple[int, Entry]]:
    """Gives each entry the latest time so far. The log's own order stands, even where its times run backwards."""
    at = 0
    for entry in entries:
        at = max(at, entry.at or 0)
        yield at, entry
