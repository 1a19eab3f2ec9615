"""The allowlist: every hook field that has been reviewed, its class, and why.

A released version never changes. To review a new field, add a version and give the field that `since`.
"""

from __future__ import annotations

VERSIONS = (1, 2)
DEFAULT_VERSION = 2

METADATA = "metadata"  # Kept.
CONTENT = "content"  # Kept unless content is off.
NESTED = "nested"  # Kept, with its own fields checked against the same list.
DROPPED = "dropped"


class Field:
    """One reviewed field of a hook's payload or of its answer."""

    __slots__ = ("kind", "name", "reason", "repeats", "since")

    def __init__(self, since: int, name: str, kind: str, reason: str, repeats: tuple[str, ...] = ()) -> None:
        self.since = since  # The first version of the allowlist that has it.
        self.name = name
        self.kind = kind  # METADATA, CONTENT, NESTED or DROPPED.
        self.reason = reason  # Why it is of that kind. `hookspan allowlist` prints this.
        self.repeats = repeats  # The fields whose data it carries too. It is kept only where they are.


def _by_name(*fields: Field) -> dict[str, Field]:
    return {field.name: field for field in fields}


_ARGUMENTS = ("tool_input",)
_RESULT = ("tool_response",)
_REPLY = ("last_assistant_message",)

# What a hook is sent.
INPUT = _by_name(
    Field(1, "hook_event_name", METADATA, "Says which event fired."),
    Field(1, "session_id", METADATA, "A random id that groups turns."),
    Field(1, "prompt_id", METADATA, "A random id that groups the hooks of one prompt."),
    Field(1, "agent_id", METADATA, "A random id of the subagent."),
    Field(1, "agent_type", METADATA, "The subagent's configured name."),
    Field(1, "permission_mode", METADATA, "One of a few fixed words; explains why a call was allowed."),
    Field(1, "effort", METADATA, "The reasoning level; explains time and cost."),
    Field(1, "tool_name", METADATA, "Says which tool was called."),
    Field(1, "tool_use_id", METADATA, "Ties the hook to its call."),
    Field(1, "duration_ms", METADATA, "How long the tool ran. It is not the hook's time."),
    Field(1, "is_interrupt", METADATA, "Tells an interrupt from a failure."),
    Field(1, "stop_hook_active", METADATA, "Shows that a Stop hook already prolonged the turn."),
    Field(1, "trigger", METADATA, "Whether compaction was manual or automatic."),
    Field(1, "notification_type", METADATA, "One of a few fixed words."),
    Field(1, "prompt", CONTENT, "What the agent was asked."),
    Field(1, "tool_input", CONTENT, "What the tool was asked to do."),
    Field(1, "tool_response", CONTENT, "What the tool returned."),
    Field(1, "error", CONTENT, "Why the call failed."),
    Field(1, "last_assistant_message", CONTENT, "What the agent answered."),
    Field(1, "permission_suggestions", CONTENT, "The rules that would allow the call; they quote it.", _ARGUMENTS),
    Field(1, "custom_instructions", CONTENT, "What the user asked of a compaction.", ("prompt",)),
    Field(1, "message", CONTENT, "The text of a notification."),
    Field(1, "title", CONTENT, "The title of a notification."),
    Field(1, "cwd", DROPPED, "A local path."),
    Field(1, "transcript_path", DROPPED, "A local path."),
    Field(1, "agent_transcript_path", DROPPED, "A local path."),
    Field(1, "background_tasks", DROPPED, "Large, and full of user content."),
    Field(1, "session_crons", DROPPED, "Large, and full of user content."),
    Field(2, "model", METADATA, "The model's name."),
    Field(2, "context_window", METADATA, "Token counts that say how full the context is."),
    Field(2, "source", METADATA, "One of a few fixed words: what started a session or made a change."),
    Field(2, "reason", CONTENT, "Why a session ended, or why a call was refused."),
    Field(2, "turn_id", METADATA, "A random id of the turn."),
    Field(2, "message_id", METADATA, "A random id of the message being shown."),
    Field(2, "index", METADATA, "Which piece of the message this is."),
    Field(2, "final", METADATA, "Whether this is the message's last piece."),
    Field(2, "delta", CONTENT, "A piece of the agent's answer.", _REPLY),
    Field(2, "mcp_server", METADATA, "The configured name and kind of the server that has the tool."),
    Field(2, "mcp_server_name", METADATA, "The configured name of the server that asks."),
    Field(2, "mode", METADATA, "Whether an elicitation is a form or a link."),
    Field(2, "action", METADATA, "One of a few fixed words: the answer to an elicitation."),
    Field(2, "requested_schema", CONTENT, "The form that a server asks a person to fill in."),
    Field(2, "content", DROPPED, "What a person typed into a form, which may be a credential."),
    Field(2, "expansion_type", METADATA, "One of a few fixed words."),
    Field(2, "command_name", METADATA, "The configured name of a slash command."),
    Field(2, "command_source", METADATA, "Which kind of settings defined the command."),
    Field(2, "command_args", CONTENT, "The part of the prompt after the command.", ("prompt",)),
    Field(2, "task_id", METADATA, "A task's number in the agent's list."),
    Field(2, "task_subject", CONTENT, "A task's title, from the call that made it.", _ARGUMENTS),
    Field(2, "task_description", CONTENT, "A task's text, from the call that made it.", _ARGUMENTS),
    Field(2, "name", CONTENT, "A new worktree's name, from the call that made it.", _ARGUMENTS),
    Field(2, "memory_type", METADATA, "Which kind of instructions were loaded."),
    Field(2, "load_reason", METADATA, "One of a few fixed words."),
    Field(2, "event", METADATA, "Whether a watched file was added, changed or removed."),
    Field(2, "from_model", METADATA, "The model before a switch."),
    Field(2, "to_model", METADATA, "The model after a switch."),
    Field(2, "requested_model", METADATA, "The model as it was asked for."),
    Field(2, "context_tokens", METADATA, "A token count."),
    Field(2, "prompt_cache_warm", METADATA, "Whether a switch gives up a warm cache."),
    Field(2, "cache_ttl", METADATA, "How long the cache lives."),
    Field(2, "estimated_cache_write_usd", METADATA, "What a switch is expected to cost."),
    Field(2, "pricing", METADATA, "Where that estimate's prices come from."),
    Field(2, "file_path", DROPPED, "A local path."),
    Field(2, "trigger_file_path", DROPPED, "A local path."),
    Field(2, "parent_file_path", DROPPED, "A local path."),
    Field(2, "worktree_path", DROPPED, "A local path."),
    Field(2, "old_cwd", DROPPED, "A local path."),
    Field(2, "new_cwd", DROPPED, "A local path."),
    Field(2, "tool_calls", NESTED, "The calls of one batch, each with the usual tool fields."),
    Field(
        2, "compact_summary", CONTENT, "Retells the conversation.", ("prompt", "error", *_ARGUMENTS, *_RESULT, *_REPLY)
    ),
)

