"""Holds a trace's cache misses, sizes of results and repeats against what the model was sent, and against its cache."""

MISS = ("missed_tokens", "miss_reason", "miss_inferred")


class ComparisonCheck:
    """`chats` has the span of each whole exchange by its number, and `calls` the spans by call id.

    `results` has what the model got of each call, and in which exchange.
    """

    def __init__(self, plan, witnesses, *, chats, calls, results):
        self._plan = plan
        self._exchanges = witnesses.exchanges
        self._was_interrupted = bool(witnesses.entries("interrupting"))
        self._chats = chats
        self._calls = calls
        self._results = results

    def findings(self):
        for number, chat in self._chats.items():
            exchange = self._exchanges[number]
            yield from self._miss(exchange, chat)
            yield from self._sizes(exchange)
            for part, _ in exchange.calls:
                yield from self._repeats(exchange, part)

    def _follows_plainly(self, exchange):
        """The counts of a response that broke off, or in which the API ran a tool, say nothing of the conversation."""
        if exchange.follows not in self._chats:
            return False
        pair = self._exchanges[exchange.follows], exchange
        return not any(part["type"] == "server_tool_use" for each in pair for part, _ in each.served)

    def _miss(self, exchange, chat):
        traced = tuple(chat.attributes.get(f"hookspan.cache.{name}") for name in MISS)
        if exchange.stated_reason:
            expected = exchange.lost, exchange.stated_reason, None
        elif exchange.lost and self._follows_plainly(exchange):
            expected = exchange.lost, exchange.changed or "unknown", True
        elif exchange.lost or (exchange.follows is not None and exchange.follows not in self._chats):
            return
        else:
            expected = None, None, None
        if traced != expected:
            yield "a chat has a wrong cache miss", f"response {exchange.number}: {traced}, not {expected}", exchange

        cost = chat.attributes.get("hookspan.cache.miss_cost.usd", 0)
        paid = chat.attributes.get("hookspan.chat.cost.usd")
        if paid and exchange.lost and not 0 < cost < paid:
            yield "a cache miss has a wrong cost", f"response {exchange.number}: ${cost} of ${paid}", exchange

    def _sizes(self, exchange):
        """The results that a request brings share what it grew by, unless it brings something else too."""
        if not self._follows_plainly(exchange):
            return
        previous = self._exchanges[exchange.follows]
        ids = [part["id"] for part, _ in previous.calls]
        if not ids or any(id_ not in self._calls or id_ not in self._results for id_ in ids):
            return
        sizes = [self._calls[id_].attributes.get("hookspan.tool.result_tokens") for id_ in ids]
        growth = exchange.counts[0] - previous.counts[0] - previous.counts[1]
        has_only_results = _all_but_results(exchange) == _all_but_results(previous)

        if exchange.changed or growth <= 0:
            is_right = sizes == [None] * len(ids)
        elif has_only_results and not self._was_interrupted and self._are_plain(ids):
            is_right = None not in sizes and sum(sizes) == growth
        else:
            is_right = sum(size or 0 for size in sizes) <= growth
        if not is_right:
            yield "a result has a wrong size", f"{ids}: {sizes}, as the input grew by {growth}", exchange

    def _are_plain(self, ids):
        """A call that starts work in the background may end long after the model has its result.

        One that was deferred ends in another process than the one that asked for it.
        """
        plain = {call.id for call in self._plan.calls.values() if not call.is_deferred}
        return set(ids) <= plain - set(self._plan.launchers.values())

    def _repeats(self, exchange, part):
        span = self._calls.get(part["id"])
        if span is None or part["id"] not in self._results or part["id"] not in self._plan.calls:
            return
        own = [each for each in self._exchanges[: exchange.number + 1] if each.agent_id == exchange.agent_id]
        most = sum(_is_like(part, other) for each in own for other, _ in each.calls)
        least = self._times_in_a_row(exchange, part)
        traced = span.attributes.get("hookspan.tool.repeats")
        if traced == 1 or not least <= (traced or 1) <= most:
            yield "a call has a wrong repeat number", f"{part['id']}: {traced}, not {least} to {most}", exchange

    def _times_in_a_row(self, exchange, part):
        """How often a stuck command has surely come with no edit between. Another agent could have made one."""
        is_stopped = self._was_interrupted or self._plan.scenario.ending != "closes"  # Then callbacks refuse calls.
        if self._plan.launchers or is_stopped or self._plan.calls[part["id"]].call.tool != "stuck command":
            return 1
        chats = [each for each in self._exchanges[: exchange.number + 1] if each.purpose == "chat"]
        times = 0
        for each in reversed(chats):
            calls = [other for other, _ in each.calls]
            if each.number not in self._chats or len(calls) != 1 or not _is_like(part, calls[0]):
                break
            times += 1
        return times


def _is_like(part, other):
    return (part["name"], part["input"]) == (other["name"], other["input"])


def _all_but_results(exchange):
    return [(heard.kind, heard.name) for heard in exchange.heard if heard.kind != "result"]
