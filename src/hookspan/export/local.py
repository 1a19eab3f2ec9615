"""A span as the local store keeps it."""

from __future__ import annotations

from opentelemetry.sdk.trace import ReadableSpan

from ..store.spans import StoredSpan


def stored(span: ReadableSpan) -> StoredSpan:
    assert span.context is not None
    return StoredSpan(
        trace_id=f"{span.context.trace_id:032x}",
        span_id=f"{span.context.span_id:016x}",
        parent_id=f"{span.parent.span_id:016x}" if span.parent else None,
        name=span.name,
        start=span.start_time or 0,
        end=span.end_time or 0,
        failed=not span.status.is_ok,
        description=span.status.description,
        service=str(span.resource.attributes.get("service.name", "")),
        attributes=dict(span.attributes or {}),
        events=[{"name": e.name, "time": e.timestamp, "attributes": dict(e.attributes or {})} for e in span.events],
        links=[
            {"trace_id": f"{link.context.trace_id:032x}", "span_id": f"{link.context.span_id:016x}"}
            for link in span.links
        ],
    )
