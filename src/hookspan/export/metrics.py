"""Sends metrics to an OTLP endpoint, by the same rules as spans."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from opentelemetry.exporter.otlp.proto.common.metrics_encoder import encode_metrics
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.sdk.metrics.export import Metric, MetricExportResult, MetricsData
from requests import Session

from .._faults import warn_once
from .delivery import Retries, deliver
from .otlp.base import Client
from .reply import Reply

_RETRIES = Retries()


class Exporter(OTLPMetricExporter):
    """OpenTelemetry's exporter for its temporality and aggregation settings, with our `client` to do the sending."""

    def __init__(self, client: Client) -> None:
        # These go unused. Without them it would read the variables a second time, and some versions raise at a bad one.
        super().__init__(timeout=1, compression=Compression.NoCompression, session=Session())
        self._ours = client
        self._has_warned = False

    def export(self, metrics_data: MetricsData, timeout_millis: float | None = 0, **_: Any) -> MetricExportResult:
        failure = send_metrics(self._ours, metrics_data, _RETRIES)
        if failure is None:
            return MetricExportResult.SUCCESS
        if not self._has_warned:
            self._has_warned = True
            warn_once(_complaint(failure))
        return MetricExportResult.FAILURE


def send_metrics(client: Client, data: MetricsData, retries: Retries) -> Reply | None:
    """Returns None if the backend took every point, and otherwise a reply that says why not."""

    def send(metrics: Sequence[Metric]) -> Reply:
        return client.send(encode_metrics(_with_only(metrics, data)).SerializeToString())

    scopes = [scope for resource in data.resource_metrics for scope in resource.scope_metrics]
    failure = None
    for _, reply in deliver([metric for scope in scopes for metric in scope.metrics], send, retries):
        if reply.verdict != "taken" or reply.rejected:
            failure = reply
    return failure


def _with_only(metrics: Sequence[Metric], data: MetricsData) -> MetricsData:
    wanted = {id(metric) for metric in metrics}
    resources = []
    for resource in data.resource_metrics:
        scopes = []
        for scope in resource.scope_metrics:
            kept = [metric for metric in scope.metrics if id(metric) in wanted]
            scopes.append(replace(scope, metrics=kept))
        resources.append(replace(resource, scope_metrics=scopes))
    return MetricsData(resources)


def _complaint(failure: Reply) -> str:
    if failure.verdict == "refused":
        return f"Metrics are not being exported: {failure.cause}. If it takes only traces, pass metrics=False."
    return f"Some metrics were not exported: {failure.cause}."
