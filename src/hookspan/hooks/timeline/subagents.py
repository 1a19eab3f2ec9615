"""Hangs each run of a subagent under the call that launched it, and ends those whose end only a parent tells of."""

from __future__ import annotations

from ... import tools
from ...turns.last_answer import finish_last_response
from .runs import UNKNOWN, Call, Run


def place_subagents(turns: list[Run], subagents: list[Run]) -> None:
    """Gives each of `subagents`, which are in order of time, its call, its parent and its id."""
    if not subagents:
        return
    runs = turns + subagents
    free_calls = [call for run in runs for call in run.calls]
    # The end of background work reaches its parent as a prompt that names it.
    end_reported_at = {prompt.task_id: prompt.at for run in runs for prompt in run.prompts}
    latest_calls: dict[str | None, Call | None] = {}  # By agent id.

    for subagent in subagents:
        own_call = _launcher_of(subagent, free_calls)
        # One that its own background work wakes has no new call, and stays under the one that launched it.
        call = own_call or latest_calls.get(subagent.agent_id)
        latest_calls[subagent.agent_id] = call
        subagent.call = call
        _add_to_parent(subagent, runs)

        if call and subagent.workflow:  # One call launches all of a workflow's subagents, so it stays free.
            if end_reported_at.get(call.launched, 0) > subagent.started:
                subagent.conclude()
        elif own_call:
            free_calls.remove(own_call)
            _learn_end_from(own_call, subagent)
        if end_reported_at.get(subagent.agent_id, 0) > subagent.started:
            subagent.conclude()


def _launcher_of(subagent: Run, calls: list[Call]) -> Call | None:
    # The latest first: a subagent that is continued has been launched more than once.
    earlier = [call for call in reversed(calls) if call.run is not subagent and call.started <= subagent.started]
    for call in earlier:
        if call.launched == subagent.agent_id or (call.id and call.id == subagent.call_id):
            return call
        if subagent.workflow and call.logged and call.logged.workflow == subagent.workflow:
            return call
    if subagent.call_id:  # That call has launched an earlier run, or is not known yet. No other will do.
        return None
    # With no word on it, it belongs to the call during which it started, if there can be only one.
    candidates = [call for call in earlier if _may_launch_at(call, subagent.started)]
    if len(candidates) == 1:
        return candidates[0]
    return None


def _may_launch_at(call: Call, at: int) -> bool:
    """Whether a call that had started by then can launch a subagent, has named none, and had not ended."""
    if not (tools.is_subagent(call.name) or call.name == tools.SKILL_TOOL):
        return False
    return not call.launched and (not call.ended or at <= call.ended)


def _add_to_parent(subagent: Run, runs: list[Run]) -> None:
    parent = _parent_of(subagent, runs)
    if parent is None:  # It began before the hooks were installed, and a flush gives it no spans.
        subagent.id = f"{subagent.agent_id}@{subagent.started}"
        return
    earlier_runs = sum(run.agent_id == subagent.agent_id for run in parent.subagents)
    subagent.id = f"{parent.id}/{subagent.agent_id}#{earlier_runs}"
    parent.subagents.append(subagent)


def _parent_of(subagent: Run, runs: list[Run]) -> Run | None:
    """The run of its call. With no call, it is the latest run that its parent agent had begun."""
    if subagent.call:
        return subagent.call.run
    for run in reversed(runs):
        if run.agent_id == subagent.parent_agent_id and run.started <= subagent.started:
            return run
    return None


def _learn_end_from(call: Call, subagent: Run) -> None:
    """A call that waited for its subagent tells how that ended, and hands back its last response."""
    result = call.result
    if result is None or result.at is None:
        return
    lacks_verdict = subagent.is_running or subagent.failure is UNKNOWN or subagent.has_broken_off
    # One in the background goes on even if its call fails, as when a refusal cuts the call's response short.
    if result.failure and lacks_verdict and not subagent.in_background:
        subagent.end(result.at, result.failure)

    if call.logged is None or call.logged.last_response is None:
        return
    # The subagent's own log may lack that response's final count. An import keeps the counts of the responses' own
    # lines all the same, so that its totals can be held against other tools'.
    if subagent.is_hooked and subagent.last_response:
        finish_last_response(subagent.last_response, call.logged.last_response)
    subagent.conclude()
