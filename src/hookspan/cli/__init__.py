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
from typer.core import TyperGroup

from .. import __version__

# The sections of `--help`, with each command's module and function.
_SECTIONS = {
    "Your agent's traces": {
        "demo": "demo.demo",
        "traces": "traces.traces",
        "show": "show.show",
        "findings": "findings.findings",
        "allowlist": "allowlist.allowlist",
        "forget": "forget.forget",
    },
    "Your agent's guards": {
        "guards": "guards.guards",
        "backtest": "backtest.backtest",
        "make-test": "make_test.make_test",
    },
    "Also, past sessions": {
        "import": "importing.import_logs",
        "usage": "usage.usage",
    },
    "Also, agent CLIs": {
        "setup-hooks": "setup.setup_hooks",
        "doctor": "doctor.doctor",
        "sessions": "sessions.sessions",
        "flush": "sessions.flush",
    },
    "Also, line authors": {
        "blame": "lines.blame",
        "attribution": "lines.attribution",
    },
}
_COMMANDS = {name: place for section in _SECTIONS.values() for name, place in section.items()}


class _CommandsInSections(TyperGroup):
    """Lists the commands under headings. Typer does that only in its rich help, which is slow to load."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(len(name) for name in _COMMANDS)  # So that all sections have the same columns.
        for heading, names in _SECTIONS.items():
            rows = [(name.ljust(width), self.commands[name].short_help) for name in names if name in self.commands]
            if rows:
                with formatter.section(heading):
                    formatter.write_dl(rows)


def app_with(names: Iterable[str] = _COMMANDS) -> typer.Typer:
    app = typer.Typer(
        cls=_CommandsInSections,
        help="OpenTelemetry traces of claude-agent-sdk agents. Start with `hookspan demo`.",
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
