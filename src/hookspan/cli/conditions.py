"""`--where`."""

from __future__ import annotations

from typing import Annotated

import typer

from .. import _names as names
from ..store.spans import SpanStore
from ..store.usage import Condition
from .users import stored_forms

Where = Annotated[
    list[str] | None,
    typer.Option(
        "--where",
        metavar="NAME=VALUE",
        help="Only turns with this value of an attribute, or of anything else that `usage --by` takes. Repeatable.",
    ),
]


def conditions_of(given: list[str] | None, store: SpanStore) -> list[Condition]:
    """The name ends at the first `=`, so a value may have more."""
    conditions = []
    for text in given or []:
        name, equals, value = text.partition("=")
        name = name.strip()
        if not (name and equals):
            raise ValueError(f"--where takes NAME=VALUE, such as tenant=acme, not {text!r}.")
        values: tuple[str, ...] = (value,)
        if value and name in ("user", names.USER_ID):
            values = stored_forms(value, store)
        conditions.append(Condition(name, values))
    return conditions
