"""Hands sealed spans to the endpoint in `config.toml`, or to the local store."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

from .. import __version__
from .. import _names as names
from ..store.spans import SpanStore
from .backlog import Outgoing


class Sender:
    """A wrong endpoint or protocol raises ValueError here."""

    def __init__(self, home: str, settings: dict[str, Any]) -> None:
        self._store = SpanStore(Path(home))
        self._client = None
        self.name = str(self._store.path)
        if endpoint := settings.get("endpoint"):
            from ..export.destination import Destination
            from ..export.otlp import client_for

            # A flush inherits an agent's other `OTEL_*` variables too, which are for the agent's own telemetry.
            env = {name: value for name, value in os.environ.items() if name.endswith(("CERTIFICATE", "CLIENT_KEY"))}
            env["OTEL_EXPORTER_OTLP_TIMEOUT"] = "5"
            destination = Destination(endpoint, settings.get("headers"), settings.get("protocol"), env)
            self._client = client_for(destination, "traces")
            self.name = self._client.name.removesuffix("/v1/traces")

    def send(self, spans: list[Outgoing]) -> str | None:
        """Returns what went wrong, if anything."""
        if self._client is None:
            self._store.add([each.span for each in spans])
            return None
        reply = self._client.send(encode_spans([_readable(each) for each in spans]).SerializeToString())
        return None if reply.verdict == "taken" else f"{self.name} did not take the spans ({reply.cause})."


def _readable(outgoing: Outgoing) -> ReadableSpan:
    span = outgoing.span

    def context(span_id: str) -> SpanContext:
        return SpanContext(int(span.trace_id, 16), int(span_id, 16), False, TraceFlags(TraceFlags.SAMPLED))

    return ReadableSpan(
        name=span.name,
        context=context(span.span_id),
        parent=context(span.parent_id) if span.parent_id else None,
        resource=Resource({**outgoing.resource, "service.name": span.service}),
        attributes=span.attributes,
        events=[Event(event["name"], event["attributes"], event["time"]) for event in span.events],
        kind=SpanKind.CLIENT if span.attributes.get(names.OPERATION) == "chat" else SpanKind.INTERNAL,
        status=Status(StatusCode.ERROR, span.description) if span.failed else Status(),
        start_time=span.start,
        end_time=span.end,
        instrumentation_scope=InstrumentationScope(names.SCOPE, __version__),
    )
