"""Where spans and metrics go, from arguments and the standard `OTEL_*` variables."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from opentelemetry.util.re import parse_env_headers

from .._faults import warn_once

_PROTOCOLS = {"http/protobuf": "http", "http": "http", "grpc": "grpc"}
_TRACES_PATH = "/v1/traces"
_DEFAULT_TIMEOUT = 10.0
_CREDENTIAL_PROVIDERS = "opentelemetry_otlp_credential_provider"  # A group of entry points.


@dataclass(frozen=True)
class Destination:
    """The settings of an OTLP exporter: those given in code and, for what is None, the variables in `env`.

    A `signal` is "traces" or "metrics".
    """

    endpoint: str | None = None
    headers: Mapping[str, str] | None = None
    protocol: str | None = None
    env: Mapping[str, str] = field(default_factory=lambda: dict(os.environ))
    has_neighbour: bool = False  # The application has an OTLP exporter too, which the variables may be for.

    def kind(self, signal: str) -> str:
        """Where the signal goes: "otlp", "console", "none" or, for traces with nowhere else to go, "store"."""
        if self.endpoint and signal == "traces":
            return "otlp"
        kind = self._named_exporter(signal)
        if kind is None:
            if self.url(signal):
                kind = "otlp"
            elif signal == "traces":
                kind = "store"
            else:
                kind = "none"
        if kind == "otlp" and signal == "metrics" and self._takes_only_traces():
            return "none"
        return kind

    def _named_exporter(self, signal: str) -> str | None:
        """The kind that `OTEL_TRACES_EXPORTER` or `OTEL_METRICS_EXPORTER` asks for, or None if it is not set."""
        variable = f"OTEL_{signal.upper()}_EXPORTER"
        named = [name.strip() for name in self.env.get(variable, "").lower().split(",") if name.strip()]
        if not named:
            return None
        if "otlp" in named:
            chosen = "otlp"
        elif "console" in named:
            chosen = "console"
        else:
            chosen = "none"
        # The variable is shared with the application's other tools, so a name that is not ours is no mistake.
        if skipped := [name for name in named if name not in (chosen, "none")]:
            warn_once(f"hookspan.configure() sets up one of otlp and console, and skips {variable}={skipped[0]}.")
        return chosen

    def _takes_only_traces(self) -> bool:
        """Whether the endpoint that metrics would go to is a URL for traces."""
        endpoint = self.endpoint or self.setting("ENDPOINT", "metrics") or ""
        return urlsplit(endpoint).path.rstrip("/").endswith(_TRACES_PATH)

    def url(self, signal: str) -> str | None:
        """The signal's URL, if there is an endpoint. Over HTTP, one that the signals share gets the signal's path."""
        specific = None
        if not self.endpoint:
            specific = self._variable(f"{signal.upper()}_ENDPOINT")
        url = specific or self.endpoint or self._variable("ENDPOINT")
        if url is None or self.transport(signal) == "grpc":
            return url
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError(f"The OTLP endpoint {url!r} must be a URL, such as http://localhost:4318.")
        if specific:
            return specific
        base = parts.path.rstrip("/").removesuffix(_TRACES_PATH)
        return parts._replace(path=f"{base}/v1/{signal}").geturl()

    def transport(self, signal: str) -> str:
        """Either "http" or "grpc"."""
        protocol = self.protocol or self.setting("PROTOCOL", signal) or "http"
        if protocol.lower() not in _PROTOCOLS:
            raise ValueError(f"The OTLP protocol {protocol!r} is not supported: use http/protobuf or grpc.")
        return _PROTOCOLS[protocol.lower()]

    def all_headers(self, signal: str) -> dict[str, str]:
        """The headers for the signal's requests. They hold keys, so each set goes only to the host that it was given
        with.
        """
        own = {name.lower(): value for name, value in (self.headers or {}).items()}
        if origin_of(self.url(signal) or "") != origin_of(self.url("traces") or self.url(signal) or ""):
            own = {}
        if not self._takes_keys_of_variables(signal, has_own=bool(own)):
            return own
        return {**parse_env_headers(self.setting("HEADERS", signal) or "", liberal=True), **own}

    def credential_provider(self, signal: str) -> Callable[[], object] | None:
        """The function that OpenTelemetry's variable for Python names. It makes a session, or gRPC's credentials."""
        prefix = f"OTEL_PYTHON_EXPORTER_OTLP_{self.transport(signal).upper()}"
        for variable in f"{prefix}_{signal.upper()}_CREDENTIAL_PROVIDER", f"{prefix}_CREDENTIAL_PROVIDER":
            name = self.env.get(variable, "").strip()
            if name and self._takes_keys_of_variables(signal, has_own=bool(self.headers)):
                return _installed_provider(name, variable)
        return None

    def _takes_keys_of_variables(self, signal: str, has_own: bool) -> bool:
        """Whether the keys in the variables are meant for this endpoint, which may have been given in code."""
        if not self.endpoint:
            return True
        if theirs := self.setting("ENDPOINT", signal):
            return origin_of(theirs) == origin_of(self.endpoint)
        return not (has_own or self.has_neighbour)

    def timeout(self, signal: str) -> float | None:
        """The seconds that one request may take, or None for no limit."""
        text = self.setting("TIMEOUT", signal)
        if text is None:
            return _DEFAULT_TIMEOUT
        try:
            number = float(text)
        except ValueError:
            number = math.nan
        if not 0 <= number < 2**31:
            warn_once(f"OTEL_EXPORTER_OTLP_TIMEOUT must be a plain number, not {text!r}, so it is ignored.")
            return _DEFAULT_TIMEOUT
        if number == 0:
            return None
        # The specification counts in milliseconds, and OpenTelemetry for Python in seconds. Users follow either.
        if number >= 1000:
            return number / 1000
        return number

    def compression(self, signal: str) -> str | None:
        """One of "gzip", "deflate" and None."""
        name = (self.setting("COMPRESSION", signal) or "none").lower()
        if name in ("gzip", "deflate"):
            return name
        if name != "none":
            warn_once(f"OTEL_EXPORTER_OTLP_COMPRESSION must be gzip, deflate or none, not {name!r}, so it is ignored.")
        return None

    def uses_tls(self, url: str, signal: str) -> bool:
        """The scheme decides. A gRPC endpoint may have none."""
        if url.lower().startswith(("http://", "https://")):
            return url.lower().startswith("https://")
        insecure = (self.setting("INSECURE", signal) or "false").lower()
        if insecure not in ("true", "false"):
            warn_once(f"OTEL_EXPORTER_OTLP_INSECURE must be true or false, not {insecure!r}, so it is ignored.")
        return insecure != "true"

    def setting(self, name: str, signal: str) -> str | None:
        """`OTEL_EXPORTER_OTLP_<name>`, unless the signal has its own."""
        return self._variable(f"{signal.upper()}_{name}") or self._variable(name)

    def _variable(self, name: str) -> str | None:
        return self.env.get(f"OTEL_EXPORTER_OTLP_{name}", "").strip() or None


def _installed_provider(name: str, variable: str) -> Callable[[], object]:
    from importlib.metadata import entry_points

    for entry_point in entry_points(group=_CREDENTIAL_PROVIDERS, name=name):
        provider: Callable[[], object] = entry_point.load()
        return provider
    raise ValueError(f"{variable} names {name!r}, but no installed package has such a credential provider.")


def origin_of(url: str) -> str:
    """The host and port. A gRPC endpoint may have no scheme."""
    if "//" not in url:
        url = f"//{url}"
    return urlsplit(url).netloc.rpartition("@")[2].lower()


def local_from_environment() -> bool:
    """Whether `HOOKSPAN_LOCAL` asks for traces in the local store as well as at the endpoint."""
    value = os.environ.get("HOOKSPAN_LOCAL", "").strip().lower()
    if value in ("true", "1", "yes", "on"):
        return True
    if value not in ("", "false", "0", "no", "off"):
        warn_once(f"HOOKSPAN_LOCAL must be true or false, not {value!r}, so it is ignored.")
    return False
