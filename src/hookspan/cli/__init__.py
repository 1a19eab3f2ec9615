"""The `hookspan` command. Each subcommand imports what it needs when it runs, so that all of them start quickly."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable
from typing import Any

import typer

from .. import __version__
from . import allowlist, demo, doctor, guards, importing, lines, make_test, sessions, setup, show, traces, usage

app = typer.Typer(
    help="OpenTelemetry traces of coding agents. Start with `hookspan demo` or `hookspan import`.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
_COMMANDS: dict[str, Callable[..., None]] = {
    "demo": demo.demo,
    "import": importing.import_logs,
    "usage": usage.usage,
    "traces": traces.traces,
    "show": show.show,
    "guards": guards.guards,
    "make-test": make_test.make_test,
    "allowlist": allowlist.allowlist,
    "setup-hooks": setup.setup_hooks,
    "doctor": doctor.doctor,
    "sessions": sessions.sessions,
    "flush": sessions.flush,
    "blame": lines.blame,
    "attribution": lines.attribution,
}


def _ending_quietly(command: Callable[..., None]) -> Callable[..., None]:
    """A reader that has had enough, such as `head`, is no error."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        try:
            command(**arguments)
            sys.stdout.flush()
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more as it exits.

    return run


for name, command in _COMMANDS.items():
    app.command(name, short_help=(command.__doc__ or "").partition(". ")[0].removesuffix(".") + ".")(
        _ending_quietly(command)
    )


@app.callback(invoke_without_command=True)
def _options(version: bool = typer.Option(False, "--version", help="Print the version.")) -> None:
    if version:
        print(f"hookspan {__version__}")
        raise typer.Exit


def main() -> None:
    app(prog_name="hookspan")
