"""Which tools a hook's matcher fires for, and which calls a permission rule covers.

A matcher of plain names, with `|` (or, from 2.1.191, commas) between them, must equal a tool's name. Any other is a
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

# The other name of each tool that was renamed. Matchers and rules may use either.
_FORMER_NAMES = {"Task": "Agent", "Agent": "Task", "TaskStop": "KillShell", "TaskOutput": "BashOutput"}


@dataclass(frozen=True)
class Tools:
    """The tools that a session has, to which a matcher can be held.

    `pending_servers` are the MCP servers that may yet add more, and None there stands for any server at all. `version`
    is the CLI's. If that is not known, it is taken to be new.
    """

    names: Sequence[str] = CLAUDE_TOOLS
    pending_servers: Sequence[str] | None = None
    version: Version | None = None

    def fires(self, matcher: str | None, tool: str) -> bool:
        """Whether a hook with this matcher runs for a call of `tool`."""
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
            if meant := event_meant_by(event):
                return f"there is no event {event}. Did you mean {meant}?"
            return None
        if event not in TOOL_EVENTS or not matcher:
            return None
        if any(self.fires(matcher, name) for name in self.names) or self._may_be_for_a_pending_server(matcher):
            return None
        if meant := self._matcher_meant_by(matcher):
            return f"it matches no tool. Did you mean {meant}?"
        return "it matches no tool."

    def _matcher_meant_by(self, matcher: str) -> str | None:
        first_word = re.search(r"[\w-]+", matcher)
        if first_word is None:
            return None
        nearest = _nearest(first_word[0], self.names, cutoff=0.3)
        names_only_a_server = re.fullmatch(r"mcp__[\w-]+", matcher) and matcher.count("__") == 1
        if not names_only_a_server:
            return nearest
        if nearest and nearest.startswith(matcher):
            return f"{matcher}__.*, as for {nearest}"
        return f"{matcher}__.*"

    def _listed(self, matcher: str) -> list[str] | None:
        """The names that a matcher lists, or None if the CLI takes it for a regular expression."""
        plain_list = r"[\w|, -]+"
        if self.version is not None and self.version < TAKES_COMMAS:
            plain_list = r"[\w|]+"
        if not re.fullmatch(plain_list, matcher, re.ASCII):
            return None
        return [name.strip() for name in re.split("[|,]", matcher)]

    def _may_be_for_a_pending_server(self, matcher: str) -> bool:
        if self.pending_servers is not None and not self.pending_servers:
            return False
        server = r"[\w-]+"
        if self.pending_servers:
            server = "|".join(re.sub(r"[^\w-]", "_", name) for name in self.pending_servers)
        if (listed := self._listed(matcher)) is not None:
            return any(re.fullmatch(rf"mcp__(?:{server})__.+", name) for name in listed)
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
    """Whether one of these permission rules, such as `Bash(rm:*)`, covers the call or any step of its command."""
    command = string(mapping(input_).get("command"))
    for rule in rules:
        name, _, argument = rule.removesuffix(")").partition("(")
        is_for_tool = fnmatchcase(tool, name) or tool.startswith(f"{name}__") or _FORMER_NAMES.get(tool) == name
        if not is_for_tool:
            continue
        if not argument:
            return True
        pattern = argument.replace(":*", "*")
        if command and any(fnmatchcase(step, pattern) for step in steps_of(command)):
            return True
    return False


def steps_of(command: str) -> list[str]:
    """The commands that a shell line joins with `&&`, `||`, `;`, `|` or a new line. Quotes are not heeded."""
    return re.split(r"\s*(?:&&|\|\||[;|\n])\s*", command.strip())


def _nearest(word: str, names: Iterable[str], cutoff: float) -> str | None:
    """The one of `names` that `word` most likely stands for. `cutoff` is the least likeness that counts, up to 1."""
    by_plain_name = {name.lower().replace("_", ""): name for name in names}
    if word.lower() in ("shell", "sh", "exec", "terminal", "command") and "bash" in by_plain_name:
        return "Bash"
    for name in by_plain_name.values():
        if name.endswith(f"__{word}"):  # The word is an MCP tool's name without its server.
            return name
    close = difflib.get_close_matches(word.lower().replace("_", ""), by_plain_name, n=1, cutoff=cutoff)
    if close:
        return by_plain_name[close[0]]
    return None
