"""Environment variables that turn content on or off."""

from __future__ import annotations

import os

from .._faults import warn_once

CONTENT_VARIABLE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_ON = {"true", "1", "yes", "on", "span_only", "span_and_event"}
_OFF = {"false", "0", "no", "off", "none", "no_content", "event_only"}


def captures_content(chosen: bool | None) -> bool:
    """Whether content is exported, where `chosen` is a policy's `content`. With None, OpenTelemetry's variable says."""
    if chosen is not None:
        return chosen
    return switch(CONTENT_VARIABLE) is not False


def switch(variable: str) -> bool | None:
    """Whether a variable says yes, or None if it is not set. A value that is not known counts as no, which is safer."""
    value = os.environ.get(variable, "").strip().lower()
    if not value:
        return None
    if value not in _ON | _OFF:
        warn_once(f"{variable}={value!r} is not a value that hookspan knows, so no content is exported.")
    return value in _ON


def is_switch(variable: str) -> bool:
    """Whether the variable says yes, no or nothing, for one that may also hold a list."""
    return os.environ.get(variable, "").strip().lower() in {"", *_ON, *_OFF}
