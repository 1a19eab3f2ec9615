"""What goes wrong around an agent: its start, its MCP servers, its session store and the application's own tools."""

from __future__ import annotations

import itertools
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import replace

from .. import _names as names
from .. import events as ev
from .._faults import warn_once
from .._recent import remember
from ..privacy import Gate
from .metrics import Metrics
from .nodes import AgentNode, Node, Scope, known
from .tree import Tree

_STORE_SPAN = "session_store"
_STORE_EVENT = "hookspan.session_store.error"
_STORE_ERROR = "session_store_error"
_MOST_EXCEPTIONS = 256  # Of calls whose end has not come.


class Health:
    """`place` gives the parent and scope of a span that belongs to no turn."""

    def __init__(
        self, tree: Tree, gate: Gate, metrics: Metrics, place: Callable[[], tuple[Node | None, Scope]]
    ) -> None:
        self._tree = tree
        self._gate = gate
        self._metrics = metrics
        self._place = place
        self._numbers = itertools.count(1)
        self._turn: AgentNode | None = None  # The latest, which may have ended.
        self._connect_seconds: float | None = None  # Until the first turn takes it.
        self._failed_servers: set[str] = set()  # Of the latest turn.
        self._early_writes: list[ev.SessionStoreFailed] = []  # Of a turn whose span has not started.
        self._exceptions: OrderedDict[str, ev.Failure] = OrderedDict()

    def connected(self, event: ev.Connected) -> None:
        if self._turn is None:
            self._connect_seconds = event.seconds
        elif self._turn.recording:  # A resumed session may begin its turn unasked.
            self._turn.set({names.CONNECT_DURATION: event.seconds})

    def connect_failed(self, event: ev.ConnectFailed) -> None:
        _, scope = self._place()
        attempt = Node(id="connect", started=event.started, scope=scope)
        self._tree.start(attempt, names.CONNECT_SPAN, {names.CONNECT_DURATION: (event.at - event.started) / 1e9})
        self._tree.end(attempt, event.at, None, event.failure)
        self._metrics.connect_failed(self._gate.label(event.failure.type) or "_OTHER")

    def turn_started(self, turn: AgentNode) -> None:
        if self._turn is None and turn.recording:
            turn.set({names.CONNECT_DURATION: self._connect_seconds})
        self._turn = turn
        self._failed_servers = set()
        while self._early_writes:
            self._note_failed_write(turn, self._early_writes.pop(0))

    def turn_configured(self, event: ev.TurnConfigured) -> None:
        """A turn may be told its configuration several times, and counts each server once."""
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
        """An event on the running turn. An ended span takes no events, so a late one gets a span to carry it."""
        self._metrics.session_store_failed()
        warn_once("A write to the session store failed, so a session that is resumed from it will have gaps.")
        turn = self._turn
        if turn and self._tree.running(turn.id, AgentNode):
            self._note_failed_write(turn, event)
            return
        if event.is_in_turn:
            self._early_writes.append(event)
            return

        scope = turn.scope if turn else self._place()[1]
        carrier = Node(id=f"session_store:{next(self._numbers)}", started=event.at, scope=scope, parent=turn)
        self._tree.start(carrier, _STORE_SPAN, {})
        self._note_failed_write(carrier, event)
        self._tree.end(carrier, event.at, None, ev.Failure(_STORE_ERROR, event.message))

    def _note_failed_write(self, node: Node, event: ev.SessionStoreFailed) -> None:
        if node.recording:
            message = self._gate.text(event.message) if self._gate.allows("error") else None
            attributes = known({names.ERROR_TYPE: _STORE_ERROR, names.EXCEPTION_MESSAGE: message})
            node.span.add_event(_STORE_EVENT, attributes, event.at)

    def tool_raised(self, event: ev.ToolRaised) -> None:
        remember(self._exceptions, event.id, event.failure, _MOST_EXCEPTIONS)

    def with_exception(self, call_id: str, outcome: ev.Outcome, failure: ev.Failure | None) -> ev.Failure | None:
        """A call's failure for its span, with the class and stack of what its tool raised.

        Metrics keep the plain `failure`, so that their labels stay a few fixed words.
        """
        raised = self._exceptions.pop(call_id, None)
        if raised is None or failure is None or outcome != "error":
            return failure
        return replace(failure, type=raised.type, stack=raised.stack)
