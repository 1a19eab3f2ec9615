"""The one reader of Claude Code's transcripts, for a traced client, command hooks and old logs alike.

A session's transcript is `CONFIG/projects/FOLDER/SESSION.jsonl`, and each subagent has its own in `SESSION/subagents/`.
It is the only place with a response's final token counts. A turn with one call looks like this:

    user          the prompt, with a new `promptId`           PromptEntry
    attachment    a file that it names, or a hook's context   (goes into the PromptEntry), ContextEntry
    api-request   when the request was sent                   (goes into the next Block)
    assistant     a line for each content block               Block
    call-started  only for a call that may write              CallStart
    user          the tool's result                           CallResult
    assistant     the answer                                  Block
    system        `stop_hook_summary`, once Stop hooks ran    Ending

Not every `user` line is a prompt. The CLI also writes as the user its notes to the model (`isMeta`), a compaction's
summary, a command's output, and the news of an interrupt, of which no hook tells.

The file grows while it is read, so `read` gives what is new and leaves a half-written line for the next time.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from ..._json import MILLISECOND, Json, count, mapping, mappings, number, parse, string
from ...charges import Charges, beyond
from ...events import CUT_OFF, INTERRUPTED, AddedContext, Compacted, Failure, ModelRetried, ToolRequest
from ...tools import RESUMING_PROMPT, WAKE_PREFIX, is_mcp
from ..entries import (
    Block,
    CallRequest,
    CallResult,
    CallStart,
    ContextEntry,
    Continuation,
    Ending,
    Entry,
    HookRun,
    PromptEntry,
    Totals,
)
from ..hook_event import origin_of
from ..jsonl import FIRST_LOOK, skip_history, time_of
from . import attachments, commands, outcomes
from .messages import block_of, compaction_of, fallback_of, message_text, results_of, text_of
from .opening import Opening, Place, task_in
from .totals import totals_of
from .versions import DETAILS_CALLS, version_in

# Lines that begin like this are large, and give no entry, so they are skipped unparsed.
BULK = (b'{"type":"api-request-blob"', b'{"type":"api-request-shape"')
# A brief reader takes only the lines that have one of these words, as a key or as a value.
_BRIEF = re.compile(
    rb'"(?:assistant|api-request|user|queued_command|displayPath|call-started|compact_boundary'
    rb'|hook_\w+|async_hook_response|stop_hook_summary|preventContinuation|max_turns_reached)"'
)
_DISORDER = 50 * MILLISECOND  # By which lines that are made together, as those of /clear are, may be out of order.
_INTERRUPT_NOTICE = re.compile(r"\[Request interrupted by user[^\]]*\]\s*")
_STOP_FEEDBACK = "Stop hook feedback"
_OWN_REQUEST = ("sdk", "agent", "repl")  # Others are side calls, such as for a title.
_COMMAND_OUTPUT = ("<local-command-std", "<bash-std")
_ENDINGS = {"hook_stopped_continuation": "stopped_by_hook", "max_turns_reached": "error_max_turns"}


class Transcript:
    """Follows one transcript, and gives its entries from the time `since` on.

    A `brief` reader is for a traced client. It leaves out what frames have told already, which is tool results and the
    text of responses, and so reads faster.
    """

    def __init__(self, path: Path, since: int, brief: bool = False) -> None:
        self.path = path
        self._since = since
        self._brief = brief

        # How far the file has been read.
        self.is_missing = False  # At the last read.
        self._offset: int | None = None  # None until the file has been found.
        self._opening = Opening(path)
        self._began: int | None = None  # The time of the first line that was read.
        self._latest: int | None = None  # The time of the last, for a line that has none of its own.
        self._totals: Charges | None = {}  # As the last process left them. None if that is not known.

        # The latest prompt, to which later lines may add.
        self._command: PromptEntry | None = None  # If a command was the last thing that the user said.
        self._unanswered: PromptEntry | None = None  # The prompt, until the model has it.
        self._prompt_uuid: str | None = None  # Of its line, until the model answers.

        # What is known of the next response before it comes.
        self._request: Json = {}  # The latest `api-request` line.
        self._requested_at: int | None = None
        self._streams_tried = 0  # The requests for it that the API did not refuse.
        self._failed_servers: list[str] = []

        # The latest block of a response.
        self._last_block: str | None = None  # Its uuid, or else its response's id.
        self._unfinished: Block | None = None  # The block, if it had no stop reason.

        # The ids of calls that have no result yet.
        self._started_calls: set[str] = set()
        self._mcp_calls: dict[str, str] = {}  # Each with its tool's name.
        self._reading_mcp_tools: set[str] = set()
        self._deferred: ToolRequest | None = None  # A call that waits for the session to be resumed.

        # The Stop hooks that are running.
        self._stop_was_refused = False
        self._stop_hooks: set[tuple[str | None, str | None]] = set()  # The id and name of each run already given.
        self._before_summary: list[tuple[Json, int]] = []  # Their attachments and times, held for their summary.

    @property
    def found(self) -> bool:
        """Whether any read has found the file."""
        return self._offset is not None

    def read(self) -> list[Entry]:
        """The entries that were appended since the last call."""
        self.is_missing = False
        try:
            if self._offset == os.stat(self.path).st_size:
                return []
            with open(self.path, "rb", FIRST_LOOK) as file:
                entries: list[Entry] = []
                for line in self._lines(file):
                    entries += self.entries_of(line)
                return entries
        except OSError:
            self.is_missing = True
            return []

    def take_start_of(self, call_id: str) -> bool:
        """Whether the call has had a `call-started` line. It is then forgotten."""
        has_started = call_id in self._started_calls
        self._started_calls.discard(call_id)
        return has_started

    def _lines(self, file: BinaryIO) -> Iterator[Json]:
        """The whole lines that are new and of interest. A file that has shrunk is read anew."""
        if self._offset is None or self._offset > os.fstat(file.fileno()).st_size:
            self._offset = skip_history(file, self._since)
            has_skipped_lines = self._offset > 0
            self._opening = Opening(self.path, is_past=has_skipped_lines)
            self._totals = {}
            if has_skipped_lines:
                self._totals = None  # They may have been on one of those lines.
        file.seek(self._offset)
        for line in file:
            if not line.endswith(b"\n"):
                return
            self._offset += len(line)
            if line.startswith(BULK):
                continue
            if self._brief and (b'"tool_result"' in line[:400] or not _BRIEF.search(line)):
                continue
            yield parse(line)

    def entries_of(self, line: Json) -> list[Entry]:
        """The entries that one line gives. The lines must come in the file's order, since they build on each other."""
        kind = line.get("type")
        if kind == "cost-state":
            return self._cost_state(line)
        place = self._opening.place_of(line)
        at = self._time_of(line)
        self._latest = at
        if at is None or place is Place.INHERITED:
            return []
        self._notice_inherited_totals(kind, at)
        if at < self._since:
            return []

        if kind == "assistant":
            return self._assistant(line, at)
        if place is Place.TASK:
            return [self._prompt(task_in(line), at, line)]
        if kind == "user":
            return self._user(line, at)
        if kind == "attachment":
            return self._attachment(mapping(line.get("attachment")), at)
        if kind == "system":
            return self._system(line, at)
        if kind == "call-started":
            return self._call_started(line, at)
        if kind == "queue-operation":
            return self._queued(line, at)
        if kind == "api-request":
            self._note_request(line, at)
        return []

    def _time_of(self, line: Json) -> int | None:
        """The line's time, or else that of the line before it."""
        at = time_of(line) or self._latest
        # A queued prompt is dated when it was queued, which may be turns ago. It is no history if its place is not.
        if at and at < self._since and mapping(line.get("attachment")).get("type") == "queued_command":
            return self._latest or at
        return at

    def _notice_inherited_totals(self, kind: object, at: int) -> None:
        """Marks the running totals as unknown if this line shows that the session did not begin at zero.

        A forked session begins with a line of its own, and then has its parent's older ones, and its totals.
        """
        if kind != "call-started":  # That line is written at once, ahead of older ones.
            self._began = self._began or at
        if kind in ("assistant", "system") and at < max(self._since, (self._began or 0) - _DISORDER):
            self._totals = None

    def _call_started(self, line: Json, at: int) -> list[Entry]:
        call_id = string(line.get("toolUseId"))
        if call_id is None:
            return []
        self._started_calls.add(call_id)
        return [CallStart(call_id, at)]

    def _queued(self, line: Json, at: int) -> list[Entry]:
        """The only line that says when a resumed session took up its deferred call."""
        request = self._deferred
        if request is None or line.get("content") != RESUMING_PROMPT:
            return []
        self._deferred = None
        return [CallRequest(request=request, at=at)]

    def _note_request(self, line: Json, at: int) -> None:
        """Keeps an `api-request` line for the response that answers it."""
        if not str(line.get("querySource")).startswith(_OWN_REQUEST):
            return
        self._requested_at = self._requested_at or at  # Retries belong to the same call.
        self._request = line
        self._streams_tried += 1

    def _cost_state(self, line: Json) -> list[Entry]:
        """The running totals that a process wrote as it exited, and what it added to them."""
        before = self._totals
        self._totals = totals_of(line.get("modelUsage"))
        increment = None
        if before is not None:
            increment = beyond(self._totals, before)
        has_unknown_model = line.get("hasUnknownModelCost") is True
        return [Totals(at=0, charges=self._totals, increment=increment, has_unknown_model=has_unknown_model)]

    def _assistant(self, line: Json, at: int) -> list[Entry]:
        block = block_of(line, with_parts=not self._brief)
        if block:
            block.at = at
            block.cost = number(line.get("costUSD"))  # Only the oldest CLIs say.
            self._add_request(block, line)
        # After a stream that gave nothing, the CLI asks for the whole response at once.
        was_streamed = self._streams_tried < 2 and len(mappings(mapping(line.get("message")).get("content"))) < 2

        # The model has answered, so nothing waits for it any more.
        self._requested_at = None
        self._streams_tried = 0
        self._stop_was_refused = False
        self._command = None
        self._unanswered = None

        if line.get("isApiErrorMessage"):
            ending = Ending(at, Failure("api_error", message_text(line)), is_final=False)  # The CLI may try again.
            if block is None:
                return [ending]
            return [block, ending]
        if block is None:
            return []
        if block.is_final and was_streamed and _broke_off(line):
            block.is_final = False
            block.failure = CUT_OFF
        self._last_block = block.uuid or block.response_id
        self._prompt_uuid = None
        for part in block.parts:
            if isinstance(part, ToolRequest) and is_mcp(part.name):
                self._mcp_calls[part.id] = part.name
        return [*self._broken_off_before(block), block]

    def _add_request(self, block: Block, line: Json) -> None:
        """Adds to `block` what earlier lines said of the request that it answers."""
        params = mapping(self._request.get("params"))
        requested_model = line.get("requestedModel")
        if block.failure and not requested_model:
            requested_model = params.get("model")
        block.requested_at = self._requested_at
        block.requested_model = string(requested_model)
        block.max_tokens = count(params.get("max_tokens"))
        block.shape = string(self._request.get("shapeHash"))
        block.failed_servers = tuple(self._failed_servers)
        self._failed_servers.clear()

    def _compaction(self, line: Json, at: int) -> Compacted:
        kept = mapping(mapping(line.get("compactMetadata")).get("preservedSegment"))
        first_kept = string(kept.get("headUuid"))
        keeps_only_prompt = first_kept is not None and first_kept == self._prompt_uuid
        return replace(compaction_of(line, at), keeps_only_prompt=keeps_only_prompt)

    def _broken_off_before(self, block: Block) -> list[Block]:
        """A failed block for the response before `block`, if that broke off.

        It did if it has no end, and is followed by another request with nothing new in it.
        """
        unfinished = self._unfinished
        self._unfinished = None
        if block.stop_reason is None:
            self._unfinished = block
        if unfinished is None or unfinished.request == block.request:
            return []
        return [replace(unfinished, parts=[], failure=CUT_OFF)]

    def _results(self, line: Json, at: int) -> list[Entry]:
        results = results_of(line, at)
        for result in results:
            result.only_reads = self._only_reads(result, line)
        return [*results]

    def _only_reads(self, result: CallResult, line: Json) -> bool | None:
        """Whether the CLI took the call for one that only reads, or None if it does not show.

        A call that may write has a `call-started` line. In a subagent none has, but an MCP call's result says so,
        unless it failed. Then only an earlier call of the same tool can tell.
        """
        mcp_tool = self._mcp_calls.pop(result.call_id, None)
        if self.take_start_of(result.call_id) or "mcpCallNotReadOnly" in line:
            return False
        if not result.shows_that_it_ran or version_in(line.get("version")) < DETAILS_CALLS:
            return None
        if not line.get("isSidechain"):
            return True
        if mcp_tool and not result.failure:
            self._reading_mcp_tools.add(mcp_tool)
        if mcp_tool in self._reading_mcp_tools:
            return True
        return None

    def _user(self, line: Json, at: int) -> list[Entry]:
        """Tells a prompt from the results of calls, and from all else that the CLI writes in the user's name."""
        self._unfinished = None
        if results := self._results(line, at):
            return results
        self._requested_at = None
        self._streams_tried = 0
        text = message_text(line)
        if line.get("isMeta") and "origin" not in line:  # One with an origin is a message from another agent.
            return self._note_to_the_model(text, at)
        if line.get("isCompactSummary") or text.startswith(_COMMAND_OUTPUT):
            return []
        if _INTERRUPT_NOTICE.fullmatch(text):
            return [Ending(at, INTERRUPTED)]
        if line.get("isMeta") and WAKE_PREFIX in text:  # The gate knows such news by how it begins.
            text = text[text.index(WAKE_PREFIX) :]
        return [self._prompt(text, at, line)]

    def _note_to_the_model(self, text: str, at: int) -> list[Entry]:
        """Reads the two notes that matter: a command's skill, and a Stop hook's refusal."""
        if self._command and text.startswith("Base directory for this skill"):
            self._command.skill = self._command.text.split()[0].removeprefix("/")
        if text.startswith(_STOP_FEEDBACK):
            self._stop_was_refused = True
            return [Continuation(at), ContextEntry(at, AddedContext(text=text, field="reason"))]
        return []

    def _prompt(self, text: str, at: int, line: Json) -> PromptEntry:
        prompt = _prompt_of(text, at, line)
        prompt.prompt_id = string(line.get("promptId"))
        prompt.permission_mode = string(line.get("permissionMode"))
        prompt.branch = string(line.get("gitBranch"))
        prompt.after = self._last_block
        self._prompt_uuid = string(line.get("uuid"))
        self._command = None
        if prompt.is_command and prompt.text:
            self._command = prompt
        self._unanswered = prompt
        return prompt

    def _attachment(self, attachment: Json, at: int) -> list[Entry]:
        kind = string(attachment.get("type"))
        if kind == "queued_command":
            prompt = _prompt_of(text_of(attachment.get("prompt")), at, attachment)
            prompt.joins = True
            self._unanswered = prompt
            return [prompt]
        if kind == "hook_deferred_tool":
            self._deferred = attachments.deferred_call_in(attachment)
            return [CallResult(self._deferred.id, at, outcome="deferred"), Ending(at)]
        if kind in _ENDINGS:
            return [Ending(at, Failure(_ENDINGS[kind]))]
        if self._unanswered and (file := attachments.file_in(attachment)):
            self._unanswered.files.append(file)
        self._failed_servers += attachments.failed_servers_in(attachment)
        entries = self._hook_run(attachment, at)
        repeats_feedback = self._stop_was_refused and kind == "hook_blocking_error"
        if not repeats_feedback and (context := attachments.context_in(attachment)):
            entries.append(ContextEntry(at, context))
        return entries

    def _system(self, line: Json, at: int) -> list[Entry]:
        subtype = line.get("subtype")
        if line.get("preventContinuation"):
            return self._blocked_prompt(line, at)
        if subtype == "stop_hook_summary":
            return self._stop_summary(line, at)
        if subtype == "compact_boundary":
            self._unanswered = None  # The files that follow are the CLI's own choice.
            return [self._compaction(line, at)]
        if subtype == "local_command" and self._unanswered and self._unanswered.text.startswith("/"):
            # This line is the only sign of the end of a command that forks, and of a /compact that failed.
            self._unanswered = None
            printed = string(line.get("content")) or ""
            failure = outcomes.of_compaction(_tagged("local-command-stderr", printed))
            return [Ending(at, failure, answer=_tagged("local-command-stdout", printed))]
        if subtype == "model_fallback":
            return [fallback_of(line, at)]
        if subtype == "api_error":
            self._streams_tried = max(0, self._streams_tried - 1)  # An earlier stream that gave nothing still counts.
            return [_retry_of(line, at)]
        if subtype == "turn_duration":
            return [Ending(at)]
        return []

    def _stop_summary(self, line: Json, at: int) -> list[Entry]:
        """The runs of the Stop hooks, and then the turn's end, unless one of them sent the agent back to work."""
        prompts = commands.prompts_at_stop(line)
        runs_with_own_line = [commands.run_of(attachment, when, prompts) for attachment, when in self._before_summary]
        entries = self._new_runs(runs_with_own_line)
        entries += self._new_runs(commands.runs_at_stop(line, at, prompts))
        self._before_summary.clear()
        self._stop_hooks.clear()
        goes_on = self._stop_was_refused or line.get("hookAdditionalContext")
        if not goes_on:
            entries.append(Ending(at))
        return entries

    def _blocked_prompt(self, line: Json, at: int) -> list[Entry]:
        """The whole turn of a prompt that a hook blocked. It may have no line of its own, but the notice quotes it."""
        notice = string(line.get("content")) or ""
        text = notice.partition("\n\nOriginal prompt: ")[2]
        entries: list[Entry] = []
        has_own_line = self._unanswered is not None and self._unanswered.text == text
        if not line.get("isSidechain") and not has_own_line:
            entries.append(self._prompt(text, at, line))
        self._unanswered = None
        entries += self._new_runs([commands.refusal_in(notice, at)])
        entries.append(Ending(at, Failure("prompt_blocked")))
        return entries

    def _hook_run(self, attachment: Json, at: int) -> list[Entry]:
        if attachment.get("hookEvent") == "Stop":  # Only the summary that follows tells a command from a prompt.
            self._before_summary.append((attachment, at))
            return []
        return self._new_runs([commands.run_of(attachment, at)])

    def _new_runs(self, runs: Iterable[HookRun | None]) -> list[Entry]:
        """The runs that have not been given yet. A Stop hook that has a line of its own is in the summary too."""
        new = [run for run in runs if run and (run.call_id, run.name) not in self._stop_hooks]
        self._stop_hooks.update((run.call_id, run.name) for run in new if run.event.endswith("Stop"))
        return [*new]


