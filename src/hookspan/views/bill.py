"""The bill in words and figures, as the terminal's table and the page both show it."""

from __future__ import annotations

from typing import Any

from ..store.bills import COUNTS
from ..store.usage import GROUPS, ratios, text_of

Row = dict[str, Any]  # As in `hookspan usage --json`.
FIGURES = ("Input", "Output", "Cache read", "Cache write", "Cache hits", "Turns", "Per turn", "Cost")


def total_of(rows: list[Row], turns: int) -> Row:
    costs = [row["cost_usd"] for row in rows if row["cost_usd"] is not None]
    cost = None
    if costs:
        cost = sum(costs)
    total: Row = {
        "group": "Total",
        **{name: sum(row[name] for row in rows) for name in COUNTS},
        "cost_usd": cost,
        "estimated": any(row["estimated"] for row in rows),
        "lower_bound": any(row["lower_bound"] for row in rows),
        "unpriced_models": sorted({model for row in rows for model in row["unpriced_models"]}),
        "turns": turns,
    }
    return total | ratios(total)


def heading_of(by: str) -> str:
    if by in GROUPS:
        return by.capitalize()
    return by  # An attribute's name is shown as it must be typed.


def name_of(group: object, by: str) -> str:
    if group is not None:
        return text_of(group) or "(empty)"
    if by == "subagent":
        return "(main agent)"
    return "(none)"


def figures_of(row: Row) -> dict[str, str]:
    """Under the headings in `FIGURES`."""
    hits = ""
    if row["cache_hit_rate"] is not None:
        hits = f"{row['cache_hit_rate']:.0%}"
    per_turn = ""
    if row["cost_per_turn_usd"] is not None:
        per_turn = dollars(row["cost_per_turn_usd"])
    counts = [f"{row[name]:,}" for name in COUNTS]
    return dict(zip(FIGURES, [*counts, hits, f"{row['turns']:,}", per_turn, _cost_of(row)], strict=True))


def sizes_of(rows: list[Row]) -> list[float]:
    """Each row against the largest, from 0 to 1: by cost, or by input where nothing has a price."""
    amounts = [row["cost_usd"] or 0 for row in rows]
    if not any(amounts):
        amounts = [row["input_tokens"] for row in rows]
    most = max(amounts, default=0) or 1
    return [amount / most for amount in amounts]


def notes_on(total: Row, rows: list[Row]) -> list[str]:
    notes = ["Input includes the cache."]
    if sum(row["turns"] for row in rows) > total["turns"]:
        notes.append("A turn counts in each row that it has a part in, and once in the total.")
    if total["estimated"]:
        notes.append("~ is an estimate from list prices, where the agent stated no cost.")
    if total["lower_bound"]:
        notes.append("Output is a lower bound: some counts in the logs never became final.")
    if total["unpriced_models"]:
        notes.append(f"+ leaves out what has no known price: {', '.join(total['unpriced_models'])}.")
    return notes


def dollars(amount: float) -> str:
    if 0 < amount < 0.1:
        return f"${amount:.4f}"
    return f"${amount:,.2f}"


def _cost_of(row: Row) -> str:
    if row["cost_usd"] is None:
        return "no price"
    cost = dollars(row["cost_usd"])
    if row["estimated"]:
        cost = f"~{cost}"
    if row["unpriced_models"]:
        cost = f"{cost}+"
    return cost
