"""A digest of what decides an agent's cost and behaviour, by which turns can be compared.

It must be the same wherever the same set-up runs. So it leaves out what names a machine, a folder, a session or a
key, and every option of the SDK is classed here as counting or not. An option at its default counts as not given, so
that a new option in the SDK changes nobody's fingerprint.
"""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from claude_agent_sdk import ClaudeAgentOptions

from .. import tools
from .._faults import contained
from .._json import Json, mapping, mappings, parse
from ..agents.claude.frames import Init
from ..agents.claude.settings import fingerprint_of, read_json
from ..privacy.secrets import Secrets, is_secret_like
from .guarding import Guarding
from .options import is_json_text, project_of

# The options that are part of the fingerprint.
COUNTED = (
    "add_dirs",
    "agents",
    "allowed_tools",
    "ask_when_auto_mode_cannot_check",
    "betas",
    "can_use_tool",
    "disallowed_tools",
    "effort",
    "env",
    "extra_args",
    "fallback_model",
    "hooks",
    "max_budget_usd",
    "max_thinking_tokens",
    "max_turns",
    "mcp_servers",
    "output_format",
    "permission_prompt_tool_name",
    "plugins",
    "sandbox",
    "setting_sources",
    "settings",
    "skills",
    "strict_mcp_config",
    "system_prompt",
    "task_budget",
    "thinking",
    "tools",
    "verbatim_prompts",
    "wait_for_background_agents",
)
# These can change while a client is connected, so each turn's `init` is asked.
COUNTED_FROM_INIT = ("model", "permission_mode")
NOT_COUNTED = (
    # Where it runs.
    *("cli_path", "client_app", "cwd", "user"),
    # Which session it is, and how that is kept.
    *("continue_conversation", "fork_session", "resume", "resume_drops_turn", "resume_session_at", "session_id"),
    *("enable_file_checkpointing", "load_timeout_ms", "session_store", "session_store_flush"),
    # What the application is told.
    *("debug_stderr", "forward_subagent_text", "include_hook_events", "include_partial_messages"),
    *("max_buffer_size", "stderr"),
)

# Lists under these keys mean the same in any order.
_UNORDERED = {"allowed_tools", "betas", "disallowed_tools", "disallowedTools", "setting_sources", "skills", "tools"}
_UNORDERED |= {"allow", "ask", "deny", "allowedDomains", "excludedCommands", "plugins", "required", "enum"}
# `env` often holds a whole environment. Only the variables that steer the CLI count, less those that say where or who.
_STEERING = re.compile(r"(ANTHROPIC|CLAUDE|MAX|DISABLE|ENABLE|FORCE|BASH_(DEFAULT|MAX)|MCP|API_TIMEOUT)_")
# A name with one of these words says where or who, or holds a key.
_INCIDENTAL_WORDS = {"key", "token", "secret", "password", "auth", "cert", "headers", "helper", "descriptor"}
_INCIDENTAL_WORDS |= {"dir", "tmpdir", "path", "file", "cwd", "url", "host", "port", "region", "id", "uuid", "pid"}
_INCIDENTAL_WORDS |= {"session", "resume", "continue", "name", "entrypoint", "debug", "verbose", "telemetry", "otel"}
_SWITCH = re.compile(r"(?i)true|false|yes|no|on|off|[01]")
_FOLDERS = re.compile(r"""(?<![^\s"'=(])(?:~|[A-Za-z]:)?[/\\](?:[^\s"'/\\]*[/\\])*""")  # Of an absolute path.
_URL = re.compile(r"""\b[a-z][a-z0-9+]{1,20}://[^\s"']+""")


