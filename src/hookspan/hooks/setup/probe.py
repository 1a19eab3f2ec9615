"""Whether hooks would really record something: the proof behind `hookspan doctor`."""

from __future__ import annotations

import errno
import json
import os
import re
import subprocess
import uuid
from contextlib import suppress
from pathlib import Path

from ..._seen import session_file
from ...agents import hook_format
from ...agents.claude.configured import ConfiguredHook, configured
from ...agents.claude.flaws import flaws_in, sources_at, sources_of_plugins
from ...agents.claude.matchers import Tools, event_meant_by
from ...agents.claude.plugins import enabled_plugins
from ...agents.claude.settings import (
    managed_settings,
    plugin_hooks,
    read_json,
    settings_files,
    settings_of,
    settings_paths,
)
from .. import spool
from ..delivery.backlog import Backlog
from . import install


def write_and_read_back(home: str) -> None:
    """Sends an event through the real hook command into the backlog, or raises OSError or StoreError."""
    session_id = f"doctor-{uuid.uuid4()}"
    marker = session_file(home, "codex", session_id)
    # These are tried first, since a hook could not tell us why it failed.
    _try_to_write(os.path.join(home, "spool"), session_id)
    _try_to_write(os.path.dirname(marker), session_id)
    backlog = Backlog(home)
    backlog.check()
    backlog.take_in()  # A spool that is full would drop our event.

    payload = json.dumps({"hook_event_name": "Probe", "session_id": session_id}).encode()
    subprocess.run(install.command_for(home, "codex"), input=payload, capture_output=True, timeout=60)
    backlog.take_in()
    with suppress(FileNotFoundError):
        os.unlink(marker)
    session = backlog.session("codex", session_id)
    if session is None:
        raise OSError(f"The hook command ran, and its event never reached {home}.")
    backlog.forget(session)


def _try_to_write(folder: str, name: str) -> None:
    path = os.path.join(folder, name)
    try:
        spool.make_folder(folder)
        spool.write_whole(path, bytes(8192))
    except OSError as error:
        advice = "Make it writable, or set HOOKSPAN_HOME to another folder."
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            advice = "Make room there, or set HOOKSPAN_HOME to another folder."
        raise OSError(f"Hooks cannot record, since {folder} takes no file: {error.strerror}. {advice}") from error
    os.unlink(path)


def switched_off(agent: str, folder: Path) -> str | None:
    """What keeps this agent's hooks from recording when it is started in `folder`, if anything does."""
    if agent == "claude":
        if os.environ.get("HOOKSPAN_TRACED"):
            return "HOOKSPAN_TRACED is set, which tells Claude Code's hooks to record nothing."
        if read_json(managed_settings()).get("allowManagedHooksOnly") is True:
            return f'"allowManagedHooksOnly" is set in {managed_settings()}, so no user\'s hook runs.'
    for path in reversed(_files_with_the_switch(agent, folder)):
        is_off = read_json(path).get("disableAllHooks")
        if is_off is True:
            return f'"disableAllHooks" is set in {path}, so no hook runs.'
        if is_off is not None:
            return None
    return None


def _files_with_the_switch(agent: str, folder: Path) -> list[str]:
    """The settings files that may have `disableAllHooks`. A later one wins."""
    home = hook_format(agent).home()
    if agent == "copilot":
        return [os.path.join(home, "config.json"), os.path.join(home, "settings.json")]
    if agent != "claude":
        return []
    paths = [os.path.join(home, "settings.local.json")]  # That of sessions which start in the home folder.
    for ancestor in folder, *folder.parents:
        if (ancestor / ".git").exists():
            paths += settings_files(home, str(ancestor)).values()
            break
    paths += settings_files(home, str(folder)).values()
    return [*dict.fromkeys(paths), managed_settings()]


def broken_guards(folder: Path) -> list[str]:
    """What is wrong with the settings and the other hooks that Claude Code would use in `folder`."""
    config = hook_format("claude").home()
    project = str(folder)
    plugins = enabled_plugins(config, project)
    sources = [*sources_at(settings_paths(config, project)), *sources_of_plugins(plugins)]
    problems = [flaw.message for flaw in flaws_in(sources, project)]
    for hook in configured([*settings_of(config, project), *plugin_hooks(plugins)]):
        if event_meant_by(hook.event):  # That is among the flaws.
            continue
        about = f"The {hook.event} hook {hook.name} in {hook.source}"
        if why := Tools().why_dead(hook.event, hook.matcher):
            problems.append(f"{about} never fires with the matcher {hook.matcher!r}: {why}")
        if hook.words is not None:
            why = _why_it_cannot_start(hook, hook.words[0], folder)
        elif hook.type == "command":
            why = why_it_cannot_run(hook, folder)
        else:
            continue
        if why:
            problems.append(f"{about} cannot run: {why}.")
    return problems


def _why_it_cannot_start(hook: ConfiguredHook, program: str, folder: Path) -> str | None:
    """As `why_it_cannot_run`, for a hook with "args". No shell splits its command or expands anything in it."""
    if "${" in program:
        program = hook.with_folders(program, project=".")
    if "${" in program:  # The CLI fills in a few more of these.
        return None
    if not (folder / program).exists() and re.search(r"[\s$]|^~", program):
        return 'with "args" there is no shell, so "command" must be the plain path or name of one program'
    return why_it_cannot_run(hook, folder)


def why_it_cannot_run(hook: ConfiguredHook, folder: Path) -> str | None:
    """Why a command hook cannot start in `folder`, as far as that shows without running it."""
    script, is_direct = hook.script_in(project=".")
    is_plain_name = re.fullmatch(r"[\w./ @+-]+", script)
    is_found_elsewhere = re.search(r"\bcd |\s-m ", hook.command)
    if not is_plain_name or is_found_elsewhere:
        return None  # Only a shell could tell.

    if is_direct and "/" not in script:
        lookup = subprocess.run(["/bin/sh", "-c", 'command -v "$1"', "-", script], capture_output=True)
        if lookup.returncode != 0:
            return f"there is no program {script}"
    elif not (folder / script).exists():
        if "/" in script or Path(script).suffix:  # A bare word may be a subcommand, and no file.
            return f"{script} is missing"
    elif is_direct and not os.access(folder / script, os.X_OK):
        return f"{script} is not executable"
    return None
