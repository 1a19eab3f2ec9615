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
    return value if isinstance(value, dict) else {}


def mappings(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def string(value: object) -> str | None:
    return value if isinstance(value, str) and value else None


def number(value: object) -> float | None:
    return value if isinstance(value, (int, float)) and not isinstance(value, bool) else None


def count(value: object) -> int | None:
    return value if type(value) is int and abs(value) < 2**53 else None


def nanoseconds(milliseconds: object) -> int | None:
    value = number(milliseconds)
    return int(value * 1000) * 1000 if value is not None and 0 <= value < 9e12 else None
