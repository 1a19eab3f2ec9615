"""Hands sealed spans to the endpoint in `config.toml`, or to the local store."""

from __future__ import annotations

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

from .. import __version__
from .. import _names as names
from ..export.destination import Destination
from ..export.reply import Reply
from ..store.spans import SpanStore
from . import config, spool
from .backlog import UNUSABLE, Backlog, Outgoing

_BATCH = 64
_PAUSE_SECONDS = 2


class Sender:
    """A wrong endpoint or protocol raises ValueError here."""

    def __init__(self, home: str, settings: dict[str, Any]) -> None:
        self._store = SpanStore(Path(home))
        self._client = None
        self._destination: Destination | None = None
        self.name = str(self._store.path)
        if endpoint := settings.get("endpoint"):
            from ..export.otlp import client_for

            # A flush inherits an agent's other `OTEL_*` variables too, which are for the agent's own telemetry.
            env = {name: value for name, value in os.environ.items() if name.endswith(("CERTIFICATE", "CLIENT_KEY"))}
            env["OTEL_EXPORTER_OTLP_TIMEOUT"] = "5"
            destination = Destination(endpoint, settings.get("headers"), settings.get("protocol"), env)
            self._client = client_for(destination, "traces")
            self._destination = destination
            self.name = self._client.name.removesuffix("/v1/traces")

    def send(self, spans: list[Outgoing]) -> Reply:
        if self._client is None:
            self._store.add([each.span for each in spans])
            return Reply("taken")
        return self._client.send(encode_spans([_readable(each) for each in spans]).SerializeToString())

    def send_all(self, spans: list[Outgoing]) -> None:
        """For a sender with no backlog behind it. Raises OSError if the backend does not take them."""
        batches = [spans[start : start + _BATCH] for start in range(0, len(spans), _BATCH)]
        pauses = [4.0, 2.0, 1.0]
        while batches:
            batch = batches.pop()
            reply = self.send(batch)
            if reply.verdict == "too large" and len(batch) > 1:
                batches += batch[: len(batch) // 2], batch[len(batch) // 2 :]
            elif reply.verdict == "later" and pauses:
                time.sleep(min(reply.retry_after or pauses[-1], 60))
                pauses.pop()
                batches.append(batch)
            elif reply.verdict != "taken":
                raise OSError(f"{reply.cause}. Run it again to go on from here.")

    def measure(self, spans: list[Outgoing]) -> None:
        """Sends the metrics of spans that were delivered. They are not worth a retry."""
        if self._destination and self._destination.kind("metrics") == "otlp":
            from ..export.otlp import client_for
            from .measure import metrics_of

            for body in metrics_of(spans):
                client_for(self._destination, "metrics").send(body)


def deliver(home: str) -> int:
    """Sends all that waits, and returns how many spans were taken. Raises OSError if some must wait on."""
    backlog = Backlog(home)
    sender = Sender(home, config.load(home))
    sent = 0
    while batch := backlog.next_batch(_BATCH):
        sent += _deliver(home, backlog, sender, batch)
    return sent


def is_pausing(home: str) -> bool:
    """Whether the backend has lately failed, or asked us to wait. Only a flush by hand tries all the same."""
    path = Path(home, "pause")
    return path.exists() and time.time() < path.stat().st_mtime


def _deliver(home: str, backlog: Backlog, sender: Sender, batch: dict[int, Outgoing]) -> int:
    try:
        reply = sender.send(list(batch.values()))
    except UNUSABLE as error:
        reply = Reply("too large", type(error).__name__)  # Halving finds the span that is to blame, all the same.
    if reply.verdict == "too large" and len(batch) > 1:
        items = list(batch.items())
        halves = items[: len(items) // 2], items[len(items) // 2 :]
        return sum(_deliver(home, backlog, sender, dict(half)) for half in halves)
    if reply.verdict == "too large":
        backlog.set_span_aside(next(iter(batch)), reply.cause)
        return 0
    backlog.mark(list(batch), reply.verdict == "taken")
    if reply.verdict != "taken":
        until = time.time() + min(reply.retry_after or _PAUSE_SECONDS, 3600)
        spool.write_whole(os.path.join(home, "pause"), b"")
        os.utime(os.path.join(home, "pause"), (until, until))
        raise OSError(f"{reply.cause}. {backlog.undelivered()} spans stay in the spool for the next flush.")
    with suppress(*UNUSABLE):
        sender.measure(list(batch.values()))
    if reply.rejected:
        spool.log(home, f"{reply.rejected} spans were dropped: {reply.cause}.")
    return len(batch) - reply.rejected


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
