"""`hookspan allowlist`."""

from __future__ import annotations

from typing import Annotated, Any

import typer

from ..privacy import Policy
from ..privacy.allowlist import DEFAULT_VERSION, DROPPED, INPUT, OUTPUT, Field
from .output import AsJson, explained, print_json, print_table


def allowlist(
    version: Annotated[int, typer.Option(metavar="N", help="The allowlist version.")] = DEFAULT_VERSION,
    as_json: AsJson = False,
) -> None:
    """Print each hook field, whether it is kept or dropped, and why."""
    with explained():
        Policy(version=version)  # Raises ValueError for a version that does not exist.
    rows = [_row("input", field, version) for field in INPUT.values()]
    rows += [_row("output", field, version) for field in OUTPUT.values()]
    if as_json:
        print_json(rows)
        return
    print(f"Allowlist version {version}. Any other field is unreviewed: its value is dropped and its name reported.\n")
    print_table(["Hook", "Field", "Verdict", "Why"], map(_cells, rows))


def _row(side: str, field: Field, version: int) -> dict[str, Any]:
    """What that version of the allowlist does with a field, as `--json` prints it."""
    kind = field.kind
    reason = field.reason
    if field.since > version and kind != DROPPED:
        kind = DROPPED
        reason = f"Kept from version {field.since} on."
    return {"side": side, "field": field.name, "kept": kind != DROPPED, "class": kind, "reason": reason}


def _cells(row: dict[str, Any]) -> list[object]:
    verdict = "dropped"
    if row["kept"]:
        verdict = f"kept, {row['class']}"
    return [row["side"], row["field"], verdict, row["reason"]]
