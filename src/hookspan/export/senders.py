"""The ways to hand over a batch: to an OTLP endpoint, the local store or the console."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from opentelemetry.sdk.metrics.export import ConsoleMetricExporter, MetricExporter, MetricExportResult, MetricsData
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import ConsoleSpanExporter

from .._faults import warn_once
from .destination import Destination
from .queue import Send
from .reply import Reply


def span_sender(destination: Destination, kind: str, is_copy: bool = False) -> Send:
    if kind == "store":
        return _to_store(is_copy)
    return _to_console if kind == "console" else _to_endpoint(destination)


def metric_exporter(destination: Destination, kind: str) -> MetricExporter:
    if kind == "console":
        return ConsoleMetricExporter()
    from opentelemetry.exporter.otlp.proto.common.metrics_encoder import encode_metrics
    from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter

    from .otlp import client_for

    client = client_for(destination, "metrics")

    class Exporter(OTLPMetricExporter):
        """OpenTelemetry's for its temporality and aggregation settings, and ours for where the keys go."""

        def export(self, metrics_data: MetricsData, timeout_millis: float | None = 0, **_: Any) -> MetricExportResult:
            reply = client.send(encode_metrics(metrics_data).SerializeToString())
            if reply.verdict == "refused":
                warn_once(
                    f"Metrics are not being exported: {reply.cause}. If it takes only traces, pass metrics=False."
                )
            return MetricExportResult.SUCCESS if reply.verdict == "taken" else MetricExportResult.FAILURE

    return Exporter()


def _to_endpoint(destination: Destination) -> Send:
    from .encoding import encoded
    from .otlp import client_for

    client = client_for(destination, "traces")
    return lambda spans: client.send(encoded(spans))


def _to_console(spans: Sequence[ReadableSpan]) -> Reply:
    ConsoleSpanExporter().export(spans)
    return Reply("taken")


def _to_store(is_copy: bool) -> Send:
    from ..store.database import StoreError
    from ..store.spans import SpanStore
    from .expiring import Expiring
    from .local import stored

    store = SpanStore()
    if not is_copy:
        warn_once(f"No OTLP endpoint is set, so traces go to {store.path}. See `hookspan show`.")
    expiring = Expiring(store.path.parent)
    expiring.start_if_due()

    def send(spans: Sequence[ReadableSpan]) -> Reply:
        try:
            store.add([stored(span) for span in spans])
        except StoreError as error:
            return Reply("refused", f"they are not being stored. {error}".removesuffix("."))
        expiring.start_if_due()
        return Reply("taken")

    return send
