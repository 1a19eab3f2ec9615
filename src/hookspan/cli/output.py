"""Printing. Text from a trace is untrusted, so it never becomes markup or a terminal's escape sequence."""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from ..store.database import StoreError
from ..views.text import plain

if TYPE_CHECKING:
    from rich.console import Console

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def console() -> Console:
    """A rich console, for drawings. Plain lines do without it, as it is slow to import."""
    from rich.console import Console

    class PipeableConsole(Console):
        def on_broken_pipe(self) -> None:
            raise BrokenPipeError

    _allow_any_character()
    return PipeableConsole(markup=False, highlight=False, emoji=False)


def print_lines(lines: Iterable[str]) -> None:
    """Prints the lines. What `typer.style` added to them reaches only a terminal."""
    _allow_any_character()
    for line in lines:
        typer.echo(line, file=sys.stdout)


def _allow_any_character() -> None:
    """Bars and names should not crash a terminal that is not UTF-8."""
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="replace")


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], right: Sequence[str] = ()) -> None:
    """Prints aligned columns that are never wrapped or cut, since ids get copied from them.

    `right` has the headings of the columns that are aligned to the right. A cell that is None stays empty.
    """
    from rich.cells import cell_len

    table = [list(headings)]
    for row in rows:
        table.append([_text_of(cell) for cell in row])
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    lines = []
    for cells in table:
        padded = []
        for heading, cell, width in zip(headings, cells, widths, strict=True):
            gap = " " * (width - cell_len(cell))
            if heading in right:
                padded.append(gap + cell)
            else:
                padded.append(cell + gap)
        lines.append("  ".join(padded).rstrip())
    print_lines([typer.style(lines[0], bold=True), *lines[1:]])


def _text_of(cell: object) -> str:
    if cell is None:
        return ""
    return plain(cell)


def warn(message: object) -> None:
    """Tells the user something on standard error, where it stays out of a table or JSON that is piped on."""
    print(f"hookspan: {plain(message)}", file=sys.stderr)


def fail(message: object) -> NoReturn:
    """Ends the command with this message and the exit code 1."""
    warn(message)
    raise typer.Exit(1)


@contextmanager
def explained() -> Iterator[None]:
    """Turns an error whose message is meant for the user into that message."""
    try:
        yield
    except BrokenPipeError:
        raise
    except (StoreError, ValueError, OSError, ImportError) as error:
        fail(error)


def ago(moment: float) -> str:
    """How long ago a time in seconds since the epoch was, in the largest unit that fits."""
    seconds = max(0, time.time() - moment)
    for size, unit in (86_400, "d"), (3600, "h"), (60, "min"):
        if seconds >= size:
            return f"{seconds // size:.0f} {unit} ago"
    return f"{int(seconds)} s ago"
