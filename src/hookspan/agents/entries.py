"""What an agent's log says, in the same words for every agent. Claude Code's frames give blocks and results too.

A turn reads as: `PromptEntry`, then for each model response one or more `Block`s and a `CallResult` for each call
that they asked for, then an `Ending`. Times are nanoseconds since the epoch. A compaction, a retry and the like are
the tracker's own events already, with no owner yet.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from ..charges import Charges
from ..events import (
    INTERRUPTED,
    AddedContext,
    Answer,
    CacheMiss,
    Compacted,
    Failure,
    HookEnded,
    HookStarted,
    Incident,
    Outcome,
    ServerCall,
    ToolEnded,
    ToolRequest,
    Usage,
)

# The errors that a tool can also end with because its turn was interrupted.
_PLAIN_ERRORS = ("tool_error", "exit_code", "timeout")


@dataclass(slots=True)
class PromptEntry:
    """A prompt as the agent took it in."""

    at: int
    text: str
    prompt_id: str | None = None
    origin: str = "user"
    task_id: str | None = None  # The background work whose end this prompt reports.
    joins: bool = False  # It was handed to the model in the middle of a turn.
    is_command: bool = False  # A slash or `!` command, which the agent may answer with no model call.
    after: str | None = None  # The uuid of the last block before it in the log.
    permission_mode: str | None = None
    branch: str | None = None
    skill: str | None = None  # The one that the command invoked.
    digest: str | None = None  # Only where a hook told of it.
    files: list[str] = field(default_factory=list)  # The names of those that it attaches.


@dataclass(slots=True)
class ContextEntry:
    """A hook added something to the conversation."""

    at: int
    context: AddedContext


@dataclass(slots=True)
class Block:
    """One piece of a model response. The output count in `usage` is provisional unless the block `is_final`."""

    response_id: str
    at: int | None
    model: str | None = None
    parts: list[Answer | ToolRequest] = field(default_factory=list)
    usage: Usage | None = None
    stop_reason: str | None = None
    is_final: bool = False
    uuid: str | None = None  # The same in a frame and in the transcript.
    is_opening: bool = False  # It only says that the response has begun, and no log has it.
    request: str | None = None  # The agent's own id of the request that it answers.
    requested_at: int | None = None
    requested_model: str | None = None
    cost: float | None = None
    failure: Failure | None = None
    status: int | None = None  # With which the API refused the call.
    max_tokens: int | None = None
    shape: str | None = None  # The agent's digest of the request's system prompt and tools.
    failed_servers: tuple[str, ...] = ()  # MCP servers whose failure was logged just before it.
    server_calls: list[ServerCall] = field(default_factory=list)
    advice: list[tuple[str | None, Usage]] = field(default_factory=list)  # Other models that the API consulted.
    stated_miss: CacheMiss | None = None  # The API's own word on why it lost the cache.


@dataclass(slots=True)
class CallRequest:
    """A call that is asked for before its response has an id, or by the agent itself."""

    at: int
    request: ToolRequest


@dataclass(slots=True)
class CallStart:
    """The tool began to run, so whoever was asked for permission has given it."""

    call_id: str
    at: int


@dataclass(slots=True)
class HookRun:
    """A run of someone else's hook, which ended at `at`. `mistake` says, in our words, why it did not guard.

    With `complains_of`, it is only the agent's complaint about a hook that it does not name: that it threw away a new
    "input" or "output", or that it got no "verdict".
    """

    at: int
    event: str
    name: str | None
    call_id: str | None = None
    duration: int = 0
    decision: str | None = None
    reason: str | None = None
    stops_turn: bool = False
    failure: Failure | None = None
    mistake: str | None = None
    matcher: str | None = None
    updated_input: object = None
    # These are left out of the repr, from which an import makes the digest that it stores for each turn.
    updated_output: object = field(default=None, repr=False)
    tool_output: object = field(default=None, repr=False)  # What it was shown, if that is known.
    command: str | None = field(default=None, repr=False)  # Only to find it in the settings: it may hold a secret.
    server: str | None = field(default=None, repr=False)  # An HTTP hook's host and port, for the application's log.
    complains_of: str | None = field(default=None, repr=False)
    caution: str | None = field(default=None, repr=False)
    failed_closed: bool = field(default=False, repr=False)

    @property
    def depends_on_the_call(self) -> bool:
        """Whether it can be judged only once its call has ended."""
        return self.updated_input is not None or self.updated_output is not None or self.complains_of is not None

    @property
    def has_span(self) -> bool:
        """Whether the run gets a span. A complaint does only if no hook that is known could be blamed."""
        return self.complains_of is None or self.failure is not None

    def fail(
        self,
        type_: str,
        mistake: str,
        *,
        message: str | None = None,
        exit_code: int | None = None,
        closed: bool = False,
    ) -> None:
        """Notes its first failure. If it failed `closed`, what it guards did not go ahead."""
        if self.failure is None:
            self.failure = Failure(type_, message or mistake, exit_code)
            self.mistake = mistake
            self.failed_closed = closed

    def events(self, id_: str, owner: str | None, call: str | None) -> tuple[HookStarted, HookEnded]:
        """The run as the tracker's two events. `call` is the tracker's id of its call, if it has one."""
        name = self.name or "command"
        began = self.at - self.duration
        started = HookStarted(
            id=id_,
            at=began,
            owner=owner,
            event=self.event,
            callback=name,
            payload=None,
            call_id=call,
            guard=True,
            matcher=self.matcher,
        )
        ended = HookEnded(
            id=id_,
            at=self.at,
            outcome="ok",
            output=None,
            decision=self.decision,
            reason=self.reason,
            failure=self.failure,
            stops_turn=self.stops_turn,
            failed_closed=self.failed_closed,
            masks=self.updated_output is not None,
        )
        return started, ended


@dataclass(slots=True)
class CallResult:
    """How a tool call ended. With `is_guess`, only the wording of `content` says that the tool did not run."""

    call_id: str
    at: int | None
    content: object = None
    outcome: Outcome = "ok"
    failure: Failure | None = None
    denied_by: str | None = None
    is_guess: bool = False
    launched: str | None = None  # The id of the subagent or background command that it started.
    in_background: bool = False
    allowed_by: str | None = None  # "hook", "user", "rule" or "mode", where the agent says.
    refusal: HookRun | None = None  # Of a hook that blocked it.
    skill: str | None = None  # The one that it loaded.
    workflow: str | None = None  # The id of the run that it began, which has subagents of its own.
    last_response: Block | None = None  # Of a subagent that the call waited for. It has no id.
    input_was_changed: bool | None = None  # By a hook or an approver, where the agent says.
    was_running: bool = False  # Whether the agent says that an interrupt found its tool at work.
    only_reads: bool | None = None  # Where the agent shows whether it took the call for one that may write.

    @property
    def shows_that_it_ran(self) -> bool:
        """Whether the call got as far as its tool. A call can also fail in the checks that come before permission."""
        return self.failure is None or (self.outcome == "error" and self.allowed_by is not None)

    def given(self, ran: bool = False, refused: bool = False, interrupted: bool = False) -> CallResult:
        """This result in the light of what was seen elsewhere.

        `ran`: the tool was seen to run, so an error that reads like a refusal is the tool's own.
        `refused`: the agent announced a denial. `interrupted`: the turn was interrupted while the call was open.
        """
        if self.failure is None:
            return self
        if refused:
            return self._as("denied", "denied", self.denied_by or "config")
        result = self
        if ran and self.is_guess:
            result = self._as("error", "tool_error")
        if interrupted and result.failure and result.failure.type in _PLAIN_ERRORS:
            return result._as("interrupted", "interrupted")
        return result

    def as_event(
        self, id_: str, at: int, *, repeats: int | None = None, awaits_result_tokens: bool = False
    ) -> ToolEnded:
        """The result as the tracker's event for the call `id_`."""
        denied_by = self.denied_by
        if self.refusal and not denied_by:
            denied_by = self.refusal.name or "hook"
        return ToolEnded(
            id=id_,
            at=at,
            outcome=self.outcome,
            result=self.content,
            failure=self.failure,
            denied_by=denied_by,
            allowed_by=self.allowed_by,
            skill=self.skill,
            input_was_changed=self.input_was_changed,
            was_running=self.was_running,
            repeats=repeats,
            awaits_result_tokens=awaits_result_tokens,
        )

    def _as(self, outcome: Outcome, error_type: str, denied_by: str | None = None) -> CallResult:
        """A copy with another outcome, which is no guess. It keeps the failure's message."""
        failure = replace(self.failure or Failure(error_type), type=error_type)
        return replace(self, outcome=outcome, failure=failure, denied_by=denied_by, is_guess=False, refusal=None)


