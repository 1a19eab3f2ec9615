"""Sends each frame from the CLI to the turn or subagent that it belongs to.

There is one function for each kind of frame, and `_HANDLERS`, at the end, lists them. They keep no state of their own:
that is in the `Connection`. The CLI's requests to the application take the same road through `requests`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from .. import events as ev
from ..agents.claude import commands, frames
from ..agents.claude.lookups import deferred_in
from ..agents.claude.versions import DETAILS_CALLS
from ..agents.entries import Block, CallResult
from ..privacy.paths import PROJECT
from .calls import OpenCall
from .connection import Connection
from .conversation import Conversation
from .prompts import QueuedPrompt
from .times import happened_at


def arrived(connection: Connection, frame: frames.Frame, now: int) -> None:
    """Acts on a frame that was read at `now`."""
    if isinstance(frame, frames.TaskFrame) and _is_ahead_of_its_workflow(connection, frame):
        connection.early_frames.append((frame, now))
    else:
        _HANDLERS[type(frame)](connection, frame, now)
    connection.catch_up_if_due(now)
    connection.withheld_notes.note_new_secrets()


# ---- What a turn runs with ----


def _init(connection: Connection, frame: frames.Init, now: int) -> None:
    """The CLI says, at the start of each turn, which session it is in and what it has been set up with."""
    # The gate comes first, since it must know the folders and the private tools before it is shown any content.
    gate = connection.gate
    if frame.cwd:
        gate.paths.add(frame.cwd, PROJECT)
        connection.transcripts.started_in(frame.cwd)
    for folder in frame.added_folders:
        gate.paths.add(folder)
    gate.check_private_tools(frame.tools, frame.pending_servers)

    turn = connection.ensure_turn(happened_at(frame.at, now))
    connection.follow_session(frame.session_id)
    if transcript := connection.transcripts.main:
        transcript.marks_writing_calls = (frame.version or ()) >= DETAILS_CALLS

    guarding = connection.tracker.guarding
    guarding.initialised(frame)
    configured = connection.configuration.of(turn.id, frame, guarding)
    turn.initialised(frame, configured, now)

    if turn.has_forked:
        # The subagent's transcript can be found only now. Read it before the frames that follow, which leave out the
        # calls that had no hook, and so would put the results in the wrong order.
        connection.catch_up(now)


def _settings_rejected(connection: Connection, frame: frames.SettingsRejected, now: int) -> None:
    guarding = connection.tracker.guarding
    guarding.settings_rejected(frame)
    if connection.turn:
        connection.turn.found_broken(guarding.broken)


def _mode_changed(connection: Connection, frame: frames.ModeChanged, now: int) -> None:
    connection.tracker.guarding.permission_mode = frame.permission_mode


# ---- The model's responses ----


def _assistant(connection: Connection, frame: frames.Assistant, now: int) -> None:
    """One block of a response, or a notice that the CLI wrote in the model's place."""
    conversation = _speaker(connection, frame.launched_by, now, launch=frame.launch, at=frame.at)
    if conversation is None:
        return
    if frame.block:
        _block(connection, conversation, frame, frame.block, now)
    elif frame.is_error and conversation.last and not conversation.last.calls:
        conversation.broke_off(ev.CUT_OFF)


def _block(connection: Connection, conversation: Conversation, frame: frames.Assistant, block: Block, now: int) -> None:
    turn = connection.turn
    if frame.launched_by is not None:
        turn = None  # The block is a subagent's.
    if turn and block.failure and turn.relays_subagent:
        return  # The error is that of the command's subagent, which has a chat span of its own.

    connection.withheld_notes.response_seen(block.response_id)
    if frame.at is not None:
        connection.transcripts.are_whole_at_result = True

    follows_tools = conversation.follows_tools(block)  # Ask first: once the block is added, its response is not new.
    conversation.add_block(block, now)
    response = conversation.last
    if response is None:
        return
    if turn and follows_tools:
        response.prompts = turn.absorb(before=conversation.calls.last_end)
    if frame.seconds_to_first_chunk is not None:
        response.seconds_to_first_chunk = frame.seconds_to_first_chunk


def _stream_end(connection: Connection, frame: frames.StreamEnd, now: int) -> None:
    if conversation := _speaker(connection, frame.launched_by, now):
        conversation.stream_ended(frame.usage, frame.stop_reason)


