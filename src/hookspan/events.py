"""What an agent did, as facts that name no agent or SDK.

Times are nanoseconds since the epoch. An id is unique among all the turns, subagents, calls, hooks and permission
requests of one tracker, except that a later turn may use a call's or a response's id again. `owner` is the id of a
turn or a subagent. Values are as the agent gave them: the tracker passes them through the gate.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeVar

# Frozen for the type checker only: a frozen dataclass takes three times as long to make.
if TYPE_CHECKING:
    from typing_extensions import dataclass_transform

    T = TypeVar("T")

    @dataclass_transform(frozen_default=True)
    def _fact(cls: type[T]) -> type[T]: ...
else:
    _fact = dataclass(slots=True)

Outcome = Literal["ok", "error", "denied", "interrupted", "unknown"]


@dataclass(frozen=True, slots=True)
class Usage:
    """Token counts. `input_tokens` includes the cache's reads and writes; None means not known."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_write_input_tokens: int | None = None


@dataclass(frozen=True, slots=True)
class Failure:
    """`type` is one of a few fixed words, and `message` is content."""

    type: str
    message: str | None = None
    exit_code: int | None = None
    stack: str | None = None


INTERRUPTED = Failure("interrupted", "The turn was interrupted.")
CUT_OFF = Failure("incomplete_response", "The response broke off before its end.")
NO_RESULT = Failure("no_result", "The agent never reported how this call ended.")


@_fact
class Prompt:
    text: str


@_fact
class Answer:
    text: str
    reasoning: bool = False


@_fact
class ToolRequest:
    id: str
    name: str
    input: object


@_fact
class ToolResult:
    id: str
    name: str
    result: object
    failed: bool


def text_in(parts: Sequence[Answer | ToolRequest]) -> str:
    """What a response says to its reader."""
    return "\n".join(part.text for part in parts if isinstance(part, Answer) and not part.reasoning)


@_fact
class TurnStarted:
    """`caller` is the OpenTelemetry context in which the prompt was sent."""

    id: str
    at: int
    session_id: str | None = None
    prompt: str | None = None
    origin: str = "user"
    caller: Any = None


@_fact
class TurnIdentified:
    id: str
    session_id: str | None = None
    prompt_id: str | None = None


@_fact
class TurnConfigured:
    """What the turn runs with. Each of `dead_matchers` is an event and a pattern."""

    id: str
    dead_matchers: Sequence[str] = ()


@_fact
class PromptJoined:
    """The agent folded one more prompt into the turn `id`."""

    id: str
    prompt: str
    caller: Any = None


@_fact
class TurnEnded:
    """`usage` and `cost_usd` are what was billed since the previous turn ended."""

    id: str
    at: int
    answer: object = None
    usage: Usage | None = None
    cost_usd: float | None = None
    failure: Failure | None = None


@_fact
class SubagentStarted:
    """`owner` is the parent if `call_id`, the call that launched the subagent, is not known."""

    id: str
    at: int
    owner: str
    call_id: str | None = None
    name: str | None = None
    agent_id: str | None = None
    prompt: str | None = None


@_fact
class SubagentEnded:
    id: str
    at: int
    answer: str | None = None
    failure: Failure | None = None


@_fact
class ModelAnswered:
    """`inputs` is what was new since the owner's previous model call."""

    id: str | None
    at: int
    owner: str
    started: int
    inferred: bool = False
    model: str | None = None
    requested_model: str | None = None
    usage: Usage | None = None
    inputs: Sequence[Prompt | ToolResult] = ()
    outputs: Sequence[Answer | ToolRequest] = ()
    finish_reason: str | None = None
    seconds_to_first_chunk: float | None = None
    failure: Failure | None = None


@_fact
class ModelRetried:
    at: int
    owner: str
    attempt: int | None = None
    status: int | None = None
    error_type: str | None = None
    delay_ms: float | None = None


@_fact
class ToolStarted:
    """`call_id` is the agent's id of the call, if that is not `id`."""

    id: str
    at: int
    owner: str
    name: str
    input: object = None
    inferred: bool = False
    call_id: str | None = None


@_fact
class ToolInputChanged:
    id: str
    input: object


@_fact
class FilesChanged:
    """`count` is the number of files, if `paths` has been cut. `shared`: another call may have made some changes."""

    id: str
    paths: Sequence[str]
    added: int
    removed: int
    shared: bool
    count: int | None = None


@_fact
class ToolEnded:
    id: str
    at: int
    outcome: Outcome = "ok"
    result: object = None
    failure: Failure | None = None
    denied_by: str | None = None
    allowed_by: str | None = None  # "hook" and "user" stand for a callback, if one allowed it.


@_fact
class HookStarted:
    """A guard's answer can stop the call `call_id`, or a prompt. The agent does not wait for an `optional` hook."""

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
    id: str
    at: int
    outcome: Literal["ok", "raised", "cancelled"] = "ok"
    output: object = None
    decision: str | None = None
    reason: object = None
    failure: Failure | None = None
    stops_turn: bool = False


@_fact
class PermissionAsked:
    id: str
    at: int
    owner: str | None
    tool: str
    call_id: str | None = None
    callback: str | None = None


@_fact
class PermissionAnswered:
    id: str
    at: int
    decision: str | None = None
    reason: str | None = None
    failure: Failure | None = None
    stops_turn: bool = False


@_fact
class Closed:
    """Nothing more will come. What is still open ends with `outcome` and `failure`."""

    at: int
    outcome: Outcome
    failure: Failure


Event = (
    TurnStarted
    | TurnIdentified
    | TurnConfigured
    | PromptJoined
    | TurnEnded
    | SubagentStarted
    | SubagentEnded
    | ModelAnswered
    | ModelRetried
    | ToolStarted
    | ToolInputChanged
    | FilesChanged
    | ToolEnded
    | HookStarted
    | HookEnded
    | PermissionAsked
    | PermissionAnswered
    | Closed
)
