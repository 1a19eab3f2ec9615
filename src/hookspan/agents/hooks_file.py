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
        """Silent and successful even once Python or hookspan is gone, when `cat` takes the payload instead."""
        return f"{shlex.join([*self.argv, event])} >/dev/null 2>&1 || cat >/dev/null 2>&1 || true"


@dataclass(frozen=True)
class OwnFile:
    """A file that holds nothing but our hooks."""

    path: str
    text: str

    def wanted(self, present: bytes | None, remove: bool) -> bytes | None:
        if present and present.strip() and MARK.encode() not in present:
            if remove:
                return present
            raise ValueError(f"{self.path} was not written by hookspan. It was left as it is; move it away.")
        return None if remove else self.text.encode()


@dataclass(frozen=True)
class SharedJson:
    """Settings in Claude Code's shape. `handlers` is ours for each event."""

    path: str
    handlers: dict[str, dict[str, Any]]

    def wanted(self, present: bytes | None, remove: bool) -> bytes | None:
        text, before = self._parsed(present or b"")
        settings = copy.deepcopy(before)
        hooks = settings.get("hooks") or {}
        missing = {} if remove else dict(self.handlers)
        for event, groups in list(hooks.items()):
            if isinstance(groups, list) and any(map(_holds_ours, groups)):
                hooks[event] = _with_only(missing.pop(event, None), groups)
                if not hooks[event]:
                    del hooks[event]
        for event, handler in missing.items():
            hooks[event] = [*(hooks.get(event) or []), {"hooks": [handler]}]
        if hooks:
            settings["hooks"] = hooks
        elif before.get("hooks"):
            del settings["hooks"]
        if settings == before:
            return present
        indent = re.search(r"(?m)^([ \t]+)\S", text)
        written = json.dumps(settings, indent=indent[1] if indent else 2, ensure_ascii=False) + "\n"
        bom = codecs.BOM_UTF8 if (present or b"").startswith(codecs.BOM_UTF8) else b""
        return bom + (written.replace("\n", "\r\n") if "\r\n" in text else written).encode(errors="backslashreplace")

    def _parsed(self, present: bytes) -> tuple[str, dict[str, Any]]:
        try:
            text = present.decode("utf-8-sig")
            settings = json.loads(text, object_pairs_hook=_unique) if text.strip() else {}
            hooks = settings.get("hooks") if isinstance(settings, dict) else None
            if not isinstance(settings, dict) or not isinstance(hooks, (dict, type(None))):
                raise ValueError('it must hold an object, and its "hooks" too')
            for event in self.handlers:
                if not isinstance((hooks or {}).get(event), (list, type(None))):
                    raise ValueError(f'"hooks"."{event}" must be a list')
            return text, settings
        except json.JSONDecodeError as error:
            problem = f"line {error.lineno}, column {error.colno}: {error.msg}"
        except UnicodeError:
            problem = "it is not UTF-8"
        except (ValueError, RecursionError) as error:
            problem = str(error)
        raise ValueError(f"{self.path} cannot be read as settings ({problem}). It was left as it is.")


HooksFile = OwnFile | SharedJson


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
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
    return [*kept, {"hooks": [handler]}] if handler else kept
