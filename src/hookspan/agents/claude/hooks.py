"""Claude Code's command hooks: their payloads, and where they are installed."""

from __future__ import annotations

import os
import re

from ..._json import Json, mapping, string
from ..hook_event import HookEvent, from_claudes_shape
from .settings import config_folder, provider_of, server_of
from .versions import HAS_POST_TOOL_BATCH, HAS_STOP_FAILURE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

    from ..hooks_file import Command, HooksFile

FIELDS: dict[str, str] = {}
# The events that we install, by the oldest version that has them. One unknown event makes 2.1.81 ignore the whole file.
_EVENTS = {
    (0,): "SessionStart SessionEnd UserPromptSubmit Stop SubagentStart SubagentStop Notification "
    "PreToolUse PermissionRequest PostToolUse PostToolUseFailure",
    HAS_STOP_FAILURE: "StopFailure Elicitation ElicitationResult",
    HAS_POST_TOOL_BATCH: "PostToolBatch",
}


def translate(payload: Json, event: str, env: Mapping[str, str]) -> HookEvent | None:
    """The payload as a `HookEvent`, or None if a traced client or Copilot's own hooks already trace this session."""
    # Copilot runs a repo's Claude hooks too. A Claude that was started from Copilot's shell has its own process id.
    by_copilot = env.get("COPILOT_CLI") == "1" and ("timestamp" in payload or "CLAUDE_PID" not in env)
    if by_copilot or env.get("HOOKSPAN_TRACED"):
        return None
    said = from_claudes_shape(payload, event)
    said.provider = provider_of(env)
    said.server = server_of(env)
    _add_response(said, mapping(payload.get("tool_response")))
    if said.error and (code := re.match(r"Exit code (\d{1,4})", said.error)):
        said.exit_code = int(code[1])
    if said.kind == "StopFailure":
        said.error = said.last_assistant_message or said.error
    return said


def _add_response(said: HookEvent, response: Json) -> None:
    """Adds what the call launched and, for a shell command, its output and whether it ran to its end."""
    launched = response.get("agentId") or response.get("resumedAgentId") or response.get("backgroundTaskId")
    said.launched = string(launched)
    if "stdout" not in response:
        return
    streams = [string(response["stdout"]), string(response.get("stderr"))]
    said.tool_response = "\n".join(filter(None, streams))
    if response.get("interrupted") is True:
        said.outcome = "interrupted"
    elif response.get("timedOutAfterMs"):
        said.outcome = "unknown"


def home() -> str:
    return config_folder(os.environ)


def hooks_file(command: Command) -> HooksFile:
    """The user's settings file, with our hook for each event that the installed CLI knows."""
    from ..hooks_file import SharedJson

    version = command.agent_version() or (0,)
    events: list[str] = []
    for since, names in _EVENTS.items():
        if since <= version:
            events += names.split()
    handlers = {event: {"type": "command", "command": command.line(event), "timeout": 30} for event in events}
    return SharedJson(os.path.join(home(), "settings.json"), handlers)
