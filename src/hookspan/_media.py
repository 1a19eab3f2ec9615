"""What stands in for an image or other base64 data: its type and size."""

from __future__ import annotations

_SIGNATURES = {"iVBORw0KGg": "image/png", "/9j/": "image/jpeg", "R0lGOD": "image/gif", "JVBERi0": "application/pdf"}


def describe(data: str, media_type: object = None) -> str:
    """A text such as "[image/png, 1024 bytes]", for the base64 in `data`."""
    size = len(data) * 3 // 4 - data[-2:].count("=")
    return f"[{type_of(data, media_type)}, {size} bytes]"


def type_of(data: str, media_type: object) -> str:
    """The media type that was stated, or else the one that the data's first bytes show."""
    if isinstance(media_type, str):
        return media_type
    for signature, known_type in _SIGNATURES.items():
        if data.startswith(signature):
            return known_type
    return "base64"
