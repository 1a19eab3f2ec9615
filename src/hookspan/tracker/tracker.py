"""Every transition from an event to spans and metrics.

Events name their spans by id, so an error cannot land on another call. They may come late, twice or never:
a repeated start and an end with nothing open are ignored, a child whose parent is unknown goes to the next one up,
and what an owner leaves open ends with it, never as a success. There is no I/O or clock here.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from opentelemetry.context import Context
from opentelemetry.metrics import Meter
from opentelemetry.trace import Tracer, get_current_span

from .. import _names as names
from .. import _running, tools
from .. import events as ev
from .._faults import contained
from .._recent import remember
from ..privacy import Gate, gated
from ..turns.bills import turn_ended
from . import content, money
from .caller import Value, attributes_of
from .chats import Chats
from .guards import Guards
from .health import Health
from .labels import OTHER, app_labels, labels_of
from .metrics import Metrics
from .nodes import AgentNode, HookNode, Node, PermissionNode, Scope, ToolNode, known, timing, title
from .tree import Tree

_QUOTES_THE_CALL = ("denied", "invalid_input")
# A fault in building an attribute must not keep its span from ending.
_of_agent = contained(content.of_agent)
_of_call = contained(content.of_call)


class Tracker:
    """Traces one agent. `root` is the context for what happens outside any turn, and `server` the API's host.

    `watchers` are shown the spans that are `StillRunning`.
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
        self._guards = guards = Guards(self._tree, gate, self._metrics, self._place)
        self._chats = chats = Chats(self._tree, gate, self._metrics, self._place, provider, server)
        self._health = health = Health(self._tree, gate, self._metrics, self._place)
        self._descriptions: dict[object, object] = {}  # Of tools, by name.
        self._transitions: dict[type, Callable[[Any], None]] = {
            ev.TurnStarted: self._turn_started,
            ev.TurnIdentified: self._turn_identified,
            ev.TurnConfigured: self._turn_configured,
            ev.PromptJoined: self._prompt_joined,
            ev.TurnEnded: self._turn_ended,
            ev.SubagentStarted: self._subagent_started,
            ev.SubagentEnded: self._subagent_ended,
            ev.ModelAnswered: self._model_answered,
            ev.Compacted: chats.compacted,
            ev.ModelRetried: chats.retried,
            ev.ModelChanged: chats.changed,
            ev.RateLimited: chats.rate_limited,
            ev.ToolStarted: self._tool_started,
            ev.ToolInputChanged: self._tool_input_changed,
            ev.FilesChanged: self._files_changed,
            ev.ToolEnded: self._tool_ended,
            ev.HookStarted: guards.hook_started,
            ev.HookEnded: guards.hook_ended,
            ev.PermissionAsked: guards.permission_asked,
            ev.PermissionAnswered: guards.permission_answered,
            ev.Connected: health.connected,
            ev.ConnectFailed: health.connect_failed,
            ev.SessionStoreFailed: health.session_store_failed,
            ev.ToolRaised: health.tool_raised,
            ev.StillRunning: self._still_running,
            ev.Closed: self._close,
        }

    @contained
    def handle(self, event: ev.Event) -> None:
        if not self._closed or isinstance(event, ev.SessionStoreFailed):
            self._transitions[type(event)](event)

    def context_of(self, id_: str | None) -> Context | None:
        """The caller's context, with the span of `id_` as its current span."""
        node = self._tree.find(id_)
        return node.context() if node else None

    @contained
    def expect_guard(self, event: str, callback: str) -> None:
        """Tells the metrics of a guard before it first runs."""
        self._metrics.guard_seen(self._gate.label(event) or "", self._gate.label(callback) or "")

    def _turn_started(self, event: ev.TurnStarted) -> None:
        if self._tree.has_seen(event.id):
            return
        scope = self._scope(self._root if event.caller is None else event.caller, event.session_id)
        turn = AgentNode(event.id, event.at, scope, prompts=[event.prompt] if event.prompt else [], is_turn=True)
        self._metrics.turn_started(scope.labels)
        self._start_agent(turn, {names.TURN_ORIGIN: self._gate.label(event.origin)})
        self._health.turn_started(turn)
        if turn.recording:
            gated.claim(turn.span.get_span_context().trace_id, self._gate.scrubber)

    def _turn_identified(self, event: ev.TurnIdentified) -> None:
        if turn := self._tree.running(event.id, AgentNode):
            prompt_id = {names.PROMPT_ID: self._gate.label(event.prompt_id, "prompt_id")}
            ids = known({**self._session(turn.scope.caller, event.session_id), **prompt_id})
            turn.scope.attributes.update(ids)
            turn.set(ids)

    def _turn_configured(self, event: ev.TurnConfigured) -> None:
        self._health.turn_configured(event)
        self._guards.turn_configured(event)
        if (turn := self._tree.running(event.id, AgentNode)) and turn.recording:
            turn.set(content.of_configuration(self._gate, event))
            if event.folder:
                project, branch = place = content.place_of(self._gate, event)
                remember(_running.places, turn.span.get_span_context().span_id, place, 4096)
                turn.set({names.PROJECT: project, names.BRANCH: branch} if self._gate.policy.project else {})
        if event.instructions and self._gate.instructions:
            self._descriptions = {tool.get("name"): tool.get("description") for tool in event.instructions.tools}

    def _prompt_joined(self, event: ev.PromptJoined) -> None:
        if turn := self._tree.running(event.id, AgentNode):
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
        self._end_agent(turn, event.at, event.answer, event.failure, {**billed, names.OTHER_COST: event.other_cost_usd})
        for model, charge in (event.charges or {}).items():
            if charge.cost_usd is not None:
                labels = labels_of(turn, None, {names.REQUEST_MODEL: self._gate.label(model, "model")})
                self._metrics.cost.add(charge.cost_usd, labels)
        self._metrics.count_spending(ev.Charge(ev.Usage(), event.other_cost_usd), labels_of(turn, None))

    def _subagent_started(self, event: ev.SubagentStarted) -> None:
        if self._tree.has_seen(event.id):
            return
        parent, scope = self._place(event.call_id, event.owner)
        name = {names.AGENT_NAME: self._gate.label(event.name, "agent_type") or "subagent"}
        scope = Scope(scope.caller, scope.attributes | name, scope.labels)
        launcher = parent.tool if parent else None
        agent = AgentNode(event.id, event.at, scope, parent, launcher, prompts=[event.prompt] if event.prompt else [])
        gate = self._gate
        description = gate.text(event.description) if gate.allows("tool_input", launcher or "Agent") else None
        about = {names.AGENT_ID: gate.label(event.agent_id, "agent_id"), names.AGENT_DESCRIPTION: description}
        self._start_agent(agent, about)

    def _subagent_ended(self, event: ev.SubagentEnded) -> None:
        if agent := self._tree.running(event.id, AgentNode):
            self._end_agent(agent, event.at, event.answer, event.failure, {names.AGENT_COST: agent.cost})

    def _model_answered(self, event: ev.ModelAnswered) -> None:
        if not self._chats.answered(event):
            return
        self._results_measured(event)
        for call in event.server_calls:
            at = min(call.at or event.at, event.at)
            if call.name:
                self.handle(
                    ev.ToolStarted(
                        id=call.id, at=at, owner=event.owner, name=call.name, input=call.input, is_on_server=True
                    )
                )
            else:
                self.handle(
                    ev.ToolEnded(
                        id=call.id,
                        at=at,
                        outcome="error" if call.failure else "ok",
                        result=call.result,
                        failure=call.failure,
                    )
                )

    def _results_measured(self, event: ev.ModelAnswered) -> None:
        """A result is in one request for the first time, so a size that this one did not show will never be known."""
        sizes = event.result_tokens or {}
        for result in event.inputs:
            if not isinstance(result, ev.ToolResult) or self._tree.held.release(result.id, sizes.get(result.id)):
                continue
            if call := self._tree.running(result.id, ToolNode):  # Its end has not been told yet.
                call.is_measured = True
                call.set({names.TOOL_RESULT_TOKENS: sizes.get(result.id)})

    def _tool_started(self, event: ev.ToolStarted) -> None:
        if event.id in self._tree.open or (not event.is_new and self._tree.is_repeat(event.id, event.owner, event.at)):
            return
        owner, scope = self._place(event.owner)
        name = self._gate.label(event.name, "tool_name")
        attributes = {
            names.OPERATION: "execute_tool",
            names.TOOL_NAME: name,
            names.TOOL_TYPE: "extension" if event.is_on_server or tools.is_mcp(event.name) else "function",
            names.TOOL_CALL_ID: self._gate.label(event.call_id or event.id, "tool_use_id"),
            names.TOOL_TIMING: timing(event.inferred),
        }
        call_id = event.call_id or event.id
        tool = self._gate.calls.judge(event.name, call_id=call_id, input_=event.input)
        call = ToolNode(event.id, event.at, scope, owner, tool, name=event.name, call_id=call_id, input=event.input)
        self._tree.start(call, title("execute_tool", name), attributes)

    def _tool_input_changed(self, event: ev.ToolInputChanged) -> None:
        if call := self._tree.running(event.id, ToolNode):
            call.input = event.input
            call.tool = self._gate.calls.judge(call.tool, call_id=call.call_id, input_=event.input)

    def _files_changed(self, event: ev.FilesChanged) -> None:
        if (call := self._tree.running(event.id, ToolNode)) and call.recording:
            call.set(content.of_files(self._gate, call, event))

    def _tool_ended(self, event: ev.ToolEnded) -> None:
        call = self._tree.running(event.id, ToolNode)
        if call is None:
            return
        call.tool = self._gate.calls.judge(call.tool, call_id=call.call_id, result=event.result)
        outcome, failure = event.outcome, event.failure
        has_run = failure is not None and failure.exit_code is not None
        has_failed = outcome not in ("ok", "deferred")
        if has_failed and call.denied_by and not has_run:  # It may be reported as an error, or an interrupt.
            outcome, failure = "denied", ev.Failure("denied", failure.message if failure else None)
        failure = (failure or ev.Failure(outcome)) if has_failed else None
        if failure and failure.type in _QUOTES_THE_CALL and not (call.denied_by or self._gate.allows("tool_input")):
            failure = ev.Failure(failure.type)
        decided = self._guards.call_ended(call, event, outcome)
        attributes = None
        if call.recording:
            attributes = {names.TOOL_OUTCOME: outcome, **decided, **(_of_call(self._gate, call, event) or {})}
            attributes[names.TOOL_REPEATS] = event.repeats
            attributes[names.TOOL_RESULT_TOKENS] = event.result_tokens
            if self._descriptions and self._gate.allows("tool_input", call.tool):
                attributes[names.TOOL_DESCRIPTION] = self._gate.text(self._descriptions.get(call.name))
        call.input = None
        has_running_owner = call.parent is not None and call.parent.id in self._tree.open
        seconds = self._tree.end(
            call,
            event.at,
            attributes,
            self._health.with_exception(call.id, outcome, failure),
            hold=event.awaits_result_tokens and has_running_owner and not call.is_measured,
        )
        # A model can make up any number of tool names.
        name = OTHER if failure and failure.type == "unknown_tool" else self._gate.label(call.name, "tool_name")
        labels = labels_of(call, failure, {names.TOOL_NAME: name})
        self._metrics.tool_ended(seconds, labels, is_error=outcome == "error")

    def _still_running(self, event: ev.StillRunning) -> None:
        self._tree.held.release_overdue(event.since)
        self._tree.held.show(self.watchers, event.since)
        for node in list(self._tree.open.values()) if self.watchers else ():
            is_turn = isinstance(node, AgentNode) and node.is_turn
            if not node.recording or node.started > event.since or (node.shown is not None and not is_turn):
                continue
            attributes: dict[str, Any] = {}
            if isinstance(node, ToolNode):
                attributes[names.TOOL_ARGUMENTS] = content.arguments(self._gate, node)
            elif isinstance(node, AgentNode):
                attributes |= content.of_agent(self._gate, node, None, False)
            if is_turn:
                so_far = self._unbilled(node, 0)
                attributes |= money.of_turn(self._gate, so_far.usage, so_far.cost_usd, so_far.charges)
            if attributes != node.shown:
                node.shown = attributes
                for watcher in self.watchers:
                    watcher(node.span, known(attributes), None)

    def _unbilled(self, turn: Node, at: int, failure: ev.Failure | None = None) -> ev.TurnEnded:
        """The end of a turn whose bill has not come, with what its model calls have cost."""
        return turn_ended(id=turn.id, at=at, charges=self._chats.unbilled() or None, failure=failure)

    def _close(self, event: ev.Closed) -> None:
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

    def _end_agent(
        self, agent: AgentNode, at: int, answer: object, failure: ev.Failure | None, attributes: Mapping[str, Any]
    ) -> None:
        left = ev.ToolEnded(id="", at=at, outcome="unknown", failure=ev.NO_RESULT)
        if failure and failure.type == "interrupted":
            left = ev.ToolEnded(id="", at=at, outcome="interrupted", failure=failure)
        for call in [node for node in self._tree.open.values() if node.parent is agent and isinstance(node, ToolNode)]:
            self.handle(replace(left, id=call.id))
        self._tree.held.release_those_of(agent.id)
        if agent.recording:
            attributes = {**attributes, **(_of_agent(self._gate, agent, answer, failure is not None) or {})}
        attributes = {**attributes, names.TURN_STOPPED_BY: self._gate.label(agent.stopped_by)}
        agent.prompts = []
        seconds = self._tree.end(agent, at, attributes, failure)
        self._metrics.agent.record(seconds, labels_of(agent, failure))
        self._chats.count_spending(agent)

    def _place(self, *candidates: str | None) -> tuple[Node | None, Scope]:
        """The first known node among `candidates`, as a parent."""
        for id_ in candidates:
            if node := self._tree.find(id_):
                return node, node.scope
        return None, self._scope(self._root, None)

    def _scope(self, caller: Context, session_id: str | None) -> Scope:
        given = self._given(caller)
        attributes = {
            key: self._gate.attribute(name, value) for name, value in given.items() if (key := self._gate.label(name))
        }
        attributes[names.AGENT_NAME] = self._gate.label(self._agent_name)
        labels = app_labels(self._gate, self._metric_attributes, given)
        return Scope(caller, known(attributes | self._session(caller, session_id)), labels)

    def _given(self, caller: Context) -> dict[str, Value]:
        """The application's attributes. Those of `hookspan.context` win over the client's."""
        return {**self._attributes, **attributes_of(caller)}

    def _session(self, caller: Context, session_id: str | None) -> dict[str, Any]:
        label = self._gate.label(session_id, "session_id")
        callers_own = names.SESSION_ID in self._attributes or names.SESSION_ID in attributes_of(caller)
        return (
            {names.CONVERSATION_ID: label} if callers_own else {names.CONVERSATION_ID: label, names.SESSION_ID: label}
        )
