"""Finds the calls that carry a private tool's data, though their own tool is not private.

The agent saves a long result or a background command's output in a file, and tells the model to read that. It keeps
every result in its transcripts. And it has tools of its own to fetch an MCP server's resources.

A command hook sees one call at a time, and a resumed session has lost what came before. So a file that the agent keeps
counts as private unless it is known to be from a call that is not.
"""

from __future__ import annotations

import re
from collections import OrderedDict
from collections.abc import Iterator, Mapping

from .. import tools
from .._json import string
from .._recent import remember
from . import tool_names

# Stands in for the name of such a call's tool wherever the gate is asked about it. No real tool has this name.
PRIVATE = "<private>"

_REMEMBERED = 1024
_DEEPEST = 8
_NOTICE_LENGTH = 2000  # The agent says where it saved a result at the start of what the model gets instead.
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_SAVED_FILE = r"(?:tool-results[/\\]+[\w-][\w.-]*\w|tasks[/\\]+[\w-]+\.output)"
_TRANSCRIPT = rf"(?:{_UUID}|subagents[/\\]+agent-[\w-]+)\.jsonl"
_ANNOUNCED = rf"(?:saved|written) to:? [^\n]{{0,1000}}?({_SAVED_FILE})"
_HOME = r"(?:~|\$\{?HOME\}?\"?|/root|[/\\](?:home|Users)[/\\]+[\w.-]{1,64})"  # A project has a `.claude` too.
# Also a folder of such files, or a glob for them.
_KEPT_PLACE = "|".join(
    [
        r"[/\\]tool-results\b|\btool-results[/\\]",
        rf"{_UUID}[/\\]+(?:tasks|subagents)",
        r"tasks[/\\]+[\w*?-]+\.output\b|\*\.output\b",
        r"\.claude[/\\]+projects",
        rf"(?:{_HOME}[/\\]+\.claude|\$\{{?CLAUDE_CONFIG_DIR\}}?)(?:[/\\]*\**[\"']?(?![^\s;|)])|[\"']?/projects)",
        _TRANSCRIPT,
    ]
)
# A search of a wider folder names the file before each line that it quotes, and `head` and `tail` name it above them.
_QUOTED_FILE = rf"({_SAVED_FILE}|{_TRANSCRIPT})(?::|-\d+-| <==)"


class PrivateCalls:
    """Judges the calls of one agent by `private_tools`, and remembers which call each saved file is from."""

    def __init__(self, private_tools: tuple[str, ...]) -> None:
        self._private_tools = private_tools
        self._files: OrderedDict[str, bool] = OrderedDict()  # Whether each is private, by its name.
        self._calls: OrderedDict[str, None] = OrderedDict()  # The ids of those that were found to be private.

    def is_private_tool(self, tool: str | None) -> bool:
        if tool is None:
            return False
        return tool == PRIVATE or any(tool_names.matches(given, tool) for given in self._private_tools)

    def is_private_server(self, server: object) -> bool:
        """Whether `private_tools` concerns this MCP server. A server that is not named may be any of them."""
        name = string(server)
        return any(tool_names.concerns_server(given, name) for given in self._private_tools)

    def judge(
        self, tool: str | None, *, call_id: str | None = None, input_: object = None, result: object = None
    ) -> str | None:
        """The name to ask the gate about: `tool`, or PRIVATE if what is known of this call leads to private data."""
        if not self._private_tools or tool is None:
            return tool
        is_private = self.is_private_tool(tool)
        if not is_private and (call_id in self._calls or self._reaches_private_data(tool, input_, result)):
            is_private = True
            tool = PRIVATE
            if call_id:
                remember(self._calls, call_id, None, _REMEMBERED)
        # A subagent's file is its transcript, and a report on a task may be about a private one.
        may_hold_any = tools.is_subagent(tool) or tools.reports_on_tasks(tool)
        if call_id:
            self._note_saved_file(result, is_private=is_private or may_hold_any)
        return tool

    def _reaches_private_data(self, tool: str, input_: object, result: object) -> bool:
        """Whether a call fetches from a private server, names a private file, or has a result that quotes one."""
        if tools.fetches_resources(tool) and input_ is not None:
            server = None
            if isinstance(input_, Mapping):
                server = input_.get("server")
            if self.is_private_server(server):
                return True
        # What these are given is prose or a file's text, and they do not open the paths in it.
        only_mentions = tools.is_subagent(tool) or tools.is_file_writer(tool)
        if not only_mentions and any(self._names_private_file(text) for text in _texts(input_)):
            return True
        return any(self._quotes_private_file(text) for text in _texts(result))

    def _quotes_private_file(self, text: str) -> bool:
        return not all(self._is_public(path) for path in re.findall(_QUOTED_FILE, text))

    def _names_private_file(self, text: str) -> bool:
        """Whether a call's argument names a file that is known to be private, or a place where the agent keeps such."""
        if any(self._files.get(word) for word in re.findall(r"[\w.-]+", text)):
            return True
        for path in re.findall(_SAVED_FILE, text):
            if self._is_public(path):  # Its whole path is taken out, so that its folder does not count below.
                text = re.sub(rf"(?<![^\s'\"=])[\w~/\\.:<>-]*{re.escape(path)}(?![\w*?\[{{/\\.-])", "", text)
        return re.search(_KEPT_PLACE, text) is not None

    def _is_public(self, path: str) -> bool:
        """Whether the file is known to be from a call that is not private. An unknown file is not."""
        return self._files.get(_name_of(path)) is False

    def _note_saved_file(self, result: object, *, is_private: bool) -> None:
        """Remembers the files that a result says it was saved in. A file is from the first call to announce it."""
        for text in _texts(result):
            for path in re.findall(_ANNOUNCED, text[:_NOTICE_LENGTH]):
                name = _name_of(path)
                if name not in self._files:
                    remember(self._files, name, is_private, _REMEMBERED)


def _name_of(path: str) -> str:
    return re.split(r"[/\\]", path)[-1]


def _texts(value: object, depth: int = 0) -> Iterator[str]:
    """Every string in a call's input or result."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping) and depth < _DEEPEST:
        for member in value.values():
            yield from _texts(member, depth + 1)
    elif isinstance(value, (list, tuple)) and depth < _DEEPEST:
        for member in value:
            yield from _texts(member, depth + 1)
