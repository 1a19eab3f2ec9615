"""Runs the application's callbacks, each inside its own span, and passes on whatever they return or raise.

Each wrapper tells the tracker that the callback starts, makes the new span current while it runs, and tells the
tracker how it ended. The telling is `contained`, so a fault of ours costs a span and never the callback's answer.
"""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from claude_agent_sdk import PermissionResultAllow, PermissionResultDeny
from opentelemetry import context as otel

from .. import events as ev
from .._faults import contained, warn_once
from .._json import Json, mapping, string
from ..agents.claude.answers import TOOL_EVENTS, verdict_of
from ..agents.claude.commands import APPROVER
from ..agents.entries import HookRun
from .app_code import Callback, failure_of, name_of, run_in
from .closed import Refusal, warn_if_too_patient
from .connection import Connection

_GUARD_EVENTS = ("PreToolUse", "PermissionRequest", "UserPromptSubmit")
_BEFORE_A_MODEL_CALL = ("UserPromptSubmit", "SubagentStart", "PostToolBatch")
_APPROVER_ADVICE = "That refuses the call. Return a PermissionResultAllow or a PermissionResultDeny."


def traced_hooks(connection: Connection, hooks: Mapping[str, list[dict[str, Any]]]) -> dict[str, list[dict[str, Any]]]:
    """A copy of the SDK's table of hooks, with each callback wrapped."""
    namesakes: dict[str, list[Callback]] = defaultdict(list)

    def traced(event: str, matcher: str | None, callback: Callback) -> Callback:
        # Guards from one factory, partials and objects of one class share a name. Later ones get a number.
        name = name_of(callback)
        if callback not in namesakes[name]:
            namesakes[name].append(callback)
        number = namesakes[name].index(callback) + 1
        connection.tracker.guarding.callbacks.append((event, matcher, name))
        hook = _Hook(event, matcher, name if number == 1 else f"{name}#{number}")
        if event in _GUARD_EVENTS:
            connection.tracker.expect_guard(event, hook.name)
        return _traced_hook(connection, hook, callback)

    for groups in hooks.values():
        for group in groups:
            for callback in group["hooks"]:
                warn_if_too_patient(callback, group.get("timeout"))
    return {
        event: [
            {**group, "hooks": [traced(event, group.get("matcher"), each) for each in group["hooks"]]}
            for group in groups
        ]
        for event, groups in hooks.items()
    }


class _Hook(NamedTuple):
    event: str
    matcher: str | None
    name: str


def _traced_hook(connection: Connection, hook: _Hook, callback: Callback) -> Callback:
    async def traced(payload: Any, call_id: str | None, *rest: Any) -> Any:
        id_ = connection.new_id("hook")
        call = call_id if hook.event in TOOL_EVENTS else None
        given = dict(mapping(payload))  # The callback may change its own.
        context = _hook_started(connection, id_, hook, given, call)
        try:
            output = await run_in(context, callback, payload, call_id, *rest)
        except BaseException as error:
            _hook_failed(connection, id_, hook, error)
            raise
        _hook_returned(connection, id_, hook, given, output, call)
        return output

    return traced


def traced_permission(connection: Connection, callback: Callback) -> Callback:
    name = name_of(callback)

    async def can_use_tool(tool: str, input_: Any, request: Any) -> Any:
        id_ = connection.new_id("permission")
        call_id = getattr(request, "tool_use_id", None)
        context = _permission_asked(connection, id_, tool, call_id, getattr(request, "agent_id", None), name)
        try:
            answer = await run_in(context, callback, tool, input_, request)
        except BaseException as error:
            _permission_failed(connection, id_, name, error)
            raise
        _permission_answered(connection, id_, name, call_id, answer)
        return answer

    return can_use_tool


@contained
def _hook_started(
    connection: Connection, id_: str, hook: _Hook, payload: Json, call_id: str | None
) -> otel.Context | None:
    owner = _owner(connection, string(payload.get("agent_id")))
    started = ev.HookStarted(
        id=id_,
        at=time.time_ns(),
        owner=owner,
        event=hook.event,
        callback=hook.name,
        payload=payload,
        call_id=call_id,
        guard=hook.event in _GUARD_EVENTS,
        optional=hook.event == "PermissionRequest",  # There, the first answer wins.
        matcher=hook.matcher,
    )
    connection.tracker.handle(started)
    return connection.tracker.context_of(id_)


