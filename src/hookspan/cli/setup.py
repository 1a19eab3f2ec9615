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
    from .._resource import resource_attributes
    from ..export.destination import Destination
    from ..hooks.setup import install

    if sys.platform == "win32":
        fail("Command hooks need Linux or macOS. On Windows, use WSL.")
    folder, problems = str(home()), []
    with explained():
        chosen = {name: hook_format(name) for name in agents or (NAMES if remove else found())}
        if not chosen:
            fail(f"None of {', '.join(NAMES)} was found. Name one with --agent.")
        if not remove:
            if endpoint:
                Destination(endpoint, protocol=config.load(folder).get("protocol", "http")).url("traces")
            values: dict[str, object] = {"endpoint": endpoint, "track_files": track_files}
            if attributes := resource_attributes(os.environ.get("OTEL_RESOURCE_ATTRIBUTES")):
                values["resource_attributes"] = config.load(folder).get("resource_attributes", {}) | attributes
            given = {name: value for name, value in values.items() if value is not None}
            _apply("settings", path_in(folder), config.changed(folder, given), dry_run)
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


def found() -> list[str]:
    return [name for name in NAMES if shutil.which(name) or os.path.isdir(hook_format(name).home())]


def _apply(name: str, path: str, wanted: bytes | None, dry_run: bool) -> bool:
    from ..hooks.setup import install

    present = install.read(path)
    if present == wanted:
        print(plain(f"{name}: nothing to change in {path}"))
    elif dry_run:
        old, new = ((data or b"").decode("utf-8-sig", "replace").splitlines() for data in (present, wanted))
        for line in difflib.unified_diff(old, new, path, path, n=0 if name == "settings" else 3, lineterm=""):
            print(plain(line.expandtabs(4)))
    else:
        backup = install.write(path, wanted)
        print(
            plain(
                f"{name}: {'removed' if wanted is None else 'wrote'} {path}"
                + (f" (backup: {backup})" if backup else "")
            )
        )
    return present != wanted
