"""The spans of hooks and permission requests, and what their answers mean for the call and the turn above them."""

from __future__ import annotations

from collections.abc import Callable

from .. import _names as names
from .. import events as ev
from .._faults import contained, warn_once
from .._json import string
from ..privacy import Gate
from . import content
from .metrics import Metrics
from .nodes import AgentNode, Attributes, HookNode, Node, PermissionNode, Scope, ToolNode, title
from .tree import Tree

_STOPS_A_CALL = ("deny", "block")
_APPROVER = "can_use_tool"
_MAY_MASK = "PostToolUse"
_of_hook = contained(content.of_hook)


class Guards:
    """`place` gives the first known node among some ids, as a parent."""

    def __init__(
        self, tree: Tree, gate: Gate, metrics: Metrics, place: Callable[..., tuple[Node | None, Scope]]
    ) -> None:
        self._tree = tree
        self._gate = gate
        self._metrics = metrics
        self._place = place

    def turn_configured(self, event: ev.TurnConfigured) -> None:
        """A guard that cannot work fails once in each turn, so that an alert lasts for as long as the flaw."""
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
        gate = self._gate
        payload = event.payload
        parent, scope = self._place(event.call_id, event.owner)
        called = string((payload or {}).get("tool_name")) or (parent.name if isinstance(parent, ToolNode) else None)
        tool = gate.tool_of_hook(payload or {}, parent.tool if parent else None)
        name = gate.label(event.event) or ""
        callback = gate.label(event.callback) or ""
        hook = HookNode(event.id, event.at, scope, parent, tool, event=name, callback=callback, guard=event.guard)
        hook.owner = event.owner
        hook.unreviewed = gate.unreviewed(payload) if payload else []
        attributes = {
            names.HOOK_EVENT: name,
            names.HOOK_CALLBACK: callback,
            names.HOOK_MATCHER: gate.label(event.matcher),
            names.TOOL_NAME: gate.label(called, "tool_name"),
        }
        self._tree.start(hook, title("hook", name, callback), attributes)
        if event.guard:
            self._metrics.guard_seen(name, callback)
        if event.guard and not event.optional and isinstance(parent, ToolNode):
            parent.waiting_on[hook.id] = callback
        if hook.recording and payload is not None:  # Now, because the callback may change its input.
            kept = gate.hook_input(payload, tool)
            hook.input = gate.hook_json(kept)
            if event.event == _MAY_MASK:
                hook.fields_but_output = {name: value for name, value in kept.items() if name != "tool_response"}

    def hook_ended(self, event: ev.HookEnded) -> None:
        hook = self._tree.running(event.id, HookNode)
        if hook is None or hook.has_answered:
            return
        hook.has_answered = True
        was_ignored = event.failure is not None and event.failure.type == "ignored_answer"
        went_wrong = event.failure is not None or event.outcome != "ok"
        has_failed = was_ignored or event.failed_closed or (hook.guard and went_wrong)
        refuses = event.failed_closed or (event.decision in _STOPS_A_CALL and not hook.event.startswith("Post"))
        is_cut_off = event.outcome == "cancelled"  # A call whose guard is cut off does not run.
        failed_open = has_failed and not (refuses or is_cut_off)
        if isinstance(hook.parent, ToolNode):
            self._tell_call(hook.parent, hook, event.decision, has_failed=has_failed, refuses=refuses)
        if event.stops_turn:
            self._stop(hook.owner, hook.callback)
        if isinstance(event.output, dict) and event.output:
            hook.unreviewed += self._gate.unreviewed(event.output, output=True)
        verdict = {
            names.HOOK_OUTCOME: event.outcome,
            names.HOOK_DECISION: self._gate.label(event.decision, "decision"),
            names.HOOK_FAILED_OPEN: failed_open or None,
            names.ALLOWLIST_VERSION: self._gate.policy.version,
            names.SPAN_KIND: "GUARDRAIL" if event.decision or has_failed else "CHAIN",
            names.EXIT_CODE: event.failure.exit_code if event.failure else None,
        }
        call = hook.parent
        if hook.event != _MAY_MASK or not isinstance(call, ToolNode):
            self._end_span(hook, event, verdict, masks=int(event.masks))
        elif self._tree.running(call.id, ToolNode) is call:
            call.masks += event.masks
            call.ended_hooks.append((hook, event, verdict))
        else:
            call.masks += event.masks
            self._end_span(hook, event, verdict, masks=call.masks)
        seconds = max(event.at - hook.started, 0) / 1e9
        labels = {**hook.scope.labels, names.HOOK_EVENT: hook.event, names.HOOK_CALLBACK: hook.callback}
        self._metrics.hook.record(seconds, {**labels, names.HOOK_OUTCOME: event.outcome})
        if has_failed and (event.failure is None or event.failure.type != "interrupted"):
            self._metrics.guard_failed(
                hook,
                event=hook.event,
                callback=hook.callback,
                error_type=event.failure.type if event.failure else "",
                failed_open=failed_open,
            )
        if hook.unreviewed:
            self._metrics.unreviewed.add(len(hook.unreviewed), {**hook.scope.labels, names.HOOK_EVENT: hook.event})

    def _end_span(self, hook: HookNode, event: ev.HookEnded, verdict: Attributes, *, masks: int) -> None:
        """`masks` is how many hooks gave an output in place of the one that this hook was shown."""
        if masks:
            event = content.without_raw_output(event, has_rival=masks > 1)
            hook.input = None
            if hook.fields_but_output is not None:
                hook.input = self._gate.hook_json(hook.fields_but_output)
        attributes = None
        if hook.recording:
            attributes = {
                **verdict,
                names.INPUT_VALUE: hook.input,
                names.INPUT_TYPE: content.JSON if hook.input else None,
                **(_of_hook(self._gate, hook, event) or {}),
            }
        hook.input = None
        hook.fields_but_output = None
        self._tree.end(hook, event.at, attributes, event.failure)

    def permission_asked(self, event: ev.PermissionAsked) -> None:
        if not self._tree.has_seen(event.id):
            parent, scope = self._place(event.call_id, event.owner)
            tool = parent.tool if isinstance(parent, ToolNode) else event.tool
            node = PermissionNode(event.id, event.at, scope, parent, tool, callback=event.callback)
            node.owner = event.owner
            name = title("permission", self._gate.label(event.tool, "tool_name"))
            attributes = {names.SPAN_KIND: "GUARDRAIL", names.HOOK_CALLBACK: self._gate.label(event.callback)}
            self._tree.start(node, name, attributes)

    def permission_answered(self, event: ev.PermissionAnswered) -> None:
        node = self._tree.running(event.id, PermissionNode)
        if node is None:
            return
        if isinstance(call := node.parent, ToolNode) and event.decision == "allow":
            call.allowed_by.setdefault("user", node.callback or "user")
        elif isinstance(call, ToolNode) and node.callback and event.decision == "deny":
            call.denied_by += (node.callback,)
        if node.callback and event.failure and event.guard_failed:
            self._approver_failed(node, node.callback, event.failure, is_open=event.guard_failed == "open")
        if event.stops_turn and node.callback:
            self._stop(node.owner, node.callback)
        reason = content.reason(self._gate, event.reason, node.tool) if node.recording else None
        attributes = {
            names.PERMISSION_DECISION: event.decision,
            names.PERMISSION_REASON: reason,
            names.HOOK_FAILED_OPEN: event.guard_failed == "open" or None,
        }
        self._tree.end(node, event.at, attributes, event.failure)

    def _approver_failed(self, node: PermissionNode, callback: str, failure: ev.Failure, *, is_open: bool) -> None:
        if isinstance(call := node.parent, ToolNode):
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
        """Who refused the call or let it run. Its guards' answers are checked here against what happened."""
        for hook, ended, verdict in call.ended_hooks:
            self._end_span(hook, ended, verdict, masks=call.masks)
        call.ended_hooks = []
        # The agent has given up on these, though their callbacks may not have been cancelled yet.
        call.failed_guards += tuple(call.waiting_on.values())
        for guard in call.denied_by if outcome == "ok" else ():
            call.failed_guards += (guard,)
            self._metrics.guard_failed(call, event=None, callback=guard, error_type="overruled", failed_open=True)
            warn_once(f"The guard {guard} refused a call that ran all the same: something else had allowed it first.")
        if outcome == "denied":
            blamed = call.denied_by or ((event.denied_by,) if event.denied_by else call.failed_guards)
            return {names.TOOL_DENIED_BY: self._gate.label(", ".join(blamed))}
        return {names.TOOL_ALLOWED_BY: self._gate.label(call.allowed_by.get(event.allowed_by or "", event.allowed_by))}

    def _tell_call(
        self, call: ToolNode, hook: HookNode, decision: str | None, *, has_failed: bool, refuses: bool
    ) -> None:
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
        if agent := self._tree.running(owner or "", AgentNode):
            agent.stopped_by = agent.stopped_by or callback
