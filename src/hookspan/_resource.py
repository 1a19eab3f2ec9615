"""Resource attributes in the form of `OTEL_RESOURCE_ATTRIBUTES`."""

from __future__ import annotations

from urllib.parse import quote, unquote


def resource_attributes(text: str | None) -> dict[str, str]:
    pairs = [pair.partition("=") for pair in (text or "").split(",")]
    return {name.strip(): unquote(value.strip()) for name, equals, value in pairs if equals and name.strip()}


def resource_text(attributes: dict[str, str]) -> str:
    return ",".join(f"{name}={quote(value, safe='<:>', errors='replace')}" for name, value in attributes.items())
