"""The attributes that carry tokens and cost.

A turn has the whole of its bill, and its model calls and compactions have the parts. A backend that adds up every span
would count each token twice, so the aliases that backends read are on the parts alone.
"""

from __future__ import annotations

import json

from .. import _names as names
from ..charges import Charges, total
from ..events import CacheMiss, Usage
from ..privacy import Gate
from .nodes import Attributes


def of_part(gate: Gate, usage: Usage | None, cost: float | None, cost_name: str) -> Attributes:
    """The tokens and cost of a model call or a compaction. The cost goes under `cost_name`, and under the aliases."""
    attributes = {**_tokens(usage), cost_name: cost, names.LANGFUSE_COST: cost, names.LOGFIRE_COST: cost}
    if usage:
        attributes[names.LANGFUSE_USAGE] = _whole(gate, _langfuse_usage(usage))
    return attributes


def of_miss(gate: Gate, miss: CacheMiss | None) -> Attributes:
    """What a model call lost by missing the prompt cache, and why it missed."""
    if miss is None:
        return {}
    return {
        names.CACHE_MISSED_TOKENS: miss.tokens,
        names.CACHE_MISS_COST: miss.cost_usd,
        names.CACHE_MISS_REASON: gate.label(miss.reason),
        names.CACHE_MISS_INFERRED: miss.is_inferred or None,
    }


def of_turn(gate: Gate, usage: Usage | None, cost: float | None, charges: Charges | None) -> Attributes:
    """The whole of a turn's bill, and its `charges` for each model."""
    charges = charges or {}
    whole = total(charges.values())
    attributes = {
        **_tokens(usage),
        names.COST: cost,
        names.COST_ESTIMATED: whole.is_estimate or None,
        names.LOWER_BOUND: whole.is_lower_bound or None,
    }
    if charges:
        attributes[names.TURN_CHARGES] = _whole(gate, _charges_as_json(gate, charges))
    if usage:
        attributes[names.LANGFUSE_USAGE] = "{}"  # Else Langfuse would add the turn's tokens to those of its parts.
    return attributes


def _charges_as_json(gate: Gate, charges: Charges) -> str:
    rows = [
        {
            "model": gate.label(model, "model"),
            "input_tokens": charge.usage.input_tokens,
            "output_tokens": charge.usage.output_tokens,
            "cache_read_tokens": charge.usage.cache_read_input_tokens,
            "cache_write_tokens": charge.usage.cache_write_input_tokens,
            "cost_usd": charge.cost_usd,
        }
        for model, charge in charges.items()
    ]
    return json.dumps(rows, separators=(",", ":"))


def _whole(gate: Gate, text: str) -> str | None:
    """`text` if it fits in an attribute, and otherwise None. Counts that are cut short are worse than none."""
    if len(text) > gate.max_bytes:
        return None
    return text


def _tokens(usage: Usage | None) -> Attributes:
    if usage is None:
        return {}
    return {
        names.INPUT_TOKENS: usage.input_tokens,
        names.OUTPUT_TOKENS: usage.output_tokens,
        names.CACHE_READ_TOKENS: usage.cache_read_input_tokens,
        names.CACHE_WRITE_TOKENS: usage.cache_write_input_tokens,
        names.CACHE_CREATION_TOKENS: usage.cache_write_input_tokens,
        names.ONE_HOUR_WRITE_TOKENS: usage.one_hour_write_tokens or None,
        names.REASONING_TOKENS: usage.reasoning_tokens or None,
    }


def _langfuse_usage(usage: Usage) -> str:
    """The counts as JSON for Langfuse. It adds up all that it is given, so no count may include another."""
    read = usage.cache_read_input_tokens or 0
    written = usage.cache_write_input_tokens or 0
    fresh = max(0, (usage.input_tokens or 0) - read - written)
    return (
        f'{{"input":{fresh},"output":{usage.output_tokens or 0},'
        f'"input_cached_tokens":{read},"input_cache_creation":{written}}}'
    )
