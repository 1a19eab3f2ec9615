"""A turn or one run of a subagent, with its model responses and tool calls, as far as hooks and the log have told.

Where both tell of one thing, the log has the truer outcome and the text that the model saw, and a hook has the
better time.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace

from .._json import Json
from ..agents.entries import Block, CallResult, HookRun, PromptEntry, Totals
from ..charges import provisional
from ..events import Answer, Compacted, Failure, Incident, ServerCall, ToolRequest, Usage, text_in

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
    is_in_response: bool = False
    reported: CallResult | None = None  # By a Post hook.
    logged: CallResult | None = None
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


@dataclass(eq=False)
class Response:
    """Unless it `is_final`, the output count in `usage` is provisional."""

    id: str
    ended: int
    started: int | None = None
    model: str | None = None
    requested_model: str | None = None
    usage: Usage | None = None
    is_final: bool = False
    stop_reason: str | None = None
    cost: float | None = None
    failure: Failure | None = None
    status: int | None = None
    max_tokens: int | None = None
    shape: str | None = None
    server_calls: list[ServerCall] = field(default_factory=list)
    advice: list[tuple[str | None, Usage]] = field(default_factory=list)
    parts: list[Answer | ToolRequest] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)

    def add(self, block: Block) -> None:
        self.ended = max(self.ended, block.at or 0)
        self.started = self.started or block.requested_at
        self.model = block.model or self.model
        self.requested_model = self.requested_model or block.requested_model
        self.failure = block.failure or self.failure
        self.status = block.status or self.status
        self.max_tokens = block.max_tokens or self.max_tokens
        self.shape = block.shape or self.shape
        self.server_calls += block.server_calls
        self.advice = block.advice or self.advice
        self.parts += [part for part in block.parts if part not in self.parts]
        if block.usage and (block.is_final or not self.is_final):
            self.usage = block.usage
        if block.is_final:
            self.is_final = True
            self.stop_reason = block.stop_reason
            self.cost = block.cost

    @property
    def known_usage(self) -> Usage | None:
        return self.usage if self.is_final or self.usage is None else provisional(self.usage)

    @property
    def priced_model(self) -> str | None:
        """A gateway may answer under a name of its own, and the agent prices the one that it asked for."""
        asked = self.requested_model and self.requested_model.removesuffix("[1m]")
        return asked or self.model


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
    responses: dict[str, Response] = field(default_factory=dict)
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
    def answer(self) -> str | None:
        last = self.last_response
        if self.failure:
            return None
        return (text_in(last.parts) if last else None) or self.last_words

    @property
    def has_answered(self) -> bool:
        """Whether the model had nothing more to do. Old logs, which no hook saw, never mark a response as final."""
        last = self.last_response
        return last is not None and not (last.calls or last.failure) and (last.is_final or not self.is_hooked)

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
