"""Three hot jobs, done by compiled libraries. `docs/reference/performance.md` has the gain.

A command hook would spend more on importing them than it saved, so it does without, and gets the same results.
"""

from __future__ import annotations

import functools
import json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any

_dumps = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


class Libraries:
    """The switch for the compiled libraries. It must be set before their first use."""

    are_wanted = True


def dumps(value: object) -> str:
    """Compact JSON, for plain data."""
    orjson = _library("orjson")
    if orjson is None:
        return _dumps(value)
    try:
        text: str = orjson.dumps(value).decode()
        return text
    except TypeError:  # It refuses integers of more than 64 bits, and half a surrogate pair.
        return _dumps(value)


def loads(data: bytes | str) -> Any:
    """The value of a JSON text. Raises ValueError if it is not JSON."""
    orjson = _library("orjson")
    if orjson is None:
        return json.loads(data)
    try:
        return orjson.loads(data)
    except ValueError:  # JavaScript writes half a surrogate pair where it cuts a text, and only `json` takes that.
        return json.loads(data)


def finder_of(literals: tuple[str, ...]) -> Callable[[str], set[str]]:
    """A function that tells which of `literals` are in a text."""
    library = _library("ahocorasick_rs")
    if library is None:
        return lambda text: {literal for literal in literals if literal in text}
    automaton = library.AhoCorasick(literals)
    return lambda text: set(automaton.find_matches_as_strings(text, overlapping=True))


@functools.cache
def _library(name: str) -> ModuleType | None:
    if not Libraries.are_wanted:
        return None
    try:
        return __import__(name)
    except ImportError:  # pyproject.toml asks for one only where it has wheels.
        return None
