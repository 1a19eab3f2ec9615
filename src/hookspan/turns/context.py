"""What the token counts of two model calls in a row say: whether the cache was lost, and how large the results were.

Each request sends the whole conversation again. So it should read from the cache all that the one before it read and
wrote, and it is longer than that one by the model's own answer and by whatever has been added since.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

from .._json import SECOND
from ..agents.entries import Block, PromptEntry
from ..events import CacheMiss, Instructions, ToolRequest, Usage
from .models import key_of
from .responses import RequestedCall, Response

# A small shortfall is ordinary: providers cache in steps, and agents reword the end of a conversation.
_SMALLEST_MISS = 2000
_SMALLEST_EXPLAINED_MISS = 1000
_FIVE_MINUTES = 300 * SECOND
_AN_HOUR = 3600 * SECOND
_CHARACTERS_IN_A_TOKEN = 4
_LARGEST_OPENING_COUNT = 100
_CHARACTERS_AROUND_A_CALL = 200  # What the model writes besides the call's input.
_RESULTS_TO_OUTPUT = 4  # Results that are this many times as long as an uncounted output can be measured all the same.

Price = Callable[[str, Usage], float | None]


class Sent(NamedTuple):
    """What a model call left behind for the next one. Command hooks keep it between flushes, as a JSON list."""

    requested_at: int | None
    ended: int
    model: str | None
    shape: str | None
    cached_tokens: int
    lifetime: int  # Of the cache.
    context_tokens: int | None  # Its input and its output together. None if the next input cannot be held against it.
    uncounted_characters: int = 0  # The size of its output, if that got no count and so is not in `context_tokens`.


@dataclass(frozen=True)
class Measures:
    """What one response showed. `result_tokens` is by call id, for the results that its request carried."""

    miss: CacheMiss | None = None
    result_tokens: dict[str | None, int] = field(default_factory=dict)


class History(Protocol):
    """What an agent's log can be asked about a conversation."""

    def before(self, at: int) -> tuple[Block | None, int | None]:
        """The last block of a response before this time, and the time of any compaction between the two."""

    def instructions(self, shape: str) -> Instructions | None:
        """The system prompt and the tools that have this digest."""


class ContextMeter:
    """Follows one conversation. Show it each response in order, and each compaction before the response after it."""

    def __init__(self, previous: Sent | None = None) -> None:
        self.previous = previous
        self.compactions: list[int] = []  # The times of those that no response has followed yet.

    def measure(self, response: Response, *, price: Price, history: History | None) -> Measures:
        """Holds a response's counts against those of the one before it, and remembers them for the next."""
        usage = response.known_usage
        if usage is None or not usage.input_tokens:
            return Measures()  # The call was refused, and left the cache as it was.
        if history and self.previous is None and _is_notable(_unread(usage), usage, _SMALLEST_EXPLAINED_MISS):
            self._recall(response, history)

        was_compacted = any(at <= response.ended for at in self.compactions)
        if was_compacted:
            self.compactions = [at for at in self.compactions if at > response.ended]
        previous = self.previous
        self.previous = _sent(response, usage, previous)

        miss = _miss(response, usage, previous, was_compacted=was_compacted, price=price, history=history)
        if previous is None or was_compacted:
            return Measures(miss)
        return Measures(miss, _result_tokens(response, usage, previous))

    def _recall(self, response: Response, history: History) -> None:
        """Finds the previous model call in the log. In a resumed or forked conversation, this process never saw it."""
        began = response.requested_at or min((block.at for block in response.blocks if block.at), default=0)
        block, compacted_at = history.before(began)
        if block is None or block.usage is None:
            return
        earlier = Response(id=block.response_id, ended=block.at or 0)
        earlier.add(block)
        # Its results belong to calls that are not ours to measure.
        self.previous = _sent(earlier, block.usage, None)._replace(context_tokens=None)
        if compacted_at:
            self.compactions.append(compacted_at)


def _unread(usage: Usage) -> int:
    """The input tokens that were not read from the cache."""
    return max(0, (usage.input_tokens or 0) - (usage.cache_read_input_tokens or 0))


