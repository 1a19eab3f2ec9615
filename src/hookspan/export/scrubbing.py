"""The scrub at the boundary, for spans that other code made."""

from __future__ import annotations

import functools
import json
import os
import sys
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult
from opentelemetry.trace import Link, Status

from .. import _names as names
from .._faults import contained, warn_once
from .._home import home
from .._recent import remember
from ..privacy import Gate, Policy, gated, withheld
from ..privacy.mask import Mask
from ..privacy.paths import PROJECT
from ..privacy.policy import held_to, policy_from_environment
from ..privacy.scrub import Scrubber
from ..privacy.secrets import REDACTED, hides

# Where other tracers put content.
_CONTENT_PREFIXES = (
    "gen_ai.prompt.",
    "gen_ai.completion.",
    "gen_ai.system_instructions",
    "llm.input_messages",
    "llm.output_messages",
)
_COUNTS = frozenset([names.TURN_CHARGES, names.LANGFUSE_USAGE])  # JSON that is no content.
_DEEPEST = 16
_SESSIONS = 1024


class ScrubbingSpanExporter(SpanExporter):
    """Wraps an exporter, and removes local paths, secrets and personal data from every span before that gets it.

    Use it with a tracer provider of your own, so that the spans of other code are scrubbed too. It knows this process's
    folders and secrets, and those of each traced agent in the span's trace. With content off, it also drops status
    descriptions and the attributes that are known to hold content. A span that cannot be scrubbed is dropped.

    Args:
        exporter: The exporter that gets the scrubbed spans.
        policy: What to withhold and mask. With None, it is the policy that the `HOOKSPAN_*` variables describe. Those
            variables can make a given policy withhold more, but never less.

    Raises:
        TypeError: `exporter` is no span exporter, or `policy` is no `Policy`.
        ValueError: A `HOOKSPAN_*` variable has a value that a policy cannot take.
    """

    def __init__(self, exporter: SpanExporter, policy: Policy | None = None) -> None:
        if not hasattr(exporter, "export"):
            raise TypeError(f"exporter must be a SpanExporter, not {type(exporter).__name__}.")
        if policy is not None and not isinstance(policy, Policy):
            raise TypeError(f"policy must be a hookspan.Policy, not {type(policy).__name__}.")
        self._exporter = exporter
        self._scrubber = SpanScrubber(held_to(policy_from_environment(), policy))

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        return self._exporter.export(self._scrubber.scrubbed(spans))

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return self._exporter.force_flush(timeout_millis) is not False

    def shutdown(self) -> None:
        self._exporter.shutdown()


