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
    """For drawings. Plain lines do without it, as it is slow to import."""
    from rich.console import Console

    class PipeableConsole(Console):
        def on_broken_pipe(self) -> None:
            raise BrokenPipeError

    _allow_any_character()
    return PipeableConsole(markup=False, highlight=False, emoji=False)


def print_lines(lines: Iterable[str]) -> None:
    """What `typer.style` added to them reaches only a terminal."""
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
    """Aligned columns that are never wrapped or cut, since ids get copied from them."""
    from rich.cells import cell_len

    cells = [list(headings), *(["" if cell is None else plain(cell) for cell in row] for row in rows)]
    widths = [max(cell_len(row[index]) for row in cells) for index in range(len(headings))]
    lines = []
    for row in cells:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        padded = [gap + c if name in right else c + gap for name, c, gap in zip(headings, row, gaps, strict=True)]
        lines.append("  ".join(padded).rstrip())
    print_lines([typer.style(lines[0], bold=True), *lines[1:]])


def fail(message: object) -> NoReturn:
    print(f"hookspan: {plain(message)}", file=sys.stderr)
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
    seconds = max(0, time.time() - moment)
    size, unit = next((s, u) for s, u in ((86_400, "d"), (3600, "h"), (60, "min"), (1, "s")) if seconds >= s or s == 1)
    return f"{seconds // size:.0f} {unit} ago"