def _speaker(
    connection: Connection,
    launched_by: str | None,
    now: int,
    *,
    launch: frames.Launch | None = None,
    at: int | None = None,
) -> Conversation | None:
    """The conversation that a model's frame belongs to. The frame begins its turn or subagent if need be.

    A subagent's frame names the call that it was `launched_by`. If that call is unknown, so is the conversation.
    """
    if launched_by is None:
        return connection.ensure_turn(now).conversation
    subagent = connection.tasks.speaker(launched_by)
    if subagent is None:
        found = connection.find_call(launched_by)
        if found is None:
            return None
        parent, call = found
        subagent = connection.start_subagent(parent, call, at=happened_at(at, now), launch=launch or frames.Launch())
    subagent.has_frames = True
    return subagent.conversation


def _compacting(connection: Connection, frame: frames.Compacting, now: int) -> None:
    """A compaction begins, or fails. One that succeeds ends with `News`."""
    if connection.prompts.waiting:  # This can be the first sign of the turn that a prompt such as /compact has begun.
        connection.ensure_turn(now)
    conversation = connection.conversation_of(frame.agent_id)
    if conversation is None:
        return
    at = happened_at(frame.at, now)
    if frame.failure is None:
        conversation.compacting_since = conversation.compacting_since or at  # The CLI repeats this as it goes on.
        return

    if connection.turn:
        connection.turn.open()  # The compaction's span needs a parent.
    conversation.compaction_failed(connection.new_id("compact"), at, frame.failure)


def _news(connection: Connection, frame: frames.News, now: int) -> None:
    """A compaction, a retry, a rate limit or a change of model. The frame has the event, but for its owner and time."""
    conversation = connection.conversation_of(frame.agent_id)
    if conversation is None:
        return
    event = replace(frame.event, at=happened_at(frame.event.at, now), owner=conversation.owner)

    if isinstance(event, ev.Compacted):
        conversation.compacted(event)
        if connection.turn:
            connection.turn.open()  # The compaction's span needs a parent.
        duration = frame.event.at - event.started  # Its end may just have moved, and its start must move with it.
        connection.compactions.waiting.append(replace(event, started=event.at - duration))
        return

    if isinstance(event, ev.ModelChanged):
        conversation.model = event.new
    conversation.emit(event)


# ---- Tool calls ----


def _user(connection: Connection, frame: frames.User, now: int) -> None:
    """What the CLI sends to the model: the results of calls, or word that its last response broke off."""
    if connection.gate.instructions:
        connection.catch_up(now)  # A call's span then has its tool's description, which is in the transcript.
    for result in frame.results:
        found = connection.find_call(result.call_id)
        if found is None:
            found = _resume_deferred_call(connection, result.call_id, frame.session_id)
        if found:
            conversation, call = found
            _call_returned(connection, conversation, call, result, now)
    if frame.says_cut_off and connection.turn:
        connection.turn.conversation.broke_off(ev.CUT_OFF)


def _call_returned(
    connection: Connection, conversation: Conversation, call: OpenCall, result: CallResult, now: int
) -> None:
    if (call.untimed_block and not call.started) or conversation.calls.has_neighbours(call):
        # Its start, or a neighbour's, must be worked out. The transcript knows when it was requested, and whether it
        # ran by itself.
        connection.read_main_transcript()
    connection.tasks.call_returned(result, now)
    if result.refusal:  # A hook that refuses a call leaves no record of its own, only its words in the result.
        connection.tracker.add_run(replace(result.refusal, at=result.at or now), conversation.owner)
    conversation.add_result(result, now)
    if connection.turn and connection.turn.resumes_call and connection.turn.conversation.last is None:
        connection.turn.conversation.left_over_calls = [call]  # No response of this turn has asked for it.


def _resume_deferred_call(
    connection: Connection, call_id: str, session_id: str | None
) -> tuple[Conversation, OpenCall] | None:
    """Opens a call that a hook deferred in an earlier turn, and begins the turn that runs it.

    With no callback for it, its result is the first that we hear of it. Its request is in the earlier transcript.
    """
    if not connection.may_resume_call:
        return None
    transcript = connection.transcripts.of_earlier_turns(session_id)
    if transcript is None:
        return None
    request = deferred_in(transcript, call_id)
    if request is None:
        return None
    turn = connection.begin_deferred_turn()
    call = turn.conversation.calls.get(call_id, name=request.name, input_=request.input, at=turn.first_sign_at)
    return turn.conversation, call


def _permission_denied(connection: Connection, frame: frames.PermissionDenied, now: int) -> None:
    if found := connection.find_call(frame.call_id):
        _, call = found
        call.refused = True


def _no_verdict(connection: Connection, frame: frames.NoVerdict, now: int) -> None:
    if found := connection.find_call(frame.call_id):
        conversation, _ = found
        run = commands.without_verdict(frame.event, frame.call_id, now)
        connection.tracker.add_run(run, conversation.owner)


