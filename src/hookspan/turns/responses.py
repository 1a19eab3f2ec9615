"""What a model response is: the blocks that belong together, and the counts that can be believed.

A response comes block by block, in a client's frames, in the agent's log, or in both. Nothing marks its last block,
and its output count is provisional until a block says that it is final.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Generic, Protocol, TypeVar

from ..agents.entries import Block, CallResult, ContextEntry, PromptEntry
from ..charges import provisional
from ..events import CUT_OFF, Answer, CacheMiss, Failure, ServerCall, ToolRequest, Usage, text_in


class RequestedCall(Protocol):
    """A tool call that a response asked for, as far as a driver knows it."""

    @property
    def id(self) -> str | None: ...

    @property
    def name(self) -> str: ...

    @property
    def input(self) -> object: ...

    @property
    def ended(self) -> int | None: ...

    @property
    def result(self) -> CallResult | None: ...

    @property
    def result_number(self) -> int:
        """Its result's place among those of its agent, in the order in which the agent took them in."""


@dataclass(eq=False, kw_only=True, slots=True)
class Response:
    """One answer of the model. `id` is the API's, which a gateway may repeat, and `key` is unique within a run.

    `calls` are the tool calls that it asks for. What was new in its request is in two other fields: `answers` has the
    earlier calls whose results the request carried, and `told` has the prompts and the context that hooks added.
    """

    id: str
    ended: int
    key: str = ""
    requested_at: int | None = None
    model: str | None = None
    requested_model: str | None = None
    usage: Usage | None = None
    is_final: bool = False  # Until then, the output count in `usage` is provisional.
    stop_reason: str | None = None
    cost: float | None = None  # Only some agents state it.
    failure: Failure | None = None
    status: int | None = None  # With which the API refused the call.
    max_tokens: int | None = None
    shape: str | None = None  # The agent's digest of the request's system prompt and tools.
    failed_servers: tuple[str, ...] = ()  # MCP servers whose failure was logged just before it.
    seconds_to_first_chunk: float | None = None
    stated_miss: CacheMiss | None = None  # The API's own word on why it lost the cache.
    blocks: list[Block] = field(default_factory=list)
    parts: list[Answer | ToolRequest] = field(default_factory=list)
    server_calls: list[ServerCall] = field(default_factory=list)
    advice: list[tuple[str | None, Usage]] = field(default_factory=list)  # Other models that the API consulted.
    calls: list[RequestedCall] = field(default_factory=list)
    answers: Sequence[RequestedCall] = ()
    told: Sequence[PromptEntry | ContextEntry] = ()

    def add(self, block: Block) -> list[ToolRequest]:
        """Takes in a block, which may have come before by another road. Returns the calls that are new."""
        self.blocks.append(block)
        self.ended = max(self.ended, block.at or 0)
        self._take_details(block)
        self._take_counts_and_failure(block)

        new_parts = [part for part in block.parts if part not in self.parts]
        self.parts += new_parts
        self.server_calls += [call for call in block.server_calls if call not in self.server_calls]
        return [part for part in new_parts if isinstance(part, ToolRequest)]

    def _take_details(self, block: Block) -> None:
        """Keeps what a block says of the whole response. A block that is silent on something changes nothing."""
        # For these two, the first block that says wins.
        self.requested_at = self.requested_at or block.requested_at
        self.requested_model = self.requested_model or block.requested_model
        # For the others, the latest wins.
        self.model = block.model or self.model
        self.status = block.status or self.status
        self.max_tokens = block.max_tokens or self.max_tokens
        self.shape = block.shape or self.shape
        self.failed_servers = block.failed_servers or self.failed_servers
        self.advice = block.advice or self.advice
        self.stated_miss = block.stated_miss or self.stated_miss

    def _take_counts_and_failure(self, block: Block) -> None:
        """Once the response is final, a block that says less cannot make it provisional or cut off again."""
        if not (self.is_final and block.failure is CUT_OFF):
            self.failure = block.failure or self.failure
        if block.is_final:
            self.finish(block.usage or self.usage, block.stop_reason)
            self.cost = block.cost
        elif block.usage and not self.is_final:
            self.usage = block.usage

    def finish(self, usage: Usage | None, stop_reason: str | None) -> None:
        """Notes that the stream has come to its real end, with these counts."""
        self.usage = usage
        self.stop_reason = stop_reason
        self.is_final = True
        if self.failure is CUT_OFF:
            self.failure = None

    def forget_content(self) -> None:
        """Keeps only what is needed to know a block that comes again."""
        self.blocks = [_without_content(block) for block in self.blocks]
        self.parts = []
        self.server_calls = []
        self.calls = []
        self.answers = ()
        self.told = ()

    def has(self, block: Block) -> bool:
        return any(own.uuid == block.uuid for own in self.blocks)

    @property
    def text(self) -> str:
        return text_in(self.parts)

    @property
    def known_usage(self) -> Usage | None:
        """The counts, without any that is only provisional."""
        if self.is_final or self.usage is None:
            return self.usage
        return provisional(self.usage)

    @property
    def priced_model(self) -> str | None:
        """The model to price it as. That is the one asked for, since a gateway may answer under a name of its own."""
        if self.requested_model:
            return self.requested_model.removesuffix("[1m]")
        return self.model


