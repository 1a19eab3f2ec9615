"""Runs the user's own masking function over content."""

from __future__ import annotations

from .._faults import warn_once

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_REMEMBERED = 64  # Such a function is often slow, and several spans carry the same text.


class Mask:
    """Wraps a policy's `mask`, so that it reaches into nested data and its failure lets no text out."""

    def __init__(self, function: Callable[[str], str]) -> None:
        self._function = function
        self._seen: dict[str, str | None] = {}

    def __call__(self, value: Any) -> Any:
        """Plain data with each string and number masked, or None in its place if that failed. Keys stay as they are."""
        if isinstance(value, dict):
            return {name: self(member) for name, member in value.items()}
        if isinstance(value, (list, tuple)):
            return [self(member) for member in value]
        if isinstance(value, (int, float)) and not isinstance(value, bool):
            masked = self(str(value))
            if masked == str(value):
                return value  # One that the mask leaves alone stays a number.
            return masked
        if not isinstance(value, str) or not value:
            return value
        if value not in self._seen:
            if len(self._seen) >= _REMEMBERED:
                self._seen.clear()
            self._seen[value] = self._apply(value)
        return self._seen.get(value)

    def _apply(self, text: str) -> str | None:
        try:
            masked = self._function(text)
        except Exception as error:  # Its message may quote the text, so only its type is logged.
            warn_once(f"The policy's mask raised {type(error).__name__}, so that text is dropped.")
            return None
        if not isinstance(masked, str):
            warn_once(f"The policy's mask returned {type(masked).__name__} and no string, so that text is dropped.")
            return None
        return masked.encode(errors="replace").decode()  # A lone surrogate could not be exported.
