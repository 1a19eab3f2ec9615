"""Guesses what the author of a hook's answer meant it to do.

This is the loose reading of an answer. It takes keys in any spelling and at any depth, and words that the CLI does not
know. `answers.py` holds the result against what the CLI really does.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

from ..._json import Json, mapping
from .slips import plain

Intent = Literal["refuse", "stop", "ask", "rewrite"]

# Keys are spelt as `plain` gives them. A refusal is known by how it begins, so "block" also stands for "blocked".
_REFUSALS = ("deny", "denied", "block", "reject", "refuse", "forbid", "disallow", "prevent", "abort", "cancel", "stop")
_DECISION_KEYS = (
    "permissiondecision",
    "decision",
    "behavior",
    "behaviour",
    "permission",
    "action",
    "verdict",
    "result",
)
_CONSENT_KEYS = ("allow", "allowed", "approve", "approved", "permit", "permitted", "proceed", "ok")
_REWRITE_KEYS = ("updatedinput", "modifiedinput", "updatedtoolinput", "updatedtooloutput", "updatedmcptooloutput")
_DATA_KEYS = (*_REWRITE_KEYS, "content", "updatedpermissions")  # What these hold is data, and shows no intent.
_DEEPEST = 3


def intent_of(answer: Json) -> Intent | None:
    """What the answer is meant to do. None if it only allows or observes, which needs no check."""
    fields = {}
    for name, value in _fields(answer):
        if intent := _intent_of_field(name, value):
            return intent
        fields[name] = value
    has_decision = any(name in fields for name in _DECISION_KEYS)
    if "permissiondecisionreason" in fields and not has_decision:
        return "refuse"
    if any(fields.get(name) is not None for name in _REWRITE_KEYS):
        return "rewrite"
    return None


def has_context(answer: Json) -> bool:
    """Whether the answer has something to tell the model, even in a place where the CLI does not look."""
    return any(name == "additionalcontext" and value for name, value in _fields(answer))


def _intent_of_field(name: str, value: object) -> Intent | None:
    word = ""
    if isinstance(value, str):
        word = value.strip().lower()
    is_no = word in ("false", "no") or (isinstance(value, int) and not value)  # False is an int too.

    if name in _DECISION_KEYS:
        if is_no or word.startswith(_REFUSALS):
            return "refuse"
        if word in ("ask", "defer", "confirm"):
            return "ask"
    if is_no and name == "continue":
        return "stop"
    if is_no and name in _CONSENT_KEYS:
        return "refuse"
    if value is True and name.startswith(_REFUSALS):
        return "refuse"
    return None


def _fields(value: object, depth: int = 0) -> Iterator[tuple[str, object]]:
    """Every field of an object, or of the objects in a list, and those nested in them. Each has its plain name."""
    members = [value]
    if isinstance(value, list):
        members = value
    for member in members:
        for key, inner in mapping(member).items():
            name = plain(key)
            yield name, inner
            if depth < _DEEPEST and name not in _DATA_KEYS:
                yield from _fields(inner, depth + 1)
