"""One connection to the CLI: sends each frame to the turn or subagent that it belongs to.

At most one turn runs at a time. No frame says that a turn has begun, so the first that belongs to one begins it, and
`result` ends it. Subagents run beside it, and may outlive it.

Much of what a span needs is in a transcript, which lags the frames. `catch_up` reads them: at most every 50 ms as
frames arrive, at each ending, and on the tap's timer while something that has ended `is_waiting` for them.

`now` is always when a frame was read, which a slow application can make late. The CLI's own time wins where there is
one.
"""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from opentelemetry.context import Context

from .. import events as ev
from .._json import MILLISECOND
from ..agents.claude import commands, frames
from ..agents.claude.lookups import deferred_in
from ..agents.claude.versions import DETAILS_CALLS
from ..agents.entries import PromptEntry
from ..privacy import Gate
from ..privacy.paths import PROJECT
from ..turns.context import ContextMeter
from ..turns.repeats import Repeats
from ..turns.responses import RequestedCall
from .billing import Billing
from .calls import OpenCall
from .compactions import Compactions
from .configuration import Configuration
from .conversation import Conversation
from .guards import GuardedTracker
from .noting import Noting
from .prompts import PromptQueue, QueuedPrompt
from .replay import replay
from .subagents import Subagent, Tasks
from .transcripts import Resumed, Transcripts
from .turns import Turn

_READ_EVERY = 50 * MILLISECOND
_LONG = 400 * MILLISECOND


