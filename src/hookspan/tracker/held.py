"""Calls that have ended, and whose spans wait for the size of their results.

That size shows only in the count of the next model call. A held span is whole but for that one attribute, and keeps
its own end time. It goes out without the attribute when its agent ends, at any flush, or after `PATIENCE`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from opentelemetry.trace import Span

from .. import _names as names
from .. import _running
from .._faults import contained
from .._json import SECOND
from ..privacy import Policy, gated

PATIENCE = 30 * SECOND


@dataclass(slots=True)
class EndedSpan:
    """A span that is complete, and has only to be ended in OpenTelemetry.

    Attributes:
        span: The span, which is still open.
        at: Its end time, in nanoseconds since the epoch.
        attributes: Those of its attributes that have passed the gate.
        policy: The policy under which they did.
        owner: The id of its parent.
        is_shown: Whether the watchers have had their copy of it.
    """

    span: Span
    at: int
    attributes: dict[str, Any]
    policy: Policy
    owner: str | None = None
    is_shown: bool = False

    @contained
    def send(self, result_tokens: int | None = None) -> None:
        """Ends the span, which hands it to the exporters."""
        try:
            if result_tokens is not None:
                self.attributes[names.TOOL_RESULT_TOKENS] = result_tokens
                self.span.set_attribute(names.TOOL_RESULT_TOKENS, result_tokens)
            gated.vouch_for(self.attributes, self.policy)
        finally:
            self.span.end(self.at)


class HeldCalls:
    """The held spans of one agent, by their call's id.

    A provider's flush may release them from another thread, so each is taken out of the dict before it is sent.
    """

    def __init__(self) -> None:
        self._spans: dict[str, EndedSpan] = {}
        _running.holders.add(self)

    def hold(self, call_id: str, span: EndedSpan) -> None:
        self.release(call_id)  # Some gateways use an id again.
        self._spans[call_id] = span

    def release(self, call_id: str, result_tokens: int | None = None) -> bool:
        """Sends a call's span, with the size of its result if that is known. Returns whether the call was held."""
        span = self._spans.pop(call_id, None)
        if span:
            span.send(result_tokens)
        return span is not None

    def release_all(self) -> None:
        self._release_if(lambda span: True)

    def release_those_of(self, owner: str) -> None:
        self._release_if(lambda span: span.owner == owner)

    def release_overdue(self, now: int) -> None:
        self._release_if(lambda span: now - span.at > PATIENCE)

    def show(self, watchers: Iterable[_running.Watcher], since: int) -> None:
        """Shows the watchers each span that has been held since `since`, once.

        So the local store need not wait: it takes a copy, which the span itself replaces.
        """
        for span in self._spans.copy().values():
            if not span.is_shown and span.at <= since:
                span.is_shown = True
                for watcher in watchers:
                    watcher(span.span, {}, span.at)

    def _release_if(self, is_due: Callable[[EndedSpan], bool]) -> None:
        for call_id, span in self._spans.copy().items():
            if is_due(span):
                self.release(call_id)
