"""Which tools a hook's matcher fires for, and which calls a permission rule covers.

A matcher of plain names, with `|` (or, in newer CLIs, commas) between them, must equal a tool's name. Any other is a
regular expression that is searched for in the name. So `Bash(rm:*)`, which is a fine permission rule, matches nothing.
"""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from ..._json import mapping, string
from ...tools import CLAUDE_TOOLS
from .answers import EVENTS, TOOL_EVENTS
from .versions import TAKES_COMMAS, Version

_FORMER_NAMES = {"Task": "Agent", "Agent": "Task", "TaskStop": "KillShell", "TaskOutput": "BashOutput"}


@dataclass(frozen=True)
class Tools:
    """A session's tools. Its `pending_servers` may yet add more, and None stands for any server at all."""

    names: Sequence[str] = CLAUDE_TOOLS
    pending_servers: Sequence[str] | None = None
    version: Version | None = None

    def fires(self, matcher: str | None, tool: str) -> bool:
        if not matcher or matcher == "*":
            return True
        names = tool, _FORMER_NAMES.get(tool, tool)
        if (listed := self._listed(matcher)) is not None:
            return any(name in listed for name in names)
        try:
            return "(?i)" not in matcher and any(re.search(matcher, name) for name in names)  # JavaScript has no (?i).
        except re.error:  # The CLI, too, takes a broken pattern to match nothing.
            return False

    def why_dead(self, event: str, matcher: str | None) -> str | None:
        """Why a hook can never fire, with the nearest name that would, or None if it can."""
        if event not in EVENTS:
            nearest = event_meant_by(event)
            return f"there is no event {event}. Did you mean {nearest}?" if nearest else None
        if event not in TOOL_EVENTS or not matcher or any(self.fires(matcher, name) for name in self.names):
            return None
        if self._may_be_for_a_pending_server(matcher):
            return None
        words = re.findall(r"[\w-]+", matcher)
        nearest = _nearest(words[0], self.names, cutoff=0.3) if words else None
        if matcher.startswith("mcp__") and re.fullmatch(r"mcp__[\w-]+", matcher) and matcher.count("__") == 1:
            nearest = f"{matcher}__.*" + (f", as for {nearest}" if nearest and nearest.startswith(matcher) else "")
        return "it matches no tool." + (f" Did you mean {nearest}?" if nearest else "")

    def _listed(self, matcher: str) -> list[str] | None:
        takes_commas = self.version is None or self.version >= TAKES_COMMAS
        is_plain = re.fullmatch(r"[\w|, -]+" if takes_commas else r"[\w|]+", matcher, re.ASCII)
        return [name.strip() for name in re.split("[|,]", matcher)] if is_plain else None

    def _may_be_for_a_pending_server(self, matcher: str) -> bool:
        if self.pending_servers is not None and not self.pending_servers:
            return False
        servers = [re.sub(r"[^\w-]", "_", name) for name in self.pending_servers or ()] or [r"[\w-]+"]
        if (listed := self._listed(matcher)) is not None:
            return any(re.fullmatch(rf"mcp__(?:{'|'.join(servers)})__.+", name) for name in listed)
        try:
            re.compile(matcher)
        except re.error:
            return False
        # What a pattern can match is not known, but one that begins with a built-in tool's name is not for a server.
        return not all(re.match(r"\^?[A-Z][a-z]+", branch) for branch in matcher.split("|"))


def event_meant_by(name: str) -> str | None:
    """The event that `name` misspells. An unknown one may be newer than we are, so only a near miss counts."""
    if name in EVENTS:
        return None
    return _nearest(name, EVENTS, cutoff=0.85)


def is_covered_by(rules: Iterable[str], tool: str, input_: object) -> bool:
    """Whether one of these permission rules covers the call, or any step of its command."""
    command = string(mapping(input_).get("command"))
    for rule in rules:
        name, _, argument = rule.removesuffix(")").partition("(")
        if not (fnmatchcase(tool, name) or tool.startswith(f"{name}__") or _FORMER_NAMES.get(tool) == name):
            continue
        steps = steps_of(command) if command else []
        if not argument or any(fnmatchcase(step, argument.replace(":*", "*")) for step in steps):
            return True
    return False


def steps_of(command: str) -> list[str]:
    return re.split(r"\s*(?:&&|\|\||[;|\n])\s*", command.strip())


def _nearest(word: str, names: Iterable[str], cutoff: float) -> str | None:
    by_plain = {name.lower().replace("_", ""): name for name in names}
    plain = word.lower().replace("_", "")
    if word.lower() in ("shell", "sh", "exec", "terminal", "command") and "bash" in by_plain:
        return "Bash"
    by_end = [name for name in by_plain.values() if name.endswith(f"__{word}")]
    close = difflib.get_close_matches(plain, by_plain, 1, cutoff)
    return by_end[0] if by_end else by_plain[close[0]] if close else None
