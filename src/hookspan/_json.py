"""Untyped JSON as typed values. What has another type than expected counts as missing."""

from __future__ import annotations

from collections.abc import Mapping

from ._compiled import loads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Json = Mapping[str, Any]
else:
    Json = Mapping

MILLISECOND = 1_000_000
SECOND = 1_000_000_000


def parse(line: bytes | str) -> Json:
    """The object on this line, or an empty one."""
    try:
        return mapping(loads(line))
    except (ValueError, RecursionError):
        return {}


def mapping(value: object) -> Json:
    """`value` if it is an object, or else an empty one."""
    if isinstance(value, dict):
        return value
    return {}


def mappings(value: object) -> list[Json]:
    """The objects in `value`, if it is a list."""
    if isinstance(value, list):
        return [item for item in value if isinstance(item, dict)]
    return []


def string(value: object) -> str | None:
    """`value` if it is a string that is not empty."""
    if isinstance(value, str) and value:
        return value
    return None


def number(value: object) -> float | None:
    """`value` if it is a number. Python takes True and False for numbers, and JSON does not."""
    if isinstance(value, (int, float)) and not isinstance(value, bool):
        return value
    return None


def count(value: object) -> int | None:
    """`value` if it is a whole number that a float holds exactly, as any that JavaScript has counted is."""
    if type(value) is int and abs(value) < 2**53:
        return value
    return None


def nanoseconds(milliseconds: object) -> int | None:
    """A time or a duration in nanoseconds, to the microsecond. None if it is negative, or too large for 64 bits."""
    value = number(milliseconds)
    if value is not None and 0 <= value < 9e12:
        return int(value * 1000) * 1000
    return None
