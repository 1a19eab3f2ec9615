"""The scrub at the boundary, for spans that other code made."""

from __future__ import annotations

import functools
import json
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult
from opentelemetry.trace import Link, Status

from .. import _names as names
from .._faults import contained
from ..privacy import Gate, Policy, gated
from ..privacy.paths import PROJECT
from ..privacy.policy import policy_from_environment
from ..privacy.scrub import Scrubber
from ..privacy.secrets import REDACTED, is_telling

# Where other tracers put content.
_CONTENT_PREFIXES = (
    "gen_ai.prompt.",
    "gen_ai.completion.",
    "gen_ai.system_instructions",
    "llm.input_messages",
    "llm.output_messages",
)
_DEEPEST = 16


class ScrubbingSpanExporter(SpanExporter):
    """Removes local paths and secrets from every string of a span, and hands it to `exporter`.

    It knows this process's folders and secrets, and those of each traced agent in the span's trace. With content
    off it also drops status descriptions and the attributes that are known to hold content.
    """

    def __init__(self, exporter: SpanExporter, policy: Policy | None = None) -> None:
        if not hasattr(exporter, "export"):
            raise TypeError(f"exporter must be a SpanExporter, not {type(exporter).__name__}.")
        if policy is not None and not isinstance(policy, Policy):
            raise TypeError(f"policy must be a hookspan.Policy, not {type(policy).__name__}.")
        self._exporter = exporter
        self._gate = gate = Gate(policy or policy_from_environment())
        gate.paths.add(".", PROJECT)
        gate.paths.add_process()
        for folder in sys.prefix, sys.base_prefix, *sys.path[:1]:  # Stack traces name these.
            gate.paths.add(folder)
        gate.secrets.learn(os.environ)
        self._last_resource: tuple[Resource, Resource] | None = None

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        # A span that cannot be scrubbed is dropped.
        return self._exporter.export([clean for span in spans if (clean := self._scrubbed(span))])

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return self._exporter.force_flush(timeout_millis) is not False

    def shutdown(self) -> None:
        self._exporter.shutdown()

    @contained
    def _scrubbed(self, span: ReadableSpan) -> ReadableSpan:
        gate, scope = self._gate, span.instrumentation_scope
        scrubbers = (*gated.scrubbers_of(span.context.trace_id if span.context else 0), gate.scrubber)
        attributes = _as_dict(span.attributes)
        # A callback can set anything on our span, and this policy can be stricter than the one of the span's gate.
        is_gated = gate.content and not gate.policy.redact and gated.is_vouched_for(attributes)
        if not is_gated:
            attributes = self._attributes(attributes, scrubbers) | self._json_attributes(span, scrubbers)
        status = span.status
        if status.description:
            status = Status(status.status_code, _scrub(status.description, scrubbers) if gate.content else None)
        return ReadableSpan(
            name=gate.scrubber.plain(span.name) if is_gated else _scrub(span.name, scrubbers),
            context=span.context,
            parent=span.parent,
            resource=self._resource(span.resource),
            attributes=attributes,
            events=[
                Event(_scrub(event.name, scrubbers), self._attributes(event.attributes, scrubbers), event.timestamp)
                for event in span.events
            ],
            links=[Link(link.context, self._attributes(link.attributes, scrubbers)) for link in span.links],
            kind=span.kind,
            status=status,
            start_time=span.start_time,
            end_time=span.end_time,
            instrumentation_scope=scope,
        )

    def _attributes(self, attributes: Mapping[str, Any] | None, scrubbers: Sequence[Scrubber]) -> dict[str, Any]:
        kept = {
            name: value
            for name, value in (attributes or {}).items()
            if self._gate.content or not (name in names.CONTENT or name.startswith(_CONTENT_PREFIXES))
        }
        return dict(_scrub(kept, scrubbers))

    def _json_attributes(self, span: ReadableSpan, scrubbers: Sequence[Scrubber]) -> dict[str, Any]:
        """Our JSON is scrubbed value by value, since a pattern that matched across its quotes would break it."""
        scope = span.instrumentation_scope
        attributes = span.attributes or {}
        gate = self._gate
        if not (scope and scope.name == names.SCOPE and (gate.content or names.HOOK_EVENT in attributes)):
            return {}
        found = {}
        for name in names.CONTENT.intersection(attributes):
            with suppress(ValueError, TypeError, RecursionError):
                value = clean = json.loads(attributes[name])  # type: ignore[arg-type]
                if not gate.content and isinstance(value, dict) and name in (names.INPUT_VALUE, names.OUTPUT_VALUE):
                    # A hook keeps its metadata.
                    clean = gate.hook_input(value) if name == names.INPUT_VALUE else gate.hook_output(value, None)
                elif not (gate.content and isinstance(value, (dict, list))):
                    continue
                for scrubber in scrubbers:
                    clean = scrubber.plain(clean)
                found[name] = attributes[name] if clean == value else gate.bounded(clean) or "null"
        return found

    def _resource(self, resource: Resource) -> Resource:
        if self._last_resource is None or self._last_resource[0] is not resource:
            clean = self._attributes(resource.attributes, [self._gate.scrubber])
            self._last_resource = resource, _Resource(clean, resource.schema_url)
        return self._last_resource[1]


class _Resource(Resource):
    """The OTLP encoder hashes the resource of every span, and the SDK's does that by writing it out as JSON."""

    @functools.cached_property
    def _hash(self) -> int:
        return super().__hash__()

    def __hash__(self) -> int:
        return self._hash


def _as_dict(attributes: Any) -> dict[str, Any]:
    # The SDK's mapping copies itself many times faster than it can be read key by key.
    return dict(attributes.copy() if hasattr(attributes, "copy") else attributes or {})


def _scrub(value: Any, scrubbers: Sequence[Scrubber], depth: int = 0) -> Any:
    if isinstance(value, str):
        for scrubber in scrubbers:
            value = scrubber.scrub(value)
        return value
    if isinstance(value, bytes) or depth > _DEEPEST:
        return f"[{type(value).__name__}]"
    if isinstance(value, Mapping):
        return {
            _scrub(name, scrubbers): REDACTED
            if isinstance(item, (str, list, tuple)) and item and is_telling(name)
            else _scrub(item, scrubbers, depth + 1)
            for name, item in value.items()
        }
    return tuple(_scrub(item, scrubbers, depth + 1) for item in value) if isinstance(value, (list, tuple)) else value
