"""An app's guard, and the options that it runs its agent with."""

import re

from claude_agent_sdk import ClaudeAgentOptions, HookMatcher

import hookspan

DELETES_A_FOLDER = re.compile(r"\brm\s+-\w*r")


@hookspan.fail_closed(timeout=5)
async def no_rm(payload, tool_use_id, context):
    if not DELETES_A_FOLDER.search(payload["tool_input"]["command"]):
        return {}
    verdict = {"permissionDecision": "deny", "permissionDecisionReason": "Folders may not be deleted."}
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **verdict}}


OPTIONS = ClaudeAgentOptions(hooks={"PreToolUse": [HookMatcher("Bash", [no_rm])]}, allowed_tools=["Bash"])
