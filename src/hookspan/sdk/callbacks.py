"""Runs the application's callbacks, each inside its own span, and passes on whatever they return or raise.

Each wrapper tells the tracker that the callback starts, makes the new span current while it runs, and tells the
tracker how it ended. Those steps are `contained`, so a fault of ours costs a span and never the callback's answer.
"""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from claude_agent_sdk import PermissionResultAllow, PermissionResultDeny
from opentelemetry import context as otel

from .. import events as ev
from .._faults import contained, warn_once
from .._json import Json, mapping, string
from ..agents.claude.answers import TOOL_EVENTS, Verdict, verdict_of
from ..agents.claude.commands import APPROVER
from ..agents.entries import HookRun
from .app_code import Callback, failure_of, failure_of_answer, name_of, run_in
from .closed import Refusal, warn_if_too_patient
from .connection import Connection

# A hook at one of these events stands before a call or a prompt, and can refuse it.
_GUARD_EVENTS = ("PreToolUse", "PermissionRequest", "UserPromptSubmit")
# The CLI waits for a hook at one of these, and then calls the model.
_BEFORE_A_MODEL_CALL = ("UserPromptSubmit", "SubagentStart", "PostToolBatch")
_REFUSALS = ("deny", "block")
_APPROVER_ADVICE = "That refuses the call. Return a PermissionResultAllow or a PermissionResultDeny."


def traced_hooks(connection: Connection, hooks: Mapping[str, list[dict[str, Any]]]) -> dict[str, list[dict[str, Any]]]:
    """A copy of the SDK's table of hooks, with each callback wrapped.

    For each event the table has groups, and each group has a matcher, a timeout and its callbacks.
    """
    namesakes: dict[str, list[Callback]] = defaultdict(list)

    def traced(event: str, group: dict[str, Any], callback: Callback) -> Callback:
        warn_if_too_patient(callback, group.get("timeout"))
        matcher = group.get("matcher")
        name = name_of(callback)
        connection.tracker.guarding.callbacks.append((event, matcher, name))

        # Guards from one factory, partials and objects of one class share a name. Later ones get a number.
        if callback not in namesakes[name]:
            namesakes[name].append(callback)
        number = namesakes[name].index(callback) + 1
        if number > 1:
            name = f"{name}#{number}"

        if event in _GUARD_EVENTS:
            connection.tracker.expect_guard(event, name)
        return _traced_hook(connection, _Hook(event, matcher, name), callback)

    table: dict[str, list[dict[str, Any]]] = {}
    for event, groups in hooks.items():
        table[event] = []
        for group in groups:
            wrapped = [traced(event, group, callback) for callback in group["hooks"]]
            table[event].append({**group, "hooks": wrapped})
    return table


class _Hook(NamedTuple):
    """Where a callback is registered, and the name that its spans have."""

    event: str
    matcher: str | None
    name: str


def _traced_hook(connection: Connection, hook: _Hook, callback: Callback) -> Callback:
    async def traced(payload: Any, tool_use_id: str | None, *rest: Any) -> Any:
        id_ = connection.new_id("hook")
        call_id = None
        if hook.event in TOOL_EVENTS:  # At other events, the id names no call.
            call_id = tool_use_id
        given = dict(mapping(payload))  # The callback may change its own.
        context = _hook_started(connection, id_, hook, given, call_id)
        try:
            output = await run_in(context, callback, payload, tool_use_id, *rest)
        except BaseException as error:
            _hook_failed(connection, id_, hook, error)
            raise
        _hook_returned(connection, id_, hook, payload=given, output=output, call_id=call_id)
        return output

    return traced


