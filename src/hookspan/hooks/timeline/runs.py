"""What is known of a turn, of one stretch of a subagent's work, and of their tool calls.

Hooks and the agent's log both add to these. Where both tell of one thing, the log has the truer outcome and the text
that the model saw, and a hook has the better time. Every time is in nanoseconds since the epoch.
"""

from __future__ import annotations

import enum
from dataclasses import dataclass, field, replace

from ..._json import Json
from ...agents.entries import CallResult, HookRun, PromptEntry
from ...events import CUT_OFF, Compacted, Failure, Incident
from ...turns.last_answer import answer_of, structured_answer_in
from ...turns.responses import Response

UNKNOWN = Failure("unknown", "The agent never reported how this ended.")


@dataclass(eq=False)
class Call:
    """One use of a tool."""

    id: str | None  # None while only a hook that gives no id has told of it.
    run: Run
    started: int  # The time of its PreToolUse hook or, without one, when the model asked for it.
    name: str
    input: object = None

    # From our hooks.
    has_pre_hook: bool = False
    digest: str | None = None  # Of its input, before the gate. It pairs events that have no id.
    stamp: str | None = None  # The agent's own time of its PreToolUse hook, where it gives no id.
    reported: CallResult | None = None  # The result that a Post hook gave.
    closed: int | None = None  # When a PostToolBatch hook named it.
    files: Json | None = None  # What it changed, if files are tracked.

    # From the log.
    is_in_response: bool = False  # Whether a response that asks for it has been seen.
    began_running: int | None = None  # After any hook, and any wait for permission.
    logged: CallResult | None = None  # The result that the model got.
    result_number: int = 0  # The place of that result among the agent's results.
    hook_runs: list[HookRun] = field(default_factory=list)  # Of other people's hooks.

    # From either.
    asked: int | None = None  # When a person was asked for permission.
    answered: int | None = None
    decision: str | None = None  # Their answer, "allow" or "deny".
    launched: str | None = None  # The id of the subagent or background command that it started.

    @property
    def ended(self) -> int | None:
        """When it ended, by the best source that has told. None while it is open."""
        result = self.reported or self.logged
        if result:
            return result.at
        return self.closed

    @property
    def result(self) -> CallResult | None:
        """How it ended, from the log and the Post hook together."""
        logged = self.logged
        reported = self.reported
        if reported and any(run.updated_output is not None for run in self.hook_runs):
            reported = replace(reported, content=None)  # Our hook was shown it before another one masked it.
        if logged is None:
            return reported
        if reported is None or logged.outcome == "deferred":
            return self._result_by_log_alone(logged)
        if logged.outcome == "unknown":
            return reported
        if logged.content is None:  # As when the log's text may not be used.
            logged = _with_text_of(reported, logged)
        return logged.given(ran=True)

    def answer(self, at: int, decision: str | None) -> None:
        """Notes the answer to the request for permission, if one is open."""
        if self.asked and self.answered is None:
            self.answered = at
            self.decision = decision

    def _result_by_log_alone(self, logged: CallResult) -> CallResult:
        if logged.outcome == "unknown" and self.has_pre_hook and isinstance(logged.content, str):
            # Codex sends no Post hook for a call that failed, and its log does not say so either.
            return replace(logged, outcome="error", failure=Failure("tool_error", logged.content))
        return logged


class RunState(enum.Enum):
    """How far a run has come. These are the steps between the states, by the methods of `Run`:

    RUNNING             to STOPPED    `end(for_good=False)`
    STOPPED             to RUNNING    `resume()`
    RUNNING or STOPPED  to OVER       `end()` or `conclude()`

    While the timeline is built, only a Stop hook's refusal that is logged after the end takes a run out of OVER.
    Afterwards a flush may call `hold_back()`, which makes it STOPPED in that flush's copy, so that it is not sealed.
    """

    RUNNING = enum.auto()  # Nothing has ended it, and `ended` is None.
    STOPPED = enum.auto()  # It has an end, and may yet go on, as when another hook refuses its Stop.
    OVER = enum.auto()  # It cannot go on, so a flush may seal it.


