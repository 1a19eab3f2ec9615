"""Whether the CLI is sure to take a mask: a hook's new output for a tool.

The CLI holds a built-in tool's new output to that tool's schema, and shows the model the real one if it falls short.
`fail_closed` must know that beforehand, and has only the real output to go by. So this errs on the side of doubt.
"""

from __future__ import annotations

from collections.abc import Sequence

from ... import tools
from ..._json import Json, mapping, number, string

# The fields that these tools' schemas require. Of any other tool, all that its real output has are taken as required.
_REQUIRED = {
    "Bash": ("stdout", "stderr", "interrupted"),
    "Grep": ("numFiles", "filenames"),
    "Glob": ("durationMs", "numFiles", "filenames", "truncated"),
    "Edit": ("filePath", "oldString", "newString", "originalFile", "structuredPatch", "userModified", "replaceAll"),
    "Write": ("type", "filePath", "content", "structuredPatch", "originalFile"),
}
_FIXED_WORDS = ("type", "mode", "status")  # These say which of its shapes an output has.
_MAY_BE_NULL = ("originalFile",)


def text_of_read(content: str) -> Json:
    """The least that passes for an output of Read."""
    return {
        "type": "text",
        "file": {"filePath": "", "content": content, "numLines": 1, "startLine": 1, "totalLines": 1},
    }


def why_it_may_be_discarded(output: object, payload: Json) -> str | None:
    """How `output` differs in shape from the real one in a PostToolUse payload. It quotes no value of either."""
    tool = string(payload.get("tool_name")) or ""
    real = payload.get("tool_response")
    if tools.is_mcp(tool):
        return None
    if tool == "Read" and mapping(output).get("type") == "text":  # Text may stand in for an image or a notebook.
        real = text_of_read("")
    elif tool in _REQUIRED:
        needed = {*_REQUIRED[tool], *mapping(output)}
        real = {name: value for name, value in mapping(real).items() if name in needed}
    return _difference(output, real, "updatedToolOutput")


def _difference(new: object, real: object, place: str) -> str | None:
    """The first way in which `new` is not shaped as `real` is. `place` is what the message calls it."""
    if real is None:
        return None
    if number(new) is not None and number(real) is not None:
        return None  # JSON has only one type of number.
    if isinstance(real, dict) and isinstance(new, dict):
        return _difference_of_fields(new, real, place)
    if isinstance(real, list) and isinstance(new, (list, tuple)):
        return _difference_of_items(new, real, place)
    if isinstance(new, type(real)):
        return None
    return f"{place} must be of the type {type(real).__name__}"


def _difference_of_items(new: Sequence[object], real: Sequence[object], place: str) -> str | None:
    """Each new item must be shaped as some real one is. An empty list shows no shape."""
    for item in new:
        if real and all(_difference(item, each, place) for each in real):
            return f"an item of {place} is not shaped as the tool's own are"
    return None


def _difference_of_fields(new: Json, real: Json, place: str) -> str | None:
    for name, value in real.items():
        if name not in new:
            return f"{place} lacks {name}"
        if name in _FIXED_WORDS and new[name] != value:
            return f"{place}.{name} must stay as it is"
        if name in _MAY_BE_NULL and new[name] is None:
            continue
        if difference := _difference(new[name], value, f"{place}.{name}"):
            return difference
    return None
