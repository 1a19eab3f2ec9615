"""The subagents and background commands of one connection. The CLI calls both "tasks".

A subagent's frames tell only part of its story: they leave out its text and its last response, and a subagent of a
subagent sends none. So each `Subagent` also follows its own transcript, and feeds both into one `Conversation`.

How the tokens of a subagent in the background reach a span:

1. `task_started` names the launching call and the subagent's id. `Tasks.start_subagent` opens the subagent's span
   under that call, and its transcript. The call returns at once, and its turn may end; the subagent stays here.
2. `Subagent.read` reads the transcript: as frames arrive, on a timer while the subagent runs (`Tap._watch`), and on a
   quicker one once it has ended (`Tap._retry`). Each response that is whole becomes a **chat span** under the
   subagent, with its final counts.
3. `task_updated` or `task_notification` says that it has ended. Its span ends when the transcript has its last
   response, or two seconds later without. That span carries no tokens of its own.
4. A **turn's** tokens are no sum of chat spans. They are what the CLI's totals grew by (`billing`), so the subagent's
   count toward whichever turn ends next: often the one that its end wakes, not the one that launched it.

Command hooks reach the same spans by another road, which `hookspan.hooks.spans` describes.
"""

from __future__ import annotations

from collections import OrderedDict, deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from opentelemetry.context import Context

from .. import events as ev
from .._json import mapping
from .._recent import remember
from ..agents.claude import frames, wire
from ..agents.entries import Block, CallResult, Entry, PromptEntry
from ..turns.answers import answer_of, finish_last_response
from ..turns.repeats import Repeats
from .billing import Billing
from .calls import Emit, OpenCall
from .conversation import Conversation
from .transcripts import Transcripts


class Subagent:
    """One run of a subagent. `turn_context` is that of the turn which it descends from."""

    def __init__(
        self, started: ev.SubagentStarted, emit: Emit, billing: Billing, repeats: Repeats, turn_context: Context | None
    ) -> None:
        self.id = started.id
        self.call_id = started.call_id
        self.first_call_id = started.call_id  # Its frames name that one, also in a later run.
        self.agent_id = started.agent_id
        self.started = started
        self.turn_context = turn_context
        self.conversation = Conversation(
            started.id,
            emit=emit,
            billing=billing,
            transcript=None,
            first_prompts=lambda: [started.prompt or ""],
            repeats=repeats,
            is_subagent=True,
        )
        self.conversation.began(started.at)
        self.has_frames = False
        self.compactions: list[ev.Compacted] = []  # Until someone takes them.
        self.next_tool: str | None = None  # The only hint of who makes an MCP call when no frame or hook says.
        self.ended_at: int | None = None
        self._emit = emit
        self._failure: ev.Failure | None = None
        self._unread: deque[Entry] = deque()
        self._held: list[CallResult] = []
        self._handed_back: Block | None = None
        emit(started)

    def follow(self, agent_id: str, transcripts: Transcripts, since: int | None) -> None:
        if self.conversation.transcript is None:
            self.agent_id = agent_id
            self.conversation.transcript = transcripts.of_subagent(agent_id, since)

    def end(self, at: int, failure: ev.Failure | None, now: int) -> None:
        self.ended_at = at
        self._failure = failure
        self.conversation.ended(now)

    @property
    def has_failed(self) -> bool:
        return self._failure is not None

    def handed_back(self, last_response: Block | None) -> None:
        """The result of a call that waited for the subagent holds its last response, which sends no frame."""
        self._handed_back = last_response

    def catch_up(self, now: int, give_up: bool) -> bool:
        """Reports what has been read. Returns whether the subagent is done with."""
        has_ended = self.ended_at is not None
        if (
            give_up
            or self.conversation.has_waited(now)
            or (has_ended and self._has_answered() and not self.conversation.waits_for_price)
        ):
            self._finish(now)
            return True
        if not has_ended:
            self.conversation.report(now=now)
        return False

    def read(self, now: int, give_up: bool) -> None:
        conversation = self.conversation
        if conversation.transcript:
            self._unread += conversation.transcript.read()
        while self._unread and not self._may_begin_next_run(self._unread[0], give_up):
            entry = self._unread.popleft()
            if isinstance(entry, Block):
                conversation.add_block(entry, now, from_frame=False)
            elif isinstance(entry, CallResult):
                self._held.append(entry)
            elif isinstance(entry, ev.Compacted):
                conversation.compacted(entry)
                self.compactions.append(replace(entry, owner=self.id))
        # Frames say more about a result than the transcript does, so while they may come they go first.
        if not self.has_frames or self.ended_at is not None or give_up:
            for result in self._held:
                self._take_logged_result(result, now)
        self._held = [result for result in self._held if result.call_id in conversation.calls.open]

    def _take_logged_result(self, result: CallResult, now: int) -> None:
        transcript = self.conversation.transcript
        if transcript and result.refusal and result.call_id in self.conversation.calls.open:
            # A hook that refuses a call leaves no line of its own, only its words in the result.
            transcript.hook_runs.append(replace(result.refusal, at=result.at or now))
        self.conversation.add_result(result, now)

    def _may_begin_next_run(self, entry: Entry, give_up: bool) -> bool:
        """A subagent that has ended may be given more to do. That is another run, in the same transcript."""
        if not isinstance(entry, PromptEntry) or entry.joins or entry.after is None:
            return False
        if self.ended_at is None:  # The transcript may be ahead of the frame that tells of the end.
            return not give_up
        return self.ended_at <= entry.at

    def _has_answered(self) -> bool:
        """Whether the transcript has the subagent's last response."""
        conversation = self.conversation
        logged = conversation.last_logged
        if logged is None or conversation.calls.open or logged.ended < conversation.ready:
            return False
        if logged.failure:
            return True
        if conversation.unanswered_calls and self.has_failed:
            return False  # Whatever its stop reason, the CLI went on to ask again, and that is what failed.
        if logged.stop_reason not in (None, "tool_use"):
            return True
        handed_back = ev.text_in(self._handed_back.parts) if self._handed_back else ""
        return bool(handed_back) and logged.text.endswith(handed_back)

    def _finish(self, now: int) -> None:
        if self._handed_back:
            self._take_last_response(self._handed_back, now)
        answer = answer_of(self.conversation.last)
        self.conversation.calls.abandon()
        self.conversation.report(give_up=True)
        if self.ended_at is not None:  # Else the connection is closing, and says why.
            self._emit(ev.SubagentEnded(id=self.id, at=self.ended_at, answer=answer, failure=self._failure))

    def _take_last_response(self, handed_back: Block, now: int) -> None:
        """Makes up for a transcript that lacks it, or (before SDK 0.2.205) keeps its provisional count for good."""
        last = self.conversation.last
        if last and not last.calls:
            finish_last_response(last, handed_back)
        elif handed_back.parts and self.ended_at is not None:
            model = handed_back.model or (last.model if last else None)
            self.conversation.add_block(replace(handed_back, at=self.ended_at, model=model), now)


