"""Stands labels such as `<workspace>` in for a run's own folders, so that what is stored fits any machine."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any


class Labels:
    def __init__(self, folders: Mapping[str, Path], secret: str = "") -> None:
        self._values = {"<key>": secret} if secret else {}
        for name, folder in folders.items():
            if folder.parent != folder:
                self._values[f"<{name}>"] = str(folder)
                self._values[f"<dashed-{name}>"] = re.sub("[^A-Za-z0-9]", "-", str(folder))
        self._labels = {value: label for label, value in reversed(self._values.items())}
        # The longest first, since one folder may be inside another. `/work` is not in `/workspace` or `/net/work`.
        values = "|".join(map(re.escape, sorted(self._labels, key=len, reverse=True)))
        self._pattern = re.compile(rf"(?<![A-Za-z0-9])(?:{values})(?![A-Za-z0-9])")

    def hide(self, value: Any) -> Any:
        return _each_string(value, lambda text: self._pattern.sub(lambda found: self._labels[found[0]], text))

    def fill(self, value: Any) -> Any:
        def value_of(label: re.Match[str]) -> str:
            return label[0] if label[0] == "<key>" else self._values.get(label[0], label[0])

        return _each_string(value, lambda text: re.sub(r"<[a-z-]+>", value_of, text))


def _each_string(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, Mapping):
        return {name: _each_string(item, change) for name, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_each_string(item, change) for item in value]
    return change(value) if isinstance(value, str) else value