# What a hook answers.
OUTPUT = _by_name(
    Field(1, "continue_", METADATA, "Whether the agent goes on."),
    Field(1, "continue", METADATA, "The CLI's spelling of `continue_`."),
    Field(1, "async_", METADATA, "Whether the hook defers its work."),
    Field(1, "async", METADATA, "The CLI's spelling of `async_`."),
    Field(1, "asyncTimeout", METADATA, "How long deferred work may take."),
    Field(1, "suppressOutput", METADATA, "A display switch."),
    Field(1, "hookEventName", METADATA, "Says which event is answered."),
    Field(1, "permissionDecision", METADATA, "One of a few fixed words: the hook's verdict."),
    Field(1, "behavior", METADATA, "The verdict on a permission request."),
    Field(1, "interrupt", METADATA, "Whether a denial also stops the turn."),
    Field(1, "hookSpecificOutput", NESTED, "Holds the event's own answer."),
    Field(1, "decision", NESTED, "The verdict, as a word or with its details."),
    Field(1, "reason", CONTENT, "Why the hook blocked."),
    Field(1, "permissionDecisionReason", CONTENT, "Why the hook allowed or denied."),
    Field(1, "message", CONTENT, "Why a permission request was denied."),
    Field(1, "stopReason", CONTENT, "Why the hook stopped the agent."),
    Field(1, "systemMessage", CONTENT, "What the hook told the user."),
    Field(1, "additionalContext", CONTENT, "What the hook told the model."),
    Field(1, "updatedInput", CONTENT, "The tool's rewritten input.", _ARGUMENTS),
    Field(1, "updatedPermissions", CONTENT, "New rules; they quote the call.", _ARGUMENTS),
    Field(1, "updatedToolOutput", CONTENT, "The tool's rewritten output.", _RESULT),
    Field(1, "updatedMCPToolOutput", CONTENT, "An MCP tool's rewritten output.", _RESULT),
    Field(2, "suppressOriginalPrompt", METADATA, "A display switch."),
    Field(2, "reloadSkills", METADATA, "A switch."),
    Field(2, "retry", METADATA, "Whether a refused call may be tried again."),
    Field(2, "action", METADATA, "One of a few fixed words: the answer to an elicitation."),
    Field(2, "sessionTitle", CONTENT, "The name that the hook gave the session."),
    Field(2, "initialUserMessage", CONTENT, "A prompt that the hook sent.", ("prompt",)),
    Field(2, "displayContent", CONTENT, "The agent's answer as the hook rewrote it.", _REPLY),
    Field(2, "content", DROPPED, "What a person typed into a form, which may be a credential."),
    Field(2, "watchPaths", DROPPED, "Local paths."),
    Field(2, "worktreePath", DROPPED, "A local path."),
)
