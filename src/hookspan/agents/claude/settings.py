"""Reads Claude Code's environment, its settings files and its status file.

Throughout, `config` is the CLI's own folder, as `config_folder` gives it, and `project` is the folder in which a
session began. Command hooks load this module, so it imports little.
"""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping

from ..._json import Json, mapping, mappings, nanoseconds, parse

_PLUGIN_FILES = (("hooks", "hooks.json"), (".claude-plugin", "plugin.json"))
# The provider's name on a span, by the end of the `CLAUDE_CODE_USE_*` variable that chooses it.
_CLOUDS = {
    "BEDROCK": "aws.bedrock",
    "MANTLE": "aws.bedrock",
    "VERTEX": "gcp.vertex_ai",
    "FOUNDRY": "azure.ai.inference",
}


def is_on(env: Mapping[str, object], name: str) -> bool:
    """Whether the CLI takes the environment variable `name` for true."""
    return str(env.get(name, "")).strip().lower() in ("1", "true", "yes", "on")


def provider_of(env: Mapping[str, str]) -> str:
    """Who serves the model, in the words of the GenAI conventions."""
    for cloud, provider in _CLOUDS.items():
        if is_on(env, f"CLAUDE_CODE_USE_{cloud}"):
            return provider
    return "anthropic"


def server_of(env: Mapping[str, str]) -> str | None:
    """The API's host and port. A cloud's own default depends on its region, and is left out."""
    for cloud in (*_CLOUDS, "ANTHROPIC_AWS", "ANTHROPIC_GOOGLE_CLOUD"):
        if is_on(env, f"CLAUDE_CODE_USE_{cloud}"):
            return _host_and_port(env.get(f"ANTHROPIC_{cloud}_BASE_URL") or "")
    return _host_and_port(env.get("ANTHROPIC_BASE_URL") or "https://api.anthropic.com:443")


def _host_and_port(url: str) -> str | None:
    """A URL without its scheme, login, path and query. A command hook cannot afford to import `urllib`."""
    _, _, rest = url.partition("://")
    authority = rest.partition("/")[0].partition("?")[0]
    _, _, server = authority.rpartition("@")
    return server or None


def fingerprint_of(*parts: object) -> str:
    """A short digest, by which two configurations can be told apart."""
    import hashlib

    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:16]


def config_folder(env: Mapping[str, str]) -> str:
    """Where a CLI with this environment keeps its settings and transcripts."""
    if chosen := env.get("CLAUDE_CONFIG_DIR"):
        return chosen
    home = env.get("HOME")
    if os.name == "nt":
        home = env.get("USERPROFILE")
    return os.path.join(home or os.path.expanduser("~"), ".claude")


def settings_files(config: str, project: str | None) -> dict[str, str]:
    """The path of each settings file, by the SDK's name for its source. A later one wins."""
    files = {"user": os.path.join(config, "settings.json")}
    if project:
        files["project"] = os.path.join(project, ".claude", "settings.json")
        files["local"] = os.path.join(project, ".claude", "settings.local.json")
    return files


def read_text(path: str) -> str:
    """A file's text as the CLI reads it: also with a byte order mark, in UTF-16, or with bytes that are not UTF-8."""
    with open(path, "rb") as file:
        data = file.read()
    return data.decode(json.detect_encoding(data), "replace")


def read_json(path: str) -> Json:
    """The object in a JSON file. It is empty if the file cannot be read, and `flaws.py` then says why."""
    try:
        return parse(read_text(path))
    except (OSError, ValueError):
        return {}


def settings_env(config: str, project: str | None) -> dict[str, object]:
    """The environment variables that the user's and the project's settings set."""
    env: dict[str, object] = {}
    for path in settings_files(config, project).values():
        env.update(mapping(read_json(path).get("env")))
    return env


def idle_since(config: str, pid: int) -> int | None:
    """When the CLI of this process last came to rest, or None if it is at work.

    The status "shell" means that it is at rest, with a command in the background.
    """
    status = read_json(os.path.join(config, "sessions", f"{pid}.json"))
    if status.get("status") not in ("idle", "shell"):
        return None
    return nanoseconds(status.get("statusUpdatedAt") or status.get("updatedAt"))  # 2.1.139 has only the second.


def managed_settings() -> str:
    """The path of the settings that an administrator imposes."""
    if sys.platform == "darwin":
        return "/Library/Application Support/ClaudeCode/managed-settings.json"
    return "/etc/claude-code/managed-settings.json"


def mcp_configs(env: Mapping[str, str], project: str | None) -> list[Json]:
    """The documents in which the CLI finds MCP servers by itself. Each has them under `mcpServers`."""
    folder = env.get("CLAUDE_CONFIG_DIR") or os.path.dirname(config_folder(env))
    state = read_json(os.path.join(folder, ".claude.json"))
    if project is None:
        return [state]
    state_of_project = mapping(mapping(state.get("projects")).get(project))
    return [state, state_of_project, read_json(os.path.join(project, ".mcp.json"))]


