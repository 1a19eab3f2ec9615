"""The keywords that every entry point takes: how they are checked, combined, and made into a traced connection."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypedDict

from opentelemetry import context as otel
from opentelemetry import metrics, trace
from opentelemetry.sdk.trace import SpanLimits

from .. import __version__
from .. import _names as names
from .._json import mapping
from ..agents.claude.settings import (
    config_folder,
    provider_of,
    server_of,
)
from ..privacy import Gate, Policy
from ..privacy.policy import Default, held_to, policy_from_environment
from ..tracker import failures
from ..tracker.caller import Value, checked
from ..tracker.labels import checked_names
from . import flushing
from .configuration import Configuration
from .connection import Connection
from .guarding import Guarding
from .guards import GuardedTracker
from .options import resumed_by, teach_paths, teach_secrets

# Each keyword, a test of its value, and what the error says that the value must be.
_CHECKS: tuple[tuple[str, Callable[[object], bool], str], ...] = (
    ("tracer_provider", lambda value: hasattr(value, "get_tracer"), "a TracerProvider"),
    ("meter_provider", lambda value: hasattr(value, "get_meter"), "a MeterProvider"),
    ("policy", lambda value: isinstance(value, Policy), "a hookspan.Policy"),
    ("agent_name", lambda value: isinstance(value, str), "a string"),
    ("metric_attributes", lambda value: isinstance(value, (list, tuple, set, frozenset)), "a list of names"),
    ("track_files", lambda value: isinstance(value, bool), "True or False"),
)


class Keywords(TypedDict, total=False):
    """The keywords as the application writes them. `TracedClient` says what each one means."""

    tracer_provider: trace.TracerProvider | None
    meter_provider: metrics.MeterProvider | None
    policy: Policy | None
    agent_name: str | None
    attributes: Mapping[str, Value] | None
    metric_attributes: Sequence[str] | None
    track_files: bool | None


@dataclass(frozen=True)
class Settings:
    """The keywords, once they have been checked.

    None stands for "not given", so that a client's settings can be laid over those of `instrument()`.
    """

    tracer_provider: trace.TracerProvider | None = None
    meter_provider: metrics.MeterProvider | None = None
    policy: Policy | None = None
    agent_name: str | None = None
    attributes: Mapping[str, Value] | None = None
    metric_attributes: Sequence[str] | None = None
    track_files: bool | None = None
    # Read as the keywords are given, so that a mistake in a variable raises there and not in a traced run.
    from_variables: Policy = field(default_factory=policy_from_environment)

    @classmethod
    def of(cls, keywords: Keywords) -> Settings:
        """Checks the application's keywords, and copies those that it could change afterwards."""
        given: dict[str, Any] = dict(keywords)
        unknown = sorted(given.keys() - Keywords.__annotations__.keys())
        if unknown:
            raise TypeError(f"Unknown keyword {unknown[0]!r}; hookspan takes {', '.join(Keywords.__annotations__)}.")
        for name, is_valid, expected in _CHECKS:
            value = given.get(name)
            if value is not None and not is_valid(value):
                raise TypeError(f"{name} must be {expected}, not {type(value).__name__}.")

        if given.get("attributes") is not None:
            given["attributes"] = checked(given["attributes"])
        if given.get("metric_attributes") is not None:
            given["metric_attributes"] = checked_names(given["metric_attributes"])
        return cls(**given)

    def over(self, base: Settings | None) -> Settings:
        """These settings, with those of `base` for what they do not give. The attributes of the two are merged."""
        if base is None:
            return self
        given = {name: value for name, value in vars(self).items() if value is not None}
        given["attributes"] = {**(base.attributes or {}), **(self.attributes or {})}
        return replace(base, **given)

    def open_connection(self, options: object) -> Connection:
        """Builds all that traces one client: its gate, its tracker and the `Connection` that feeds them.

        `options` are the client's `ClaudeAgentOptions`. They are read for what must be scrubbed, and never exported.
        """
        env = {**os.environ, **mapping(getattr(options, "env", None))}  # As the CLI will see it.
        config = Path(config_folder(env))

        tracer = trace.get_tracer(names.SCOPE, __version__, self.tracer_provider)
        flushing.follow(tracer)

        policy = held_to(self.from_variables, self.policy or Default.policy)
        gate = Gate(policy, _length_limit(tracer))
        teach_paths(gate, options, env, config)
        teach_secrets(gate, options, env)

        meter_provider = self.meter_provider or metrics.get_meter_provider()
        meter = meter_provider.get_meter(names.SCOPE, __version__)
        failures.follow(meter, meter_provider)

        tracker = GuardedTracker(
            Guarding.of(options, config),
            tracer=tracer,
            meter=meter,
            gate=gate,
            agent_name=self.agent_name or "claude",
            provider=provider_of(env),
            attributes=self.attributes,
            root=otel.get_current(),
            server=server_of(env),
            metric_attributes=self.metric_attributes or (),
        )
        return Connection(tracker, gate, config, resumed_by(options), Configuration(options, gate.instructions))


def _length_limit(tracer: trace.Tracer) -> int | None:
    """Where the OpenTelemetry SDK cuts attributes. It has no public way to ask a provider that was given limits."""
    limits = getattr(tracer, "_span_limits", None) or SpanLimits()
    return getattr(limits, "max_span_attribute_length", None)
