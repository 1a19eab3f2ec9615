"""A span in the tree, with what the tracker must remember about it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from opentelemetry.context import Context
from opentelemetry.trace import INVALID_SPAN, NonRecordingSpan, Span, StatusCode, set_span_in_context

from .._faults import contained
from ..events import BrokenGuard, Charge, HookEnded

Attributes = Mapping[str, Any]


@dataclass(slots=True)
class Scope:
    """What all the spans of one turn or subagent share."""

    caller: Context
    attributes: dict[str, Any]
    labels: Mapping[str, Any] = field(default_factory=dict)  # The application's attributes that go on metrics.


@dataclass(slots=True, eq=False)
class Node:
    id: str
    started: int
    scope: Scope
    parent: Node | None = None
    tool: str | None = None  # Of the call that this belongs to, as `gate.calls` judged it. It decides what is private.
    span: Span = INVALID_SPAN
    sampled: bool = False
    recording: bool = False  # Sampled, and not yet ended.
    latest: int = 0  # The last end among its children.
    shown: Attributes | None = None  # What it was last shown with, while it ran.

    attributes: dict[str, Any] = field(default_factory=dict)  # Those that we have set, all through the gate.
    _context: Context | None = None

    def context(self) -> Context:
        if self._context is None:
            self._context = set_span_in_context(self.span, self.scope.caller)
        return self._context

    def set(self, attributes: Attributes) -> None:
        given = known(attributes)
        self.attributes.update(given)
        self.span.set_attributes(given)

    @contained
    def finish(self, attributes: Attributes, failed: bool, description: str | None) -> None:
        """Gives the span the last that it gets from this node."""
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
    """A turn or a subagent."""

    prompts: list[str] = field(default_factory=list)
    stopped_by: str | None = None
    cost: float | None = None  # Of its own model calls and compactions.
    spending: list[tuple[str | None, Charge]] = field(default_factory=list)  # By model, until the metrics have it.
    is_turn: bool = False
    broken_guards: tuple[BrokenGuard, ...] = ()  # Those that the metrics have.


@dataclass(slots=True, eq=False)
class ToolNode(Node):
    name: str = ""
    call_id: str = ""  # The agent's own.
    is_measured: bool = False  # The model call that took its result in has been told of.
    masks: int = 0  # How many hooks gave an output in place of its own.
    # Its PostToolUse hooks that have ended. Their spans wait until it is known whether any hook masks its output.
    ended_hooks: list[tuple[HookNode, HookEnded, Attributes]] = field(default_factory=list)
    input: object = None
    allowed_by: dict[str, str] = field(default_factory=dict)  # The callback that did, as a "hook" or for the "user".
    denied_by: tuple[str, ...] = ()
    failed_guards: tuple[str, ...] = ()
    waiting_on: dict[str, str] = field(default_factory=dict)  # Callbacks, by their hook's id.


@dataclass(slots=True, eq=False)
class HookNode(Node):
    event: str = ""
    callback: str = ""
    guard: bool = False
    owner: str | None = None
    input: str | None = None
    fields_but_output: Mapping[str, Any] | None = None  # Its input, should its call's output turn out to be masked.
    has_answered: bool = False
    unreviewed: list[str] = field(default_factory=list)


@dataclass(slots=True, eq=False)
class PermissionNode(Node):
    callback: str | None = None
    owner: str | None = None


def known(attributes: Attributes) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value is not None}


def title(*words: str | None) -> str:
    return " ".join(filter(None, words))


def timing(inferred: bool) -> str:
    return "inferred" if inferred else "observed"
