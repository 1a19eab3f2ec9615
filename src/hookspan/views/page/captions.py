"""What a closed row says about its span."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ... import _names as names
from ..._json import Json, mappings
from ...store.spans import StoredSpan
from .. import describe
from ..text import counted
from .diffs import is_patch, patched_files
from .figures import short, tokens_of

_KINDS = {
    "invoke_agent": "agent",
    "chat": "chat",
    "execute_tool": "call",
    "hook": "hook",
    "permission": "hook",
    "compact": "compact",
}
_LABELS = {"invoke_agent": "Subagent", "chat": "Model", "permission": "Permission", "compact": "Compaction"}
_LONGEST = 200


class Tag(NamedTuple):
    """A short label. `tone` chooses its colour, such as `error`, `warning`, `unknown` or `note`."""

    text: str
    tone: str


def kind_of(span_name: str) -> str:
    return _KINDS.get(span_name.partition(" ")[0], "other")


def label_of(span_name: str) -> str:
    operation, _, rest = span_name.partition(" ")
    if operation in ("execute_tool", "hook") and rest:
        if operation == "hook":
            return rest.partition(" ")[0]
        return rest
    return _LABELS.get(operation, span_name)


def subject_of(span: StoredSpan) -> str:
    """What it was about, on one line."""
    return shortened(_subject(span), _LONGEST)


def shortened(text: str, longest: int) -> str:
    text = text.strip()
    if len(text) > longest:
        return text[:longest].rstrip() + "…"
    return text


def _subject(span: StoredSpan) -> str:
    get = span.attributes.get
    kind = kind_of(span.name)
    named = span.name.partition(" ")[2]
    if kind == "call":
        did = describe.what_it_did(span)
        if is_patch(did):
            return ", ".join(patched_files(did))
        return did
    if kind == "chat":
        # A response with no call is an answer, which its turn or subagent shows.
        if parts_of(span, names.OUTPUT_MESSAGES, "tool_call"):
            return said_in(span, names.OUTPUT_MESSAGES, "text") or named
        return named
    if kind == "agent" and get(names.AGENT_DESCRIPTION):
        return f"{named}: {get(names.AGENT_DESCRIPTION)}"
    if kind == "compact":
        sizes = [short(size) for name in (names.COMPACT_BEFORE, names.COMPACT_AFTER) if (size := tokens_of(span, name))]
        if sizes:
            return f"{get(names.COMPACT_TRIGGER, '')} from {' to '.join(sizes)} tokens"
        return str(get(names.COMPACT_TRIGGER, ""))
    if kind == "other":
        return ""
    return str(get(names.HOOK_CALLBACK, named))


def parts_of(span: StoredSpan, attribute: str, part_type: str) -> list[Json]:
    messages = mappings(describe.value_of(span, attribute))
    return [part for message in messages for part in mappings(message.get("parts")) if part.get("type") == part_type]


def said_in(span: StoredSpan, attribute: str, part_type: str) -> str:
    return "\n\n".join(str(part.get("content", "")) for part in parts_of(span, attribute, part_type)).strip()


def tags_of(span: StoredSpan) -> list[Tag]:
    asides = [Tag(shortened(text, _LONGEST), tone) for text, tone in describe.asides(span)]
    return [*_outcome(span), *asides, *_facts(span), *_events(span)]


def tone_of(tags: list[Tag]) -> str:
    """The gravest."""
    tones = {tag.tone for tag in tags}
    return next((tone for tone in ("error", "unknown", "warning") if tone in tones), "")


def _outcome(span: StoredSpan) -> Iterator[Tag]:
    exit_code = span.attributes.get(names.EXIT_CODE)
    if (state := span.state) != "finished":
        yield Tag(state, "warning")
    if span.has_unknown_outcome:
        yield Tag("outcome unknown", "unknown")
    elif span.failed:
        kind = describe.kind_of_failure(span)
        if kind == "exit_code" and exit_code is not None:
            kind = f"exit code {exit_code}"
        elif kind == span.attributes.get(names.ERROR_TYPE):
            kind = kind.replace("_", " ")
        yield Tag(kind, "error")


def _facts(span: StoredSpan) -> Iterator[Tag]:
    get = span.attributes.get
    if get(names.HOOK_FAILED_OPEN):
        yield Tag("failed open", "warning")
    if decision := get(names.HOOK_DECISION) or get(names.PERMISSION_DECISION):
        yield Tag(str(decision), "note")
    if get(names.TOOL_INPUT_CHANGED):
        yield Tag("input rewritten", "note")
    if repeats := get(names.TOOL_REPEATS):
        yield Tag(f"same call, {repeats} times", "warning")
    if servers := get(names.FAILED_SERVERS):
        yield Tag(f"MCP servers that did not start: {', '.join(servers)}", "warning")
    if reason := get(names.CACHE_MISS_REASON):
        text = f"cache miss: {str(reason).replace('_', ' ')}"
        if get(names.CACHE_MISS_INFERRED):
            text += " (inferred)"
        yield Tag(text, "warning")


def _events(span: StoredSpan) -> Iterator[Tag]:
    events = Counter(event["name"] for event in span.events)
    if retries := events["hookspan.retry"]:
        yield Tag(f"retried {counted(retries, 'time')}", "warning")
    if events["hookspan.fallback"]:
        yield Tag("fell back to another model", "warning")
    if events["hookspan.rate_limit"]:
        yield Tag("rate limit", "warning")
