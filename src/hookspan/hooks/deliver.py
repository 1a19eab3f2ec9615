"""Hands sealed spans to the endpoint in `config.toml`, or to the local store."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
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
from ..export import delivery
from ..export.destination import Destination
from ..export.reply import Reply
from ..store.spans import SpanStore
from . import config, spool
from .backlog import UNUSABLE, Backlog, Outgoing

_BATCH = 64
_PAUSE_SECONDS = 2
_LONGEST_PAUSE_SECONDS = 3600
_FLUSH_RETRIES = delivery.Retries()  # The spool keeps what fails, but the session's last flush has none after it.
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
            from ..export.otlp import client_for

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

        Raises OSError if the backend is down or refuses a whole request, since it would do the same to the next.
        """
        lost = 0
        cause = ""
        for start in range(0, len(spans), _BATCH):
            for part, reply in delivery.deliver(spans[start : start + _BATCH], self.send, _IMPORT_RETRIES):
                if reply.verdict in ("later", "refused"):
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
        from ..export.metrics import send_metrics
        from ..export.otlp import client_for
        from .measure import metrics_of

        client = client_for(self._destination, "metrics")
        failure = None
        for data in metrics_of(spans):
            failure = send_metrics(client, data, _FLUSH_RETRIES) or failure
        return failure


def _destination(settings: dict[str, Any], is_import: bool) -> Destination:
    endpoint = settings["endpoint"]
    if is_import:
        # The command has already put the headers and the protocol that apply into the settings.
        env = {name: value for name, value in os.environ.items() if not name.endswith(("_HEADERS", "_PROTOCOL"))}
        if endpoint == env.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "").strip():
            endpoint = None  # That variable's URL is whole, where an argument would gain `/v1/traces`.
    else:
        env = {name: value for name, value in os.environ.items() if name.endswith(("CERTIFICATE", "CLIENT_KEY"))}
    return Destination(endpoint, settings.get("headers"), settings.get("protocol"), env)


def deliver(home: str) -> int:
    """Sends all that waits, and returns how many spans were taken.

    Raises OSError if some must wait on, or if the backend has rejected some for good.
    """
    return _Flush(home).send_backlog()


class _Flush:
    """Empties the backlog, and keeps count of what became of its spans."""

    def __init__(self, home: str) -> None:
        self._home = home
        self._backlog = Backlog(home)
        self._sender = Sender(home, config.load(home))
        self._taken = 0
        self._rejected = 0
        self._why_rejected = ""
        self._are_metrics_down = False

    def send_backlog(self) -> int:
        while batch := self._backlog.next_batch(_BATCH):
            for part, reply in delivery.deliver(list(batch.items()), self._send, _FLUSH_RETRIES):
                self._settle(dict(part), reply)
        if self._rejected:
            raise OSError(f"{self._rejections()}{self._taken} were delivered.")
        return self._taken

    def _send(self, numbered: Sequence[tuple[int, Outgoing]]) -> Reply:
        return self._sender.send([outgoing for _, outgoing in numbered])

    def _settle(self, part: dict[int, Outgoing], reply: Reply) -> None:
        """Notes in the backlog what became of the spans of one request."""
        if reply.verdict == "too large":  # It is a single span, since any more would have been halved.
            self._backlog.set_span_aside(next(iter(part)), reply.cause)
            return
        self._backlog.mark(list(part), delivered=reply.verdict == "taken")
        if reply.verdict != "taken":
            _pause(self._home, reply.retry_after or _PAUSE_SECONDS)
            waiting = self._backlog.undelivered()
            raise OSError(f"{self._rejections()}{reply.cause}. {waiting} spans stay in the spool for the next flush.")
        lost = reply.lost_of(len(part))
        self._taken += len(part) - lost
        self._rejected += lost
        self._why_rejected = reply.cause or self._why_rejected
        self._measure(list(part.values()))

    def _measure(self, spans: list[Outgoing]) -> None:
        if self._are_metrics_down:  # Each further batch of spans would wait for the retries too.
            return
        with suppress(*UNUSABLE):
            failure = self._sender.measure(spans)
            # A refusal is no news, since many backends take only traces.
            if failure and failure.verdict != "refused":
                spool.log(self._home, f"Some metrics were not exported: {failure.cause}.")
                self._are_metrics_down = failure.verdict == "later"

    def _rejections(self) -> str:
        if not self._rejected:
            return ""
        return f"{self._rejected} spans were dropped: {self._why_rejected}. "


def is_pausing(home: str) -> bool:
    """Whether the backend has lately failed, or asked us to wait. Only a flush by hand tries all the same."""
    path = Path(home, "pause")
    return path.exists() and time.time() < path.stat().st_mtime


def _pause(home: str, seconds: float) -> None:
    """The file's date says when the pause ends."""
    until = time.time() + min(seconds, _LONGEST_PAUSE_SECONDS)
    path = os.path.join(home, "pause")
    spool.write_whole(path, b"")
    os.utime(path, (until, until))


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
