"""`configure()`: providers and exporters in one line."""

from __future__ import annotations

import atexit
import os
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from opentelemetry import metrics as metrics_api
from opentelemetry import trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.sampling import Sampler

from .. import __version__, _running
from .. import _names as names
from .._faults import contained, warn_once
from ..privacy import Policy
from ..privacy.policy import Default, held_to, policy_from_environment
from ..tracker import failures
from . import endings, senders
from .destination import Destination, local_from_environment, origin_of
from .neighbours import otlp_endpoints
from .queue import SpanQueue
from .scrubbing import SpanScrubber

EXIT_SECONDS = 3.0
_STORE_EXIT_SECONDS = 30.0  # A backend may be down for hours, but a store that is busy will soon be free.
_SECONDS_FOR_ZEROS = 1.0  # With less time left, one more export could cost us the last one, which has the counts.

_lock = threading.Lock()
_configured: list[tuple[dict[str, Any], Telemetry]] = []


class Telemetry:
    """What `configure()` set up. The providers are the global ones, which may be the application's own."""

    def __init__(self, queues: list[SpanQueue], meters: MeterProvider | None) -> None:
        self.tracer_provider = trace.get_tracer_provider()
        self.meter_provider = metrics_api.get_meter_provider()
        self._queues = queues
        self._meters = meters
        self._shut_down_in: int | None = None  # A process id, since a forked child has its own ending to come.
        self._was_taken = True
        self._has_time_for_zeros = False
        self._stop_meters = threading.Event()
        self._stopper = _in_background(self._stop)  # Now, because Python 3.12 starts no thread while it exits.
        for queue in queues:
            queue.on_shutdown = self.shutdown
        if queues:
            queues[0].on_new_process = partial(endings.before_worker_exits, self.shutdown)

    def flush(self, timeout: float = 10) -> bool:
        """Sends what has ended. Returns whether the backend took every span since the last flush, within `timeout`."""
        _running.release_all()
        deadline = time.monotonic() + timeout
        meters = self._meters
        measuring = None
        if meters and not self._stop_meters.is_set():
            measuring = _in_background(partial(_flush_metrics, meters, timeout))
        was_taken = self._flush_spans(timeout)
        if measuring:
            measuring.join(deadline - time.monotonic())
        return was_taken

    def shutdown(self, timeout: float | None = None) -> bool:
        """Ends open spans as interrupted, flushes, and returns what `flush` would. It runs by itself at exit.

        With no `timeout`, a backend gets 3 seconds. The local store is waited for, unless it takes nothing for 30.
        """
        _running.end_all()
        has_more = self._was_taken and any(queue.unsent for queue in self._queues)
        if self._shut_down_in == os.getpid() and not has_more:
            return self._was_taken
        self._shut_down_in = os.getpid()
        if timeout is None:
            timeout = EXIT_SECONDS
            self._wait_for_store()
        deadline = time.monotonic() + timeout
        self._was_taken = self._flush_queues(timeout)
        for queue in self._queues:
            if queue.unsent:
                cause = queue.problem or "it has not answered"
                waited = f"{timeout:g} s for the backend"
                if queue.is_local:
                    waited = "for the local store"
                queue.drop(queue.unsent, "exit", f"it waited {waited} and gave up: {cause}")
        if self._meters and not self._stop_meters.is_set():
            if not self._stopper.is_alive():  # In a forked child.
                with suppress(RuntimeError):
                    self._stopper = _in_background(self._stop)
            self._has_time_for_zeros = deadline - time.monotonic() > _SECONDS_FOR_ZEROS
            self._stop_meters.set()
            self._stopper.join(max(0.2, deadline - time.monotonic()))
        return self._was_taken

    def _wait_for_store(self) -> None:
        for queue in self._queues:
            queue.hurry()
        for queue in self._queues:
            if queue.is_local:
                queue.wait_while_moving(_STORE_EXIT_SECONDS)

    def _flush_queues(self, timeout: float) -> bool:
        """Each has a thread of its own, so all get the whole of `timeout`."""
        deadline = time.monotonic() + timeout
        for queue in self._queues:
            queue.hurry()
        were_taken = [queue.force_flush(int((deadline - time.monotonic()) * 1000)) for queue in self._queues]
        return all(were_taken)

    def _flush_spans(self, timeout: float) -> bool:
        if self._queues:
            return self._flush_queues(timeout)
        # The exporter is the application's own, so its word is all that we have.
        results: list[object] = []
        flush = getattr(self.tracer_provider, "force_flush", lambda milliseconds: True)
        _in_background(lambda: results.append(flush(int(timeout * 1000)))).join(timeout)
        return results not in ([], [False])

    def _stop(self) -> None:
        self._stop_meters.wait()
        if not self._meters:
            return
        if self._has_time_for_zeros and failures.is_holding():
            # Their zeros go out now, and the failures themselves as the provider shuts down.
            contained(self._meters.force_flush)(EXIT_SECONDS * 1000)
        contained(self._meters.shutdown)()


