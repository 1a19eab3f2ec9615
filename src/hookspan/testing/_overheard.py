"""Notes what a test's own hooks were sent and what they answered, since a span has only what passed the gate."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any

from claude_agent_sdk import HookCallback, HookMatcher

from ..agents.claude.answers import verdict_of
from ..sdk.app_code import name_of


class Overheard:
    """What the hooks of one run were sent, and which calls they rewrote."""

    def __init__(self) -> None:
        self.fields: dict[str, set[str]] = defaultdict(set)  # The names in each event's payloads.
        self.rewrites: set[tuple[str, str]] = set()  # Each hook that changed a call's input, with the call's id.
        self.inputs: dict[str, object] = {}  # What they made of it, by the call's id.
        self._wrapped: dict[int, HookCallback] = {}

    def listening_to(self, hooks: Mapping[Any, list[HookMatcher]]) -> dict[Any, list[HookMatcher]]:
        """A copy of `hooks` whose callbacks report here. One that is listed twice stays one callback."""
        return {
            event: [replace(each, hooks=list(map(self._wrap, each.hooks))) for each in matchers]
            for event, matchers in hooks.items()
        }

    def _wrap(self, callback: HookCallback) -> HookCallback:
        name = name_of(callback)

        async def listen(payload: Any, call_id: str | None, context: Any) -> Any:
            event = payload["hook_event_name"]
            self.fields[event].update(payload)
            given = deepcopy(payload.get("tool_input"))  # A hook may change it in place.
            answer = await callback(payload, call_id, context)
            if event == "PreToolUse" and call_id:
                changed = verdict_of(event, answer, payload).updated_input
                if changed not in (None, given):
                    self.rewrites.add((name, call_id))
                    self.inputs[call_id] = changed
            return answer

        listen.__name__ = name
        return self._wrapped.setdefault(id(callback), listen)
