"""`hookspan make-test`."""

from __future__ import annotations

import re
from typing import Annotated

import typer

from ..store.spans import SpanStore
from .output import console, explained, fail
from .show import Trace, traces_for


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
        store = SpanStore()
        text = test_file([span for id_ in traces_for(store, trace) for span in store.stream(id_)], options)
    console()
    print(text, end="")
