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
from ...events import INTERRUPTED, Answer, Failure, Outcome, ToolRequest, Usage
from ..entries import Block, CallRequest, CallResult, CallStart, Ending, Entry, PromptEntry, exited, failed
from ..jsonl import lines_since, time_of
from .hooks import launched_in

MARKS_ENDINGS = True
_EXIT_CODE = re.compile(r'(?m)^(?:Process exited with code |Exit code: )(\d{1,9})$|"metadata":\{"exit_code":(\d{1,9})')


def read(path: str, since: int, subagents: Mapping[str, str]) -> Iterator[tuple[str | None, Entry]]:
    """Each entry from `since` on, with the id of its subagent. `subagents` has the path of each one's rollout."""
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
    """Turns the lines of one rollout into entries. It must be shown each line, in order."""

    def __init__(self, service_tier: str | None = None) -> None:
        self._service_tier = service_tier
        self._turn_id: str | None = None
        self._has_prompt = False  # If the turn has one, a further prompt joins it.
        self._model: str | None = None
        self._branch: str | None = None
        self._parts: list[Answer | ToolRequest] = []  # Of the response that is not counted yet.
        self._spoke_at: int | None = None  # When the model last said something that is not counted yet.
        self._total: object = None  # As the last `token_count` had it.
        self._outcomes: dict[str, Outcome] = {}  # Of the calls that are known to have ended, by id.

    def entries(self, line: Json, at: int) -> list[Entry]:
        """The entries that one line gives."""
        body = mapping(line.get("payload"))
        item = mapping(body.get("item"))
        kind = body.get("type") or line.get("type")
        if kind in ("task_started", "session_meta", "turn_context", "thread_settings_applied"):
            self._note_setting(kind, body)
            return []
        if kind == "user_message" or item.get("type") == "UserMessage":
            return [self._prompt(string(body.get("message")) or _text(item.get("content")), at)]
        if kind in ("task_complete", "turn_aborted"):
            return [self._ending(body, at)]
        if kind == "item_completed" and (call_id := string(item.get("id"))):
            return self._completed(call_id, item, started=nanoseconds(body.get("started_at_ms")), at=at)
        if kind in ("function_call_output", "custom_tool_call_output") and (call_id := string(body.get("call_id"))):
            return self._keep(self._result_in_output(call_id, body.get("output"), at))
        return self._of_response(kind, body, at)

    def _note_setting(self, kind: object, body: Json) -> None:
        """Keeps what a line says of the session or the turn, for the entries that follow."""
        if kind == "task_started":
            self._turn_id = string(body.get("turn_id"))
            self._has_prompt = False
        elif kind == "session_meta":
            self._branch = string(mapping(body.get("git")).get("branch"))
        elif kind == "turn_context":
            self._model = string(body.get("model"))
        elif kind == "thread_settings_applied":
            self._service_tier = _tier_in(body)

    def _of_response(self, kind: object, body: Json, at: int) -> list[Entry]:
        """Gathers the pieces of a response, and gives them as one block when its counts come."""
        if kind in ("function_call", "custom_tool_call"):
            return self._requested(body, at)
        if kind == "token_usage_record":
            return [self._response(body, mapping(body.get("usage")), at)]
        if kind == "token_count":
            return self._counted(mapping(body.get("info")), at)
        if kind in ("reasoning", "web_search_call") or (kind == "message" and body.get("role") == "assistant"):
            self._spoke_at = at
            if text := _text(body.get("summary") or body.get("content")):
                self._parts.append(Answer(text=text, reasoning=kind == "reasoning"))
        return []

    def _prompt(self, text: str, at: int) -> PromptEntry:
        prompt = PromptEntry(at, text, prompt_id=self._turn_id, joins=self._has_prompt, branch=self._branch)
        self._has_prompt = self._turn_id is not None
        return prompt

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
        if name == "exec_command":
            name = "Bash"  # As Codex's hooks call it.
        request = ToolRequest(id=call_id, name=name, input=input_)
        self._parts.append(request)
        return [CallRequest(at, request)]

    def _counted(self, info: Json, at: int) -> list[Entry]:
        """The response that a `token_count` line counts, unless the line only repeats earlier counts."""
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
        model = string(about.get("model")) or self._model
        block = Block(response_id, at, model=model, parts=self._parts, usage=counts, is_final=True)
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
        """When a call began to run and how it ended, from Codex's own record of it."""
        text = string(item.get("aggregated_output")) or string(item.get("stderr")) or ""
        status = item.get("status")
        if status == "declined":
            return self._keep(failed(call_id, at, "denied", text))

        entries: list[Entry] = []
        if started:
            entries.append(CallStart(call_id, started))
        code = count(item.get("exit_code"))
        if code is not None:
            was_killed = code < 0 or self._outcomes.get(call_id) == "interrupted"
            if not was_killed:  # The output of one that was says why.
                entries += self._keep(exited(call_id, at, code, text))
        elif status == "failed":
            entries += self._keep(failed(call_id, at, "error", text))
        return entries

    def _result_in_output(self, call_id: str, output: object, at: int) -> CallResult | None:
        """How a call ended, going by the words that the model is sent. None if they add nothing."""
        text = string(output) or ""
        head = text[:300]
        if call_id in self._outcomes:
            if re.fullmatch(r"Wall time: .*\naborted by user", text):  # Its exit code was from that kill.
                return failed(call_id, at, "interrupted", text)
            return None
        if "Process running with session" in head:
            return None
        if code := _EXIT_CODE.search(head) or _EXIT_CODE.search(text[-100:]):
            _, _, printed = text.partition("Output:\n")
            return exited(call_id, at, code=int(code[1] or code[2]), output=printed or text)
        if "aborted by user" in head:
            return failed(call_id, at, "interrupted", text)
        if re.search("blocked by PreToolUse|[Rr]ejected", head):
            return failed(call_id, at, "denied", text)
        if text.startswith(("unsupported", "failed to parse")):
            return failed(call_id, at, "error", text)
        return CallResult(
            call_id, at, content=output, outcome="unknown", launched=launched_in(output), in_background=True
        )

    def _keep(self, result: CallResult | None) -> list[Entry]:
        """The result as entries. Its outcome is remembered, since two lines may report one call."""
        if result is None:
            return []
        if result.outcome != "unknown":
            self._outcomes[result.call_id] = result.outcome
        return [result]


def _text(content: object) -> str:
    texts = [string(part.get("text")) for part in mappings(content)]
    return "\n".join(filter(None, texts))
