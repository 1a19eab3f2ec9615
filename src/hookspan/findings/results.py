"""Large results, and what it cost to send them again with each later model call."""

from __future__ import annotations

import functools
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from .. import _names as names
from .. import tools
from ..events import Usage
from ..store.spans import StoredSpan
from ..turns.prices import price
from .finding import Finding
from .measures import gist_of, tool_of, total_cost, with_quote
from .steps import Conversations, Step

_LARGE = 10_000  # Tokens. The store's index of notable spans has nothing smaller.
_DAY = 86_400 * 10**9


class _Carried(NamedTuple):
    """A result, the number of model calls that it was sent with, and its part of their cost."""

    call: StoredSpan
    chats: int
    cost: float | None


class _Prices(NamedTuple):
    """Of one token."""

    fresh: float
    read: float
    write: float
    one_hour_write: float
    output: float


def is_large(span: StoredSpan) -> bool:
    return _tokens(span) >= _LARGE


def large_results(spans: Iterable[StoredSpan], conversations: Conversations) -> Iterator[Finding]:
    """One finding for each tool."""
    by_tool = defaultdict(list)
    for call in filter(is_large, spans):
        steps = conversations.steps_beside(call)
        by_tool[tool_of(call)].append(_carry(call, steps))

    for tool, results in by_tool.items():
        worst = max(results, key=lambda result: (result.cost or 0, _tokens(result.call)))
        summary = f"{tool} added {_tokens(worst.call):,} tokens to the context"
        if worst.chats > 1:
            summary += f" of {worst.chats:,} model calls"
        if len(results) > 1:
            summary = f"At worst, {summary}"
        yield Finding(
            kind="large_result",
            count=len(results),
            cost_usd=total_cost(result.cost for result in results),
            trace_id=worst.call.trace_id,
            span_id=worst.call.span_id,
            summary=with_quote(summary, gist_of(worst.call)),
            advice=_advice(tool),
        )


def _tokens(call: StoredSpan) -> int:
    return int(call.attributes.get(names.TOOL_RESULT_TOKENS, 0))


def _carry(call: StoredSpan, steps: Sequence[Step]) -> _Carried:
    """Follows a result through its agent's later model calls, until it leaves the context."""
    tokens = _tokens(call)
    costs = []
    first_input = 0  # The result lies at the end of the first request that has it.
    for step in steps[bisect_right(steps, call.end, key=lambda step: step.end) :]:
        if step.name == "compact" and not step.failed:
            break
        is_the_asker = step.start < call.start  # A call can end while the response that asked for it goes on.
        if is_the_asker or step.name == "compact" or not step.input:
            continue
        first_input = first_input or step.input
        if step.input < first_input:  # The context was cleared or rewound, and the result may have gone with it.
            break
        not_read = min(tokens, max(0, first_input - (step.cache_read or 0)))
        costs.append(_part_of_cost(step, read=tokens - not_read, not_read=not_read))
    return _Carried(call, chats=len(costs), cost=total_cost(costs))


def _part_of_cost(chat: Step, *, read: int, not_read: int) -> float | None:
    """What some of its input cost. List prices only share out the chat's own cost, so a discount carries over."""
    if not chat.cost:
        return None
    prices = _list_prices(chat.name.partition(" ")[2], day=chat.start // _DAY)
    if prices is None:
        return None

    all_read = chat.cache_read or 0
    all_not_read = (chat.input or 0) - all_read
    written = chat.cache_write or 0
    for_an_hour = chat.one_hour_write or 0
    of_not_read = (all_not_read - written) * prices.fresh
    of_not_read += (written - for_an_hour) * prices.write + for_an_hour * prices.one_hour_write
    whole = of_not_read + all_read * prices.read + (chat.output or 0) * prices.output
    if whole <= 0:
        return None

    part = read * prices.read
    if all_not_read > 0:
        part += of_not_read * min(1, not_read / all_not_read)
    return chat.cost * part / whole


@functools.lru_cache(maxsize=4096)
def _list_prices(model: str, day: int) -> _Prices | None:
    samples = (
        Usage(input_tokens=1),
        Usage(input_tokens=1, cache_read_input_tokens=1),
        Usage(input_tokens=1, cache_write_input_tokens=1),
        Usage(input_tokens=1, cache_write_input_tokens=1, one_hour_write_tokens=1),
        Usage(output_tokens=1),
    )
    prices = [price(model, sample, at=day * _DAY) for sample in samples]
    if None in prices:
        return None
    return _Prices._make(prices)


def _advice(tool: str) -> str:
    if tools.is_shell(tool):
        return "Have the agent filter such output, or send it to a file and search that."
    if tools.is_subagent(tool):
        return "Ask the subagent for a short answer, with the details in a file."
    if tools.is_mcp(tool):
        return "Have the tool return less at a time, with a limit, pages or fewer fields."
    return "Have the agent ask for only the part that it needs, or leave the reading to a subagent."
