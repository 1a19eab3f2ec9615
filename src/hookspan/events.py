"""What an agent did, as facts that name no agent or SDK. These events are all that the tracker hears.

The values that events carry come first, and then the events themselves, which `Event` at the end lists. In each, `at`
is when it happened.
Times are nanoseconds since the epoch. An id is unique among all the turns, subagents, calls, hooks and permission
requests of one tracker, except that a later turn may use a call's id again, and a response's id is unique only within
its owner. `owner` is the id of a turn or a subagent.

Values are as the agent gave them: the tracker passes them through the gate.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, TypeVar

# Frozen for the type checker only: a frozen dataclass takes three times as long to make.
if TYPE_CHECKING:
    from typing_extensions import dataclass_transform

    T = TypeVar("T")

    @dataclass_transform(frozen_default=True, kw_only_default=True)
    def _fact(cls: type[T]) -> type[T]: ...
else:
    _fact = dataclass(slots=True, kw_only=True)

# How a call ended. It is "deferred" if a hook put it off until the session is resumed.
Outcome = Literal["ok", "error", "denied", "interrupted", "unknown", "deferred"]


@dataclass(frozen=True, slots=True)
class Usage:
    """Token counts. `input_tokens` includes the cache's reads and writes; None means not known."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_write_input_tokens: int | None = None
    # Parts of the above, or priced beside them. Not every source has these, so they do not tell two counts apart.
    reasoning_tokens: int | None = field(default=None, compare=False)
    one_hour_write_tokens: int | None = field(default=None, compare=False)
    web_searches: int | None = field(default=None, compare=False)
    # How one call was served, in the API's words, which changes its price. A sum of calls has none of these.
    # They are left out of the repr, from which an import makes the digest that it stores for each turn.
    speed: str | None = field(default=None, compare=False, repr=False)
    inference_geo: str | None = field(default=None, compare=False, repr=False)
    service_tier: str | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class Charge:
    """The tokens that one model used, and what they cost.

    An estimate is from list prices, or is the agent's own guess for a model that it does not know. A lower bound has a
    count that never became final.
    """

    usage: Usage
    cost_usd: float | None = None
    is_estimate: bool = False
    is_lower_bound: bool = False


@dataclass(frozen=True, slots=True)
class Failure:
    """Why something failed. `type` is one of a few fixed words, and `message` is content."""

    type: str
    message: str | None = None
    exit_code: int | None = None
    stack: str | None = None

    @property
    def came_before_running(self) -> bool:
        """Whether a call that failed in this way was refused, so that its tool did nothing."""
        return self.type in ("denied", "hook_timeout", "unknown_tool", "invalid_input")


@dataclass(frozen=True, slots=True)
class CacheMiss:
    """A request did not find `tokens` in the prompt cache, and they cost `cost_usd` more than a hit would have."""

    reason: str
    tokens: int | None = None
    cost_usd: float | None = None
    is_inferred: bool = False  # The reason is ours, and not the API's.


INTERRUPTED = Failure("interrupted", "The turn was interrupted.")
SUBAGENT_STOPPED = Failure("interrupted", "The subagent was stopped.")
CUT_OFF = Failure("incomplete_response", "The response broke off before its end.")
NO_RESULT = Failure("no_result", "The agent never reported how this call ended.")
COMPACTION_FAILED = "compaction_failed"  # The type of a failure.


@_fact
class Prompt:
    """A prompt, as part of what a model call was sent."""

    text: str
    files: Sequence[str] = ()  # The names of those that it attaches.


@_fact
class AddedContext:
    """What a hook told the model. `field` is the key of the hook's answer that carries it, and `tool` its call's."""

    text: str
    field: str = "additionalContext"
    tool: str | None = None


@_fact
class Answer:
    """A text in a model's response: for its reader or, if it is `reasoning`, for the model itself."""

    text: str
    reasoning: bool = False


@_fact
class ToolRequest:
    """The model's request for a call, as part of its response. `id` is the call's."""

    id: str
    name: str
    input: object


@_fact
class ToolResult:
    """The result of the call `id`, as part of what a model call was sent."""

    id: str
    name: str
    result: object
    failed: bool
    input: object = None  # Only for the gate, to which it may show that the result is private.


@_fact
class ServerCall:
    """A tool that the API ran within a response. One block has its name and input, and a later one its result."""

    id: str
    at: int | None
    name: str | None = None
    input: object = None
    result: object = None
    failure: Failure | None = None


@_fact
class Instructions:
    """The system prompt, in its parts, and the definitions of the tools that the model was offered."""

    system: Sequence[str]
    tools: Sequence[Mapping[str, Any]]  # Each has a name, and perhaps a description and an input_schema.


def text_in(parts: Sequence[Answer | ToolRequest]) -> str:
    """What a response says to its reader."""
    return "\n".join(part.text for part in parts if isinstance(part, Answer) and not part.reasoning)


@_fact
class TurnStarted:
    """The agent took up a prompt, or began a turn by itself.

    `origin` says who began it: "user", or a word such as "task-notification". `caller` is the OpenTelemetry context in
    which the prompt was sent.
    """

    id: str
    at: int
    session_id: str | None = None
    prompt: str | None = None
    origin: str = "user"
    caller: Any = None