def _is_notable(lost_tokens: int, usage: Usage, floor: int) -> bool:
    """Whether a loss is worth reporting. In a short conversation, one below the floor can be most of the cache."""
    read = usage.cache_read_input_tokens or 0
    return lost_tokens >= floor or lost_tokens > read


def _is_a_sum(response: Response, usage: Usage) -> bool:
    """Whether the counts are of several model calls added up, as they are when the API runs a tool itself."""
    return bool(response.server_calls or usage.web_searches)


def _sent(response: Response, usage: Usage, previous: Sent | None) -> Sent:
    """What this model call leaves behind for the next one."""
    context_tokens = None
    uncounted_characters = 0
    if not _is_a_sum(response, usage):
        output_tokens = _output_tokens(response, usage)
        if usage.input_tokens and output_tokens is not None:
            context_tokens = usage.input_tokens + output_tokens
        elif not _has_withheld_part(response):
            context_tokens = usage.input_tokens
            uncounted_characters = _size_of_output(response)
    return Sent(
        requested_at=response.requested_at,
        ended=response.ended,
        model=response.priced_model,
        shape=response.shape,
        cached_tokens=_cached_tokens(response, usage, previous),
        lifetime=_lifetime(usage, previous),
        context_tokens=context_tokens,
        uncounted_characters=uncounted_characters,
    )


def _cached_tokens(response: Response, usage: Usage, previous: Sent | None) -> int:
    """How many tokens the next request should be able to read from the cache."""
    read = usage.cache_read_input_tokens or 0
    written = usage.cache_write_input_tokens or 0
    model = response.priced_model
    cached = read + written
    if read and not written and model and "claude" not in model:
        cached = usage.input_tokens or 0  # Other providers cache the whole input, and do not count what they write.

    if not _is_a_sum(response, usage):
        return cached
    # A sum counts the same tokens several times, so rely on no more than was cached before it.
    if previous is None:
        return 0
    return min(cached, previous.cached_tokens)


def _lifetime(usage: Usage, previous: Sent | None) -> int:
    """How long the cache lasts unused after this call."""
    written = usage.cache_write_input_tokens or 0
    if written and (usage.one_hour_write_tokens or 0) >= written:  # Of a mixed write, the end goes after five minutes.
        return _AN_HOUR
    if previous and not written:
        return previous.lifetime
    return _FIVE_MINUTES


def _output_tokens(response: Response, usage: Usage) -> int | None:
    """The final output count, if there is one.

    Older CLIs may log it with no stop reason. It is then known by being larger than a stream opens with.
    """
    if usage.output_tokens is not None:
        return usage.output_tokens
    counts = [block.usage.output_tokens for block in response.blocks if block.usage and block.usage.output_tokens]
    if counts and max(counts) > min(*counts, _LARGEST_OPENING_COUNT):
        return max(counts)
    return None


def _has_withheld_part(response: Response) -> bool:
    """Whether the response has a block whose size we cannot see, such as thinking that came without its text."""
    blocks = {block.uuid for block in response.blocks if not block.is_opening}
    return len(response.parts) < len(blocks)


def _size_of_output(response: Response) -> int:
    size = 0
    for part in response.parts:
        if isinstance(part, ToolRequest):
            size += len(str(part.input)) + _CHARACTERS_AROUND_A_CALL
        else:
            size += len(part.text)
    return size


# The cache.


def _miss(
    response: Response,
    usage: Usage,
    previous: Sent | None,
    *,
    was_compacted: bool,
    price: Price,
    history: History | None,
) -> CacheMiss | None:
    """How the call lost the cache, if it did. The API's own word wins over what the counts suggest."""
    stated = response.stated_miss
    if stated and stated.tokens:
        return replace(stated, cost_usd=_cost_above_a_hit(response, usage, stated.tokens, price))
    if previous is None or usage.cache_read_input_tokens is None:
        return None

    # A conversation that has shrunk cannot have lost more than it now sends.
    tokens = min(previous.cached_tokens - usage.cache_read_input_tokens, _unread(usage))
    if not _is_notable(tokens, usage, _SMALLEST_EXPLAINED_MISS):
        return None
    cost = _cost_above_a_hit(response, usage, tokens, price)
    if stated:
        return replace(stated, tokens=tokens, cost_usd=cost)
    if was_compacted:
        reason = "compacted"
    else:
        reason = _likely_reason(response, previous, history)
    if reason == "unknown" and not _is_notable(tokens, usage, _SMALLEST_MISS):
        return None
    return CacheMiss(reason=reason, tokens=tokens, cost_usd=cost, is_inferred=True)


