"""The frames that Claude Code sends to the SDK, as typed values. `at` is the CLI's own time, which old ones lack.

A turn with one call, as the SDK reads it:

    Request (UserPromptSubmit), Init, Assistant (one for each content block), Request (PreToolUse),
    Request (PostToolUse), User (the call's result), Assistant, Request (Stop), TurnResult

There is a `Request` only where the application has a callback. A subagent's frames name the call that launched it,
and the Task frames tie that call to the subagent's id. A subagent of a subagent sends only Task frames and requests.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from ..._json import Json
from ...charges import Charges
from ...events import Compacted, Failure, ModelChanged, ModelRetried, RateLimited, Usage
from ..entries import Block, CallResult

POST_EVENTS = ("PostToolUse", "PostToolUseFailure")
WORKFLOW_AGENT = "workflow-subagent"


@dataclass(slots=True)
class Launch:
    """What a frame, a hook or a call's input says of a subagent."""

    agent_id: str | None = None
    name: str | None = None
    prompt: str | None = None
    description: str | None = None


@dataclass(slots=True)
class Init:
    at: int | None
    session_id: str | None
    cwd: str | None
    added_folders: list[object]
    tools: list[str]
    pending_servers: list[str]  # MCP servers whose tools are not known yet.
    plugins: list[str]  # Their folders.
    version: tuple[int, ...] | None
    permission_mode: str | None
    model: str | None
    skills: list[object]
    servers: dict[str, str] = field(default_factory=dict)  # The status of each MCP server, by name.

    @property
    def failed_servers(self) -> list[str]:
        """Such as "failed" and "needs-auth". One that is pending may yet start, and one that is disabled should not."""
        return [name for name, status in self.servers.items() if status not in ("connected", "pending", "disabled")]


@dataclass(slots=True)
class Compacting:
    pass


@dataclass(slots=True)
class SettingsRejected:
    """Sent from SDK 0.2.205 on. `keys` has each ignored file's path, with the key at fault if the CLI names one."""

    keys: dict[str, str | None]


@dataclass(slots=True)
class ModeChanged:
    permission_mode: str


@dataclass(slots=True)
class NoVerdict:
    """Some hook of a call gave no usable answer. If that was an agent hook, the transcript has no word of it."""

    event: str
    call_id: str


@dataclass(slots=True)
class Assistant:
    """A block of a response or, with none, a notice of the CLI's. `launched_by` is a call's id, in a subagent."""

    at: int | None
    launched_by: str | None
    launch: Launch | None
    block: Block | None
    is_error: bool = False
    seconds_to_first_chunk: float | None = None


@dataclass(slots=True)
class StreamEnd:
    """The last response's final count. Only an application that asked for partial messages gets it."""

    launched_by: str | None
    usage: Usage  # A gateway may send all of it only now.
    stop_reason: str


@dataclass(slots=True)
class User:
    results: list[CallResult]
    says_cut_off: bool  # The CLI tells the model that its last response broke off.
    session_id: str | None


@dataclass(slots=True)
class TaskStarted:
    """A task is a subagent or a command that may go on in the background."""

    at: int | None
    task_id: str
    call_id: str | None
    parent_task_id: str | None
    launch: Launch | None  # None for a command or a workflow.
    in_background: bool
    is_workflow: bool
    is_skill: bool
    session_id: str | None


@dataclass(slots=True)
class WorkflowAgent:
    """A subagent that a workflow's script runs. It sends no frames of its own."""

    launch: Launch
    started: int | None
    ended: int | None
    failure: Failure | None


@dataclass(slots=True)
class TaskProgress:
    task_id: str
    last_tool: str | None
    workflow_agents: list[WorkflowAgent]


@dataclass(slots=True)
class TaskUpdated:
    task_id: str
    in_background: bool
    has_ended: bool
    at: int | None
    failure: Failure | None


@dataclass(slots=True)
class TaskNotification:
    at: int | None
    task_id: str
    call_id: str | None
    failure: Failure | None
    is_ambient: bool


@dataclass(slots=True)
class PermissionDenied:
    call_id: str | None


@dataclass(slots=True)
class News:
    """An event that lacks only its owner and, if its time is 0, that."""

    agent_id: str | None
    event: Compacted | ModelChanged | ModelRetried | RateLimited


@dataclass(slots=True)
class TurnResult:
    at: int | None
    uuid: str | None
    session_id: str | None
    origin: str
    duration: int
    prompt_uuids: list[str] | None
    answer: object
    failure: Failure | None
    called_no_model: bool
    is_error: bool
    own_usage: Usage  # Of the turn's main conversation, without subagents.
    totals: Charges  # These run on from turn to turn.
    increment: Charges | None  # Since the last result. Only newer versions say.
    deferred_call: str | None


@dataclass(slots=True)
class Request:
    """The CLI asks something of the application: `kind` is "hook", "permission" or "mcp"."""

    kind: str
    call_id: str | None
    tool: str
    input: object
    agent_id: str | None = None
    # The rest is for hooks.
    event: str | None = None
    agent_type: str | None = None
    session_id: str | None = None
    transcript_path: str | None = None
    prompt_id: str | None = None
    prompt: str | None = None
    duration: int | None = None
    result: CallResult | None = None
    payload: Json = field(default_factory=dict)


Frame = (
    Init
    | Compacting
    | ModeChanged
    | NoVerdict
    | SettingsRejected
    | Assistant
    | StreamEnd
    | User
    | TaskStarted
    | TaskProgress
    | TaskUpdated
    | TaskNotification
    | PermissionDenied
    | News
    | TurnResult
    | Request
)
