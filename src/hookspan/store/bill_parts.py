"""What happened inside turns, as far as the bill must know: subagents' model calls, and the skills that were loaded.

A part belongs to the first turn of its conversation that ends after it, which is how the agent bills a subagent in the
background. Parts and turns reach the store in any order, so they are matched only when the bill is read. A part adds
nothing to the bill. It only says how a turn's bill divides, so no total depends on the parts.
"""

from __future__ import annotations

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from .. import _names as names
from .bill_attributes import conversation_key

# A first prompt that forks a subagent runs before the CLI names the session. Its parts are known by their trace.
_BILLING_TURN = """coalesce(
    (SELECT id FROM billed_turns WHERE conversation = part.conversation AND ended >= part.at ORDER BY ended LIMIT 1),
    (SELECT id FROM billed_turns WHERE trace_id = part.trace_id AND ended >= part.at
        AND (conversation IS NULL OR part.conversation IS NULL) ORDER BY ended LIMIT 1)
)"""
_SPENT_BY_SUBAGENTS = f"""
    SELECT {_BILLING_TURN}, subagent, model, cost IS NULL,
        total(input), total(output), total(cache_read), total(cache_write), total(cost)
    FROM bill_parts AS part WHERE subagent IS NOT NULL GROUP BY 1, 2, 3, 4
"""
_SKILLS = f"""
    SELECT id, skill FROM billed_turns WHERE skill IS NOT NULL
    UNION SELECT {_BILLING_TURN}, skill FROM bill_parts AS part WHERE skill IS NOT NULL ORDER BY 2
"""


class Part(NamedTuple):
    """A model call or a compaction, with the name of the `subagent` that made it; or the loading of a `skill`.

    `parent_id` is the span id of its agent's run. `conversation` is a `conversation_key`. `imported_with` is the span
    id of the imported turn that it came with, and goes with.
    """

    trace_id: str
    span_id: str
    parent_id: str
    conversation: str | None
    at: int
    imported_with: str | None = None
    skill: str | None = None
    subagent: str | None = None
    model: str | None = None
    input: int | None = None
    output: int | None = None
    cache_read: int | None = None
    cache_write: int | None = None
    cost: float | None = None


class Share(NamedTuple):
    """Of a row of `bills`. `amounts` are the four counts and the cost. The main agent's share has no `subagent`."""

    bill: int
    subagent: str | None
    amounts: list[Any]


def part_of(ids: tuple[str, str], parent_id: str | None, end: int, attributes: Mapping[str, Any]) -> Part | None:
    """The part that a span with these attributes is, if it is one."""
    get = attributes.get
    if parent_id is None or names.TURN_ORIGIN in attributes:
        return None
    is_call = names.CHAT_TIMING in attributes or names.COMPACT_TRIGGER in attributes or names.COMPACT_COST in attributes
    has_spent = is_call and names.INPUT_TOKENS in attributes
    if not (has_spent or names.SKILL_NAME in attributes):
        return None
    part = Part(*ids, parent_id=parent_id, conversation=conversation_key(attributes), at=end)
    if not has_spent:
        return part._replace(skill=get(names.SKILL_NAME))
    return part._replace(
        subagent=get(names.AGENT_NAME),
        model=get(names.REQUEST_MODEL),
        input=get(names.INPUT_TOKENS),
        output=get(names.OUTPUT_TOKENS),
        cache_read=get(names.CACHE_READ_TOKENS),
        cache_write=get(names.CACHE_WRITE_TOKENS),
        cost=get(names.CHAT_COST, get(names.COMPACT_COST)),
    )


def enter(db: sqlite3.Connection, parts: Iterable[Part]) -> None:
    """Leaves out a turn's own model calls. Those that come before their turn stay until `drop_own_calls`."""
    statement = f"""
        INSERT OR REPLACE INTO bill_parts ({", ".join(Part._fields)})
        SELECT {", ".join(f":{name}" for name in Part._fields)} WHERE :skill IS NOT NULL
        OR NOT EXISTS (SELECT 1 FROM billed_turns WHERE trace_id = :trace_id AND span_id = :parent_id)
    """
    db.executemany(statement, [part._asdict() for part in parts])


def drop_own_calls(db: sqlite3.Connection, turn_ids: tuple[str, str]) -> None:
    """The main agent's share is what its subagents leave, so its calls need not be kept."""
    db.execute("DELETE FROM bill_parts WHERE trace_id = ? AND parent_id = ? AND skill IS NULL", turn_ids)


def skills_by_turn(db: sqlite3.Connection) -> dict[int, list[str]]:
    skills = defaultdict(list)
    for turn, skill in db.execute(_SKILLS):
        skills[turn].append(skill)
    return skills


def shares(db: sqlite3.Connection) -> Iterator[Share]:
    """Divides each row of `bills` that subagents have a part in. Its shares add up to it exactly."""
    claims = defaultdict(list)
    for turn, subagent, model, is_unpriced, *amounts in db.execute(_SPENT_BY_SUBAGENTS).fetchall():
        query = "SELECT rowid, model, input, output, cache_read, cache_write, cost FROM bills WHERE turn = ?"
        bill = _bill_for(model, db.execute(query, [turn]).fetchall())
        if bill is None:
            continue
        if is_unpriced:
            amounts[-1] = _cost_by_tokens(amounts, billed=bill[2:])
        claims[bill].append((subagent, amounts))
    for (row, _, *billed), claimed in claims.items():
        yield from _divide(row, billed, claimed)


def _bill_for(model: str | None, bills: list[Any]) -> Any:
    """A bill and a call may spell a model differently. A bill in format 1 has one row for all its models."""
    from ..turns.models import key_of

    same = [bill for bill in bills if bill[1] == model]
    alike = [bill for bill in bills if key_of(bill[1] or "") == key_of(model or "")]
    by_size = sorted(bills, key=lambda bill: bill[2] or 0, reverse=True)
    return next(iter(same + alike + by_size), None)


def _cost_by_tokens(amounts: Sequence[float], billed: Sequence[Any]) -> float:
    """For calls whose span had no price, though the agent then stated one for their model."""
    billed_input, billed_output, _, _, billed_cost = (amount or 0 for amount in billed)
    return float(billed_cost * (amounts[0] + amounts[1]) / max(1, billed_input + billed_output))


def _divide(row: int, billed: list[Any], claimed: list[tuple[str, list[float]]]) -> Iterator[Share]:
    """Subagents get what their calls show, scaled down if the bill has less, as after a discount."""
    scales = []
    for column, available in enumerate(billed):
        wanted = sum(amounts[column] for _, amounts in claimed)
        scales.append(min(1, (available or 0) / (wanted or 1)))

    left = [amount or 0 for amount in billed]
    divided: list[tuple[str | None, list[Any]]] = []
    for subagent, amounts in claimed:
        *counts, cost = (amount * scale for amount, scale in zip(amounts, scales, strict=True))
        taken = [*map(int, counts), cost]
        left = [had - gone for had, gone in zip(left, taken, strict=True)]
        divided.append((subagent, taken))
    left[-1] = max(0, round(left[-1], 12))  # A smaller difference is the rounding of floats.
    if any(left):
        divided.append((None, left))

    for name, share in divided:
        if billed[-1] is None:  # A model with no price has none in any share.
            share[-1] = None
        yield Share(row, name, share)
