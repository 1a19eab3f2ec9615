"""What a turn's bill is, and how it splits.

The bill is what each model was paid. Some of it shows on the spans of model calls and compactions, and all the rest is
the turn's other cost: side calls, calls with no final count, and what a span that went out early was wrong by. So a
turn's parts always add up to the turn.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import replace

from ..charges import Charges, beyond, by_model, total
from ..events import Charge, Failure, TurnEnded, Usage
from .models import is_listed, key_of

_DIGITS = 12  # A smaller difference is the rounding of floats, and no cost.


def guessed_among(models: Collection[str]) -> set[str]:
    """The models whose cost may be made up, when Claude Code says only that one of these is unknown to it."""
    unlisted = {model for model in models if not is_listed(model)}
    return unlisted or set(models)  # A CLI that is older than our list may not know one that is on it.


def unexplained(stated: Charges, parts: Iterable[tuple[str, Charge]]) -> dict[str, Charge] | None:
    """What the agent has `stated` beyond these parts, under its names for the models. None if the parts have more."""
    names = {key_of(name): name for name in stated}

    def under_its_name(charges: Iterable[tuple[str, Charge]]) -> Charges:
        return by_model((names.get(key_of(model), model), charge) for model, charge in charges)

    return beyond(under_its_name(stated.items()), under_its_name(parts))


def summary_in(rest: Charges, model: str) -> dict[str, Charge]:
    """The charge for a bill's only compaction, if nothing recorded it: the `rest` of the conversation's model."""
    return {name: charge for name, charge in rest.items() if key_of(name) == key_of(model)}


def other_cost(billed: Charges, shown: Iterable[float | None]) -> float | None:
    """What is left of a bill by the costs that its model calls and compactions have `shown`."""
    cost = _cost_of(billed)
    if not billed or cost is None:
        return None
    left = round(cost - sum(part or 0 for part in shown), _DIGITS)
    if left == 0:
        return None  # A span leaves out a part that is nothing.
    return left


def turn_ended(
    *,
    id: str,
    at: int,
    charges: Charges | None,
    other_cost_usd: float | None = None,
    answer: object = None,
    failure: Failure | None = None,
    own_usage: Usage | None = None,
    gives_lower_bounds: bool = True,
) -> TurnEnded:
    """The event that ends a turn. `charges` is None if the bill is not known, and empty if nothing was billed.

    `own_usage` stands in for the bill's counts where the agent gave none. Without `gives_lower_bounds`, an output count
    that never became final is left out.
    """
    usage = None
    cost = None
    if charges is not None:
        whole = total(charges.values())
        usage = whole.usage
        cost = _cost_of(charges)
        if whole.is_lower_bound and not gives_lower_bounds:
            usage = replace(usage, output_tokens=None)
    return TurnEnded(
        id=id,
        at=at,
        answer=answer,
        usage=own_usage or usage,
        cost_usd=cost,
        failure=failure,
        charges=charges,
        other_cost_usd=other_cost_usd,
    )


def _cost_of(charges: Charges) -> float | None:
    """The sum of the costs. It is None if any model has no price, since the rest would pass for the whole."""
    if any(charge.cost_usd is None for charge in charges.values()):
        return None
    return total(charges.values()).cost_usd
