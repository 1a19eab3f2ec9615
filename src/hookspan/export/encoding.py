"""Spans as the body of an OTLP request: the bytes that OpenTelemetry's encoder gives, in under half the time.

Most attributes repeat from span to span. Two protobuf messages in a row read as one that has the fields of both, so
each short attribute is encoded once, as a span with nothing else, and merged into every span that has it.
OpenTelemetry's encoder still does the resource, the scope and any span that is out of the ordinary.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import ScopeSpans, Span, SpanFlags
from opentelemetry.sdk.trace import ReadableSpan

_FIELDS = {str: "string_value", bool: "bool_value", int: "int_value", float: "double_value"}
_SHORT = 80


def encoded(spans: Sequence[ReadableSpan]) -> bytes:
    requests: dict[tuple[int, int], ExportTraceServiceRequest] = {}
    for span in spans:
        source = id(span.resource), id(span.instrumentation_scope)
        if source not in requests:
            requests[source] = encode_spans([span])
        elif not _add_ordinary(_group(requests[source]), span):
            _group(requests[source]).spans.extend(_group(encode_spans([span])).spans)
    return b"".join(request.SerializeToString() for request in requests.values())


def _group(request: ExportTraceServiceRequest) -> ScopeSpans:
    return request.resource_spans[0].scope_spans[0]


def _add_ordinary(group: ScopeSpans, span: ReadableSpan) -> bool:
    context = span.context
    parent = span.parent
    has_dropped = span.dropped_attributes or span.dropped_events or span.dropped_links
    if not (context and parent) or parent.is_remote or context.trace_state or span.events or span.links or has_dropped:
        return False
    try:
        attributes = [
            _attribute(name, value) if type(value) is str and len(value) > _SHORT else _short_attribute(name, value)
            for name, value in (span.attributes or {}).items()
        ]
    except (KeyError, TypeError, ValueError):  # A value of a rare type, or one that protobuf cannot hold.
        return False
    added = group.spans.add(
        trace_id=context.trace_id.to_bytes(16, "big"),
        span_id=context.span_id.to_bytes(8, "big"),
        parent_span_id=parent.span_id.to_bytes(8, "big"),
        name=span.name,
        kind=span.kind.value + 1,  # OTLP's 0 is "unspecified".
        start_time_unix_nano=span.start_time,
        end_time_unix_nano=span.end_time,
        status={"code": span.status.status_code.value, "message": span.status.description},
        flags=SpanFlags.SPAN_FLAGS_CONTEXT_HAS_IS_REMOTE_MASK,
    )
    added.MergeFromString(b"".join(attributes))
    return True


def _attribute(name: str, value: Any) -> bytes:
    span = Span()
    holder = span.attributes.add(key=name).value
    if type(value) is tuple and value:
        for item in value:
            holder.array_value.values.add().string_value = item
    else:
        setattr(holder, _FIELDS[type(value)], value)
    return span.SerializeToString()


_short_attribute = functools.lru_cache(maxsize=1024, typed=True)(_attribute)
