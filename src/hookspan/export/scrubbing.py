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
    """Makes the copies of spans that may leave the process under `policy`."""

    def __init__(self, policy: Policy) -> None:
        self._gate = gate = Gate(policy)
        self._mask: Mask | None = None
        if policy.mask:
            self._mask = Mask(policy.mask)
        gate.paths.add(".", PROJECT)
        gate.paths.add_process()
        for folder in sys.prefix, sys.base_prefix, *sys.path[:1]:  # Stack traces name these.
            gate.paths.add(folder)
        gate.secrets.learn(os.environ)
        self._noted: OrderedDict[str, None] = OrderedDict()  # The ids of sessions.
        self._last_resource: tuple[Resource, Resource] | None = None

    def scrubbed(self, spans: Sequence[ReadableSpan]) -> list[ReadableSpan]:
        """A clean copy of each span. One that cannot be scrubbed is dropped."""
        return [clean for span in spans if (clean := self._scrubbed(span))]

    @contained
    def _scrubbed(self, span: ReadableSpan) -> ReadableSpan:
        gate = self._gate
        trace_id = 0
        if span.context:
            trace_id = span.context.trace_id
        scrubbers = (*gated.scrubbers_of(trace_id), gate.scrubber)
        attributes = as_dict(span.attributes)

        # A callback can set anything on our span, and this policy can be stricter than the one of the span's gate.
        passed = gated.policy_of(attributes)
        mask = self._mask
        if passed and passed.mask is gate.policy.mask:
            mask = None  # The span has been through it already.
        if passed is not None and self._is_covered_by(passed):
            name = gate.scrubber.plain(span.name)
        else:
            if passed is not None:
                self._note_policy(attributes)
            name = _scrub(span.name, scrubbers)
            attributes = self._attributes(attributes, scrubbers, mask) | self._json_attributes(span, scrubbers, mask)

        return ReadableSpan(
            name=name,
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
            status=self._status(span.status, scrubbers, mask),
            start_time=span.start_time,
            end_time=span.end_time,
            instrumentation_scope=span.instrumentation_scope,
        )

    def _status(self, status: Status, scrubbers: Sequence[Scrubber], mask: Mask | None) -> Status:
        """A description counts as content, since an error's message can quote anything."""
        if not status.description:
            return status
        description = None
        if self._gate.content:
            description = _scrub(status.description, scrubbers)
        if mask:
            description = mask(description)
        return Status(status.status_code, description)

    def _note_policy(self, attributes: Mapping[str, Any]) -> None:
        """Notes this policy once for each session. It may withhold more than the client's, and an import must too."""
        session_id = attributes.get(names.CONVERSATION_ID)
        response_id = attributes.get(names.RESPONSE_ID)
        if session_id and response_id and session_id not in self._noted:
            remember(self._noted, session_id, None, _SESSIONS)
            withheld.note(home(), self._gate.policy, session_id, response_id)

    def _is_covered_by(self, passed: Policy) -> bool:
        """Whether a span that has passed a gate with the policy `passed` needs no second scrub."""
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
            if mask:
                clean[name] = mask(clean[name])
            if clean[name] is None or not self._gate.content:
                del clean[name]
        return clean

    def _json_attributes(self, span: ReadableSpan, scrubbers: Sequence[Scrubber], mask: Mask | None) -> dict[str, Any]:
        """The attributes that hold JSON of ours, scrubbed value by value.

        A pattern that was applied to the whole text could match across its quotes, and so break it.
        """
        scope = span.instrumentation_scope
        if not (scope and scope.name == names.SCOPE):
            return {}
        attributes = span.attributes or {}
        wanted = _COUNTS
        if self._gate.content or names.HOOK_EVENT in attributes:
            wanted = _COUNTS | names.CONTENT
        found = {}
        for name in wanted.intersection(attributes):
            with suppress(ValueError, TypeError, RecursionError):
                text = self._json_attribute(name, attributes[name], scrubbers, mask)
                if text is not None:
                    found[name] = text
        return found

    def _json_attribute(self, name: str, text: Any, scrubbers: Sequence[Scrubber], mask: Mask | None) -> Any:
        """The scrubbed JSON, or None if the attribute is to be treated like any other."""
        gate = self._gate
        value = json.loads(text)
        if not isinstance(value, (dict, list)):
            return None
        clean: Any
        if gate.content or name in _COUNTS:
            clean = value
        elif name == names.INPUT_VALUE and isinstance(value, dict):  # With content off, a hook keeps its metadata.
            clean = gate.hook_input(value)
        elif name == names.OUTPUT_VALUE and isinstance(value, dict):
            clean = gate.hook_output(value, None)
        else:
            return None

        for scrubber in scrubbers:
            clean = scrubber.plain(clean)
        if mask and name not in _COUNTS:
            clean = mask(clean)
        if clean == value:
            return text
        return gate.bounded(clean) or "null"

    def _resource(self, resource: Resource) -> Resource:
        """The scrubbed resource. Spans nearly always share one, so the last is kept."""
        if self._last_resource is None or self._last_resource[0] is not resource:
            clean = self._attributes(resource.attributes, [self._gate.scrubber])
            self._last_resource = resource, _Resource(clean, resource.schema_url)
        return self._last_resource[1]


class _Resource(Resource):
    """A resource that keeps its hash.

    The OTLP encoder hashes the resource of every span, and the SDK's does that by writing it out as JSON.
    """

    @functools.cached_property
    def _hash(self) -> int:
        return super().__hash__()

    def __hash__(self) -> int:
        return self._hash


def as_dict(attributes: Any) -> dict[str, Any]:
    """A span's attributes as a plain dictionary of their own."""
    # The SDK's mapping copies itself many times faster than it can be read key by key.
    if hasattr(attributes, "copy"):
        attributes = attributes.copy()
    if type(attributes) is dict:
        return attributes
    return dict(attributes or {})


def _scrub(value: Any, scrubbers: Sequence[Scrubber], depth: int = 0, key: str = "") -> Any:
    """An attribute's value after each of the scrubbers. `key` is the name that the value stands under."""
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
        return _scrub_mapping(value, scrubbers, depth)
    if isinstance(value, (list, tuple)) and not all(isinstance(item, (int, float)) for item in value):
        return tuple(_scrub(item, scrubbers, depth + 1, key) for item in value)
    for scrubber in scrubbers:
        value = scrubber.personal.numeric_attribute(value, key)
    return value


def _scrub_mapping(mapping: Mapping[Any, Any], scrubbers: Sequence[Scrubber], depth: int) -> dict[Any, Any]:
    """Scrubs keys too. A value goes as a whole if its key says that it is a secret."""
    clean = {}
    for name, item in mapping.items():
        clean_name = _scrub(name, scrubbers)
        if isinstance(item, (str, list, tuple)) and hides(name, item):
            clean[clean_name] = REDACTED
        else:
            clean[clean_name] = _scrub(item, scrubbers, depth + 1, str(name))
    return clean
