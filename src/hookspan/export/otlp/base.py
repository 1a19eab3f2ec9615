"""What a request over HTTP and one over gRPC have in common."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from dataclasses import replace
from urllib.parse import urlsplit

from opentelemetry import context
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from ..._faults import warn_once
from ..destination import Destination, origin_of
from ..reply import Reply

_LONGEST_CAUSE = 300
_SHORTEST_KEY = 8


class Client(ABC):
    """A connection to one endpoint for one signal. `name` is the endpoint without its credentials, for messages."""

    DEFAULT_URL: str

    def __init__(self, destination: Destination, signal: str) -> None:
        self._signal = signal
        self._url = destination.url(signal) or self.DEFAULT_URL.format(signal)
        self._headers = destination.all_headers(signal)
        self._timeout = destination.timeout(signal)
        self._compression = destination.compression(signal)
        self._make_credentials = destination.credential_provider(signal)
        self._uses_tls = destination.uses_tls(self._url, signal)
        self._authority = destination.setting("CERTIFICATE", signal)
        self._key = destination.setting("CLIENT_KEY", signal)
        self._certificate = destination.setting("CLIENT_CERTIFICATE", signal)
        self.name = _without_credentials(self._url)

        self._has_passed_on_warning = False
        self._connected_in: int | None = None  # A process id, since a forked child must not share the connection.
        if not self._unreadable_file():
            self._connect_once()

    def send(self, body: bytes) -> Reply:
        """Makes one attempt."""
        # Else an instrumented HTTP client would make a span of each export, for ever. OpenTelemetry's own
        # exporters use this key too, though it is not public.
        token = context.attach(context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True))
        try:
            if problem := self._unreadable_file():
                return self._explained(Reply("refused", problem))
            self._connect_once()
            return self._explained(self._send(body))
        finally:
            context.detach(token)

    @abstractmethod
    def _connect(self) -> None: ...

    @abstractmethod
    def _send(self, body: bytes) -> Reply: ...

    def _connect_once(self) -> None:
        if self._connected_in != os.getpid():
            self._connect()
            self._connected_in = os.getpid()

    def _unreadable_file(self) -> str | None:
        """Names a file that TLS needs and cannot have. The libraries would report only a failed connection."""
        if not self._uses_tls:
            return None
        files = {"CERTIFICATE": self._authority, "CLIENT_KEY": self._key, "CLIENT_CERTIFICATE": self._certificate}
        for name, path in files.items():
            if path and not os.access(path, os.R_OK):
                return f"OTEL_EXPORTER_OTLP_{name} names {path}, which cannot be read"
        return None

    def _explained(self, reply: Reply) -> Reply:
        """The reply, with a cause that names the endpoint."""
        cause = self._fit_to_show(reply.cause)
        if reply.verdict != "taken":
            return replace(reply, cause=f"{self.name} did not take them ({cause})")
        if reply.rejected:
            return replace(reply, cause=f"{self.name} rejected them ({cause or 'it gave no reason'})")
        if cause and not self._has_passed_on_warning:
            self._has_passed_on_warning = True
            warn_once(f"{self.name} took the {self._signal}, with a warning: {cause}")
        return Reply("taken")

    def _fit_to_show(self, cause: str) -> str:
        """A cause may quote the backend, which may in turn quote our key, at any length and with any characters."""
        for value in self._headers.values():
            for word in str(value).split():
                if len(word) >= _SHORTEST_KEY:
                    cause = cause.replace(word, "[REDACTED]")
        one_line = " ".join(cause.split())[:_LONGEST_CAUSE]
        return "".join(character for character in one_line if character.isprintable())


def reply_to_success(answer: bytes) -> Reply:
    """Reads the answer to a request that was taken, in whole or in part. Raises DecodeError if it is no protobuf."""
    # The answer to metrics has the same fields, under other names.
    partly = ExportTraceServiceResponse.FromString(answer).partial_success
    return Reply("taken", partly.error_message, rejected=max(0, partly.rejected_spans))


def _without_credentials(url: str) -> str:
    if "//" not in url:  # A gRPC endpoint may be a bare host and port.
        return url
    parts = urlsplit(url)
    return f"{parts.scheme}://{origin_of(url)}{parts.path}"
