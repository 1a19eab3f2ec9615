"""What a traced client is set up to be guarded by: its callbacks, the hooks in its settings, its rules and its mode."""

from __future__ import annotations

import os
from dataclasses import dataclass, field

from .._faults import contained, warn_once
from .._json import Json, mapping
from ..agents.claude.configured import configured
from ..agents.claude.flaws import (
    Flaw,
    Source,
    flaws_in,
    flaws_only_the_cli_found,
    missing_plugin,
    misspelt_event,
    source_at,
    sources_at,
    sources_of_plugins,
)
from ..agents.claude.frames import Init, SettingsRejected
from ..agents.claude.matchers import Tools, event_meant_by
from ..agents.claude.settings import plugin_hooks, read_json, settings_files, settings_paths
from ..events import BrokenGuard


@dataclass
class Guarding:
    """`callbacks` has the event, pattern and name of each. `more_tools` are those that only subagents have."""

    settings: list[tuple[str, Json]] = field(default_factory=list)
    allowed_tools: list[str] = field(default_factory=list)
    more_tools: list[str] = field(default_factory=list)
    callbacks: list[tuple[str, str | None, str]] = field(default_factory=list)
    permission_mode: str | None = None
    sources: list[Source] = field(default_factory=list)  # The settings as they were written.
    project: str = "."
    plugins: list[str] = field(default_factory=list)  # The paths that the options give.

    def __post_init__(self) -> None:
        self.hooks = configured(self.settings)
        self.dead_matchers: list[str] = []
        self.broken: list[BrokenGuard] = []
        permissions = [mapping(document.get("permissions")).get("allow") for _, document in self.settings]
        self.rules = [
            *self.allowed_tools,
            *(str(rule) for each in permissions if isinstance(each, list) for rule in each),
        ]
        self.version: tuple[int, ...] = ()  # The CLI's.
        self._checked: object = None

    def initialised(self, frame: Init) -> None:
        self.permission_mode = frame.permission_mode
        self.version = frame.version or ()
        if self._checked == (frame.tools, frame.pending_servers, frame.plugins):
            return
        self._checked = frame.tools, frame.pending_servers, frame.plugins
        self.hooks = configured([*self.settings, *plugin_hooks(frame.plugins)])
        tools = Tools([*frame.tools, *self.more_tools], frame.pending_servers, frame.version)
        self._find_flaws(frame.plugins)
        self.dead_matchers = []
        matchers = [each[:2] for each in self.callbacks] + [(hook.event, hook.matcher) for hook in self.hooks]
        for event, matcher in dict.fromkeys(matchers):
            if frame.tools and (why := tools.why_dead(event, matcher)):
                self.dead_matchers.append(f"{event} {matcher or '*'}")
                if not event_meant_by(event):  # That is a flaw, and has had its warning.
                    warn_once(f"The {event} hook with the matcher {matcher!r} never fires: {why}")

    def settings_rejected(self, frame: SettingsRejected) -> None:
        self._note(flaws_only_the_cli_found(frame.keys, self.sources))

    @contained
    def _find_flaws(self, plugins: list[str]) -> None:
        flaws = flaws_in([*self.sources, *sources_of_plugins(plugins)], self.project)
        for event, _, name in self.callbacks:
            flaws += misspelt_event(event, name, f"hook {name}")
        for plugin in self.plugins:
            path = os.path.normpath(os.path.join(self.project, os.path.expanduser(plugin)))
            if path not in plugins and not os.path.exists(path):  # A CLI on another machine may have loaded it.
                flaws.append(missing_plugin(path))
        self._note(flaws)

    def _note(self, flaws: list[Flaw]) -> None:
        self.broken = list(dict.fromkeys([*self.broken, *(flaw.guard for flaw in flaws)]))
        for flaw in flaws:
            warn_once(flaw.message)


def sources_for(options: object, config: str) -> list[Source]:
    """The settings that a CLI with these options is given, as they were written."""
    project = os.path.abspath(getattr(options, "cwd", None) or ".")
    chosen = getattr(options, "setting_sources", None)
    _warn_if_guards_are_left_out(settings_files(config, project), chosen)
    sources = sources_at(settings_paths(config, project, chosen))
    for given in getattr(options, "settings", None), mapping(getattr(options, "extra_args", None)).get("settings"):
        if isinstance(given, str) and given.lstrip().startswith("{"):
            sources.append(Source("options", "the JSON in options.settings", given))
        elif given and isinstance(given, (str, os.PathLike)):
            sources.append(source_at("options", os.path.join(project, given)))
    # A plugin whose manifest is broken is not among those that the CLI says it has loaded.
    plugins = [mapping(plugin).get("path", "") for plugin in getattr(options, "plugins", None) or ()]
    return sources + sources_of_plugins(os.path.join(project, plugin) for plugin in plugins)


def _warn_if_guards_are_left_out(files: dict[str, str], chosen: list[str] | None) -> None:
    """This is no failure, since it may be meant. An empty list plainly is."""
    if not chosen or "project" in chosen or files["project"] == files["user"]:
        return
    hooks = configured([(files["project"], read_json(files["project"]))])
    if any(hook.event == "PreToolUse" for hook in hooks):
        warn_once(f'The PreToolUse hooks in {files["project"]} do not run. Add "project" to setting_sources.')
