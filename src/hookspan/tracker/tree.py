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
_REMEMBERED = 256  # How many ended nodes are kept, to know a repeat or to be a late child's parent.


class Tree:
    """The spans of one agent.

    Attributes:
        open: The nodes that have started and not ended, by id, oldest first.
        held: The calls that have ended, and whose spans wait for the size of their results.
    """

    def __init__(self, tracer: Tracer, gate: Gate) -> None:
        self.open: dict[str, Node] = {}
        self.held = HeldCalls()
        self._tracer = tracer
        self._gate = gate
        # The parent's id and the end time of each ended node that is no agent. These are plain tuples because the
        # garbage collector passes over those, and a server has very many.
        self._ended: OrderedDict[str, tuple[str | None, int]] = OrderedDict()
        self._ended_calls: OrderedDict[str, Node] = OrderedDict()
        self._ended_agents: OrderedDict[str, Node] = OrderedDict()  # Apart, so that a long turn cannot push them out.

    def find(self, id_: str | None) -> Node | None:
        """The node to be a new span's parent: an open one, or a call or an agent that has ended of late."""
        if not id_:
            return None
        if id_ in self.open:
            return self.open[id_]
        return self._ended_calls.get(id_) or self._ended_agents.get(id_)

    def has_seen(self, id_: str) -> bool:
        return id_ in self.open or id_ in self._ended or id_ in self._ended_agents

    def is_repeat(self, id_: str, owner: str, started: int) -> bool:
        """Whether the start of a call has been heard before.

        The id alone does not tell, since some models number their calls anew in each turn. Such a new call has another
        owner, and starts after the earlier one has ended.
        """
        if id_ in self._ended and id_ not in self.open:
            earlier_owner, ended = self._ended[id_]
            return earlier_owner == owner or started < ended
        return self.has_seen(id_)

    def running(self, id_: str, kind: type[N]) -> N | None:
        """The open node with this id, if it is of this kind."""
        node = self.open.get(id_)
        if isinstance(node, kind):
            return node
        return None

    def start(self, node: Node, name: str, attributes: Attributes, kind: SpanKind = SpanKind.INTERNAL) -> None:
        """Opens a node and starts its span, with `attributes` on top of those of its scope."""
        earliest = 0
        if node.parent:  # Agents give times in whole milliseconds, which could put a child just before its parent.
            earliest = node.parent.started
        node.started = max(node.started, earliest)
        self.open[node.id] = node
        if node.parent and not node.parent.sampled:  # A turn is sampled whole or not at all.
            node.span = node.parent.span
        else:
            self._start_span(node, name, node.scope.attributes | known(attributes), kind)

    def end(
        self, node: Node, at: int, attributes: Attributes | None, failure: Failure | None, *, hold: bool = False
    ) -> float:
        """Closes a node and ends its span, and returns its duration in seconds.

        It ends no earlier than its start or any of its children. With `hold`, its span waits among those in `held`.
        """
        del self.open[node.id]
        at = max(at, node.started, node.latest)
        owner = None
        if node.parent:
            owner = node.parent.id
            node.parent.latest = max(node.parent.latest, at)
            node.parent = None  # A remembered node must not keep those above it alive.
        node.shown = None
        self._remember(node, owner, at)

        if node.recording:
            attributes = attributes or {}
            description = None
            if failure:
                attributes = {**attributes, names.ERROR_TYPE: self._gate.label(failure.type)}
                description = self._describe(node, failure, at)
            ended = EndedSpan(span=node.span, at=at, attributes=node.attributes, policy=self._gate.policy, owner=owner)
            node.finish(attributes, failed=failure is not None, description=description)
            if hold:
                self.held.hold(node.id, ended)
            else:
                ended.send()
        return (at - node.started) / 1e9

    def clear(self) -> None:
        """Forgets the nodes that have ended."""
        self._ended.clear()
        self._ended_calls.clear()
        self._ended_agents.clear()

    def _remember(self, node: Node, owner: str | None, ended_at: int) -> None:
        if isinstance(node, AgentNode):
            remember(self._ended_agents, node.id, node, _REMEMBERED)
            return
        remember(self._ended, node.id, (owner, ended_at), _REMEMBERED)
        if isinstance(node, ToolNode):
            remember(self._ended_calls, node.id, node, _REMEMBERED // 2)

    @contained
    def _start_span(self, node: Node, name: str, attributes: dict[str, Any], kind: SpanKind) -> None:
        if node.parent:
            parent = node.parent.context()
        else:
            parent = node.scope.caller
        node.span = self._tracer.start_span(name, parent, kind, attributes, start_time=node.started)
        node.sampled = node.span.is_recording()
        node.recording = node.sampled
        node.attributes = attributes

    @contained
    def _describe(self, node: Node, failure: Failure, at: int) -> str | None:
        """The gated message for a failed span's status. A failure with a stack also becomes an `exception` event."""
        gate = self._gate
        is_allowed = gate.allows("error", node.tool)
        message = None
        if is_allowed:
            # The error of a tool that has run may hold its output, which the policy may withhold.
            tool_that_ran = None
            if isinstance(node, ToolNode) and not failure.came_before_running:
                tool_that_ran = node.tool
            message = gate.text(gate.without_output(failure.message, tool_that_ran))

        if failure.stack is not None:
            exception = {names.EXCEPTION_TYPE: gate.label(failure.type), names.EXCEPTION_MESSAGE: message}
            if is_allowed:
                exception[names.EXCEPTION_STACK] = gate.text(failure.stack)
            node.span.add_event("exception", known(exception), at)
        return message
