"""Keeps the tasks of one connection, and decides when each run of a subagent starts and ends.

A *task* is the CLI's word for work that may go on in the background. There are three kinds:

- A subagent, whose task id is its agent id. Each of its runs has a span, which a `Subagent` makes.
- A workflow, which is a script that runs subagents. Those go under the call that started the workflow.
- A command. It has no span but its call's, and matters here only because its end may wake a turn.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from opentelemetry.context import Context

from .. import events as ev
from .._json import mapping
from .._recent import remember
from ..agents.claude import frames, wire
from ..agents.entries import CallResult
from ..turns.repeats import Repeats
from .billing import Billing
from .calls import Emit, OpenCall
from .conversation import Conversation
from .subagents import Subagent
from .times import happened_at
from .transcripts import Transcripts

DEFAULT_SUBAGENT = "general-purpose"  # The one that the CLI runs for a call that names none.
_REMEMBERED_RUNS = 256


@dataclass(frozen=True, slots=True, kw_only=True)
class EndedTask:
    """What the connection must know of a task that has ended, in case that wakes a turn."""

    ended_at: int
    turn_context: Context | None  # Of the turn that it descends from.
    was_in_background: bool


@dataclass(kw_only=True)
class _EndedRun:
    """What is kept of a subagent's latest run in case it has another. The fields are those of its `Subagent`."""

    started: ev.SubagentStarted
    first_call_id: str | None
    ended_at: int
    turn_context: Context | None


@dataclass(kw_only=True)
class _Workflow:
    """A workflow that is running."""

    owner: str  # The id of the turn or subagent that started it.
    call_id: str | None
    turn_context: Context | None
    agent_ids: set[str] = field(default_factory=set)  # Of the subagents that it has started.


