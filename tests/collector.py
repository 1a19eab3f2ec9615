"""An OTLP receiver on loopback."""

import gzip

from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from hookspan.testing._server import LoopbackServer, Response


class Collector(LoopbackServer):
    """`answer` may be replaced, to refuse requests or keep them waiting. Only what it accepts is kept."""

    def __init__(self, port=0):
        super().__init__(self._receive, port)
        self.requests = []
        self.answer = lambda request: 200

    def _receive(self, request):
        status = self.answer(request)
        if isinstance(status, Response):
            return status
        if status == 200:
            self.requests.append(request)
        return Response(status=status, content_type="application/x-protobuf")

    def _bodies(self, signal, kind):
        return [kind.FromString(_unpacked(request)) for request in self.requests if request.path.endswith(signal)]

    @property
    def resources(self):
        return [each for body in self._bodies("traces", ExportTraceServiceRequest) for each in body.resource_spans]

    @property
    def spans(self):
        return [span for each in self.resources for scope in each.scope_spans for span in scope.spans]

    @property
    def metrics(self):
        resources = [
            each for body in self._bodies("metrics", ExportMetricsServiceRequest) for each in body.resource_metrics
        ]
        return [metric for each in resources for scope in each.scope_metrics for metric in scope.metrics]

    @property
    def metric_names(self):
        return {metric.name for metric in self.metrics}


def _unpacked(request):
    if request.headers.get("content-encoding") == "gzip":
        return gzip.decompress(request.body)
    return request.body


def attributes(holder):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in holder.attributes}