R = TypeVar("R", bound=Response)


class ResponseIndex(Generic[R]):
    """Finds the response that a block belongs to, among those of one agent."""

    def __init__(self) -> None:
        self._by_id: dict[str, list[R]] = {}
        self._added: dict[str, int] = {}

    def add(self, response: R) -> None:
        """Adds a response, and gives it its `key`: its id, with a number if an earlier one had the same."""
        number = self._added.get(response.id, 0) + 1
        self._added[response.id] = number
        response.key = response.id
        if number > 1:
            response.key += f"#{number}"
        self._by_id.setdefault(response.id, []).append(response)

    def remove(self, response: R) -> None:
        namesakes = self._by_id[response.id]
        namesakes.remove(response)
        if not namesakes:
            del self._by_id[response.id]
            del self._added[response.id]

    def find(self, block: Block) -> R | None:
        """The response that the block belongs to, or None if it begins a new one.

        The id is nearly always enough. But some gateways give every response the same one, and then the block's own
        id, its request or its input count has to tell.
        """
        namesakes = self._by_id.get(block.response_id, [])[::-1]  # The latest comes first.
        if not namesakes:
            return None
        if block.uuid is None:  # Only Claude Code's blocks have one, and the other agents' ids do not repeat.
            return namesakes[0]
        for response in namesakes:
            if response.has(block):
                return response
        for response in namesakes:
            if _is_of_same_request(block, response):
                return response
        if _may_belong(block, namesakes[0]):
            return namesakes[0]
        return None


def _without_content(block: Block) -> Block:
    if not block.parts and not block.server_calls:
        return block
    return replace(block, parts=[], server_calls=[])


def _is_of_same_request(block: Block, response: Response) -> bool:
    """Whether both name the same request or, where one of them names none, have the same input count."""
    requests = {own.request for own in response.blocks if own.request}
    if block.request and requests:
        return block.request in requests
    return _input_count(block) in _input_counts(response.blocks)


def _may_belong(block: Block, response: Response) -> bool:
    """Whether a block that nothing ties to the response may still be part of it, since nothing sets it apart."""
    if block.request and any(own.request for own in response.blocks):
        return False
    if _input_count(block) is None:
        return True
    # A tool that the API runs itself adds to the input, so a final count may differ from the opening one. Such a tool
    # would have shown by now, unless the block is an earlier one that comes late.
    comes_late = (block.at or 0) <= response.ended
    may_have_grown = block.is_final and (comes_late or response.server_calls or block.server_calls)
    comparable = [own for own in response.blocks if own.is_final or not may_have_grown]
    return not _input_counts(comparable)


def _input_count(block: Block) -> int | None:
    """The block's count of input tokens. It is None for a gateway that opens its stream with zeros."""
    if block.usage is None:
        return None
    return block.usage.input_tokens or None


def _input_counts(blocks: list[Block]) -> set[int]:
    return {count for count in map(_input_count, blocks) if count is not None}
