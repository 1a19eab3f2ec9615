"""The spans of hooks and permission requests, and what their answers mean for the call and the turn above them.

A guard *fails* when it raises, is cut off, or gives an answer that has no effect. It fails *open* if what it guards
goes ahead all the same.
"""

from __future__ import annotations

from typing import Any

from .. import _names as names
from .. import events as ev
from .._faults import contained, warn_once
from .._json import string
from ..privacy import Gate
from . import content
from .metrics import Metrics
from .nodes import AgentNode, Attributes, HookNode, PermissionNode, Place, ToolNode, title
from .tree import Tree

_STOPS_A_CALL = ("deny", "block")
_APPROVER = "can_use_tool"
_MAY_MASK = "PostToolUse"  # A hook at this event can replace its call's output.
# A fault in building an attribute must not keep its span from ending.
_of_hook = contained(content.of_hook)


class Guards:
    """Handles the events of one agent's hooks and permission requests."""

    def __init__(self, tree: Tree, gate: Gate, metrics: Metrics, place: Place) -> None:
        self._tree = tree
        self._gate = gate
        self._metrics = metrics
        self._place = place

    def turn_configured(self, event: ev.TurnConfigured) -> None:
        """Counts a guard that cannot work as one failure in each turn, so that an alert lasts as long as the flaw."""
        turn = self._tree.running(event.id, AgentNode)
        if turn is None:
            return
        for guard in event.broken_guards:
            if guard in turn.broken_guards:
                continue
            turn.broken_guards += (guard,)
            self._metrics.guard_failed(
                turn,
                event=self._gate.label(guard.event),
                callback=self._gate.label(guard.name) or "",
                error_type=guard.flaw,
                failed_open=guard.is_open,
            )

    def hook_started(self, event: ev.HookStarted) -> None:
        if self._tree.has_seen(event.id):
            return
        hook = self._start_span(event)
        if event.guard:
            self._metrics.guard_seen(hook.event, hook.callback)
            if not event.optional and isinstance(hook.parent, ToolNode):
                hook.parent.waiting_on[hook.id] = hook.callback

        if hook.recording and event.payload is not None:  # Now, because the callback may change its input.
            kept = self._gate.hook_input(event.payload, hook.tool)
            hook.input = self._gate.hook_json(kept)
            if event.event == _MAY_MASK:
                hook.fields_but_output = {name: value for name, value in kept.items() if name != "tool_response"}

    def _start_span(self, event: ev.HookStarted) -> HookNode:
        """Starts a hook's span under its call, or else under its turn or subagent."""
        gate = self._gate
        payload = event.payload or {}
        parent, scope = self._place(event.call_id, event.owner)
        parents_tool = None
        if parent:
            parents_tool = parent.tool
        hook = HookNode(
            id=event.id,
            started=event.at,
            scope=scope,
            parent=parent,
            tool=gate.tool_of_hook(payload, parents_tool),
            event=gate.label(event.event) or "",
            callback=gate.label(event.callback) or "",
            guard=event.guard,
            owner=event.owner,
        )
        if payload:
            hook.unreviewed = gate.unreviewed(payload)

        tool_name = string(payload.get("tool_name"))
        if tool_name is None and isinstance(parent, ToolNode):
            tool_name = parent.name
        attributes = {
            names.HOOK_EVENT: hook.event,
            names.HOOK_CALLBACK: hook.callback,
            names.HOOK_MATCHER: gate.label(event.matcher),
            names.TOOL_NAME: gate.label(tool_name, "tool_name"),
        }
        self._tree.start(hook, title("hook", hook.event, hook.callback), attributes)
        return hook

    def hook_ended(self, event: ev.HookEnded) -> None:
        hook = self._tree.running(event.id, HookNode)
        if hook is None or hook.has_answered:
            return
        hook.has_answered = True
        has_failed = _has_failed(hook, event)
        refuses = _refuses(hook, event)
        is_cut_off = event.outcome == "cancelled"  # A call whose guard is cut off does not run.
        failed_open = has_failed and not refuses and not is_cut_off

        if isinstance(hook.parent, ToolNode):
            self._note_on_call(hook.parent, hook, event.decision, has_failed=has_failed, refuses=refuses)
        if event.stops_turn:
            self._stop(hook.owner, hook.callback)
        if isinstance(event.output, dict) and event.output:
            hook.unreviewed += self._gate.unreviewed(event.output, output=True)

        verdict = self._verdict(event, has_failed=has_failed, failed_open=failed_open)
        self._end_span_or_wait(hook, event, verdict)
        self._count(hook, event, has_failed=has_failed, failed_open=failed_open)

    def _verdict(self, event: ev.HookEnded, *, has_failed: bool, failed_open: bool) -> Attributes:
        """The attributes that say how a hook ended. They carry no content."""
        verdict = {
            names.HOOK_OUTCOME: event.outcome,
            names.HOOK_DECISION: self._gate.label(event.decision, "decision"),
            names.HOOK_FAILED_OPEN: failed_open or None,
            names.ALLOWLIST_VERSION: self._gate.policy.version,
            names.SPAN_KIND: "CHAIN",
        }
        if event.decision or has_failed:
            verdict[names.SPAN_KIND] = "GUARDRAIL"
        if event.failure:
            verdict[names.EXIT_CODE] = event.failure.exit_code
        return verdict

    def _end_span_or_wait(self, hook: HookNode, event: ev.HookEnded, verdict: Attributes) -> None:
        """Ends a hook's span, unless another hook may yet mask the output that this one was shown."""
        call = hook.parent
        if hook.event != _MAY_MASK or not isinstance(call, ToolNode):
            self._end_span(hook, event, verdict, masks=int(event.masks))
            return
        if event.masks:
            call.masks += 1
        if self._tree.running(call.id, ToolNode) is call:
            call.ended_hooks.append((hook, event, verdict))  # `call_ended` ends it.
        else:
            self._end_span(hook, event, verdict, masks=call.masks)

    def _count(self, hook: HookNode, event: ev.HookEnded, *, has_failed: bool, failed_open: bool) -> None:
        """Gives the metrics a hook's duration, its failure and its unreviewed fields."""
        labels = {**hook.scope.labels, names.HOOK_EVENT: hook.event}
        seconds = max(event.at - hook.started, 0) / 1e9
        self._metrics.hook.record(
            seconds, {**labels, names.HOOK_CALLBACK: hook.callback, names.HOOK_OUTCOME: event.outcome}
        )

        error_type = ""
        if event.failure:
            error_type = event.failure.type
        if has_failed and error_type != "interrupted":  # An interrupt is no fault of the guard's.
            self._metrics.guard_failed(
                hook, event=hook.event, callback=hook.callback, error_type=error_type, failed_open=failed_open
            )
        if hook.unreviewed:
            self._metrics.unreviewed.add(len(hook.unreviewed), labels)

    def _end_span(self, hook: HookNode, event: ev.HookEnded, verdict: Attributes, *, masks: int) -> None:
        """Ends a hook's span. `masks` is how many hooks gave an output in place of the one that this hook was shown."""
        if masks:
            event = content.without_raw_output(event, has_rival=masks > 1)
            hook.input = None
            if hook.fields_but_output is not None:
                hook.input = self._gate.hook_json(hook.fields_but_output)
        attributes = None
        if hook.recording:
            attributes = {**verdict, names.INPUT_VALUE: hook.input}
            if hook.input:
                attributes[names.INPUT_TYPE] = content.JSON
            attributes.update(_of_hook(self._gate, hook, event) or {})
        hook.input = None
        hook.fields_but_output = None
        self._tree.end(hook, event.at, attributes, event.failure)

    def permission_asked(self, event: ev.PermissionAsked) -> None:
        if self._tree.has_seen(event.id):
            return
        parent, scope = self._place(event.call_id, event.owner)
        node = PermissionNode(
            id=event.id,
            started=event.at,
            scope=scope,
            parent=parent,
            tool=event.tool,
            callback=event.callback,
            owner=event.owner,
        )
        if isinstance(parent, ToolNode):
            node.tool = parent.tool  # The gate may have judged the call to be more private than its name says.
        name = title("permission", self._gate.label(event.tool, "tool_name"))
        attributes = {names.SPAN_KIND: "GUARDRAIL", names.HOOK_CALLBACK: self._gate.label(event.callback)}
        self._tree.start(node, name, attributes)

    def permission_answered(self, event: ev.PermissionAnswered) -> None:
        node = self._tree.running(event.id, PermissionNode)
        if node is None:
            return
        failed_open = event.guard_failed == "open"
        call = node.parent
        if isinstance(call, ToolNode):
            if event.decision == "allow":
                call.allowed_by.setdefault("user", node.callback or "user")
            elif event.decision == "deny" and node.callback:
                call.denied_by += (node.callback,)
        if node.callback:
            if event.failure and event.guard_failed:
                self._approver_failed(node, node.callback, event.failure, is_open=failed_open)
            if event.stops_turn:
                self._stop(node.owner, node.callback)

        attributes: dict[str, Any] = {names.PERMISSION_DECISION: event.decision}
        if node.recording:
            attributes[names.PERMISSION_REASON] = content.reason(self._gate, event.reason, node.tool)
        if failed_open:
            attributes[names.HOOK_FAILED_OPEN] = True
        self._tree.end(node, event.at, attributes, event.failure)

    def _approver_failed(self, node: PermissionNode, callback: str, failure: ev.Failure, *, is_open: bool) -> None:
        """Notes on the call, and counts, that a `can_use_tool` callback failed."""
        call = node.parent
        if isinstance(call, ToolNode):
            call.failed_guards += (callback,)
            if not is_open:
                call.denied_by += (callback,)
        self._metrics.guard_failed(
            node,
            event=_APPROVER,
            callback=self._gate.label(callback) or "",
            error_type=failure.type,
            failed_open=is_open,
        )

    def call_ended(self, call: ToolNode, event: ev.ToolEnded, outcome: str) -> Attributes:
        """Settles a call's guards as it ends, and returns the attribute that says who refused it or let it run."""
        for hook, ended, verdict in call.ended_hooks:
            self._end_span(hook, ended, verdict, masks=call.masks)
        call.ended_hooks = []

        # The agent has given up on these, though their callbacks may not have been cancelled yet.
        call.failed_guards += tuple(call.waiting_on.values())
        if outcome == "ok":
            for guard in call.denied_by:
                self._overruled(call, guard)

        if outcome == "denied":
            return {names.TOOL_DENIED_BY: self._gate.label(_refusers(call, event))}
        # The event may name only a role, such as "hook". The callback that allowed the call in that role says more.
        allowed_by = call.allowed_by.get(event.allowed_by or "", event.allowed_by)
        return {names.TOOL_ALLOWED_BY: self._gate.label(allowed_by)}

    def _overruled(self, call: ToolNode, guard: str) -> None:
        call.failed_guards += (guard,)
        self._metrics.guard_failed(call, event=None, callback=guard, error_type="overruled", failed_open=True)
        warn_once(f"The guard {guard} refused a call that ran all the same: something else had allowed it first.")

    def _note_on_call(
        self, call: ToolNode, hook: HookNode, decision: str | None, *, has_failed: bool, refuses: bool
    ) -> None:
        """Notes a hook's answer on its call, whose span will name the guards that failed, refused or allowed."""
        call.waiting_on.pop(hook.id, None)
        if has_failed:
            call.failed_guards += (hook.callback,)
        if not hook.guard or hook.event.startswith("Post"):
            return
        if refuses:
            call.denied_by += (hook.callback,)
        elif decision in ("allow", "approve"):
            call.allowed_by.setdefault("hook", hook.callback)

    def _stop(self, owner: str | None, callback: str) -> None:
        """Notes that a callback told a turn or subagent to stop. The first one to do so is named on its span."""
        agent = self._tree.running(owner or "", AgentNode)
        if agent and not agent.stopped_by:
            agent.stopped_by = callback


def _has_failed(hook: HookNode, event: ev.HookEnded) -> bool:
    """Whether a hook counts as a failed guard.

    One at an event that guards nothing does so only if it tried to guard: its answer was ignored, or it has
    `fail_closed`.
    """
    if event.failed_closed:
        return True
    if event.failure is not None and event.failure.type == "ignored_answer":
        return True
    went_wrong = event.failure is not None or event.outcome != "ok"
    return hook.guard and went_wrong


def _refuses(hook: HookNode, event: ev.HookEnded) -> bool:
    """Whether a hook's answer stops what it guards. A "block" after a call has run is too late for that."""
    if event.failed_closed:
        return True
    return event.decision in _STOPS_A_CALL and not hook.event.startswith("Post")


def _refusers(call: ToolNode, event: ev.ToolEnded) -> str:
    """Who refused a denied call: the guards that said no, or else whom the agent names, or else those that failed."""
    if call.denied_by:
        return ", ".join(call.denied_by)
    if event.denied_by:
        return event.denied_by
    return ", ".join(call.failed_guards)
