"""Stands labels such as `<workspace>` in for a run's own folders, so that what is stored fits any machine."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any


class Labels:
    """Swaps a run's folders for labels, and back.

    A folder has two labels: `<name>` for its path, and `<dashed-name>` for the form in which Claude Code names a
    project's folder. `secret` is the API key, whose label is `<key>`.
    """

    def __init__(self, folders: Mapping[str, Path], secret: str = "") -> None:
        self._values: dict[str, str] = {}
        if secret:
            self._values["<key>"] = secret
        for name, folder in folders.items():
            if folder.parent != folder:  # The root of the file system would match in every path.
                self._values[f"<{name}>"] = str(folder)
                self._values[f"<dashed-{name}>"] = re.sub("[^A-Za-z0-9]", "-", str(folder))
        # Where two folders are the same, the first one's label wins.
        self._labels = {value: label for label, value in reversed(self._values.items())}
        # The longest first, since one folder may be inside another. `/work` is not in `/workspace` or `/net/work`.
        values = "|".join(map(re.escape, sorted(self._labels, key=len, reverse=True)))
        self._pattern = re.compile(rf"(?<![A-Za-z0-9])(?:{values})(?![A-Za-z0-9])")

    def hide(self, value: Any) -> Any:
        """A copy of `value` with labels in place of the folders and the key."""
        return _each_string(value, lambda text: self._pattern.sub(lambda found: self._labels[found[0]], text))

    def fill(self, value: Any) -> Any:
        """A copy of `value` with this run's folders in place of their labels. The key is never put back."""

        def value_of(label: re.Match[str]) -> str:
            if label[0] == "<key>":
                return label[0]
            return self._values.get(label[0], label[0])

        return _each_string(value, lambda text: re.sub(r"<[a-z-]+>", value_of, text))


def _each_string(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, Mapping):
        return {name: _each_string(item, change) for name, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_each_string(item, change) for item in value]
    if isinstance(value, str):
        return change(value)
    return value
