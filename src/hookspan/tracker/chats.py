"""The spans of model calls and compactions, and the events of calls that went wrong."""

from __future__ import annotations

from typing import Any
from urllib.parse import urlsplit

from opentelemetry.trace import SpanKind

from .. import _names as names
from .. import events as ev
from .._faults import contained
from ..charges import by_model, total
from ..privacy import Gate
from . import content, money
from .failures import Labels
from .labels import labels_of
from .metrics import Metrics
from .nodes import AgentNode, Attributes, Node, Place, known, timing, title
from .tree import Tree

# A fault in building an attribute must not keep its span from ending.
_of_chat = contained(content.of_chat)


class Chats:
    """Handles the events of one agent's model calls, and keeps count of what they have cost.

    `provider` is who serves the model, and `server` is the API's host, perhaps with a port.
    """

    def __init__(
        self,
        tree: Tree,
        gate: Gate,
        metrics: Metrics,
        place: Place,
        provider: str | None,
        server: str | None,
    ) -> None:
        self._tree = tree
        self._gate = gate
        self._metrics = metrics
        self._place = place
        self._provider = provider
        self._server = _address(gate, server) or {}
        self._billed_until = 0  # The time of the last turn's bill.
        self._unbilled: list[tuple[str | None, ev.Charge]] = []  # Each charge since then, with its model.

    def unbilled(self) -> dict[str, ev.Charge]:
        """What has been spent since the last turn's bill. It stands in for the bill of a turn that never gets one."""
        charges = by_model(self._unbilled)
        self._unbilled = [*charges.items()]  # The sums will do from here on, and keep the list short.
        return charges

    def billed(self, until: int) -> None:
        """Notes that a turn's bill covers all that was spent up to the time `until`."""
        self._billed_until = until
        self._unbilled = []

    def count_spending(self, agent: AgentNode) -> None:
        """Gives the metrics what an agent has spent, as it ends."""
        for model, charge in by_model(agent.spending).items():
            self._metrics.count_spending(charge, labels_of(agent, None, {names.REQUEST_MODEL: model}))
        agent.spending = []

    def answered(self, event: ev.ModelAnswered) -> bool:
        """Makes the span and the metrics of a model call. Returns False for a call that has been heard before."""
        id_ = f"{event.owner} {event.id or event.at}"
        if self._tree.has_seen(id_):
            return False
        owner, scope = self._place(event.owner)
        requested_model = self._gate.label(event.requested_model or event.model, "model")
        about = known(  # These go on both the span and the metrics.
            {
                names.OPERATION: "chat",
                names.PROVIDER: self._provider,
                names.REQUEST_MODEL: requested_model,
                names.RESPONSE_MODEL: self._gate.label(event.model, "model"),
            }
        )
        chat = Node(id=id_, started=event.started, scope=scope, parent=owner)
        self._tree.start(chat, title("chat", requested_model), about, SpanKind.CLIENT)
        attributes = None
        if chat.recording:
            attributes = self._attributes_of(event, owner)
        seconds = self._tree.end(chat, event.at, attributes, event.failure)

        self._metrics.chat.record(seconds, labels_of(chat, event.failure, about))
        self._count_cache_miss(event.cache_miss, labels_of(chat, None, {names.REQUEST_MODEL: requested_model}))
        if event.usage:
            self._metrics.count_tokens(event.usage, labels_of(chat, None, about))
            charge = ev.Charge(event.usage, event.cost_usd, is_estimate=True)
            self._spent(owner, event.at, event.model, charge)
            self._count_later(owner or chat, requested_model, charge)
        return True

    def _attributes_of(self, event: ev.ModelAnswered, owner: Node | None) -> Attributes:
        """The attributes that a chat's span gets as it ends."""
        gate = self._gate
        response_id = None
        if not event.status:  # For a request that the API refused, the agent makes an id up.
            response_id = gate.label(event.response_id or event.id)
        finish_reasons = None
        if event.finish_reason:
            finish_reasons = gate.labels([event.finish_reason])
        launcher = None
        if owner:
            launcher = owner.tool
        return {
            names.RESPONSE_ID: response_id,
            names.FINISH_REASONS: finish_reasons,
            names.TIME_TO_FIRST_CHUNK: event.seconds_to_first_chunk,
            names.CHAT_TIMING: timing(event.inferred),
            names.HTTP_STATUS: event.status,
            names.MAX_TOKENS: event.max_tokens,
            names.LOWER_BOUND: event.is_lower_bound or None,
            **self._server,
            **money.of_part(gate, event.usage, event.cost_usd, names.CHAT_COST),
            **money.of_miss(gate, event.cache_miss),
            **(_of_chat(gate, event, launcher) or {}),
        }

    def _count_cache_miss(self, miss: ev.CacheMiss | None, labels: Labels) -> None:
        if miss is None:
            self._metrics.cache_used(labels, miss_reason=None, miss_cost_usd=None)
        else:
            self._metrics.cache_used(labels, miss_reason=self._gate.label(miss.reason), miss_cost_usd=miss.cost_usd)

    def compacted(self, event: ev.Compacted) -> None:
        """Makes the span of a compaction. One whose tokens are known counts as a model call."""
        if self._tree.has_seen(event.id):
            return
        owner, scope = self._place(event.owner)
        node = Node(id=event.id, started=event.started, scope=scope, parent=owner)
        attributes: dict[str, Any] = {
            names.COMPACT_TRIGGER: self._gate.label(event.trigger, "trigger"),
            names.COMPACT_BEFORE: event.tokens_before,
            names.COMPACT_AFTER: event.tokens_after,
            names.SPAN_KIND: "CHAIN",
        }
        if event.charges:
            attributes[names.SPAN_KIND] = "LLM"
        self._tree.start(node, "compact", attributes)

        if event.charges:
            for model, charge in event.charges.items():
                gated_model = self._gate.label(model, "model")
                attributes[names.REQUEST_MODEL] = gated_model
                about = {names.OPERATION: "chat", names.PROVIDER: self._provider, names.REQUEST_MODEL: gated_model}
                self._metrics.count_tokens(charge.usage, labels_of(node, None, about))
                self._spent(owner, event.at, model, charge)
                self._count_later(owner or node, gated_model, charge)
            whole = total(event.charges.values())
            attributes |= money.of_part(self._gate, whole.usage, whole.cost_usd, names.COMPACT_COST)
        self._tree.end(node, event.at, attributes, event.failure)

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
        """Adds a span event to the turn or subagent whose model call went wrong."""
        owner = self._tree.running(event.owner, AgentNode)
        if owner:
            owner.span.add_event(name, known(attributes), event.at)

    def _count_later(self, owner: Node, model: str | None, charge: ev.Charge) -> None:
        """Gives a charge to the metrics: at once, or as its agent ends if that is running.

        Waiting spares each model call three measurements.
        """
        agent = self._tree.running(owner.id, AgentNode)
        if agent:
            agent.spending.append((model, charge))
        else:
            self._metrics.count_spending(charge, labels_of(owner, None, {names.REQUEST_MODEL: model}))

    def _spent(self, owner: Node | None, at: int, model: str | None, charge: ev.Charge) -> None:
        """Adds a charge to its agent's cost, and to what is unbilled unless it is older than the last bill."""
        if at > self._billed_until:
            self._unbilled.append((model, charge))
        if isinstance(owner, AgentNode) and charge.cost_usd is not None:
            owner.cost = (owner.cost or 0) + charge.cost_usd


@contained
def _address(gate: Gate, server: str | None) -> dict[str, Any]:
    parts = urlsplit(f"//{server or ''}")
    return known({names.SERVER_ADDRESS: gate.label(parts.hostname), names.SERVER_PORT: parts.port})