def given_in(document: Json) -> Iterator[tuple[Json, str]]:
    """Where settings or an MCP config may hold secrets: named values, and a command line or URL."""
    yield mapping(document.get("env")), str(document.get("apiKeyHelper", ""))
    for server in map(mapping, mapping(document.get("mcpServers")).values()):
        values = {**mapping(server.get("oauth")), **mapping(server.get("env")), **mapping(server.get("headers"))}
        words = [server.get("url", ""), server.get("command", "")]
        if isinstance(server.get("args"), list):
            words += server["args"]
        yield values, " ".join(map(str, words))


def given_to_cli(env: Mapping[str, str], project: str | None) -> Iterator[tuple[Json, str]]:
    """What `given_in` finds in all the files that the CLI reads by itself."""
    settings = [document for _, document in settings_of(config_folder(env), project)]
    for document in [*settings, *_other_managed_files(), *mcp_configs(env, project)]:
        yield from given_in(document)
    for folder in _installed_plugins(config_folder(env)):
        yield from given_in_plugin(folder)


def given_in_plugin(folder: str) -> Iterator[tuple[Json, str]]:
    """What `given_in` finds in the MCP servers of the plugin in `folder`.

    A plugin has its MCP servers in `.mcp.json`, in its manifest, or in the files that the manifest names.
    """
    declared = read_json(os.path.join(folder, ".claude-plugin", "plugin.json")).get("mcpServers")
    if not isinstance(declared, list):
        declared = [declared]
    for source in [".mcp.json", *declared]:
        document = mapping(source)
        if isinstance(source, str):
            document = read_json(os.path.join(folder, source))
        yield from given_in({"mcpServers": document.get("mcpServers", document)})  # A plugin may leave that key out.


def _installed_plugins(config: str) -> list[str]:
    """The folders of the plugins that `claude plugin install` has installed."""
    folders = []
    listing = read_json(os.path.join(config, "plugins", "installed_plugins.json"))
    for installs in mapping(listing.get("plugins")).values():
        for install in mappings(installs) or [mapping(installs)]:  # The file's first version had one for each plugin.
            if isinstance(folder := install.get("installPath"), str):
                folders.append(folder)
    return folders


def _other_managed_files() -> list[Json]:
    """What an administrator has put beside the managed settings: more of them, and MCP servers."""
    folder = os.path.dirname(managed_settings())
    drop_ins = os.path.join(folder, "managed-settings.d")
    try:
        paths = [os.path.join(drop_ins, name) for name in os.listdir(drop_ins) if name.endswith(".json")]
    except OSError:
        paths = []
    return [read_json(path) for path in [*paths, os.path.join(folder, "managed-mcp.json")]]


def settings_paths(config: str, project: str | None, sources: Collection[str] | None = None) -> dict[str, str]:
    """The path of each file that the CLI reads, by its source. `sources` are the SDK's names, and None is all."""
    files = settings_files(config, project)
    chosen = {source: path for source, path in files.items() if sources is None or source in sources}
    return {**chosen, "managed": managed_settings()}


def settings_of(config: str, project: str | None, sources: Collection[str] | None = None) -> list[tuple[str, Json]]:
    """Each settings file that the CLI reads, with its path."""
    return [(path, read_json(path)) for path in dict.fromkeys(settings_paths(config, project, sources).values())]


def added_in_settings(config: str, project: str | None) -> list[str]:
    """The folders that the agent may work in besides its project."""
    folders = []
    for _, document in settings_of(config, project):
        listed = mapping(document.get("permissions")).get("additionalDirectories")
        if isinstance(listed, list):
            folders += [os.path.expanduser(folder) for folder in listed if isinstance(folder, str)]
    return [os.path.normpath(os.path.join(project or "", folder)) for folder in folders]


def plugin_files(folders: Iterable[str]) -> list[str]:
    """The files in which these plugins may have hooks."""
    files = []
    for folder in folders:
        files += [os.path.join(folder, *parts) for parts in _PLUGIN_FILES]
        files += files_named_by_manifest(folder)
    return list(dict.fromkeys(files))


def files_named_by_manifest(folder: str) -> list[str]:
    """The files of hooks that a plugin's manifest points to, with one path or a list of them."""
    given = read_json(os.path.join(folder, ".claude-plugin", "plugin.json")).get("hooks")
    if not isinstance(given, list):
        given = [given]
    return [os.path.normpath(os.path.join(folder, path)) for path in given if isinstance(path, str)]


def plugin_hooks(folders: Iterable[str]) -> list[tuple[str, Json]]:
    """Each file in which these plugins may have hooks, as its path and what it holds."""
    return [(path, read_json(path)) for path in plugin_files(folders)]
