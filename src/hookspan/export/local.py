"""A span as the local store keeps it."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor

from .. import _running
from .._process import this_process
from ..store.spans import StoredSpan
from .scrubbing import as_dict


def show_running(
    queue: SpanProcessor, provider: object, span: ReadableSpan, more: Mapping[str, Any], end: int | None
) -> None:
    """Queues a copy of an open span, if it is one of `provider`'s. The real one replaces it when it ends."""
    if getattr(span, "resource", None) is getattr(provider, "resource", provider):
        queue.on_end(_so_far(span, more, end))


def _so_far(span: ReadableSpan, more: Mapping[str, Any], end: int | None) -> ReadableSpan:
    return ReadableSpan(
        span.name,
        span.context,
        span.parent,
        span.resource,
        {**(span.attributes or {}), **more},
        status=span.status,
        start_time=span.start_time,
        end_time=end,
        instrumentation_scope=span.instrumentation_scope,
    )


def stored(span: ReadableSpan) -> StoredSpan:
    """The span as the store keeps it. One that is still open ends now, and names this process."""
    assert span.context is not None
    project, branch = _running.places.get(span.context.span_id, (None, None))
    parent_id = None
    if span.parent:
        parent_id = f"{span.parent.span_id:016x}"
    process = None
    if not span.end_time:
        process = list(this_process())
    return StoredSpan(
        project=project,
        branch=branch,
        trace_id=f"{span.context.trace_id:032x}",
        span_id=f"{span.context.span_id:016x}",
        parent_id=parent_id,
        name=span.name,
        start=span.start_time or 0,
        end=span.end_time or time.time_ns(),
        process=process,
        failed=not span.status.is_ok,
        description=span.status.description,
        service=str(span.resource.attributes.get("service.name", "")),
        attributes=as_dict(span.attributes),
        resource=as_dict(span.resource.attributes),
        events=[{"name": e.name, "time": e.timestamp, "attributes": dict(e.attributes or {})} for e in span.events],
        links=[
            {"trace_id": f"{link.context.trace_id:032x}", "span_id": f"{link.context.span_id:016x}"}
            for link in span.links
        ],
    ).with_user_of(span.resource.attributes)
