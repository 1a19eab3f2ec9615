"""Environment variables that turn content on or off."""

from __future__ import annotations

import os

from .._faults import warn_once

CONTENT_VARIABLE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_ON = {"true", "1", "yes", "on", "span_only", "span_and_event"}
_OFF = {"false", "0", "no", "off", "none", "no_content", "event_only"}


def captures_content(chosen: bool | None) -> bool:
    """`chosen` is a policy's `content`."""
    return switch(CONTENT_VARIABLE) is not False if chosen is None else chosen


def switch(variable: str) -> bool | None:
    value = os.environ.get(variable, "").strip().lower()
    if value and value not in _ON | _OFF:
        warn_once(f"{variable}={value!r} is not a value that hookspan knows, so no content is exported.")
    return value in _ON if value else None


def is_switch(variable: str) -> bool:
    """Whether the variable says yes, no or nothing, for one that may also hold a list."""
    return os.environ.get(variable, "").strip().lower() in {"", *_ON, *_OFF}
