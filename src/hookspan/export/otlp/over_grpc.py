"""OTLP over gRPC, which needs the `grpc` extra."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import Any

import grpc
from google.protobuf.message import DecodeError
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status

from ..destination import origin_of
from ..reply import Reply
from .base import Client, reply_to_success

_SERVICES = {"traces": "trace.v1.TraceService", "metrics": "metrics.v1.MetricsService"}
_COMPRESSIONS = {None: None, "gzip": grpc.Compression.Gzip, "deflate": grpc.Compression.Deflate}
# OTLP would have RESOURCE_EXHAUSTED tried again only with a `RetryInfo`. OpenTelemetry's exporter for Python always
# does so, and rate limiters count on that.
_PASSING = (
    "ABORTED",
    "CANCELLED",
    "DATA_LOSS",
    "DEADLINE_EXCEEDED",
    "OUT_OF_RANGE",
    "RESOURCE_EXHAUSTED",
    "UNAVAILABLE",
)
# After an outage a channel would by default fail every call for up to two minutes, without trying to connect.
_OPTIONS = [("grpc.initial_reconnect_backoff_ms", 250), ("grpc.max_reconnect_backoff_ms", 1000)]


class GrpcClient(Client):
    """Sends one signal's requests to an endpoint over a gRPC channel."""

    DEFAULT_URL = "http://localhost:4317"

    def _connect(self) -> None:
        target = self._url
        if "//" in target:
            target = origin_of(target)
        compression = _COMPRESSIONS[self._compression]
        if self._uses_tls:
            channel = grpc.secure_channel(target, self._credentials(), options=_OPTIONS, compression=compression)
        else:
            channel = grpc.insecure_channel(target, options=_OPTIONS, compression=compression)
        self._export: Any = channel.unary_unary(f"/opentelemetry.proto.collector.{_SERVICES[self._signal]}/Export")

    def _credentials(self) -> grpc.ChannelCredentials:
        if not self._make_credentials:
            return grpc.ssl_channel_credentials(
                root_certificates=_read(self._authority),
                private_key=_read(self._key),
                certificate_chain=_read(self._certificate),
            )
        made = self._make_credentials()
        if not isinstance(made, grpc.ChannelCredentials):
            raise ValueError(f"The OTLP credential provider must give ChannelCredentials, not {type(made).__name__}.")
        return made

    def _send(self, body: bytes) -> Reply:
        try:
            answer = self._export(body, timeout=self._timeout, metadata=tuple(self._headers.items()))
            return reply_to_success(answer)
        except grpc.RpcError as error:
            return _read_failure(error)
        except DecodeError:
            return Reply("refused", "its answer is not OTLP")
        except ValueError:  # Its text would show the header.
            return Reply("refused", "a header has a character that gRPC does not allow")


def _read(path: str | None) -> bytes | None:
    if path is None:
        return None
    return Path(path).read_bytes()


def _read_failure(error: grpc.RpcError) -> Reply:
    code = error.code().name
    details = error.details() or ""
    cause = f"gRPC {code}"
    if details:
        cause += f": {details}"
    # gRPC has no code of its own for a large message. These are the words of its libraries for Go and C, and for Java.
    if code == "RESOURCE_EXHAUSTED" and ("larger than max" in details or "exceeds maximum size" in details):
        return Reply("too large", cause)
    if code in _PASSING:
        return Reply("later", cause, retry_after=_seconds_asked_for(error))
    return Reply("refused", cause, blames_data=code == "INVALID_ARGUMENT")


def _seconds_asked_for(error: grpc.RpcError) -> float | None:
    """OTLP puts a `RetryInfo` among the details of the status. Some servers send it as a trailer of its own."""
    trailers: Any = error.trailing_metadata() or ()
    by_name = dict(trailers)
    asked = RetryInfo()
    with suppress(DecodeError):
        asked.ParseFromString(by_name.get("google.rpc.retryinfo-bin", b""))
        for detail in Status.FromString(by_name.get("grpc-status-details-bin", b"")).details:
            detail.Unpack(asked)  # It passes over a detail of another type.
    return max(0, asked.retry_delay.ToMilliseconds() / 1000) or None
