"""Reads the bill, grouped and filtered by anything that it knows of a turn."""

from __future__ import annotations

import functools
import json
import sqlite3
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from typing import Any, NamedTuple

from .. import _names as names
from . import bill_attributes, bill_parts
from .bills import COUNTS
from .database import Database

_COLUMNS = {
    "day": "date(start / 1000000000, 'unixepoch', 'localtime')",
    **{name: name for name in ("model", "project", "session", "agent", "user", "subagent")},
}
GROUPS = (*_COLUMNS, "skill")
DIVIDE_TURNS = ("model", "subagent")  # A turn may be in several of these groups.
# As JSON. SQLite would give a boolean as a number.
_ATTRIBUTE = """(
    SELECT CASE WHEN type IN ('true', 'false') THEN type WHEN type = 'array' THEN value ELSE json_quote(value) END
    FROM billed_turns, json_each(attributes) WHERE billed_turns.id = turn AND key = :{} AND type != 'null'
)"""
_ABOUT_THE_TURN = "turn, trace_id, span_id, start, model, project, session, agent, user, is_estimate, is_lower_bound"
_DIVIDED_BILLS = f"""(
    SELECT {_ABOUT_THE_TURN}, NULL AS subagent, input, output, cache_read, cache_write, cost
    FROM bills WHERE rowid NOT IN (SELECT bill FROM shares)
    UNION ALL SELECT {_ABOUT_THE_TURN}, subagent,
        shares.input, shares.output, shares.cache_read, shares.cache_write, shares.cost
    FROM shares JOIN bills ON bills.rowid = bill
)"""
_MOST_SUGGESTIONS = 3


@dataclass(frozen=True)
class Condition:
    """One `--where` filter.

    `name` is one of `GROUPS` or an attribute's. It must have one of the `values`, as a person types them.
    """

    name: str
    values: tuple[str, ...]

    def holds_for(self, value: object) -> bool:
        return any(_is_meant(value, typed) for typed in self.values)


@dataclass(frozen=True)
class Selection:
    """Which part of the bill is wanted. A turn counts at the time when it began."""

    since: int = 0
    until: int = 2**63 - 1
    conditions: Sequence[Condition] = ()


class DailyCost(NamedTuple):
    """What one group cost on one day. `cost` is None if nothing in it has a price."""

    day: str
    group: object
    cost: float | None


def usage_by(database: Database, group: str, selection: Selection) -> list[dict[str, Any]]:
    """Days are in order, and other groups by cost. Raises ValueError for a name that no turn has."""
    with database.reading() as db:
        _check_names(db, "--by", [group])
        _check_names(db, "--where", [condition.name for condition in selection.conditions])
        if db is None:
            return []
        query = _Query(db, selection)
        rows = query.totals(group)
    return [_row(group, *row) for row in rows]


def daily_costs(database: Database, group: str, selection: Selection) -> list[DailyCost]:
    """What each group cost on each day."""
    with database.reading() as db:
        if db is None:
            return []
        rows = _Query(db, selection).daily_costs(group)
    return [DailyCost(day, _value(group, stored), cost) for day, stored, cost in rows]


def turns_in(database: Database, selection: Selection) -> set[tuple[str, str]]:
    """The trace and span id of each turn that has a part in the selection."""
    with database.reading() as db:
        _check_names(db, "--where", [condition.name for condition in selection.conditions])
        if db is None:
            return set()
        return set(_Query(db, selection).select("trace_id, span_id"))


def has_estimates(database: Database, since: int, trace_ids: Collection[str] | None) -> bool:
    """Whether the cost of any turn that ended from `since` on is an estimate, in all traces or some."""
    query = 'SELECT 1 FROM bills WHERE is_estimate AND cost IS NOT NULL AND "end" >= ?'
    parameters: list[object] = [since]
    if trace_ids is not None:
        query += " AND trace_id IN (SELECT value FROM json_each(?))"
        parameters.append(json.dumps(list(trace_ids)))
    with database.reading() as db:
        return db is not None and db.execute(query, parameters).fetchone() is not None


def ratios(row: dict[str, Any]) -> dict[str, float | None]:
    """What makes two rows of different sizes comparable."""
    cost_per_turn = None
    if row["cost_usd"] is not None and row["turns"]:
        cost_per_turn = row["cost_usd"] / row["turns"]
    hit_rate = None
    if row["input_tokens"]:
        hit_rate = row["cache_read_tokens"] / row["input_tokens"]
    return {"cost_per_turn_usd": cost_per_turn, "cache_hit_rate": hit_rate}


def text_of(value: object) -> str:
    """A group's name as it is shown, which is also a way to write it in a condition."""
    if isinstance(value, list):
        return ", ".join(map(text_of, value))
    if isinstance(value, str):
        return value
    return json.dumps(value)