# ---- Tasks: subagents, workflows and commands that may go on in the background ----


def _task_started(connection: Connection, frame: frames.TaskStarted, now: int) -> None:
    at = happened_at(frame.at, now)
    if frame.launch:  # The task is a subagent.
        if frame.call_id is None or connection.transcripts.main is None:
            # A slash command that forks sends its `init` only when it is over, so this frame must name the session.
            connection.follow_session(frame.session_id)
        if connection.tasks.wake(frame, at):
            return
        if frame.call_id is None:
            connection.start_if_forked(at, frame.launch)
    if frame.call_id is not None:
        _call_started_task(connection, frame, frame.call_id, at)


def _call_started_task(connection: Connection, frame: frames.TaskStarted, call_id: str, at: int) -> None:
    """Puts a task under the tool call that started it."""
    call = None
    parent: Conversation | None
    if found := connection.find_call(call_id):
        parent, call = found
    else:  # A subagent that sends no frames may have made the call, and its transcript may lag.
        parent = _likely_parent(connection, frame)
    if parent is None:
        connection.tasks.started(frame, owner=None, turn_context=connection.turn_context(None))
        return

    if call and frame.is_workflow:
        parent.calls.start_by_order(call)  # The workflow's subagents need the call's span as their parent.
    if frame.launch:
        if call is None:
            call = parent.calls.get(call_id, name=connection.tasks.launching_tool(frame), input_=None, at=at)
        elif not call.started and frame.at is None:  # The frame may have been read long after the subagent began.
            at = parent.calls.start_by_order(call)
        connection.start_subagent(parent, call, at=at, launch=frame.launch)
    connection.tasks.started(frame, owner=parent.owner, turn_context=connection.turn_context(parent))


def _likely_parent(connection: Connection, frame: frames.TaskStarted) -> Conversation | None:
    """The conversation that began a task, when the call that did so is not known yet."""
    if frame.is_nested and frame.parent_task_id is None:
        of_workflows = connection.tasks.running_in_workflows()
        if len(of_workflows) == 1:
            return of_workflows[0].conversation
    return connection.conversation_of(frame.parent_task_id)


def _is_ahead_of_its_workflow(connection: Connection, frame: frames.TaskFrame) -> bool:
    """Whether this is about a task that a workflow's subagent began, before any frame has named that subagent.

    A workflow's progress is batched, so it can come after the frames of what its subagents do.
    """
    if any(early.task_id == frame.task_id for early, _ in connection.early_frames):
        return True
    if not isinstance(frame, frames.TaskStarted) or not frame.is_nested or frame.parent_task_id:
        return False
    if connection.tasks.running_in_workflows() or connection.find_call(frame.call_id):
        return False
    return connection.tasks.has_workflows


def _task_progress(connection: Connection, frame: frames.TaskProgress, now: int) -> None:
    connection.tasks.progressed(frame, now)
    if frame.workflow_agents and connection.early_frames:
        connection.tasks.read(now, give_up=False)  # Their transcripts may have the calls that began those tasks.
        early_frames = connection.early_frames
        connection.early_frames = []
        for early, read_at in early_frames:
            _HANDLERS[type(early)](connection, early, read_at)


def _task_updated(connection: Connection, frame: frames.TaskUpdated, now: int) -> None:
    connection.tasks.updated(frame, now)


def _task_notification(connection: Connection, frame: frames.TaskNotification, now: int) -> None:
    """A task has ended. Unless the model hears of that in a call's result, the CLI starts a turn to tell it."""
    task = connection.tasks.notified(frame, now)
    call_is_waiting = connection.find_call(frame.call_id) is not None
    is_ambient = frame.is_ambient and not frame.call_id
    if task.was_in_background or not (call_is_waiting or is_ambient):
        news = QueuedPrompt(text="", at=task.ended_at, caller=task.turn_context, task_id=frame.task_id)
        connection.prompts.add(news)
    connection.catch_up(now)


_HANDLERS: dict[type, Callable[[Connection, Any, int], None]] = {
    frames.Init: _init,
    frames.SettingsRejected: _settings_rejected,
    frames.ModeChanged: _mode_changed,
    frames.Assistant: _assistant,
    frames.StreamEnd: _stream_end,
    frames.Compacting: _compacting,
    frames.News: _news,
    frames.User: _user,
    frames.PermissionDenied: _permission_denied,
    frames.NoVerdict: _no_verdict,
    frames.TaskStarted: _task_started,
    frames.TaskProgress: _task_progress,
    frames.TaskUpdated: _task_updated,
    frames.TaskNotification: _task_notification,
    frames.TurnResult: Connection.end_turn,
}
