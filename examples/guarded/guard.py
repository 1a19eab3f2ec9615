"""An app's guard, and the options that it runs its agent with."""

import re

from claude_agent_sdk import ClaudeAgentOptions, HookMatcher


async def no_rm(payload, tool_use_id, context):
    if not re.search(r"\brm\s+-\w*r", payload["tool_input"]["command"]):
        return {}
    verdict = {"permissionDecision": "deny", "permissionDecisionReason": "Folders may not be deleted."}
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **verdict}}


OPTIONS = ClaudeAgentOptions(hooks={"PreToolUse": [HookMatcher("Bash", [no_rm])]}, allowed_tools=["Bash"])
