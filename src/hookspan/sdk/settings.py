"""The keywords that every entry point takes."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, TypedDict

from opentelemetry import context as otel
from opentelemetry import metrics, trace
from opentelemetry.sdk.trace import SpanLimits

from .. import __version__
from .. import _names as names
from .._faults import warn_once
from .._json import Json, mapping, parse
from ..agents.claude.settings import (
    config_folder,
    given_in,
    given_in_plugin,
    given_to_cli,
    is_on,
    provider_of,
    read_json,
    server_of,
    settings_of,
)
from ..privacy import Gate, Policy
from ..privacy.paths import CONFIG, PROJECT
from ..privacy.policy import Default, held_to, policy_from_environment
from ..tracker import failures
from ..tracker.caller import Value, checked
from ..tracker.labels import checked_names
from . import flushing
from .configuration import Configuration
from .connection import Connection
from .guarding import Guarding, sources_for
from .guards import GuardedTracker
from .transcripts import Resumed


class Keywords(TypedDict, total=False):
    tracer_provider: trace.TracerProvider | None
    meter_provider: metrics.MeterProvider | None
    policy: Policy | None
    agent_name: str | None
    attributes: Mapping[str, Value] | None
    metric_attributes: Sequence[str] | None
    track_files: bool | None


@dataclass(frozen=True)
class Settings:
    """None stands for "not given", so that a client's settings can be laid over those of `instrument()`."""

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
        if unknown := sorted(keywords.keys() - Keywords.__annotations__.keys()):
            raise TypeError(f"Unknown keyword {unknown[0]!r}; hookspan takes {', '.join(Keywords.__annotations__)}.")
        for name, is_valid, expected in _CHECKS:
            if (value := keywords.get(name)) is not None and not is_valid(value):
                raise TypeError(f"{name} must be {expected}, not {type(value).__name__}.")
        given = keywords.get("attributes")
        merged: dict[str, Any] = {**keywords, "attributes": None if given is None else checked(given)}
        if (wanted := keywords.get("metric_attributes")) is not None:
            merged["metric_attributes"] = checked_names(wanted)
        return cls(**merged)

    def over(self, base: Settings | None) -> Settings:
        if base is None:
            return self
        chosen: dict[str, Any] = {
            f.name: getattr(base if getattr(self, f.name) is None else self, f.name) for f in fields(self)
        }
        chosen["attributes"] = {**(base.attributes or {}), **(self.attributes or {})}
        return Settings(**chosen)

    def open_connection(self, options: object) -> Connection:
        """`options` are the client's. They are read for what must be scrubbed, and never exported."""
        env = {**os.environ, **mapping(getattr(options, "env", None))}
        config = Path(config_folder(env))
        tracer = trace.get_tracer(names.SCOPE, __version__, self.tracer_provider)
        flushing.follow(tracer)
        policy = held_to(self.from_variables, self.policy or Default.policy)
        gate = Gate(policy, _length_limit(tracer))
        _teach(gate, options, env, config)
        meter_provider = self.meter_provider or metrics.get_meter_provider()
        meter = meter_provider.get_meter(names.SCOPE, __version__)
        failures.follow(meter, meter_provider)
        name = self.agent_name or "claude"
        tracker = GuardedTracker(
            _guarding(options, config),
            tracer,
            meter,
            gate,
            name,
            provider_of(env),
            self.attributes,
            otel.get_current(),
            server_of(env),
            self.metric_attributes or (),
        )
        return Connection(tracker, gate, config, _resumed(options), Configuration(options, gate.instructions))


_CHECKS: tuple[tuple[str, Any, str], ...] = (
    ("tracer_provider", lambda value: hasattr(value, "get_tracer"), "a TracerProvider"),
    ("meter_provider", lambda value: hasattr(value, "get_meter"), "a MeterProvider"),
    ("policy", lambda value: isinstance(value, Policy), "a hookspan.Policy"),
    ("agent_name", lambda value: isinstance(value, str), "a string"),
    ("metric_attributes", lambda value: isinstance(value, (list, tuple, set, frozenset)), "a list of names"),
    ("track_files", lambda value: isinstance(value, bool), "True or False"),
)


