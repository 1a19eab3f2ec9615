"""Makes the `force_flush()` and `shutdown()` of an application's own provider send the calls that are held back."""

from __future__ import annotations

from opentelemetry import trace
from opentelemetry.sdk.trace import SpanProcessor

from .. import _running


class _Releaser(SpanProcessor):
    def force_flush(self, timeout_millis: int = 30000) -> bool:
        _running.release_all()
        return True

    def shutdown(self) -> None:
        _running.release_all()


_RELEASER = _Releaser()


def follow(tracer: trace.Tracer) -> None:
    """Processors are called in order, so ours must stand before those that export. No public call puts it there."""
    processors = getattr(tracer, "span_processor", None)
    if processors is None or not hasattr(processors, "_span_processors"):
        return  # This is not the OpenTelemetry SDK's tracer.
    with processors._lock:
        if _RELEASER not in processors._span_processors:
            processors._span_processors = (_RELEASER, *processors._span_processors)
