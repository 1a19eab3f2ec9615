"""The four ways to turn tracing on. All of them lead to the same tap."""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterable
from typing import TYPE_CHECKING, Any, TypeVar

import claude_agent_sdk
from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient, Message, Transport

from .patch import Claim, is_connected, patch
from .settings import Keywords, Settings

if TYPE_CHECKING:
    from typing_extensions import Unpack

Client = TypeVar("Client", bound=ClaudeSDKClient)
Prompt = str | AsyncIterable[dict[str, Any]]
_SETTINGS = "_hookspan_settings"


class TracedClient(ClaudeSDKClient):
    """A `ClaudeSDKClient` whose turns are traced.

    Keywords:
        tracer_provider, meter_provider: By default the global ones.
        policy: What may leave the machine. The `HOOKSPAN_*` variables can withhold more than it, never less.
        agent_name: Names the turn spans; by default "claude".
        attributes: Go on every span. `hookspan.context` wins over them.
        metric_attributes: The names of those attributes that also go on the metrics, each with up to 100 values.
        track_files: Records which lines each call changes in git checkouts. It adds hooks around each call.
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
        with patch.claiming(self._new_claim()):
            await super().connect(prompt)

    def _new_claim(self) -> Claim:
        return Claim(getattr(self, _SETTINGS), self.options)


def wrap(client: Client, **keywords: Unpack[Keywords]) -> Client:
    """Traces a client that is not connected yet, and returns it. The keywords are those of `TracedClient`."""
    if not isinstance(client, ClaudeSDKClient):
        raise TypeError(f"wrap() takes a ClaudeSDKClient, not {type(client).__name__}.")
    if is_connected(client):
        raise RuntimeError("This client is already connected. Call wrap() before connect() or `async with`.")
    earlier = getattr(client, _SETTINGS, None)
    setattr(client, _SETTINGS, Settings.of(keywords).over(earlier))
    if earlier is None:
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
    """`claude_agent_sdk.query`, traced. The further keywords are those of `TracedClient`."""
    return _query(Claim(Settings.of(keywords), options), prompt, options, transport)


async def _query(
    claim: Claim, prompt: Prompt, options: ClaudeAgentOptions | None, transport: Transport | None
) -> AsyncGenerator[Message, None]:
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


def instrument(**keywords: Unpack[Keywords]) -> None:
    """Traces every client and `query()` that connects from now on. The keywords are those of `TracedClient`.

    A later call, or a client's own keywords, replace only what they name.
    """
    patch.instrument(Settings.of(keywords))


def uninstrument() -> None:
    """Undoes `instrument()`. Clients that are connected stay traced until they disconnect."""
    patch.instrument(None)


class Instrumentor:
    """The entry point that `opentelemetry-instrument` loads."""

    def instrument(self, **kwargs: Any) -> None:
        # The loader adds keywords of its own, such as `skip_dep_check`.
        instrument(**{name: value for name, value in kwargs.items() if name in Keywords.__annotations__})

    def uninstrument(self, **kwargs: Any) -> None:
        uninstrument()
