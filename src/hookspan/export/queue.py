"""The queue between the spans that end and the backend.

One thread sends batches in order. A turn's span sets it off at once, since a server may be stopped just after it has
answered; other spans wait half a second for company. What the backend cannot take now is tried again for five
minutes, by the rules in `delivery`. Meanwhile the queue fills up to a cap in bytes, and then drops what is new.

A signal's handler flushes while the main thread is stopped anywhere, perhaps inside `on_end`. So the sender takes no
lock that `on_end` does: they meet at a deque and a `SimpleQueue`, and each has counters of its own.
"""

from __future__ import annotations

import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from queue import Empty, SimpleQueue

from opentelemetry import metrics
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor

from .. import _names as names
from .._faults import contained, warn_once
from ..tracker.failures import FailureCounter, follow
from . import delivery
from .reply import Reply
from .scrubbing import as_dict

Send = Callable[[Sequence[ReadableSpan]], Reply]

_LINGER_MILLISECONDS = 500
_BATCH_SPANS = 128
_BATCH_BYTES = 2_000_000  # Half of what a gRPC server takes by default.
_MEGABYTES = 64
_SPAN_BYTES = 3000  # What a span's own objects take, besides its values.
_GIVE_UP_AFTER = 300.0
_POLL_SECONDS = 0.005
_MOST_CAUSES_TOLD = 8  # A cause may quote the backend, which may never say the same thing twice.
_COPY_REASON = "local_copy"
_REASONS = ("queue_full", "refused", "gave_up", "exit")


