"""A turn or one run of a subagent, with its model responses and tool calls, as far as hooks and the log have told.

Where both tell of one thing, the log has the truer outcome and the text that the model saw, and a hook has the
better time.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace

from .._json import Json
from ..agents.entries import CallResult, HookRun, PromptEntry, Totals
from ..events import CUT_OFF, Compacted, Failure, Incident
from ..turns.answers import answer_of, structured_answer_in
from ..turns.responses import Response

UNKNOWN = Failure("unknown", "The agent never reported how this ended.")


@dataclass(eq=False)
class Call:
    """`started` is the time of its PreToolUse hook, or without one, when the model asked for it."""

    id: str | None
    run: Run
    started: int
    name: str
    input: object = None
    digest: str | None = None
    stamp: str | None = None
    has_pre_hook: bool = False
    began_running: int | None = None  # As the log has it, after any hook and any wait for permission.
    is_in_response: bool = False
    reported: CallResult | None = None  # By a Post hook.
    logged: CallResult | None = None
    result_number: int = 0  # The place of that result in the log.
    closed: int | None = None  # When a PostToolBatch hook named it.
    asked: int | None = None  # For permission.
    answered: int | None = None
    decision: str | None = None
    launched: str | None = None
    files: Json | None = None
    hook_runs: list[HookRun] = field(default_factory=list)

    @property
    def ended(self) -> int | None:
        result = self.reported or self.logged
        return result.at if result else self.closed

    @property
    def result(self) -> CallResult | None:
        logged = self.logged
        reported = self.reported
        if reported and any(run.updated_output is not None for run in self.hook_runs):
            reported = replace(reported, content=None)  # Our hook was shown it before another one masked it.
        if logged is None:
            return reported
        if reported is None or logged.outcome == "deferred":
            return self._unreported(logged)
        if logged.outcome == "unknown":
            return reported
        if logged.content is None:
            logged = _with_text_of(reported, logged)
        return logged.given(ran=True)

    def answer(self, at: int, decision: str | None) -> None:
        if self.asked and self.answered is None:
            self.answered = at
            self.decision = decision

    def _unreported(self, logged: CallResult) -> CallResult:
        if logged.outcome == "unknown" and self.has_pre_hook and isinstance(logged.content, str):
            # Codex sends no Post hook for a call that failed, and its log does not say so either.
            return replace(logged, outcome="error", failure=Failure("tool_error", logged.content))
        return logged


@dataclass
class Exit:
    """The totals that one process of the agent left. It ran from `since` until the next turn began."""

    totals: Totals
    since: int
    until: float = math.inf

    def covers(self, at: int) -> bool:
        return self.since <= at < self.until


@dataclass(eq=False)
class Run:
    """A turn or, with an `agent_id`, one run of a subagent.

    It may have `ended` and yet go on, as when another hook refuses its Stop. Once it `is_over` it cannot, and
    a flush may seal it.
    """

    started: int
    agent_id: str | None = None
    id: str = ""
    origin: str = "agent"
    prompts: list[PromptEntry] = field(default_factory=list)
    prompt_id: str | None = None
    stamp: str | None = None
    traceparent: str | None = None
    is_logged: bool = False
    is_hooked: bool = False
    responses: dict[str, Response] = field(default_factory=dict)  # By their keys.
    calls: list[Call] = field(default_factory=list)
    hook_runs: list[HookRun] = field(default_factory=list)  # Those that belong to no call.
    compactions: list[Compacted] = field(default_factory=list)
    incidents: list[Incident] = field(default_factory=list)
    permission_mode: str | None = None
    latest: int = 0  # Its last sign of life.
    ended: int | None = None
    is_over: bool = False
    failure: Failure | None = None
    last_words: str | None = None  # As a Stop hook gave them.
    # For a subagent.
    name: str | None = None
    description: str | None = None
    workflow: str | None = None
    parent_agent_id: str | None = None
    call_id: str | None = None
    call: Call | None = None  # The one that launched it.
    subagents: list[Run] = field(default_factory=list)  # Those that this run launched.

    @property
    def last_response(self) -> Response | None:
        return next(reversed(self.responses.values()), None)

    @property
    def answer(self) -> object:
        if self.failure:
            return None
        return answer_of(self.last_response) or self.last_words

    @property
    def has_answered(self) -> bool:
        """Whether the model had nothing more to do. Old logs, which no hook saw, never mark a response as final."""
        last = self.last_response
        if last is None or last.failure:
            return False
        if last.calls:
            return structured_answer_in(last) is not None
        return last.is_final or not self.is_hooked

    @property
    def has_broken_off(self) -> bool:
        """Whether all that ended it is a stream that was cut. The CLI runs the calls that it has, and asks again."""
        last = self.last_response
        return self.failure is not None and last is not None and last.failure is CUT_OFF

    @property
    def only_compacts(self) -> bool:
        return not self.responses and any(each.trigger == "manual" for each in self.compactions)

    @property
    def open_calls(self) -> list[Call]:
        return [call for call in self.calls if call.ended is None]

    def with_subagents(self) -> list[Run]:
        return [self, *(run for subagent in self.subagents for run in subagent.with_subagents())]

    def saw_life(self, at: int) -> None:
        self.latest = max(self.latest, self.started, at)

    def end(self, at: int, failure: Failure | None = None, for_good: bool = True) -> None:
        """Several signs may tell of one ending. The first failure that is known stands."""
        if self.failure is UNKNOWN:
            self.failure = failure
        elif self.is_over or self.failure:
            self.failure = _explained(self.failure, failure)
        else:
            self.failure = failure
        if self.ended is None or not (self.is_over or self.failure):
            self.ended = at
        self.is_over |= for_good

    def resume(self) -> None:
        self.ended = None
        self.failure = None

    def conclude(self, at: int | None = None, failure: Failure = UNKNOWN) -> None:
        """It is over, whether or not anything said so. `at` and `failure` apply if it was cut short."""
        if self.ended is None and (self.has_answered or self.only_compacts):
            self.end(self.latest)
        elif self.ended is None:
            self.end(at or self.latest, failure)
        self.is_over = True


def _with_text_of(reported: CallResult, logged: CallResult) -> CallResult:
    failure = logged.failure
    if failure:
        text = reported.failure.message if reported.failure else reported.content
        failure = replace(failure, message=text if isinstance(text, str) else None)
    return replace(logged, content=reported.content, failure=failure)


def _explained(known: Failure | None, told: Failure | None) -> Failure | None:
    return told if known and told and known.type == told.type and not known.message else known
