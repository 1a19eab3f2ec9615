"""`configure()`, which sets up OpenTelemetry's providers and exporters in one call, and the `Telemetry` that it
returns.
"""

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
_configured: list[tuple[dict[str, Any], Telemetry]] = []  # The first call's arguments and result, once it is made.


class Telemetry:
    """What `configure()` set up. Use it to wait until spans have been delivered.

    Attributes:
        tracer_provider: The global tracer provider, which may be the application's own.
        meter_provider: The global meter provider, which may be the application's own too.
    """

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
        """Sends the spans that have ended and the metrics so far, and waits for the backend.

        Call it where the process may be frozen or killed without warning, as at the end of a serverless handler. Spans
        that are still open stay open, and tracing goes on afterwards.

        Args:
            timeout: The most seconds to wait.

        Returns:
            Whether every span since the last flush was taken in that time, by the backend and by the local store if
                that is used. Metrics do not count. If only the application's own exporter is at work, this is its
                provider's answer.
        """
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
        """Ends open spans as interrupted, sends what is left, and stops the metrics. It runs by itself at exit.

        Spans that could not be delivered in time are dropped, with a warning.

        Args:
            timeout: The most seconds to wait. With None, a backend gets 3 seconds, and the local store is waited for
                unless it takes nothing for 30.

        Returns:
            Whether every span since the last flush was taken.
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
        self._drop_unsent(timeout)
        for queue in self._queues:
            queue.tell_total()
        self._shut_down_meters(deadline)
        return self._was_taken

    def _drop_unsent(self, timeout: float) -> None:
        for queue in self._queues:
            if not queue.unsent:
                continue
            cause = queue.problem or "it has not answered"
            waited = f"{timeout:g} s for the backend"
            if queue.is_local:
                waited = "for the local store"
            queue.drop(queue.unsent, "exit", f"it waited {waited} and gave up: {cause}")

    def _shut_down_meters(self, deadline: float) -> None:
        """Has the stopper's thread send the last metrics, so that a backend which hangs cannot hold up the exit."""
        if not self._meters or self._stop_meters.is_set():
            return
        if not self._stopper.is_alive():  # In a forked child.
            with suppress(RuntimeError):
                self._stopper = _in_background(self._stop)
        self._has_time_for_zeros = deadline - time.monotonic() > _SECONDS_FOR_ZEROS
        self._stop_meters.set()
        self._stopper.join(max(0.2, deadline - time.monotonic()))

    def _wait_for_store(self) -> None:
        for queue in self._queues:
            queue.hurry()
        for queue in self._queues:
            if queue.is_local:
                queue.wait_while_moving(_STORE_EXIT_SECONDS)

    def _flush_queues(self, timeout: float) -> bool:
        """Whether all queues delivered their spans. Each has a thread of its own, so all get the whole of `timeout`."""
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
        has_answered = bool(results)
        return has_answered and results != [False]

    def _stop(self) -> None:
        """The stopper's thread, which waits for the signal and then shuts the meter provider down."""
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

    Call it once, as the application starts. An argument that is left out comes from the standard `OTEL_*` variables. A
    tracer provider that the application has already set stays, with its own sampler and resource, and gains our
    exporter. A meter provider that it has set is left as it is. With `OTEL_SDK_DISABLED=true`, nothing is exported.

    Args:
        service_name: The resource's `service.name`.
        endpoint: The backend's OTLP URL, such as `http://localhost:4318`. One that ends in `/v1/traces` gets no
            metrics.
        headers: Headers for each request, such as an API key. They go only to the host that gets the traces.
        protocol: `http/protobuf`, which is the default, or `grpc`.
        sampler: An OpenTelemetry sampler, which decides which traces are kept.
        resource_attributes: More attributes of the resource, such as `deployment.environment.name`.
        metrics: Whether to export metrics too.
        policy: What to withhold and mask. It serves the exporter, and every client that has none of its own. The
            `HOOKSPAN_*` variables can make it withhold more, but never less.
        handle_sigterm: Whether a SIGTERM that the application does not handle first delivers the spans, and then kills
            the process as it would have.
        local: Whether traces go to the local store as well as to the endpoint. With None, `HOOKSPAN_LOCAL` decides.

    Returns:
        The providers, with a way to flush them. A second call changes nothing and returns the first one's result, with
            a warning if it asks for something else.

    Raises:
        TypeError: `policy` is no `Policy`, or `local` is no boolean.
        ValueError: The endpoint is no URL, the protocol is not supported, or a `HOOKSPAN_*` variable has a value that
            cannot be used.
    """
    arguments = dict(locals())
    if policy is not None and not isinstance(policy, Policy):
        raise TypeError(f"policy must be a hookspan.Policy, not {type(policy).__name__}.")
    if not isinstance(local, (bool, type(None))):
        raise TypeError(f"local must be True or False, not {type(local).__name__}.")
    with _lock:
        if _configured:
            first_arguments, telemetry = _configured[0]
            _warn_if_different(arguments, first_arguments)
            return telemetry

        queues: list[SpanQueue] = []
        meters = None
        if os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() != "true":
            neighbours = otlp_endpoints(trace.get_tracer_provider())
            destination = Destination(endpoint, headers, protocol, has_neighbour=bool(neighbours))
            resource = _resource_of(service_name, resource_attributes)
            metrics_kind = "none"
            if metrics:
                metrics_kind = destination.kind("metrics")
            if local is None:
                local = local_from_environment()
            in_force = held_to(policy_from_environment(), policy)
            queues = _trace(destination, neighbours, resource=resource, sampler=sampler, policy=in_force, local=local)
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


def _warn_if_different(arguments: dict[str, Any], first_arguments: dict[str, Any]) -> None:
    """Warns that a later call's arguments are ignored. A bare `configure()` gets no warning."""
    asks_for_something = arguments["local"] or any(value not in (None, True) for value in arguments.values())
    if asks_for_something and arguments != first_arguments:
        warn_once("hookspan.configure() was called again with other arguments. The first set-up stays.")


def _resource_of(service_name: str | None, attributes: Mapping[str, Any] | None) -> Resource:
    named = dict(attributes or {})
    if service_name:
        named["service.name"] = service_name
    return Resource.create(named)


def _trace(
    destination: Destination,
    neighbours: list[str | None],
    resource: Resource,
    sampler: Sampler | None,
    policy: Policy,
    local: bool,
) -> list[SpanQueue]:
    """Sets up the export of spans. Each place that they go to gets a queue, so that neither waits for the other."""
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
    """Whether the application's own exporter, which sends to `neighbour`, already reaches our destination."""
    url = destination.url("traces")
    if neighbour is None or url is None:  # Then both read the same variables, unless we were given an endpoint.
        return not destination.endpoint
    return neighbour.rstrip("/") in (url.rstrip("/"), origin_of(url))


def _measure(destination: Destination, kind: str, resource: Resource) -> MeterProvider | None:
    """Sets up the export of metrics, unless none is wanted or the application has a meter provider of its own."""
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
