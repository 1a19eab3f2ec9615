"""What a traced client is set up to be guarded by: its callbacks, the hooks in its settings, its rules and its mode."""

from __future__ import annotations

from dataclasses import dataclass, field

from .._faults import warn_once
from .._json import Json, mapping
from ..agents.claude.configured import configured
from ..agents.claude.frames import Init
from ..agents.claude.matchers import Tools
from ..agents.claude.settings import plugin_hooks


@dataclass
class Guarding:
    """`callbacks` has the event, pattern and name of each. `more_tools` are those that only subagents have."""

    settings: list[tuple[str, Json]] = field(default_factory=list)
    allowed_tools: list[str] = field(default_factory=list)
    more_tools: list[str] = field(default_factory=list)
    callbacks: list[tuple[str, str | None, str]] = field(default_factory=list)
    permission_mode: str | None = None

    def __post_init__(self) -> None:
        self.hooks = configured(self.settings)
        self.dead_matchers: list[str] = []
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
        self.dead_matchers = []
        matchers = [each[:2] for each in self.callbacks] + [(hook.event, hook.matcher) for hook in self.hooks]
        for event, matcher in dict.fromkeys(matchers):
            if frame.tools and (why := tools.why_dead(event, matcher)):
                self.dead_matchers.append(f"{event} {matcher or '*'}")
                warn_once(f"The {event} hook with the matcher {matcher!r} never fires: {why}")
