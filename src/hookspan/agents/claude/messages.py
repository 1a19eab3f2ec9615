"""The assistant and user messages of Claude Code, which are nearly the same in a frame and in a transcript."""

from __future__ import annotations

import re

from ..._json import Json, count, mapping, mappings, nanoseconds, string
from ..._media import describe
from ...events import Answer, CacheMiss, Compacted, Failure, ModelChanged, ServerCall, ToolRequest, Usage
from ..entries import Block, CallResult
from ..jsonl import time_of
from . import outcomes
from .versions import DETAILS_CALLS, version_in

_SYNTHETIC = "<synthetic>"  # The "model" of the CLI's own notices.
_REFUSALS = ("rate_limit", "authentication_failed", "billing_error")
_NO_DIAGNOSIS = ("previous_message_not_found", "unavailable")  # The API could not compare the two requests.
_WORKFLOW_LAUNCH = re.compile(
    r"(?s)Workflow launched in background\. Task ID: (?P<taskId>\w+).*?\W(?P<runId>wf_[\w-]+)"
)
_RESUMED_AGENT = re.compile(r'\{"success":true,.*?"resumedAgentId":"(?P<resumedAgentId>\w+)"')


def usage_of(usage: Json) -> Usage:
    fresh = count(usage.get("input_tokens"))
    read = count(usage.get("cache_read_input_tokens"))
    written = count(usage.get("cache_creation_input_tokens"))
    total = None if fresh is None else fresh + (read or 0) + (written or 0)
    return Usage(
        total,
        count(usage.get("output_tokens")),
        read,
        written,
        reasoning_tokens=count(mapping(usage.get("output_tokens_details")).get("thinking_tokens")),
        one_hour_write_tokens=count(mapping(usage.get("cache_creation")).get("ephemeral_1h_input_tokens")),
        web_searches=count(mapping(usage.get("server_tool_use")).get("web_search_requests")),
        speed=string(usage.get("speed")),
        inference_geo=string(usage.get("inference_geo")),
        service_tier=string(usage.get("service_tier")),
    )


def text_of(content: object) -> str:
    """Message content as text, with a type and a size for each image or document."""
    if isinstance(content, list):
        return "\n".join(_block_text(mapping(block)) for block in content)
    return content if isinstance(content, str) else ""


def message_text(line: Json) -> str:
    return text_of(mapping(line.get("message")).get("content"))


def block_of(line: Json, with_parts: bool = True) -> Block | None:
    message = mapping(line.get("message"))
    response_id = string(message.get("id"))
    model = string(message.get("model"))
    if response_id is None:
        return None
    if model == _SYNTHETIC:
        return _refusal(response_id, line)
    at = time_of(line)
    usage = mapping(message.get("usage"))
    consulted = [each for each in mappings(usage.get("iterations")) if each.get("type") == "advisor_message"]
    content = mappings(message.get("content")) if with_parts else []
    stop_reason = string(message.get("stop_reason"))
    return Block(
        response_id,
        at,
        model,
        parts=[part for part in map(_part, content) if part],
        usage=usage_of(usage),
        stop_reason=stop_reason,
        is_final=stop_reason is not None,
        uuid=string(line.get("uuid")),
        request=string(line.get("requestRef")),
        server_calls=[call for item in content if (call := _server_call(item, at))],
        advice=[(string(each.get("model")), usage_of(each)) for each in consulted],
        stated_miss=_stated_miss(message),
    )


def compaction_of(line: Json, at: int) -> Compacted:
    about = mapping(line.get("compact_metadata") or line.get("compactMetadata"))
    return Compacted(
        id=f"compact:{line.get('uuid') or at}",
        at=at,
        owner="",
        started=at - (nanoseconds(about.get("duration_ms") or about.get("durationMs")) or 0),
        trigger=string(about.get("trigger")),
        tokens_before=count(about.get("pre_tokens", about.get("preTokens"))),
        tokens_after=count(about.get("post_tokens", about.get("postTokens"))),
        agent_id=string(line.get("agent_id") or line.get("agentId")),
        keeps_latest=about.get("trigger") == "auto" and ("preserved_segment" in about or "preservedSegment" in about),
    )


def fallback_of(line: Json, at: int) -> ModelChanged:
    old = string(line.get("original_model") or line.get("originalModel"))
    new = string(line.get("fallback_model") or line.get("fallbackModel"))
    return ModelChanged(at=at, owner="", old=old, new=new, trigger=string(line.get("trigger")))


def results_of(line: Json, at: int | None) -> list[CallResult]:
    results = []
    for item in mappings(mapping(line.get("message")).get("content")):
        call_id = string(item.get("tool_use_id"))
        if call_id and item.get("type") == "tool_result":
            details = mapping(line.get("tool_use_result") or line.get("toolUseResult"))
            result = CallResult(call_id, at, _content(item))
            notes = _notes(line, call_id)
            if item.get("is_error") is True or outcomes.was_cut_short(details):
                outcomes.explain(result, text_of(result.content), details, notes)
            result.allowed_by = outcomes.allowed_by(notes)
            result.input_was_changed = _input_was_changed(line, notes)
            _add_launch(result, details or _launch_in(result.content))
            results.append(result)
    return results