def _teach(gate: Gate, options: object, env: Mapping[str, str], config: Path) -> None:
    if options is not None:
        gate.paths.add(getattr(options, "cwd", None) or ".", PROJECT)
    gate.paths.add(config, CONFIG)
    gate.paths.add_process(env)
    for folder in getattr(options, "add_dirs", None) or ():
        gate.paths.add(os.path.join(getattr(options, "cwd", None) or ".", folder))
    for plugin in getattr(options, "plugins", None) or ():
        gate.paths.add(mapping(plugin).get("path"))
    project = os.path.abspath(getattr(options, "cwd", None) or ".")
    given = [
        *given_to_cli(env, project),
        *(each for document in _documents(options, project) for each in given_in(document)),
    ]
    for folder in _plugin_folders(options):
        given += given_in_plugin(os.path.join(project, folder))
    gate.secrets.learn(os.environ)
    gate.secrets.learn(mapping(getattr(options, "extra_args", None)))
    gate.secrets.learn_given([(mapping(getattr(options, "env", None)), ""), *given])
    if any(is_on(variables, "CLAUDE_CODE_ENABLE_TELEMETRY") for variables in (env, *(each for each, _ in given))):
        warn_once("CLAUDE_CODE_ENABLE_TELEMETRY is on. The CLI's own telemetry does not pass hookspan's gate.")


def _plugin_folders(options: object) -> list[str]:
    folders = [mapping(plugin).get("path") for plugin in getattr(options, "plugins", None) or ()]
    folders.append(mapping(getattr(options, "extra_args", None)).get("plugin-dir"))
    return [os.fspath(folder) for folder in folders if isinstance(folder, (str, os.PathLike))]


def _documents(options: object, project: str) -> Iterator[Json]:
    """The settings and MCP configs among the options. Each may be a path, JSON text or (for servers) a dict."""
    extra = mapping(getattr(options, "extra_args", None))
    servers = getattr(options, "mcp_servers", None)
    yield {"mcpServers": servers}
    for agent in mapping(getattr(options, "agents", None)).values():
        yield from ({"mcpServers": each} for each in getattr(agent, "mcpServers", None) or ())
    sources = [getattr(options, "settings", None), servers, extra.get("settings"), extra.get("mcp-config")]
    for source in sources:
        if isinstance(source, str) and source.lstrip().startswith("{"):
            yield parse(source)
        elif isinstance(source, (str, os.PathLike)):
            yield read_json(os.path.join(project, source))


def settings_for(options: object, config: Path) -> list[tuple[str, Json]]:
    """All that a CLI with these options reads, each with where it is from."""
    project = os.path.abspath(getattr(options, "cwd", None) or ".")
    files = settings_of(str(config), project, getattr(options, "setting_sources", None))
    return files + [("settings", document) for document in _documents(options, project)]


def _guarding(options: object, config: Path) -> Guarding:
    settings = settings_for(options, config)
    agents = mapping(getattr(options, "agents", None)).values()
    more_tools = [tool for agent in agents for tool in getattr(agent, "tools", None) or ()]
    mode = getattr(options, "permission_mode", None)
    return Guarding(
        settings=settings,
        allowed_tools=list(getattr(options, "allowed_tools", None) or ()),
        more_tools=more_tools,
        permission_mode=mode,
        sources=sources_for(options, str(config)),
        project=os.path.abspath(getattr(options, "cwd", None) or "."),
        plugins=[str(mapping(plugin).get("path", "")) for plugin in getattr(options, "plugins", None) or ()],
    )


def _length_limit(tracer: trace.Tracer) -> int | None:
    """Where the OpenTelemetry SDK cuts attributes. It has no public way to ask a provider that was given limits."""
    limits = getattr(tracer, "_span_limits", None) or SpanLimits()
    return getattr(limits, "max_span_attribute_length", None)


def _resumed(options: object) -> Resumed | None:
    extra = mapping(getattr(options, "extra_args", None))
    session_id = getattr(options, "resume", None) or extra.get("resume")
    if session_id or getattr(options, "continue_conversation", False) or "continue" in extra:
        return Resumed(session_id, bool(getattr(options, "fork_session", False)))
    return None
