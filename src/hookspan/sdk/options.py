"""Reads the application's `ClaudeAgentOptions`, and the files that they name, for what tracing needs to know.

Nothing here changes the options. They are typed as `object` and read with `getattr`, because each version of the SDK
has other fields, and because they are None where the application gave none.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from .._faults import warn_once
from .._json import Json, mapping, parse
from ..agents.claude.settings import given_in, given_in_plugin, given_to_cli, is_on, read_json, settings_of
from ..privacy import Gate
from ..privacy.paths import CONFIG, PROJECT
from .transcripts import Resumed


def project_of(options: object) -> str:
    """The absolute path of the folder that the CLI runs in."""
    return os.path.abspath(_cwd(options))


def added_folders(options: object) -> list[str]:
    """The folders that the agent may work in besides the project."""
    return [os.path.join(_cwd(options), folder) for folder in getattr(options, "add_dirs", None) or ()]


def extra_args(options: object) -> Json:
    """The flags that the application passes straight to the CLI, by their names without dashes."""
    return mapping(getattr(options, "extra_args", None))


def plugins_in(options: object) -> list[Json]:
    """The entries of `options.plugins`, each of which should have a `path`."""
    return [mapping(plugin) for plugin in getattr(options, "plugins", None) or ()]


def agents_in(options: object) -> list[object]:
    """The definitions of the application's own subagents."""
    return list(mapping(getattr(options, "agents", None)).values())


def is_json_text(source: str) -> bool:
    """Whether an option that takes either JSON or the path of a file was given JSON."""
    return source.lstrip().startswith("{")


def settings_for(options: object, config: Path) -> list[tuple[str, Json]]:
    """All the settings that a CLI with these options reads, each with where it is from.

    `config` is the CLI's config folder.
    """
    project = project_of(options)
    from_files = settings_of(str(config), project, getattr(options, "setting_sources", None))
    from_options = [("settings", document) for document in _documents(options, project)]
    return from_files + from_options


def resumed_by(options: object) -> Resumed | None:
    """The earlier session that these options go on with, or None if they start a new one."""
    flags = extra_args(options)
    session_id = getattr(options, "resume", None) or flags.get("resume")
    continues_latest = getattr(options, "continue_conversation", False) or "continue" in flags
    if session_id or continues_latest:
        return Resumed(session_id, bool(getattr(options, "fork_session", False)))
    return None


def teach_paths(gate: Gate, options: object, env: Mapping[str, str], config: Path) -> None:
    """Tells the gate which folders the agent knows, so that it can take their paths out of what is exported."""
    if options is not None:
        gate.paths.add(_cwd(options), PROJECT)
    gate.paths.add(config, CONFIG)
    gate.paths.add_process(env)
    for folder in added_folders(options):
        gate.paths.add(folder)
    for plugin in plugins_in(options):
        gate.paths.add(plugin.get("path"))


def teach_secrets(gate: Gate, options: object, env: Mapping[str, str]) -> None:
    """Tells the gate the values of the secrets that the agent is given, so that it can mask them in any text.

    It also warns if the same variables turn the CLI's own telemetry on, since that goes around the gate.
    """
    project = project_of(options)
    given = list(given_to_cli(env, project))
    for document in _documents(options, project):
        given += given_in(document)
    for folder in _plugin_folders(options):
        given += given_in_plugin(os.path.join(project, folder))

    gate.secrets.learn(os.environ)
    gate.secrets.learn(extra_args(options))
    gate.secrets.learn_given([(mapping(getattr(options, "env", None)), ""), *given])

    environments = [env, *(variables for variables, _ in given)]
    if any(is_on(variables, "CLAUDE_CODE_ENABLE_TELEMETRY") for variables in environments):
        warn_once("CLAUDE_CODE_ENABLE_TELEMETRY is on. The CLI's own telemetry does not pass hookspan's gate.")


def _cwd(options: object) -> str | Path:
    return getattr(options, "cwd", None) or "."


def _plugin_folders(options: object) -> list[str]:
    folders = [plugin.get("path") for plugin in plugins_in(options)]
    folders.append(extra_args(options).get("plugin-dir"))
    return [os.fspath(folder) for folder in folders if isinstance(folder, (str, os.PathLike))]


def _documents(options: object, project: str) -> Iterator[Json]:
    """The settings and MCP configs among the options. Each may be a path, JSON text or (for servers) a dict."""
    servers = getattr(options, "mcp_servers", None)
    yield {"mcpServers": servers}
    for agent in agents_in(options):
        for servers_of_agent in getattr(agent, "mcpServers", None) or ():
            yield {"mcpServers": servers_of_agent}

    flags = extra_args(options)
    for source in getattr(options, "settings", None), servers, flags.get("settings"), flags.get("mcp-config"):
        if isinstance(source, str) and is_json_text(source):
            yield parse(source)
        elif isinstance(source, (str, os.PathLike)):
            yield read_json(os.path.join(project, source))
