"""What there is to say about a span, whichever view says it. None of it is escaped yet."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from .. import _names as names
from .. import tools
from ..store.spans import Outline, StoredSpan

_COSTS = names.COST, names.CHAT_COST, names.AGENT_COST, names.COMPACT_COST
# JSON that hookspan wrote. A prompt, an answer or a result may look like JSON too, and must be shown as it was.
_OUR_JSON = (
    names.TOOL_ARGUMENTS,
    names.INPUT_MESSAGES,
    names.OUTPUT_MESSAGES,
    names.SYSTEM_INSTRUCTIONS,
    names.TOOL_DEFINITIONS,
    names.TURN_CHARGES,
    names.LANGFUSE_USAGE,
)
_READS_AS_JSON = re.compile(r"true|false|null|-?\d+(\.\d+)?|\[\]|\{\}|")


@dataclass
class Tree:
    """A trace for drawing. It may be too large to hold, so this is its outline and a way to fetch the spans."""

    outline: Sequence[Outline]
    fetch: Callable[[Iterable[int]], Iterable[StoredSpan]]

    def __post_init__(self) -> None:
        self.start = min(each.start for each in self.outline)
        self.length = max(max(each.end for each in self.outline) - self.start, 1)

    @classmethod
    def of(cls, spans: Sequence[StoredSpan]) -> Tree:
        outline = [
            Outline(each.span_id, each.parent_id, each.name, each.start, each.end, row)
            for row, each in enumerate(spans)
        ]
        return cls(outline, lambda rows: map(spans.__getitem__, rows))

    def places(self) -> Iterator[tuple[str, str, Outline]]:
        """In tree order, each with the branch that leads to it and the indent of the lines below it."""
        ids = {each.span_id for each in self.outline}
        children: dict[str | None, list[Outline]] = defaultdict(list)
        for each in sorted(self.outline, key=lambda each: (each.start, each.end), reverse=True):
            if each.parent_id in ids:
                children[each.parent_id].append(each)
            else:
                children[None].append(each)

        # The children are listed latest first, so the stack gives them out earliest first.
        stack = [("", "", each) for each in children[None]]
        while stack:
            branch, indent, each = stack.pop()
            below = children.get(each.span_id, [])
            if not below:
                yield branch, indent + "   ", each
                continue
            yield branch, indent + "│  ", each
            last, *earlier = below
            stack.append((indent + "└─ ", indent + "   ", last))
            stack += [(indent + "├─ ", indent + "│  ", child) for child in earlier]

    def rows(self) -> Iterator[tuple[str, str, StoredSpan]]:
        """As `places`, with whole spans. One that has left the store since the outline was read is skipped."""
        places = self.places()
        for span in self.fetch(each.row for *_, each in self.places()):
            yield next((branch, indent, span) for branch, indent, each in places if each.span_id == span.span_id)

    def turns(self) -> list[StoredSpan]:
        agents = self.fetch(each.row for each in self.outline if each.name.startswith("invoke_agent"))
        return [span for span in agents if span.is_turn]


def what_it_did(span: StoredSpan) -> str:
    return tools.gist_of(value_of(span, names.TOOL_ARGUMENTS))


def spent(span: StoredSpan) -> str:
    """The span's tokens and cost, such as "1200 in, 80 out, ~$0.0048"."""
    attributes = span.attributes
    figures = []
    for name, word in (names.INPUT_TOKENS, "in"), (names.OUTPUT_TOKENS, "out"):
        if attributes.get(name) is not None:
            figures.append(f"{attributes[name]} {word}")
    for name in _COSTS:
        if isinstance(attributes.get(name), float):
            figures.append(cost_text(span, attributes[name]))
    return ", ".join(figures)


def cost_text(span: StoredSpan, usd: float) -> str:
    """One of the span's costs, with a `~` if it is an estimate."""
    if span.attributes.get(names.COST_ESTIMATED):
        return f"~${usd:.4f}"
    return f"${usd:.4f}"


def remarks(span: StoredSpan) -> Iterator[tuple[str, str]]:
    """What a reader should be told about the span, each with its kind: "error", "warning" or "note"."""
    if (state := span.state) != "finished":
        yield state, "warning"
    if span.has_unknown_outcome:
        yield _with_description("outcome unknown", span), "note"
    elif span.failed:
        yield _with_description(kind_of_failure(span), span), "error"
    yield from asides(span)


def _with_description(ending: str, span: StoredSpan) -> str:
    if span.description:
        return f"{ending}: {span.description}"
    return ending


def kind_of_failure(span: StoredSpan) -> str:
    if denier := span.attributes.get(names.TOOL_DENIED_BY):
        return f"denied by {denier}"
    return str(span.attributes.get(names.ERROR_TYPE, "error"))


def asides(span: StoredSpan) -> Iterator[tuple[str, str]]:
    """The remarks that are not about how it ended."""
    get = span.attributes.get
    if guards := get(names.TOOL_FAILED_GUARDS):
        yield f"its guard failed: {', '.join(guards)}", "warning"
    if broken := get(names.BROKEN_GUARDS):
        yield f"guards that cannot work: {', '.join(broken)}", "warning"
    if dead := get(names.DEAD_MATCHERS):
        yield f"matchers that never fire: {', '.join(dead)}", "warning"
    if get(names.TOOL_OUTCOME) == "deferred":
        yield "deferred", "note"
    if get(names.TURN_STOPPED_BY):
        yield f"stopped by {get(names.TURN_STOPPED_BY)}", "note"
    if changed := get(names.FILES_COUNT):
        files = ", ".join(get(names.FILES_PATHS) or [f"{changed} files"])
        yield f"+{get(names.FILES_ADDED)} -{get(names.FILES_REMOVED)} in {files}", "note"


def details(span: StoredSpan) -> Iterator[tuple[str, str]]:
    """Each attribute and event. Our own JSON is laid out, so that its text has real lines."""
    for name in sorted(span.attributes):
        yield name, laid_out(value_of(span, name))
    for event in span.events:
        yield f"event {event['name']}", laid_out(event["attributes"])


def value_of(span: StoredSpan, name: str) -> Any:
    """An attribute, which is decoded only if hookspan encoded it."""
    value = span.attributes.get(name)
    is_payload = names.HOOK_EVENT in span.attributes and name in (names.INPUT_VALUE, names.OUTPUT_VALUE)
    if isinstance(value, str) and (is_payload or name in _OUR_JSON) and value.startswith(("{", "[", '"')):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def laid_out(value: Any, depth: int = 0) -> str:
    """Nested values as indented lines. A string among them has quotes only if it could be taken for something else."""
    if isinstance(value, str) and not (depth and _READS_AS_JSON.fullmatch(value)):
        return value
    if not (value and isinstance(value, (dict, list, tuple))) or depth > 32:
        return json.dumps(value, default=str)

    if isinstance(value, dict):
        items = [(f"{name}:", item) for name, item in value.items()]
    else:
        items = [("-", item) for item in value]
    lines = []
    for label, item in items:
        text = laid_out(item, depth + 1).replace("\n", "\n  ")
        is_nested = bool(item) and isinstance(item, (dict, list, tuple))
        if label != "-" and (is_nested or "\n" in text):
            lines.append(f"{label}\n  {text}")
        else:
            lines.append(f"{label} {text}")
    return "\n".join(lines)
