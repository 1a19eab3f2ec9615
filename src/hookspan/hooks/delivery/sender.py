"""Hands spans to the endpoint in `config.toml`, or to the local store, for a flush and for an import."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

from ... import __version__
from ... import _names as names
from ...export import delivery
from ...export.destination import Destination
from ...export.reply import Reply
from ...store.spans import SpanStore
from .backlog import UNUSABLE, Outgoing

BATCH = 64  # Spans in one request.
FLUSH_RETRIES = delivery.Retries()  # The spool keeps what fails, but the session's last flush has none after it.
_IMPORT_RETRIES = delivery.Retries(seconds_if_asked=300)  # A large import is likely to be throttled.


class Sender:
    """Sends stored spans where `settings` say. A wrong endpoint or protocol raises ValueError here.

    An import is run by the user, so it heeds the `OTEL_*` variables. A flush inherits them from an agent, whose own
    telemetry they are for.
    """

    def __init__(self, home: str, settings: dict[str, Any], is_import: bool = False) -> None:
        self._store = SpanStore(Path(home))
        self._client = None
        self._destination: Destination | None = None
        self.name = str(self._store.path)
        if settings.get("endpoint"):
            from ...export.otlp import client_for

            self._destination = _destination(settings, is_import)
            self._client = client_for(self._destination, "traces")
            self.name = self._client.name.removesuffix("/v1/traces")

    def send(self, spans: Sequence[Outgoing]) -> Reply:
        """Makes one attempt."""
        try:
            if self._client is None:
                self._store.add([each.for_store for each in spans])
                return Reply("taken")
            return self._client.send(encode_spans([_readable(each) for each in spans]).SerializeToString())
        except UNUSABLE as error:
            return Reply("too large", type(error).__name__)  # Halving finds a damaged span as it does a large one.

    def send_all(self, spans: list[Outgoing]) -> str | None:
        """For a sender with no backlog behind it. If the backend rejects some spans, it returns how many and why.

        Raises OSError if the backend is down or would refuse any request, since the next session would fail too.
        """
        lost = 0
        cause = ""
        for start in range(0, len(spans), BATCH):
            for part, reply in delivery.deliver(spans[start : start + BATCH], self.send, _IMPORT_RETRIES):
                if reply.verdict in ("later", "refused") and not reply.blames_data:
                    raise OSError(f"{reply.cause}. Run it again to go on from here.")
                lost += reply.lost_of(len(part))
                cause = reply.cause or cause
        if lost:
            return f"{lost} of its {len(spans)} spans did not arrive: {cause}"
        return None

    def measure(self, spans: list[Outgoing]) -> Reply | None:
        """Sends the metrics of spans that were delivered. Returns the reply to a request that failed, if one did."""
        if not self._destination or self._destination.kind("metrics") != "otlp":
            return None
        from ...export.metrics import send_metrics
        from ...export.otlp import client_for
        from .span_metrics import metrics_of

        client = client_for(self._destination, "metrics")
        failure = None
        for data in metrics_of(spans):
            failure = send_metrics(client, data, FLUSH_RETRIES) or failure
        return failure


def _destination(settings: dict[str, Any], is_import: bool) -> Destination:
    """Where the settings say to send, with only those of the environment's variables that are meant for us."""
    endpoint = settings["endpoint"]
    if is_import:
        # The command has already put the headers and the protocol that apply into the settings.
        env = {name: value for name, value in os.environ.items() if not name.endswith(("_HEADERS", "_PROTOCOL"))}
        if endpoint == env.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "").strip():
            endpoint = None  # That variable's URL is whole, where an argument would gain `/v1/traces`.
    else:
        env = {name: value for name, value in os.environ.items() if name.endswith(("CERTIFICATE", "CLIENT_KEY"))}
    return Destination(endpoint, settings.get("headers"), settings.get("protocol"), env)


def _readable(outgoing: Outgoing) -> ReadableSpan:
    """The span as OpenTelemetry's encoder takes it."""
    span = outgoing.span

    def context(span_id: str) -> SpanContext:
        sampled = TraceFlags(TraceFlags.SAMPLED)
        return SpanContext(int(span.trace_id, 16), int(span_id, 16), is_remote=False, trace_flags=sampled)

    parent = None
    if span.parent_id:
        parent = context(span.parent_id)
    kind = SpanKind.INTERNAL
    if span.attributes.get(names.OPERATION) == "chat":
        kind = SpanKind.CLIENT
    status = Status()
    if span.failed:
        status = Status(StatusCode.ERROR, span.description)

    return ReadableSpan(
        name=span.name,
        context=context(span.span_id),
        parent=parent,
        resource=Resource({**outgoing.resource, "service.name": span.service}),
        attributes=span.attributes,
        events=[Event(event["name"], event["attributes"], event["time"]) for event in span.events],
        kind=kind,
        status=status,
        start_time=span.start,
        end_time=span.end,
        instrumentation_scope=InstrumentationScope(names.SCOPE, __version__),
    )