@dataclass
class _EndedRun:
    started: ev.SubagentStarted
    first_call_id: str | None
    ended_at: int
    turn_context: Context | None


@dataclass
class _Workflow:
    owner: str
    call_id: str | None
    turn_context: Context | None
    agents: set[str | None] = field(default_factory=set)


class Tasks:
    def __init__(
        self, emit: Emit, billing: Billing, repeats: Repeats, transcripts: Transcripts, new_id: Callable[[str], str]
    ) -> None:
        self.subagents: list[Subagent] = []
        self._emit = emit
        self._billing = billing
        self._repeats = repeats
        self._transcripts = transcripts
        self._workflows: dict[str, _Workflow] = {}
        self._new_id = new_id
        self._ended: OrderedDict[str, _EndedRun] = OrderedDict()  # By agent id, since a subagent may be continued.
        self._turn_contexts: dict[str, Context | None] = {}  # Of the turn that each task descends from.
        self._in_background: set[str] = set()

    def running(self, agent_id: str | None) -> Subagent | None:
        for subagent in self.subagents if agent_id else ():
            if subagent.agent_id == agent_id and subagent.ended_at is None:
                return subagent
        return None

    def launched_by(self, call_id: str) -> Subagent | None:
        return next((subagent for subagent in self.subagents if subagent.call_id == call_id), None)

    def speaker(self, launched_by: str) -> Subagent | None:
        """The subagent whose frames name this call: its latest run, if it has had several."""
        for subagent in reversed(self.subagents):
            if launched_by in (subagent.call_id, subagent.first_call_id):
                return subagent
        return None

    def launching_tool(self, frame: frames.TaskStarted) -> str:
        """For a call that has not been seen yet, since its agent sends no frames and its transcript lags."""
        if frame.is_skill:
            return "Skill"
        if frame.task_id in self._ended:
            return "SendMessage"
        return "Agent"

    def wake(self, frame: frames.TaskStarted, at: int) -> bool:
        """Starts the next run of a subagent that its own background work has woken. Returns whether this is one."""
        earlier = self._ended.get(frame.task_id)
        if earlier is None or frame.call_id not in (earlier.started.call_id, earlier.first_call_id):
            return False
        started = replace(earlier.started, id=self._new_id("agent"), at=at, prompt=None)
        subagent = Subagent(started, self._emit, self._billing, self._repeats, earlier.turn_context)
        self.subagents.append(subagent)
        self._follow(subagent, frame.task_id)
        self.started(frame, None, earlier.turn_context)
        return True

    def start_subagent(
        self, parent: Conversation, call: OpenCall | None, at: int, launch: frames.Launch, turn_context: Context | None
    ) -> Subagent:
        """The subagent of `call`, started if need be. A slash command that forks has a subagent and no call."""
        subagent = self.launched_by(call.id) if call else self.running(launch.agent_id)
        if subagent is None:
            if call:
                parent.calls.start(call, at)
            asked = wire.launch_of(mapping(call.input if call else None))
            started = ev.SubagentStarted(
                id=self._new_id("agent"),
                at=at,
                owner=parent.owner,
                call_id=call.id if call else None,
                name=launch.name or asked.name or "general-purpose",
                agent_id=launch.agent_id,
                prompt=launch.prompt or asked.prompt,
                description=launch.description or asked.description,
            )
            subagent = Subagent(started, self._emit, self._billing, self._repeats, turn_context)
            self.subagents.append(subagent)
        if launch.agent_id:
            self._follow(subagent, launch.agent_id)
        return subagent

    def _follow(self, subagent: Subagent, agent_id: str) -> None:
        since = None
        if earlier := self._ended.get(agent_id):
            since = earlier.ended_at
            subagent.first_call_id = earlier.first_call_id
        subagent.follow(agent_id, self._transcripts, since)

    def command_ended(self, at: int, now: int) -> None:
        """0.1.x never says that a forked command's subagent has ended."""
        for subagent in self.subagents:
            if subagent.call_id is None and subagent.agent_id not in self._in_background:
                self._end(subagent, at, None, now)

    def progressed(self, frame: frames.TaskProgress, now: int) -> None:
        if subagent := self.running(frame.task_id):
            subagent.next_tool = frame.last_tool
        for agent in frame.workflow_agents if frame.task_id in self._workflows else ():
            self._start_in_workflow(self._workflows[frame.task_id], agent.launch, min(now, agent.started or now))
            if agent.ended:
                self._end(self.running(agent.launch.agent_id), min(now, agent.ended), agent.failure, now)

    def workflow_agent_seen(self, launch: frames.Launch, now: int) -> None:
        """Its hooks come before the frame that names its workflow. Take that, if there can be only one."""
        if len(self._workflows) == 1:
            self._start_in_workflow(next(iter(self._workflows.values())), launch, now)

    def _start_in_workflow(self, workflow: _Workflow, launch: frames.Launch, at: int) -> None:
        if launch.agent_id is None or launch.agent_id in workflow.agents:
            return
        workflow.agents.add(launch.agent_id)
        started = ev.SubagentStarted(
            id=self._new_id("agent"),
            at=at,
            owner=workflow.owner,
            call_id=workflow.call_id,
            name=launch.name,
            agent_id=launch.agent_id,
            prompt=launch.prompt,
            description=launch.description,
        )
        subagent = Subagent(started, self._emit, self._billing, self._repeats, workflow.turn_context)
        subagent.call_id = f"{workflow.call_id}/{launch.agent_id}"  # The call's own result says nothing of it.
        self.subagents.append(subagent)

    def started(self, frame: frames.TaskStarted, owner: str | None, turn_context: Context | None) -> None:
        if frame.is_workflow and owner:
            self._workflows[frame.task_id] = _Workflow(owner, frame.call_id, turn_context)
        self._turn_contexts[frame.task_id] = turn_context
        if frame.in_background:
            self._in_background.add(frame.task_id)

    def updated(self, frame: frames.TaskUpdated, now: int) -> None:
        if frame.in_background and frame.task_id in self._turn_contexts:
            self._in_background.add(frame.task_id)
        if frame.has_ended:
            self._end(self.running(frame.task_id), min(frame.at or now, now), frame.failure, now)

    def notified(self, task_id: str, failure: ev.Failure | None, at: int, now: int) -> tuple[int, Context | None, bool]:
        """Returns when the task ended, the context of its launching turn, and whether it was in the background."""
        workflow = self._workflows.pop(task_id, None)
        for agent_id in workflow.agents if workflow else [task_id]:
            self._end(self.running(agent_id), at, failure, now)
        in_background = task_id in self._in_background
        self._in_background.discard(task_id)
        if ended := self._ended.get(task_id):
            at = min(at, ended.ended_at)
        return at, self._turn_contexts.pop(task_id, None), in_background

    def call_returned(self, result: CallResult, now: int) -> None:
        subagent = self.launched_by(result.call_id)
        if subagent and not result.in_background and subagent.agent_id not in self._in_background:
            subagent.handed_back(result.last_response)
            self._end(subagent, min(now, result.at or now), result.failure, now)

    def read(self, now: int, give_up: bool) -> None:
        for subagent in self.subagents:
            if subagent.agent_id:  # It may have begun before `init` named the session.
                subagent.follow(subagent.agent_id, self._transcripts, None)
            subagent.read(now, give_up)

    def catch_up(self, now: int, give_up: bool) -> None:
        self.subagents = [subagent for subagent in self.subagents if not subagent.catch_up(now, give_up)]

    def finish_failed(self, now: int) -> None:
        """Stops waiting for the last response of the subagents that failed or were stopped, which may have none."""
        for subagent in [subagent for subagent in self.subagents if subagent.has_failed]:
            subagent.catch_up(now, give_up=True)
            self.subagents.remove(subagent)

    def _end(self, subagent: Subagent | None, at: int, failure: ev.Failure | None, now: int) -> None:
        if subagent and subagent.ended_at is None:
            subagent.end(at, failure, now)
            run = _EndedRun(
                started=replace(subagent.started, prompt=None),
                first_call_id=subagent.first_call_id,
                ended_at=at,
                turn_context=subagent.turn_context,
            )
            remember(self._ended, subagent.agent_id or "", run, 256)