class _Query:
    """Builds SQL over the selected rows of the bill. Names and values reach SQLite only as parameters."""

    def __init__(self, db: sqlite3.Connection, selection: Selection) -> None:
        self._db = db
        self._table = "bills"
        self._parameters: dict[str, object] = {"since": selection.since, "until": selection.until}
        self._filters = ["start >= :since", "start < :until"]
        for condition in selection.conditions:
            self._require(condition)

    def totals(self, group: str) -> list[Any]:
        if group == "model":
            self._filters.append("(input OR output OR cost)")
        columns = f"""
            {self._expression(group)}, count(DISTINCT turn),
            total(input), total(output), total(cache_read), total(cache_write), sum(cost),
            max(is_estimate AND cost IS NOT NULL), max(is_lower_bound),
            json_group_array(DISTINCT coalesce(model, 'unknown')) FILTER (WHERE cost IS NULL AND (input OR output))
        """
        order = "sum(cost) DESC, total(input) DESC"
        if group == "day":
            order = "1"
        return self.select(columns, f"GROUP BY 1 ORDER BY {order}")

    def daily_costs(self, group: str) -> list[Any]:
        return self.select(f"{_COLUMNS['day']}, {self._expression(group)}, sum(cost)", "GROUP BY 1, 2")

    def select(self, columns: str, ending: str = "") -> list[Any]:
        query = f"SELECT {columns} FROM {self._table} WHERE {' AND '.join(self._filters)} {ending}"
        return self._db.execute(query, self._parameters).fetchall()

    def _require(self, condition: Condition) -> None:
        @functools.cache
        def holds(stored: str | None) -> bool:
            return condition.holds_for(_value(condition.name, stored))

        function = f"holds_{len(self._filters)}"
        self._db.create_function(function, 1, holds)
        self._filters.append(f"{function}({self._expression(condition.name)})")

    def _expression(self, name: str) -> str:
        """SQL for what a row has under this name, in the form that `_value` reads."""
        if name == "subagent":
            self._divide_among_subagents()
        if name in _COLUMNS:
            return _COLUMNS[name]
        if name == "skill":
            skills = {turn: json.dumps(loaded) for turn, loaded in bill_parts.skills_by_turn(self._db).items()}
            self._db.create_function("skills_of", 1, skills.get)
            return "skills_of(turn)"
        parameter = f"name_{len(self._parameters)}"
        self._parameters[parameter] = name
        return _ATTRIBUTE.format(parameter)

    def _divide_among_subagents(self) -> None:
        if self._table == _DIVIDED_BILLS:
            return
        self._db.execute("PRAGMA temp_store = MEMORY")
        self._db.execute("BEGIN")  # A writer must not replace a bill between its division and the sums.
        self._db.execute("CREATE TEMP TABLE shares (bill, subagent, input, output, cache_read, cache_write, cost)")
        rows = [[share.bill, share.subagent, *share.amounts] for share in bill_parts.shares(self._db)]
        self._db.executemany("INSERT INTO shares VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
        self._table = _DIVIDED_BILLS


def _value(name: str, stored: str | None) -> object:
    if stored is None or name in _COLUMNS:
        return stored
    return json.loads(stored)


def _row(group: str, stored: str | None, turns: int, *sums: Any) -> dict[str, Any]:
    *counts, cost, is_estimate, is_lower_bound, unpriced = sums
    unpriced_models = json.loads(unpriced)
    if cost is None and not unpriced_models:
        cost = 0.0
    name = _value(group, stored)
    if group == "skill" and name:
        name = text_of(name)
    row = {
        "group": name,
        group: name,
        **dict(zip(COUNTS, map(int, counts), strict=True)),
        "cost_usd": cost,
        "estimated": bool(is_estimate),
        "lower_bound": bool(is_lower_bound),
        "unpriced_models": unpriced_models,
        "turns": turns,
    }
    return row | ratios(row)


def _is_meant(value: object, typed: str) -> bool:
    """Whether someone who typed this means the value. Nothing typed means a value that is missing or empty."""
    if value is None:
        return typed == ""
    if isinstance(value, bool):
        return typed.lower() == text_of(value)
    if isinstance(value, (int, float)):
        try:
            return Decimal(typed) == Decimal(str(value))
        except InvalidOperation:
            return False
    if isinstance(value, (list, tuple)):
        return any(_is_meant(item, typed) for item in value) or _is_whole_list(list(value), typed)
    return value in (typed, bill_attributes.shortened(typed))


def _is_whole_list(items: list[object], typed: str) -> bool:
    if typed in (text_of(items), ",".join(map(text_of, items))):
        return True
    try:
        return bool(json.loads(typed) == items)
    except (ValueError, RecursionError):
        return False


def _check_names(db: sqlite3.Connection | None, flag: str, wanted: list[str]) -> None:
    for name in wanted:
        if name in GROUPS:
            continue
        if name in names.CONTENT:
            raise ValueError(f"{name} is content, which the bill does not keep. `traces --grep` searches content.")
        if not bill_attributes.is_kept(name):
            raise ValueError(f"{name} is an amount, which the bill adds up. It cannot group or choose turns.")
        if db is None:
            raise ValueError(_advice_on(name, flag, attributes=[]))
        if not bill_attributes.is_known(db, name):
            raise ValueError(_advice_on(name, flag, bill_attributes.all_names(db)))


def _advice_on(unknown: str, flag: str, attributes: list[str]) -> str:
    import difflib

    real = {name.lower(): name for name in (*attributes, *GROUPS)}
    close = [name for name in real if unknown.lower() in name.split(".")]  # Such as `version` for `service.version`.
    close = close or difflib.get_close_matches(unknown.lower(), real, cutoff=0.7)
    problem = f"No turn in the store has the attribute {unknown!r}."
    if close:
        return f"{problem} Did you mean {' or '.join(real[name] for name in close[:_MOST_SUGGESTIONS])}?"
    return f"{problem} {flag} takes one of {', '.join([*GROUPS, *attributes])}."
