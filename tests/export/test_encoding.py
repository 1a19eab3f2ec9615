"""Our encoder against OpenTelemetry's own."""

from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.trace import Link, SpanKind, StatusCode, set_span_in_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from hookspan.export.encoding import encoded

SCALARS = st.sampled_from([0, 1, 1.0, 0.0, True, False, "", "1", "é" * 200, 2**63 - 1])
VALUES = SCALARS | st.sampled_from([(), ("a", "b"), (1,), (True,), (1.0,)]) | st.text(max_size=5)
RARITIES = st.sampled_from([None, None, None, "event", "link", "root", "remote", "state", "error", "other scope"])
SPANS = st.tuples(st.dictionaries(st.sampled_from("abcde"), VALUES), st.sampled_from(list(SpanKind)), RARITIES)


def spans_in(request):
    return sorted(
        (span.span_id, *(each.SerializeToString() for each in (resource.resource, scope.scope, span)))
        for resource in request.resource_spans
        for scope in resource.scope_spans
        for span in scope.spans
    )


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(SPANS, min_size=2, max_size=6))
def test_it_says_what_opentelemetrys_encoder_says(described):
    provider = TracerProvider(shutdown_on_exit=False, span_limits=SpanLimits(max_span_attributes=5))
    tracer = provider.get_tracer("ours")
    root = tracer.start_span("root")
    remote = {"traceparent": f"00-{'1' * 32}-{'2' * 16}-01"}
    extract = TraceContextTextMapPropagator().extract
    with_state = tracer.start_span("local", extract(remote | {"tracestate": "a=b"}))
    parents = {"root": None, "remote": extract(remote), "state": set_span_in_context(with_state)}
    spans = []
    for attributes, kind, rarity in described:
        maker = provider.get_tracer("theirs") if rarity == "other scope" else tracer
        links = [Link(root.get_span_context())] if rarity == "link" else []
        span = maker.start_span("name", parents.get(rarity, set_span_in_context(root)), kind, attributes, links)
        if rarity == "event":
            span.add_event("event", attributes)
        if rarity == "error":
            span.set_status(StatusCode.ERROR, "why")
        span.end()
        spans.append(span)
    assert spans_in(ExportTraceServiceRequest.FromString(encoded(spans))) == spans_in(encode_spans(spans))
