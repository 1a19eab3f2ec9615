"""Model calls that lost their prompt cache."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from .. import _names as names
from ..store.spans import StoredSpan
from .finding import Finding
from .measures import total_cost

_OTHER_ADVICE = "Look at what changed before the call, such as the effort, fast mode, or a proxy that alters requests."
# For each reason, what happened and what to do about it.
_EXPLANATIONS = {
    "expired": (
        "after a pause that outlasted it",
        "Compact before a long pause, or start a new session after one. For short pauses, try the one-hour cache.",
    ),
    "model_changed": (
        "when the model changed",
        "Each model has its own cache. Keep one model for a session, and give other work to a subagent.",
    ),
    "system_changed": (
        "when the system prompt changed",
        "Keep the system prompt the same for a session, and put what changes in a message.",
    ),
    "tools_changed": (
        "when the tools changed",
        "Connect MCP servers and plugins before the first prompt, and keep the tools the same after it.",
    ),
    "messages_changed": (
        "when an earlier message changed",
        "Only add to a conversation. Look for a rewind, or for a proxy that rewrites its history.",
    ),
    "compacted": (
        "after a compaction",
        "Each compaction starts the cache anew. Keep large results out of the context, so that it needs fewer.",
    ),
    "unknown": ("for a reason that the trace does not show", _OTHER_ADVICE),
}


def is_miss(span: StoredSpan) -> bool:
    return names.CACHE_MISS_REASON in span.attributes


def cache_misses(spans: Iterable[StoredSpan]) -> Iterator[Finding]:
    """One finding for each reason."""
    by_reason = defaultdict(list)
    for chat in filter(is_miss, spans):
        by_reason[str(chat.attributes[names.CACHE_MISS_REASON])].append(chat)

    for reason, chats in by_reason.items():
        when, advice = _EXPLANATIONS.get(reason, (f"(reason: {reason})", _OTHER_ADVICE))
        worst = max(chats, key=lambda chat: (_cost(chat) or 0, _tokens(chat)))
        yield Finding(
            kind="cache_miss",
            count=len(chats),
            cost_usd=total_cost(map(_cost, chats)),
            reason=reason,
            trace_id=worst.trace_id,
            span_id=worst.span_id,
            summary=f"{sum(map(_tokens, chats)):,} tokens missed the prompt cache {when}",
            advice=advice,
        )


def _tokens(chat: StoredSpan) -> int:
    return int(chat.attributes.get(names.CACHE_MISSED_TOKENS, 0))


def _cost(chat: StoredSpan) -> float | None:
    return chat.attributes.get(names.CACHE_MISS_COST)