class SpanQueue(SpanProcessor):
    """The span processor that holds ended spans, and sends them in batches from a thread of its own.

    `on_new_process` is called at the first span in each process, and `on_shutdown` if the provider shuts us down.

    A queue that `is_local` feeds the local store, and one that `is_copy` does so beside a backend. What that one drops
    may well have reached the backend, so it is counted under a reason of its own.
    """

    def __init__(self, send: Send, is_local: bool = False, is_copy: bool = False) -> None:
        self.is_local = is_local
        self._is_copy = is_copy
        self.on_shutdown: Callable[[], object] = self.force_flush
        self.on_new_process: Callable[[], object] = lambda: None
        self._send = contained(send)
        self._most_bytes = _setting("HOOKSPAN_QUEUE_MAX_MB", _MEGABYTES) * 1_000_000
        self._most_spans = _setting("OTEL_BSP_MAX_QUEUE_SIZE", sys.maxsize)
        self._batch_spans = _setting("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", _BATCH_SPANS)
        self._linger = _setting("OTEL_BSP_SCHEDULE_DELAY", _LINGER_MILLISECONDS, least=0) / 1000
        self._retries = delivery.Retries(seconds=_GIVE_UP_AFTER, seconds_if_asked=2 * _GIVE_UP_AFTER, wait=self._pause)
        self._dropped = _counter_of_drops()
        self._reset()
        self._start()  # Now, because Python 3.12 starts no thread while it exits.
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        """A forked child has no sender yet, and leaves its parent's spans to the parent."""
        self._waiting: deque[tuple[ReadableSpan, int]] = deque()
        self._bell: SimpleQueue[bool] = SimpleQueue()  # True means that someone is waiting.
        self._adding = threading.RLock()
        self._sender: threading.Thread | None = None
        self._is_new_process = True
        self._spans_in = self._bytes_in = 0
        self._spans_out = self._bytes_out = 0
        self._has_lost = False  # Since the last flush.
        self._causes_told: set[str] = set()
        self._dropped_in_all = 0
        self._dropped_in_silence = 0
        self._asked_to_wait_until = 0.0
        self.problem = ""  # Why the last attempt failed, if it did.

    def start_counting(self) -> None:
        """Gives each reason for a drop its zero. Call it once the meter provider is set, or the zeros go nowhere."""
        self._dropped = _counter_of_drops()
        reasons = list(_REASONS)
        if self._is_copy:
            reasons = [_COPY_REASON]
        for reason in reasons:
            self._dropped.expect({"reason": reason})

    @property
    def unsent(self) -> int:
        return self._spans_in - self._spans_out

    @contained
    def on_end(self, span: ReadableSpan) -> None:
        if not (span.context and span.context.trace_flags.sampled):
            return
        attributes = as_dict(span.attributes)
        size = _SPAN_BYTES + sum([value.__sizeof__() for value in (*attributes.values(), span.status.description)])
        with self._adding:
            if self._is_new_process:
                self._is_new_process = False
                self._start()
                self.on_new_process()
            is_full = self._bytes_in - self._bytes_out + size > self._most_bytes or self.unsent >= self._most_spans
            if not is_full:
                self._spans_in += 1
                self._bytes_in += size
                self._waiting.append((span, size))
        if is_full:
            self.drop(1, "queue_full", f"the queue is full ({self.problem or 'the backend is slow'})")
        elif names.TURN_ORIGIN in attributes or len(self._waiting) == self._batch_spans:
            self._bell.put(True)
        elif len(self._waiting) == 1:
            self._bell.put(False)

    def hurry(self) -> None:
        """Sends what waits now, without waiting for it."""
        self._bell.put(True)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        """Whether the backend has taken every span that ended since the last flush."""
        deadline = time.monotonic() + timeout_millis / 1000
        wanted = self._spans_in
        self.hurry()
        while self._spans_out < wanted:
            if max(time.monotonic(), self._asked_to_wait_until) > deadline:
                return False
            time.sleep(_POLL_SECONDS)
        has_lost = self._has_lost
        self._has_lost = False
        return not has_lost

    def wait_while_moving(self, patience: float) -> None:
        """Waits for the spans that have ended so far, unless `patience` seconds pass in which none is sent."""
        wanted = self._spans_in
        self.hurry()
        while self._spans_out < wanted:
            sent = self._spans_out
            deadline = time.monotonic() + patience
            while self._spans_out == sent:
                if time.monotonic() > deadline:
                    return
                time.sleep(_POLL_SECONDS)

    def shutdown(self) -> None:
        self.on_shutdown()

    def drop(self, count: int, reason: str, cause: str) -> None:
        """Counts spans as lost, and warns of each new cause. `reason` is for the metric, `cause` for the user."""
        self._has_lost = True
        if self._is_copy:
            reason = _COPY_REASON
            cause = f"the local store did not get its copies, since {cause}"
        self._dropped.add(count, {"reason": reason})
        self._dropped_in_all += count
        if cause in self._causes_told or len(self._causes_told) >= _MOST_CAUSES_TOLD:
            self._dropped_in_silence += count
            return
        self._causes_told.add(cause)
        warn_once(f"hookspan dropped {count} spans: {cause}. The metric hookspan.spans.dropped counts any more.")

    def tell_total(self) -> None:
        """Logs how many spans were dropped in all, if the warnings so far have not said so."""
        if self._dropped_in_silence:
            warn_once(f"hookspan dropped {self._dropped_in_all} spans in all.")

    def _start(self) -> None:
        if self._sender is None:
            self._sender = threading.Thread(target=self._run, name="hookspan", daemon=True)
            self._sender.start()

    def _run(self) -> None:
        """The sender's thread. It sleeps until the bell rings, and then empties the queue."""
        while True:
            if not self._bell.get():
                self._wait_for_bell(self._linger)
            while self._waiting:
                batch, size = self._next_batch()
                self._deliver(batch)
                self._bytes_out += size
                self._spans_out += len(batch)

    def _next_batch(self) -> tuple[list[ReadableSpan], int]:
        batch: list[ReadableSpan] = []
        total = 0
        while self._waiting and len(batch) < self._batch_spans and total < _BATCH_BYTES:
            span, size = self._waiting.popleft()
            batch.append(span)
            total += size
        return batch, total

    def _deliver(self, batch: list[ReadableSpan]) -> None:
        for part, reply in delivery.deliver(batch, self._attempt, self._retries):
            if reply.verdict == "later":
                self.drop(len(part), "gave_up", reply.cause)
            elif lost := reply.lost_of(len(part)):
                self.drop(lost, "refused", reply.cause)

    def _attempt(self, batch: Sequence[ReadableSpan]) -> Reply:
        """Makes one attempt to send a batch, and notes its problem for later warnings."""
        reply = self._send(batch) or Reply("refused", "they could not be encoded")
        self.problem = reply.cause
        if reply.retry_after:  # Whatever it asks for, we look in on the backend now and then.
            return replace(reply, retry_after=min(reply.retry_after, _GIVE_UP_AFTER))
        return reply

    def _pause(self, seconds: float, reply: Reply) -> None:
        """Waits between two attempts. A flush cuts that short, unless the backend has asked for it."""
        if reply.retry_after:
            self._asked_to_wait_until = time.monotonic() + seconds
            time.sleep(seconds)
        else:
            time.sleep(delivery.FIRST_PAUSE)  # Or frequent turns would have us hammer a backend that is down.
            self._wait_for_bell(seconds - delivery.FIRST_PAUSE)

    def _wait_for_bell(self, seconds: float) -> None:
        """Sleeps for `seconds`, or until someone is waiting for the spans."""
        deadline = time.monotonic() + seconds
        with suppress(Empty):
            while not self._bell.get(timeout=max(0, deadline - time.monotonic())):
                pass


def _counter_of_drops() -> FailureCounter:
    meter = metrics.get_meter(names.SCOPE)
    follow(meter, metrics.get_meter_provider())
    return FailureCounter(meter, "hookspan.spans.dropped", "{span}", "Spans that no backend got.")


def _setting(variable: str, default: int, least: int = 1) -> int:
    """A whole number from the environment. A bad value gets a warning and the default."""
    text = os.environ.get(variable, "").strip()
    if text and not (text.isdecimal() and int(text) >= least):
        warn_once(f"{variable} must be a whole number of at least {least}, not {text!r}, so it is ignored.")
        return default
    return int(text or default)
