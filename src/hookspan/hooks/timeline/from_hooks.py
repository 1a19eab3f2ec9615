"""What each kind of hook event does to an agent's `Assembly`. The table at the end lists the kinds.

The kinds have Claude Code's names, whichever agent sent them. Any event may be delivered twice, and the first that we
hear may come from the middle of a turn, if the hooks were installed then.
"""

from __future__ import annotations

from collections.abc import Callable

from ... import tools
from ..._json import SECOND
from ...agents.entries import Block, PromptEntry
from ...agents.hook_event import HookEvent, digest_of
from ...events import INTERRUPTED, Answer, Failure, ToolRequest, Usage
from .assembly import Assembly
from .runs import UNKNOWN, Run

# These kinds of event, and these types of Notification, say that a person is being asked.
_ASKING_KINDS = ("PermissionRequest", "Elicitation")
_ASKING_NOTIFICATIONS = ("permission_prompt", "elicitation_dialog", "question")
# These kinds may come while the question is still open. Any other shows that it has been answered.
_KINDS_DURING_A_QUESTION = ("Notification", "Model", "PreToolUse", "Launched", "Files")
# A StopFailure that comes later than this after a run ended well is not about that run.
_LATEST_FAILURE = SECOND


def take_event(assembly: Assembly, event: HookEvent) -> None:
    """Takes the next hook event."""
    # The handler goes first, because it may begin the run that the other two steps are about.
    if handler := _HANDLERS.get(event.kind):
        handler(assembly, event)

    if _asks_a_person(event):
        assembly.is_waiting = True
    elif event.kind not in _KINDS_DURING_A_QUESTION:
        assembly.is_waiting = False

    if assembly.last and event.kind not in ("SessionStart", "SessionEnd"):
        note_common_fields(assembly.last, event)


def note_common_fields(run: Run, event: HookEvent) -> None:
    """Tells the run what an event of any kind says about it."""
    run.is_hooked = True
    run.permission_mode = event.permission_mode or run.permission_mode
    run.traceparent = run.traceparent or event.traceparent
    run.name = run.name or event.agent_type
    run.parent_agent_id = run.parent_agent_id or event.parent_agent_id
    if not run.prompts:
        run.prompt_id = run.prompt_id or event.prompt_id
    if run.is_running:
        run.saw_life(event.at)


def _asks_a_person(event: HookEvent) -> bool:
    if event.kind == "PreToolUse" and tools.is_question(event.tool_name):
        return True
    return event.kind in _ASKING_KINDS or event.notification_type in _ASKING_NOTIFICATIONS


# Beginnings.


def _take_prompt(assembly: Assembly, event: HookEvent) -> None:
    """Takes a prompt that the log does not have, or not yet. `feeding` folds every other into its log entry."""
    known_run = _run_named_by(assembly, event)
    if known_run and not known_run.is_running:
        return  # It was delivered twice.
    run = assembly.running
    if run is None:
        run = assembly.begin_run(event.at)
    elif _follows_deferred_call(event, run):
        run.origin = "deferred"
        return
    elif run.is_logged and (known_run or not event.prompt_id):
        # The hook of a prompt that is typed during a turn fires at once, with that turn's id or with none.
        return  # The log will say whether it joined the turn or began the next.
    elif not (known_run or _joins(event, run)):
        run = assembly.begin_run(event.at)
    _add_hooked_prompt(assembly, run, event)


def _follows_deferred_call(event: HookEvent, running: Run) -> bool:
    """Whether this is the agent telling itself to go on, once a resumed session has run its deferred call."""
    return not running.prompts and event.digest == digest_of(tools.RESUMING_PROMPT)


def _add_hooked_prompt(assembly: Assembly, run: Run, event: HookEvent) -> None:
    if not _has_prompt(run, event):
        prompt = PromptEntry(
            at=event.at,
            text=event.prompt or "",
            prompt_id=event.prompt_id,
            origin=event.origin,
            task_id=event.task_id,
            joins=bool(run.prompts),
            digest=event.digest,
        )
        assembly.add_prompt(run, prompt)
    run.stamp = run.stamp or event.stamp


def _run_named_by(assembly: Assembly, event: HookEvent) -> Run | None:
    """The first run with this prompt's id and stamp, if it has either."""
    if not (event.prompt_id or event.stamp):
        return None
    for run in assembly.runs:
        # A run that the news of several tasks began has an id for each, and its hooks carry the last.
        ids = [run.prompt_id, *(prompt.prompt_id for prompt in run.prompts if prompt.prompt_id)]
        if event.prompt_id in ids and run.stamp == event.stamp:
            return run
    return None


def _joins(event: HookEvent, running: Run) -> bool:
    """Whether a prompt that names no known run belongs to the running one all the same."""
    if event.joins or event.agent_id:
        return True
    if event.task_id and running.awaits_more_news and not running.calls:  # A call shows that the model has answered.
        return True
    if event.prompt_id or event.stamp:
        return False
    # With nothing to know it by, the same text before any call is taken for a second delivery.
    return not running.calls and _has_prompt(running, event)


def _has_prompt(run: Run, event: HookEvent) -> bool:
    return any(prompt.digest == event.digest for prompt in run.prompts)


def _take_start(assembly: Assembly, event: HookEvent) -> None:
    """The agent sets to work with no prompt that a hook hears of. The log may have begun the run already."""
    if assembly.running is None:
        assembly.begin_run(event.at)


# Tool calls and responses.


def _take_call_start(assembly: Assembly, event: HookEvent) -> None:
    assembly.resume_if_deferred(event.call_id, event.at)
    last = assembly.last
    if last and (assembly.calls.is_second_delivery(event, last) or _has_outlived(assembly, event, last)):
        return
    if last and last.is_stopped and event.prompt_id in (None, last.prompt_id):
        last.resume()  # A hook has refused its Stop.
    run = assembly.running
    if run is None:
        run = assembly.begin_run(event.at)
    assembly.calls.add_pre_hook(event, run)


