"""Draws a trace in a terminal, as a tree with time bars."""

from __future__ import annotations

from collections.abc import Iterator

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from .. import _names as names
from ..store.spans import StoredSpan
from . import describe
from .describe import Tree
from .text import duration, lines_of, plain

_COLOURS = {
    "invoke_agent": "magenta",
    "chat": "blue",
    "execute_tool": "green",
    "hook": "yellow",
    "permission": "yellow",
}
_STYLES = {"error": "red", "warning": "yellow", "note": "cyan"}
_MOST_ANSWER_LINES = 30


def draw(out: Console, tree: Tree, details: bool = False) -> None:
    """Begins with the prompts, and ends with the answer."""
    turns = tree.turns()
    for turn in turns:
        if prompt := turn.attributes.get(names.INPUT_VALUE):
            out.print(f"> {plain(str(prompt)[:2000])}", no_wrap=not details, overflow="ellipsis")
    longest = max(cell_len(branch + plain(each.name)) for branch, _, each in tree.places())
    name_width = min(longest, max(out.width - 34, 30))
    bar_width = max(12, min(40, out.width - name_width - 42))
    text = Text()
    for number, (branch, indent, span) in enumerate(tree.rows(), 1):
        colour = _colour_of(span)
        left = max(0, min(bar_width * (span.start - tree.start) // tree.length, bar_width - 1))
        filled = max(1, min(round(bar_width * (span.end - span.start) / tree.length), bar_width - left))
        text.append(set_cell_size(branch + plain(span.name), name_width), "red" if colour == "red" else "")
        text.append(f" {duration(span.end - span.start):>8} {' ' * left}")
        text.append("█" * filled, colour)
        note = plain(describe.spent(span))
        text.append(f"{' ' * (bar_width - left - filled)} {note}\n" if note else "\n", "dim")
        room = max(out.width - len(indent), 20)
        for line, style in _lines_below(span, details):
            is_whole = details or cell_len(line) <= room
            text.append(indent).append((line if is_whole else set_cell_size(line, room - 1) + "…") + "\n", style)
        if number % 100 == 0:
            out.print(text, end="", soft_wrap=True)
            text = Text()
    out.print(text, end="", soft_wrap=True)
    if answer := next((each for turn in reversed(turns) if (each := turn.attributes.get(names.OUTPUT_VALUE))), None):
        lines = lines_of(answer)
        if len(lines) > _MOST_ANSWER_LINES and not details:
            lines[_MOST_ANSWER_LINES:] = [f"({len(lines) - _MOST_ANSWER_LINES} more lines; --details has them all)"]
        out.print("\n" + "\n".join(lines), soft_wrap=True)


def _colour_of(span: StoredSpan) -> str:
    if span.has_unknown_outcome:
        return "dim"
    if span.failed:
        return "red"
    return _COLOURS.get(span.name.partition(" ")[0], "cyan")


def _lines_below(span: StoredSpan, details: bool) -> Iterator[tuple[str, str]]:
    if did := describe.what_it_did(span):
        yield plain(did[:2000]), ""
    for remark, kind in describe.remarks(span):
        yield plain(remark), _STYLES[kind]
    for name, value in describe.details(span) if details else ():
        lines = lines_of(value)
        shown = (
            [f"{plain(name)} = {lines[0]}"]
            if len(lines) == 1
            else [f"{plain(name)} =", *(f"  {line}" for line in lines)]
        )
        yield from ((line, "dim") for line in shown)