def reported_result(payload: Json, call_id: str, at: int) -> CallResult:
    """The result as a PostToolUse or PostToolUseFailure hook is told it."""
    is_error = "error" in payload
    result = CallResult(call_id, at, payload["error"] if is_error else payload.get("tool_response"))
    details = {"interrupted": payload.get("is_interrupt")} if is_error else mapping(result.content)
    if is_error or outcomes.was_cut_short(details):
        outcomes.explain(result, text_of(result.content), details, {})
    return result.given(ran=True)


def _stated_miss(message: Json) -> CacheMiss | None:
    if not message.get("diagnostics"):
        return None
    stated = mapping(mapping(message["diagnostics"]).get("cache_miss_reason"))
    reason = string(stated.get("type"))
    if reason is None or reason in _NO_DIAGNOSIS:
        return None
    return CacheMiss(reason=reason, tokens=count(stated.get("cache_missed_input_tokens")))


def _refusal(response_id: str, line: Json) -> Block | None:
    """The CLI's notice that the API refused a call. Its others, as of a stream that broke off, have no status."""
    text = message_text(line)
    quoted = re.search(r"API Error: (\d{3})\b", text[:200])
    status = count(line.get("api_error_status") or line.get("apiErrorStatus")) or (int(quoted[1]) if quoted else None)
    if status is None and line.get("error") not in _REFUSALS:
        return None
    failure = Failure("api_error", text)
    return Block(response_id, time_of(line), uuid=string(line.get("uuid")), failure=failure, status=status)


def _server_call(item: Json, at: int | None) -> ServerCall | None:
    kind = str(item.get("type"))
    if kind in ("server_tool_use", "mcp_tool_use") and (call_id := string(item.get("id"))):
        return ServerCall(id=call_id, at=at, name=string(item.get("name")) or kind, input=item.get("input"))
    if not (kind.endswith("_tool_result") and (call_id := string(item.get("tool_use_id")))):
        return None
    content = item.get("content")
    code = string(mapping(content).get("error_code"))
    if isinstance(content, list):  # A search result's page comes encrypted, for the model alone.
        content = [
            {name: value for name, value in each.items() if name != "encrypted_content"} for each in mappings(content)
        ]
    return ServerCall(
        id=call_id, at=at, result=content, failure=Failure("tool_error", code) if code or item.get("is_error") else None
    )


def _notes(line: Json, call_id: str) -> Json:
    """What the CLI noted about who allowed or refused a call. A transcript has other names for it than a frame."""
    for notes in mappings(line.get("tool_result_meta")):
        if notes.get("id") == call_id:
            return notes
    decision = mapping(line.get("permissionDecision"))
    if decision and "ruleSource" not in decision and version_in(line.get("version")) < DETAILS_CALLS:
        # As in a frame, the reason is then the only sign of a rule.
        decision = {**decision, "reason_type": decision.get("reasonType")}
    return {
        "permission_decision": decision,
        "refused_by": "rule" if decision.get("decision") == "reject" and "ruleSource" in decision else None,
        "non_execution_kind": line.get("toolDenialKind"),
        "call_ended": line.get("toolCallEnded"),
        "by_person": line.get("toolDenialByPerson") and line.get("toolDenialBeforeRun"),
    }


def _input_was_changed(line: Json, notes: Json) -> bool | None:
    """A frame does not name the CLI's version. Whoever reads one must not believe a False from before DETAILS_CALLS."""
    if notes.get("input_changed") is True or "executedInput" in line:
        return True
    if "id" in notes or version_in(line.get("version")) >= DETAILS_CALLS:
        return False
    return None


def _launch_in(content: object) -> Json:
    """A subagent's results come without their details, so what they launched has to be read from their text."""
    if not isinstance(content, str):
        return {}
    launch = _WORKFLOW_LAUNCH.match(content[:2000]) or _RESUMED_AGENT.match(content[:2000])
    return launch.groupdict() if launch else {}


def _add_launch(result: CallResult, details: Json) -> None:
    result.launched = string(details.get("agentId") or details.get("resumedAgentId") or details.get("backgroundTaskId"))
    result.in_background = bool(details.get("isAsync") or details.get("backgroundTaskId"))
    result.skill = string(details.get("commandName"))
    if details.get("runId") and details.get("taskId"):
        result.workflow = string(details["runId"])
        result.launched = string(details["taskId"])
    if details.get("status") == "completed" and "agentId" in details:
        text = text_of(details.get("content"))
        result.last_response = Block(
            "",
            result.at,
            string(details.get("resolvedModel")),
            parts=[Answer(text=text)] if text else [],
            usage=usage_of(mapping(details.get("usage"))),
            stop_reason="end_turn",
            is_final=True,
        )


def _content(result: Json) -> object:
    content = result.get("content")
    if isinstance(content, list) and all(mapping(block).get("type") in ("text", "image") for block in content):
        return text_of(content)
    return content


def _block_text(block: Json) -> str:
    if block.get("type") == "text":
        return string(block.get("text")) or ""
    source = mapping(block.get("source"))
    data = string(source.get("data"))
    if data and source.get("type") == "base64":
        return describe(data, source.get("media_type"))
    return f"[{block.get('type')}]"


def _part(item: Json) -> Answer | ToolRequest | None:
    kind = item.get("type")
    if kind == "tool_use" and (call_id := string(item.get("id"))):
        # A copy: the application gets the same dict, and may change it before the span is made.
        return ToolRequest(id=call_id, name=string(item.get("name")) or "", input=dict(mapping(item.get("input"))))
    if kind in ("text", "thinking") and (text := string(item.get(kind))):
        return Answer(text=text, reasoning=kind == "thinking")
    return None
