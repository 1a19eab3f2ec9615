"""The tracker's events for a run's calls and model responses."""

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
    """When each call that has ended began, by the order of the calls alone.

    Only Claude Code's order is known. Codex runs any commands side by side, and logs all their results at once.
    """
    if not _is_of_claude_code(run):
        return {}
    order = CallOrder()
    ended = [(call, result) for call in run.calls if (result := call.result) and call.ended]
    for call, _ in ended:
        order.note_request(call)
    starts = {}
    for call, result in sorted(ended, key=lambda each: each[0].ended or 0):
        starts[call] = order.note_end(
            call,
            result,
            requested_at=call.started,
            at=call.ended or 0,
            side_by_side=runs_side_by_side(call.name, call.input, only_reads=result.only_reads),
        )
    return starts


def _is_of_claude_code(run: Run) -> bool:
    """Only its log gives each block of a response an id."""
    return any(block.uuid for response in run.responses.values() for block in response.blocks)


def tool_started(call: Call, id_: str, inferred_start: int | None) -> ev.ToolStarted:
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
    run = call.run
    at = call.ended or run.ended or 0
    result = call.result
    if result and result.outcome == "unknown" and not (run.is_hooked or tools.is_shell(call.name)):
        result = replace(result, outcome="ok")  # Codex's log marks failures only.
    if result and result.outcome != "unknown":
        ended = result.as_event(id_, at)
        approvers = ["user"] if call.decision == "allow" else []
        return replace(
            ended, allowed_by=allowed_by(ended, approvers=approvers, mode=run.permission_mode, is_ruled=None)
        )
    if call.ended is None and run.failure and run.failure.type == "interrupted":
        return ev.ToolEnded(id=id_, at=at, outcome="interrupted", failure=run.failure)
    if result:
        return ev.ToolEnded(id=id_, at=at, outcome="unknown", result=result.content, failure=_UNCLEAR)
    return ev.ToolEnded(id=id_, at=at, outcome="unknown", failure=ev.NO_RESULT)


def judge_hooks(call: Call, ended: ev.ToolEnded) -> None:
    """Marks the call's hooks that did not get what they asked for."""
    if call.hook_runs:
        effects.judge(call.hook_runs, ended, requested=call.input, ran=_input_that_ran(call))


def model_calls(run: Run, bills: Bills, comparisons: Comparisons) -> Iterator[tuple[Response, ev.ModelAnswered]]:
    """The chat of each response, followed by those of its advisers."""

    def price(model: str | None, usage: ev.Usage, at: int) -> float | None:
        return bills.charge_for(model, usage, at).cost_usd

    ready = run.started
    for response in run.responses.values():
        chat = chat_of(
            response,
            owner=run.id,
            ready=ready,
            cost_usd=bills.cost_of(response),
            cut_short_by=ev.INTERRUPTED if bills.broke_off(run, response) else None,
            is_lower_bound=bills.is_lower_bound(run, response),
            cache_miss=comparisons.misses.get(response),
        )
        yield response, chat
        for advice in advice_of(response, chat, partial(price, at=response.ended)):
            yield response, advice
        ready = response.ended


def _start_in_log(call: Call) -> int | None:
    """A call's span begins with its first hook, if the log shows any."""
    if call.began_running is None:
        return None
    return min([call.began_running, *(hook.at - hook.duration for hook in call.hook_runs)])


def _input_that_ran(call: Call) -> object:
    if call.reported or call.logged is None:  # A Post hook is told the input that ran.
        return call.input
    history = CallInput(call.name, requested=call.input)
    for hook in call.hook_runs:
        if hook.updated_input is not None:
            history.note_rewrite(hook.updated_input, hook.at)
    return history.what_ran(call.logged.input_was_changed)
