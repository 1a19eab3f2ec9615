"""Reads Claude Code's assistant and user messages, which are nearly the same in a frame and in a transcript.

A `line` here is either of the two. Where a key is looked up in two spellings, the one in snake case is the frame's and
the one in camel case is the transcript's.
"""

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
# The errors by which a notice with no HTTP status is known to be the API's refusal.
_REFUSALS = ("rate_limit", "authentication_failed", "billing_error")
_NO_DIAGNOSIS = ("previous_message_not_found", "unavailable")  # The API could not compare the two requests.
_WORKFLOW_LAUNCH = re.compile(
    r"(?s)Workflow launched in background\. Task ID: (?P<taskId>\w+).*?\W(?P<runId>wf_[\w-]+)"
)
_RESUMED_AGENT = re.compile(r'\{"success":true,.*?"resumedAgentId":"(?P<resumedAgentId>\w+)"')


def usage_of(usage: Json) -> Usage:
    """The API's token counts. Its `input_tokens` leaves out the cache's reads and writes, and ours has them."""
    fresh = count(usage.get("input_tokens"))
    read = count(usage.get("cache_read_input_tokens"))
    written = count(usage.get("cache_creation_input_tokens"))
    total = None
    if fresh is not None:
        total = fresh + (read or 0) + (written or 0)
    return Usage(
        input_tokens=total,
        output_tokens=count(usage.get("output_tokens")),
        cache_read_input_tokens=read,
        cache_write_input_tokens=written,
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
    if isinstance(content, str):
        return content
    return ""


def message_text(line: Json) -> str:
    return text_of(mapping(line.get("message")).get("content"))


def block_of(line: Json, with_parts: bool = True) -> Block | None:
    """The piece of a response that an assistant message holds, or None if it is only a notice of the CLI's.

    Without parts, the block has the response's ids and counts, and nothing of what the model said.
    """
    message = mapping(line.get("message"))
    response_id = string(message.get("id"))
    model = string(message.get("model"))
    if response_id is None:
        return None
    if model == _SYNTHETIC:
        return _refused_request(response_id, line)

    usage = mapping(message.get("usage"))
    stop_reason = string(message.get("stop_reason"))
    block = Block(
        response_id=response_id,
        at=time_of(line),
        model=model,
        usage=usage_of(usage),
        stop_reason=stop_reason,
        is_final=stop_reason is not None,
        uuid=string(line.get("uuid")),
        request=string(line.get("requestRef")),
        stated_miss=_stated_miss(message),
    )
    for iteration in mappings(usage.get("iterations")):
        if iteration.get("type") == "advisor_message":
            block.advice.append((string(iteration.get("model")), usage_of(iteration)))
    if with_parts:
        for item in mappings(message.get("content")):
            if part := _part(item):
                block.parts.append(part)
            elif call := _server_call(item, block.at):
                block.server_calls.append(call)
    return block


def compaction_of(line: Json, at: int) -> Compacted:
    """The compaction that a `compact_boundary` reports, which ended at `at`. It has no owner yet."""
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
        keeps_latest="preserved_segment" in about or "preservedSegment" in about,
    )


def fallback_of(line: Json, at: int) -> ModelChanged:
    """The change of model that a `model_fallback` reports. It has no owner yet."""
    old = string(line.get("original_model") or line.get("originalModel"))
    new = string(line.get("fallback_model") or line.get("fallbackModel"))
    return ModelChanged(at=at, owner="", old=old, new=new, trigger=string(line.get("trigger")))


def results_of(line: Json, at: int | None) -> list[CallResult]:
    """The results of calls that a user message brings back to the model."""
    results = []
    for item in mappings(mapping(line.get("message")).get("content")):
        call_id = string(item.get("tool_use_id"))
        if call_id is None or item.get("type") != "tool_result":
            continue
        result = CallResult(call_id, at, content=_content(item))
        details = mapping(line.get("tool_use_result") or line.get("toolUseResult"))  # The tool's own output.
        notes = _notes(line, call_id)
        if item.get("is_error") is True or outcomes.was_cut_short(details):
            outcomes.explain(result, text_of(result.content), details, notes)
        result.allowed_by = outcomes.allowed_by(notes)
        result.was_running = notes.get("call_ended") == "stopped_during_run" or _was_stopped_by_refusal(line, notes)
        result.input_was_changed = _input_was_changed(line, notes)
        _add_launch(result, details or _launch_in(result.content))
        results.append(result)
    return results


def reported_result(payload: Json, call_id: str, at: int) -> CallResult:
    """The result of a call, from the payload of a PostToolUse or PostToolUseFailure hook."""
    details: Json
    is_error = "error" in payload
    if is_error:
        result = CallResult(call_id, at, content=payload["error"])
        details = {"interrupted": payload.get("is_interrupt")}
    else:
        result = CallResult(call_id, at, content=payload.get("tool_response"))
        details = mapping(result.content)
    if is_error or outcomes.was_cut_short(details):
        outcomes.explain(result, text_of(result.content), details, notes={})
    return result.given(ran=True)  # These hooks fire only for a tool that ran.


def _stated_miss(message: Json) -> CacheMiss | None:
    """Why the request missed the prompt cache, if the API's diagnostics say."""
    if not message.get("diagnostics"):
        return None
    stated = mapping(mapping(message["diagnostics"]).get("cache_miss_reason"))
    reason = string(stated.get("type"))
    if reason is None or reason in _NO_DIAGNOSIS:
        return None
    return CacheMiss(reason=reason, tokens=count(stated.get("cache_missed_input_tokens")))