@dataclass(slots=True)
class Ending:
    """The turn or subagent stopped. Unless that `is_final`, the agent may still go back to work."""

    at: int
    failure: Failure | None = None
    is_final: bool = True
    answer: str | None = None  # Where no response of its own has it.


@dataclass(slots=True)
class Continuation:
    """A Stop hook sent the agent back to work."""

    at: int


@dataclass(slots=True)
class SubagentNote:
    """What is known of a subagent apart from its conversation."""

    at: int
    name: str | None = None  # Its type.
    call_id: str | None = None  # Of the call that launched it.
    is_finished: bool = False
    in_background: bool = False
    description: str | None = None
    workflow: str | None = None  # The id of the workflow's run that it belongs to.


@dataclass(slots=True)
class Totals:
    """The agent's own running totals, written as it exits. `increment` is what this process added, if that is known."""

    at: int
    charges: Charges
    increment: Charges | None
    has_unknown_model: bool = False  # The agent made up the cost of some model, and does not say of which.


Entry = (
    PromptEntry
    | ContextEntry
    | Block
    | HookRun
    | CallRequest
    | CallStart
    | CallResult
    | Ending
    | Continuation
    | SubagentNote
    | Totals
    | Compacted
    | Incident
)


def exited(call_id: str, at: int, code: int, output: object) -> CallResult:
    """The result of a shell command."""
    if code == 0:
        return CallResult(call_id, at, output)
    failure = Failure("exit_code", f"Exit code {code}\n{output or ''}".strip(), code)
    return CallResult(call_id, at, content=output or failure.message, outcome="error", failure=failure)


