"""What the CLI does to a call's input after it has logged it, and before a hook sees it.

Defaults are filled in, and a leading `cd` to the current folder is cut, before the input is logged.
"""

from __future__ import annotations

import os

from ..._json import Json, mapping, string

# Grep and Glob get their `path` as the model wrote it.
_PATH_FIELDS = {
    "Read": "file_path",
    "Write": "file_path",
    "Edit": "file_path",
    "MultiEdit": "file_path",
    "NotebookEdit": "notebook_path",
}
_NEEDED_TEXTS = {
    "Bash": ("command",),
    "Read": ("file_path",),
    "Write": ("file_path", "content"),
    "Edit": ("file_path", "old_string", "new_string"),
    "Glob": ("pattern",),
    "Grep": ("pattern",),
    "WebFetch": ("url", "prompt"),
    "Agent": ("description", "prompt"),
}


def as_hooks_see_it(tool: str, logged: Json, cwd: str) -> Json:
    """The input that a hook was shown for a call whose input was `logged`.

    A file's path is made absolute, and Read's numbers are numbers even if the model quoted them.
    """
    seen = dict(logged)
    field = _PATH_FIELDS.get(tool)
    if field and (path := string(seen.get(field))):
        seen[field] = _absolute(path.strip(), cwd)
    if tool == "Read":
        for name in "offset", "limit":
            if (quoted := string(seen.get(name))) and quoted.isdecimal():
                seen[name] = int(quoted)
    if tool == "Agent" and seen.get("subagent_type") == "fork":  # A CLI that can fork does not have that field.
        seen.pop("run_in_background", None)
    return seen


def lacks_a_field(tool: str, input_: object) -> bool:
    """Whether the tool is sure to refuse this input. Only the commonest tools are known."""
    fields = mapping(input_)
    return not all(isinstance(fields.get(name), str) for name in _NEEDED_TEXTS.get(tool, ()))


def _absolute(path: str, cwd: str) -> str:
    if path == "~" or path.startswith("~/"):
        path = os.path.expanduser(path)
    return os.path.normpath(os.path.join(cwd, path))
