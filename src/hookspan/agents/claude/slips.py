"""Keys in a hook's answer that are one slip from a real one. The CLI drops them without a word."""

from __future__ import annotations

import difflib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..._json import Json, mapping

_TOP = (
    *("continue", "stopReason", "suppressOutput", "systemMessage", "decision", "reason", "hookSpecificOutput"),
    *("async", "asyncTimeout"),
)
_SPECIFIC = (
    *("hookEventName", "permissionDecision", "permissionDecisionReason", "decision", "additionalContext"),
    *("updatedInput", "updatedToolOutput", "updatedMCPToolOutput"),
)
_PERMISSION = ("behavior", "message", "interrupt", "updatedInput", "updatedPermissions")
_ONLY_WORDS = ("stopReason", "systemMessage", "reason", "permissionDecisionReason", "message", "suppressOutput")
_LIKENESS = 0.83  # That of a six-letter word with two letters swapped.


class Slip(NamedTuple):
    """A key as it was `written`, the real key that was likely `meant`, and the value that is lost with it."""

    written: str
    meant: str
    value: object

    @property
    def matters(self) -> bool:
        """Whether the key would have changed what the agent does, and not only what it says."""
        if self.meant == "continue":
            return self.value is False
        return self.meant not in (*_ONLY_WORDS, "async", "asyncTimeout") and bool(self.value)

    def __str__(self) -> str:
        return f"the CLI does not read the key {self.written}, which should be {self.meant}"


def slips_in(answer: Json) -> list[Slip]:
    """The misspelt keys at each of the three levels of an answer."""
    specific = mapping(answer.get("hookSpecificOutput"))
    permission = mapping(specific.get("decision"))
    return [*_slips(answer, _TOP), *_slips(specific, _SPECIFIC), *_slips(permission, _PERMISSION)]


def plain(key: str) -> str:
    """A key in lower case and without separators, so that its spellings compare as equal."""
    return key.lower().replace("_", "").replace("-", "")


def _slips(fields: Json, real_keys: Sequence[str]) -> Iterator[Slip]:
    """A key counts as a slip only if the real one that it is like is absent."""
    for key, value in fields.items():
        if key in real_keys:
            continue
        by_plain_name = {plain(real): real for real in real_keys}
        for nearest in difflib.get_close_matches(plain(key), by_plain_name, n=1, cutoff=_LIKENESS):
            if by_plain_name[nearest] not in fields:
                yield Slip(written=key, meant=by_plain_name[nearest], value=value)
