"""Spans as the body of an OTLP request: what OpenTelemetry's encoder gives, in a third of the time.

That encoder builds a message for each value, and copies it into the next one up. Here an ordinary span is filled in
where it stands. OpenTelemetry's encoder still does the resource, the scope and any span that is out of the ordinary.
"""

from __future__ import annotations

from collections.abc import Sequence

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans, Span, SpanFlags
from opentelemetry.sdk.trace import ReadableSpan

from .scrubbing import as_dict

_FIELDS = {str: "string_value", bool: "bool_value", int: "int_value", float: "double_value"}


def encoded(spans: Sequence[ReadableSpan]) -> bytes:
    request = ExportTraceServiceRequest()
    groups: dict[tuple[int, int], ScopeSpans] = {}
    for span in spans:
        source = id(span.resource), id(span.instrumentation_scope)
        if source in groups:
            _add(groups[source], span)
        else:
            request.resource_spans.append(_by_opentelemetry(span))
            groups[source] = request.resource_spans[-1].scope_spans[0]
    return request.SerializeToString()


def _by_opentelemetry(span: ReadableSpan) -> ResourceSpans:
    return encode_spans([span]).resource_spans[0]


def _add(group: ScopeSpans, span: ReadableSpan) -> None:
    if _is_ordinary(span):
        added = _add_without_attributes(group, span)
        try:
            _fill_in_attributes(added, span)
            return
        except (KeyError, TypeError, ValueError):  # A value of a rare type, or one that protobuf cannot hold.
            del group.spans[-1]
    group.spans.extend(_by_opentelemetry(span).scope_spans[0].spans)


def _is_ordinary(span: ReadableSpan) -> bool:
    """Whether it has a parent in this process, and nothing but attributes."""
    if not span.context or not span.parent or span.parent.is_remote:
        return False
    if span.dropped_attributes or span.dropped_events or span.dropped_links:
        return False
    return not (span.events or span.links or span.context.trace_state)


def _add_without_attributes(group: ScopeSpans, span: ReadableSpan) -> Span:
    assert span.context is not None
    assert span.parent is not None
    return group.spans.add(
        trace_id=span.context.trace_id.to_bytes(16, "big"),
        span_id=span.context.span_id.to_bytes(8, "big"),
        parent_span_id=span.parent.span_id.to_bytes(8, "big"),
        name=span.name,
        kind=span.kind.value + 1,  # OTLP's 0 is "unspecified".
        start_time_unix_nano=span.start_time,
        end_time_unix_nano=span.end_time,
        status={"code": span.status.status_code.value, "message": span.status.description},
        flags=SpanFlags.SPAN_FLAGS_CONTEXT_HAS_IS_REMOTE_MASK,
    )


def _fill_in_attributes(message: Span, span: ReadableSpan) -> None:
    for name, value in as_dict(span.attributes).items():
        holder = message.attributes.add(key=name).value
        if type(value) is tuple and value:
            for item in value:
                holder.array_value.values.add().string_value = item
        else:
            setattr(holder, _FIELDS[type(value)], value)