class Tasks:
    """The tasks of one connection. `subagents` has the runs whose spans are open, including those that have ended."""

    def __init__(
        self, *, emit: Emit, billing: Billing, repeats: Repeats, transcripts: Transcripts, new_id: Callable[[str], str]
    ) -> None:
        self.subagents: list[Subagent] = []
        self._emit = emit
        self._billing = billing
        self._repeats = repeats
        self._transcripts = transcripts
        self._new_id = new_id

        # These are all by task id.
        self._workflows: dict[str, _Workflow] = {}
        self._ended: OrderedDict[str, _EndedRun] = OrderedDict()
        self._turn_contexts: dict[str, Context | None] = {}  # Of the turn that each running task descends from.
        self._in_background: set[str] = set()

    # ---- Finding a subagent ----

    @property
    def has_workflows(self) -> bool:
        """Whether a workflow is running. It may have subagents that no frame has named yet."""
        return bool(self._workflows)

    def all_running(self) -> list[Subagent]:
        """The subagents that have not ended. `subagents` also has those whose spans wait for a transcript."""
        return [subagent for subagent in self.subagents if not subagent.has_ended]

    def running_in_workflows(self) -> list[Subagent]:
        """Those of the running subagents that a workflow has started."""
        return [subagent for subagent in self.all_running() if subagent.started.name == frames.WORKFLOW_AGENT]

    def running(self, agent_id: str | None) -> Subagent | None:
        """The subagent with this id, unless it has ended."""
        if not agent_id:
            return None
        for subagent in self.subagents:
            if subagent.agent_id == agent_id and not subagent.has_ended:
                return subagent
        return None

    def launched_by(self, call_id: str) -> Subagent | None:
        """The run that this call launched."""
        for subagent in self.subagents:
            if subagent.call_id == call_id:
                return subagent
        return None

    def speaker(self, launched_by: str) -> Subagent | None:
        """The subagent whose frames name this call: its latest run, if it has had several."""
        for subagent in reversed(self.subagents):
            if launched_by in (subagent.call_id, subagent.first_call_id):
                return subagent
        return None

    # ---- Starts ----

    def started(self, frame: frames.TaskStarted, *, owner: str | None, turn_context: Context | None) -> None:
        """Notes a task of any kind. `owner` is the id of the turn or subagent that started it, if that is known."""
        if frame.is_workflow and owner:
            self._workflows[frame.task_id] = _Workflow(owner=owner, call_id=frame.call_id, turn_context=turn_context)
        self._turn_contexts[frame.task_id] = turn_context
        if frame.in_background:
            self._in_background.add(frame.task_id)

    def launching_tool(self, frame: frames.TaskStarted) -> str:
        """Infers which tool has launched a subagent, for a call that no frame or transcript has shown yet."""
        if frame.is_skill:
            return "Skill"
        if frame.task_id in self._ended:
            return "SendMessage"
        return "Agent"

    def start_subagent(
        self,
        parent: Conversation,
        *,
        call: OpenCall | None,
        at: int,
        launch: frames.Launch,
        turn_context: Context | None,
    ) -> Subagent:
        """Returns the subagent that `call` launched, and starts it if this is the first sign of it.

        A slash command that forks has a subagent and no call.
        """
        if call:
            subagent = self.launched_by(call.id)
        else:
            subagent = self.running(launch.agent_id)
        if subagent is None:
            call_id = None
            asked = frames.Launch()
            if call:
                parent.calls.start(call, at)  # The subagent's span needs the call's as its parent.
                call_id = call.id
                asked = wire.launch_of(mapping(call.input))
            started = ev.SubagentStarted(
                id=self._new_id("agent"),
                at=at,
                owner=parent.owner,
                call_id=call_id,
                name=launch.name or asked.name or DEFAULT_SUBAGENT,
                agent_id=launch.agent_id,
                prompt=launch.prompt or asked.prompt,
                description=launch.description or asked.description,
            )
            subagent = self._start_run(started, turn_context)
        if launch.agent_id:
            self._follow(subagent, launch.agent_id)
        return subagent

    def wake(self, frame: frames.TaskStarted, at: int) -> bool:
        """Starts the next run of a subagent that its own background work has woken. Returns whether this is one.

        No new call launches such a run, so its frame names the call of an earlier one.
        """
        earlier = self._ended.get(frame.task_id)
        if earlier is None or frame.call_id not in (earlier.started.call_id, earlier.first_call_id):
            return False
        started = replace(earlier.started, id=self._new_id("agent"), at=at, prompt=None)
        subagent = self._start_run(started, earlier.turn_context)
        self._follow(subagent, frame.task_id)
        self.started(frame, owner=None, turn_context=earlier.turn_context)
        return True

    def progressed(self, frame: frames.TaskProgress, now: int) -> None:
        """Notes a task's progress. For a workflow, that is how we hear of the starts and ends of its subagents."""
        if subagent := self.running(frame.task_id):
            subagent.next_tool = frame.last_tool
        workflow = self._workflows.get(frame.task_id)
        if workflow is None:
            return
        for agent in frame.workflow_agents:
            self._start_in_workflow(workflow, agent.launch, at=happened_at(agent.started, now))
            if agent.ended:
                subagent = self.running(agent.launch.agent_id)
                self._end(subagent, at=happened_at(agent.ended, now), failure=agent.failure, now=now)

    def workflow_agent_seen(self, launch: frames.Launch, now: int) -> None:
        """Starts a workflow's subagent whose hook has come before the frame that says which workflow it is in.

        That can be done only while there is just one workflow that it can be in.
        """
        if len(self._workflows) == 1:
            [workflow] = self._workflows.values()
            self._start_in_workflow(workflow, launch, at=now)

    def _start_in_workflow(self, workflow: _Workflow, launch: frames.Launch, at: int) -> None:
        if launch.agent_id is None or launch.agent_id in workflow.agent_ids:
            return
        workflow.agent_ids.add(launch.agent_id)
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
        subagent = self._start_run(started, workflow.turn_context)
        # The result of the workflow's call says nothing of this subagent. Give it an id that no result will match.
        subagent.call_id = f"{workflow.call_id}/{launch.agent_id}"

    def _start_run(self, started: ev.SubagentStarted, turn_context: Context | None) -> Subagent:
        subagent = Subagent(
            started, emit=self._emit, billing=self._billing, repeats=self._repeats, turn_context=turn_context
        )
        self.subagents.append(subagent)
        return subagent

    def _follow(self, subagent: Subagent, agent_id: str) -> None:
        """Has a run follow its transcript, from the end of the subagent's previous run if it had one."""
        since = None
        if earlier := self._ended.get(agent_id):
            since = earlier.ended_at
            subagent.first_call_id = earlier.first_call_id
        subagent.follow(agent_id, self._transcripts, since)

    # ---- Ends. Several of these may tell of the same one, and the first wins. ----

    def updated(self, frame: frames.TaskUpdated, now: int) -> None:
        """Notes that a task has moved to the background, or has ended."""
        if frame.in_background and frame.task_id in self._turn_contexts:
            self._in_background.add(frame.task_id)
        if frame.has_ended:
            self._end(self.running(frame.task_id), at=happened_at(frame.at, now), failure=frame.failure, now=now)

    def notified(self, frame: frames.TaskNotification, now: int) -> EndedTask:
        """Ends a task and forgets it, since this frame is the last of it. A workflow's subagents end with it."""
        task_id = frame.task_id
        at = happened_at(frame.at, now)
        agent_ids = {task_id}
        if workflow := self._workflows.pop(task_id, None):
            agent_ids = workflow.agent_ids
        for agent_id in agent_ids:
            self._end(self.running(agent_id), at=at, failure=frame.failure, now=now)

        if run := self._ended.get(task_id):
            at = min(at, run.ended_at)
        was_in_background = task_id in self._in_background
        self._in_background.discard(task_id)
        turn_context = self._turn_contexts.pop(task_id, None)
        return EndedTask(ended_at=at, turn_context=turn_context, was_in_background=was_in_background)

    def call_returned(self, result: CallResult, now: int) -> None:
        """Ends the subagent that this call waited for, if it did. One in the background outlives its call."""
        subagent = self.launched_by(result.call_id)
        if subagent is None or result.in_background or subagent.agent_id in self._in_background:
            return
        subagent.handed_back(result.last_response)
        self._end(subagent, at=happened_at(result.at, now), failure=result.failure, now=now)

    def end_forked(self, at: int, now: int) -> None:
        """Ends the subagent of a slash command with the command's turn. SDK 0.1.x never says that it has ended."""
        for subagent in self.subagents:
            if subagent.call_id is None and subagent.agent_id not in self._in_background:
                self._end(subagent, at=at, failure=None, now=now)

    def _end(self, subagent: Subagent | None, *, at: int, failure: ev.Failure | None, now: int) -> None:
        if subagent is None or subagent.has_ended:
            return
        subagent.end(at, failure, now)
        run = _EndedRun(
            started=replace(subagent.started, prompt=None),
            first_call_id=subagent.first_call_id,
            ended_at=at,
            turn_context=subagent.turn_context,
        )
        remember(self._ended, subagent.agent_id or "", run, _REMEMBERED_RUNS)

    # ---- Catching up with the subagents' transcripts ----

    def read(self, now: int, give_up: bool) -> None:
        """Has each subagent read what is new in its transcript."""
        for subagent in self.subagents:
            if subagent.agent_id:  # It may have begun before `init` named the session, and so have no transcript yet.
                subagent.follow(subagent.agent_id, self._transcripts)
            subagent.read(now, give_up)

    def take_compactions(self) -> list[ev.Compacted]:
        """Hands over the compactions that the subagents have read since this was last called."""
        compactions = []
        for subagent in self.subagents:
            compactions += subagent.compactions
            subagent.compactions = []
        return compactions

    def report(self, now: int, give_up: bool) -> None:
        """Has each subagent report what it has read, and drops those that are finished."""
        unfinished = []
        for subagent in self.subagents:
            is_finished = subagent.report(now, give_up)
            if not is_finished:
                unfinished.append(subagent)
        self.subagents = unfinished

    def finish_failed(self, now: int) -> None:
        """Stops waiting for the last response of the subagents that failed or were stopped, which may have none."""
        self._finish([subagent for subagent in self.subagents if subagent.has_failed], now)

    def finish_ended(self, now: int) -> None:
        """Stops waiting for the last response of any subagent. This is for a CLI that writes no transcripts."""
        self._finish([subagent for subagent in self.subagents if subagent.has_ended], now)

    def _finish(self, subagents: list[Subagent], now: int) -> None:
        for subagent in subagents:
            subagent.report(now, give_up=True)
            self.subagents.remove(subagent)
