"""Finds where the application's own OTLP exporters send, so that no backend gets a span twice.

OpenTelemetry has no way to ask, and vendors wrap its classes in their own. So this walks the provider's attributes.
"""

from __future__ import annotations

_PARTS = ("provider", "processor", "exporter")  # Only attributes with such names are followed.


def otlp_endpoints(provider: object) -> list[str | None]:
    """The endpoint of each OTLP exporter in a tracer provider. None stands for one that does not tell."""
    endpoints = []
    seen = set()
    waiting = [provider]
    while waiting:
        holder = waiting.pop()
        if id(holder) in seen:
            continue
        seen.add(id(holder))
        if any(kind.__name__ == "OTLPSpanExporter" for kind in type(holder).__mro__):
            endpoint = getattr(holder, "_endpoint", None)
            if not isinstance(endpoint, str):
                endpoint = None
            endpoints.append(endpoint)
        elif isinstance(holder, (list, tuple)):
            waiting += holder
        else:
            attributes = getattr(holder, "__dict__", {})
            waiting += [value for name, value in attributes.items() if any(part in name for part in _PARTS)]
    return endpoints
