"""The frames that Claude Code sends to the SDK, as typed values. `wire.py` makes them.

In each, `at` is the time that the CLI put on the frame, in nanoseconds since the epoch, or None if it put none.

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
    """What the CLI runs with. It sends this as each turn begins, after any UserPromptSubmit request."""

    at: int | None
    session_id: str | None
    cwd: str | None
    added_folders: list[object]  # Where the agent may work, besides `cwd`.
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
        """The names of the MCP servers with a status such as "failed" or "needs-auth".

        One that is pending may yet start, and one that is disabled is not meant to.
        """
        return [name for name, status in self.servers.items() if status not in ("connected", "pending", "disabled")]


@dataclass(slots=True)
class Compacting:
    """The CLI has begun to summarise a conversation or, with a `failure`, has given that up."""

    at: int | None
    agent_id: str | None
    failure: Failure | None = None


@dataclass(slots=True)
class SettingsRejected:
    """The CLI ignores some settings files. It says so from 2.1.358 (SDK 0.2.205) on.

    `keys` has the path of each such file, with the key at fault if the CLI names one.
    """

    keys: dict[str, str | None]


@dataclass(slots=True)
class ModeChanged:
    """The session has a new permission mode."""

    permission_mode: str


@dataclass(slots=True)
class NoVerdict:
    """Some hook of a call gave no usable answer. If that was an agent hook, the transcript has no word of it."""

    event: str
    call_id: str


@dataclass(slots=True)
class Assistant:
    """One block of a model's response or, if `block` is None, a notice of the CLI's own.

    In a subagent, `launched_by` is the id of the call that launched it, and `launch` is what the frame says of it.
    """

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
    """What goes back to the model: the results of calls, or a notice of the CLI's."""

    results: list[CallResult]
    says_cut_off: bool  # The CLI tells the model that its last response broke off.
    session_id: str | None


@dataclass(slots=True)
class TaskStarted:
    """A task has begun. A task is a subagent, a workflow, or a command that may go on in the background.

    For a subagent, `task_id` is what hooks call its `agent_id`. `call_id` is the call that launched the task.
    """

    at: int | None
    task_id: str
    call_id: str | None
    parent_task_id: str | None
    launch: Launch | None  # None for a command or a workflow.
    in_background: bool
    is_workflow: bool
    is_skill: bool
    is_nested: bool  # A subagent began it. If that one is a workflow's, there is no `parent_task_id`.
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
    """A task is still at work. For a workflow, this is where its subagents are listed."""

    task_id: str
    last_tool: str | None
    workflow_agents: list[WorkflowAgent]


@dataclass(slots=True)
class TaskUpdated:
    """A task has moved to the background, or has ended. `at` and `failure` count only if it `has_ended`."""

    task_id: str
    in_background: bool
    has_ended: bool
    at: int | None
    failure: Failure | None


@dataclass(slots=True)
class TaskNotification:
    """A task has ended. `failure` is None if it completed."""

    at: int | None
    task_id: str
    call_id: str | None
    failure: Failure | None
    is_ambient: bool


@dataclass(slots=True)
class PermissionDenied:
    """The CLI refused a call by itself: a deny rule covers it, or there is no callback to approve it."""

    call_id: str | None


@dataclass(slots=True)
class News:
    """A compaction, a change of model, a retry or a rate limit, which is nearly ready for the tracker.

    Whoever passes `event` on must fill in its owner, and also its time if that is 0.
    """

    agent_id: str | None
    event: Compacted | ModelChanged | ModelRetried | RateLimited


@dataclass(slots=True)
class TurnResult:
    """The end of a turn, with its answer and its bill."""

    at: int | None
    uuid: str | None
    session_id: str | None
    origin: str  # Who began the turn: "user", or the CLI's word, such as "task-notification".
    duration: int  # In nanoseconds.
    prompt_uuids: list[str] | None  # Of the prompts that the turn answered, if they were sent with one.
    answer: object
    failure: Failure | None
    called_no_model: bool
    is_error: bool
    own_usage: Usage  # Of the turn's main conversation, without subagents.
    totals: Charges  # These run on from turn to turn.
    increment: Charges | None  # Since the last result. The CLI says so from 2.1.358 on.
    deferred_call: str | None  # The id of a call that a hook put off until the session is resumed.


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
    duration: int | None = None  # How long the tool ran, in nanoseconds.
    result: CallResult | None = None  # For the `POST_EVENTS`.
    payload: Json = field(default_factory=dict)


TaskFrame = TaskStarted | TaskProgress | TaskUpdated | TaskNotification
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
