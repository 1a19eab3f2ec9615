"""Where spans and metrics go, from arguments and the standard `OTEL_*` variables."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from opentelemetry.util.re import parse_env_headers

from .._faults import warn_once

_PROTOCOLS = {"http/protobuf": "http", "http": "http", "grpc": "grpc"}
_TRACES_PATH = "/v1/traces"


@dataclass(frozen=True)
class Destination:
    """What is None comes from `env`. A `signal` is "traces" or "metrics"."""

    endpoint: str | None = None
    headers: Mapping[str, str] | None = None
    protocol: str | None = None
    env: Mapping[str, str] = field(default_factory=lambda: dict(os.environ))
    has_neighbour: bool = False  # The application has an OTLP exporter too, which the variables may be for.

    def kind(self, signal: str) -> str:
        """One of "otlp", "console", "none" and, for traces with nowhere else to go, "store"."""
        if self.endpoint and signal == "traces":
            return "otlp"
        shared = self.endpoint or self.setting("ENDPOINT", "metrics") or ""
        is_for_traces_only = signal == "metrics" and urlsplit(shared).path.rstrip("/").endswith(_TRACES_PATH)
        otlp = "none" if is_for_traces_only else "otlp"
        variable = f"OTEL_{signal.upper()}_EXPORTER"
        named = [name.strip() for name in self.env.get(variable, "").lower().split(",") if name.strip()]
        if not named and self.url(signal):
            return otlp
        if not named:
            return "store" if signal == "traces" else "none"
        # The variable is shared with the application's other tools, so a name that is not ours is no mistake.
        chosen = next((kind for kind in ("otlp", "console") if kind in named), "none")
        if skipped := [name for name in named if name not in (chosen, "none")]:
            warn_once(f"hookspan.configure() sets up one of otlp and console, and skips {variable}={skipped[0]}.")
        return otlp if chosen == "otlp" else chosen

    def url(self, signal: str) -> str | None:
        specific = None if self.endpoint else self._variable(f"{signal.upper()}_ENDPOINT")
        url = specific or self.endpoint or self._variable("ENDPOINT")
        if url is None or self.transport(signal) == "grpc":
            return url
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError(f"The OTLP endpoint {url!r} must be a URL, such as http://localhost:4318.")
        base = parts.path.rstrip("/").removesuffix(_TRACES_PATH)
        return specific or parts._replace(path=f"{base}/v1/{signal}").geturl()

    def transport(self, signal: str) -> str:
        protocol = self.protocol or self.setting("PROTOCOL", signal) or "http"
        if protocol.lower() not in _PROTOCOLS:
            raise ValueError(f"The OTLP protocol {protocol!r} is not supported: use http/protobuf or grpc.")
        return _PROTOCOLS[protocol.lower()]

    def all_headers(self, signal: str) -> dict[str, str]:
        """Headers hold keys, so each set goes only to the host that it was given with."""
        own = {name.lower(): value for name, value in (self.headers or {}).items()}
        if origin_of(self.url(signal) or "") != origin_of(self.url("traces") or self.url(signal) or ""):
            own = {}
        theirs = self.setting("ENDPOINT", signal)
        if self.endpoint and (origin_of(theirs) != origin_of(self.endpoint) if theirs else own or self.has_neighbour):
            return own
        return {**parse_env_headers(self.setting("HEADERS", signal) or "", liberal=True), **own}

    def setting(self, name: str, signal: str) -> str | None:
        """`OTEL_EXPORTER_OTLP_<name>`, unless the signal has its own."""
        return self._variable(f"{signal.upper()}_{name}") or self._variable(name)

    def _variable(self, name: str) -> str | None:
        return self.env.get(f"OTEL_EXPORTER_OTLP_{name}", "").strip() or None


def origin_of(url: str) -> str:
    """The host and port. A gRPC endpoint may have no scheme."""
    return urlsplit(url if "//" in url else f"//{url}").netloc.rpartition("@")[2].lower()


def local_from_environment() -> bool:
    """Whether `HOOKSPAN_LOCAL` asks for traces in the local store as well as at the endpoint."""
    value = os.environ.get("HOOKSPAN_LOCAL", "").strip().lower()
    if value in ("true", "1", "yes", "on"):
        return True
    if value not in ("", "false", "0", "no", "off"):
        warn_once(f"HOOKSPAN_LOCAL must be true or false, not {value!r}, so it is ignored.")
    return False
