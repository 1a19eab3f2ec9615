"""Turns the JSON that Claude Code sends to the SDK into the typed values of `frames.py`.

`read` is the way in. Each kind of frame has a small reader of its own, and `_READERS` at the end lists them.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from ..._json import Json, count, mapping, mappings, nanoseconds, number, string
from ...events import COMPACTION_FAILED, Failure, ModelRetried, RateLimited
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
    """The typed value of one frame, or None if the frame says nothing about a trace."""
    kind = frame.get("type")
    if kind == "system":
        kind = frame.get("subtype")
    reader = _READERS.get(kind)
    if reader is None:
        return None
    return reader(frame)


def launch_of(about: Json) -> Launch:
    """What a frame, a hook's payload or a call's input says of a subagent. They name the same facts differently."""
    return Launch(
        agent_id=string(about.get("task_id") or about.get("agent_id")),
        name=string(about.get("subagent_type") or about.get("agent_type")),
        prompt=string(about.get("prompt")),
        description=string(about.get("description")),
    )


def mcp_call_id(message: Json) -> str | None:
    """The id of the call that a message to an in-process MCP server asks it to run, if it asks that."""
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
    plugin_paths = [string(plugin.get("path")) for plugin in mappings(frame.get("plugins"))]
    return Init(
        at=time_of(frame),
        session_id=string(frame.get("session_id")),
        cwd=string(frame.get("cwd")),
        added_folders=folders,
        tools=tools,
        pending_servers=pending,
        plugins=[path for path in plugin_paths if path],
        version=version_in(frame.get("claude_code_version")) or None,
        permission_mode=string(frame.get("permissionMode")),
        model=string(frame.get("model")),
        skills=list(frame.get("skills") or ()),
        servers=servers,
    )


def _settings_rejected(frame: Json) -> SettingsRejected | None:
    """Reads the CLI's notice of the settings files that it ignores.

    Under its heading, each line is `  path (key): why`. The last part is left out, since it may quote a secret.
    """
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
    agent_id = string(frame.get("agent_id"))
    if frame.get("status") == "compacting":
        return Compacting(at=time_of(frame), agent_id=agent_id)
    if frame.get("compact_result") == "failed":
        failure = Failure(COMPACTION_FAILED, string(frame.get("compact_error")))
        return Compacting(at=time_of(frame), agent_id=agent_id, failure=failure)
    return None


def _assistant(frame: Json) -> Assistant:
    launched_by = string(frame.get("parent_tool_use_id"))
    launch = None
    if launched_by:
        launch = launch_of(frame)
    block = block_of(frame)
    is_error = bool(frame.get("error"))
    if block is None:
        return Assistant(at=time_of(frame), launched_by=launched_by, launch=launch, block=None, is_error=is_error)
    return Assistant(at=block.at, launched_by=launched_by, launch=launch, block=block, is_error=is_error)


def _stream_event(frame: Json) -> Assistant | StreamEnd | None:
    """Reads the start or the end of a response's stream. The text between them comes again in `assistant` frames."""
    event = mapping(frame.get("event"))
    if event.get("type") == "message_start":
        opening = _assistant({**frame, "message": event.get("message")})
        if opening.block:
            opening.block.is_opening = True
        milliseconds = number(frame.get("ttft_ms"))
        if milliseconds is not None:
            opening.seconds_to_first_chunk = milliseconds / 1000
        return opening
    if event.get("type") == "message_delta":
        usage = usage_of(mapping(event.get("usage")))
        stop_reason = string(mapping(event.get("delta")).get("stop_reason"))
        if usage.output_tokens is not None and stop_reason:
            return StreamEnd(launched_by=string(frame.get("parent_tool_use_id")), usage=usage, stop_reason=stop_reason)
    return None


def _user(frame: Json) -> User:
    results = results_of(frame, time_of(frame))
    is_notice = not results and frame.get("isSynthetic") and not frame.get("parent_tool_use_id")
    says_cut_off = bool(is_notice) and "cut off" in message_text(frame)[:200]
    return User(results=results, says_cut_off=says_cut_off, session_id=string(frame.get("session_id")))


def _task_started(frame: Json) -> TaskStarted | None:
    task_id = string(frame.get("task_id"))
    if task_id is None:
        return None
    launch = None
    if frame.get("task_type") == "local_agent":
        launch = launch_of(frame)
    return TaskStarted(
        at=time_of(frame),
        task_id=task_id,
        call_id=string(frame.get("tool_use_id")),
        parent_task_id=string(frame.get("parent_task_id")),
        is_nested=(count(frame.get("spawn_depth")) or 0) > 1,
        launch=launch,
        in_background=frame.get("is_backgrounded") is True,
        is_workflow=frame.get("task_type") == "local_workflow",
        is_skill=frame.get("ambient") is True and str(frame.get("description")).startswith("/"),
        session_id=string(frame.get("session_id")),
    )


