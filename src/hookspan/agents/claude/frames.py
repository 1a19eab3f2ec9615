"""The frames that Claude Code sends to the SDK, as typed values. `at` is the CLI's own time, which old ones lack.

A turn with one call, as the SDK reads it:

    Request (UserPromptSubmit), Init, Assistant (one for each content block), Request (PreToolUse),
    Request (PostToolUse), User (the call's result), Assistant, Request (Stop), TurnResult

There is a `Request` only where the application has a callback. A subagent's frames name the call that launched it,
and the Task frames tie that call to the subagent's id. A subagent of a subagent sends only Task frames and requests.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from ..._json import Json, count, mapping, mappings, nanoseconds, number, string
from ...events import Failure, Usage
from ..entries import Block, CallResult
from ..jsonl import time_of
from . import outcomes
from .messages import block_of, message_text, reported_result, results_of, usage_of
from .totals import Totals, totals_of

POST_EVENTS = ("PostToolUse", "PostToolUseFailure")


@dataclass(slots=True)
class Launch:
    """What a frame, a hook or a call's input says of a subagent."""

    agent_id: str | None = None
    name: str | None = None
    prompt: str | None = None


@dataclass(slots=True)
class Init:
    at: int | None
    session_id: str | None
    cwd: str | None
    added_folders: list[object]
    tools: list[str]
    pending_servers: list[str]  # MCP servers whose tools are not known yet.
    plugins: list[str]  # Their folders.
    version: tuple[int, ...] | None
    permission_mode: str | None


@dataclass(slots=True)
class Compacting:
    pass


@dataclass(slots=True)
class ModeChanged:
    permission_mode: str


@dataclass(slots=True)
class Assistant:
    """A block of a response or, with none, a notice of the CLI's. `launched_by` is a call's id, in a subagent."""

    at: int | None
    launched_by: str | None
    launch: Launch | None
    block: Block | None
    is_error: bool = False
    seconds_to_first_chunk: float | None = None


@dataclass(slots=True)
class StreamEnd:
    """The last response's final count. Only an application that asked for partial messages gets it."""

    launched_by: str | None
    output_tokens: int
    stop_reason: str


@dataclass(slots=True)
class User:
    results: list[CallResult]
    says_cut_off: bool  # The CLI tells the model that its last response broke off.


@dataclass(slots=True)
class TaskStarted:
    """A task is a subagent or a command that may go on in the background."""

    at: int | None
    task_id: str
    call_id: str | None
    parent_task_id: str | None
    launch: Launch | None  # None for a command.
    in_background: bool


@dataclass(slots=True)
class TaskProgress:
    task_id: str
    last_tool: str | None


@dataclass(slots=True)
class TaskUpdated:
    task_id: str
    in_background: bool
    has_ended: bool
    at: int | None
    failure: Failure | None


@dataclass(slots=True)
class TaskNotification:
    at: int | None
    task_id: str
    call_id: str | None
    failure: Failure | None
    is_ambient: bool


@dataclass(slots=True)
class PermissionDenied:
    call_id: str | None


@dataclass(slots=True)
class ApiRetry:
    at: int | None
    agent_id: str | None
    attempt: int | None
    status: int | None
    error_type: str | None
    delay_ms: float | None


@dataclass(slots=True)
class TurnResult:
    at: int | None
    uuid: str | None
    session_id: str | None
    origin: str
    duration: int
    prompt_uuids: list[str] | None
    answer: object
    failure: Failure | None
    called_no_model: bool
    is_error: bool
    own_usage: Usage  # Of the turn's main conversation, without subagents.
    cost: float | None  # Like `totals`, this runs on from turn to turn.
    totals: Totals
    has_totals: bool
    increment: Totals | None  # Since the last result. Only newer versions say.


@dataclass(slots=True)
class Request:
    """The CLI asks something of the application: `kind` is "hook", "permission" or "mcp"."""

    kind: str
    call_id: str | None
    tool: str
    input: object
    agent_id: str | None = None
    # The rest is for hooks.
    event: str | None = None
    agent_type: str | None = None
    session_id: str | None = None
    transcript_path: str | None = None
    prompt_id: str | None = None
    prompt: str | None = None
    duration: int | None = None
    result: CallResult | None = None
    payload: Json = field(default_factory=dict)


