"""What a command hook was told, in the same words for every agent."""

import binascii
import json
import re

from .._fields import Fields
from .._json import Json, mappings, nanoseconds, string
from ..tools import WAKE_PREFIX

# The fields that hold what a person, a model or a tool said. They are named as the allowlist names them.
CONTENT = ("prompt", "tool_input", "tool_response", "error", "last_assistant_message")
# These have the same name in a payload of Claude Code's as in a `HookEvent`.
_SAME_NAME = (
    "prompt_id",
    "agent_id",
    "agent_type",
    "tool_name",
    "model",
    "permission_mode",
    "notification_type",
    "stop_hook_active",
)


class HookEvent(Fields):
    """One payload of any agent's, typed. A field that the payload does not speak of keeps its default.

    All but the fields in `CONTENT` give a trace its shape, and so are worked out here, before any gate.
    """

    # Claude Code's name for the event. opencode adds Woken, Launched, PermissionResult and Model; we add Idle, Files.
    kind: str = ""
    session: str = ""
    at: int = 0
    cwd: str | None = None
    traceparent: str | None = None  # Of the span that the agent was started in.
    log: str | None = None
    provider: str | None = None
    server: str | None = None  # The API's host and port.
    prompt_id: str | None = None
    agent_id: str | None = None
    agent_type: str | None = None
    parent_agent_id: str | None = None
    stamp: str | None = None  # The agent's own time, where it gives no id. It tells a repeat from a new event.
    digest: str | None = None  # Of the prompt or the tool's input. It pairs events that have no id in common.
    permission_mode: str | None = None
    notification_type: str | None = None
    stop_hook_active: bool = False

    prompt: str | None = None
    origin: str = "user"
    task_id: str | None = None  # The background work whose end is this prompt's news.
    joins: bool = False  # The prompt goes into the running turn, if there is one.
    last_assistant_message: str | None = None

    tool_name: str | None = None
    call_id: str | None = None
    tool_input: object = None
    tool_response: object = None
    error: str | None = None
    outcome: str | None = None
    exit_code: int | None = None
    duration: int | None = None
    launched: str | None = None  # The id of the subagent or background command that the call started.
    decision: str | None = None
    files: Json | None = None  # What the call changed, if files are tracked.
    batch: list[str] = []  # noqa: RUF012 - The ids of the calls that a PostToolBatch closes.

    # A piece of a model response.
    response_id: str | None = None
    model: str | None = None
    started: int | None = None
    finish_reason: str | None = None
    tokens: list[int] = []  # noqa: RUF012 - Input (with the cache), output, cache read, cache write.
    cost: float | int | None = None


def from_claudes_shape(payload: Json, event: str) -> HookEvent:
    """Reads what the payloads of Claude Code, Codex and Copilot have in common.

    The last two have modelled theirs on the first's.
    """
    batch = [string(call.get("tool_use_id")) for call in mappings(payload.get("tool_calls"))]
    said = HookEvent(
        kind=string(payload.get("hook_event_name")) or event,
        session=payload.get("session_id", ""),
        cwd=payload.get("cwd"),
        log=payload.get("transcript_path"),
        call_id=payload.get("tool_use_id"),
        duration=nanoseconds(payload.get("duration_ms")),
        batch=[call_id for call_id in batch if call_id],
    )
    said.update(**{name: payload.get(name) for name in (*_SAME_NAME, *CONTENT)})
    if said.kind in ("PostToolUse", "PostToolUseFailure"):
        if payload.get("is_interrupt") is True:
            said.outcome = "interrupted"
        elif said.kind == "PostToolUse":
            said.outcome = "ok"
        else:
            said.outcome = "error"
    if said.prompt:
        said.digest = digest_of(said.prompt)
        said.origin, said.task_id = origin_of(said.prompt)
    elif said.tool_name:
        said.digest = digest_of(said.tool_input)
    return said


def digest_of(value: object) -> str:
    """A digest by which the events of a turn can be paired. It is too short to give any content away."""
    text = json.dumps(value, sort_keys=True)
    return f"{binascii.crc32(text.encode()) >> 8:06x}"


def origin_of(prompt: str) -> tuple[str, str | None]:
    """Who began the turn of this prompt and, if it was background work, which."""
    if not prompt.startswith(WAKE_PREFIX):
        return "user", None
    task = re.search(r"<task-id>([\w-]{1,128})</task-id>", prompt[:1000])
    if task is None:
        return "task-notification", None
    return "task-notification", task[1]
