"""`hookspan blame` and `hookspan attribution`."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..store.database import home
from ..views.text import counted, plain
from .output import AsJson, explained, print_json, print_table, warn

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
    _warn_of(reports.gaps)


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
        written = 0
        if write_notes:
            written = reports.write_notes(span)
    if as_json:
        print_json(rows)
        _warn_of(reports.gaps)
    elif rows:
        _print_markdown(rows)
        print("".join(f"\n{plain(gap)}\n" for gap in reports.gaps), end="")  # The table may go on to a pull request.
    elif span:
        print(f"No lines were added in {plain(span)}.")
        _warn_of(reports.gaps)
    else:
        print("No lines beyond the main branch (or, if none was found, HEAD). Name a range, such as HEAD~3..HEAD.")
        _warn_of(reports.gaps)
    if written:
        warn(f"Wrote {counted(written, 'note')}. To share, run: git push origin refs/notes/ai")
    elif write_notes:
        warn("Wrote 0 notes: each commit in the range has its note already, or no line that an agent wrote.")


def _print_markdown(rows: list[dict[str, Any]]) -> None:
    lines = [(_cell(row["file"]), row["ai"], row["human"]) for row in rows]
    lines.append(("**Total**", sum(row["ai"] for row in rows), sum(row["human"] for row in rows)))
    print("| File | Agent lines | Human lines | Agent share |\n|---|--:|--:|--:|")
    for name, by_ai, by_human in lines:
        print(f"| {name} | {by_ai} | {by_human} | {by_ai / (by_ai + by_human):.0%} |")
    unsure = sum(row.get("unsure", 0) for row in rows)
    if unsure:
        print(f"\nOf the human lines, {unsure} are unsure: they changed while an agent's command ran.")


def _warn_of(messages: list[str]) -> None:
    for message in messages:
        warn(message)


def _range(text: str, length: int) -> range:
    """The line numbers that `-L` names, as git blame reads it, in a file of `length` lines."""
    given = re.fullmatch(r"(\d{0,9})(?:[,-](\+?)(\d{0,9}))?", text.strip())
    if given is None or not (given[1] or given[3]):
        raise ValueError(f"-L takes line numbers, such as 10,20 or 10,+5, not {text!r}.")
    first, plus, second = given.groups()
    start = int(first or 1)
    if plus:
        end = start + int(second or 1) - 1
    else:
        end = int(second or length)
    if not 1 <= min(start, end) <= length or start > max(length, end):
        raise ValueError(f"-L {text} is outside the file, which has lines 1 to {length}.")
    return range(min(start, end), max(start, end) + 1)


def _ledger() -> Ledger:
    from ..files.ledger import Ledger

    folder = home()
    ledger = Ledger(folder)
    with ledger.reading() as records:
        is_behind = records.has_loose_ends() and (folder / "spool").exists()
    if is_behind:  # The flush of an agent CLI names its calls, and ends those that were cut short.
        from ..hooks import flush

        flush.seal(str(folder))
    return ledger


def _row(line: dict[str, Any]) -> list[object]:
    call = line.get("maybe", line)  # An unsure line shows the call that may have written it.
    commit = (line["commit"] or "")[:8]
    trace = (call["trace_id"] or "")[:12]
    return [
        line["line"],
        _author_of(line, call),
        call["model"],
        commit,
        trace,
        call["tool_call_id"],
        line["text"].expandtabs(4),
    ]


def _author_of(line: dict[str, Any], call: dict[str, Any]) -> str:
    if line["unsure"]:
        return f"unsure ({call['agent']}?)"
    if line["agent"]:
        author = str(line["agent"])
    elif line["recorded"]:
        author = "human"
    else:
        author = "unknown"
    if line["shared"]:
        return f"{author} (shared)"
    return author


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
