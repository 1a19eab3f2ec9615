"""Honest token counts: a request costs what it holds, and reads what its conversation's last request left cached."""

import json
from dataclasses import dataclass

from oracle.plan import CONTEXT_TOKENS
from oracle.witnesses import Exchange

PARTLY_LOST = 2500


@dataclass
class Cached:
    """What one request left in the cache."""

    exchange: Exchange
    model: str
    tools: list
    system: list
    tokens: int


class PromptCache:
    def __init__(self, plan):
        self._plan = plan
        self._cached = []
        self._compactions = []
        self._totals = set()

    def counts(self, exchange, body, response, content):
        """Also notes on the exchange what became of its cache."""
        system = [part["text"] for part in body.get("system", []) if "billing-header" not in part["text"]]
        tools = body.get("tools", [])
        tokens = len(json.dumps([tools, system])) // 4 + sum(map(_tokens_of_message, body["messages"]))
        request = Cached(exchange, model=body["model"], tools=tools, system=system, tokens=tokens)

        fresh = CONTEXT_TOKENS.get(response.pricing, 3)
        while tokens + fresh in self._totals:  # Where a gateway repeats an id, only this count tells responses apart.
            fresh += 1
        self._totals.add(tokens + fresh)

        read = 0
        if exchange.purpose == "compaction":
            self._compactions.append(exchange)
        if exchange.purpose == "chat":
            read = self._read(request, response, fresh)
            self._cached.append(request)
        written = tokens - read
        if self._plan.scenario.counts == "never cached":
            fresh += tokens
            read = written = 0
        return {
            "input_tokens": fresh,
            "output_tokens": _tokens_of_message({"content": content}),
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": written,
        }

    def _read(self, request, response, fresh):
        exchange = request.exchange
        marks = {heard.name for heard in exchange.heard}
        earlier = [each for each in self._cached if each.exchange.topic in marks]
        own = [each for each in earlier if self._agent_of(each.exchange) == self._agent_of(exchange)]
        if not own and self._has_own(exchange, among=self._compactions):  # A fork that was compacted at once.
            own = [each for each in earlier if self._has_launched(each.exchange, exchange)]
        if not own:  # A fork subagent begins with its parent's cache.
            return min(request.tokens, max((each.tokens for each in earlier), default=0))

        previous = own[-1]
        exchange.follows = previous.exchange.number
        exchange.changed = self._change(previous, request)
        if self._plan.scenario.counts == "never cached":
            return 0
        read = min(previous.tokens, request.tokens)
        if response.cache == "kept" and not exchange.changed:
            return read
        read = max(0, read - PARTLY_LOST)
        if response.cache != "partly lost" or exchange.changed:
            read = 0
        exchange.lost = min(previous.tokens, request.tokens + fresh) - read
        if response.cache == "lost, and the API says why":
            exchange.stated_reason = "messages_changed"
        return read

    def _agent_of(self, exchange):
        """A slash command's subagent sends no id."""
        if exchange.agent_id is None and self._plan.launchers.get(exchange.mark, "") is None:
            return exchange.mark
        return exchange.agent_id

    def _has_own(self, exchange, among):
        """Whether any of these exchanges is of the same agent."""
        return any(self._agent_of(each) == self._agent_of(exchange) for each in among)

    def _has_launched(self, earlier, exchange):
        return any(part["id"] == self._plan.launchers.get(exchange.mark) for part, _ in earlier.calls)

    def _change(self, previous, request):
        since = [each for each in self._compactions if each.number > previous.exchange.number]
        if self._has_own(request.exchange, among=since):
            return "compacted"
        if previous.model != request.model:
            return "model_changed"
        if previous.tools != request.tools:
            return "tools_changed"
        if previous.system != request.system:
            return "system_changed"
        return None


def _tokens_of_message(message):
    content = message["content"]
    if isinstance(content, str):
        content = [{"text": content}]
    said = [block.get("text") or block.get("input") or block.get("content") or "" for block in content]
    return sum(10 + len(str(each)) // 4 for each in said)
