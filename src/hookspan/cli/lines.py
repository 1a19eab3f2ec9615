"""`hookspan blame` and `hookspan attribution`."""

from __future__ import annotations

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..store.database import home
from ..views.text import counted, plain
from .output import AsJson, explained, print_json, print_table

if TYPE_CHECKING:
    from ..files.ledger import Ledger

# GitHub and GitLab find mentions, formulas, issues, emoji and links after Markdown's escapes are gone, but not in code.
_ACTED_ON_BY_HOSTS = re.compile(r"[@$#:]|!\d|\bwww\.|\bGH-\d")


def blame(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A file in a git checkout.")],
    ranges: Annotated[
        list[str] | None,
        typer.Option("-L", metavar="START,END", help="Only these lines: 10,20 or 10,+5 or from 10 on."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show which agent and tool call wrote each line of a file. `hookspan show CALL` leads on to the prompt."""
    from ..files.reports import reports_on

    with explained():
        if not file.is_file():
            raise ValueError(f"{file} is not a file.")
        with reports_on(_ledger(), file) as reports:
            lines = reports.blame(file)
        if ranges:
            wanted = [_range(text, len(lines)) for text in ranges]
            lines = [line for line in lines if any(line["line"] in each for each in wanted)]
    if as_json:
        print_json(lines)
    else:
        print_table(("Line", "Author", "Model", "Commit", "Trace", "Call", "Text"), map(_row, lines), right=("Line",))
    _warn(reports.gaps)


def attribution(
    span: Annotated[
        str | None,
        typer.Argument(metavar="RANGE", help="Such as main..HEAD. By default, all that is not yet on the main branch."),
    ] = None,
    write_notes: Annotated[
        bool, typer.Option("--write-notes", help="Also write each commit's authors to refs/notes/ai.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Count the lines that agents and people added to each file, as a Markdown table."""
    from ..files.reports import reports_on

    with explained(), reports_on(_ledger(), Path.cwd()) as reports:
        rows = reports.attribution(span)
        written = reports.write_notes(span) if write_notes else None
    if as_json:
        print_json(rows)
        _warn(reports.gaps)
    elif rows:
        _print_markdown(rows)
        print("".join(f"\n{plain(gap)}\n" for gap in reports.gaps), end="")  # The table may go on to a pull request.
    else:
        print(
            f"No lines were added in {plain(span)}."
            if span
            else "No lines beyond the main branch (or, if none was found, HEAD). Name a range, such as HEAD~3..HEAD."
        )
        _warn(reports.gaps)
    if written:
        _warn([f"Wrote {counted(written, 'note')}. To share, run: git push origin refs/notes/ai"])
    elif write_notes:
        _warn(["Wrote 0 notes: each commit in the range has its note already, or no line that an agent wrote."])


def _print_markdown(rows: list[dict[str, Any]]) -> None:
    ai, human, unsure = (sum(row.get(name, 0) for row in rows) for name in ("ai", "human", "unsure"))
    print("| File | Agent lines | Human lines | Agent share |\n|---|--:|--:|--:|")
    for name, by_ai, by_human in [
        *((_cell(row["file"]), row["ai"], row["human"]) for row in rows),
        ("**Total**", ai, human),
    ]:
        print(f"| {name} | {by_ai} | {by_human} | {by_ai / (by_ai + by_human):.0%} |")
    if unsure:
        print(f"\nOf the human lines, {unsure} are unsure: they changed while an agent's command ran.")


def _warn(messages: list[str]) -> None:
    for message in messages:
        print(f"hookspan: {plain(message)}", file=sys.stderr)


def _range(text: str, length: int) -> range:
    """As git blame reads it."""
    given = re.fullmatch(r"(\d{0,9})(?:[,-](\+?)(\d{0,9}))?", text.strip())
    if given is None or not (given[1] or given[3]):
        raise ValueError(f"-L takes line numbers, such as 10,20 or 10,+5, not {text!r}.")
    start = int(given[1] or 1)
    end = start + int(given[3] or 1) - 1 if given[2] else int(given[3] or length)
    if not 1 <= min(start, end) <= length or start > max(length, end):
        raise ValueError(f"-L {text} is outside the file, which has lines 1 to {length}.")
    return range(min(start, end), max(start, end) + 1)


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
    call = line.get("maybe", line)
    author = (line["agent"] or ("human" if line["recorded"] else "unknown")) + (" (shared)" if line["shared"] else "")
    author = f"unsure ({call['agent']}?)" if line["unsure"] else author
    ids = (line["commit"] or "")[:8], (call["trace_id"] or "")[:12], call["tool_call_id"]
    return [line["line"], author, call["model"], *ids, line["text"].expandtabs(4)]


def _cell(path: str) -> str:
    """A file's name as Markdown that shows it as it is."""
    name = plain(path.replace("\n", "\\n").replace("\t", "\\t"))
    if not _ACTED_ON_BY_HOSTS.search(name):
        return re.sub(r"[\\`*\[\]<>|~&]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", name)
    longest_backticks = max(map(len, re.findall("`+", name)), default=0)
    fence = "`" * (longest_backticks + 1)
    if longest_backticks:
        name = f" {name} "
    return fence + name.replace("|", "\\|") + fence
