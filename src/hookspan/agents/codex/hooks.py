"""Codex's command hooks: their payloads, and where they are installed."""

from __future__ import annotations

import os
import re

from ..._json import Json, string
from ..hook_event import HookEvent, from_claudes_shape

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

    from ..hooks_file import Command, HooksFile

FIELDS = {"tool_target_is_remote": "dropped: it says nothing about the call's outcome"}
_EVENTS = "SessionStart UserPromptSubmit PreToolUse PermissionRequest PostToolUse SubagentStart SubagentStop Stop"
_LAST_EVENTS = ("Interrupt", "SessionEnd")  # These may take 3 s at most.


def translate(payload: Json, event: str, env: Mapping[str, str]) -> HookEvent | None:
    """The payload as a `HookEvent`. Codex calls a prompt's id the turn's."""
    said = from_claudes_shape(payload, event)
    said.prompt_id = string(payload.get("turn_id"))
    said.launched = launched_in(said.tool_response)
    if said.outcome and said.tool_name == "Bash":  # Only the log has the exit code.
        said.outcome = "unknown"
    return said


def launched_in(result: object) -> str | None:
    """The id of the subagent that a call launched, if its result names one."""
    if found := re.match(r'\{"agent_id":"([\w-]+)"', string(result) or ""):
        return found[1]
    return None


def home() -> str:
    return os.environ.get("CODEX_HOME") or os.path.expanduser("~/.codex")


def hooks_file(command: Command) -> HooksFile:
    from ..hooks_file import SharedJson

    timeouts = dict.fromkeys(_EVENTS.split(), 30) | dict.fromkeys(_LAST_EVENTS, 3)
    handlers = {
        event: {"type": "command", "command": command.line(event), "timeout": seconds}
        for event, seconds in timeouts.items()
    }
    return SharedJson(os.path.join(home(), "hooks.json"), handlers)