def traced_permission(connection: Connection, callback: Callback) -> Callback:
    """Wraps the application's `can_use_tool` callback, so that each request for permission gets a span."""
    name = name_of(callback)

    async def can_use_tool(tool: str, input_: Any, request: Any) -> Any:
        id_ = connection.new_id("permission")
        call_id = getattr(request, "tool_use_id", None)
        agent_id = getattr(request, "agent_id", None)
        context = _permission_asked(connection, id_, tool=tool, call_id=call_id, agent_id=agent_id, name=name)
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
    """Starts a hook's span, and returns the context in which its callback is to run."""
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
    """Ends the span of a hook that has answered, and passes on what the answer means for its call and its turn."""
    now = time.time_ns()
    verdict = verdict_of(hook.event, output, payload)
    refuses = verdict.decision in _REFUSALS
    ended = _hook_ended(id_, now, hook, output, verdict)

    # A mask or a new input may yet be thrown away, so the tracker holds it against what the call then does.
    run = HookRun(at=now, event=hook.event, name=hook.name, call_id=call_id, failure=ended.failure)
    if verdict.updated_output is not None:
        run.updated_output = verdict.updated_output
        run.tool_output = payload.get("tool_response")
        _forget_reported_output(connection, call_id)
    elif not refuses:
        run.updated_input = verdict.updated_input
    connection.tracker.end_callback(ended, run)

    if call_id and hook.event in _GUARD_EVENTS:
        connection.tracker.answered(call_id, "hook", verdict.decision)
        if not refuses:
            _rewrite(connection, call_id, verdict.updated_input)

    keeps_agent_going = verdict.decision == "block" and hook.event.endswith("Stop")
    if hook.event in _BEFORE_A_MODEL_CALL or keeps_agent_going:
        conversation = connection.conversation_of(string(payload.get("agent_id")))
        if conversation:
            conversation.became_ready(now)

    blocks_prompt = hook.event == "UserPromptSubmit" and verdict.decision in ("block", "stop")
    if blocks_prompt and connection.turn:
        connection.turn.prompt_blocked(string(verdict.reason))


def _hook_ended(id_: str, at: int, hook: _Hook, output: object, verdict: Verdict) -> ev.HookEnded:
    """The event for a hook's answer. It warns of an answer that has no effect, or that needs a second look."""
    outcome: Literal["ok", "raised", "cancelled"] = "ok"
    failure = None
    if isinstance(output, Refusal):  # `fail_closed` answered for its guard, and has given the warning.
        outcome = output.fault.outcome
        failure = output.fault.failure
    elif verdict.mistake:
        failure = failure_of_answer(output, verdict.mistake)
        warn_once(f"The {hook.event} hook {hook.name} does not guard. {verdict.mistake}")
    elif verdict.caution:
        warn_once(f"Check the {hook.event} hook {hook.name}. {verdict.caution}")
    return ev.HookEnded(
        id=id_,
        at=at,
        outcome=outcome,
        failed_closed=isinstance(output, Refusal),
        output=output,
        decision=verdict.decision,
        reason=verdict.reason,
        failure=failure,
        stops_turn=verdict.stops_turn,
        masks=verdict.updated_output is not None,
    )


@contained
def _hook_failed(connection: Connection, id_: str, hook: _Hook, error: BaseException) -> None:
    """Ends the span of a hook whose callback raised, or was cancelled."""
    ended = ev.HookEnded(id=id_, at=time.time_ns(), outcome="cancelled", failure=failure_of(error))
    if not isinstance(error, Exception):
        connection.tracker.handle(ended)
        return
    connection.tracker.handle(replace(ended, outcome="raised"))
    if hook.event in _GUARD_EVENTS:
        warn_once(f"The {hook.event} hook {hook.name} raised {type(error).__name__}, which refuses nothing.")


@contained
def _permission_asked(
    connection: Connection, id_: str, tool: str, call_id: str | None, agent_id: str | None, name: str
) -> otel.Context | None:
    """Starts the span of a request for permission, and returns the context in which its callback is to run."""
    owner = _owner(connection, agent_id)
    asked = ev.PermissionAsked(id=id_, at=time.time_ns(), owner=owner, tool=tool, call_id=call_id, callback=name)
    connection.tracker.handle(asked)
    return connection.tracker.context_of(id_)


@contained
def _permission_answered(connection: Connection, id_: str, name: str, call_id: str | None, answer: object) -> None:
    """Ends the span of a request that `can_use_tool` has answered, and passes the answer on to its call."""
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
    run = HookRun(at=now, event=APPROVER, name=name, call_id=call_id, updated_input=new_input)
    connection.tracker.end_callback(answered, run)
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
    """The id of the turn or subagent that a callback runs for. If that is not running, it is the last turn's."""
    conversation = connection.conversation_of(agent_id)
    if conversation:
        return conversation.owner
    return connection.last_turn_id


def _forget_reported_output(connection: Connection, call_id: str | None) -> None:
    """Keeps an output that a hook has masked off its call's span.

    What a Post hook was shown would otherwise stand in for a result that never comes.
    """
    found = connection.find_call(call_id)
    if found is None:
        return
    _, call = found
    if call.reported:
        call.reported = replace(call.reported, content=None)


def _rewrite(connection: Connection, call_id: str, input_: object) -> None:
    """Gives a call the new input that a callback has asked for, if it has asked for one."""
    if not isinstance(input_, dict):
        return
    found = connection.find_call(call_id)
    if found:
        conversation, call = found
        conversation.calls.change_input(call, dict(input_), time.time_ns())
