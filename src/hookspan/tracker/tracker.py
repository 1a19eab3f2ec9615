"""Takes each event and makes its spans and metrics, or hands it to the class that does.

Events name their spans by id, so an error cannot land on another call. They may come late, twice or never:

- A repeated start is ignored, and so is an end with nothing open.
- A child whose parent is unknown goes to the next one up.
- What a turn or subagent leaves open ends with it, and never as a success.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from opentelemetry.context import Context
from opentelemetry.metrics import Meter
from opentelemetry.trace import Tracer, get_current_span

from .. import _names as names
from .. import _running
from .. import events as ev
from .._faults import contained
from .._recent import remember
from ..privacy import Gate, gated
from ..turns.bills import turn_ended
from . import content, money
from .caller import Value, attributes_of
from .calls import ToolCalls
from .chats import Chats
from .guards import Guards
from .health import Health
from .labels import app_labels, labels_of
from .metrics import Metrics
from .nodes import AgentNode, Attributes, HookNode, Node, PermissionNode, Scope, ToolNode, known, title
from .tree import Tree

_MOST_PLACES = 4096  # The turns whose project and branch are remembered for the local store.
# A fault in building an attribute must not keep its span from ending.
_of_agent = contained(content.of_agent)


class Tracker:
    """Makes the spans and metrics of one agent from its events.

    Args:
        tracer: Makes the spans.
        meter: Makes the metrics.
        gate: Decides what may be exported, and scrubs it.
        agent_name: The name on the spans of turns.
        provider: Who serves the model, such as "anthropic".
        attributes: The application's attributes for every span.
        root: The context for what happens outside any turn.
        server: The host of the model's API, perhaps with a port.
        metric_attributes: The names of the application's attributes that also go on the metrics.

    Attributes:
        watchers: The functions that are shown the open spans at each `StillRunning` event.
    """

    def __init__(
        self,
        tracer: Tracer,
        meter: Meter,
        gate: Gate,
        agent_name: str,
        provider: str | None = None,
        attributes: Mapping[str, Value] | None = None,
        root: Context | None = None,
        server: str | None = None,
        metric_attributes: Sequence[str] = (),
    ) -> None:
        self.watchers = _running.watchers
        self._tree = Tree(tracer, gate)
        self._metrics = Metrics(meter)
        self._gate = gate
        self._agent_name = agent_name
        self._provider = provider
        self._attributes = attributes or {}
        self._root = root or Context()
        self._metric_attributes = metric_attributes
        self._metrics.client_opened(app_labels(gate, metric_attributes, self._given(self._root)))
        self._closed = False
        self._guards = Guards(self._tree, gate, self._metrics, self._place)
        self._chats = Chats(self._tree, gate, self._metrics, self._place, provider=provider, server=server)
        self._health = Health(self._tree, gate, self._metrics, self._place)
        self._tool_calls = ToolCalls(
            self._tree, gate, self._metrics, self._place, guards=self._guards, health=self._health
        )
        self._transitions: dict[type, Callable[[Any], None]] = {
            ev.TurnStarted: self._turn_started,
            ev.TurnIdentified: self._turn_identified,
            ev.TurnConfigured: self._turn_configured,
            ev.PromptJoined: self._prompt_joined,
            ev.TurnEnded: self._turn_ended,
            ev.SubagentStarted: self._subagent_started,
            ev.SubagentEnded: self._subagent_ended,
            ev.ModelAnswered: self._model_answered,
            ev.Compacted: self._chats.compacted,
            ev.ModelRetried: self._chats.retried,
            ev.ModelChanged: self._chats.changed,
            ev.RateLimited: self._chats.rate_limited,
            ev.ToolStarted: self._tool_calls.started,
            ev.ToolInputChanged: self._tool_calls.input_changed,
            ev.FilesChanged: self._tool_calls.files_changed,
            ev.ToolEnded: self._tool_calls.ended,
            ev.HookStarted: self._guards.hook_started,
            ev.HookEnded: self._guards.hook_ended,
            ev.PermissionAsked: self._guards.permission_asked,
            ev.PermissionAnswered: self._guards.permission_answered,
            ev.Connected: self._health.connected,
            ev.ConnectFailed: self._health.connect_failed,
            ev.SessionStoreFailed: self._health.session_store_failed,
            ev.ToolRaised: self._health.tool_raised,
            ev.StillRunning: self._still_running,
            ev.Closed: self._close,
        }

    @contained
    def handle(self, event: ev.Event) -> None:
        """Takes one event. After `Closed`, only a failed write to the session store is still of interest."""
        if not self._closed or isinstance(event, ev.SessionStoreFailed):
            self._transitions[type(event)](event)

    def context_of(self, id_: str | None) -> Context | None:
        """The caller's context, with the span of `id_` as its current span."""
        node = self._tree.find(id_)
        if node is None:
            return None
        return node.context()

    @contained
    def expect_guard(self, event: str, callback: str) -> None:
        """Tells the metrics of a guard before it first runs."""
        self._metrics.guard_seen(self._gate.label(event) or "", self._gate.label(callback) or "")

    def _turn_started(self, event: ev.TurnStarted) -> None:
        if self._tree.has_seen(event.id):
            return
        caller = event.caller
        if caller is None:
            caller = self._root
        scope = self._scope(caller, event.session_id)
        turn = AgentNode(id=event.id, started=event.at, scope=scope, is_turn=True)
        if event.prompt:
            turn.prompts.append(event.prompt)
        self._metrics.turn_started(scope.labels)
        self._start_agent(turn, {names.TURN_ORIGIN: self._gate.label(event.origin)})
        self._health.turn_started(turn)
        if turn.recording:  # Other code's spans in this trace are then scrubbed with what this gate knows.
            gated.claim(turn.span.get_span_context().trace_id, self._gate.scrubber)

    def _turn_identified(self, event: ev.TurnIdentified) -> None:
        """Puts ids that came after the turn's start on its span, and on those that start under it from now on."""
        turn = self._tree.running(event.id, AgentNode)
        if turn is None:
            return
        ids = self._session_ids(turn.scope.caller, event.session_id)
        ids[names.PROMPT_ID] = self._gate.label(event.prompt_id, "prompt_id")
        turn.scope.attributes.update(known(ids))
        turn.set(ids)

    def _turn_configured(self, event: ev.TurnConfigured) -> None:
        self._health.turn_configured(event)
        self._guards.turn_configured(event)
        self._tool_calls.turn_configured(event)
        turn = self._tree.running(event.id, AgentNode)
        if turn is None or not turn.recording:
            return
        turn.set(content.of_configuration(self._gate, event))
        if not event.folder:
            return

        # The local store always learns the project and the branch. The span has them only if the policy says so.
        project, branch = content.place_of(self._gate, event)
        remember(_running.places, turn.span.get_span_context().span_id, (project, branch), _MOST_PLACES)
        if self._gate.policy.project:
            turn.set({names.PROJECT: project, names.BRANCH: branch})

    def _prompt_joined(self, event: ev.PromptJoined) -> None:
        """Adds a prompt to the running turn. A span has only one parent, so the prompt's sender becomes a link."""
        turn = self._tree.running(event.id, AgentNode)
        if turn is None:
            return
        turn.prompts.append(event.prompt)
        sender = get_current_span(event.caller or Context()).get_span_context()
        if sender.is_valid:
            turn.span.add_link(sender)

    def _turn_ended(self, event: ev.TurnEnded) -> None:
        turn = self._tree.running(event.id, AgentNode)
        if turn is None:
            return
        self._chats.billed(event.at)
        billed = money.of_turn(self._gate, event.usage, event.cost_usd, event.charges)
        self._end_agent(turn, event, {**billed, names.OTHER_COST: event.other_cost_usd})

        for model, charge in (event.charges or {}).items():
            if charge.cost_usd is not None:
                labels = labels_of(turn, None, {names.REQUEST_MODEL: self._gate.label(model, "model")})
                self._metrics.cost.add(charge.cost_usd, labels)
        # The part of the bill that no model call accounts for is put down to the turn's own agent.
        other_cost = ev.Charge(ev.Usage(), event.other_cost_usd)
        self._metrics.count_spending(other_cost, labels_of(turn, None))

    def _subagent_started(self, event: ev.SubagentStarted) -> None:
        if self._tree.has_seen(event.id):
            return
        gate = self._gate
        parent, outer_scope = self._place(event.call_id, event.owner)
        name = gate.label(event.name, "agent_type") or "subagent"
        scope = replace(outer_scope, attributes={**outer_scope.attributes, names.AGENT_NAME: name})
        agent = AgentNode(id=event.id, started=event.at, scope=scope, parent=parent)
        if parent:
            agent.tool = parent.tool  # A subagent is as private as the call that launched it.
        if event.prompt:
            agent.prompts.append(event.prompt)

        attributes = {names.AGENT_ID: gate.label(event.agent_id, "agent_id")}
        if gate.allows("tool_input", agent.tool or "Agent"):  # The description is part of that call's input.
            attributes[names.AGENT_DESCRIPTION] = gate.text(event.description)
        self._start_agent(agent, attributes)

    def _subagent_ended(self, event: ev.SubagentEnded) -> None:
        agent = self._tree.running(event.id, AgentNode)
        if agent:
            self._end_agent(agent, event, {names.AGENT_COST: agent.cost})

    def _model_answered(self, event: ev.ModelAnswered) -> None:
        is_new = self._chats.answered(event)
        if not is_new:
            return
        self._tool_calls.results_measured(event)

        # The API runs some tools itself. The response has a block for each one's start, with a name, and for its end.
        for call in event.server_calls:
            at = min(call.at or event.at, event.at)
            if call.name:
                started = ev.ToolStarted(
                    id=call.id, at=at, owner=event.owner, name=call.name, input=call.input, is_on_server=True
                )
                self.handle(started)
            elif call.failure:
                self.handle(ev.ToolEnded(id=call.id, at=at, outcome="error", result=call.result, failure=call.failure))
            else:
                self.handle(ev.ToolEnded(id=call.id, at=at, outcome="ok", result=call.result))

    def _still_running(self, event: ev.StillRunning) -> None:
        """Shows the watchers the spans that have been open since `event.since`, so that a hang can be seen."""
        self._tree.held.release_overdue(event.since)
        self._tree.held.show(self.watchers, event.since)
        if not self.watchers:
            return
        for node in list(self._tree.open.values()):
            if not node.recording or node.started > event.since:
                continue
            is_turn = isinstance(node, AgentNode) and node.is_turn
            if node.shown is not None and not is_turn:
                continue  # Only a turn is shown again, as its cost grows.
            attributes = self._attributes_so_far(node)
            if attributes != node.shown:
                node.shown = attributes
                for watcher in self.watchers:
                    watcher(node.span, known(attributes), None)

    def _attributes_so_far(self, node: Node) -> Attributes:
        """What is already known of the attributes that an open span gets only as it ends."""
        if isinstance(node, ToolNode):
            return {names.TOOL_ARGUMENTS: content.arguments(self._gate, node)}
        if not isinstance(node, AgentNode):
            return {}
        attributes = dict(content.of_agent(self._gate, node, answer=None, failed=False))
        if node.is_turn:
            so_far = self._unbilled(node, at=0)
            attributes.update(money.of_turn(self._gate, so_far.usage, so_far.cost_usd, so_far.charges))
        return attributes

    def _unbilled(self, turn: Node, at: int, failure: ev.Failure | None = None) -> ev.TurnEnded:
        """The end of a turn whose bill has not come, with what its model calls have cost."""
        return turn_ended(id=turn.id, at=at, charges=self._chats.unbilled() or None, failure=failure)

    def _close(self, event: ev.Closed) -> None:
        """Ends every span that is still open, since no more events will come."""
        for node in reversed(list(self._tree.open.values())):  # Children first.
            if isinstance(node, ToolNode):
                self.handle(ev.ToolEnded(id=node.id, at=event.at, outcome=event.outcome, failure=event.failure))
            elif isinstance(node, HookNode):
                self.handle(ev.HookEnded(id=node.id, at=event.at, outcome="cancelled", failure=event.failure))
            elif isinstance(node, PermissionNode):
                self.handle(ev.PermissionAnswered(id=node.id, at=event.at, failure=event.failure))
            elif isinstance(node, AgentNode) and node.is_turn:
                self.handle(self._unbilled(node, event.at, event.failure))
            else:
                self.handle(ev.SubagentEnded(id=node.id, at=event.at, failure=event.failure))
        self._closed = True
        self._tree.clear()
        self._gate.scrubber.seen.forget()

    def _start_agent(self, agent: AgentNode, attributes: Mapping[str, Any]) -> None:
        name = title("invoke_agent", agent.scope.attributes.get(names.AGENT_NAME))
        self._tree.start(agent, name, {names.OPERATION: "invoke_agent", names.PROVIDER: self._provider, **attributes})

    def _end_agent(self, agent: AgentNode, event: ev.TurnEnded | ev.SubagentEnded, cost: Attributes) -> None:
        """Ends a turn or a subagent, after its calls. `cost` has the attributes that say what it spent."""
        self._end_calls_of(agent, event.at, event.failure)

        attributes = dict(cost)
        if agent.recording:
            attributes.update(_of_agent(self._gate, agent, event.answer, failed=event.failure is not None) or {})
        attributes[names.TURN_STOPPED_BY] = self._gate.label(agent.stopped_by)
        agent.prompts = []  # The node is remembered for late children, and a prompt can be large.
        seconds = self._tree.end(agent, event.at, attributes, event.failure)

        self._metrics.agent.record(seconds, labels_of(agent, event.failure))
        self._chats.count_spending(agent)

    def _end_calls_of(self, agent: AgentNode, at: int, failure: ev.Failure | None) -> None:
        """Ends the calls that an agent leaves open, and sends those that are held. `failure` is the agent's own."""
        left_open = [node for node in self._tree.open.values() if node.parent is agent and isinstance(node, ToolNode)]
        for call in left_open:
            if failure and failure.type == "interrupted":
                self.handle(ev.ToolEnded(id=call.id, at=at, outcome="interrupted", failure=failure))
            else:
                self.handle(ev.ToolEnded(id=call.id, at=at, outcome="unknown", failure=ev.NO_RESULT))
        self._tree.held.release_those_of(agent.id)

    def _place(self, *candidates: str | None) -> tuple[Node | None, Scope]:
        """The parent and scope for a new span: the first known node among these ids, or else the root."""
        for id_ in candidates:
            node = self._tree.find(id_)
            if node:
                return node, node.scope
        return None, self._scope(self._root, None)

    def _scope(self, caller: Context, session_id: str | None) -> Scope:
        """What all the spans share of a turn whose prompt was sent in the context `caller`."""
        given = self._given(caller)
        attributes: dict[str, Any] = {}
        for name, value in given.items():
            gated_name = self._gate.label(name)
            if gated_name:
                attributes[gated_name] = self._gate.attribute(name, value)
        attributes[names.AGENT_NAME] = self._gate.label(self._agent_name)
        attributes.update(self._session_ids(caller, session_id))
        labels = app_labels(self._gate, self._metric_attributes, given)
        return Scope(caller=caller, attributes=known(attributes), labels=labels)

    def _given(self, caller: Context) -> dict[str, Value]:
        """The application's attributes. Those of `hookspan.context` win over the client's."""
        return {**self._attributes, **attributes_of(caller)}

    def _session_ids(self, caller: Context, session_id: str | None) -> dict[str, Any]:
        """The attributes that carry the agent's id of its session. The application may have its own `session.id`."""
        label = self._gate.label(session_id, "session_id")
        if names.SESSION_ID in self._attributes or names.SESSION_ID in attributes_of(caller):
            return {names.CONVERSATION_ID: label}
        return {names.CONVERSATION_ID: label, names.SESSION_ID: label}
