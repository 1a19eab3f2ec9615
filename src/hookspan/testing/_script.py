"""What a scripted model can say."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Text:
    """A block of text, streamed after `delay` seconds."""

    text: str
    delay: float = 0


@dataclass(frozen=True)
class Thinking:
    """A block of reasoning, streamed after `delay` seconds."""

    text: str
    delay: float = 0


@dataclass(frozen=True)
class ToolCall:
    """A request to run a tool. Without an `id`, it gets one that is the same on every run."""

    name: str
    input: Mapping[str, Any] = field(default_factory=dict)
    id: str | None = None
    delay: float = 0


@dataclass(frozen=True)
class ServerToolCall:
    """A tool that the API runs itself, such as `web_search`, with its result."""

    name: str
    input: Mapping[str, Any] = field(default_factory=dict)
    result: Any = ()
    delay: float = 0


@dataclass(frozen=True)
class HttpError:
    """An error response. As a step of a script it answers every attempt; see also `Reply(failures=...)`."""

    status: int
    message: str = "The scripted model failed on purpose."
    headers: Mapping[str, str] = field(default_factory=dict)


Block = Text | Thinking | ToolCall | ServerToolCall


class Reply:
    """One model response.

    `delay` passes before its first byte, and `linger` between its last block and its final token count.
    `failures` answer the first attempts, one each.
    With `cut`, the first attempt's stream breaks off before its last block.
    `usage` replaces or adds fields of the API's `usage`. With `gateway`, all of that comes at the stream's end.
    """

    def __init__(
        self,
        *blocks: Block | str,
        delay: float = 0,
        linger: float = 0,
        failures: Sequence[HttpError] = (),
        cut: bool = False,
        usage: Mapping[str, Any] | None = None,
        gateway: bool = False,
    ) -> None:
        self.blocks = tuple(Text(block) if isinstance(block, str) else block for block in blocks)
        self.delay = delay
        self.linger = linger
        self.failures = tuple(failures)
        self.cut = cut
        self.usage = dict(usage or {})
        self.gateway = gateway


Step = Reply | HttpError | Block | str
Script = Mapping[str, Sequence[Step]]
