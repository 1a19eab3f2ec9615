"""Copilot's log of a session. Subagents write to the same file, under their `agentId`. Nothing marks a turn's end."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from ... import tools
from ..._json import Json, count, mapping, mappings, nanoseconds, string
from ...events import INTERRUPTED, Answer, Failure, ToolRequest, Usage
from ..entries import Block, CallRequest, CallResult, Ending, Entry, PromptEntry, SubagentNote, exited, failed
from ..jsonl import lines_since

MARKS_ENDINGS = False
# What Copilot's hooks call a tool, by the name that its log has.
_HOOK_NAMES = {"bash": "Bash", "create": "Write", "edit": "Edit", "view": "Read", "task": "Agent"}


def read(path: str, since: int, subagents: Mapping[str, str]) -> Iterator[tuple[str | None, Entry]]:
    """Each entry from `since` on, with the id of its subagent."""
    commands: set[str] = set()  # The ids of the calls to a shell.
    for at, line in lines_since(path, since):
        for entry in _entries(line.get("type"), mapping(line.get("data")), at, commands):
            yield string(line.get("agentId")), entry


def _entries(kind: object, data: Json, at: int, commands: set[str]) -> list[Entry]:
    """The entries that one line gives. It adds the id of each call to a shell to `commands`."""
    call_id = string(data.get("toolCallId"))
    if kind == "user.message":
        return [PromptEntry(at, string(data.get("content")) or "")]
    if kind == "session.usage_record":
        return [_usage(mapping(data.get("usage")), at)]
    if kind == "assistant.message":
        requests = [_request(each) for each in mappings(data.get("toolRequests"))]
        commands.update(request.id for request in requests if tools.is_shell(request.name))
        return _message(data, requests, at)
    if kind == "tool.execution_complete" and call_id:
        return [_result(call_id, data, at, is_command=call_id in commands)]
    if kind == "subagent.started":
        return [SubagentNote(at, call_id=call_id)]
    if kind == "abort":
        return [Ending(at, INTERRUPTED)]
    if kind == "session.error":
        return [Ending(at, Failure("api_error", string(data.get("message"))))]
    return []


def _usage(usage: Json, at: int) -> Block:
    """The block that has a response's counts. Its text is on another line."""
    requested_at = None
    took = nanoseconds(usage.get("duration"))
    if took is not None:
        requested_at = at - took
    return Block(
        response_id=string(usage.get("apiCallId")) or f"response@{at}",
        at=at,
        model=string(usage.get("model")),
        usage=Usage(
            input_tokens=count(usage.get("inputTokens")),
            output_tokens=count(usage.get("outputTokens")),
            cache_read_input_tokens=count(usage.get("cacheReadTokens")),
            cache_write_input_tokens=count(usage.get("cacheWriteTokens")),
        ),
        is_final=True,
        requested_at=requested_at,
    )


def _request(request: Json) -> ToolRequest:
    name = string(request.get("name")) or ""
    return ToolRequest(
        id=str(request.get("toolCallId")), name=_HOOK_NAMES.get(name, name), input=request.get("arguments")
    )


def _message(data: Json, requests: list[ToolRequest], at: int) -> list[Entry]:
    response_id = string(data.get("apiCallId"))
    model = string(data.get("model"))
    if not (response_id or model):  # The CLI's own request for a background command's output.
        return [CallRequest(at, request) for request in requests]
    block = Block(response_id or f"response@{at}", at, model=model)
    if text := string(data.get("content")):
        block.parts.append(Answer(text=text))
    block.parts.extend(requests)
    return [block]


def _result(call_id: str, data: Json, at: int, is_command: bool) -> CallResult:
    output = mapping(data.get("result")).get("content")
    code = count(mapping(data.get("shellExecution")).get("exitCode"))
    if code is not None:
        return exited(call_id, at, code, output)
    if data.get("success") is False:
        error = mapping(data.get("error"))
        message = string(error.get("message"))
        if error.get("code") in ("denied", "rejected"):
            return failed(call_id, at, "denied", message)
        return failed(call_id, at, "error", message)
    # A command with no exit code goes on in the background, and so may a subagent.
    result = CallResult(call_id, at, content=output, in_background=True)
    if is_command:
        result.outcome = "unknown"
    return result
