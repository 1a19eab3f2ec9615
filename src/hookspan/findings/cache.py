"""Model calls that lost their prompt cache."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from .. import _names as names
from ..store.spans import StoredSpan
from .finding import Finding

_ADVICE = {
    "expired": "The cache ran out during a pause. Compact before a long one, or start a new session after it.",
    "model_changed": "Each model has its own cache. Keep one model for a session, and give other work to a subagent.",
    "system_changed": "Keep the system prompt the same for a session, and put what changes in a message.",
    "tools_changed": "Connect MCP servers and plugins before the first prompt, and keep the tools the same after it.",
    "messages_changed": "An earlier message was changed. Add to a conversation, and leave its history as it is.",
    "compacted": "A compaction rewrites the context. Keep large results out of it, so that it needs fewer.",
}
_UNKNOWN = "Look at what changed before this call, such as the effort, fast mode, or a proxy that alters requests."


def cache_misses(spans: Iterable[StoredSpan]) -> Iterator[Finding]:
    """One finding for each reason."""
    by_reason = defaultdict(list)
    for span in spans:
        if names.CACHE_MISS_REASON in span.attributes:
            by_reason[str(span.attributes[names.CACHE_MISS_REASON])].append(span)

    for reason, chats in by_reason.items():
        costs = [chat.attributes[names.CACHE_MISS_COST] for chat in chats if names.CACHE_MISS_COST in chat.attributes]
        worst = max(chats, key=_tokens)
        yield Finding(
            kind="cache_miss",
            count=len(chats),
            cost_usd=sum(costs) if costs else None,
            reason=reason,
            trace_id=worst.trace_id,
            span_id=worst.span_id,
            summary=f"{sum(map(_tokens, chats)):,} tokens missed the prompt cache: {reason}",
            advice=_ADVICE.get(reason, _UNKNOWN),
        )


def _tokens(chat: StoredSpan) -> int:
    return int(chat.attributes.get(names.CACHE_MISSED_TOKENS, 0))
