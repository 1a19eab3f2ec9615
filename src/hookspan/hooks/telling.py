"""The tracker's events for a run's calls and model responses."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from .. import events as ev
from .. import tools
from ..agents.entries import advice_in
from .billing import Bills
from .runs import Call, Response, Run

_UNCLEAR = replace(ev.NO_RESULT, message="The agent gave this call's result, but not whether it had succeeded.")


def tool_ended(call: Call, id_: str) -> ev.ToolEnded:
    run = call.run
    at = call.ended or run.ended or 0
    result = call.result
    if result and result.outcome == "unknown" and not (run.is_hooked or tools.is_shell(call.name)):
        result = replace(result, outcome="ok")  # Codex's log marks failures only.
    if result and result.outcome != "unknown":
        allowed_by = result.allowed_by or ("user" if call.decision == "allow" else None)
        return replace(result.as_event(id_, at), allowed_by=run.permission_mode if allowed_by == "mode" else allowed_by)
    if call.ended is None and run.failure and run.failure.type == "interrupted":
        return ev.ToolEnded(id_, at, "interrupted", failure=run.failure)
    return ev.ToolEnded(id_, at, "unknown", result.content if result else None, _UNCLEAR if result else ev.NO_RESULT)


def model_calls(run: Run, bills: Bills) -> Iterator[tuple[Response, ev.ModelAnswered]]:
    """Each has for its input what is new since the one before: the results of that one's calls, and prompts."""
    ready = run.started
    prompts = list(run.prompts)
    results: list[ev.ToolResult] = []
    for response in run.responses.values():
        is_first = ready == run.started
        taken = [prompt for prompt in prompts if prompt.at <= response.ended or (is_first and not prompt.joins)]
        prompts = [prompt for prompt in prompts if prompt not in taken]
        broke_off = bills.broke_off(run, response)
        is_lower_bound = bills.is_lower_bound(run, response)
        answered = ev.ModelAnswered(
            id=response.id,
            at=response.ended,
            owner=run.id,
            started=min(response.started or ready, response.ended),
            inferred=response.started is None,
            model=response.model,
            requested_model=response.requested_model,
            usage=response.usage if is_lower_bound else response.known_usage,
            inputs=[*results, *(ev.Prompt(prompt.text) for prompt in taken if prompt.text)],
            outputs=_outputs(response),
            finish_reason=response.stop_reason,
            failure=ev.INTERRUPTED if broke_off else response.failure,
            status=response.status,
            max_tokens=response.max_tokens,
            server_calls=response.server_calls,
            cost_usd=bills.cost_of(response),
            is_lower_bound=is_lower_bound,
        )
        yield response, answered
        for advice in advice_in(answered, response.advice):
            cost = bills.charge_for(advice.model, advice.usage or ev.Usage(), advice.at).cost_usd
            yield response, replace(advice, cost_usd=cost)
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
