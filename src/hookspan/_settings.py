"""Reads `config.toml`. `hooks.config` checks it as a whole, and a traced client needs only its `keep_days`."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def path_in(home: str) -> str:
    return os.path.join(home, "config.toml")


def text_in(home: str) -> str:
    """The file's text, with its own line ends and no byte order mark. It is empty if there is no file."""
    try:
        with open(path_in(home), encoding="utf-8-sig", newline="") as file:
            return file.read()
    except FileNotFoundError:
        return ""
    except UnicodeError:
        raise ValueError(f"{path_in(home)}: it is not UTF-8. Save it as UTF-8.") from None


def parsed(home: str) -> dict[str, Any]:
    """The file's settings, or a ValueError that names the file and the mistake."""
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    text = text_in(home)
    try:
        settings = tomllib.loads(text)
    except ValueError as error:
        raise ValueError(f"{path_in(home)}: {error}") from None
    days = settings.get("keep_days", 1)
    if type(days) is not int or days < 1:
        raise ValueError(f"{path_in(home)}: keep_days must be a whole number of at least 1, not {days!r}.")
    return settings