@_fact
class TurnIdentified:
    """The agent's own ids of the turn `id` became known, after it had started."""

    id: str
    session_id: str | None = None
    prompt_id: str | None = None


@dataclass(frozen=True)
class BrokenGuard:
    """A hook, or with the event "settings" a whole file, that is known before any run not to work as it was written.

    `name` is the hook's, or else that of its source, such as "project". It is never a path.
    """

    event: str
    name: str
    flaw: str

    def __str__(self) -> str:
        return f"{self.event} {self.name} {self.flaw}"

    @classmethod
    def from_text(cls, text: str) -> BrokenGuard:
        """The reverse of `str`, for what a span holds."""
        event, _, rest = text.partition(" ")
        name, _, flaw = rest.rpartition(" ")
        return cls(event, name, flaw)

    @property
    def is_open(self) -> bool:
        """Whether something is sure to go unchecked. A misspelt key may be as harmless as `timout`."""
        guards = self.event in ("settings", "PreToolUse", "PermissionRequest", "UserPromptSubmit", "PostToolUse")
        return guards and self.flaw != "misspelt_key"


@_fact
class TurnConfigured:
    """What the turn runs with, as far as it is known. Each of `dead_matchers` is an event and a pattern."""

    id: str
    dead_matchers: Sequence[str] = ()
    broken_guards: Sequence[BrokenGuard] = ()
    model: str | None = None
    fingerprint: str | None = None
    skill: str | None = None  # The one that its prompt invoked.
    instructions: Instructions | None = None
    folder: str | None = None  # Where the session began.
    branch: str | None = None
    servers: Sequence[str] = ()  # The MCP servers that it is meant to have.
    failed_servers: Sequence[str] = ()


@_fact
class PromptJoined:
    """The agent folded one more prompt into the turn `id`."""

    id: str
    prompt: str
    caller: Any = None


@_fact
class TurnEnded:
    """The turn `id` ended, with an answer or a failure.

    `usage` and `cost_usd` are what was billed since the previous turn ended, and `charges` is the same by model.
    `other_cost_usd` is the part that no model call or compaction accounts for.
    """

    id: str
    at: int
    answer: object = None
    usage: Usage | None = None
    cost_usd: float | None = None
    failure: Failure | None = None
    charges: Mapping[str, Charge] | None = None
    other_cost_usd: float | None = None


@_fact
class SubagentStarted:
    """A subagent began a run.

    Its parent is `call_id`, the call that launched it, or `owner` if that is not known. `name` is its type, and
    `agent_id` is the agent's own id of it.
    """

    id: str
    at: int
    owner: str
    call_id: str | None = None
    name: str | None = None
    agent_id: str | None = None
    prompt: str | None = None
    description: str | None = None


@_fact
class SubagentEnded:
    """The subagent's run `id` ended, with an answer or a failure."""

    id: str
    at: int
    answer: object = None
    failure: Failure | None = None


@_fact
class ModelAnswered:
    """One model call, from its request at `started` to the end of its response.

    `inputs` is what was new since the owner's previous model call, and `result_tokens` is what each result among them
    added, by call id. `response_id` is the API's id, if that is not `id`.
    """

    id: str | None
    at: int
    owner: str
    started: int
    inferred: bool = False  # `started` was worked out, since the agent did not say when it sent the request.
    model: str | None = None
    requested_model: str | None = None
    usage: Usage | None = None
    response_id: str | None = None
    inputs: Sequence[Prompt | AddedContext | ToolResult] = ()
    outputs: Sequence[Answer | ToolRequest] = ()
    finish_reason: str | None = None
    seconds_to_first_chunk: float | None = None
    failure: Failure | None = None
    status: int | None = None  # With which the API refused the call.
    max_tokens: int | None = None
    server_calls: Sequence[ServerCall] = ()
    cost_usd: float | None = None
    is_lower_bound: bool = False  # Its output count never became final.
    cache_miss: CacheMiss | None = None
    result_tokens: Mapping[str | None, int] | None = None


@_fact
class Compacted:
    """The agent put a summary in place of its conversation, between `started` and `at`.

    `charges` is what the summary cost, by model. `agent_id` is the CLI's id of the subagent, if the conversation is a
    subagent's.
    """

    id: str
    at: int
    owner: str
    started: int
    trigger: str | None = None
    tokens_before: int | None = None
    tokens_after: int | None = None
    charges: Mapping[str, Charge] | None = None
    agent_id: str | None = None
    keeps_latest: bool = False  # The newest messages were not summarised, and go out as they are.
    keeps_only_prompt: bool = False  # Those are the prompt and what follows it. Only a transcript shows this.
    failure: Failure | None = None  # With one, the conversation stays as it was. Only a client hears of that.


@_fact
class ModelChanged:
    """The agent fell back on another model."""

    at: int
    owner: str
    old: str | None
    new: str | None
    trigger: str | None = None


