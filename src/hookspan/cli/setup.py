"""`hookspan setup-hooks`."""

from __future__ import annotations

import difflib
import os
import shutil
import sys
from typing import Annotated

import typer

from .._settings import path_in
from ..agents import NAMES, hook_format
from ..hooks import config
from ..store.database import home
from ..views.text import plain
from .output import explained, fail

TRUST = "Codex skips hooks until you trust them: start codex, run /hooks, and trust hookspan's."


def setup_hooks(
    agents: Annotated[
        list[str] | None,
        typer.Option("--agent", metavar="NAME", help=f"{', '.join(NAMES)}. Repeat it for more. By default, all found."),
    ] = None,
    endpoint: Annotated[
        str | None, typer.Option(metavar="URL", help='An OTLP endpoint, or "" for the local store.')
    ] = None,
    track_files: Annotated[bool | None, typer.Option(help="Record which lines each call changes.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the diff, and change nothing.")] = False,
    remove: Annotated[bool, typer.Option("--remove", help="Take hookspan's hooks out again.")] = False,
) -> None:
    """Install user-level hooks that trace agent CLIs."""
    from ..hooks.setup import install

    if sys.platform == "win32":
        fail("Command hooks need Linux or macOS. On Windows, use WSL.")
    folder = str(home())
    with explained():
        chosen = _chosen(agents, remove)
        if not remove:
            _save_settings(folder, endpoint=endpoint, track_files=track_files, dry_run=dry_run)

    problems = []  # One agent's unreadable file does not keep the others from being set up.
    for name in chosen:
        try:
            file = install.hooks_file(folder, name)
            changed = _apply(name, file.path, file.wanted(install.read(file.path), remove), dry_run)
            if name == "codex" and changed and not remove:
                print(TRUST)
        except (ValueError, OSError) as error:
            problems.append(str(error))
    if problems:
        fail(" ".join(problems))
    if not (remove or dry_run):
        print("Agents that start from now on are traced. `hookspan doctor` checks that.")


def _chosen(named: list[str] | None, remove: bool) -> list[str]:
    """The agents to work on, each once. Hooks are removed even for an agent that is no longer found."""
    if named:
        for name in named:
            hook_format(name)  # Raises ValueError for a name that it does not know.
        return list(dict.fromkeys(named))
    if remove:
        return list(NAMES)
    present = found()
    if not present:
        fail(f"None of {', '.join(NAMES)} was found. Name one with --agent.")
    return present


def _save_settings(folder: str, *, endpoint: str | None, track_files: bool | None, dry_run: bool) -> None:
    """Puts what was given, and this shell's `OTEL_RESOURCE_ATTRIBUTES`, into config.toml."""
    from .._resource import resource_attributes
    from ..export.destination import Destination

    if endpoint:
        protocol = config.load(folder).get("protocol", "http")
        Destination(endpoint, protocol=protocol).url("traces")  # Raises ValueError if it cannot be used.
    values: dict[str, object] = {"endpoint": endpoint, "track_files": track_files}
    if attributes := resource_attributes(os.environ.get("OTEL_RESOURCE_ATTRIBUTES")):
        values["resource_attributes"] = config.load(folder).get("resource_attributes", {}) | attributes
    given = {name: value for name, value in values.items() if value is not None}
    _apply("settings", path_in(folder), config.changed(folder, given), dry_run)


def found() -> list[str]:
    """The agents that have a program on the PATH or a home folder."""
    return [name for name in NAMES if shutil.which(name) or os.path.isdir(hook_format(name).home())]


def _apply(name: str, path: str, wanted: bytes | None, dry_run: bool) -> bool:
    """Gives a file the `wanted` content, where None deletes it, and says so. Returns whether that is a change."""
    from ..hooks.setup import install

    present = install.read(path)
    if present == wanted:
        print(plain(f"{name}: nothing to change in {path}"))
        return False
    if dry_run:
        _print_diff(name, path, present, wanted)
        return True

    backup = install.write(path, wanted)
    message = f"{name}: wrote {path}"
    if wanted is None:
        message = f"{name}: removed {path}"
    if backup:
        message += f" (backup: {backup})"
    print(plain(message))
    return True


def _print_diff(name: str, path: str, present: bytes | None, wanted: bytes | None) -> None:
    context_lines = 3
    if name == "settings":
        context_lines = 0  # The lines around a change may hold a header's key.
    old = (present or b"").decode("utf-8-sig", "replace").splitlines()
    new = (wanted or b"").decode("utf-8-sig", "replace").splitlines()
    for line in difflib.unified_diff(old, new, path, path, n=context_lines, lineterm=""):
        print(plain(line.expandtabs(4)))
