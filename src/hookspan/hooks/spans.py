"""Tells the finished part of a timeline to the tracker. The same timeline always gives the same spans, ids included.

So a flush may make a span again, and the backlog passes on only those that are new. That is how the tokens of a
subagent in the background reach a span:

1. `agents.claude.log.read` reads its transcript, and `Assembly` keeps each response's counts in a `Response`.
2. Its turn's span goes out when the turn ends. A later flush builds that turn again, and `_add_subagents` adds the
   subagent's **chat spans**, which have the tokens, and its own span, which has none.
3. `billing` adds each response to the total of one **turn**: the first that ends after it.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

from opentelemetry.context import Context
from opentelemetry.metrics import NoOpMeter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanLimits, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_ON
from opentelemetry.trace import get_current_span
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from .. import _names as names
from .. import events as ev
from ..agents.claude.commands import CommandHook, name_the_rest
from ..agents.claude.matchers import Tools
from ..agents.entries import HookRun
from ..export.local import stored
from ..privacy import Gate
from ..store.spans import StoredSpan
from ..tracker import Tracker
from .billing import Bills
from .runs import Call, Response, Run


class SpanMaker(IdGenerator, SpanProcessor):
    """`launches` has, for each piece of background work, the `traceparent` of the turn that began it. It grows.

    `hooks` are the other command hooks in the agent's settings. `traces` gives the trace id of each call that was told.
    """

    def __init__(
        self,
        agent: str,
        session: str,
        provider: str | None,
        gate: Gate,
        launches: dict[str, str],
        hooks: Sequence[CommandHook] = (),
    ) -> None:
        self.spans: list[StoredSpan] = []
        self.traces: dict[Call, str] = {}
        self._agent = agent
        self._hooks = list(hooks)
        self._dead = sorted(
            {f"{hook.event} {hook.matcher or '*'}" for hook in hooks if Tools().why_dead(hook.event, hook.matcher)}
        )
        self._session = session
        self.launches = launches
        self._key = ""
        self._traceparent = ""  # Of the turn that is being told.
        limits = SpanLimits(max_attribute_length=SpanLimits.UNSET, max_span_attribute_length=SpanLimits.UNSET)
        spans = TracerProvider(ALWAYS_ON, Resource({}), False, id_generator=self, span_limits=limits)
        spans.add_span_processor(self)
        self._tracker = Tracker(spans.get_tracer(names.SCOPE), NoOpMeter(names.SCOPE), gate, agent, provider)

    def generate_span_id(self) -> int:
        return self.generate_trace_id() >> 64

    def generate_trace_id(self) -> int:
        digest = hashlib.sha256(f"{self._agent} {self._session} {self._key}".encode(errors="replace")).digest()
        return int.from_bytes(digest[:16], "big")

    def on_end(self, span: ReadableSpan) -> None:
        self.spans.append(stored(span))

    def add_turn(self, turn: Run, bills: Bills) -> None:
        first, *joined = [prompt.text for prompt in turn.prompts] or [""]
        woken_by = self.launches.get(turn.prompts[0].task_id or "") if turn.prompts else None
        carrier = {"traceparent": woken_by or turn.traceparent or ""}
        caller = TraceContextTextMapPropagator().extract(carrier, Context())
        self._tell(ev.TurnStarted(turn.id, turn.started, self._session, first, turn.origin, caller))
        self._tell(ev.TurnIdentified(turn.id, None, turn.prompt_id))
        self._tell(ev.TurnConfigured(turn.id, self._dead))
        ids = get_current_span(self._tracker.context_of(turn.id)).get_span_context()
        self._traceparent = f"00-{ids.trace_id:032x}-{ids.span_id:016x}-01"
        for text in filter(None, joined):
            self._tell(ev.PromptJoined(turn.id, text))
        self._add_contents(turn)
        usage = bills.usage_of(turn)
        self._tell(ev.TurnEnded(turn.id, turn.ended or 0, turn.answer, usage, bills.cost_of(turn), turn.failure))
        self._add_subagents(turn)

    def _tell(self, event: ev.Event) -> None:
        self._key = f"{event.owner} {event.id}" if isinstance(event, ev.ModelAnswered) else getattr(event, "id", "")
        self._tracker.handle(event)

    def _add_subagents(self, parent: Run) -> None:
        """After their parent has ended, because one in the background must not prolong it."""
        for subagent in parent.subagents:
            if subagent.is_over:
                self._add_contents(subagent)
                self._tell(ev.SubagentEnded(subagent.id, subagent.ended or 0, subagent.answer, subagent.failure))
                self._add_subagents(subagent)

    def _add_contents(self, run: Run) -> None:
        for event in _model_calls(run):
            self._tell(event)
        for number, call in enumerate(run.calls):
            self._add_call(call, f"{run.id}/{call.id}#{number}")
        self._add_hook_runs(run.hook_runs, run, None, run.id)
        for subagent in run.subagents:
            if subagent.call is None:
                self._start_subagent(subagent, run, None)

    def _add_call(self, call: Call, id_: str) -> None:
        run = call.run
        call_id = call.id or f"input-{call.digest}@{call.stamp}"
        self._tell(ev.ToolStarted(id_, call.started, run.id, call.name, call.input, not call.is_seen, call_id))
        ended = _tool_ended(call, id_)
        never_ran = ended.outcome != "ok" and call.reported is None
        if call.asked and (call.answered or never_ran):
            failure = None if call.answered else ended.failure
            self._tell(ev.PermissionAsked(f"{id_}/permission", call.asked, run.id, call.name, id_))
            self._tell(
                ev.PermissionAnswered(f"{id_}/permission", call.answered or ended.at, call.decision, None, failure)
            )
        for subagent in run.subagents:
            if subagent.call is call:
                self._start_subagent(subagent, run, id_)
        self._add_hook_runs(call.hook_runs, run, call, id_)
        if files := call.files:
            changes = [files[name] for name in ("paths", "added", "removed", "shared", "count")]
            self._tell(ev.FilesChanged(id_, *changes))
        self._tell(ended)
        self.traces[call] = self._traceparent.split("-")[1]
        if call.launched:
            self.launches[call.launched] = self._traceparent

    def _add_hook_runs(self, hook_runs: list[HookRun], run: Run, call: Call | None, parent_id: str) -> None:
        for number, hook_run in enumerate(hook_runs):
            if name_the_rest(hook_run, call.name if call else None, self._hooks):
                for event in hook_run.events(f"{parent_id}/hook#{number}", run.id, parent_id if call else None):
                    self._tell(event)

    def _start_subagent(self, subagent: Run, parent: Run, call_id: str | None) -> None:
        prompt = subagent.prompts[0].text if subagent.prompts else None
        started = subagent.started
        self._tell(
            ev.SubagentStarted(subagent.id, started, parent.id, call_id, subagent.name, subagent.agent_id, prompt)
        )


def _tool_ended(call: Call, id_: str) -> ev.ToolEnded:
    run = call.run
    at = call.ended or run.ended or 0
    result = call.result
    if result and result.outcome != "unknown":
        allowed_by = result.allowed_by or ("user" if call.decision == "allow" else None)
        return replace(result.as_event(id_, at), allowed_by=run.permission_mode if allowed_by == "mode" else allowed_by)
    if call.ended is None and run.failure and run.failure.type == "interrupted":
        return ev.ToolEnded(id_, at, "interrupted", failure=run.failure)
    return ev.ToolEnded(id_, at, "unknown", result.content if result else None, ev.NO_RESULT)


def _model_calls(run: Run) -> Iterator[ev.ModelAnswered]:
    """Each has for its input what is new since the one before: the results of that one's calls, and prompts."""
    ready = run.started
    prompts = list(run.prompts)
    results: list[ev.ToolResult] = []
    for response in run.responses.values():
        is_first = ready == run.started
        taken = [prompt for prompt in prompts if prompt.at <= response.ended or (is_first and not prompt.joins)]
        prompts = [prompt for prompt in prompts if prompt not in taken]
        broke_off = response is run.last_response and not response.is_final and run.failure is ev.INTERRUPTED
        yield ev.ModelAnswered(
            id=response.id,
            at=response.ended,
            owner=run.id,
            started=min(response.started or ready, response.ended),
            inferred=response.started is None,
            model=response.model,
            requested_model=response.requested_model,
            usage=response.known_usage,
            inputs=[*results, *(ev.Prompt(prompt.text) for prompt in taken if prompt.text)],
            outputs=_outputs(response),
            finish_reason=response.stop_reason,
            failure=ev.INTERRUPTED if broke_off else response.failure,
        )
        results = [
            ev.ToolResult(call.id or "", call.name, result.content, result.failure is not None)
            for call in response.calls
            if (result := call.result)
        ]
        ready = max([response.ended, *(call.ended or 0 for call in response.calls)])


def _outputs(response: Response) -> list[ev.Answer | ev.ToolRequest]:
    """Where the response's own record lacks a call's input, a hook's stands in."""
    calls = {call.id: call for call in response.calls}
    outputs = list(response.parts)
    for index, part in enumerate(outputs):
        if isinstance(part, ev.ToolRequest) and part.input is None:
            outputs[index] = ev.ToolRequest(part.id, calls[part.id].name, calls[part.id].input)
    return outputs
