"""`hookspan make-test`."""

from __future__ import annotations

import re
from typing import Annotated

import typer

from .output import console, explained, fail
from .traces import Trace, spans_of


def make_test(
    trace: Trace = None,
    options: Annotated[
        str | None, typer.Option(metavar="MODULE:NAME", help="Where the test imports your ClaudeAgentOptions from.")
    ] = None,
) -> None:
    """Print a pytest file that puts a stored trace's calls to your guards again, and runs no tool."""
    from ..views.test_file import test_file

    if options is not None and not re.fullmatch(r"[A-Za-z_][\w.]*:[A-Za-z_]\w*", options):
        fail(f"--options takes a module and a name, such as app.agent:OPTIONS, not {options!r}.")
    with explained():
        text = test_file(spans_of(trace), options)
    console()
    print(text, end="")