class Connection:
    def __init__(
        self, tracker: GuardedTracker, gate: Gate, config: Path, resumed: Resumed | None, configuration: Configuration
    ) -> None:
        self._ids = itertools.count(1)
        self._free_since = time.time_ns() - MILLISECOND  # When the previous turn ended.
        self.tracker = tracker
        self.gate = gate
        self._noting = Noting(gate)
        self.transcripts = Transcripts(config, self._free_since)
        self.prompts = PromptQueue()
        self._billing = Billing(partial(self.transcripts.history, resumed) if resumed else None)
        self._meter = ContextMeter()  # Of the main conversation.
        self._repeats = Repeats()
        self.tasks = Tasks(tracker.handle, self._billing, self._repeats, self.transcripts, self.new_id)
        self.turn: Turn | None = None
        self.last_turn_id: str | None = None
        self.closed = False
        self.configuration = configuration
        self._compactions = Compactions(tracker.handle, self._billing, self.transcripts)
        # Set while a billed turn's compactions wait to be reported. It is empty if that turn's model is unknown.
        self._billed_model: str | None = None
        self._resumed = resumed
        self._may_have_deferred = resumed is not None  # Then the next turn may begin with that call.
        self._late: list[Conversation] = []  # Of turns that have ended, waiting for the transcript.
        self._last_block: str | None = None  # The uuid of the one that ended the previous turn.
        self._unanswered_calls: Sequence[RequestedCall] = ()  # Of the previous turn, if that was cut short.
        self._read_at = 0
        self._frames_are_timed = False  # Such a CLI has also written its transcript by the time of a result.

    @property
    def is_waiting(self) -> bool:
        """Whether something has ended and its spans wait for a transcript."""
        if self._late or self.tracker.is_holding:
            return True
        return any(subagent.ended_at is not None for subagent in self.tasks.subagents)

    @property
    def is_running(self) -> bool:
        return not self.closed and bool(self.turn or self.tasks.subagents)

    def new_id(self, kind: str) -> str:
        return f"{kind}:{next(self._ids)}"

    def take(self, frame: frames.Frame, now: int) -> None:
        _HANDLERS[type(frame)](self, frame, now)
        if now - self._read_at > _READ_EVERY:
            self.catch_up(now)
        self._noting.catch_up()

    def interrupt(self, now: int) -> None:
        if self.turn:
            self.turn.conversation.interrupted(now)

    def catch_up(self, now: int, give_up: bool = False) -> None:
        """Reads the transcripts and reports what they complete."""
        self._read_at = now
        self._read_prompts()
        if self.turn:
            self.turn.learn_prompt_id()
        self.tasks.read(now, give_up)
        self._take_hook_runs(now)
        self._tell_instructions()
        for subagent in self.tasks.subagents:
            self._compactions.waiting += subagent.compactions
            subagent.compactions = []
        self._compactions.catch_up(now, give_up and self._billed_model is None)
        self.tasks.catch_up(now, give_up)
        for conversation in self._late:
            if conversation.transcript and conversation.transcript is not self.transcripts.main:
                conversation.transcript.read()
            conversation.report(give_up or conversation.has_waited(now))
        self._late = [conversation for conversation in self._late if conversation.responses]
        self._report_compactions()
        if self.turn:
            self.turn.conversation.report(give_up, now)

    def _report_compactions(self) -> None:
        """Those of a turn that has been billed, once its model calls are all priced."""
        if self._billed_model is not None and not self._late:
            self._compactions.turn_billed(None if self.turn or self.tasks.subagents else self._billed_model)
            self._billed_model = None

    def look(self, now: int) -> None:
        """Reports what a quiet while has completed, and shows what is still running to whoever watches."""
        self.catch_up(now)
        if self.tracker.watchers:
            if self.turn:
                self.turn.open()
            for conversation in self.conversations():
                conversation.calls.start_running(now - _LONG)
        self.tracker.handle(ev.StillRunning(since=now - _LONG))

    def close(self, at: int, outcome: ev.Outcome, failure: ev.Failure) -> None:
        """Ends whatever is open at `at`, also the turns of prompts that were never answered."""
        if self.closed:
            return
        self.closed = True
        try:
            self.transcripts.search_if_missing()
            self._begin_unheard_turn()
            if self.turn:
                self.turn.open()
                replay(self.turn.conversation, self._free_since)
                self.turn.conversation.broke_off(failure)
                self.turn.conversation.calls.abandon()
            self.catch_up(time.time_ns(), give_up=True)
            session_id = self.transcripts.session_id
            for prompt in self.prompts.waiting:
                turn_id = self.new_id("turn")
                self.tracker.handle(
                    ev.TurnStarted(
                        id=turn_id,
                        at=prompt.at,
                        session_id=session_id,
                        prompt=prompt.text,
                        origin="user",
                        caller=prompt.caller,
                    )
                )
        finally:
            self.tracker.handle(ev.Closed(at=at, outcome=outcome, failure=failure))
            self._noting.catch_up()
            self.turn = None
            self._late = []

    def _begin_unheard_turn(self) -> None:
        """A CLI that is being closed still answers a queued prompt or news of a task, and no one reads those frames."""
        prompts = self._read_prompts()
        main = self.transcripts.main
        if self.turn is None and prompts and main and main.latest > max(self._free_since, prompts[0].at):
            self.begin_turn(prompts[0].at)

    def begin_turn(self, at: int) -> Turn:
        """The running turn, or else a new one."""
        if self.turn is None:
            self.last_turn_id = id_ = self.new_id("turn")
            main = self.transcripts.main
            self.turn = Turn(
                id_,
                at,
                self._free_since,
                self.tracker,
                self.prompts,
                self._read_prompts,
                self._billing,
                main,
                self._repeats,
            )
            self.turn.conversation.left_over_calls = self._unanswered_calls
            self.turn.conversation.meter = self._meter
            self._repeats.turn_began()
            self._may_have_deferred = False
            self.turn.identify(self.transcripts.session_id)
        return self.turn

    def resume_deferred(self) -> None:
        """A call with no turn before it is one that was deferred. It gets a turn of its own, even if a prompt waits."""
        if self._may_have_deferred and self.turn is None:
            self.begin_turn(self._free_since).resumes_call = True

    def follow(self, session_id: str | None, transcript_path: str | None = None) -> None:
        self._noting.session_seen(session_id)
        if session_id and self.transcripts.session_id not in (None, session_id):  # After /clear.
            self._meter = ContextMeter()
            self._repeats.clear()
        self.transcripts.follow(session_id, transcript_path)
        if self.turn:
            self.turn.conversation.meter = self._meter
            self.turn.follow(self.transcripts.main)
            self.turn.identify(session_id)

    def conversations(self) -> list[Conversation]:
        running = [self.turn.conversation] if self.turn else []
        for subagent in self.tasks.subagents:
            running.append(subagent.conversation)
        return running

    def conversation_of(self, agent_id: str | None) -> Conversation | None:
        """That of this subagent, or else of the running turn."""
        owner = self.tasks.running(agent_id) or self.turn
        return owner.conversation if owner else None

    def find_call(self, call_id: str | None) -> tuple[Conversation, OpenCall] | None:
        for conversation in self.conversations():
            if call_id in conversation.calls.open:
                return conversation, conversation.calls.open[call_id]
        return None

    def start_subagent(self, parent: Conversation, call: OpenCall | None, at: int, launch: frames.Launch) -> Subagent:
        return self.tasks.start_subagent(parent, call, at, launch, self._turn_context(parent))

    def fork_command(self, at: int, launch: frames.Launch) -> None:
        """A slash command that forks runs its subagent before the turn's `init`."""
        has_command = any(prompt.is_command for prompt in self.prompts.waiting)
        is_forking = self.turn.inits == 0 if self.turn else has_command
        if is_forking:
            turn = self.begin_turn(at)
            turn.has_forked = True
            self.start_subagent(turn.conversation, None, at, launch)

    def _tell_instructions(self) -> None:
        if self.last_turn_id and (instructions := self.configuration.news(self.transcripts.main)):
            emit = self.turn.emit if self.turn else self.tracker.handle
            emit(ev.TurnConfigured(id=self.last_turn_id, instructions=instructions))

    def _take_hook_runs(self, now: int) -> None:
        followed = {self.last_turn_id or "": self.transcripts.main}
        followed |= {subagent.id: subagent.conversation.transcript for subagent in self.tasks.subagents}
        for owner, transcript in followed.items():
            while transcript and transcript.hook_runs:
                if self.turn:
                    self.turn.open()
                self.tracker.add_run(transcript.hook_runs.pop(0), owner)
        if self.tracker.is_holding:
            self.tracker.catch_up(now, {owner: each.latest for owner, each in followed.items() if each})

    def _init(self, frame: frames.Init, now: int) -> None:
        if frame.cwd:
            self.gate.paths.add(frame.cwd, PROJECT)
            self.transcripts.started_in(frame.cwd)
        for folder in frame.added_folders:
            self.gate.paths.add(folder)
        self.gate.check_private_tools(frame.tools, frame.pending_servers)
        turn = self.begin_turn(_time(frame.at, now))
        self.follow(frame.session_id)
        if self.transcripts.main:
            self.transcripts.main.marks_writing_calls = (frame.version or ()) >= DETAILS_CALLS
        self.tracker.guarding.initialised(frame)
        turn.initialised(frame.at, now, self.configuration.of(turn.id, frame, self.tracker.guarding), frame.skills)
        if turn.has_forked:  # The subagent's transcript can be found only now, and the frames that follow lack calls.
            self.catch_up(now)

    def _settings_rejected(self, frame: frames.SettingsRejected, now: int) -> None:
        self.tracker.guarding.settings_rejected(frame)
        if self.turn:
            self.turn.found_broken(self.tracker.guarding.broken)

    def _mode_changed(self, frame: frames.ModeChanged, now: int) -> None:
        self.tracker.guarding.permission_mode = frame.permission_mode

    def _compacting(self, frame: frames.Compacting, now: int) -> None:
        if self.prompts.waiting:
            self.begin_turn(now)

    def _assistant(self, frame: frames.Assistant, now: int) -> None:
        conversation = self._speaker(frame.launched_by, frame.launch, frame.at, now)
        if conversation is None:
            return
        if frame.block is None:
            if frame.is_error and conversation.last and not conversation.last.calls:
                conversation.broke_off(ev.CUT_OFF)
            return
        if frame.block.failure and frame.launched_by is None and self.turn and self.turn.relays_subagent:
            return  # The error is that of the command's subagent, which has its own chat.
        self._noting.response_seen(frame.block.response_id)
        self._frames_are_timed |= frame.at is not None
        follows_tools = conversation.follows_tools(frame.block)
        conversation.add_block(frame.block, now)
        response = conversation.last
        if response and follows_tools and self.turn and conversation is self.turn.conversation:
            response.prompts = self.turn.absorb(conversation.calls.last_end)
        if response and frame.seconds_to_first_chunk is not None:
            response.seconds_to_first_chunk = frame.seconds_to_first_chunk

    def _stream_end(self, frame: frames.StreamEnd, now: int) -> None:
        if conversation := self._speaker(frame.launched_by, None, None, now):
            conversation.stream_ended(frame.usage, frame.stop_reason)

    def _user(self, frame: frames.User, now: int) -> None:
        if self.gate.instructions:  # A call's span has its tool's description.
            self.catch_up(now)
        for result in frame.results:
            if found := self.find_call(result.call_id) or self._deferred_call(result.call_id, frame.session_id):
                conversation, call = found
                if not call.started and (call.untimed_block or conversation.calls.has_neighbours(call)):
                    # The transcript knows when it was requested, and whether it had to wait for others.
                    self._read_prompts()
                self.tasks.call_returned(result, now)
                if result.refusal:
                    self.tracker.add_run(replace(result.refusal, at=result.at or now), conversation.owner)
                conversation.add_result(result, now)
        if frame.says_cut_off and self.turn:
            self.turn.conversation.broke_off(ev.CUT_OFF)

    def _deferred_call(self, call_id: str, session_id: str | None) -> tuple[Conversation, OpenCall] | None:
        """With no hook, its result is the first that we hear of it. Its request is in the earlier transcript."""
        if not self._may_have_deferred:
            return None
        earlier = self.transcripts.history(Resumed((self._resumed and self._resumed.session_id) or session_id, False))
        request = deferred_in(earlier, call_id) if earlier else None
        if request is None:
            return None
        self.resume_deferred()
        conversation = self.begin_turn(self._free_since).conversation
        return conversation, conversation.calls.get(call_id, request.name, request.input, self._free_since)

    def _task_started(self, frame: frames.TaskStarted, now: int) -> None:
        at = _time(frame.at, now)
        if frame.launch and (frame.call_id is None or self.transcripts.main is None):
            self.follow(frame.session_id)  # A command that forks has its `init` only when it is over.
        if frame.launch and self.tasks.wake(frame, at):
            return
        if frame.call_id is None:
            if frame.launch:
                self.fork_command(at, frame.launch)
            return
        parent, call = self.find_call(frame.call_id) or (self.conversation_of(frame.parent_task_id), None)
        if parent and call and frame.is_workflow:  # Its subagents go under it.
            parent.calls.start_in_turn(call)
        if parent and frame.launch:
            if call and not call.started and frame.at is None:
                at = parent.calls.start_in_turn(call)
            call = call or parent.calls.get(frame.call_id, self.tasks.launching_tool(frame), None, at)
            self.start_subagent(parent, call, at, frame.launch)
        self.tasks.started(frame, parent.owner if parent else None, self._turn_context(parent))

    def _task_progress(self, frame: frames.TaskProgress, now: int) -> None:
        self.tasks.progressed(frame, now)

    def _task_updated(self, frame: frames.TaskUpdated, now: int) -> None:
        self.tasks.updated(frame, now)

    def _task_notification(self, frame: frames.TaskNotification, now: int) -> None:
        at, turn_context, in_background = self.tasks.notified(frame.task_id, frame.failure, _time(frame.at, now), now)
        is_awaited = self.find_call(frame.call_id) is not None or (frame.is_ambient and not frame.call_id)
        if in_background or not is_awaited:  # The CLI will start a turn to tell the model.
            self.prompts.add(QueuedPrompt("", at, turn_context, task_id=frame.task_id))
        self.catch_up(now)

    def _permission_denied(self, frame: frames.PermissionDenied, now: int) -> None:
        if found := self.find_call(frame.call_id):
            _, call = found
            call.refused = True

    def _no_verdict(self, frame: frames.NoVerdict, now: int) -> None:
        if found := self.find_call(frame.call_id):
            conversation, _ = found
            self.tracker.add_run(commands.without_verdict(frame.event, frame.call_id, now), conversation.owner)

    def _news(self, frame: frames.News, now: int) -> None:
        conversation = self.conversation_of(frame.agent_id)
        if conversation is None:
            return
        event = replace(frame.event, at=_time(frame.event.at, now), owner=conversation.owner)
        if isinstance(event, ev.Compacted):
            conversation.compacted(event)
            took = frame.event.at - event.started
            if self.turn:
                self.turn.open()
            self._compactions.waiting.append(replace(event, started=event.at - took))
            return
        if isinstance(event, ev.ModelChanged):
            conversation.model = event.new
        conversation.emit(event)

    def _result(self, result: frames.TurnResult, now: int) -> None:
        turn = self.begin_turn(now)
        self.turn = None
        conversation = turn.conversation
        turn.identify(result.session_id)
        failure = turn.failure(result)
        if failure is ev.INTERRUPTED:
            conversation.broke_off(failure)
        self.transcripts.search_if_missing()
        self._read_prompts()
        unreported = {conversation, *self._late, *self.conversations()}
        waiting = [call for each in unreported for call in each.unpriced()]
        charges = self._billing.charge(result, now, waiting)
        last = conversation.last
        last_block = last.blocks[-1].uuid if last and not last.calls and not failure else None
        at = turn.conclude(result, now, last_block)
        self._free_since = at
        self._last_block = last_block
        self._unanswered_calls = conversation.unanswered_calls
        transcript = self.transcripts.main
        if transcript is None or (self._frames_are_timed and not transcript.found):  # There will be none.
            conversation.report(give_up=True)
        self._late.append(conversation)
        self.tasks.command_ended(at, now)
        self.catch_up(now)
        if self._frames_are_timed:  # Their transcripts are whole, and the turn's other cost must not wait for them.
            self.tasks.finish_failed(now)
        if transcript and not self._late:
            transcript.forget_before(at)
        is_all_priced = not (self._late or self.tasks.subagents)
        self._billed_model = conversation.model or ""
        self._report_compactions()
        turn.end(result, at, charges, self._billing.settle() if is_all_priced else None)
        self._may_have_deferred = result.deferred_call is not None

    def _read_prompts(self) -> list[PromptEntry]:
        return self.transcripts.read_prompts(self._free_since - MILLISECOND, self._last_block)

    def _speaker(
        self, launched_by: str | None, launch: frames.Launch | None, at: int | None, now: int
    ) -> Conversation | None:
        """The conversation that a model's frame belongs to."""
        if launched_by is None:
            return self.begin_turn(now).conversation
        subagent = self.tasks.speaker(launched_by)
        if subagent is None:
            found = self.find_call(launched_by)
            if found is None:
                return None
            subagent = self.start_subagent(*found, _time(at, now), launch or frames.Launch())
        subagent.has_frames = True
        return subagent.conversation

    def _turn_context(self, conversation: Conversation | None) -> Context | None:
        """The context of the turn that `conversation` descends from."""
        for subagent in self.tasks.subagents:
            if subagent.conversation is conversation:
                return subagent.turn_context
        return self.turn.context() if self.turn else self.tracker.context_of(self.last_turn_id)


def _time(stated: int | None, now: int) -> int:
    return min(now, stated or now)


_HANDLERS: dict[type, Callable[[Connection, Any, int], None]] = {
    frames.Assistant: Connection._assistant,
    frames.User: Connection._user,
    frames.TurnResult: Connection._result,
    frames.StreamEnd: Connection._stream_end,
    frames.Init: Connection._init,
    frames.ModeChanged: Connection._mode_changed,
    frames.SettingsRejected: Connection._settings_rejected,
    frames.Compacting: Connection._compacting,
    frames.NoVerdict: Connection._no_verdict,
    frames.News: Connection._news,
    frames.PermissionDenied: Connection._permission_denied,
    frames.TaskStarted: Connection._task_started,
    frames.TaskProgress: Connection._task_progress,
    frames.TaskUpdated: Connection._task_updated,
    frames.TaskNotification: Connection._task_notification,
}
