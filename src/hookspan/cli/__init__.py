"""The `hookspan` command. Only the subcommand that is named gets loaded, so that each starts quickly."""

from __future__ import annotations

import functools
import gc
import os
import sys
from collections.abc import Callable, Iterable
from importlib import import_module
from typing import Any

import typer

from .. import __version__

# Each one's module and function, in the order of `--help`.
_COMMANDS = {
    "demo": "demo.demo",
    "import": "importing.import_logs",
    "usage": "usage.usage",
    "findings": "findings.findings",
    "traces": "traces.traces",
    "show": "show.show",
    "forget": "forget.forget",
    "guards": "guards.guards",
    "backtest": "backtest.backtest",
    "make-test": "make_test.make_test",
    "allowlist": "allowlist.allowlist",
    "setup-hooks": "setup.setup_hooks",
    "doctor": "doctor.doctor",
    "sessions": "sessions.sessions",
    "flush": "sessions.flush",
    "blame": "lines.blame",
    "attribution": "lines.attribution",
}


def app_with(names: Iterable[str] = _COMMANDS) -> typer.Typer:
    app = typer.Typer(
        help="OpenTelemetry traces of coding agents. Start with `hookspan demo` or `hookspan import`.",
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    )
    app.callback(invoke_without_command=True)(_options)
    for name in names:
        module, function = _COMMANDS[name].split(".")
        command = getattr(import_module(f".{module}", __name__), function)
        first_sentence = (command.__doc__ or "").partition(". ")[0].removesuffix(".") + "."
        app.command(name, short_help=first_sentence)(_ending_quietly(command))
    return app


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


def _options(version: bool = typer.Option(False, "--version", help="Print the version.")) -> None:
    if version:
        print(f"hookspan {__version__}")
        raise typer.Exit


def main() -> None:
    # Imports and rows make many objects and hardly any cycles. So the collector need seldom look for those.
    gc.set_threshold(100_000)
    named = [word for word in sys.argv[1:2] if word in _COMMANDS]
    app_with(named or _COMMANDS)(prog_name="hookspan")