def _refused_request(response_id: str, line: Json) -> Block | None:
    """The failed response that stands for the CLI's notice that the API refused a request.

    The CLI's other notices, such as that of a stream that broke off, have no status and give None.
    """
    text = message_text(line)
    if outcomes.of_compaction(text):  # That request was no chat. Its turn has the failure.
        return None
    status = count(line.get("api_error_status") or line.get("apiErrorStatus")) or _status_quoted_in(text)
    if status is None and line.get("error") not in _REFUSALS:
        return None
    failure = Failure("api_error", text)
    return Block(response_id, at=time_of(line), uuid=string(line.get("uuid")), failure=failure, status=status)


def _status_quoted_in(notice: str) -> int | None:
    if quoted := re.search(r"API Error: (\d{3})\b", notice[:200]):
        return int(quoted[1])
    return None


def _server_call(item: Json, at: int | None) -> ServerCall | None:
    """The request or the result of a tool that the API runs itself, if this content block is one."""
    kind = str(item.get("type"))
    if kind in ("server_tool_use", "mcp_tool_use") and (call_id := string(item.get("id"))):
        return ServerCall(id=call_id, at=at, name=string(item.get("name")) or kind, input=item.get("input"))
    if kind.endswith("_tool_result") and (call_id := string(item.get("tool_use_id"))):
        return _server_result(call_id, item, at)
    return None


def _server_result(call_id: str, item: Json, at: int | None) -> ServerCall:
    content = item.get("content")
    error_code = string(mapping(content).get("error_code"))
    failure = None
    if error_code or item.get("is_error"):
        failure = Failure("tool_error", error_code)
    if isinstance(content, list):
        content = [_without_encrypted_page(found) for found in mappings(content)]
    return ServerCall(id=call_id, at=at, result=content, failure=failure)


def _without_encrypted_page(found: Json) -> Json:
    """A search result without the text of its page, which comes encrypted for the model alone."""
    return {name: value for name, value in found.items() if name != "encrypted_content"}


def _notes(line: Json, call_id: str) -> Json:
    """What the CLI noted about who allowed or refused a call, under the names that a frame has for it.

    A frame has the notes in one place. A transcript spreads them over its line, under other names.
    """
    for notes in mappings(line.get("tool_result_meta")):
        if notes.get("id") == call_id:
            return notes
    decision = mapping(line.get("permissionDecision"))
    if decision and "ruleSource" not in decision and version_in(line.get("version")) < DETAILS_CALLS:
        # As in a frame, the reason is then the only sign of a rule.
        decision = {**decision, "reason_type": decision.get("reasonType")}
    refused_by = None
    if decision.get("decision") == "reject" and "ruleSource" in decision:
        refused_by = "rule"
    return {
        "permission_decision": decision,
        "refused_by": refused_by,
        "non_execution_kind": line.get("toolDenialKind"),
        "call_ended": line.get("toolCallEnded"),
        "by_person": line.get("toolDenialByPerson") and line.get("toolDenialBeforeRun"),
    }


def _input_was_changed(line: Json, notes: Json) -> bool | None:
    """Whether a hook or an approver changed the call's input, or None if the CLI would not have said.

    A frame does not name the CLI's version, so its reader must itself distrust a False from before `DETAILS_CALLS`.
    """
    if notes.get("input_changed") is True or "executedInput" in line:
        return True
    if _was_stopped_by_refusal(line, notes):  # Its result is made up in the call's place, and says nothing of that.
        return None
    if "id" in notes or version_in(line.get("version")) >= DETAILS_CALLS:
        return False
    return None


def _was_stopped_by_refusal(line: Json, notes: Json) -> bool:
    """Whether the call was running when its own response ended in a refusal."""
    follows_refusal = "refusal_retry" in line or "refusalRetry" in line
    return follows_refusal and notes.get("non_execution_kind") == "interrupted"


def _launch_in(content: object) -> Json:
    """What a call launched, read from the text of its result. In a subagent, results come without their details."""
    if not isinstance(content, str):
        return {}
    launch = _WORKFLOW_LAUNCH.match(content[:2000]) or _RESUMED_AGENT.match(content[:2000])
    if launch is None:
        return {}
    return launch.groupdict()


def _add_launch(result: CallResult, details: Json) -> None:
    """Notes on `result` the subagent, background command, skill or workflow that its call started."""
    result.launched = string(details.get("agentId") or details.get("resumedAgentId") or details.get("backgroundTaskId"))
    result.in_background = bool(details.get("isAsync") or details.get("backgroundTaskId"))
    result.skill = string(details.get("commandName"))
    if details.get("runId") and details.get("taskId"):
        result.workflow = string(details["runId"])
        result.launched = string(details["taskId"])
    if details.get("status") == "completed" and "agentId" in details:
        result.last_response = _last_response(details, result.at)


def _last_response(details: Json, at: int | None) -> Block:
    """The last response of a subagent that its call waited for. No frame of its own brings that one."""
    block = Block(
        response_id="",
        at=at,
        model=string(details.get("resolvedModel")),
        usage=usage_of(mapping(details.get("usage"))),
        stop_reason="end_turn",
        is_final=True,
    )
    if text := text_of(details.get("content")):
        block.parts.append(Answer(text=text))
    return block


def _content(result: Json) -> object:
    """A result's content: one text if it has only texts and images, and otherwise as it came."""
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
    """The text, the reasoning or the request for a call that one content block holds, if it holds any."""
    kind = item.get("type")
    if kind == "tool_use" and (call_id := string(item.get("id"))):
        # A copy: the application gets the same dict, and may change it before the span is made.
        return ToolRequest(id=call_id, name=string(item.get("name")) or "", input=dict(mapping(item.get("input"))))
    if kind in ("text", "thinking") and (text := string(item.get(kind))):
        return Answer(text=text, reasoning=kind == "thinking")
    return None