class Fingerprint:
    """Makes the fingerprints of one client's turns.

    Attributes:
        options: The options that count and are not at their defaults, as plain data.
        listed_tools: What each in-process MCP server has said of its tools, by the server's name.
    """

    def __init__(self, options: object) -> None:
        self._project = project_of(options)
        self._secrets = Secrets()  # Not the gate's, which knows this machine's and obeys a policy.
        self.options = self._counted_in(options)
        self.listed_tools: dict[str, object] = {}

    @contained
    def tools_listed(self, server: str, answer: object) -> None:
        """Takes an in-process server's answer to `tools/list`. The options do not show what that tells the model."""
        listed = mappings(mapping(mapping(answer).get("result")).get("tools"))
        described = {tool.get("name"): [tool.get("description"), tool.get("inputSchema")] for tool in listed}
        self.listed_tools[server] = self._plain(described)

    def of(self, init: Init, guarding: Guarding) -> str:
        """The fingerprint of the turn that `init` opens."""
        mcp_tools = sorted(filter(tools.is_mcp, init.tools))
        commands = [(hook.event, hook.matcher, self._portable(hook.command)) for hook in guarding.hooks]
        hooks = sorted(map(str, [*guarding.callbacks, *commands]))
        return fingerprint_of(self.options, self.listed_tools, mcp_tools, hooks, init.model, init.permission_mode)

    @contained
    def _counted_in(self, options: object) -> object:
        """The options that count and differ from the SDK's defaults."""
        defaults = ClaudeAgentOptions()
        counted = {}
        for name in COUNTED:
            default = getattr(defaults, name, None)
            value = self._essence(name, getattr(options, name, default))
            if value != self._essence(name, default):
                counted[name] = value
        return self._plain(counted)

    def _essence(self, option: str, value: Any) -> object:
        """The part of an option's value that counts."""
        if value is None:
            return None
        match option:
            case "add_dirs":  # Their paths differ from one machine to the next.
                return len(value)
            case "agents":
                return {name: self._agent(agent) for name, agent in value.items()}
            case "can_use_tool":
                return True
            case "env":
                return _steering_in(value)
            case "extra_args":
                return {flag: self._argument(flag, each) for flag, each in value.items() if not _is_incidental(flag)}
            case "hooks":  # The callbacks are in `Guarding`, and their time limits only here.
                return _time_limits_in(value)
            case "mcp_servers" if isinstance(value, Mapping):
                return self._servers(value)
            case "mcp_servers":
                return self._servers(mapping(self._document(value).get("mcpServers")))
            case "permission_prompt_tool_name" if value == "stdio":  # The SDK's own word for `can_use_tool`.
                return None
            case "plugins":
                return [self._plugin(plugin["path"]) for plugin in value]
            case "sandbox":
                return self._settings(value)
            case "settings":
                return self._settings(self._document(value))
            case "system_prompt":
                return system_prompt_of(value, self._project)
        return value

    def _agent(self, agent: Any) -> object:
        """A subagent's definition, without the fields that are not set."""
        given = {name: value for name, value in dataclasses.asdict(agent).items() if value is not None}
        if given.get("mcpServers"):
            given["mcpServers"] = [self._servers_of_agent(entry) for entry in given["mcpServers"]]
        return given

    def _servers_of_agent(self, entry: object) -> object:
        if isinstance(entry, Mapping):
            return self._servers(entry)
        return entry  # The name of a server that is defined elsewhere.

    def _argument(self, flag: str, value: object) -> object:
        """The part that counts of a flag's value in `extra_args`."""
        if flag == "settings":
            return self._essence("settings", value)
        if flag == "mcp-config":
            return self._essence("mcp_servers", value)
        return self._portable(str(value))

    def _servers(self, servers: Mapping[str, object]) -> object:
        return {name: self._server(mapping(server)) for name, server in servers.items()}

    def _server(self, server: Json) -> object:
        """An MCP server's type, its URL or command line, and its switches.

        Headers and variables carry keys and users' ids, so only those that are plain switches count.
        """
        words = [str(server.get("url", "")), str(server.get("command", "")), *_without_keys(server.get("args") or ())]
        portable_words = []
        for word in words:
            if os.path.isabs(word):
                word = os.path.basename(word)
            portable_words.append(self._portable(word))

        given = {**mapping(server.get("env")), **mapping(server.get("headers"))}
        switches = {name: value for name, value in given.items() if _SWITCH.fullmatch(str(value))}
        return [server.get("type", "stdio"), " ".join(portable_words), switches]

    def _plugin(self, path: str) -> object:
        """A plugin's name and version, which are the same wherever it is installed."""
        folder = Path(self._project, path)
        manifest = read_json(str(folder / ".claude-plugin" / "plugin.json"))
        return [manifest.get("name", folder.name), manifest.get("version")]

    def _document(self, source: object) -> Json:
        """Settings or an MCP config, given as JSON text or as a file."""
        if isinstance(source, str) and is_json_text(source):
            return parse(source)
        return read_json(os.path.join(self._project, str(source)))

    def _settings(self, value: object) -> object:
        """A document of settings, or any value in one, without what says where or who."""
        if isinstance(value, str):
            return self._portable(value)
        if isinstance(value, list):
            return [self._settings(item) for item in value]
        if not isinstance(value, Mapping):
            return value
        kept = {key: self._settings(item) for key, item in value.items() if not _is_incidental(key)}
        kept.pop("env", None)
        steering = _steering_in(mapping(value.get("env")))
        if steering:
            kept["env"] = steering
        return kept

    def _portable(self, text: str) -> str:
        """A command line or a setting, without its folders, its ports and its keys."""
        text = _URL.sub(_without_port_and_keys, self._without_project(text))
        return self._secrets.scrub(_FOLDERS.sub("", text))

    def _without_project(self, text: str) -> str:
        """`text` with a dot in place of the project's path."""
        if os.path.dirname(self._project) == self._project:  # The root, with which every path begins.
            return text
        return re.sub(rf"(?<![\w.-]){re.escape(self._project)}(?![\w-])", ".", text)

    def _plain(self, value: object, key: object = None) -> object:
        """`value` as data that JSON can hold, in one order and with no object's address. It stands under `key`."""
        if isinstance(value, (str, os.PathLike)):
            return self._without_project(str(value))
        if isinstance(value, Mapping):
            return {str(name): self._plain(item, name) for name, item in value.items()}
        if isinstance(value, (list, tuple, set, frozenset)):
            items = [self._plain(item) for item in value]
            if key in _UNORDERED or isinstance(value, (set, frozenset)):
                return sorted(set(map(fingerprint_of, items)))
            return items
        if isinstance(value, float) and value.is_integer():
            return int(value)
        if value is None or isinstance(value, (int, float)):
            return value
        return type(value).__qualname__


