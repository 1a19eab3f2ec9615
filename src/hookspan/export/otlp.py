"""Sends one OTLP request, and says what the backend answered.

OpenTelemetry's own exporters return only "failure", retry on their own clock, and add the environment's headers to any
endpoint. Those who call this need the cause, and decide for themselves when to try again.
"""

from __future__ import annotations

import gzip
import os
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import replace
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any
from urllib.parse import urljoin, urlsplit

import requests
from google.protobuf.message import DecodeError
from opentelemetry import context
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from .. import __version__
from .destination import Destination, origin_of
from .reply import Reply

_PASSING = (408, 429, 500, 502, 503, 504)
_SERVICES = {"traces": "trace.v1.TraceService", "metrics": "metrics.v1.MetricsService"}
_ADVICE = {
    401: "check its key",
    403: "check its key",
    404: "if its path is not the standard one, give the whole URL in OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
}


class Client(ABC):
    """`name` is the endpoint without its credentials, for messages."""

    DEFAULT_URL: str

    def __init__(self, destination: Destination, signal: str) -> None:
        self._signal = signal
        self._url = destination.url(signal) or self.DEFAULT_URL.format(signal)
        self._said_insecure = (destination.setting("INSECURE", signal) or "").lower() == "true"
        self._headers = destination.all_headers(signal)
        self._compresses = destination.setting("COMPRESSION", signal) in ("gzip", "deflate")
        self._authority, self._key, self._certificate = (
            destination.setting(name, signal) for name in ("CERTIFICATE", "CLIENT_KEY", "CLIENT_CERTIFICATE")
        )
        timeout = destination.setting("TIMEOUT", signal) or "10"
        try:
            self.timeout = float(timeout)
        except ValueError:
            raise ValueError(f"OTEL_EXPORTER_OTLP_TIMEOUT must be a number of seconds, not {timeout!r}.") from None
        parts = urlsplit(self._url)
        self.name = f"{parts.scheme}://{origin_of(self._url)}{parts.path}" if "//" in self._url else self._url

        self._connected_in = os.getpid()
        self._connect()

    def send(self, body: bytes) -> Reply:
        if self._connected_in != os.getpid():  # A forked child must not share its parent's connection.
            self._connected_in = os.getpid()
            self._connect()
        # Else an instrumented HTTP client would make a span of each export, for ever. OpenTelemetry's own
        # exporters use this key too, though it is not public.
        token = context.attach(context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True))
        try:
            reply = self._send(body)
        finally:
            context.detach(token)
        return replace(reply, cause=f"{self.name} did not take them ({reply.cause})") if reply.cause else reply

    @abstractmethod
    def _connect(self) -> None: ...

    @abstractmethod
    def _send(self, body: bytes) -> Reply: ...


def client_for(destination: Destination, signal: str) -> Client:
    """A wrong endpoint or protocol raises ValueError."""
    return _Grpc(destination, signal) if destination.transport(signal) == "grpc" else _Http(destination, signal)


class _Http(Client):
    DEFAULT_URL = "http://localhost:4318/v1/{}"

    def _connect(self) -> None:
        self._session = requests.Session()
        self._session.headers.update({"user-agent": f"hookspan/{__version__}", **self._headers})
        self._session.headers["content-type"] = "application/x-protobuf"
        if self._compresses:
            self._session.headers["content-encoding"] = "gzip"
        if self._certificate:
            self._session.cert = (self._certificate, self._key) if self._key else self._certificate
        if "authorization" in self._headers:  # Else a login in ~/.netrc would replace it.
            self._session.auth = lambda request: request

    def _send(self, body: bytes) -> Reply:
        body = gzip.compress(body, 1) if self._compresses else body
        try:
            response = self._post(self._url, body)
            moved_to = urljoin(self._url, response.headers.get("location", ""))
            if response.is_redirect and origin_of(moved_to) == origin_of(self._url):  # The key goes to no other host.
                response = self._post(moved_to, body)
        except requests.Timeout:
            return Reply("later", f"no answer in {self.timeout:g} s")
        except requests.exceptions.SSLError:
            return Reply("refused", "its certificate is not trusted; see OTEL_EXPORTER_OTLP_CERTIFICATE")
        except (requests.exceptions.InvalidHeader, UnicodeError):  # Their text would show the header.
            return Reply("refused", "a header has a character that HTTP does not allow")
        except OSError:
            return Reply("later", "no connection")
        status = response.status_code
        cause = f"HTTP {status}; {_ADVICE[status]}" if status in _ADVICE else f"HTTP {status}"
        if 200 <= status < 300:
            return _taken(response.content)
        if status in _PASSING:
            return Reply("later", cause, _seconds_until(response.headers.get("retry-after", "")))
        return Reply("too large" if status == 413 else "refused", cause)

    def _post(self, url: str, body: bytes) -> requests.Response:
        return self._session.post(url, body, timeout=self.timeout, verify=self._authority, allow_redirects=False)


class _Grpc(Client):
    DEFAULT_URL = "http://localhost:4317"

    def _connect(self) -> None:
        try:
            import grpc
        except ImportError as error:
            raise ImportError("OTLP over gRPC needs hookspan's `grpc` extra: install hookspan[grpc].") from error

        compression = grpc.Compression.Gzip if self._compresses else None
        target = origin_of(self._url) if "//" in self._url else self._url
        if self._url.startswith("http://") or (self._said_insecure and not self._url.startswith("https://")):
            channel = grpc.insecure_channel(target, compression=compression)
        else:
            files = [
                Path(path).read_bytes() if path else None for path in (self._authority, self._key, self._certificate)
            ]
            channel = grpc.secure_channel(target, grpc.ssl_channel_credentials(*files), compression=compression)
        self._export: Any = channel.unary_unary(f"/opentelemetry.proto.collector.{_SERVICES[self._signal]}/Export")

    def _send(self, body: bytes) -> Reply:
        import grpc

        try:
            return _taken(self._export(body, timeout=self.timeout, metadata=tuple(self._headers.items())))
        except grpc.RpcError as error:
            code = error.code().name
            if code == "RESOURCE_EXHAUSTED" and "larger than max" in (error.details() or ""):
                return Reply("too large", f"gRPC {code}")
            passing = ("CANCELLED", "DEADLINE_EXCEEDED", "RESOURCE_EXHAUSTED", "ABORTED", "OUT_OF_RANGE", "UNAVAILABLE")
            return Reply("later" if code in passing else "refused", f"gRPC {code}")


def _taken(answer: bytes) -> Reply:
    with suppress(DecodeError):  # Some backends answer in JSON.
        partly = ExportTraceServiceResponse.FromString(answer).partial_success
        return Reply("taken", partly.error_message[:200], rejected=partly.rejected_spans)
    return Reply("taken")


def _seconds_until(retry_after: str) -> float | None:
    if retry_after.strip().isdecimal():
        return float(retry_after)
    with suppress(ValueError, TypeError):
        return max(0, parsedate_to_datetime(retry_after).timestamp() - time.time())
    return None
