"""What a bill remembers of its turn's attributes, so that it can be grouped by them after the spans are pruned."""

from __future__ import annotations

import json
import math
import sqlite3
from collections.abc import Mapping
from typing import Any

from .. import _names as names
from .tombstones import digest

LONGEST_VALUE = 256  # In characters. A bill is never pruned, so it must stay small.
_LONGEST_LIST = 32
_AMOUNTS = (names.COST, names.OTHER_COST, names.TURN_CHARGES, names.LANGFUSE_USAGE)
_OF_THE_RELEASE = ("service.name", "service.version", "deployment.environment.name", "deployment.environment")
_OF_THE_ENDING = (names.ERROR_TYPE, names.COST_ESTIMATED, names.LOWER_BOUND)


def is_kept(name: str) -> bool:
    """Content is not, and neither are the amounts that the bill itself holds."""
    return not (name in names.CONTENT or name in _AMOUNTS or name.endswith("put_tokens"))


def shortened(text: str) -> str:
    """A text as the bill has it. Half a surrogate pair is replaced, since SQLite could not give it back."""
    if len(text) > LONGEST_VALUE:
        text = text[: LONGEST_VALUE - 1] + "…"
    return text.encode(errors="replace").decode()


def enter(db: sqlite3.Connection, ids: tuple[str, str], end: int, attributes: Mapping[str, Any]) -> int:
    """Returns the number by which the turn's bills refer to it."""
    kept = {shortened(name): _kept_form(value) for name, value in attributes.items() if is_kept(name)}
    row = [
        *ids,
        end,
        conversation_key(attributes),
        attributes.get(names.SKILL_NAME),
        json.dumps(kept, ensure_ascii=False, separators=(",", ":")),
    ]
    statement = """
        INSERT OR REPLACE INTO billed_turns (trace_id, span_id, ended, conversation, skill, attributes)
        VALUES (?, ?, ?, ?, ?, ?)
    """
    return db.execute(statement, row).lastrowid or 0


def conversation_key(attributes: Mapping[str, Any]) -> str | None:
    """Stands for the conversation also after its id is forgotten."""
    conversation = attributes.get(names.CONVERSATION_ID)
    if conversation is None:
        return None
    return digest(str(conversation))


def known_before_the_end(db: sqlite3.Connection, ids: tuple[str, str]) -> dict[str, Any]:
    """The attributes of a turn that was cut off which still hold once an import has completed it."""
    return {name: value for name, value in _of_turn(db, ids).items() if name not in _OF_THE_ENDING}


def clear(db: sqlite3.Connection, ids: tuple[str, str]) -> None:
    """Any of an application's own attributes may name a person, so only those that name its release stay.

    Digests of the names tell those that are gone from misspelt ones.
    """
    attributes = _of_turn(db, ids)
    db.executemany("INSERT OR IGNORE INTO forgotten_names VALUES (?)", [[digest(name)] for name in attributes])
    left = {name: value for name, value in attributes.items() if name in _OF_THE_RELEASE}
    statement = "UPDATE billed_turns SET attributes = ? WHERE trace_id = ? AND span_id = ?"
    db.execute(statement, [json.dumps(left, ensure_ascii=False), *ids])


def is_known(db: sqlite3.Connection, name: str) -> bool:
    """Whether any turn has this attribute, or had it until it was forgotten."""
    query = """
        SELECT 1 FROM forgotten_names WHERE name = ?
        UNION ALL SELECT 1 FROM billed_turns, json_each(attributes) WHERE key = ? LIMIT 1
    """
    return db.execute(query, [digest(name), name]).fetchone() is not None


def all_names(db: sqlite3.Connection) -> list[str]:
    return [name for (name,) in db.execute("SELECT DISTINCT key FROM billed_turns, json_each(attributes) ORDER BY 1")]


def _of_turn(db: sqlite3.Connection, ids: tuple[str, str]) -> dict[str, Any]:
    row = db.execute("SELECT attributes FROM billed_turns WHERE trace_id = ? AND span_id = ?", ids).fetchone()
    if row is None:
        return {}
    return dict(json.loads(row[0]))


def _kept_form(value: object) -> object:
    if isinstance(value, (list, tuple)):
        return [_kept_form(item) for item in value[:_LONGEST_LIST]]
    if value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return shortened(str(value))
