"""What Claude Code's environment, settings files and status file say. Command hooks load this too."""

from __future__ import annotations

import os
from collections.abc import Mapping

from ..._json import Json, mapping, nanoseconds, parse

_CLOUDS = {"BEDROCK": "aws.bedrock", "VERTEX": "gcp.vertex_ai", "FOUNDRY": "azure.ai.inference"}


def is_on(env: Mapping[str, object], name: str) -> bool:
    return str(env.get(name, "")).strip().lower() in ("1", "true", "yes", "on")


def provider_of(env: Mapping[str, str]) -> str:
    for cloud, provider in _CLOUDS.items():
        if is_on(env, f"CLAUDE_CODE_USE_{cloud}"):
            return provider
    return "anthropic"


def config_folder(env: Mapping[str, str]) -> str:
    home = env.get("USERPROFILE" if os.name == "nt" else "HOME") or os.path.expanduser("~")
    return env.get("CLAUDE_CONFIG_DIR") or os.path.join(home, ".claude")


def settings_files(config: str, project: str | None) -> dict[str, str]:
    """The path of each settings file, by the SDK's name for its source. A later one wins."""
    files = {"user": os.path.join(config, "settings.json")}
    if project:
        files["project"] = os.path.join(project, ".claude", "settings.json")
        files["local"] = os.path.join(project, ".claude", "settings.local.json")
    return files


def read_json(path: str) -> Json:
    """A file that the CLI could not read either is empty."""
    try:
        with open(path, "rb") as file:
            return parse(file.read())
    except (OSError, ValueError):
        return {}


def settings_env(config: str, project: str | None) -> dict[str, object]:
    env: dict[str, object] = {}
    for path in settings_files(config, project).values():
        env.update(mapping(read_json(path).get("env")))
    return env


def idle_since(config: str, pid: int) -> int | None:
    """When the CLI of this process last came to rest, if it is at rest. "shell" is that, with a background command."""
    status = read_json(os.path.join(config, "sessions", f"{pid}.json"))
    return nanoseconds(status.get("statusUpdatedAt")) if status.get("status") in ("idle", "shell") else None