Frame = (
    Init
    | Compacting
    | ModeChanged
    | Assistant
    | StreamEnd
    | User
    | TaskStarted
    | TaskProgress
    | TaskUpdated
    | TaskNotification
    | PermissionDenied
    | ApiRetry
    | TurnResult
    | Request
)


def read(frame: Json) -> Frame | None:
    """None for a frame that says nothing about a trace."""
    kind = frame.get("type")
    reader = _READERS.get(frame.get("subtype") if kind == "system" else kind)
    return reader(frame) if reader else None


def launch_of(about: Json) -> Launch:
    agent_id = string(about.get("task_id") or about.get("agent_id"))
    name = string(about.get("subagent_type") or about.get("agent_type"))
    return Launch(agent_id, name, string(about.get("prompt")))


def mcp_call_id(message: Json) -> str | None:
    if message.get("method") != "tools/call":
        return None
    meta = mapping(mapping(message.get("params")).get("_meta"))
    return string(meta.get("claudecode/toolUseId"))


def _init(frame: Json) -> Init:
    folders = list(frame.get("additional_directories") or ())
    tools = [tool for tool in frame.get("tools") or () if isinstance(tool, str)]
    pending = [
        str(each.get("name")) for each in mappings(frame.get("mcp_servers")) if each.get("status") != "connected"
    ]
    return Init(
        time_of(frame),
        string(frame.get("session_id")),
        string(frame.get("cwd")),
        folders,
        tools,
        pending,
        plugins=[path for each in mappings(frame.get("plugins")) if (path := string(each.get("path")))],
        version=tuple(map(int, re.findall(r"\d+", str(frame.get("claude_code_version")))[:3])) or None,
        permission_mode=string(frame.get("permissionMode")),
    )


def _status(frame: Json) -> Compacting | ModeChanged | None:
    if mode := string(frame.get("permissionMode")):
        return ModeChanged(mode)
    return Compacting() if frame.get("status") == "compacting" else None


def _assistant(frame: Json) -> Assistant:
    launched_by = string(frame.get("parent_tool_use_id"))
    block = block_of(frame)
    at = block.at if block else time_of(frame)
    return Assistant(at, launched_by, launch_of(frame) if launched_by else None, block, bool(frame.get("error")))


def _stream_event(frame: Json) -> Assistant | StreamEnd | None:
    event = mapping(frame.get("event"))
    if event.get("type") == "message_start":
        opening = _assistant({**frame, "message": event.get("message")})
        milliseconds = number(frame.get("ttft_ms"))
        opening.seconds_to_first_chunk = None if milliseconds is None else milliseconds / 1000
        return opening
    if event.get("type") == "message_delta":
        output = count(mapping(event.get("usage")).get("output_tokens"))
        stop_reason = string(mapping(event.get("delta")).get("stop_reason"))
        if output is not None and stop_reason:
            return StreamEnd(string(frame.get("parent_tool_use_id")), output, stop_reason)
    return None


def _user(frame: Json) -> User:
    results = results_of(frame)
    is_notice = not results and frame.get("isSynthetic") and not frame.get("parent_tool_use_id")
    return User(results, bool(is_notice) and "cut off" in message_text(frame)[:200])


def _task_started(frame: Json) -> TaskStarted | None:
    task_id = string(frame.get("task_id"))
    if task_id is None:
        return None
    return TaskStarted(
        time_of(frame),
        task_id,
        call_id=string(frame.get("tool_use_id")),
        parent_task_id=string(frame.get("parent_task_id")),
        launch=launch_of(frame) if frame.get("task_type") == "local_agent" else None,
        in_background=frame.get("is_backgrounded") is True,
    )


def _task_progress(frame: Json) -> TaskProgress:
    return TaskProgress(string(frame.get("task_id")) or "", string(frame.get("last_tool_name")))


