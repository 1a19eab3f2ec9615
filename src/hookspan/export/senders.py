"""The ways to hand over a batch: to an OTLP endpoint, the local store or the console."""

from __future__ import annotations

from collections.abc import Sequence

from opentelemetry.sdk.metrics.export import ConsoleMetricExporter, MetricExporter
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import ConsoleSpanExporter

from .._faults import warn_once
from .destination import Destination
from .queue import Send
from .reply import Reply

# Seconds for one attempt. The queue tries again, and a fork may have to wait for an attempt.
_STORE_PATIENCE = 2


def span_sender(destination: Destination, kind: str, is_copy: bool = False) -> Send:
    """The function that makes one attempt to send spans to a `kind` of destination.

    `is_copy` says that the store gets them beside another destination, because the user asked for that.
    """
    if kind == "store":
        return _to_store(is_copy)
    if kind == "console":
        return _to_console
    return _to_endpoint(destination)


def metric_exporter(destination: Destination, kind: str) -> MetricExporter:
    if kind == "console":
        return ConsoleMetricExporter()
    from .metrics import Exporter
    from .otlp import client_for

    return Exporter(client_for(destination, "metrics"))


def _to_endpoint(destination: Destination) -> Send:
    from .encoding import encoded
    from .otlp import client_for

    client = client_for(destination, "traces")
    return lambda spans: client.send(encoded(spans))


def _to_console(spans: Sequence[ReadableSpan]) -> Reply:
    ConsoleSpanExporter().export(spans)
    return Reply("taken")


def _to_store(is_copy: bool) -> Send:
    from ..store.database import StoreBusyError, StoreError
    from ..store.spans import SpanStore
    from .expiring import Expiring
    from .local import stored

    store = SpanStore(patience=_STORE_PATIENCE)
    if not is_copy:
        warn_once(f"No OTLP endpoint is set, so traces go to {store.path}. See `hookspan show`.")
    expiring = Expiring(store.path.parent)
    expiring.start_if_due()

    def send(spans: Sequence[ReadableSpan]) -> Reply:
        try:
            store.add([stored(span) for span in spans])
        except StoreBusyError:
            return Reply("later", f"another process keeps {store.path} locked")
        except StoreError as error:
            return Reply("refused", f"they are not being stored. {error}".removesuffix("."))
        expiring.start_if_due()
        return Reply("taken")

    return send