@_fact
class RateLimited:
    """The agent is near or past a rate limit. `status` and `kind` are in the agent's own words."""

    at: int
    owner: str
    status: str
    kind: str | None = None
    resets_at: int | None = None  # In seconds.


@_fact
class ModelRetried:
    """A request to the model failed with the HTTP `status`, and the agent tries again after `delay_ms`."""

    at: int
    owner: str
    attempt: int | None = None
    status: int | None = None
    error_type: str | None = None
    delay_ms: float | None = None


@_fact
class ToolStarted:
    """The agent took up a call of the tool `name`.

    `call_id` is the agent's id of the call, if that is not `id`. A call that `is_new` is known to be no late news of an
    earlier one, even if that had the same id.
    """

    id: str
    at: int
    owner: str
    name: str
    input: object = None
    inferred: bool = False  # `at` was worked out, and not observed.
    call_id: str | None = None
    is_on_server: bool = False  # The API ran it, within a response.
    is_new: bool = False


@_fact
class ToolInputChanged:
    """The call's input is not the one that it started with. None stands for one that is not known."""

    id: str
    at: int
    input: object


@_fact
class FilesChanged:
    """The call `id` changed these files, and `added` and `removed` so many lines.

    `count` is the number of files, if `paths` has been cut. If the changes are `shared`, another call may have made
    some of them.
    """

    id: str
    paths: Sequence[str]
    added: int
    removed: int
    shared: bool
    count: int | None = None


@_fact
class ToolEnded:
    """The call `id` ended, whether or not its tool ran."""

    id: str
    at: int
    outcome: Outcome = "ok"
    result: object = None
    failure: Failure | None = None
    denied_by: str | None = None
    allowed_by: str | None = None  # "hook" and "user" stand for a callback, if one allowed it.
    skill: str | None = None  # The one that it loaded.
    input_was_changed: bool | None = None  # By a hook or an approver. Only some agents say.
    was_running: bool = False  # Whether the agent says that an interrupt found its tool at work.
    repeats: int | None = None  # Its number among calls with the same input and result, from 2.
    result_tokens: int | None = None
    awaits_result_tokens: bool = False  # Its owner's next `ModelAnswered` may bring them.


@_fact
class HookStarted:
    """The hook named `callback` began to run for the hook event `event`.

    The answer of a `guard` can stop the call `call_id`, or a prompt. The agent does not wait for an `optional` hook.
    """

    id: str
    at: int
    owner: str | None
    event: str
    callback: str
    payload: Mapping[str, Any] | None  # None for a command hook, whose input we never see.
    call_id: str | None = None
    guard: bool = False
    optional: bool = False
    matcher: str | None = None


@_fact
class HookEnded:
    """The hook `id` ended. `output` is what it returned, and `decision` is what the agent makes of that."""

    id: str
    at: int
    outcome: Literal["ok", "raised", "cancelled"] = "ok"
    output: object = None
    decision: str | None = None
    reason: object = None
    failure: Failure | None = None
    stops_turn: bool = False
    failed_closed: bool = False  # It failed in a way that stopped what it guards.
    masks: bool = False  # It gave an output to stand in place of its call's own.


@_fact
class PermissionAsked:
    """The agent asked for permission to use `tool`. `callback` names the application's function, if one is asked."""

    id: str
    at: int
    owner: str | None
    tool: str
    call_id: str | None = None
    callback: str | None = None


@_fact
class PermissionAnswered:
    """The request for permission `id` was answered, or the asking failed."""

    id: str
    at: int
    decision: str | None = None
    reason: str | None = None
    failure: Failure | None = None
    stops_turn: bool = False
    guard_failed: Literal["open", "closed"] | None = None  # If the failure is the callback's own.


@_fact
class Connected:
    """The agent is ready for its first prompt, `seconds` after it was asked to start."""

    seconds: float


@_fact
class ConnectFailed:
    """The agent was asked to start at `started`, and never became ready."""

    at: int
    started: int
    failure: Failure


@_fact
class SessionStoreFailed:
    """Lines of the session did not reach the application's store. This may come even after `Closed`."""

    at: int
    message: str | None
    is_in_turn: bool = False  # A turn is running, though it may not have been told of yet.


@_fact
class ToolRaised:
    """The application's own code for the call `id` raised. The agent is told only the message."""

    id: str
    failure: Failure


@_fact
class StillRunning:
    """Nothing has happened. It is a chance to show what has been open since before the time `since`."""

    since: int


@_fact
class Closed:
    """Nothing more will come. What is still open ends with `outcome` and `failure`."""

    at: int
    outcome: Outcome
    failure: Failure


Incident = ModelRetried | ModelChanged | RateLimited
Event = (
    TurnStarted
    | TurnIdentified
    | TurnConfigured
    | PromptJoined
    | TurnEnded
    | SubagentStarted
    | SubagentEnded
    | ModelAnswered
    | Compacted
    | Incident
    | ToolStarted
    | ToolInputChanged
    | FilesChanged
    | ToolEnded
    | HookStarted
    | HookEnded
    | PermissionAsked
    | PermissionAnswered
    | Connected
    | ConnectFailed
    | SessionStoreFailed
    | ToolRaised
    | StillRunning
    | Closed
)