@contained
def _hook_returned(
    connection: Connection, id_: str, hook: _Hook, payload: Json, output: object, call_id: str | None
) -> None:
    now = time.time_ns()
    event = hook.event
    verdict = verdict_of(event, output, payload)
    decision = verdict.decision
    failure = None
    fault = output.fault if isinstance(output, Refusal) else None  # `fail_closed` answered for its guard.
    if fault:
        failure = fault.failure
    elif verdict.mistake:
        failure = ev.Failure("ignored_answer" if hasattr(output, "items") else "invalid_output", verdict.mistake)
        warn_once(f"The {event} hook {hook.name} does not guard. {verdict.mistake}")
    elif verdict.caution:
        warn_once(f"Check the {event} hook {hook.name}. {verdict.caution}")
    ended = ev.HookEnded(
        id=id_,
        at=now,
        outcome=fault.outcome if fault else "ok",
        failed_closed=fault is not None,
        output=output,
        decision=decision,
        reason=verdict.reason,
        failure=failure,
        stops_turn=verdict.stops_turn,
        masks=verdict.updated_output is not None,
    )
    wish = HookRun(now, event, hook.name, call_id, failure=failure)
    if verdict.updated_output is not None:
        wish.updated_output = verdict.updated_output
        wish.tool_output = payload.get("tool_response")
        _forget_reported_output(connection, call_id)
    elif decision not in ("deny", "block"):
        wish.updated_input = verdict.updated_input
    connection.tracker.end_callback(ended, wish)
    if call_id and event in _GUARD_EVENTS:
        connection.tracker.answered(call_id, "hook", decision)
        if decision not in ("deny", "block"):
            _rewrite(connection, call_id, verdict.updated_input)
    conversation = connection.conversation_of(string(payload.get("agent_id")))
    if conversation and (event in _BEFORE_A_MODEL_CALL or (decision == "block" and event.endswith("Stop"))):
        conversation.became_ready(now)
    if connection.turn and event == "UserPromptSubmit" and decision in ("block", "stop"):
        connection.turn.prompt_blocked(string(verdict.reason))


@contained
def _hook_failed(connection: Connection, id_: str, hook: _Hook, error: BaseException) -> None:
    has_raised = isinstance(error, Exception)
    ended = ev.HookEnded(
        id=id_, at=time.time_ns(), outcome="raised" if has_raised else "cancelled", failure=failure_of(error)
    )
    connection.tracker.handle(ended)
    if has_raised and hook.event in _GUARD_EVENTS:
        warn_once(f"The {hook.event} hook {hook.name} raised {type(error).__name__}, which refuses nothing.")


@contained
def _permission_asked(
    connection: Connection, id_: str, tool: str, call_id: str | None, agent_id: str | None, name: str
) -> otel.Context | None:
    connection.tracker.handle(
        ev.PermissionAsked(
            id=id_, at=time.time_ns(), owner=_owner(connection, agent_id), tool=tool, call_id=call_id, callback=name
        )
    )
    return connection.tracker.context_of(id_)


@contained
def _permission_answered(connection: Connection, id_: str, name: str, call_id: str | None, answer: object) -> None:
    now = time.time_ns()
    if not isinstance(answer, (PermissionResultAllow, PermissionResultDeny)):
        failure = ev.Failure("invalid_output", f"Not a PermissionResult: {type(answer).__name__}.")
        connection.tracker.handle(ev.PermissionAnswered(id=id_, at=now, failure=failure, guard_failed="closed"))
        warn_once(f"The can_use_tool callback {name} returned a {type(answer).__name__}. {_APPROVER_ADVICE}")
        return
    decision = string(answer.behavior)
    answered = ev.PermissionAnswered(
        id=id_,
        at=now,
        decision=decision,
        reason=string(getattr(answer, "message", None)),
        stops_turn=decision == "deny" and getattr(answer, "interrupt", False) is True,
    )
    new_input = getattr(answer, "updated_input", None)
    connection.tracker.end_callback(answered, HookRun(now, APPROVER, name, call_id, updated_input=new_input))
    connection.tracker.answered(call_id, "user", decision)
    if call_id:
        _rewrite(connection, call_id, new_input)


@contained
def _permission_failed(connection: Connection, id_: str, name: str, error: BaseException) -> None:
    answered = ev.PermissionAnswered(id=id_, at=time.time_ns(), failure=failure_of(error))
    if isinstance(error, Exception):  # Else it was cancelled, as when a hook has answered first.
        answered = replace(answered, guard_failed="closed")
        warn_once(f"The can_use_tool callback {name} raised {type(error).__name__}. {_APPROVER_ADVICE}")
    connection.tracker.handle(answered)


def _owner(connection: Connection, agent_id: str | None) -> str | None:
    conversation = connection.conversation_of(agent_id)
    return conversation.owner if conversation else connection.last_turn_id


def _forget_reported_output(connection: Connection, call_id: str | None) -> None:
    """What a Post hook was shown stands in for a result that never comes, but not once it has been masked."""
    if found := connection.find_call(call_id):
        _, call = found
        if call.reported:
            call.reported = replace(call.reported, content=None)


def _rewrite(connection: Connection, call_id: str, input_: object) -> None:
    if isinstance(input_, dict) and (found := connection.find_call(call_id)):
        conversation, call = found
        conversation.calls.change_input(call, dict(input_), time.time_ns())
