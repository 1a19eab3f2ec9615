"""Reads the JSON that Claude Code sends to the SDK as `frames`."""

from __future__ import annotations

import re
from collections.abc import Callable

from ..._json import Json, count, mapping, mappings, nanoseconds, number, string
from ...events import ModelRetried, RateLimited
from ..jsonl import time_of
from . import outcomes
from .frames import (
    POST_EVENTS,
    WORKFLOW_AGENT,
    Assistant,
    Compacting,
    Frame,
    Init,
    Launch,
    ModeChanged,
    News,
    NoVerdict,
    PermissionDenied,
    Request,
    SettingsRejected,
    StreamEnd,
    TaskNotification,
    TaskProgress,
    TaskStarted,
    TaskUpdated,
    TurnResult,
    User,
    WorkflowAgent,
)
from .messages import (
    block_of,
    compaction_of,
    fallback_of,
    message_text,
    reported_result,
    results_of,
    usage_of,
)
from .totals import totals_of
from .versions import version_in


def read(frame: Json) -> Frame | None:
    """None for a frame that says nothing about a trace."""
    kind = frame.get("type")
    reader = _READERS.get(frame.get("subtype") if kind == "system" else kind)
    return reader(frame) if reader else None


def launch_of(about: Json) -> Launch:
    agent_id = string(about.get("task_id") or about.get("agent_id"))
    name = string(about.get("subagent_type") or about.get("agent_type"))
    return Launch(agent_id, name, string(about.get("prompt")), string(about.get("description")))


def mcp_call_id(message: Json) -> str | None:
    if message.get("method") != "tools/call":
        return None
    meta = mapping(mapping(message.get("params")).get("_meta"))
    return string(meta.get("claudecode/toolUseId"))


def grants_request(frame: Json) -> bool:
    """Whether the CLI says yes to a request of the SDK's. The first of those is `initialize`."""
    return frame.get("type") == "control_response" and mapping(frame.get("response")).get("subtype") == "success"


def _init(frame: Json) -> Init:
    folders = list(frame.get("additional_directories") or ())
    tools = [tool for tool in frame.get("tools") or () if isinstance(tool, str)]
    servers = {str(each.get("name")): str(each.get("status")) for each in mappings(frame.get("mcp_servers"))}
    pending = [name for name, status in servers.items() if status != "connected"]
    return Init(
        time_of(frame),
        string(frame.get("session_id")),
        string(frame.get("cwd")),
        folders,
        tools,
        pending,
        plugins=[path for each in mappings(frame.get("plugins")) if (path := string(each.get("path")))],
        version=version_in(frame.get("claude_code_version")) or None,
        permission_mode=string(frame.get("permissionMode")),
        model=string(frame.get("model")),
        skills=list(frame.get("skills") or ()),
        servers=servers,
    )


def _settings_rejected(frame: Json) -> SettingsRejected | None:
    """Under its heading, each line is `  path (key): why`. The last part is left out, since it may quote a secret."""
    heading, *lines = str(frame.get("content")).split("\n")
    if not heading.startswith("These settings did not load"):
        return None
    keys: dict[str, str | None] = {}
    for line in lines:
        found = re.match(r"  (.+?)(?: \(([^()]*)\))?: ", line)
        if found is None:  # The next heading is for entries that were skipped alone.
            break
        keys.setdefault(found[1], found[2])
    return SettingsRejected(keys)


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
        if opening.block:
            opening.block.is_opening = True
        opening.seconds_to_first_chunk = None if milliseconds is None else milliseconds / 1000
        return opening
    if event.get("type") == "message_delta":
        usage = usage_of(mapping(event.get("usage")))
        stop_reason = string(mapping(event.get("delta")).get("stop_reason"))
        if usage.output_tokens is not None and stop_reason:
            return StreamEnd(string(frame.get("parent_tool_use_id")), usage, stop_reason)
    return None


def _user(frame: Json) -> User:
    results = results_of(frame, time_of(frame))
    is_notice = not results and frame.get("isSynthetic") and not frame.get("parent_tool_use_id")
    return User(results, bool(is_notice) and "cut off" in message_text(frame)[:200], string(frame.get("session_id")))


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
        is_workflow=frame.get("task_type") == "local_workflow",
        is_skill=frame.get("ambient") is True and str(frame.get("description")).startswith("/"),
        session_id=string(frame.get("session_id")),
    )


def _task_progress(frame: Json) -> TaskProgress:
    agents = [_workflow_agent(each) for each in mappings(frame.get("workflow_progress")) if each.get("agentId")]
    return TaskProgress(string(frame.get("task_id")) or "", string(frame.get("last_tool_name")), agents)


def _workflow_agent(about: Json) -> WorkflowAgent:
    name = string(about.get("agentType")) or WORKFLOW_AGENT
    launch = Launch(string(about["agentId"]), name, string(about.get("promptPreview")), string(about.get("label")))
    state = about.get("state")
    ended = nanoseconds(about.get("lastProgressAt")) if state in ("done", "error") else None
    failure = outcomes.of_task("failed") if state == "error" else None
    return WorkflowAgent(launch, nanoseconds(about.get("startedAt")), ended, failure)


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


def _informational(frame: Json) -> NoVerdict | SettingsRejected | None:
    if frame.get("tag") == "settings_not_in_effect":
        return _settings_rejected(frame)
    about = mapping(frame.get("hook_no_verdict"))
    event = string(about.get("hook_event"))
    call_id = string(about.get("tool_use_id"))
    if event is None or call_id is None:
        return None
    return NoVerdict(event=event, call_id=call_id)


def _api_retry(frame: Json) -> News:
    retried = ModelRetried(
        at=time_of(frame) or 0,
        owner="",
        attempt=count(frame.get("attempt")),
        status=count(frame.get("error_status")),
        error_type=string(frame.get("error")),
        delay_ms=number(frame.get("retry_delay_ms")),
    )
    return News(string(frame.get("agent_id")), retried)


def _rate_limit(frame: Json) -> News | None:
    about = mapping(frame.get("rate_limit_info"))
    status = string(about.get("status"))
    if status is None or status == "allowed":
        return None
    limited = RateLimited(
        at=time_of(frame) or 0,
        owner="",
        status=status,
        kind=string(about.get("rateLimitType")),
        resets_at=count(about.get("resetsAt")),
    )
    return News(None, limited)


def _result(frame: Json) -> TurnResult:
    origin = string(mapping(frame.get("origin")).get("kind"))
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
        totals=totals_of(frame.get("modelUsage")),
        deferred_call=string(mapping(frame.get("deferred_tool_use")).get("id")),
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
    "rate_limit_event": _rate_limit,
    "model_fallback": lambda frame: News(string(frame.get("agent_id")), fallback_of(frame, time_of(frame) or 0)),
    "compact_boundary": lambda frame: News(string(frame.get("agent_id")), compaction_of(frame, time_of(frame) or 0)),
    "permission_denied": _permission_denied,
    "informational": _informational,
    "task_started": _task_started,
    "task_progress": _task_progress,
    "task_updated": _task_updated,
    "task_notification": _task_notification,
}
