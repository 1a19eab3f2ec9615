"""Builds the tracker's events for what happened in a run: its responses, its calls and the starts of its subagents.

An `id_` here is the tracker's id of a call. Unlike the agent's own, it is unique within the session.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from ... import events as ev
from ... import tools
from ...turns import effects
from ...turns.calls import CallInput, CallOrder, allowed_by, runs_side_by_side
from ...turns.chats import advice_of, chat_of
from ...turns.responses import Response
from ..timeline.runs import Call, Run
from .billing import Bills
from .comparisons import Comparisons

_UNCLEAR = replace(ev.NO_RESULT, message="The agent gave this call's result, but not whether it had succeeded.")


def inferred_starts(run: Run) -> dict[Call, int]:
    """When each call that has ended began, by the order of the calls.

    Only Claude Code's order is known. Codex runs any commands side by side, and logs all their results at once.
    """
    if not _is_of_claude_code(run):
        return {}
    order = CallOrder()
    results = {}
    for call in run.calls:
        result = call.result
        if result and call.ended:
            order.note_request(call)
            results[call] = result

    starts = {}
    for call in sorted(results, key=lambda call: call.ended or 0):
        result = results[call]
        starts[call] = order.note_end(
            call,
            result,
            requested_at=call.started,
            at=call.ended or 0,
            side_by_side=runs_side_by_side(call.name, call.input, only_reads=result.only_reads),
        )

    # A call that seemed to wait for another had not, if its subagent was at work before then.
    for subagent in run.subagents:
        if subagent.call in starts and subagent.call.started <= subagent.started:
            starts[subagent.call] = min(starts[subagent.call], subagent.started)
    return starts


def _is_of_claude_code(run: Run) -> bool:
    """Whether the run is Claude Code's. Only its log gives each block of a response an id."""
    return any(block.uuid for response in run.responses.values() for block in response.blocks)


def tool_started(call: Call, id_: str, inferred_start: int | None) -> ev.ToolStarted:
    """A call's start. Our own hooks give the best time, then the log, and then the order of the calls."""
    at = call.started
    if not (call.has_pre_hook or call.reported):
        at = _start_in_log(call) or inferred_start or at
    return ev.ToolStarted(
        id=id_,
        at=at,
        owner=call.run.id,
        name=call.name,
        input=_input_that_ran(call),
        inferred=not (call.has_pre_hook or call.began_running),
        call_id=call.id or f"input-{call.digest}@{call.stamp}",
    )


def tool_ended(call: Call, id_: str) -> ev.ToolEnded:
    """A call's end. One with no end of its own ends with its run."""
    run = call.run
    at = call.ended or run.ended or 0
    result = call.result
    if result and result.outcome == "unknown" and not (run.is_hooked or tools.is_shell(call.name)):
        result = replace(result, outcome="ok")  # Codex's log marks failures only.
    if result and result.outcome != "unknown":
        ended = result.as_event(id_, at)
        return replace(ended, allowed_by=_who_allowed(call, ended))

    if call.ended is None and run.failure and run.failure.type == "interrupted":
        return ev.ToolEnded(id=id_, at=at, outcome="interrupted", failure=run.failure)
    if result:
        return ev.ToolEnded(id=id_, at=at, outcome="unknown", result=result.content, failure=_UNCLEAR)
    return ev.ToolEnded(id=id_, at=at, outcome="unknown", failure=ev.NO_RESULT)


def _who_allowed(call: Call, ended: ev.ToolEnded) -> str | None:
    approvers = []
    if call.decision == "allow":
        approvers.append("user")
    return allowed_by(ended, approvers=approvers, mode=call.run.permission_mode, is_ruled=None)


def permission_events(call: Call, ended: ev.ToolEnded, has_ended: bool) -> Iterator[ev.Event]:
    """The wait for a person's permission, if the call had one.

    A call that ran, with no word of when it was allowed, gets none: the wait's length is not known.
    """
    never_ran = ended.outcome != "ok" and call.reported is None
    if not call.asked or not (call.answered or never_ran):
        return
    id_ = f"{ended.id}/permission"
    yield ev.PermissionAsked(id=id_, at=call.asked, owner=call.run.id, tool=call.name, call_id=ended.id)
    if call.answered:
        yield ev.PermissionAnswered(id=id_, at=call.answered, decision=call.decision, reason=None, failure=None)
    elif has_ended:  # Nobody answered, so the wait ended as the call did.
        yield ev.PermissionAnswered(id=id_, at=ended.at, decision=call.decision, reason=None, failure=ended.failure)


def subagent_started(subagent: Run, parent: Run, call_id: str | None) -> ev.SubagentStarted:
    prompt = None
    if subagent.prompts:
        prompt = subagent.prompts[0].text
    return ev.SubagentStarted(
        id=subagent.id,
        at=subagent.started,
        owner=parent.id,
        call_id=call_id,
        name=subagent.name,
        agent_id=subagent.agent_id,
        prompt=prompt,
        description=subagent.description,
    )


def subagent_ended(subagent: Run) -> ev.SubagentEnded:
    failure = subagent.failure
    if failure is ev.INTERRUPTED:  # Its turn may well have gone on.
        failure = ev.SUBAGENT_STOPPED
    return ev.SubagentEnded(id=subagent.id, at=subagent.ended or 0, answer=subagent.answer, failure=failure)


def judge_hooks(call: Call, ended: ev.ToolEnded) -> None:
    """Marks the call's hooks that did not get what they asked for."""
    if call.hook_runs:
        effects.judge(call.hook_runs, ended, requested=call.input, ran=_input_that_ran(call))


def chats_of(run: Run, bills: Bills, comparisons: Comparisons) -> Iterator[tuple[Response, ev.ModelAnswered]]:
    """The chat of each response, followed by those of its advisers."""

    def price(model: str | None, usage: ev.Usage, at: int) -> float | None:
        return bills.charge_for(model, usage, at).cost_usd

    ready = run.started
    for response in run.responses.values():
        cut_short_by = None
        if bills.broke_off(run, response):
            cut_short_by = ev.INTERRUPTED
        chat = chat_of(
            response,
            owner=run.id,
            ready=ready,
            cost_usd=bills.cost_of(response),
            cut_short_by=cut_short_by,
            is_lower_bound=bills.is_lower_bound(run, response),
            cache_miss=comparisons.misses.get(response),
        )
        yield response, chat
        for advice in advice_of(response, chat, partial(price, at=response.ended)):
            yield response, advice
        ready = response.ended


def _start_in_log(call: Call) -> int | None:
    """When the call began, if the log says. Its span begins with its first hook, if the log shows any."""
    if call.began_running is None:
        return None
    return min([call.began_running, *(hook.at - hook.duration for hook in call.hook_runs)])


def _input_that_ran(call: Call) -> object:
    """The input that the tool got, after any hook had rewritten it."""
    if call.reported or call.logged is None:  # A Post hook is told the input that ran.
        return call.input
    history = CallInput(call.name, requested=call.input)
    for hook in call.hook_runs:
        if hook.updated_input is not None:
            history.note_rewrite(hook.updated_input, hook.at)
    return history.what_ran(call.logged.input_was_changed)