def _likely_reason(response: Response, previous: Sent, history: History | None) -> str:
    """Why the cache was lost, by what differs between this call and the one before it."""
    if _has_other_model(response, previous):
        return "model_changed"
    # The cache's clock starts again when a request reads it, so a slow answer uses some of its lifetime up.
    unused_for = (response.requested_at or response.ended) - (previous.requested_at or previous.ended)
    if unused_for > previous.lifetime:
        return "expired"
    if not (history and response.shape and previous.shape) or response.shape == previous.shape:
        return "unknown"

    old = history.instructions(previous.shape)
    new = history.instructions(response.shape)
    if old is None or new is None:
        return "unknown"
    if old.tools != new.tools:  # These come first in a request, and so take all the rest with them.
        return "tools_changed"
    if old.system != new.system:
        return "system_changed"
    return "unknown"


def _has_other_model(response: Response, previous: Sent) -> bool:
    model = response.priced_model
    if model is None or previous.model is None or model == previous.model:
        return False
    return key_of(model) != key_of(previous.model)


def _cost_above_a_hit(response: Response, usage: Usage, missed: int, price: Price) -> float | None:
    """The call's price, less its price had it read those tokens."""
    if response.priced_model is None:
        return None
    missed = min(missed, _unread(usage))
    as_a_hit = replace(
        usage,
        cache_read_input_tokens=(usage.cache_read_input_tokens or 0) + missed,
        cache_write_input_tokens=max(0, (usage.cache_write_input_tokens or 0) - missed),
        # What was lost is the start of the request, and the API wants the longer-lived part there.
        one_hour_write_tokens=max(0, (usage.one_hour_write_tokens or 0) - missed),
    )
    paid = price(response.priced_model, usage)
    for_a_hit = price(response.priced_model, as_a_hit)
    if paid is None or for_a_hit is None:
        return None
    return round(max(0.0, paid - for_a_hit), 12)


# The results.


def _result_tokens(response: Response, usage: Usage, previous: Sent) -> dict[str | None, int]:
    """How many tokens each tool result added to the input, by call id. Empty if the counts cannot be compared."""
    if not response.answers or previous.context_tokens is None or _is_a_sum(response, usage):
        return {}
    if _has_other_model(response, previous) or response.shape != previous.shape:
        return {}

    other_characters = 0
    for entry in response.told:
        if not isinstance(entry, PromptEntry):
            other_characters += len(entry.context.text)
        elif entry.files:
            return {}  # Their size is not known.
        else:
            other_characters += len(entry.text)
    added = (usage.input_tokens or 0) - previous.context_tokens - other_characters // _CHARACTERS_IN_A_TOKEN
    if added <= 0:
        return {}  # The agent has dropped something, such as old results.

    calls = [call for call in response.answers if call.result]
    if previous.uncounted_characters:  # The output is among what was added, and takes a share by its size too.
        size = sum(map(_size_of_result, calls))
        if size < _RESULTS_TO_OUTPUT * previous.uncounted_characters:
            return {}
        added = round(added * size / (size + previous.uncounted_characters))
    return _shared_by_size(added, calls)


def _size_of_result(call: RequestedCall) -> int:
    return max(1, len(str(call.result and call.result.content)))


def _shared_by_size(tokens: int, calls: list[RequestedCall]) -> dict[str | None, int]:
    """Shares `tokens` among the calls by the size of their results, so that the shares add up exactly."""
    sizes = [_size_of_result(call) for call in calls]
    size_left = sum(sizes)
    shares = {}
    for call, size in zip(calls, sizes, strict=True):
        shares[call.id] = round(tokens * size / size_left)
        tokens -= shares[call.id]
        size_left -= size
    return shares
