"""Compares the traces that the ways in give of one run. Their times are held against the witnesses instead."""

import json
from collections import Counter

MUST_DIFFER = {
    # The logs do not say where the API was.
    "server.address",
    "server.port",
    # Only the client sees the options, the stream and the names of callbacks.
    "hookspan.config.fingerprint",
    "hookspan.connect.duration",
    "gen_ai.response.time_to_first_chunk",
    "hookspan.tool.allowed_by",
    "hookspan.tool.denied_by",
    # A client with no callback learns this from the transcript, which may be too late for a turn's first spans.
    "hookspan.prompt.id",
    # These say how much a way in could see.
    "hookspan.tool.timing",
    "hookspan.chat.timing",
    "hookspan.cost.estimated",
}
PROMPTS = {"gen_ai.input.messages", "input.value"}
COSTS = {"gen_ai.usage.cost", "operation.cost", "hookspan.chat.cost.usd", "hookspan.cost.usd", "hookspan.turn.charges"}
COSTS |= {"hookspan.agent.cost.usd", "hookspan.turn.other_cost.usd"}
# A turn whose only request was refused has a bill of nothing in a client, and no bill in the log.
COUNTS = {f"gen_ai.usage.{name}_tokens" for name in ("input", "output", "cache_read.input", "cache_write.input")}
COUNTS |= {"gen_ai.usage.cache_creation.input_tokens", "langfuse.observation.usage_details"}
# The log has no model for a turn that called none, and no name for the callback that blocked its prompt.
OF_A_BLOCKED_PROMPT = {"gen_ai.request.model", "hookspan.turn.stopped_by"}
# What differs only in some runs, by the run and the span's operation.
DIFFERS_IN = {
    # These are in oracle/differences.py.
    ("callback-guards", "execute_tool"): {"gen_ai.tool.call.arguments"},
    ("local-model-without-content", "chat"): COSTS,
    ("local-model-without-content", "invoke_agent"): COSTS,
    ("troubles", "invoke_agent"): {"hookspan.usage.lower_bound", *COSTS, *COUNTS},
    ("blocked-prompt-and-fallback", "invoke_agent"): {
        "hookspan.usage.cache_write_1h.input_tokens",
        *COSTS,
        *COUNTS,
        *OF_A_BLOCKED_PROMPT,
    },
    ("automatic-compactions", "chat"): {"gen_ai.input.messages"},
    # Only the client knows the name of `can_use_tool`.
    ("broken-guards", "execute_tool"): {"hookspan.tool.failed_guards"},
    # The CLI drops or fills in fields of these tools' input, and a Post hook is told the result of that.
    ("continued-subagent", "execute_tool"): {"gen_ai.tool.call.arguments"},
    ("fork-and-workflow", "execute_tool"): {"gen_ai.tool.call.arguments"},
    # The frames have a subagent's bare task, and the log has it inside the CLI's own wording.
    ("continued-subagent", "invoke_agent"): PROMPTS,
    ("fork-and-workflow", "invoke_agent"): PROMPTS,
    # The log names no model for a turn that has no response of its own, and does not mark a forking command as a skill.
    ("skills", "invoke_agent"): {"gen_ai.request.model", "hookspan.skill.name", "gen_ai.agent.description"},
    ("compact-and-clear", "invoke_agent"): {"gen_ai.request.model"},
    ("automatic-compactions", "invoke_agent"): {"gen_ai.request.model"},
}
IDS = ("gen_ai.tool.call.id", "gen_ai.response.id", "gen_ai.agent.id")
OF_GUARDS = ("hook", "permission")  # Each way in sees other guards.


def disagreements(run, traces):
    """`traces` has the spans of each way in. Yields a line for each thing that is not the same in all."""
    facts = {way: _facts_by_span(spans) for way, spans in traces.items()}
    for key in sorted(set().union(*facts.values())):
        if lacking := [way for way in facts if key not in facts[way]]:
            yield f"{key} is missing from {lacking}"
            continue
        may_differ = MUST_DIFFER | DIFFERS_IN.get((run, key.split()[0]), set())
        for name in sorted(set().union(*(each[key] for each in facts.values())) - may_differ):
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
        if operation in OF_GUARDS or span.attributes.get("input.value") == "/clear":  # That is a turn to a client only.
            continue
        own_id = next((span.attributes[name] for name in IDS if name in span.attributes), "")
        if own_id == "msg_gateway":  # Every response has that id, and two agents' may start in either order.
            own_id += f" of {span.attributes['gen_ai.agent.name']}"
        seen[operation, own_id] += 1
        facts[f"{operation} {own_id} #{seen[operation, own_id]}"] = {
            "name": span.name,
            "failed": span.failed,
            "events": [event["name"] for event in span.events],
            **{name: _comparable(value) for name, value in span.attributes.items()},
        }
        if span.name.startswith("execute_tool mcp__app"):  # Only the client sees what an in-process tool raises.
            facts[f"{operation} {own_id} #{seen[operation, own_id]}"] |= {"events": None, "error.type": None}
    return facts


def _comparable(value):
    """Amounts are rounded, also inside JSON text, since each way in adds them up in its own order."""
    text = json.dumps(value)
    if isinstance(value, str) and value.startswith('[{"'):
        text = value
    return json.loads(text, parse_float=lambda digits: round(float(digits), 9))
