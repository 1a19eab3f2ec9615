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
# One unknown event makes 2.1.81 ignore the whole file. Each set is from the oldest version checked.
_EVENTS = {
    (0,): "SessionStart SessionEnd UserPromptSubmit Stop SubagentStart SubagentStop Notification "
    "PreToolUse PermissionRequest PostToolUse PostToolUseFailure",
    HAS_STOP_FAILURE: "StopFailure Elicitation ElicitationResult",
    HAS_POST_TOOL_BATCH: "PostToolBatch",
}


def translate(payload: Json, event: str, env: Mapping[str, str]) -> HookEvent | None:
    # Copilot runs a repo's Claude hooks too. A Claude that was started from Copilot's shell has its own process id.
    by_copilot = env.get("COPILOT_CLI") == "1" and ("timestamp" in payload or "CLAUDE_PID" not in env)
    if by_copilot or env.get("HOOKSPAN_TRACED"):
        return None
    said = from_claudes_shape(payload, event)
    said.provider = provider_of(env)
    said.server = server_of(env)
    response = mapping(payload.get("tool_response"))
    said.launched = string(
        response.get("agentId") or response.get("resumedAgentId") or response.get("backgroundTaskId")
    )
    if said.error and (code := re.match(r"Exit code (\d{1,4})", said.error)):
        said.exit_code = int(code[1])
    if "stdout" in response:
        streams = [string(response["stdout"]), string(response.get("stderr"))]
        said.tool_response = "\n".join(filter(None, streams))
        if response.get("interrupted") is True:
            said.outcome = "interrupted"
        elif response.get("timedOutAfterMs"):
            said.outcome = "unknown"
    if said.kind == "StopFailure":
        said.error = said.last_assistant_message or said.error
    return said


def home() -> str:
    return config_folder(os.environ)


def hooks_file(command: Command) -> HooksFile:
    from ..hooks_file import SharedJson

    version = command.agent_version() or (0,)
    events = [event for since, names in _EVENTS.items() if since <= version for event in names.split()]
    handlers = {event: {"type": "command", "command": command.line(event), "timeout": 30} for event in events}
    return SharedJson(os.path.join(home(), "settings.json"), handlers)
