"""What a traced client is set up to be guarded by: its callbacks, the hooks in its settings, its rules and its mode."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path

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
from ..agents.claude.versions import Version
from ..events import BrokenGuard
from .options import agents_in, extra_args, is_json_text, plugins_in, project_of, settings_for


@dataclass
class Guarding:
    """The guards of one client, and which of them can never work.

    The CLI says nothing about a hook whose matcher fits no tool, so the application would believe that it is guarded.
    This class finds such hooks, and flaws in the settings, and warns of each.

    Attributes:
        settings: Each document of settings that the CLI reads, with where it is from.
        allowed_tools: The rules in `options.allowed_tools`.
        more_tools: The tools that the subagents' definitions name, which the main agent may lack.
        callbacks: The event, matcher and name of each of the application's hook callbacks.
        permission_mode: The mode in force, which can change while the client is connected.
        sources: The settings as they were written, before they were parsed.
        project: The folder that the CLI runs in.
        plugins: The plugins' paths, as the options give them.
    """

    settings: list[tuple[str, Json]] = field(default_factory=list)
    allowed_tools: list[str] = field(default_factory=list)
    more_tools: list[str] = field(default_factory=list)
    callbacks: list[tuple[str, str | None, str]] = field(default_factory=list)
    permission_mode: str | None = None
    sources: list[Source] = field(default_factory=list)
    project: str = "."
    plugins: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.hooks = configured(self.settings)  # Those in the settings, as opposed to callbacks.
        self.dead_matchers: list[str] = []  # The event and matcher of each hook that never fires.
        self.broken: list[BrokenGuard] = []
        self.rules = [*self.allowed_tools, *_allow_rules(self.settings)]  # They let a call run without asking.
        self.version: Version = ()  # The CLI's.
        self._checked: object = None  # The tools, servers and plugins that the hooks were last checked against.

    @classmethod
    def of(cls, options: object, config: Path) -> Guarding:
        """The guards of a CLI with these options and this config folder. Callbacks are added as they are wrapped."""
        more_tools: list[str] = []
        for agent in agents_in(options):
            more_tools += getattr(agent, "tools", None) or ()
        return cls(
            settings=settings_for(options, config),
            allowed_tools=list(getattr(options, "allowed_tools", None) or ()),
            more_tools=more_tools,
            permission_mode=getattr(options, "permission_mode", None),
            sources=sources_for(options, str(config)),
            project=project_of(options),
            plugins=[str(plugin.get("path", "")) for plugin in plugins_in(options)],
        )

    def initialised(self, frame: Init) -> None:
        """Checks the hooks against what the CLI has loaded. Each turn has such a frame, and it seldom changes."""
        self.permission_mode = frame.permission_mode
        self.version = frame.version or ()
        loaded = (frame.tools, frame.pending_servers, frame.plugins)
        if loaded == self._checked:
            return
        self._checked = loaded
        self.hooks = configured([*self.settings, *plugin_hooks(frame.plugins)])
        self._find_flaws(frame.plugins)
        self._find_dead_matchers(frame)

    def settings_rejected(self, frame: SettingsRejected) -> None:
        """Adds the flaws that the CLI reports and our own checks have missed."""
        self._note(flaws_only_the_cli_found(frame.keys, self.sources))

    def _find_dead_matchers(self, frame: Init) -> None:
        self.dead_matchers = []
        if not frame.tools:
            return  # With no list of tools, every matcher would look dead.
        tools = Tools([*frame.tools, *self.more_tools], frame.pending_servers, frame.version)
        matchers = [(event, matcher) for event, matcher, _ in self.callbacks]
        matchers += [(hook.event, hook.matcher) for hook in self.hooks]
        for event, matcher in dict.fromkeys(matchers):
            why = tools.why_dead(event, matcher)
            if not why:
                continue
            self.dead_matchers.append(f"{event} {matcher or '*'}")
            if not event_meant_by(event):  # A misspelt event is a flaw, and has had its warning.
                warn_once(f"The {event} hook with the matcher {matcher!r} never fires: {why}")

    @contained
    def _find_flaws(self, plugins: list[str]) -> None:
        """Looks for mistakes in the settings, callbacks and plugins. `plugins` are those that the CLI loaded."""
        flaws = flaws_in([*self.sources, *sources_of_plugins(plugins)], self.project)
        for event, _, name in self.callbacks:
            flaws += misspelt_event(event, name, f"hook {name}")
        for plugin in self.plugins:
            path = os.path.normpath(os.path.join(self.project, os.path.expanduser(plugin)))
            if path not in plugins and not os.path.exists(path):  # A CLI on another machine may have loaded it.
                flaws.append(missing_plugin(path))
        self._note(flaws)

    def _note(self, flaws: list[Flaw]) -> None:
        guards = self.broken + [flaw.guard for flaw in flaws]
        self.broken = list(dict.fromkeys(guards))  # Each once, in the order found.
        for flaw in flaws:
            warn_once(flaw.message)


def sources_for(options: object, config: str) -> list[Source]:
    """The settings that a CLI with these options is given, as they were written."""
    project = project_of(options)
    chosen = getattr(options, "setting_sources", None)
    _warn_if_guards_are_left_out(settings_files(config, project), chosen)

    sources = sources_at(settings_paths(config, project, chosen))
    for given in getattr(options, "settings", None), extra_args(options).get("settings"):
        if isinstance(given, str) and is_json_text(given):
            sources.append(Source("options", "the JSON in options.settings", given))
        elif given and isinstance(given, (str, os.PathLike)):
            sources.append(source_at("options", os.path.join(project, given)))
    # A plugin whose manifest is broken is not among those that the CLI says it has loaded.
    folders = [os.path.join(project, plugin.get("path", "")) for plugin in plugins_in(options)]
    return sources + sources_of_plugins(folders)


def _allow_rules(settings: list[tuple[str, Json]]) -> list[str]:
    rules: list[str] = []
    for _, document in settings:
        allowed = mapping(document.get("permissions")).get("allow")
        if isinstance(allowed, list):
            rules += map(str, allowed)
    return rules


def _warn_if_guards_are_left_out(files: dict[str, str], chosen: list[str] | None) -> None:
    """Warns if the project has PreToolUse hooks, and the `setting_sources` that were `chosen` leave them out.

    It is not counted as a failure, since it may be meant. An empty list plainly is, and gets no warning.
    """
    if not chosen or "project" in chosen or files["project"] == files["user"]:
        return
    hooks = configured([(files["project"], read_json(files["project"]))])
    if any(hook.event == "PreToolUse" for hook in hooks):
        warn_once(f'The PreToolUse hooks in {files["project"]} do not run. Add "project" to setting_sources.')