def _has_outlived(assembly: Assembly, event: HookEvent, run: Run) -> bool:
    """Whether this hook is about a call of the run, and was still starting when an interrupt ended both."""
    call = assembly.calls.get(event.call_id)
    if call is None or call.run is not run or event.prompt_id is None:
        return False
    return run.is_over and event.prompt_id == run.prompt_id


def _take_call_end(assembly: Assembly, event: HookEvent) -> None:
    if not assembly.runs and not assembly.is_continued:  # The hooks were installed while the call ran.
        assembly.begin_run(event.at)
    if assembly.last:
        assembly.calls.add_post_hook(event, assembly.last)


def _take_batch_end(assembly: Assembly, event: HookEvent) -> None:
    assembly.calls.close_batch(event)


def _take_permission(assembly: Assembly, event: HookEvent) -> None:
    if assembly.last:
        assembly.calls.add_permission(event, assembly.last)


def _take_call_effects(assembly: Assembly, event: HookEvent) -> None:
    if assembly.last:
        assembly.calls.add_effects(event, assembly.last)


def _take_piece_of_response(assembly: Assembly, event: HookEvent) -> None:
    """opencode has no log, so its hooks send what would be a log's blocks."""
    if assembly.last is None or event.response_id is None:
        return
    block = Block(response_id=event.response_id, at=event.at, model=event.model, requested_at=event.started)
    if event.last_assistant_message:
        block.parts.append(Answer(text=event.last_assistant_message))
    if event.call_id:
        block.parts.append(ToolRequest(id=event.call_id, name=event.tool_name or "", input=None))
    if event.outcome == "error":
        block.failure = Failure("api_error", event.error)
    elif event.tokens:
        block.at = None  # The counts come only when the response's tools have ended, so this is not its end.
        block.usage = Usage(*event.tokens)  # type: ignore[arg-type]  # There are only counts.
        block.cost = event.cost
        block.stop_reason = event.finish_reason
        block.is_final = True
    response = assembly.add_block(block, event.at)
    # opencode tells of a text only when it is whole, which may be after the calls that it led to.
    response.parts.sort(key=lambda part: isinstance(part, ToolRequest))


# Endings.


def _take_stop(assembly: Assembly, event: HookEvent) -> None:
    run = assembly.last
    if run is None and event.stop_hook_active:
        # A hook refused an earlier Stop, after a flush had taken that for the end and exported the run.
        run = assembly.begin_run(event.at)
    if run:
        run.last_words = event.last_assistant_message or run.last_words
        run.end(event.at, for_good=assembly.stops_are_final)


def _take_failure(assembly: Assembly, event: HookEvent) -> None:
    failure = Failure("api_error", event.error)
    if event.kind == "Interrupt":
        failure = INTERRUPTED

    run = _earlier_failed_run(assembly, event) or assembly.last
    if run is assembly.last and _is_failure_of_unseen_turn(assembly, event):
        run = assembly.begin_run(event.at)
    if run:
        run.end(event.at, failure)


def _earlier_failed_run(assembly: Assembly, event: HookEvent) -> Run | None:
    """The run with the event's prompt id, if it is known to have failed and is no longer the last.

    The agent does not wait for this hook, so the next turn may have begun by the time that it comes.
    """
    if not event.prompt_id:
        return None
    own_runs = [run for run in assembly.runs if run.prompt_id == event.prompt_id]
    if own_runs and own_runs[-1] is not assembly.last and own_runs[-1].failure:
        return own_runs[-1]
    return None


def _is_failure_of_unseen_turn(assembly: Assembly, event: HookEvent) -> bool:
    """Whether the main agent began a turn that failed before anything else told of it."""
    if event.kind != "StopFailure" or assembly.agent_id is not None:
        return False
    last = assembly.last
    if last is None:
        return assembly.is_continued
    ended_well = last.is_over and not last.failure
    return ended_well and event.at > (last.ended or 0) + _LATEST_FAILURE


def _take_idle(assembly: Assembly, event: HookEvent) -> None:
    """The follower saw the agent go idle. If nothing has told of an ending, a person stopped it."""
    if assembly.last:
        assembly.last.conclude(event.at, INTERRUPTED)


def _take_notification(assembly: Assembly, event: HookEvent) -> None:
    if assembly.last and event.notification_type == "idle_prompt":  # The agent waits for the next prompt.
        assembly.last.conclude(event.at, UNKNOWN)


def _take_session_end(assembly: Assembly, event: HookEvent) -> None:
    if assembly.last:
        assembly.last.conclude(event.at, UNKNOWN)


_HANDLERS: dict[str, Callable[[Assembly, HookEvent], None]] = {
    "UserPromptSubmit": _take_prompt,
    "SubagentStart": _take_start,
    "PreToolUse": _take_call_start,
    "PermissionRequest": _take_permission,
    "PostToolUse": _take_call_end,
    "PostToolUseFailure": _take_call_end,
    "PostToolBatch": _take_batch_end,
    "Stop": _take_stop,
    "SubagentStop": _take_stop,
    "StopFailure": _take_failure,
    "Interrupt": _take_failure,
    "Notification": _take_notification,
    "SessionEnd": _take_session_end,
    # opencode adds these.
    "Woken": _take_start,
    "PermissionResult": _take_permission,
    "Launched": _take_call_effects,
    "Model": _take_piece_of_response,
    # No agent sends these. The follower spools the first, and `track_files` the second.
    "Idle": _take_idle,
    "Files": _take_call_effects,
}
