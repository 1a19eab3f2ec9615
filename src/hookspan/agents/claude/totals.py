"""The CLI's running totals of tokens and cost, as a `result` frame and a transcript's `cost-state` line give them."""

from __future__ import annotations

import os
from pathlib import Path

from ..._json import Json, count, mapping, number, parse
from ...charges import Charges, by_model
from ...events import Charge, Usage

_TAIL = 4 * 1024 * 1024  # How many bytes of a transcript's end are searched for its totals.


def totals_of(models: object) -> Charges:
    """The tokens and the cost of each model in a `modelUsage`."""
    charges = []
    for name, figures in mapping(models).items():
        model = name.removesuffix("[1m]")  # That asks for a longer context, and names no other model.
        charges.append((model, _charge(mapping(figures))))
    return by_model(charges)


def left_in(transcript: Path) -> Charges | None:
    """The totals that the last process left in its transcript as it exited, or None if they cannot be found."""
    try:
        with open(transcript, "rb") as file:
            start = file.seek(max(0, os.fstat(file.fileno()).st_size - _TAIL))
            tail = file.read()
    except OSError:
        return None
    found = tail.rfind(b'{"type":"cost-state"')
    if found >= 0:
        line, _, _ = tail[found:].partition(b"\n")
        return totals_of(parse(line).get("modelUsage"))
    if start > 0:
        return None  # They may be in the part that was not searched.
    return {}


def _charge(model: Json) -> Charge:
    fresh = int(number(model.get("inputTokens")) or 0)
    output = int(number(model.get("outputTokens")) or 0)
    read = int(number(model.get("cacheReadInputTokens")) or 0)
    written = int(number(model.get("cacheCreationInputTokens")) or 0)
    usage = Usage(
        input_tokens=fresh + read + written,
        output_tokens=output,
        cache_read_input_tokens=read,
        cache_write_input_tokens=written,
        reasoning_tokens=count(model.get("thinkingTokens")),
        one_hour_write_tokens=count(model.get("cacheCreationEphemeral1hInputTokens")),
        web_searches=count(model.get("webSearchRequests")),
    )
    cost = max(0.0, float(number(model.get("costUSD")) or 0))
    # The CLI makes up a cost for a model that it does not know, and says so.
    return Charge(usage=usage, cost_usd=cost, is_estimate=model.get("costBasis") == "unknown")
