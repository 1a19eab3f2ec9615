"""The nodes of the tracker's tree. Each is one span, with what must be remembered about it until it ends."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from opentelemetry.context import Context
from opentelemetry.trace import INVALID_SPAN, NonRecordingSpan, Span, StatusCode, set_span_in_context

from .._faults import contained
from ..events import BrokenGuard, Charge, HookEnded

Attributes = Mapping[str, Any]


@dataclass(slots=True)
class Scope:
    """What all the spans of one turn or subagent share.

    Attributes:
        caller: The OpenTelemetry context in which the application sent the turn's prompt.
        attributes: Those that go on each of the spans. They have passed the gate.
        labels: The application's attributes that go on metrics.
    """

    caller: Context
    attributes: dict[str, Any]
    labels: Mapping[str, Any] = field(default_factory=dict)


@dataclass(slots=True, eq=False)
class Node:
    """One span, and its place in the tree. There is a node even if the span is not sampled, for the metrics' sake.

    Attributes:
        id: The id by which events name it.
        started: When it started, in nanoseconds since the epoch.
        scope: What it shares with the other spans of its turn or subagent.
        parent: The node above it, until it ends.
        tool: The tool of the call that it belongs to, as `gate.calls` judged that. It decides what is private.
        span: Its span, or its parent's if that is not sampled.
        sampled: Whether the sampler kept its span.
        recording: Whether it is sampled and has not ended. Content is built only then.
        latest: The last end among its children. It cannot end before that.
        shown: The attributes with which the watchers were last shown it, while it ran.
        attributes: Those that we have set on its span. All have passed the gate.
    """

    id: str
    started: int
    scope: Scope
    parent: Node | None = None
    tool: str | None = None
    span: Span = INVALID_SPAN
    sampled: bool = False
    recording: bool = False
    latest: int = 0
    shown: Attributes | None = None
    attributes: dict[str, Any] = field(default_factory=dict)
    _context: Context | None = None

    def context(self) -> Context:
        """The caller's context, with this span as its current one."""
        if self._context is None:
            self._context = set_span_in_context(self.span, self.scope.caller)
        return self._context

    def set(self, attributes: Attributes) -> None:
        """Sets these attributes on the span, but for those that are None. They must have passed the gate."""
        given = known(attributes)
        self.attributes.update(given)
        self.span.set_attributes(given)

    @contained
    def finish(self, attributes: Attributes, failed: bool, description: str | None) -> None:
        """Gives the span its last attributes and its status. `EndedSpan.send` then ends it."""
        span = self.span
        self.recording = False
        self._context = None
        try:
            self.set(attributes)
            if failed:
                span.set_status(StatusCode.ERROR, description)
        finally:
            if isinstance(self, (AgentNode, ToolNode)):  # These are remembered, and late children need only the ids.
                self.span = NonRecordingSpan(span.get_span_context())
                self.attributes = {}


@dataclass(slots=True, eq=False)
class AgentNode(Node):
    """A turn or a subagent.

    Attributes:
        prompts: The prompts that it has taken, not yet gated.
        stopped_by: The first callback that told it to stop.
        cost: What its own model calls and compactions have cost, in dollars.
        spending: Each of those charges with its model, until the metrics have them.
        is_turn: Whether it is a turn.
        broken_guards: The guards that cannot work and have been counted for this turn.
    """

    prompts: list[str] = field(default_factory=list)
    stopped_by: str | None = None
    cost: float | None = None
    spending: list[tuple[str | None, Charge]] = field(default_factory=list)
    is_turn: bool = False
    broken_guards: tuple[BrokenGuard, ...] = ()


@dataclass(slots=True, eq=False)
class ToolNode(Node):
    """A tool call.

    Attributes:
        name: The tool's name, as the agent gives it.
        call_id: The agent's own id of the call, which may differ from the node's.
        is_measured: Whether the model call that took its result in has come, so that its span need not wait for it.
        masks: How many hooks gave an output in place of its own.
        ended_hooks: Its PostToolUse hooks that have answered, each with the attributes of its verdict. Their spans
            wait until it is known whether any hook masks the output that they were shown.
        input: Its latest input, not yet gated.
        allowed_by: The first callback that allowed it, for each role: "hook", or "user" for `can_use_tool`.
        denied_by: The callbacks that refused it.
        failed_guards: The callbacks that failed on it.
        waiting_on: The guards that have not answered yet: each one's callback, by the id of its hook.
    """

    name: str = ""
    call_id: str = ""
    is_measured: bool = False
    masks: int = 0
    ended_hooks: list[tuple[HookNode, HookEnded, Attributes]] = field(default_factory=list)
    input: object = None
    allowed_by: dict[str, str] = field(default_factory=dict)
    denied_by: tuple[str, ...] = ()
    failed_guards: tuple[str, ...] = ()
    waiting_on: dict[str, str] = field(default_factory=dict)


@dataclass(slots=True, eq=False)
class HookNode(Node):
    """One run of a hook.

    Attributes:
        event: The hook event, such as PreToolUse.
        callback: The name of the callback or the command.
        guard: Whether it may refuse something.
        owner: The id of the turn or subagent that it runs for.
        input: Its payload as gated JSON.
        fields_but_output: The payload less the call's output. It replaces `input` if that output is masked.
        has_answered: Whether its end has come. Its span may stay open after that, until its call ends.
        unreviewed: The fields of its payload and its answer that no allowlist knows.
    """

    event: str = ""
    callback: str = ""
    guard: bool = False
    owner: str | None = None
    input: str | None = None
    fields_but_output: Mapping[str, Any] | None = None
    has_answered: bool = False
    unreviewed: list[str] = field(default_factory=list)


@dataclass(slots=True, eq=False)
class PermissionNode(Node):
    """A request for permission to run a call.

    Attributes:
        callback: The name of the `can_use_tool` callback that was asked, if one was.
        owner: The id of the turn or subagent that asks.
    """

    callback: str | None = None
    owner: str | None = None


class Place(Protocol):
    """Gives the parent and scope for a new span: the first known node among some ids, or else the root."""

    def __call__(self, *candidates: str | None) -> tuple[Node | None, Scope]: ...


def known(attributes: Attributes) -> dict[str, Any]:
    """The attributes that have a value. A span cannot hold None."""
    return {name: value for name, value in attributes.items() if value is not None}


def title(*words: str | None) -> str:
    """A span's name, from those of its words that are known."""
    return " ".join(filter(None, words))


def timing(inferred: bool) -> str:
    """The value of the attribute that says whether a span's times were seen or worked out."""
    if inferred:
        return "inferred"
    return "observed"