class SpanScrubber:
    def __init__(self, policy: Policy) -> None:
        self._gate = gate = Gate(policy)
        self._mask = Mask(policy.mask) if policy.mask else None
        gate.paths.add(".", PROJECT)
        gate.paths.add_process()
        for folder in sys.prefix, sys.base_prefix, *sys.path[:1]:  # Stack traces name these.
            gate.paths.add(folder)
        gate.secrets.learn(os.environ)
        self._noted: OrderedDict[str, None] = OrderedDict()  # The ids of sessions.
        self._last_resource: tuple[Resource, Resource] | None = None

    def scrubbed(self, spans: Sequence[ReadableSpan]) -> list[ReadableSpan]:
        """A span that cannot be scrubbed is dropped."""
        return [clean for span in spans if (clean := self._scrubbed(span))]

    @contained
    def _scrubbed(self, span: ReadableSpan) -> ReadableSpan:
        gate = self._gate
        scrubbers = (*gated.scrubbers_of(span.context.trace_id if span.context else 0), gate.scrubber)
        attributes = as_dict(span.attributes)
        # A callback can set anything on our span, and this policy can be stricter than the one of the span's gate.
        passed = gated.policy_of(attributes)
        is_gated = passed is not None and self._is_covered_by(passed)
        mask = None if passed and passed.mask is gate.policy.mask else self._mask
        if passed is not None and not is_gated and passed != gate.policy:
            self._note_policy(attributes)
        if not is_gated:
            attributes = self._attributes(attributes, scrubbers, mask) | self._json_attributes(span, scrubbers, mask)
        status = span.status
        if status.description:
            description = _scrub(status.description, scrubbers) if gate.content else None
            status = Status(status.status_code, mask(description) if mask else description)
        return ReadableSpan(
            name=gate.scrubber.plain(span.name) if is_gated else _scrub(span.name, scrubbers),
            context=span.context,
            parent=span.parent,
            resource=self._resource(span.resource),
            attributes=attributes,
            events=[
                Event(
                    _scrub(event.name, scrubbers), self._attributes(event.attributes, scrubbers, mask), event.timestamp
                )
                for event in span.events
            ],
            links=[Link(link.context, self._attributes(link.attributes, scrubbers)) for link in span.links],
            kind=span.kind,
            status=status,
            start_time=span.start_time,
            end_time=span.end_time,
            instrumentation_scope=span.instrumentation_scope,
        )

    def _note_policy(self, attributes: Mapping[str, Any]) -> None:
        """This policy may withhold more than the client's, and an import must learn of it too."""
        session_id = attributes.get(names.CONVERSATION_ID)
        response_id = attributes.get(names.RESPONSE_ID)
        if session_id and response_id and session_id not in self._noted:
            remember(self._noted, session_id, None, _SESSIONS)
            withheld.note(home(), self._gate.policy, session_id, response_id)

    def _is_covered_by(self, passed: Policy) -> bool:
        ours = self._gate.policy
        if passed == ours:
            return True
        if not ({*ours.private_tools} <= {*passed.private_tools} and {*ours.deny_fields} <= {*passed.deny_fields}):
            warn_once(
                "The exporter's policy has private_tools or deny_fields that a traced client's lacks. They work only "
                "where spans are made, so they protect nothing there: give the client that policy too."
            )
        has_our_rules = {*ours.redact} <= {*passed.redact} and {*ours.personal} <= {*passed.personal}
        has_pseudonyms = passed.pseudonym_key is not None or ours.pseudonym_key is None
        return self._gate.content and has_our_rules and has_pseudonyms and ours.mask in (None, passed.mask)

    def _attributes(
        self, attributes: Mapping[str, Any] | None, scrubbers: Sequence[Scrubber], mask: Mask | None = None
    ) -> dict[str, Any]:
        clean = dict(_scrub(attributes or {}, scrubbers))
        for name in [name for name in clean if name in names.CONTENT or name.startswith(_CONTENT_PREFIXES)]:
            clean[name] = mask(clean[name]) if mask else clean[name]
            if clean[name] is None or not self._gate.content:
                del clean[name]
        return clean

    def _json_attributes(self, span: ReadableSpan, scrubbers: Sequence[Scrubber], mask: Mask | None) -> dict[str, Any]:
        """Our JSON is scrubbed value by value, since a pattern that matched across its quotes would break it."""
        scope = span.instrumentation_scope
        attributes = span.attributes or {}
        gate = self._gate
        if not (scope and scope.name == names.SCOPE):
            return {}
        found = {}
        has_content = gate.content or names.HOOK_EVENT in attributes
        for name in (_COUNTS | names.CONTENT if has_content else _COUNTS).intersection(attributes):
            with suppress(ValueError, TypeError, RecursionError):
                value = clean = json.loads(attributes[name])  # type: ignore[arg-type]
                if not gate.content and isinstance(value, dict) and name in (names.INPUT_VALUE, names.OUTPUT_VALUE):
                    # A hook keeps its metadata.
                    clean = gate.hook_input(value) if name == names.INPUT_VALUE else gate.hook_output(value, None)
                elif not ((gate.content or name in _COUNTS) and isinstance(value, (dict, list))):
                    continue
                for scrubber in scrubbers:
                    clean = scrubber.plain(clean)
                clean = mask(clean) if mask and name not in _COUNTS else clean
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


def as_dict(attributes: Any) -> dict[str, Any]:
    # The SDK's mapping copies itself many times faster than it can be read key by key.
    copy = attributes.copy() if hasattr(attributes, "copy") else attributes or {}
    return copy if type(copy) is dict else dict(copy)


def _scrub(value: Any, scrubbers: Sequence[Scrubber], depth: int = 0, key: str = "") -> Any:
    """`key` is the name that the value stands under."""
    if key == names.USER_ID:
        for scrubber in scrubbers:
            value = scrubber.personal.user_id(value)
    if isinstance(value, str):
        for scrubber in scrubbers:
            value = scrubber.scrub(value, key)
        return value
    if isinstance(value, bytes) or depth > _DEEPEST:
        return f"[{type(value).__name__}]"
    if isinstance(value, Mapping):
        return {
            _scrub(name, scrubbers): REDACTED
            if isinstance(item, (str, list, tuple)) and hides(name, item)
            else _scrub(item, scrubbers, depth + 1, str(name))
            for name, item in value.items()
        }
    if isinstance(value, (list, tuple)) and not all(isinstance(item, (int, float)) for item in value):
        return tuple(_scrub(item, scrubbers, depth + 1, key) for item in value)
    for scrubber in scrubbers:
        value = scrubber.personal.numeric_attribute(value, key)
    return value
