"""Opens and closes spans by id, each exactly once, and remembers recent ones as parents for late children."""

from __future__ import annotations

from collections import OrderedDict
from typing import Any, TypeVar

from opentelemetry.trace import SpanKind, Tracer

from .. import _names as names
from .._faults import contained
from .._recent import remember
from ..events import Failure
from ..privacy import Gate
from .held import EndedSpan, HeldCalls
from .nodes import AgentNode, Attributes, Node, ToolNode, known

N = TypeVar("N", bound=Node)
_REMEMBERED = 256


class Tree:
    def __init__(self, tracer: Tracer, gate: Gate) -> None:
        self.open: dict[str, Node] = {}
        self.held = HeldCalls()
        self._tracer = tracer
        self._gate = gate
        # Each one's parent and end. The garbage collector passes over plain tuples, and a server has very many.
        self._ended: OrderedDict[str, tuple[str | None, int]] = OrderedDict()
        self._ended_calls: OrderedDict[str, Node] = OrderedDict()
        self._ended_agents: OrderedDict[str, Node] = OrderedDict()  # Apart, so that a long turn cannot push them out.

    def find(self, id_: str | None) -> Node | None:
        if not id_:
            return None
        if id_ in self.open:
            return self.open[id_]
        return self._ended_calls.get(id_) or self._ended_agents.get(id_)

    def has_seen(self, id_: str) -> bool:
        return id_ in self.open or id_ in self._ended or id_ in self._ended_agents

    def is_repeat(self, id_: str, owner: str, started: int) -> bool:
        """Some models number their calls anew in each turn. Such a call has another owner, and starts later."""
        if id_ in self._ended and id_ not in self.open:
            earlier_owner, ended = self._ended[id_]
            return earlier_owner == owner or started < ended
        return self.has_seen(id_)

    def running(self, id_: str, kind: type[N]) -> N | None:
        node = self.open.get(id_)
        return node if isinstance(node, kind) else None

    def start(self, node: Node, name: str, attributes: Attributes, kind: SpanKind = SpanKind.INTERNAL) -> None:
        # Agents give times in whole milliseconds, which could put a child just before its parent.
        node.started = max(node.started, node.parent.started if node.parent else 0)
        self.open[node.id] = node
        if node.parent and not node.parent.sampled:  # A turn is sampled whole or not at all.
            node.span = node.parent.span
        else:
            self._start_span(node, name, node.scope.attributes | known(attributes), kind)

    def end(
        self, node: Node, at: int, attributes: Attributes | None, failure: Failure | None, *, hold: bool = False
    ) -> float:
        """Returns the node's duration in seconds. With `hold`, its span waits among those that are `held`."""
        owner = node.parent.id if node.parent else None
        del self.open[node.id]
        at = max(at, node.started, node.latest)
        if isinstance(node, AgentNode):
            remember(self._ended_agents, node.id, node, _REMEMBERED)
        else:
            remember(self._ended, node.id, (owner, at), _REMEMBERED)
        if isinstance(node, ToolNode):
            remember(self._ended_calls, node.id, node, _REMEMBERED // 2)
        if node.parent:
            node.parent.latest = max(node.parent.latest, at)
            node.parent = None
        node.shown = None
        description = None
        if failure and node.recording:
            attributes = {**(attributes or {}), names.ERROR_TYPE: self._gate.label(failure.type)}
            description = self._describe(node, failure, at)
        if node.recording:
            ended = EndedSpan(span=node.span, at=at, attributes=node.attributes, policy=self._gate.policy, owner=owner)
            node.finish(attributes or {}, failure is not None, description)
            if hold:
                self.held.hold(node.id, ended)
            else:
                ended.send()
        return (at - node.started) / 1e9

    def clear(self) -> None:
        self._ended.clear()
        self._ended_calls.clear()
        self._ended_agents.clear()

    @contained
    def _start_span(self, node: Node, name: str, attributes: dict[str, Any], kind: SpanKind) -> None:
        parent = node.parent.context() if node.parent else node.scope.caller
        node.span = self._tracer.start_span(name, parent, kind, attributes, start_time=node.started)
        node.sampled = node.recording = node.span.is_recording()
        node.attributes = attributes

    @contained
    def _describe(self, node: Node, failure: Failure, at: int) -> str | None:
        gate = self._gate
        allowed = gate.allows("error", node.tool)
        has_run = isinstance(node, ToolNode) and not failure.came_before_running
        message = gate.text(gate.without_output(failure.message, node.tool if has_run else None)) if allowed else None
        if failure.stack is not None:
            exception = {
                names.EXCEPTION_TYPE: gate.label(failure.type),
                names.EXCEPTION_MESSAGE: message,
                names.EXCEPTION_STACK: gate.text(failure.stack) if allowed else None,
            }
            node.span.add_event("exception", known(exception), at)
        return message
