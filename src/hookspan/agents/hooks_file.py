"""What an agent's hooks file should hold, with or without our hooks, given what it holds now."""

from __future__ import annotations

import codecs
import copy
import json
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

MARK = "hookspan/_hook.py"  # Our hooks are those whose command has this in it.


@dataclass(frozen=True)
class Command:
    """What the agent is to run. `agent_version` asks the agent that is installed, which is slow."""

    argv: list[str]
    agent_version: Callable[[], tuple[int, ...] | None]

    def line(self, event: str) -> str:
        """The shell line to install for `event`.

        It is silent and successful even once Python or hookspan is gone, when `cat` takes the payload instead.
        """
        return f"{shlex.join([*self.argv, event])} >/dev/null 2>&1 || cat >/dev/null 2>&1 || true"


@dataclass(frozen=True)
class OwnFile:
    """A file that holds nothing but our hooks."""

    path: str
    text: str

    def wanted(self, present: bytes | None, remove: bool) -> bytes | None:
        """What the file should hold in place of `present`. None stands for no file.

        Raises ValueError rather than overwrite a file that is someone else's.
        """
        if present and present.strip() and MARK.encode() not in present:
            if remove:
                return present
            raise ValueError(f"{self.path} was not written by hookspan. It was left as it is; move it away.")
        if remove:
            return None
        return self.text.encode()


@dataclass(frozen=True)
class SharedJson:
    """A settings file in Claude Code's shape, which we share with its user. `handlers` has ours for each event."""

    path: str
    handlers: dict[str, dict[str, Any]]

    def wanted(self, present: bytes | None, remove: bool) -> bytes | None:
        """What the file should hold in place of `present`. None stands for no file.

        All that is not ours is kept, and a file that needs no change comes back byte for byte. Raises ValueError if
        the file cannot be read as settings.
        """
        before = self._parsed(present or b"")
        settings = copy.deepcopy(before)
        hooks = settings.get("hooks") or {}
        if remove:
            _set_ours(hooks, handlers={})
        else:
            _set_ours(hooks, self.handlers)
        if hooks:
            settings["hooks"] = hooks
        elif before.get("hooks"):
            del settings["hooks"]  # It held only ours.
        if settings == before:
            return present
        return _written_like(present or b"", settings)

    def _parsed(self, present: bytes) -> dict[str, Any]:
        try:
            text = present.decode("utf-8-sig")
            if not text.strip():
                return {}
            return self._checked(json.loads(text, object_pairs_hook=_unique))
        except json.JSONDecodeError as error:
            problem = f"line {error.lineno}, column {error.colno}: {error.msg}"
        except UnicodeError:
            problem = "it is not UTF-8"
        except (ValueError, RecursionError) as error:
            problem = str(error)
        raise ValueError(f"{self.path} cannot be read as settings ({problem}). It was left as it is.")

    def _checked(self, settings: object) -> dict[str, Any]:
        """`settings`, if there is a place in them for each of our handlers."""
        if not isinstance(settings, dict) or not isinstance(settings.get("hooks"), dict | None):
            raise ValueError('it must hold an object, and its "hooks" too')
        hooks = settings.get("hooks") or {}
        for event in self.handlers:
            if not isinstance(hooks.get(event), list | None):
                raise ValueError(f'"hooks"."{event}" must be a list')
        return settings


HooksFile = OwnFile | SharedJson


def _set_ours(hooks: dict[str, Any], handlers: dict[str, dict[str, Any]]) -> None:
    """Changes the `hooks` of a settings file so that `handlers` are the only entries of ours in it."""
    missing = dict(handlers)
    for event, groups in list(hooks.items()):
        if isinstance(groups, list) and any(map(_holds_ours, groups)):
            hooks[event] = _with_only(missing.pop(event, None), groups)
            if not hooks[event]:
                del hooks[event]
    for event, handler in missing.items():
        others = hooks.get(event) or []
        hooks[event] = [*others, {"hooks": [handler]}]


def _written_like(present: bytes, settings: dict[str, Any]) -> bytes:
    """`settings` as JSON, with the indent, the line ends and any byte order mark of the `present` file."""
    old_text = present.decode("utf-8-sig")
    indent = "  "
    if first_indent := re.search(r"(?m)^([ \t]+)\S", old_text):
        indent = first_indent[1]
    text = json.dumps(settings, indent=indent, ensure_ascii=False) + "\n"
    if "\r\n" in old_text:
        text = text.replace("\n", "\r\n")
    written = text.encode(errors="backslashreplace")  # Half a surrogate pair goes back to being a JSON escape.
    if present.startswith(codecs.BOM_UTF8):
        return codecs.BOM_UTF8 + written
    return written


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A JSON object from its pairs. Raises ValueError if a key is repeated."""
    names = [name for name, _ in pairs]
    if len(set(names)) < len(names):
        raise ValueError(f'"{max(names, key=names.count)}" stands twice, and rewriting would lose one')
    return dict(pairs)


def _is_ours(handler: object) -> bool:
    return isinstance(handler, dict) and MARK in str(handler.get("command"))


def _holds_ours(group: object) -> bool:
    return isinstance(group, dict) and isinstance(group.get("hooks"), list) and any(map(_is_ours, group["hooks"]))


def _with_only(handler: dict[str, Any] | None, groups: list[Any]) -> list[Any]:
    """`groups` with `handler` as our one entry. It keeps its place, because Codex trusts hooks by their position."""
    kept = []
    for group in groups:
        if _holds_ours(group):
            entries = []
            for entry in group["hooks"]:
                if not _is_ours(entry):
                    entries.append(entry)
                elif handler and group.get("matcher") in (None, "", "*"):
                    entries.append(handler)
                    handler = None
            if not entries:
                continue
            group = {**group, "hooks": entries}
        kept.append(group)
    if handler:  # No entry of ours stood in a group that fires for every tool.
        kept.append({"hooks": [handler]})
    return kept
