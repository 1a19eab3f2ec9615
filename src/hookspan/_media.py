"""What stands in for an image or other base64 data: its type and size."""

from __future__ import annotations

_SIGNATURES = {"iVBORw0KGg": "image/png", "/9j/": "image/jpeg", "R0lGOD": "image/gif", "JVBERi0": "application/pdf"}


def describe(data: str, media_type: object = None) -> str:
    size = len(data) * 3 // 4 - data[-2:].count("=")
    return f"[{type_of(data, media_type)}, {size} bytes]"


def type_of(data: str, media_type: object) -> str:
    if isinstance(media_type, str):
        return media_type
    return next((kind for start, kind in _SIGNATURES.items() if data.startswith(start)), "base64")
