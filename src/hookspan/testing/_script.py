"""What a scripted model can say."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Text:
    """A block of text in a scripted reply. A plain string in a script means the same.

    Args:
        text: What the model says.
        delay: The seconds that pass before the block is streamed.
    """

    text: str
    delay: float = 0


@dataclass(frozen=True)
class Thinking:
    """A block of reasoning in a scripted reply.

    Args:
        text: What the model thinks.
        delay: The seconds that pass before the block is streamed.
    """

    text: str
    delay: float = 0


@dataclass(frozen=True)
class ToolCall:
    """A block in which the model asks the agent to run a tool.

    Args:
        name: The tool's name, such as `Bash` or `mcp__shop__refund`.
        input: The tool's arguments. Under the `traced_agent` fixture, `<workspace>` in them stands for the agent's
            folder.
        id: The call's id. With None, it gets one that is the same on every run.
        delay: The seconds that pass before the block is streamed.
    """

    name: str
    input: Mapping[str, Any] = field(default_factory=dict)
    id: str | None = None
    delay: float = 0


@dataclass(frozen=True)
class ServerToolCall:
    """A call of a tool that the API runs itself, together with its result.

    Args:
        name: The tool's name, such as `web_search`.
        input: The tool's arguments.
        result: The `content` of the result block that follows the call.
        delay: The seconds that pass before the block is streamed.
    """

    name: str
    input: Mapping[str, Any] = field(default_factory=dict)
    result: Any = ()
    delay: float = 0


@dataclass(frozen=True)
class HttpError:
    """An error response of the API.

    As a step of a script, it answers every attempt. To fail only the first attempts, list it in a `Reply`'s `failures`.

    Args:
        status: The HTTP status, such as 429 or 529.
        message: The error's message.
        headers: Extra response headers, such as `retry-after`.
    """

    status: int
    message: str = "The scripted model failed on purpose."
    headers: Mapping[str, str] = field(default_factory=dict)


Block = Text | Thinking | ToolCall | ServerToolCall


class Reply:
    """One response of the scripted model. Use it for several blocks at once, or for a slow or failing response.

    Args:
        *blocks: The response's content, in order. A string stands for a `Text`.
        delay: The seconds that pass before the response's first byte.
        linger: The seconds that pass between its last block and its final token count.
        failures: The errors that answer the first attempts, one each.
        cut: Whether the stream breaks off before its last block, on the first attempt after the failures.
        usage: Fields that replace or add to those of the API's `usage`. Other counts are made up, and are the same on
            every run.
        gateway: Whether the stream opens with counts of zero and states the real ones only at its end, as some gateways
            do.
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
Script = Mapping[str, Sequence[Step]]  # For each marker, the replies to a prompt that holds it.
