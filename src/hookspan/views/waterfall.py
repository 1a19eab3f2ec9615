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
    """Prints the prompts, a row for each span, and the last answer. With `details`, every attribute too."""
    turns = tree.turns()
    for turn in turns:
        if prompt := turn.attributes.get(names.INPUT_VALUE):
            out.print(f"> {plain(str(prompt)[:2000])}", no_wrap=not details, overflow="ellipsis")
    _draw_spans(out, tree, details)
    for turn in reversed(turns):
        if answer := turn.attributes.get(names.OUTPUT_VALUE):
            _draw_answer(out, answer, details)
            break


def _draw_spans(out: Console, tree: Tree, details: bool) -> None:
    longest = max(cell_len(branch + plain(each.name)) for branch, _, each in tree.places())
    name_width = min(longest, max(out.width - 34, 30))
    bar_width = max(12, min(40, out.width - name_width - 42))
    text = Text()
    for number, (branch, indent, span) in enumerate(tree.rows(), 1):
        name_style = ""
        if _colour_of(span) == "red":
            name_style = "red"
        text.append(set_cell_size(branch + plain(span.name), name_width), name_style)
        _append_figures(text, span, tree, bar_width)

        room = max(out.width - len(indent), 20)
        for line, style in _lines_below(span, details):
            shown = line
            if not details and cell_len(line) > room:
                shown = set_cell_size(line, room - 1) + "…"
            text.append(indent).append(f"{shown}\n", style)

        if number % 100 == 0:  # In batches, so that a large trace is never whole in memory.
            out.print(text, end="", soft_wrap=True)
            text = Text()
    out.print(text, end="", soft_wrap=True)


def _append_figures(text: Text, span: StoredSpan, tree: Tree, bar_width: int) -> None:
    """Ends a span's row with its time, its bar, and its tokens and cost. A bar is at least one cell wide."""
    length = span.end - span.start
    left = max(0, min(bar_width * (span.start - tree.start) // tree.length, bar_width - 1))
    filled = max(1, min(round(bar_width * length / tree.length), bar_width - left))
    text.append(f" {duration(length):>8} {' ' * left}")
    text.append("█" * filled, _colour_of(span))
    ending = "\n"
    if spent := plain(describe.spent(span)):
        ending = f"{' ' * (bar_width - left - filled)} {spent}\n"
    text.append(ending, "dim")


def _draw_answer(out: Console, answer: object, details: bool) -> None:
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
    """The lines that stand under a span's row, each with its style."""
    if did := describe.what_it_did(span):
        yield plain(did[:2000]), ""
    for remark, kind in describe.remarks(span):
        yield plain(remark), _STYLES[kind]
    if not details:
        return
    for name, value in describe.details(span):
        lines = lines_of(value)
        if len(lines) == 1:
            yield f"{plain(name)} = {lines[0]}", "dim"
            continue
        yield f"{plain(name)} =", "dim"
        for line in lines:
            yield f"  {line}", "dim"