def system_prompt_of(given: object, project: str) -> object:
    """The option's value, or the text of the file that it names. None if that cannot be read."""
    path = mapping(given).get("path")
    if not path:
        return given
    with suppress(OSError):
        return Path(project, path).read_text(errors="replace")
    return None


def _time_limits_in(hooks: Mapping[str, Any]) -> list[str] | None:
    """Each group of hooks that has a timeout. None if there is none, as for options that have no hooks."""
    limits = []
    for event, groups in hooks.items():
        for group in groups:
            if group.timeout:
                limits.append(str((event, group.matcher, group.timeout)))
    if not limits:
        return None
    return sorted(limits)


def _steering_in(env: Mapping[str, object]) -> dict[str, str]:
    """The variables in `env` that change what the CLI does."""
    return {name: str(value) for name, value in env.items() if _STEERING.match(name) and not _is_incidental(name)}


def _is_incidental(name: str) -> bool:
    """Whether a variable, a flag or a setting is named like one that says where or who, or that holds a key."""
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]
    if {"max", "disable"}.intersection(words):  # Such as CLAUDE_CODE_FILE_READ_MAX_OUTPUT_TOKENS.
        return "telemetry" in words
    return not _INCIDENTAL_WORDS.isdisjoint(words)


def _without_keys(arguments: Iterable[object]) -> list[str]:
    """Leaves out the value of each flag that is named like a key, whatever that value looks like."""
    kept = []
    is_key_next = False
    for argument in map(str, arguments):
        name, equals, _ = argument.partition("=")
        is_flag = name.startswith("-") or bool(equals)  # As in `--token x`, `--token=x` or `TOKEN=x`.
        takes_key = is_flag and is_secret_like(name.lstrip("-"))
        if takes_key:
            kept.append(name)
        elif not is_key_next:
            kept.append(argument)
        is_key_next = takes_key and not equals
    return kept


def _without_port_and_keys(url: re.Match[str]) -> str:
    with suppress(ValueError):
        parts = urlsplit(url[0])
        return f"{parts.scheme}:{parts.hostname}{parts.path}"
    return "url"
