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
        Policy(version=version)
    rows = [
        _row(side, field, version)
        for side, fields in (("input", INPUT), ("output", OUTPUT))
        for field in fields.values()
    ]
    if as_json:
        print_json(rows)
        return
    print(f"Allowlist version {version}. Any other field is unreviewed: its value is dropped and its name reported.\n")
    print_table(
        ["Hook", "Field", "Verdict", "Why"],
        [[r["side"], r["field"], f"kept, {r['class']}" if r["kept"] else "dropped", r["reason"]] for r in rows],
    )


def _row(side: str, field: Field, version: int) -> dict[str, Any]:
    too_new = field.since > version and field.kind != DROPPED
    kind, reason = (DROPPED, f"Kept from version {field.since} on.") if too_new else (field.kind, field.reason)
    return {"side": side, "field": field.name, "kept": kind != DROPPED, "class": kind, "reason": reason}
