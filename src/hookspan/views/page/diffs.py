"""The input of a tool that writes files, as a diff."""

from __future__ import annotations

from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Any

from ..._json import mappings
from .passages import Piece

# The names of one field in Claude Code, opencode and Copilot.
_OLD = "old_string", "oldString", "old_str"
_NEW = "new_string", "newString", "new_str", "content", "file_text", "new_source"
_STYLES = {"+": "added", "-": "removed", " ": "kept"}
_PATCH_START = "*** Begin Patch"


def take_diff(arguments: dict[str, Any]) -> list[Piece]:
    """The lines of the change. The fields that they stand for are taken out of `arguments`."""
    for name, value in arguments.items():
        if is_patch(value):
            del arguments[name]
            return list(_patch_lines(value))

    lines = list(_take_edit(arguments))
    edits = [dict(edit) for edit in mappings(arguments.get("edits"))]
    for number, edit in enumerate(edits, start=1):
        changed = list(_take_edit(edit))
        options = "".join(f", {name}: {value}" for name, value in edit.items())
        lines.append(Piece(f"Edit {number} of {len(edits)}{options}\n", style="heading", sign=" "))
        lines.extend(changed)
    if edits:
        del arguments["edits"]
    return lines


def is_patch(value: object) -> bool:
    return isinstance(value, str) and value.lstrip().startswith(_PATCH_START)


def patched_files(patch: str) -> list[str]:
    return [line.partition(" File: ")[2] for line in patch.split("\n") if line.startswith("*** ") and " File: " in line]


def _take_edit(fields: dict[str, Any]) -> Iterator[Piece]:
    old = _take_lines(fields, _OLD)
    new = _take_lines(fields, _NEW)
    if old[-1:] == [""] and new[-1:] == [""]:  # Both end with a line break, which is no line of its own.
        del old[-1], new[-1]
    elif not old and new[-1:] == [""]:
        del new[-1]
    for change, old_start, old_end, new_start, new_end in SequenceMatcher(a=old, b=new).get_opcodes():
        if change == "equal":
            yield from (_line(" ", line) for line in old[old_start:old_end])
        else:
            yield from (_line("-", line) for line in old[old_start:old_end])
            yield from (_line("+", line) for line in new[new_start:new_end])


def _take_lines(fields: dict[str, Any], spellings: tuple[str, ...]) -> list[str]:
    for name in spellings:
        if isinstance(fields.get(name), str):
            text: str = fields.pop(name)
            if text:
                return text.split("\n")
    return []


def _patch_lines(patch: str) -> Iterator[Piece]:
    for line in patch.strip().split("\n"):
        if line[:1] in _STYLES:
            yield _line(line[0], line[1:])
        elif line not in (_PATCH_START, "*** End Patch"):
            yield Piece(f"{line}\n", style="heading", sign=" ")


def _line(sign: str, text: str) -> Piece:
    return Piece(f"{text}\n", style=_STYLES[sign], sign=sign)
