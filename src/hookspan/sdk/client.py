"""The four ways to turn tracing on: `TracedClient`, `wrap`, `query` and `instrument`.

They differ only in how they get hold of the client. Each makes a `Claim` while the SDK connects, and `patch.py`
answers that by attaching a `Tap`, which does the tracing.
"""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterable
from typing import TYPE_CHECKING, Any, TypeVar

import claude_agent_sdk
from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient, Message, Transport

from .keywords import Keywords, Settings
from .patch import Claim, is_connected, patch

if TYPE_CHECKING:
    from typing_extensions import Unpack

Client = TypeVar("Client", bound=ClaudeSDKClient)
Prompt = str | AsyncIterable[dict[str, Any]]
_SETTINGS = "_hookspan_settings"  # The attribute in which a traced client keeps its keywords.


class TracedClient(ClaudeSDKClient):
    """A `ClaudeSDKClient` that records each turn as an OpenTelemetry trace.

    Use it wherever you would use a `ClaudeSDKClient`. It takes the same arguments and gives the same messages. A turn's
    trace has a span for each model call, tool call, hook callback and subagent. The keywords are checked here, so a
    mistake in them raises before the agent runs.

    Args:
        options: The SDK's options. They are read, and never changed.
        transport: The SDK's transport, if you have one of your own.

    Keyword Args:
        tracer_provider (TracerProvider): Where the spans go. The default is OpenTelemetry's global provider.
        meter_provider (MeterProvider): Where the metrics go. The default is OpenTelemetry's global provider.
        policy (Policy): What may leave the machine. The `HOOKSPAN_*` variables can withhold more than it, never less.
        agent_name (str): The name of the agent on its spans and metrics. The default is "claude".
        attributes (Mapping): Attributes for every span. Those of `hookspan.context` win over them.
        metric_attributes (Sequence[str]): The names of the attributes that also go on the metrics. Each can have up to
            100 values, and further ones are counted as `_OTHER`.
        track_files (bool): Whether to record which lines each call changes in git checkouts. This adds hooks around
            each call that may write. The default is False.

    Raises:
        TypeError: A keyword is unknown, or its value has the wrong type.
        ValueError: A name in `metric_attributes` clashes with another label, or a `HOOKSPAN_*` variable is not valid.
    """

    def __init__(
        self,
        options: ClaudeAgentOptions | None = None,
        transport: Transport | None = None,
        **keywords: Unpack[Keywords],
    ) -> None:
        super().__init__(options, transport)
        setattr(self, _SETTINGS, Settings.of(keywords))

    async def connect(self, prompt: Prompt | None = None) -> None:
        """Starts the CLI as `ClaudeSDKClient.connect` does, and begins to trace it. `async with` calls this for you.

        If the attempt fails, it leaves a failed span, and the SDK's exception is raised unchanged.

        Args:
            prompt: A first prompt, or a stream of messages, to send once the client has connected.
        """
        with patch.claiming(self._new_claim()):
            await super().connect(prompt)

    def _new_claim(self) -> Claim:
        return Claim(getattr(self, _SETTINGS), self.options)


def wrap(client: Client, **keywords: Unpack[Keywords]) -> Client:
    """Traces a client that other code has made, such as a framework or your own subclass.

    A client that is traced already is not traced twice. The new keywords replace the earlier ones that they name.

    Args:
        client: A `ClaudeSDKClient` that is not connected yet. It is changed in place.
        **keywords: The keywords of `TracedClient`.

    Returns:
        The same client.

    Raises:
        TypeError: `client` is not a `ClaudeSDKClient`, or a keyword is unknown or has a value of the wrong type.
        ValueError: A name in `metric_attributes` clashes with another label, or a `HOOKSPAN_*` variable is not valid.
        RuntimeError: The client is already connected.
    """
    if not isinstance(client, ClaudeSDKClient):
        raise TypeError(f"wrap() takes a ClaudeSDKClient, not {type(client).__name__}.")
    if is_connected(client):
        raise RuntimeError("This client is already connected. Call wrap() before connect() or `async with`.")

    earlier = getattr(client, _SETTINGS, None)
    setattr(client, _SETTINGS, Settings.of(keywords).over(earlier))
    if earlier is not None:
        return client  # Its `connect` is ours already, and will find the new settings.

    connect = client.connect

    async def traced_connect(prompt: Prompt | None = None) -> None:
        with patch.claiming(Claim(getattr(client, _SETTINGS), client.options)):
            await connect(prompt)

    vars(client)["connect"] = traced_connect
    return client


def query(
    *,
    prompt: Prompt,
    options: ClaudeAgentOptions | None = None,
    transport: Transport | None = None,
    **keywords: Unpack[Keywords],
) -> AsyncGenerator[Message, None]:
    """Runs `claude_agent_sdk.query`, and traces it.

    Args:
        prompt: The prompt, or a stream of messages.
        options: The SDK's options. They are read, and never changed.
        transport: The SDK's transport, if you have one of your own.
        **keywords: The keywords of `TracedClient`.

    Returns:
        The SDK's messages, for `async for`. The CLI starts when you ask for the first one.

    Raises:
        TypeError: A keyword is unknown, or its value has the wrong type.
        ValueError: A name in `metric_attributes` clashes with another label, or a `HOOKSPAN_*` variable is not valid.
    """
    return _query(Claim(Settings.of(keywords), options), prompt, options, transport)


async def _query(
    claim: Claim, prompt: Prompt, options: ClaudeAgentOptions | None, transport: Transport | None
) -> AsyncGenerator[Message, None]:
    """The generator behind `query`. It stands apart so that `query` checks its keywords as soon as it is called."""
    messages = claude_agent_sdk.query(prompt=prompt, options=options, transport=transport)
    try:
        with patch.claiming(claim):  # The SDK connects on the way to the first message.
            message = await anext(messages, None)
        while message is not None:
            yield message
            message = await anext(messages, None)
    finally:
        if claim.tap:
            claim.tap.abandon()
        if isinstance(messages, AsyncGenerator):  # The SDK promises only an iterator.
            await messages.aclose()


def instrument(**keywords: Unpack[Keywords]) -> None:
    """Traces every `ClaudeSDKClient` and `claude_agent_sdk.query()` in this process that connects from now on.

    Use it where you cannot change the code that makes the clients. A later call, or a client's own keywords, replace
    only the keywords that they name.

    Args:
        **keywords: The keywords of `TracedClient`.

    Raises:
        TypeError: A keyword is unknown, or its value has the wrong type.
        ValueError: A name in `metric_attributes` clashes with another label, or a `HOOKSPAN_*` variable is not valid.
    """
    patch.instrument(Settings.of(keywords))


def uninstrument() -> None:
    """Undoes `instrument()`, and forgets the keywords that it was given.

    Clients that are connected stay traced until they disconnect. `TracedClient`, `wrap` and `query` work as before.
    It does nothing if the process is not instrumented.
    """
    patch.uninstrument()


class Instrumentor:
    """The entry point that `opentelemetry-instrument` loads."""

    def instrument(self, **kwargs: Any) -> None:
        # The loader adds keywords of its own, such as `skip_dep_check`.
        ours = {name: value for name, value in kwargs.items() if name in Keywords.__annotations__}
        instrument(**ours)

    def uninstrument(self, **kwargs: Any) -> None:
        uninstrument()
