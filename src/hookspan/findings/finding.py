"""What every rule gives."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One thing that is worth fixing. `trace_id` and `span_id` name the best example of it.

    `summary` says what happened. It may quote an agent, so whoever shows it must keep it text. `cost_usd` and `seconds`
    are what was spent, and are None where that was not measured. Only a cache miss has a `reason`.
    """

    kind: str
    count: int
    cost_usd: float | None = None
    seconds: float | None = None
    reason: str | None = None
    trace_id: str
    span_id: str
    summary: str
    advice: str
