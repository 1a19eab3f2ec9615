"""Resource attributes in the form of `OTEL_RESOURCE_ATTRIBUTES`."""

from __future__ import annotations

from urllib.parse import quote, unquote


def resource_attributes(text: str | None) -> dict[str, str]:
    """The attributes in a text such as `a=1,b=2`. A part with no name or no `=` is skipped."""
    attributes = {}
    for pair in (text or "").split(","):
        name, equals, value = pair.partition("=")
        if equals and name.strip():
            attributes[name.strip()] = unquote(value.strip())
    return attributes


def resource_text(attributes: dict[str, str]) -> str:
    """The reverse of `resource_attributes`."""
    return ",".join(f"{name}={quote(value, safe='<:>', errors='replace')}" for name, value in attributes.items())
