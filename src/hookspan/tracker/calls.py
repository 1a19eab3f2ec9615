"""The spans of tool calls, and their metrics."""

from __future__ import annotations

from typing import Any

from .. import _names as names
from .. import events as ev
from .. import tools
from .._faults import contained
from ..privacy import Gate
from . import content
from .guards import Guards
from .health import Health
from .labels import OTHER, labels_of
from .metrics import Metrics
from .nodes import Attributes, Place, ToolNode, timing, title
from .tree import Tree

# The message of such a failure may repeat the call's input.
_QUOTES_THE_CALL = ("denied", "invalid_input")
# A fault in building an attribute must not keep its span from ending.
_of_call = contained(content.of_call)


class ToolCalls:
    """Handles the events of one agent's tool calls.

    The gate judges a call anew whenever more is known of it, because its input or its result may show that it carries
    a private tool's data. The latest judgement is the node's `tool`.
    """

    def __init__(self, tree: Tree, gate: Gate, metrics: Metrics, place: Place, guards: Guards, health: Health) -> None:
        self._tree = tree
        self._gate = gate
        self._metrics = metrics
        self._place = place
        self._guards = guards
        self._health = health
        self._descriptions: dict[object, object] = {}  # Of tools, by name.

    def turn_configured(self, event: ev.TurnConfigured) -> None:
        """Keeps the tools' descriptions for their calls' spans, if the policy exports instructions."""
        if event.instructions and self._gate.instructions:
            self._descriptions = {tool.get("name"): tool.get("description") for tool in event.instructions.tools}

    def started(self, event: ev.ToolStarted) -> None:
        if event.id in self._tree.open:
            return
        if not event.is_new and self._tree.is_repeat(event.id, event.owner, event.at):
            return

        owner, scope = self._place(event.owner)
        name = self._gate.label(event.name, "tool_name")
        call_id = event.call_id or event.id
        tool_type = "function"
        if event.is_on_server or tools.is_mcp(event.name):
            tool_type = "extension"
        attributes = {
            names.OPERATION: "execute_tool",
            names.TOOL_NAME: name,
            names.TOOL_TYPE: tool_type,
            names.TOOL_TIMING: timing(event.inferred),
        }
        if owner is None or owner.sampled:  # Unlike the other labels an id is new each time, and so needs a scrub.
            attributes[names.TOOL_CALL_ID] = self._gate.label(call_id, "tool_use_id")
        call = ToolNode(
            id=event.id,
            started=event.at,
            scope=scope,
            parent=owner,
            tool=self._gate.calls.judge(event.name, call_id=call_id, input_=event.input),
            name=event.name,
            call_id=call_id,
            input=event.input,
        )
        self._tree.start(call, title("execute_tool", name), attributes)

    def input_changed(self, event: ev.ToolInputChanged) -> None:
        call = self._tree.running(event.id, ToolNode)
        if call:
            call.input = event.input
            call.tool = self._gate.calls.judge(call.tool, call_id=call.call_id, input_=event.input)

    def files_changed(self, event: ev.FilesChanged) -> None:
        call = self._tree.running(event.id, ToolNode)
        if call and call.recording:
            call.set(content.of_files(self._gate, call, event))

    def results_measured(self, event: ev.ModelAnswered) -> None:
        """Gives each call whose result this model call took in the size of that result, and stops holding its span.

        A result is new in only one request, so a size that this one did not show will never be known.
        """
        sizes = event.result_tokens or {}
        for result in event.inputs:
            if not isinstance(result, ev.ToolResult):
                continue
            size = sizes.get(result.id)
            was_held = self._tree.held.release(result.id, size)
            if was_held:
                continue
            call = self._tree.running(result.id, ToolNode)
            if call:  # Its end has not come yet.
                call.is_measured = True
                call.set({names.TOOL_RESULT_TOKENS: size})

    def ended(self, event: ev.ToolEnded) -> None:
        call = self._tree.running(event.id, ToolNode)
        if call is None:
            return
        call.tool = self._gate.calls.judge(call.tool, call_id=call.call_id, result=event.result)
        outcome, failure = self._outcome_of(call, event)
        decided_by = self._guards.call_ended(call, event, outcome)

        attributes = None
        if call.recording:
            attributes = self._attributes_at_end(call, event, outcome, decided_by)
        call.input = None  # The node is remembered for late children, and an input can be large.

        # Only a running agent makes the model call that shows the size of the result.
        has_running_owner = call.parent is not None and call.parent.id in self._tree.open
        awaits_size = event.awaits_result_tokens and has_running_owner and not call.is_measured
        shown_failure = self._health.with_exception(call.id, outcome, failure)
        seconds = self._tree.end(call, event.at, attributes, shown_failure, hold=awaits_size)

        name: str | None
        if failure and failure.type == "unknown_tool":
            name = OTHER  # A model can make up any number of names, and each would be a series.
        else:
            name = self._gate.label(call.name, "tool_name")
        labels = labels_of(call, failure, {names.TOOL_NAME: name})
        self._metrics.tool_ended(seconds, labels, is_error=outcome == "error")

    def _outcome_of(self, call: ToolNode, event: ev.ToolEnded) -> tuple[ev.Outcome, ev.Failure | None]:
        """How the call ended, in the light of what its guards answered."""
        if event.outcome in ("ok", "deferred"):
            return event.outcome, None

        failure = event.failure or ev.Failure(event.outcome)
        if call.denied_by:
            has_run = failure.exit_code is not None
            if not has_run:  # The agent may have reported the guard's refusal as an error, or as an interrupt.
                return "denied", ev.Failure("denied", failure.message)
        elif failure.type in _QUOTES_THE_CALL and not self._gate.allows("tool_input"):
            failure = ev.Failure(failure.type)
        return event.outcome, failure

    def _attributes_at_end(
        self, call: ToolNode, event: ev.ToolEnded, outcome: ev.Outcome, decided_by: Attributes
    ) -> Attributes:
        attributes: dict[str, Any] = {names.TOOL_OUTCOME: outcome, **decided_by}
        attributes.update(_of_call(self._gate, call, event) or {})
        attributes[names.TOOL_REPEATS] = event.repeats
        attributes[names.TOOL_RESULT_TOKENS] = event.result_tokens
        if self._descriptions and self._gate.allows("tool_input", call.tool):
            attributes[names.TOOL_DESCRIPTION] = self._gate.text(self._descriptions.get(call.name))
        return attributes