def _task_updated(frame: Json) -> TaskUpdated:
    patch = mapping(frame.get("patch"))
    return TaskUpdated(
        string(frame.get("task_id")) or "",
        in_background=patch.get("is_backgrounded") is True,
        has_ended=patch.get("status") in ("completed", "failed", "killed", "stopped"),
        at=nanoseconds(patch.get("end_time")),
        failure=outcomes.of_task(patch.get("status")),
    )


def _task_notification(frame: Json) -> TaskNotification | None:
    task_id = string(frame.get("task_id"))
    if task_id is None:
        return None
    failure = outcomes.of_task(frame.get("status"))
    call_id = string(frame.get("tool_use_id"))
    return TaskNotification(time_of(frame), task_id, call_id, failure, bool(frame.get("ambient")))


def _permission_denied(frame: Json) -> PermissionDenied:
    return PermissionDenied(string(frame.get("tool_use_id")))


def _api_retry(frame: Json) -> ApiRetry:
    return ApiRetry(
        time_of(frame),
        agent_id=string(frame.get("agent_id")),
        attempt=count(frame.get("attempt")),
        status=count(frame.get("error_status")),
        error_type=string(frame.get("error")),
        delay_ms=number(frame.get("retry_delay_ms")),
    )


def _result(frame: Json) -> TurnResult:
    origin = string(mapping(frame.get("origin")).get("kind"))
    cost = number(frame.get("total_cost_usd"))
    increment = frame.get("model_usage_since_last_result")
    return TurnResult(
        time_of(frame),
        uuid=string(frame.get("uuid")),
        session_id=string(frame.get("session_id")),
        origin=origin if origin and origin != "human" else "user",
        duration=nanoseconds(frame.get("duration_ms")) or 0,
        prompt_uuids=frame.get("user_message_uuids") or None,
        answer=frame.get("structured_output") or frame.get("result"),
        failure=outcomes.of_turn(frame),
        called_no_model=frame.get("num_turns") == 0,
        is_error=bool(frame.get("is_error")),
        own_usage=usage_of(mapping(frame.get("usage"))),
        cost=cost,
        totals=totals_of(frame.get("modelUsage"), cost),
        has_totals=bool(frame.get("modelUsage")),
        increment=totals_of(increment) if isinstance(increment, dict) else None,
    )


def _control_request(frame: Json) -> Request | None:
    request = mapping(frame.get("request"))
    kind = request.get("subtype")
    call_id = string(request.get("tool_use_id"))
    if kind == "hook_callback":
        return _hook_request(mapping(request.get("input")), call_id)
    if kind == "can_use_tool":
        tool = string(request.get("tool_name")) or ""
        return Request("permission", call_id, tool, request.get("input"), string(request.get("agent_id")))
    if kind == "mcp_message" and (call_id := mcp_call_id(mapping(request.get("message")))):
        params = request["message"]["params"]
        tool = f"mcp__{request.get('server_name')}__{params.get('name')}"
        return Request("mcp", call_id, tool, params.get("arguments"))
    return None


def _hook_request(payload: Json, call_id: str | None) -> Request:
    event = string(payload.get("hook_event_name"))
    return Request(
        "hook",
        call_id,
        tool=string(payload.get("tool_name")) or "",
        input=payload.get("tool_input"),
        agent_id=string(payload.get("agent_id")),
        event=event,
        agent_type=string(payload.get("agent_type")),
        session_id=string(payload.get("session_id")),
        transcript_path=string(payload.get("transcript_path")),
        prompt_id=string(payload.get("prompt_id")),
        prompt=string(payload.get("prompt")),
        duration=nanoseconds(payload.get("duration_ms")),
        result=reported_result(payload, call_id, 0) if call_id and event in POST_EVENTS else None,
        payload=payload,
    )


_READERS: dict[object, Callable[[Json], Frame | None]] = {
    "assistant": _assistant,
    "user": _user,
    "result": _result,
    "stream_event": _stream_event,
    "control_request": _control_request,
    "init": _init,
    "status": _status,
    "api_retry": _api_retry,
    "permission_denied": _permission_denied,
    "task_started": _task_started,
    "task_progress": _task_progress,
    "task_updated": _task_updated,
    "task_notification": _task_notification,
}