@dataclass(eq=False)
class Run:
    """A turn of the main agent or, with an `agent_id`, one stretch of a subagent's work."""

    started: int
    agent_id: str | None = None
    id: str = ""  # The timeline gives it one, from which the ids of its spans are made.

    # What began it.
    origin: str = "agent"  # That of its first prompt. With no prompt, the agent began it by itself.
    prompts: list[PromptEntry] = field(default_factory=list)
    prompt_id: str | None = None
    stamp: str | None = None  # The agent's own time of its prompt, where it gives no id.
    traceparent: str | None = None  # Of the span that the agent was started in.
    permission_mode: str | None = None

    # Which sources have told of it.
    is_logged: bool = False
    is_hooked: bool = False

    # What happened in it.
    responses: dict[str, Response] = field(default_factory=dict)  # By their keys, oldest first.
    calls: list[Call] = field(default_factory=list)
    hook_runs: list[HookRun] = field(default_factory=list)  # Those of other people's hooks that belong to no call.
    compactions: list[Compacted] = field(default_factory=list)
    incidents: list[Incident] = field(default_factory=list)
    subagents: list[Run] = field(default_factory=list)  # Those that it launched.

    # How far it has come.
    state: RunState = RunState.RUNNING
    latest: int = 0  # Its last sign of life.
    ended: int | None = None
    failure: Failure | None = None
    last_words: str | None = None  # Its answer, as a Stop hook or the log's ending gave it.

    # For a subagent.
    name: str | None = None
    description: str | None = None
    workflow: str | None = None  # The id of the workflow's run that it is part of.
    in_background: bool = False
    parent_agent_id: str | None = None
    call_id: str | None = None  # Of the call that launched it, where its log says.
    call: Call | None = None  # That call, once the timeline has found it.

    @classmethod
    def closing_turn(cls, at: int) -> Run:
        """An empty turn, which bills what subagents spent after the last real one had ended."""
        return cls(started=at, id=f"turn@{at}", ended=at, state=RunState.OVER)

    @property
    def is_running(self) -> bool:
        return self.state is RunState.RUNNING

    @property
    def is_stopped(self) -> bool:
        return self.state is RunState.STOPPED

    @property
    def is_over(self) -> bool:
        return self.state is RunState.OVER

    @property
    def last_moment(self) -> int:
        """Its end or its last sign of life, whichever is later."""
        return max(self.latest, self.ended or 0)

    @property
    def first_response(self) -> Response | None:
        return next(iter(self.responses.values()), None)

    @property
    def last_response(self) -> Response | None:
        return next(reversed(self.responses.values()), None)

    @property
    def answer(self) -> object:
        """What the agent answered in the end. A run that failed has no answer."""
        if self.failure:
            return None
        return answer_of(self.last_response) or self.last_words

    @property
    def has_answered(self) -> bool:
        """Whether the model had nothing more to do."""
        last = self.last_response
        if last is None or last.failure:
            return False
        if last.calls:
            return structured_answer_in(last) is not None
        # Old logs, which no hook saw, never mark a response as final.
        return last.is_final or not self.is_hooked

    @property
    def has_broken_off(self) -> bool:
        """Whether all that ended it is a stream that was cut. The CLI runs the calls that it has, and asks again."""
        last = self.last_response
        return self.failure is not None and last is not None and last.failure is CUT_OFF

    @property
    def only_compacts(self) -> bool:
        """Whether it is the turn of a /compact command."""
        return not self.responses and any(each.trigger == "manual" for each in self.compactions)

    @property
    def awaits_more_news(self) -> bool:
        """Whether it has only news of background tasks so far. More of that may go to the model in the same request."""
        return bool(self.prompts) and all(prompt.task_id for prompt in self.prompts) and not self.responses

    @property
    def open_calls(self) -> list[Call]:
        return [call for call in self.calls if call.ended is None]

    def with_subagents(self) -> list[Run]:
        """This run, and then all that it launched, at any depth."""
        runs = [self]
        for subagent in self.subagents:
            runs += subagent.with_subagents()
        return runs

    def add_prompt(self, prompt: PromptEntry) -> None:
        """The first prompt gives the run its origin and its prompt id. Any later one has joined it."""
        if not self.prompts:
            self.origin = prompt.origin
            self.prompt_id = prompt.prompt_id
        self.permission_mode = prompt.permission_mode or self.permission_mode
        self.prompts.append(prompt)
        self.saw_life(prompt.at)

    def saw_life(self, at: int) -> None:
        """Notes that it was at work at this time. If nothing tells of its end, it ends at the last such time."""
        self.latest = max(self.latest, self.started, at)

    def end(self, at: int, failure: Failure | None = None, *, for_good: bool = True) -> None:
        """Takes one sign of its end. A hook and the log may each give one, so it may have ended already."""
        # A verdict stands once the run is over or has failed, unless all that it says is that we do not know.
        has_verdict = self.is_over or self.failure is not None
        if has_verdict and self.failure is not UNKNOWN:
            self.failure = _with_message_of(failure, self.failure)
        else:
            self.failure = failure

        # The first sign gives the time. Only a clean end, after a stop that was not for good, moves it.
        if self.is_running or (self.is_stopped and not self.failure):
            self.ended = at

        if for_good:
            self.state = RunState.OVER
        elif self.is_running:
            self.state = RunState.STOPPED

    def resume(self) -> None:
        """Takes back its end. A running run stays as it is."""
        self.state = RunState.RUNNING
        self.ended = None
        self.failure = None

    def conclude(self, at: int | None = None, failure: Failure = UNKNOWN) -> None:
        """Makes it over, whether or not anything has told of its end.

        `at` and `failure` apply only if it was cut short, which is if it is still running and has not answered.
        """
        if self.is_running:
            if self.has_answered or self.only_compacts:
                self.end(self.latest)
            else:
                self.end(at or self.latest, failure)
        self.state = RunState.OVER

    def hold_back(self) -> None:
        """Keeps a run that is over from being sealed by this flush."""
        self.state = RunState.STOPPED


def _with_text_of(reported: CallResult, logged: CallResult) -> CallResult:
    """The log's result, with the content and the failure's message that the hook reported."""
    if logged.failure is None:
        return replace(logged, content=reported.content)
    message = None
    if reported.failure:
        message = reported.failure.message
    elif isinstance(reported.content, str):
        message = reported.content
    return replace(logged, content=reported.content, failure=replace(logged.failure, message=message))


def _with_message_of(later: Failure | None, known: Failure | None) -> Failure | None:
    """The known failure, unless it lacks a message and the later one is of the same type."""
    if known and later and known.type == later.type and not known.message:
        return later
    return known
