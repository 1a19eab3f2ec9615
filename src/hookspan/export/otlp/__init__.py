"""Sends one OTLP request, and says what the backend answered.

OpenTelemetry's own exporters return only "failure", retry on their own clock, and add the environment's headers to any
endpoint. Those who call this need the cause, and leave it to `delivery` when to try again.
"""

from __future__ import annotations

from ..destination import Destination
from .base import Client


def client_for(destination: Destination, signal: str) -> Client:
    """A wrong endpoint, protocol or credential provider raises ValueError."""
    if destination.transport(signal) == "http":
        from .over_http import HttpClient

        return HttpClient(destination, signal)
    try:
        from .over_grpc import GrpcClient
    except ImportError as error:
        raise ImportError("OTLP over gRPC needs hookspan's `grpc` extra: install hookspan[grpc].") from error
    return GrpcClient(destination, signal)