def subagent_path(main: Path, agent_id: str) -> Path:
    """Where a subagent of the session with the transcript `main` has its own."""
    return main.with_suffix("") / "subagents" / f"agent-{agent_id}.jsonl"


def _retry_of(line: Json, at: int) -> ModelRetried:
    return ModelRetried(
        at=at,
        owner="",
        attempt=count(line.get("retryAttempt")),
        status=count(mapping(line.get("error")).get("status")),
        delay_ms=number(line.get("retryInMs")),
    )


def _broke_off(line: Json) -> bool:
    """Whether this line's stream broke off, although the line has a stop reason.

    Such a stream is written with its provisional count, and by newer CLIs with a made-up stop reason. Those versions
    number a stream's blocks, and add `stop_details` only when its real end comes.
    """
    return "apiBlockIndex" in line and "stop_details" not in line["message"]


def _prompt_of(text: str, at: int, line: Json) -> PromptEntry:
    command = _as_typed(text)
    prompt = PromptEntry(at, command or text, is_command=command is not None)
    prompt.origin, prompt.task_id = origin_of(text)
    stated = string(mapping(line.get("origin")).get("kind"))
    if stated and stated != "human":
        prompt.origin = stated
    return prompt


def _as_typed(text: str) -> str | None:
    """A slash or `!` command as the person typed it. The transcript has it in tags."""
    if text.startswith("<bash-input>"):
        return "!" + _tagged("bash-input", text)
    if text.startswith(("<command-name>", "<command-message>")):
        return f"{_tagged('command-name', text)} {_tagged('command-args', text)}".strip()
    return None


def _tagged(tag: str, text: str) -> str:
    """What stands between `<tag>` and `</tag>` in `text`, or "" if they are not there."""
    return text.partition(f"<{tag}>")[2].rpartition(f"</{tag}>")[0]
