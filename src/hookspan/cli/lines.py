"""`hookspan blame` and `hookspan attribution`."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..store.database import home
from ..views.text import plain
from .output import AsJson, explained, print_json, print_table

if TYPE_CHECKING:
    from ..files.ledger import Ledger


def blame(file: Annotated[Path, typer.Argument(help="A file in a git checkout.")], as_json: AsJson = False) -> None:
    """Show which agent and tool call wrote each line of a file. `hookspan show TRACE` leads on to the prompt."""
    from ..files import reports

    with explained():
        lines = reports.blame(_ledger(), file)
    if as_json:
        print_json(lines)
    else:
        print_table(("Line", "Author", "Trace", "Call", "Text"), map(_row, lines), right=("Line",))


def attribution(
    span: Annotated[
        str | None,
        typer.Argument(
            metavar="[RANGE]", help="Such as main..HEAD. By default, all that is not yet on the main branch."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Count the lines that agents and people added to each file, as a Markdown table."""
    from ..files import reports

    with explained():
        rows = reports.attribution(_ledger(), Path.cwd(), span)
    if as_json:
        print_json(rows)
    elif rows:
        ai, human = (sum(row[name] for row in rows) for name in ("ai", "human"))
        print("| File | Agent lines | Human lines | Agent share |\n|---|--:|--:|--:|")
        for name, by_ai, by_human in [
            *((_cell(row["file"]), row["ai"], row["human"]) for row in rows),
            ("**Total**", ai, human),
        ]:
            print(f"| {name} | {by_ai} | {by_human} | {by_ai / (by_ai + by_human):.0%} |")
    else:
        print(
            f"No lines were added in {plain(span)}."
            if span
            else "No lines beyond the main branch (or, if none was found, HEAD). Name a range, such as HEAD~3..HEAD."
        )


def _ledger() -> Ledger:
    from ..files.ledger import Ledger

    ledger = Ledger(folder := home())
    with ledger.reading() as records:
        is_behind = records.has_loose_ends() and (folder / "spool").exists()
    if is_behind:  # The flush of an agent CLI names its calls, and ends those that were cut short.
        from ..hooks import flush

        flush.seal(str(folder))
    return ledger


def _row(line: dict[str, Any]) -> list[object]:
    author = (line["agent"] or "human") + (" (shared)" if line["shared"] else "")
    return [line["line"], author, (line["trace_id"] or "")[:12], line["tool_call_id"], line["text"].expandtabs(4)]


def _cell(path: str) -> str:
    return re.sub(r"[\\`*\[\]<>|~&]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", plain(path))
