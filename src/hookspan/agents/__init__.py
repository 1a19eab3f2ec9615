"""What each agent says, as typed values. Nothing here starts a process, touches the spool or makes a span.

An agent has up to two formats, each with one reader in the agent's own package:

    its hook payloads   `hooks.translate`   ->  `hook_event.HookEvent`
    its log             `log.read`          ->  the entries in `entries`

Claude Code has a third, the frames that it sends to the SDK (`claude.frames`).

An agent waits for its command hooks, so each `hooks` module imports little: no `dataclasses`, `typing` or `logging`.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping
    from typing import Any, Protocol

    from .._json import Json
    from .entries import Entry
    from .hook_event import HookEvent
    from .hooks_file import Command, HooksFile

    class HookFormat(Protocol):
        """What an agent's `hooks` module offers."""

        # The top-level fields that the allowlist has no word for, and what becomes of each.
        FIELDS: Mapping[str, str]

        def translate(self, payload: Json, event: str, env: Mapping[str, str]) -> HookEvent | None:
            """The payload as a `HookEvent`, or None if it is of no interest. `event` is from the hook's arguments."""

        def home(self) -> str:
            """The folder in which the agent keeps its settings."""

        def hooks_file(self, command: Command) -> HooksFile:
            """The file that makes the agent run `command` at each event that we need."""

    class LogFormat(Protocol):
        """What an agent's `log` module offers."""

        # Whether the log says when a turn is really over, which a Stop hook cannot know.
        MARKS_ENDINGS: bool

        def read(self, path: str, since: int, subagents: Mapping[str, str]) -> Iterator[tuple[str | None, Entry]]:
            """Each entry from `since` on, with the id of its subagent. `subagents` has the logs that hooks named."""


NAMES = ("claude", "codex", "copilot", "opencode")


def hook_format(agent: str) -> HookFormat:
    """The agent's `hooks` module. It is loaded only now, so that a hook pays for no other agent's."""
    module: HookFormat = _module(agent, "hooks")
    return module


def log_format(agent: str) -> LogFormat | None:
    """The agent's `log` module, or None if it has none."""
    from importlib.util import find_spec

    if agent in NAMES and find_spec(f"{__name__}.{agent}.log") is None:
        return None
    module: LogFormat = _module(agent, "log")
    return module


def _module(agent: str, part: str) -> Any:
    if agent not in NAMES:
        raise ValueError(f"Unknown agent {agent!r}; hookspan knows {', '.join(NAMES)}.")
    name = f"{__name__}.{agent}.{part}"
    __import__(name)
    return sys.modules[name]