def _task_progress(frame: Json) -> TaskProgress:
    agents = [_workflow_agent(each) for each in mappings(frame.get("workflow_progress")) if each.get("agentId")]
    return TaskProgress(
        task_id=string(frame.get("task_id")) or "",
        last_tool=string(frame.get("last_tool_name")),
        workflow_agents=agents,
    )


def _workflow_agent(about: Json) -> WorkflowAgent:
    launch = Launch(
        agent_id=string(about["agentId"]),
        name=string(about.get("agentType")) or WORKFLOW_AGENT,
        prompt=string(about.get("promptPreview")),
        description=string(about.get("label")),
    )
    agent = WorkflowAgent(launch=launch, started=nanoseconds(about.get("startedAt")), ended=None, failure=None)
    state = about.get("state")
    if state in ("done", "error"):
        agent.ended = nanoseconds(about.get("lastProgressAt"))
    if state == "error":
        agent.failure = outcomes.of_task("failed")
    return agent


def _task_updated(frame: Json) -> TaskUpdated:
    patch = mapping(frame.get("patch"))
    return TaskUpdated(
        task_id=string(frame.get("task_id")) or "",
        in_background=patch.get("is_backgrounded") is True,
        has_ended=patch.get("status") in ("completed", "failed", "killed", "stopped"),
        at=nanoseconds(patch.get("end_time")),
        failure=outcomes.of_task(patch.get("status")),
    )


def _task_notification(frame: Json) -> TaskNotification | None:
    task_id = string(frame.get("task_id"))
    if task_id is None:
        return None
    return TaskNotification(
        at=time_of(frame),
        task_id=task_id,
        call_id=string(frame.get("tool_use_id")),
        failure=outcomes.of_task(frame.get("status")),
        is_ambient=bool(frame.get("ambient")),
    )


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
    return News(agent_id=None, event=limited)


def _model_fallback(frame: Json) -> News:
    changed = fallback_of(frame, at=time_of(frame) or 0)
    return News(string(frame.get("agent_id")), changed)


def _compact_boundary(frame: Json) -> News:
    compacted = compaction_of(frame, at=time_of(frame) or 0)
    return News(string(frame.get("agent_id")), compacted)


def _result(frame: Json) -> TurnResult:
    origin = string(mapping(frame.get("origin")).get("kind"))
    if origin is None or origin == "human":
        origin = "user"
    increment = None
    since_last_result = frame.get("model_usage_since_last_result")
    if isinstance(since_last_result, dict):
        increment = totals_of(since_last_result)
    return TurnResult(
        at=time_of(frame),
        uuid=string(frame.get("uuid")),
        session_id=string(frame.get("session_id")),
        origin=origin,
        duration=nanoseconds(frame.get("duration_ms")) or 0,
        prompt_uuids=frame.get("user_message_uuids") or None,
        answer=frame.get("structured_output") or frame.get("result"),
        failure=outcomes.of_turn(frame),
        called_no_model=frame.get("num_turns") == 0,
        is_error=bool(frame.get("is_error")),
        own_usage=usage_of(mapping(frame.get("usage"))),
        totals=totals_of(frame.get("modelUsage")),
        deferred_call=string(mapping(frame.get("deferred_tool_use")).get("id")),
        increment=increment,
    )


def _control_request(frame: Json) -> Request | None:
    """Reads the CLI's request to run a hook callback, `can_use_tool` or an in-process MCP tool."""
    request = mapping(frame.get("request"))
    kind = request.get("subtype")
    call_id = string(request.get("tool_use_id"))
    if kind == "hook_callback":
        return _hook_request(mapping(request.get("input")), call_id)
    if kind == "can_use_tool":
        return Request(
            kind="permission",
            call_id=call_id,
            tool=string(request.get("tool_name")) or "",
            input=request.get("input"),
            agent_id=string(request.get("agent_id")),
        )
    if kind == "mcp_message":
        return _mcp_request(request)
    return None


def _mcp_request(request: Json) -> Request | None:
    message = mapping(request.get("message"))
    call_id = mcp_call_id(message)
    if call_id is None:
        return None
    params = message["params"]
    tool = f"mcp__{request.get('server_name')}__{params.get('name')}"
    return Request(kind="mcp", call_id=call_id, tool=tool, input=params.get("arguments"))


def _hook_request(payload: Json, call_id: str | None) -> Request:
    event = string(payload.get("hook_event_name"))
    result = None
    if call_id and event in POST_EVENTS:
        result = reported_result(payload, call_id, at=0)
    return Request(
        kind="hook",
        call_id=call_id,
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
        result=result,
        payload=payload,
    )


# By a frame's type or, for a `system` frame, its subtype.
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
    "model_fallback": _model_fallback,
    "compact_boundary": _compact_boundary,
    "permission_denied": _permission_denied,
    "informational": _informational,
    "task_started": _task_started,
    "task_progress": _task_progress,
    "task_updated": _task_updated,
    "task_notification": _task_notification,
}
