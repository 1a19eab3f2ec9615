"""Finds where a subagent's own conversation begins in its transcript.

Most begin with their task, as a plain prompt. A skill's has its task as a note of the CLI's. A subagent of the type
`fork` inherits its parent's conversation, so its transcript begins with copies of its parent's lines. Its own first
line is a made-up result for the call that launched it, which also has its task.
"""

from __future__ import annotations

from enum import Enum, auto
from functools import cached_property
from pathlib import Path

from ..._json import Json, mapping, mappings, string
from .messages import message_text
from .settings import read_json

_FORK_DIRECTIVE = "</fork-boilerplate>\n\nYour directive: "


class Place(Enum):
    """What part a line has in the opening of a transcript."""

    INHERITED = auto()  # A copy of one of the parent's lines.
    TASK = auto()  # The subagent's task, in a line that does not look like a prompt.
    ORDINARY = auto()


class Opening:
    """Sorts the first lines of the transcript at `path`. It must be shown each line, in order.

    The opening `is_past` from the start if the reader begins further on in the file.
    """

    def __init__(self, path: Path, is_past: bool = False) -> None:
        self._path = path
        self._is_past = is_past
        self._refers_to_parent = False

    def place_of(self, line: Json) -> Place:
        if self._is_past:
            return Place.ORDINARY
        if line.get("type") == "fork-context-ref":
            self._refers_to_parent = True
        if not line.get("isSidechain"):
            return Place.ORDINARY

        is_user_line = line.get("type") == "user"
        if self._refers_to_parent or self._launching_call_of_fork:
            if not (is_user_line and self._is_first_of_fork(line)):
                return Place.INHERITED
            self._is_past = True
            return Place.TASK
        self._is_past = is_user_line
        if is_user_line and line.get("isMeta"):
            return Place.TASK
        return Place.ORDINARY

    def _is_first_of_fork(self, line: Json) -> bool:
        if self._refers_to_parent:  # Then only the launching response is copied.
            return True
        content = mappings(mapping(line.get("message")).get("content"))
        return any(item.get("tool_use_id") == self._launching_call_of_fork for item in content)

    @cached_property
    def _launching_call_of_fork(self) -> str | None:
        """The id of the call that launched the subagent, or None if the subagent is no fork."""
        about = read_json(str(self._path.with_suffix(".meta.json")))
        if about.get("agentType") != "fork":
            return None
        return string(about.get("toolUseId"))


def task_in(line: Json) -> str:
    """The subagent's task, from the line whose place is `TASK`."""
    text = message_text(line)
    return text.partition(_FORK_DIRECTIVE)[2] or text
