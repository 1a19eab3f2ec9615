"""The hooks that settings files and plugins configure, of every type, and what each is called."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ..._json import Json, mapping, mappings, string
from ..hooks_file import MARK

# Words that may stand before a script on a command line: interpreters, launchers, and `NAME=value`.
_RUNNERS = re.compile(
    r"(?:ba|z|da)?sh|python[\d.]*|node|ruby|perl|env|exec|uvx?|run|npx|bunx?|deno|tsx|pwsh|poetry|\w+=.*"
)


@dataclass(frozen=True)
class ConfiguredHook:
    """One hook in a settings file or a plugin.

    `type` is "command", "http", "prompt", "agent" or "mcp_tool". `command` is what it runs: a command line, a URL, a
    prompt, or "server/tool". It may hold a secret, so only `name` is fit to show.
    """

    event: str
    matcher: str | None
    command: str
    source: str = ""  # The file that it is in.
    type: str = "command"
    words: tuple[str, ...] | None = None  # The program and its arguments, in exec form, which needs no shell.
    status: str | None = None  # Its `statusMessage`, which the CLI's records have in place of its command.
    is_async: bool = False

    @property
    def name(self) -> str:
        """A command is named by its script, and any other hook by its type."""
        if self.type != "command":
            return self.type
        return name_of(self._command_line)

    @property
    def _command_line(self) -> str:
        if self.words:
            return shlex.join(self.words)
        return self.command

    def with_folders(self, text: str, project: str) -> str:
        """`text` with the folders filled in that the CLI gives to this hook."""
        text = re.sub(r"\$\{?CLAUDE_PROJECT_DIR\}?", lambda _: project, text)
        return re.sub(r"\$\{?CLAUDE_PLUGIN_ROOT\}?", lambda _: self._plugin_folder(), text)

    def _plugin_folder(self) -> str:
        """The nearest folder with a manifest. A plugin that has none keeps its hooks in `hooks/hooks.json`."""
        source = Path(self.source)
        for folder in source.parents:
            if (folder / ".claude-plugin" / "plugin.json").exists():
                return str(folder)
        return str(source.parent.parent)

    def script_in(self, project: str) -> tuple[str, bool]:
        """As `script_of`, with the variables in the script's path filled in."""
        script, is_direct = script_of(self._command_line)
        script = os.path.expanduser(self.with_folders(script, project))
        return os.path.expandvars(script), is_direct


def configured(documents: Iterable[tuple[str, Json]]) -> list[ConfiguredHook]:
    """The hooks in these settings files, less our own."""
    hooks = []
    for source, document in documents:
        for event, groups in mapping(document.get("hooks")).items():
            for group in mappings(groups):
                matcher = string(group.get("matcher"))
                hooks += [hook_of(entry, event, matcher, source) for entry in mappings(group.get("hooks"))]
    return [hook for hook in hooks if hook.command and MARK not in hook.command]


def hook_of(entry: Json, event: str, matcher: str | None, source: str) -> ConfiguredHook:
    """The hook that one entry of a `hooks` list stands for. Its `command` is empty if the entry runs nothing."""
    type_ = string(entry.get("type")) or "command"
    command = string(entry.get("command"))
    words = None
    if type_ == "http":
        command = string(entry.get("url"))
    elif type_ in ("prompt", "agent"):
        command = string(entry.get("prompt"))
    elif type_ == "mcp_tool":
        command = f"{entry.get('server')}/{entry.get('tool')}"
    elif type_ != "command":
        command = None
    elif command and isinstance(entry.get("args"), list):
        words = (command, *map(str, entry["args"]))
        command = " ".join(words)
    return ConfiguredHook(
        event=event,
        matcher=matcher,
        command=command or "",
        source=source,
        type=type_,
        words=words,
        status=string(entry.get("statusMessage")),
        is_async=type_ == "command" and bool(entry.get("async") or entry.get("asyncRewake")),
    )


def script_of(command: str) -> tuple[str, bool]:
    """The word that says what a command runs, and whether the shell runs it directly."""
    try:
        words = shlex.split(command[:2000])
    except ValueError:
        words = command.split()
    runner = ""
    for word in words:
        if word in ("-c", "-e"):  # The code follows inline.
            break
        if _RUNNERS.fullmatch(os.path.basename(word)) or re.match(r"\w+=", word):
            if "=" not in word:  # Setting a variable runs nothing.
                runner = word
        elif not word.startswith("-"):
            return word.rstrip(";"), not runner
    return runner, True


def name_of(command: str) -> str:
    """What to call a command line: the file name of its script, with no folder or argument that may hold a secret."""
    script, _ = script_of(command)
    file_name = re.split(r"[/\\]", script)[-1]
    if name := re.search(r"[\w.-]+", file_name):
        return name[0]
    return "command"
