"""What goes wrong around an agent: its start, its MCP servers, its session store and the application's own tools."""

from __future__ import annotations

import itertools
from collections import OrderedDict
from dataclasses import replace

from .. import _names as names
from .. import events as ev
from .._faults import warn_once
from .._recent import remember
from ..privacy import Gate
from .metrics import Metrics
from .nodes import AgentNode, Node, Place, known
from .tree import Tree

_STORE_SPAN = "session_store"
_STORE_EVENT = "hookspan.session_store.error"
_STORE_ERROR = "session_store_error"
_MOST_EXCEPTIONS = 256  # Of calls whose end has not come.


class Health:
    """Handles the events of one agent's connecting, MCP servers, session store and in-process tools."""

    def __init__(self, tree: Tree, gate: Gate, metrics: Metrics, place: Place) -> None:
        self._tree = tree
        self._gate = gate
        self._metrics = metrics
        self._place = place
        self._numbers = itertools.count(1)
        self._turn: AgentNode | None = None  # The latest, which may have ended.
        self._connect_seconds: float | None = None  # Until the first turn takes it.
        self._failed_servers: set[str] = set()  # Of the latest turn.
        self._early_writes: list[ev.SessionStoreFailed] = []  # Of a turn whose span has not started.
        self._exceptions: OrderedDict[str, ev.Failure] = OrderedDict()  # What tools have raised, by their call's id.

    def connected(self, event: ev.Connected) -> None:
        """Keeps the time that connecting took, for the first turn's span."""
        if self._turn is None:
            self._connect_seconds = event.seconds
        elif self._turn.recording:  # A resumed session may begin its turn unasked.
            self._turn.set({names.CONNECT_DURATION: event.seconds})

    def connect_failed(self, event: ev.ConnectFailed) -> None:
        """Makes a failed span for the attempt, since there will be no turn to show it."""
        _, scope = self._place()
        attempt = Node(id="connect", started=event.started, scope=scope)
        self._tree.start(attempt, names.CONNECT_SPAN, {names.CONNECT_DURATION: (event.at - event.started) / 1e9})
        self._tree.end(attempt, event.at, None, event.failure)
        self._metrics.connect_failed(self._gate.label(event.failure.type) or "_OTHER")

    def turn_started(self, turn: AgentNode) -> None:
        """Gives a new turn what has been waiting for one: the time of connecting, and any failed writes."""
        if self._turn is None and turn.recording:
            turn.set({names.CONNECT_DURATION: self._connect_seconds})
        self._turn = turn
        self._failed_servers = set()
        while self._early_writes:
            self._note_failed_write(turn, self._early_writes.pop(0))

    def turn_configured(self, event: ev.TurnConfigured) -> None:
        """Counts the MCP servers that did not start. A turn may be configured several times, and counts each once."""
        turn = self._tree.running(event.id, AgentNode)
        if turn is None:
            return
        for server in self._gate.labels(list(event.servers)):
            self._metrics.mcp_server_seen(server)
        for server in self._gate.labels(list(event.failed_servers)):
            if server not in self._failed_servers:
                self._failed_servers.add(server)
                self._metrics.mcp_server_failed(server)
        if event.failed_servers and turn.recording:
            turn.set({names.FAILED_SERVERS: self._gate.labels(sorted(self._failed_servers))})

    def session_store_failed(self, event: ev.SessionStoreFailed) -> None:
        """Counts a failed write, and adds a span event for it to the running turn.

        A span that has ended takes no events, so a write that fails between turns gets a span of its own to carry one.
        """
        self._metrics.session_store_failed()
        warn_once("A write to the session store failed, so a session that is resumed from it will have gaps.")
        turn = self._turn
        if turn and self._tree.running(turn.id, AgentNode):
            self._note_failed_write(turn, event)
            return
        if event.is_in_turn:
            self._early_writes.append(event)
            return

        if turn:
            scope = turn.scope
        else:
            _, scope = self._place()
        carrier = Node(id=f"session_store:{next(self._numbers)}", started=event.at, scope=scope, parent=turn)
        self._tree.start(carrier, _STORE_SPAN, {})
        self._note_failed_write(carrier, event)
        self._tree.end(carrier, event.at, None, ev.Failure(_STORE_ERROR, event.message))

    def _note_failed_write(self, node: Node, event: ev.SessionStoreFailed) -> None:
        if not node.recording:
            return
        attributes: dict[str, str | None] = {names.ERROR_TYPE: _STORE_ERROR}
        if self._gate.allows("error"):
            attributes[names.EXCEPTION_MESSAGE] = self._gate.text(event.message)
        node.span.add_event(_STORE_EVENT, known(attributes), event.at)

    def tool_raised(self, event: ev.ToolRaised) -> None:
        """Keeps what an in-process tool raised until its call ends."""
        remember(self._exceptions, event.id, event.failure, _MOST_EXCEPTIONS)

    def with_exception(self, call_id: str, outcome: ev.Outcome, failure: ev.Failure | None) -> ev.Failure | None:
        """A call's failure for its span, with the class and stack of what its tool raised.

        Metrics keep the plain `failure`, so that their labels stay a few fixed words.
        """
        raised = self._exceptions.pop(call_id, None)
        if raised is None or failure is None or outcome != "error":
            return failure
        return replace(failure, type=raised.type, stack=raised.stack)
