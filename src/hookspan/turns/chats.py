"""The event that a response becomes, whichever way it reached us."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping

from .. import events as ev
from ..agents.entries import PromptEntry
from .responses import Response


def chat_of(
    response: Response,
    *,
    owner: str,
    ready: int,
    cost_usd: float | None,
    cut_short_by: ev.Failure | None = None,
    is_lower_bound: bool = False,
    cache_miss: ev.CacheMiss | None = None,
    result_tokens: Mapping[str | None, int] | None = None,
) -> ev.ModelAnswered:
    """Builds the event from which the tracker makes a response's chat span.

    Args:
        response: The response, with all that is known of it.
        owner: The id of its turn or subagent.
        ready: The earliest time at which its request can have gone out, for a log that does not say when it did.
        cost_usd: What it cost, if that is known.
        cut_short_by: What ended its run. This counts only if the response never became final.
        is_lower_bound: Whether to give a provisional output count, marked as such, and not leave it out.
        cache_miss: How it lost the prompt cache, if it did.
        result_tokens: What each tool result added to its input, by the call's id.
    """
    failure = response.failure
    if cut_short_by and not response.is_final:
        failure = cut_short_by
    usage = response.known_usage
    if is_lower_bound:
        usage = response.usage
    started = response.requested_at or _inferred_start(response, ready)
    return ev.ModelAnswered(
        id=response.key,
        response_id=response.id,
        at=response.ended,
        owner=owner,
        started=min(started, response.ended),
        inferred=response.requested_at is None,
        model=response.model,
        requested_model=response.requested_model,
        usage=usage,
        inputs=list(_inputs(response)),
        outputs=list(_outputs(response)),
        finish_reason=response.stop_reason,
        seconds_to_first_chunk=response.seconds_to_first_chunk,
        failure=failure,
        status=response.status,
        max_tokens=response.max_tokens,
        server_calls=response.server_calls,
        cost_usd=cost_usd,
        is_lower_bound=is_lower_bound,
        cache_miss=cache_miss,
        result_tokens=result_tokens,
    )


def advice_of(
    response: Response, chat: ev.ModelAnswered, price: Callable[[str | None, ev.Usage], float | None]
) -> Iterator[ev.ModelAnswered]:
    """A chat for each other model that the API consulted. It does not say when, so each has the response's times."""
    for number, (model, usage) in enumerate(response.advice, start=1):
        yield ev.ModelAnswered(
            id=f"{response.key}/advisor-{number}",
            response_id=f"{response.id}/advisor-{number}",
            at=chat.at,
            owner=chat.owner,
            started=chat.started,
            inferred=True,
            model=model,
            usage=usage,
            cost_usd=price(model, usage),
        )


def _inferred_start(response: Response, ready: int) -> int:
    """Works out when the request went out, which is once all that it carries is there."""
    times = [ready] + [call.ended for call in response.answers]
    possible = [time for time in times if time and time <= response.ended]
    return max(possible, default=response.ended)


def _inputs(response: Response) -> Iterator[ev.ToolResult | ev.Prompt | ev.AddedContext]:
    """What was new in the response's request. The API wants the results first, whenever the rest came."""
    for call in sorted(response.answers, key=lambda call: call.result_number):
        if result := call.result:
            yield ev.ToolResult(
                id=call.id or "", name=call.name, result=result.content, failed=bool(result.failure), input=call.input
            )
    for entry in response.told:
        if isinstance(entry, PromptEntry):
            if entry.text:
                yield ev.Prompt(text=entry.text, files=tuple(entry.files))
        elif entry.context.text:
            yield entry.context


def _outputs(response: Response) -> Iterator[ev.Answer | ev.ToolRequest]:
    """What the model said and asked for. Where its record lacks a call's input, what a hook was told stands in."""
    calls = {call.id: call for call in response.calls}
    for part in response.parts:
        if isinstance(part, ev.ToolRequest) and part.input is None and part.id in calls:
            call = calls[part.id]
            yield ev.ToolRequest(id=part.id, name=call.name, input=call.input)
        else:
            yield part
