"""Draws a trace as a tree with time bars."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from .. import _names as names
from ..store.spans import StoredSpan
from .text import duration, plain

_COLOURS = {
    "invoke_agent": "magenta",
    "chat": "blue",
    "execute_tool": "green",
    "hook": "yellow",
    "permission": "yellow",
}


def draw(out: Console, spans: Sequence[StoredSpan], details: bool = False) -> None:
    rows = list(_rows(spans))
    start = min(span.start for span in spans)
    length = max(max(span.end for span in spans) - start, 1)
    name_width = min(max(cell_len(branch + plain(span.name)) for branch, _, span in rows), max(out.width - 34, 30))
    bar_width = max(12, min(40, out.width - name_width - 42))
    text = Text()
    for branch, indent, span in rows:
        colour = "red" if span.failed else _COLOURS.get(span.name.partition(" ")[0], "cyan")
        left = min(bar_width * (span.start - start) // length, bar_width - 1)
        filled = max(1, min(round(bar_width * (span.end - span.start) / length), bar_width - left))
        text.append(set_cell_size(branch + plain(span.name), name_width), "red" if span.failed else "")
        text.append(f" {duration(span.end - span.start):>8} {' ' * left}")
        text.append("█" * filled, colour)
        note = _tokens(span)
        text.append(f"{' ' * (bar_width - left - filled)} {note}\n" if note else "\n", "dim")
        for line, style in _lines_below(span, details):
            clipped = line if details else set_cell_size(line, max(out.width - len(indent), 20)).rstrip()
            text.append(indent).append(clipped + "\n", style)
    out.print(text, end="", soft_wrap=True)


def _rows(spans: Sequence[StoredSpan]) -> Iterator[tuple[str, str, StoredSpan]]:
    """Each span in tree order, with the branch that leads to it and the indent of the lines below it."""
    ids = {span.span_id for span in spans}
    children: dict[str | None, list[StoredSpan]] = defaultdict(list)
    for span in sorted(spans, key=lambda span: (span.start, span.end), reverse=True):
        children[span.parent_id if span.parent_id in ids else None].append(span)
    stack = [("", "", span) for span in children[None]]
    while stack:
        branch, indent, span = stack.pop()
        below = children[span.span_id]
        yield branch, indent + ("│  " if below else "   "), span
        for index, child in enumerate(below):
            stack.append((indent + ("├─ " if index else "└─ "), indent + ("│  " if index else "   "), child))


def _tokens(span: StoredSpan) -> str:
    said = [f"{span.attributes[name]} {word}" for name, word in _COUNTS if name in span.attributes]
    cost = span.attributes.get(names.COST)
    return plain(", ".join([*said, f"${cost:.4f}"] if isinstance(cost, float) else said))


_COUNTS = ((names.INPUT_TOKENS, "in"), (names.OUTPUT_TOKENS, "out"))


def _lines_below(span: StoredSpan, details: bool) -> Iterator[tuple[str, str]]:
    attributes = span.attributes
    if (state := span.state) != "finished":
        yield plain(f"{state} {attributes.get(names.TOOL_ARGUMENTS, '')}".strip()), "yellow"
    if span.failed:
        denier = attributes.get(names.TOOL_DENIED_BY)
        kind = f"denied by {denier}" if denier else attributes.get(names.ERROR_TYPE, "error")
        yield plain(f"{kind}: {span.description}" if span.description else kind), "red"
    if guards := attributes.get(names.TOOL_FAILED_GUARDS):
        yield plain(f"its guard failed: {', '.join(guards)}"), "yellow"
    if changed := attributes.get(names.FILES_COUNT):
        counts = f"+{attributes.get(names.FILES_ADDED)} -{attributes.get(names.FILES_REMOVED)}"
        yield plain(f"{counts} in {', '.join(attributes.get(names.FILES_PATHS) or [f'{changed} files'])}"), "cyan"
    if details:
        for name, value in sorted(attributes.items()):
            yield plain(f"{name} = {value}"), "dim"
        for event in span.events:
            yield plain(f"event {event['name']}: {event['attributes']}"), "dim"
