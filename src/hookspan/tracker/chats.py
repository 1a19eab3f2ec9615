"""The spans of model calls and compactions, and the events of calls that went wrong."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from opentelemetry.trace import SpanKind

from .. import _names as names
from .. import events as ev
from .._faults import contained
from ..charges import by_model, total
from ..privacy import Gate
from . import content, money
from .labels import labels_of
from .metrics import Metrics
from .nodes import AgentNode, Node, Scope, known, timing, title
from .tree import Tree

_of_chat = contained(content.of_chat)


class Chats:
    """`server` is the API's host, perhaps with a port. `place` gives the first known node among some ids."""

    def __init__(
        self,
        tree: Tree,
        gate: Gate,
        metrics: Metrics,
        place: Callable[..., tuple[Node | None, Scope]],
        provider: str | None,
        server: str | None,
    ) -> None:
        self._tree = tree
        self._gate = gate
        self._metrics = metrics
        self._place = place
        self._provider = provider
        self._server = _address(gate, server) or {}
        self._billed_until = 0
        self._unbilled: list[tuple[str | None, ev.Charge]] = []

    def unbilled(self) -> dict[str, ev.Charge]:
        """What has been spent since the last turn's bill. It stands in for the bill of a turn that never gets one."""
        charges = by_model(self._unbilled)
        self._unbilled = [*charges.items()]
        return charges

    def billed(self, until: int) -> None:
        self._billed_until = until
        self._unbilled = []

    def count_spending(self, agent: AgentNode) -> None:
        """Gives the metrics what an agent has spent, as it ends."""
        for model, charge in by_model(agent.spending).items():
            self._metrics.count_spending(charge, labels_of(agent, None, {names.REQUEST_MODEL: model}))
        agent.spending = []

    def answered(self, event: ev.ModelAnswered) -> bool:
        """Returns whether the call is new."""
        id_ = f"{event.owner} {event.id or event.at}"
        if self._tree.has_seen(id_):
            return False
        owner, scope = self._place(event.owner)
        label = self._gate.label
        asked = label(event.requested_model or event.model, "model")
        about = {names.OPERATION: "chat", names.PROVIDER: self._provider, names.REQUEST_MODEL: asked}
        about = known({**about, names.RESPONSE_MODEL: label(event.model, "model")})
        chat = Node(id_, event.started, scope, owner)
        self._tree.start(chat, title("chat", asked), about, SpanKind.CLIENT)
        attributes = None
        if chat.recording:
            attributes = {
                # For a refusal, the agent makes an id up.
                names.RESPONSE_ID: None if event.status else label(event.response_id or event.id),
                names.FINISH_REASONS: self._gate.labels([event.finish_reason]) if event.finish_reason else None,
                names.TIME_TO_FIRST_CHUNK: event.seconds_to_first_chunk,
                names.CHAT_TIMING: timing(event.inferred),
                names.HTTP_STATUS: event.status,
                names.MAX_TOKENS: event.max_tokens,
                names.LOWER_BOUND: event.is_lower_bound or None,
                **self._server,
                **money.of_part(self._gate, event.usage, event.cost_usd, names.CHAT_COST),
                **money.of_miss(self._gate, event.cache_miss),
                **(_of_chat(self._gate, event, owner.tool if owner else None) or {}),
            }
        seconds = self._tree.end(chat, event.at, attributes, event.failure)
        self._metrics.chat.record(seconds, labels_of(chat, event.failure, about))
        miss = event.cache_miss
        self._metrics.cache_used(
            labels_of(chat, None, {names.REQUEST_MODEL: asked}),
            miss_reason=label(miss.reason) if miss else None,
            miss_cost_usd=miss.cost_usd if miss else None,
        )
        if event.usage:
            self._metrics.count_tokens(event.usage, labels_of(chat, None, about))
            charge = ev.Charge(event.usage, event.cost_usd, is_estimate=True)
            self._spent(owner, event.at, event.model, charge)
            self._count_later(owner or chat, asked, charge)
        return True

    def compacted(self, event: ev.Compacted) -> None:
        if self._tree.has_seen(event.id):
            return
        owner, scope = self._place(event.owner)
        node = Node(event.id, event.started, scope, owner)
        attributes = {
            names.COMPACT_TRIGGER: self._gate.label(event.trigger, "trigger"),
            names.COMPACT_BEFORE: event.tokens_before,
            names.COMPACT_AFTER: event.tokens_after,
            names.SPAN_KIND: "LLM" if event.charges else "CHAIN",
        }
        self._tree.start(node, "compact", attributes)
        for model, charge in (event.charges or {}).items():
            about = {names.OPERATION: "chat", names.PROVIDER: self._provider}
            about[names.REQUEST_MODEL] = attributes[names.REQUEST_MODEL] = self._gate.label(model, "model")
            self._metrics.count_tokens(charge.usage, labels_of(node, None, about))
            self._spent(owner, event.at, model, charge)
            self._count_later(owner or node, about[names.REQUEST_MODEL], charge)
        if event.charges:
            whole = total(event.charges.values())
            attributes |= money.of_part(self._gate, whole.usage, whole.cost_usd, names.COMPACT_COST)
        self._tree.end(node, event.at, attributes, None)

    def retried(self, event: ev.ModelRetried) -> None:
        attributes = {
            names.RETRY_ATTEMPT: event.attempt,
            names.RETRY_DELAY: event.delay_ms,
            names.HTTP_STATUS: event.status,
            names.ERROR_TYPE: self._gate.label(event.error_type),
        }
        self._note(event, "hookspan.retry", attributes)
        if event.status == 429:
            self.rate_limited(ev.RateLimited(at=event.at, owner=event.owner, status="rejected"))

    def changed(self, event: ev.ModelChanged) -> None:
        attributes = {
            names.FALLBACK_FROM: self._gate.label(event.old, "model"),
            names.FALLBACK_TO: self._gate.label(event.new, "model"),
            names.FALLBACK_TRIGGER: self._gate.label(event.trigger),
        }
        self._note(event, "hookspan.fallback", attributes)

    def rate_limited(self, event: ev.RateLimited) -> None:
        attributes = {
            names.RATE_LIMIT_STATUS: self._gate.label(event.status),
            names.RATE_LIMIT_TYPE: self._gate.label(event.kind),
            names.RATE_LIMIT_RESET: event.resets_at,
        }
        self._note(event, "hookspan.rate_limit", attributes)

    def _note(self, event: ev.Incident, name: str, attributes: dict[str, Any]) -> None:
        if owner := self._tree.running(event.owner, AgentNode):
            owner.span.add_event(name, known(attributes), event.at)

    def _count_later(self, owner: Node, model: str | None, charge: ev.Charge) -> None:
        """A running agent's spending is counted as it ends, which spares each model call three measurements."""
        if agent := self._tree.running(owner.id, AgentNode):
            agent.spending.append((model, charge))
        else:
            self._metrics.count_spending(charge, labels_of(owner, None, {names.REQUEST_MODEL: model}))

    def _spent(self, owner: Node | None, at: int, model: str | None, charge: ev.Charge) -> None:
        if at > self._billed_until:
            self._unbilled.append((model, charge))
        if isinstance(owner, AgentNode) and charge.cost_usd is not None:
            owner.cost = (owner.cost or 0) + charge.cost_usd


@contained
def _address(gate: Gate, server: str | None) -> dict[str, Any]:
    parts = urlsplit(f"//{server or ''}")
    return known({names.SERVER_ADDRESS: gate.label(parts.hostname), names.SERVER_PORT: parts.port})
