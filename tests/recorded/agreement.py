"""Compares the traces that the ways in give of one run. Their times are held against the witnesses instead."""

import json
from collections import Counter

MUST_DIFFER = {
    # The logs do not say where the API was.
    "server.address",
    "server.port",
    # Only the client sees the options, the stream and the names of callbacks.
    "hookspan.config.fingerprint",
    "gen_ai.response.time_to_first_chunk",
    "hookspan.tool.allowed_by",
    "hookspan.tool.denied_by",
    # These say how much a way in could see.
    "hookspan.tool.timing",
    "hookspan.chat.timing",
    "hookspan.cost.estimated",
}
IDS = ("gen_ai.tool.call.id", "gen_ai.response.id", "gen_ai.agent.id")
OF_GUARDS = ("hook", "permission")  # Each way in sees other guards.


def disagreements(traces):
    """`traces` has the spans of each way in. Yields a line for each thing that is not the same in all."""
    facts = {way: _facts_by_span(spans) for way, spans in traces.items()}
    for key in sorted(set().union(*facts.values())):
        if lacking := [way for way in facts if key not in facts[way]]:
            yield f"{key} is missing from {lacking}"
            continue
        for name in sorted(set().union(*(each[key] for each in facts.values())) - MUST_DIFFER):
            values = {way: facts[way][key].get(name) for way in facts}
            first, *others = values.values()
            if any(other != first for other in others):
                yield f"{key}: {name} is {values}"


def _facts_by_span(spans):
    """A span is known by its operation, its id from the CLI, and its place among others that share those."""
    seen = Counter()
    facts = {}
    for span in sorted(spans, key=lambda span: span.start):
        operation = span.name.split()[0]
        if operation in OF_GUARDS:
            continue
        own_id = next((span.attributes[name] for name in IDS if name in span.attributes), "")
        seen[operation, own_id] += 1
        facts[f"{operation} {own_id} #{seen[operation, own_id]}"] = {
            "name": span.name,
            "failed": span.failed,
            "events": [event["name"] for event in span.events],
            **{name: _comparable(value) for name, value in span.attributes.items()},
        }
    return facts


def _comparable(value):
    """Amounts are rounded, also inside JSON text, since each way in adds them up in its own order."""
    text = json.dumps(value)
    if isinstance(value, str) and value.startswith('[{"'):
        text = value
    return json.loads(text, parse_float=lambda digits: round(float(digits), 9))