def failed(call_id: str, at: int, outcome: Outcome, text: str | None) -> CallResult:
    """The result of a call that failed, was denied or was interrupted, with `text` as its message."""
    error_type: str = outcome
    if outcome == "error":
        error_type = "tool_error"
    return CallResult(call_id, at, content=text, outcome=outcome, failure=Failure(error_type, text))


def without_text(entry: Entry) -> Entry:
    """`entry` with its ids, times and counts, and nothing that a person, a model or a tool said."""
    if isinstance(entry, PromptEntry):
        return replace(entry, text="", files=[])
    if isinstance(entry, ContextEntry):
        return replace(entry, context=replace(entry.context, text=""))
    if isinstance(entry, CallRequest):
        return replace(entry, request=replace(entry.request, input=None))
    if isinstance(entry, Block):
        return _block_without_text(entry)
    if isinstance(entry, SubagentNote):
        return replace(entry, description=None)
    if isinstance(entry, CallResult):
        return _result_without_text(entry)
    if isinstance(entry, HookRun):
        return _run_without_text(entry)
    if isinstance(entry, Ending) and entry.failure is not INTERRUPTED:
        return replace(entry, answer=None, failure=_without_message(entry.failure))
    return entry


def _block_without_text(block: Block) -> Block:
    requests = [replace(part, input=None) for part in block.parts if isinstance(part, ToolRequest)]
    server_calls = [replace(call, input=None, result=None) for call in block.server_calls]
    return replace(block, parts=[*requests], server_calls=server_calls, failure=_without_message(block.failure))


def _result_without_text(result: CallResult) -> CallResult:
    bare = replace(result, content=None, failure=_without_message(result.failure))
    if result.last_response:
        bare.last_response = replace(result.last_response, parts=[])
    if result.refusal:
        bare.refusal = _run_without_text(result.refusal)
    return bare


def _run_without_text(run: HookRun) -> HookRun:
    bare = replace(run, reason=None, updated_input=None, failure=_without_message(run.failure))
    if run.updated_output is not None:
        bare.updated_output = ""  # That it gave one is no secret.
    return bare


def _without_message(failure: Failure | None) -> Failure | None:
    if failure is None:
        return None
    return replace(failure, message=None)
