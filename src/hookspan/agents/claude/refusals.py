"""The answer that refuses, for each event: what `fail_closed` says in place of a guard that failed."""

from __future__ import annotations

import re
from typing import Any

from ... import tools
from ..._json import Json, string
from .answers import verdict_of
from .outputs import text_of_read

# Fields such as `"status": "completed"` say which of its shapes an output has. The CLI takes only its own words there.
_SHAPE_KEY = re.compile(r"(?i).*(?:type|mode|status|state|kind|action|operation)|service_tier")
_SHAPE_WORD = re.compile(r"[A-Za-z_]{1,32}")


def refusal_of(payload: Json, reason: str) -> dict[str, Any]:
    """The answer that refuses what this payload asks about. It is empty for an event that can refuse nothing."""
    event = str(payload.get("hook_event_name"))
    block = {"decision": "block", "reason": reason}
    if event == "PreToolUse":
        return _specific(event, permissionDecision="deny", permissionDecisionReason=reason)
    if event == "PermissionRequest":
        return _specific(event, decision={"behavior": "deny", "message": reason})
    if event == "PostToolUse":
        return block | _specific(event, updatedToolOutput=_withheld(payload, f"[Output withheld. {reason}]"))
    if event in ("Elicitation", "ElicitationResult"):
        return _specific(event, action="decline")
    if payload.get("stop_hook_active") or event == "TeammateIdle":
        # To block sends the agent back to work, and a guard that always fails would do so for ever.
        return {"continue_": False, "stopReason": reason}
    if verdict_of(event, block, payload).decision == "block":
        return block
    return {}


def _specific(event: str, **fields: object) -> dict[str, Any]:
    return {"hookSpecificOutput": {"hookEventName": event, **fields}}


def _withheld(payload: Json, notice: str) -> object:
    """An output with only `notice` in it. If it lacks a built-in tool's shape, the CLI shows the real one instead."""
    tool = string(payload.get("tool_name")) or ""
    if tools.is_mcp(tool):
        return [{"type": "text", "text": notice}]
    if tool == "Bash":  # Its other fields may point to a file that has the whole output.
        return {"stdout": notice, "stderr": "", "interrupted": False}
    if tool == "Read":  # Text stands in for an image, a PDF or a notebook too.
        return text_of_read(notice)
    return _with_texts_replaced(payload.get("tool_response"), notice)


def _with_texts_replaced(value: object, notice: str, key: str = "") -> object:
    """`value` in its own shape, with `notice` for each text, and with each list cut to its first item."""
    if isinstance(value, dict):
        return {name: _with_texts_replaced(inner, notice, name) for name, inner in value.items()}
    if isinstance(value, list):
        return [_with_texts_replaced(first, notice) for first in value[:1]]
    if not isinstance(value, str) or not value:
        return value
    if _SHAPE_KEY.fullmatch(key) and _SHAPE_WORD.fullmatch(value):
        return value
    return notice
