"""Codex's log of a session, which it calls a rollout. Each subagent has one of its own.

    task_started            names the turn
    thread_settings_applied the service tier, only when a setting changes
    item_completed          a UserMessage (once `user_message`)           PromptEntry
    message, function_call  the pieces of a response, which has no id yet CallRequest
    token_usage_record      its id and counts (once only `token_count`)   Block
    item_completed          a command's exit code                         CallResult
    function_call_output    what the model is told of the call            CallResult, if it adds anything
    task_complete           or `turn_aborted`                             Ending

`token_count` also repeats the last counts whenever the rate limits change. It is taken for a response only if its
total has grown, and the model has said something that no record has counted yet.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from mmap import ACCESS_READ, mmap

from ..._json import Json, count, mapping, mappings, nanoseconds, parse, string
from ...events import INTERRUPTED, Answer, Failure, ToolRequest, Usage
from ..entries import Block, CallRequest, CallResult, CallStart, Ending, Entry, PromptEntry, exited, failed
from ..jsonl import lines_since, time_of
from .hooks import launched_in

MARKS_ENDINGS = True
_EXIT_CODE = re.compile(r'(?m)^(?:Process exited with code |Exit code: )(\d{1,9})$|"metadata":\{"exit_code":(\d{1,9})')


def read(path: str, since: int, subagents: Mapping[str, str]) -> Iterator[tuple[str | None, Entry]]:
    logs: dict[str, str | None] = {log: agent_id for agent_id, log in subagents.items()}
    logs[path] = None
    for log, agent_id in logs.items():
        rollout = Rollout(service_tier=_tier_before(log, since))
        for at, line in lines_since(log, since):
            for entry in rollout.entries(line, at):
                yield agent_id, entry


def _tier_before(path: str, since: int) -> str | None:
    """The service tier that was in force at `since`. It may have been set many turns ago, so search from the end."""
    # An empty file cannot be mapped.
    with suppress(OSError, ValueError), open(path, "rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as log:
        end = len(log)
        while since and (found := log.rfind(b'"thread_settings_applied"', 0, end)) >= 0:
            end = log.rfind(b"\n", 0, found) + 1
            log.seek(end)
            line = parse(log.readline())
            body = mapping(line.get("payload"))
            if body.get("type") == "thread_settings_applied" and (time_of(line) or 0) < since:
                return _tier_in(body)
    return None


def _tier_in(applied: Json) -> str | None:
    return string(mapping(applied.get("thread_settings")).get("service_tier"))


class Rollout:
    def __init__(self, service_tier: str | None = None) -> None:
        self._service_tier = service_tier
        self._turn_id: str | None = None
        self._has_prompt = False
        self._model: str | None = None
        self._branch: str | None = None
        self._parts: list[Answer | ToolRequest] = []
        self._spoke_at: int | None = None  # When the model last said something that is not counted yet.
        self._total: object = None
        self._results: dict[str, CallResult] = {}

    def entries(self, line: Json, at: int) -> list[Entry]:
        body = mapping(line.get("payload"))
        item = mapping(body.get("item"))
        kind = body.get("type") or line.get("type")
        if kind == "task_started":
            self._turn_id = string(body.get("turn_id"))
            self._has_prompt = False
        elif kind == "session_meta":
            self._branch = string(mapping(body.get("git")).get("branch"))
        elif kind == "turn_context":
            self._model = string(body.get("model"))
        elif kind == "thread_settings_applied":
            self._service_tier = _tier_in(body)
        elif kind == "user_message" or item.get("type") == "UserMessage":
            return [self._prompt(string(body.get("message")) or _text(item.get("content")), at)]
        elif kind in ("reasoning", "web_search_call") or (kind == "message" and body.get("role") == "assistant"):
            self._said(_text(body.get("summary") or body.get("content")), at, reasoning=kind == "reasoning")
        elif kind in ("function_call", "custom_tool_call"):
            return self._requested(body, at)
        elif kind == "token_usage_record":
            return [self._response(body, mapping(body.get("usage")), at)]
        elif kind == "token_count":
            return self._counted(mapping(body.get("info")), at)
        elif kind in ("task_complete", "turn_aborted"):
            return [self._ending(body, at)]
        elif kind == "item_completed" and (call_id := string(item.get("id"))):
            return self._completed(call_id, item, nanoseconds(body.get("started_at_ms")), at)
        elif kind in ("function_call_output", "custom_tool_call_output") and (call_id := string(body.get("call_id"))):
            return self._keep(self._told(call_id, body.get("output"), at))
        return []

    def _prompt(self, text: str, at: int) -> PromptEntry:
        prompt = PromptEntry(at, text, self._turn_id, joins=self._has_prompt, branch=self._branch)
        self._has_prompt = self._turn_id is not None
        return prompt

    def _said(self, text: str, at: int, reasoning: bool) -> None:
        self._spoke_at = at
        if text:
            self._parts.append(Answer(text=text, reasoning=reasoning))

    def _requested(self, body: Json, at: int) -> list[Entry]:
        self._spoke_at = at
        call_id = string(body.get("call_id"))
        name = string(body.get("name")) or ""
        if call_id is None or name == "write_stdin":  # That one polls a command, whose own call gets the result.
            return []
        try:
            input_ = json.loads(body["arguments"])
        except (ValueError, LookupError, TypeError):
            input_ = body.get("input")
        request = ToolRequest(id=call_id, name="Bash" if name == "exec_command" else name, input=input_)
        self._parts.append(request)
        return [CallRequest(at, request)]

    def _counted(self, info: Json, at: int) -> list[Entry]:
        total = info.get("total_token_usage")
        if total is None or total == self._total:
            return []
        self._total = total
        if self._spoke_at is None:
            return []
        # Named by the total, not the time: a fork copies these lines, and dates them anew.
        about = {"response_id": f"{self._turn_id}#{mapping(total).get('total_tokens') or self._spoke_at}"}
        return [self._response(about, mapping(info.get("last_token_usage")), self._spoke_at)]

    def _response(self, about: Json, usage: Json, at: int) -> Block:
        response_id = string(about.get("response_id")) or f"{self._turn_id}@{at}"
        counts = Usage(
            input_tokens=count(usage.get("input_tokens")),
            output_tokens=count(usage.get("output_tokens")),
            cache_read_input_tokens=count(usage.get("cached_input_tokens")),
            cache_write_input_tokens=count(usage.get("cache_write_input_tokens")),
            reasoning_tokens=count(usage.get("reasoning_output_tokens")),
            service_tier=self._service_tier,
        )
        block = Block(response_id, at, string(about.get("model")) or self._model, self._parts, counts, is_final=True)
        self._parts = []
        self._spoke_at = None
        return block

    def _ending(self, body: Json, at: int) -> Ending:
        self._parts = []
        self._has_prompt = False
        if body.get("type") == "turn_aborted":
            return Ending(at, INTERRUPTED)
        if body.get("error"):
            return Ending(at, Failure("api_error", string(mapping(body["error"]).get("message"))))
        return Ending(at)

    def _completed(self, call_id: str, item: Json, started: int | None, at: int) -> list[Entry]:
        text = string(item.get("aggregated_output")) or string(item.get("stderr")) or ""
        status = item.get("status")
        code = count(item.get("exit_code"))
        earlier = self._results.get(call_id)
        result = None
        if status == "declined":
            return self._keep(failed(call_id, at, "denied", text))
        if code is not None:
            was_killed = code < 0 or (earlier and earlier.outcome == "interrupted")  # Then its output says why.
            result = None if was_killed else exited(call_id, at, code, text)
        elif status == "failed":
            result = failed(call_id, at, "error", text)
        start: list[Entry] = [CallStart(call_id, started)] if started else []
        return start + self._keep(result)

    def _told(self, call_id: str, output: object, at: int) -> CallResult | None:
        text = string(output) or ""
        head = text[:300]
        if call_id in self._results:
            was_killed = re.fullmatch(r"Wall time: .*\naborted by user", text)  # Its exit code was from that kill.
            return failed(call_id, at, "interrupted", text) if was_killed else None
        if "Process running with session" in head:
            return None
        if code := _EXIT_CODE.search(head) or _EXIT_CODE.search(text[-100:]):
            return exited(call_id, at, int(code[1] or code[2]), text.partition("Output:\n")[2] or text)
        if "aborted by user" in head:
            return failed(call_id, at, "interrupted", text)
        if re.search("blocked by PreToolUse|[Rr]ejected", head):
            return failed(call_id, at, "denied", text)
        if text.startswith(("unsupported", "failed to parse")):
            return failed(call_id, at, "error", text)
        return CallResult(call_id, at, output, "unknown", launched=launched_in(output), in_background=True)

    def _keep(self, result: CallResult | None) -> list[Entry]:
        if result is None:
            return []
        if result.outcome != "unknown":
            self._results[result.call_id] = CallResult(result.call_id, result.at, outcome=result.outcome)
        return [result]


def _text(content: object) -> str:
    return "\n".join(text for part in mappings(content) if (text := string(part.get("text"))))
