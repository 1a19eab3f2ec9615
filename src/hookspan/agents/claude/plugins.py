"""The plugins that Claude Code has installed, found without running it. A traced client is told of them instead."""

from __future__ import annotations

import os

from ..._json import Json, mapping, mappings, string
from .settings import read_json, settings_of


def enabled_plugins(config: str, project: str | None) -> list[str]:
    """The folders of the plugins that the settings switch on in `project`. `config` is the CLI's own folder."""
    switches: dict[str, object] = {}
    for _, document in settings_of(config, project):
        switches.update(mapping(document.get("enabledPlugins")))
    installed = mapping(read_json(os.path.join(config, "plugins", "installed_plugins.json")).get("plugins"))
    marketplaces = read_json(os.path.join(config, "plugins", "known_marketplaces.json"))

    folders = []
    for name, is_on in switches.items():
        installs = [each for each in mappings(installed.get(name)) if each.get("projectPath") in (None, project)]
        marketplace = mapping(marketplaces.get(name.rpartition("@")[2]))
        if is_on and installs and (folder := _folder_of(installs[-1], marketplace)):
            folders.append(folder)
    return folders


def _folder_of(install: Json, marketplace: Json) -> str | None:
    """Where the CLI reads a plugin. One from a marketplace that is a local folder is read in that folder."""
    is_local = mapping(marketplace.get("source")).get("source") == "directory"
    root = string(marketplace.get("installLocation"))
    relative = string(mapping(install.get("entryDeclarations")).get("relativeSource"))
    if is_local and root and relative:
        return os.path.normpath(os.path.join(root, relative))
    return string(install.get("installPath"))
