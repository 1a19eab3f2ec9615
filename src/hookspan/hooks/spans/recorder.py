"""The tracer of a flush or an import. Its spans end as `StoredSpan`s, and their ids come from what they stand for.

OpenTelemetry's own would obey the `OTEL_*` variables that a flush inherits, which are for the agent's telemetry.
"""

from __future__ import annotations

import hashlib
import time
from collections.abc import Callable, Mapping
from typing import Any

from opentelemetry.context import Context
from opentelemetry.trace import NonRecordingSpan, NoOpTracer, SpanContext, SpanKind, TraceFlags, get_current_span

from ... import _running
from ..._process import this_process
from ...store.spans import StoredSpan

_SAMPLED = TraceFlags(TraceFlags.SAMPLED)


class Recorder(NoOpTracer):
    """Starts spans whose ids are a digest of `key`, which the caller sets first. Each goes to `on_end` as it ends."""

    def __init__(self, service: str, on_end: Callable[[StoredSpan], object]) -> None:
        self.key = ""
        self.service = service
        self.on_end = on_end

    def start_span(  # type: ignore[override]  # Only what the tracker passes.
        self, name: str, context: Context, kind: SpanKind, attributes: Mapping[str, Any], *, start_time: int
    ) -> RecordedSpan:
        number = int.from_bytes(hashlib.sha256(self.key.encode(errors="replace")).digest()[:16], "big")
        self.key += "+"  # One event may begin several spans.
        parent = get_current_span(context).get_span_context()
        trace_id = number
        if parent.is_valid:
            trace_id = parent.trace_id
        ids = SpanContext(trace_id=trace_id, span_id=number >> 64, is_remote=False, trace_flags=_SAMPLED)
        return RecordedSpan(self, name, ids, parent, start_time, attributes)


class RecordedSpan(NonRecordingSpan):
    """A span with only the methods that the tracker calls."""

    def __init__(
        self,
        recorder: Recorder,
        name: str,
        ids: SpanContext,
        parent: SpanContext,
        start: int,
        attributes: Mapping[str, Any],
    ) -> None:
        super().__init__(ids)
        self._recorder = recorder
        self._name = name
        self._parent = parent
        self._start = start
        self._attributes = dict(attributes)
        self._events: list[dict[str, Any]] = []
        self._has_failed = False
        self._description: str | None = None

    def is_recording(self) -> bool:
        return True

    def set_attributes(self, attributes: Mapping[str, Any]) -> None:
        self._attributes.update(attributes)

    def add_event(self, name: str, attributes: Mapping[str, Any] | None = None, timestamp: int | None = None) -> None:
        self._events.append({"name": name, "time": timestamp, "attributes": dict(attributes or {})})

    def set_status(self, status: object, description: str | None = None) -> None:
        """The tracker sets a status only for a failure."""
        self._has_failed = True
        self._description = description

    def end(self, end_time: int | None = None) -> None:
        self._recorder.on_end(self.stored({}, end_time))

    def stored(self, more: Mapping[str, Any], end: int | None = None) -> StoredSpan:
        """The span as the store keeps it, with `more` attributes. With no `end`, it is as it stands while it runs."""
        ids = self.get_span_context()
        project, branch = _running.places.get(ids.span_id, (None, None))
        parent_id = None
        if self._parent.is_valid:
            parent_id = f"{self._parent.span_id:016x}"
        process = None
        if not end:
            process = list(this_process())
        return StoredSpan(
            trace_id=f"{ids.trace_id:032x}",
            span_id=f"{ids.span_id:016x}",
            parent_id=parent_id,
            name=self._name,
            start=self._start,
            end=end or time.time_ns(),
            failed=self._has_failed,
            description=self._description,
            service=self._recorder.service,
            attributes={**self._attributes, **more},
            events=list(self._events),
            process=process,
            project=project,
            branch=branch,
        )
