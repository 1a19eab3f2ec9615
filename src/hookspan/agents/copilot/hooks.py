"""Copilot's command hooks: their payloads, and where they are installed."""

from __future__ import annotations

import json
import os
import re

from ..._json import Json, mapping, string
from ..hook_event import HookEvent, from_claudes_shape

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

    from ..hooks_file import Command, HooksFile

FIELDS = {
    "sessionId": "session_id",
    "transcriptPath": "transcript_path",
    "tool_result": "tool_response, or error",
    "timestamp": "tells a repeated event from a new one",
    "parent_agent_id": "places a subagent",
    **dict.fromkeys(["agentName", "agent_name"], "dropped: agent_type says the same"),
    "stop_reason": "dropped: the event says the same",
    "initial_prompt": "dropped: UserPromptSubmit has it",
}
# Not PermissionRequest, which also fires for what is approved by itself. A Notification says when a person is asked.
_EVENTS = (
    "SessionStart SessionEnd UserPromptSubmit Stop SubagentStart SubagentStop Notification "
    "PreToolUse PostToolUse PostToolUseFailure"
)


def translate(payload: Json, event: str, env: Mapping[str, str]) -> HookEvent | None:
    """The payload as a `HookEvent`. A subagent's is put in the session of its parent."""
    said = from_claudes_shape(payload, event)
    said.kind = event or said.kind  # Some payloads have it in camelCase.
    if said.agent_id and said.kind == "Stop":  # SubagentStop follows, with the answer.
        return None
    parent = string(payload.get("parent_agent_id"))
    said.session = said.session or string(payload.get("sessionId")) or ""
    if said.session == said.agent_id:  # A subagent has a session of its own.
        said.session = parent or ""
    said.parent_agent_id = parent
    if parent == said.session:  # The main conversation is no subagent.
        said.parent_agent_id = None
    said.stamp = str(payload.get("timestamp", 0))
    said.log = os.path.join(home(), "session-state", said.session, "events.jsonl")
    if result := mapping(payload.get("tool_result")):
        _add_result(said, result)
    return said


def _add_result(said: HookEvent, result: Json) -> None:
    """Adds the call's output, and how it ended."""
    text = string(result.get("text_result_for_llm")) or ""
    said.tool_response = text
    if result.get("result_type") != "success":
        said.kind = "PostToolUseFailure"
        said.error = text
        said.outcome = "denied"
        if result.get("result_type") == "failure":
            said.outcome = "error"
    elif said.tool_name == "Bash":  # A command "succeeds" whatever its exit code.
        said.outcome = "unknown"
        said.exit_code = None
        if code := re.search(r"exit code (-?\d{1,10})>\s*\Z", text[-100:]):
            said.outcome = "ok"
            said.exit_code = int(code[1])


def home() -> str:
    return os.environ.get("COPILOT_HOME") or os.path.expanduser("~/.copilot")


def hooks_file(command: Command) -> HooksFile:
    from ..hooks_file import OwnFile

    hooks = {event: [{"type": "command", "bash": command.line(event), "timeoutSec": 30}] for event in _EVENTS.split()}
    text = json.dumps({"version": 1, "hooks": hooks}, indent=2) + "\n"
    return OwnFile(os.path.join(home(), "hooks", "hookspan.json"), text)
