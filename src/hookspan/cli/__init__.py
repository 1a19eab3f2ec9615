"""The `hookspan` command. Each subcommand imports what it needs when it runs, so that all of them start quickly."""

from __future__ import annotations

from typing import Any

import typer

from .. import __version__
from . import allowlist, demo, doctor, guards, lines, make_test, sessions, setup, traces

app = typer.Typer(
    help="OpenTelemetry traces of coding agents.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
_PANELS: dict[str, list[Any]] = {
    "Traces": [demo.demo, traces.traces, traces.show, guards.guards, make_test.make_test, allowlist.allowlist],
    "Agent CLIs": [setup.setup_hooks, doctor.doctor, sessions.sessions, sessions.flush],
    "Who wrote which lines": [lines.blame, lines.attribution],
}
for panel, commands in _PANELS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)


@app.callback(invoke_without_command=True)
def _options(version: bool = typer.Option(False, "--version", help="Print the version.")) -> None:
    if version:
        print(f"hookspan {__version__}")
        raise typer.Exit


def main() -> None:
    app(prog_name="hookspan")