def configure(
    *,
    service_name: str | None = None,
    endpoint: str | None = None,
    headers: Mapping[str, str] | None = None,
    protocol: str | None = None,
    sampler: Sampler | None = None,
    resource_attributes: Mapping[str, Any] | None = None,
    metrics: bool = True,
    policy: Policy | None = None,
    handle_sigterm: bool = True,
    local: bool | None = None,
) -> Telemetry:
    """Sends traces and metrics to an OTLP endpoint or, with none, traces to the local store.

    An argument that is left out comes from the standard `OTEL_*` variables. An endpoint that ends in `/v1/traces`
    gets no metrics. `policy` serves the exporter, and every client that has none of its own. With `handle_sigterm`, a
    SIGTERM that the application does not handle first delivers the spans, and then kills the process as it would have.

    With `local`, or `HOOKSPAN_LOCAL=true`, traces go to the local store as well as to the endpoint.

    A provider that the application has set stays, and gains our exporter. A second call changes nothing.
    """
    arguments = dict(locals())
    if policy is not None and not isinstance(policy, Policy):
        raise TypeError(f"policy must be a hookspan.Policy, not {type(policy).__name__}.")
    if not isinstance(local, (bool, type(None))):
        raise TypeError(f"local must be True or False, not {type(local).__name__}.")
    with _lock:
        if _configured:
            asks_for_something = local or any(value not in (None, True) for value in arguments.values())
            if arguments != _configured[0][0] and asks_for_something:
                warn_once("hookspan.configure() was called again with other arguments. The first set-up stays.")
            return _configured[0][1]
        queues: list[SpanQueue] = []
        meters = None
        if os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() != "true":
            neighbours = otlp_endpoints(trace.get_tracer_provider())
            destination = Destination(endpoint, headers, protocol, has_neighbour=bool(neighbours))
            named = {"service.name": service_name} if service_name else {}
            resource = Resource.create({**(resource_attributes or {}), **named})
            metrics_kind = destination.kind("metrics") if metrics else "none"
            if local is None:
                local = local_from_environment()
            in_force = held_to(policy_from_environment(), policy)
            queues = _trace(destination, neighbours, resource, sampler, in_force, local)
            meters = _measure(destination, metrics_kind, resource)
            for queue in queues:
                queue.start_counting()
        Default.policy = policy
        telemetry = Telemetry(queues, meters)
        _configured.append((arguments, telemetry))
        atexit.register(telemetry.shutdown)
        if handle_sigterm and queues:
            endings.before_sigterm(telemetry.shutdown, partial(telemetry.flush, EXIT_SECONDS))
        return telemetry


def _trace(
    destination: Destination,
    neighbours: list[str | None],
    resource: Resource,
    sampler: Sampler | None,
    policy: Policy,
    local: bool,
) -> list[SpanQueue]:
    """A queue for each place that spans go to, so that neither waits for the other."""
    kind = destination.kind("traces")
    provider: Any = trace.get_tracer_provider()
    is_unset = isinstance(provider, trace.ProxyTracerProvider)
    if not is_unset and not hasattr(provider, "add_span_processor"):
        warn_once("The application's tracer provider takes no span processors, so hookspan adds no exporter.")
        return []
    if kind == "otlp" and any(_is_same(neighbour, destination) for neighbour in neighbours):
        warn_once(
            "The application already exports to this endpoint, so hookspan adds no exporter. Its own spans pass the "
            "gate; to scrub the application's too, wrap that exporter in hookspan.ScrubbingSpanExporter."
        )
        kind = "none"

    queues = {}
    if kind != "none":
        queues[kind] = _queue(destination, kind, policy, is_copy=False)
    if local and kind != "store":
        queues["store"] = _queue(destination, "store", policy, is_copy=True)
    if is_unset:
        provider = TracerProvider(sampler, resource, shutdown_on_exit=False)
        trace.set_tracer_provider(provider)
    for queue in queues.values():
        provider.add_span_processor(queue)
    if "store" in queues:
        from .local import show_running

        _running.watchers.append(partial(show_running, queues["store"], provider))
    return list(queues.values())


def _queue(destination: Destination, kind: str, policy: Policy, is_copy: bool) -> SpanQueue:
    send = senders.span_sender(destination, kind, is_copy)
    scrubber = SpanScrubber(policy)
    return SpanQueue(lambda spans: send(scrubber.scrubbed(spans)), is_local=kind == "store", is_copy=is_copy)


def _is_same(neighbour: str | None, destination: Destination) -> bool:
    url = destination.url("traces")
    if neighbour is None or url is None:  # Then both read the same variables, unless we were given an endpoint.
        return not destination.endpoint
    return neighbour.rstrip("/") in (url.rstrip("/"), origin_of(url))


def _measure(destination: Destination, kind: str, resource: Resource) -> MeterProvider | None:
    provider = metrics_api.get_meter_provider()
    is_unset = type(provider).__module__.startswith("opentelemetry.") and "Proxy" in type(provider).__name__
    if kind == "none" or not is_unset:
        return None
    reader = PeriodicExportingMetricReader(senders.metric_exporter(destination, kind))
    ours = MeterProvider([reader], resource, shutdown_on_exit=False)
    for version in __version__, None:  # The clients' meter, and the queue's.
        failures.follow(ours.get_meter(names.SCOPE, version), ours, is_ours=True)
    metrics_api.set_meter_provider(ours)
    return ours


@contained
def _flush_metrics(meters: MeterProvider, timeout: float) -> None:
    meters.force_flush(timeout * 1000)
    if failures.is_holding():  # That sent their zeros.
        meters.force_flush(timeout * 1000)


def _in_background(work: Callable[[], object]) -> threading.Thread:
    thread = threading.Thread(target=work, name="hookspan", daemon=True)
    thread.start()
    return thread
