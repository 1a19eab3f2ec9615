"""What there is to say about a span, whichever view says it. None of it is escaped yet."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from .. import _names as names
from .. import tools
from ..store.spans import Outline, StoredSpan

_COSTS = names.COST, names.CHAT_COST, names.AGENT_COST, names.COMPACT_COST


@dataclass
class Tree:
    """A trace too large to hold: its outline, and a way to fetch the spans in any order."""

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
            children[each.parent_id if each.parent_id in ids else None].append(each)
        stack = [("", "", each) for each in children[None]]
        while stack:
            branch, indent, each = stack.pop()
            below = children.get(each.span_id, [])
            yield branch, indent + ("│  " if below else "   "), each
            for index, child in enumerate(below):
                stack.append((indent + ("├─ " if index else "└─ "), indent + ("│  " if index else "   "), child))

    def rows(self) -> Iterator[tuple[str, str, StoredSpan]]:
        places = self.places()
        for span in self.fetch(each.row for *_, each in self.places()):
            yield next((branch, indent, span) for branch, indent, each in places if each.span_id == span.span_id)

    def turns(self) -> list[StoredSpan]:
        agents = self.fetch(each.row for each in self.outline if each.name.startswith("invoke_agent"))
        return [span for span in agents if span.is_turn]


def what_it_did(span: StoredSpan) -> str:
    return tools.gist_of(_decoded(span.attributes.get(names.TOOL_ARGUMENTS)))


def spent(span: StoredSpan) -> str:
    get = span.attributes.get
    said = [
        f"{get(name)} {word}"
        for name, word in ((names.INPUT_TOKENS, "in"), (names.OUTPUT_TOKENS, "out"))
        if get(name) is not None
    ]
    about = "~" if get(names.COST_ESTIMATED) else ""
    return ", ".join(said + [f"{about}${get(name):.4f}" for name in _COSTS if isinstance(get(name), float)])


def remarks(span: StoredSpan) -> Iterator[tuple[str, str]]:
    """Each with its kind: "error", "warning" or "note"."""
    get = span.attributes.get
    if (state := span.state) != "finished":
        yield state, "warning"
    if span.has_unknown_outcome:
        yield f"outcome unknown: {span.description}" if span.description else "outcome unknown", "note"
    elif span.failed:
        kind = f"denied by {get(names.TOOL_DENIED_BY)}" if get(names.TOOL_DENIED_BY) else get(names.ERROR_TYPE, "error")
        yield f"{kind}: {span.description}" if span.description else str(kind), "error"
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
    """Each attribute and event. JSON is laid out, so that its text has real lines."""
    for name, value in sorted(span.attributes.items()):
        yield name, _laid_out(_decoded(value))
    for event in span.events:
        yield f"event {event['name']}", _laid_out(event["attributes"])


def _decoded(value: Any) -> Any:
    if isinstance(value, str) and value.startswith(("{", "[", '"')):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def _laid_out(value: Any, depth: int = 0) -> str:
    if not (value and isinstance(value, (dict, list, tuple))) or depth > 32:
        return value if isinstance(value, str) else json.dumps(value, default=str)
    lines = []
    for label, item in value.items() if isinstance(value, dict) else (("-", each) for each in value):
        text = _laid_out(item, depth + 1).replace("\n", "\n  ")
        gap = "\n  " if "\n" in text and label != "-" else " "
        lines.append(f"{label}{':' if isinstance(value, dict) else ''}{gap}{text}")
    return "\n".join(lines)
