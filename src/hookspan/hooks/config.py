"""Reads and changes `config.toml`, which says where the command hooks' traces go, and under which policy.

It is a file because the environment will not do: agents strip it, or share it with their own telemetry.
"""

from __future__ import annotations

import json
import os

from .._settings import parsed, path_in, text_in
from ..privacy import Policy
from .spool import write_whole

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

FORMAT = 1
_TYPES = {
    "format": int,
    "endpoint": str,
    "local": bool,
    "protocol": str,
    "service_name": str,
    "track_files": bool,
    "keep_days": int,
    "headers": dict,
    "resource_attributes": dict,
    "policy": dict,
}
_WORDS = {int: "a whole number", str: "a string", bool: "true or false", dict: "a table"}
_TEMPLATE = f"""\
# Settings for the hooks that `hookspan setup-hooks` installs.
format = {FORMAT}
# With no endpoint, traces go to the local store.
endpoint = ""
# With `local = true`, they go there as well as to the endpoint.
track_files = false

[headers]
# authorization = "Bearer ..."

[policy]
# Any argument of hookspan.Policy, such as:
# content = false
# personal = true
# private_tools = ["mcp__payroll__*"]
"""


def load(home: str) -> dict[str, Any]:
    """The settings, or a ValueError that names the file and the mistake."""
    settings = parsed(home)
    try:
        return _checked(settings)
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path_in(home)}: {error}") from None


def keeps_copies(settings: dict[str, Any]) -> bool:
    """Whether spans go to the local store besides an endpoint."""
    from ..export.destination import local_from_environment

    return bool(settings.get("endpoint") and (settings.get("local") or local_from_environment()))


def for_hook(home: str) -> dict[str, Any]:
    """What a hook needs of `load`, from a copy in JSON: importing a TOML parser would double its time."""
    try:
        stat = os.stat(path_in(home))
    except FileNotFoundError:
        return {}
    stamp = [stat.st_mtime_ns, stat.st_ctime_ns, stat.st_size]
    cache = os.path.join(home, "config.cache")
    try:
        with open(cache, "rb") as file:
            cached: dict[str, Any] = json.loads(file.read())
        if cached["stamp"] == stamp:
            return cached
    except (OSError, ValueError, LookupError, TypeError):
        pass  # The copy is missing or damaged, and is made anew.
    settings = {name: value for name, value in load(home).items() if name in ("policy", "track_files")}
    write_whole(cache, json.dumps({**settings, "stamp": stamp}).encode())
    return settings


def changed(home: str, values: dict[str, object]) -> bytes:
    """What the file would hold with `values` set, and its comments kept. This writes nothing."""
    import tomlkit

    settings = load(home)
    text = text_in(home)
    if not text.strip():
        text = _TEMPLATE
    elif all(settings.get(name) == value for name, value in values.items()):
        with open(path_in(home), "rb") as file:
            return file.read()
    document = tomlkit.parse(text)
    document.update(values)
    return tomlkit.dumps(document).encode()


def _checked(settings: dict[str, Any]) -> dict[str, Any]:
    """Returns the settings, or raises for the first mistake in them."""
    # This comes first, since a newer format may have settings that we would call unknown.
    version = settings.get("format")
    if isinstance(version, int) and version > FORMAT:
        raise ValueError(f"it has format {version}, and this hookspan reads up to {FORMAT}. Upgrade hookspan.")
    for name, value in settings.items():
        if name not in _TYPES:
            raise ValueError(f"unknown setting {name!r}; there are {', '.join(_TYPES)}.")
        if type(value) is not _TYPES[name]:  # To `isinstance`, true would be a whole number.
            raise ValueError(f"{name} must be {_WORDS[_TYPES[name]]}.")
    for table in "headers", "resource_attributes":
        for name, value in settings.get(table, {}).items():
            if not isinstance(value, str):
                raise ValueError(f"{name!r} under [{table}] must be a string. Settings go above the first [table].")
    _check_policy(settings.get("policy", {}))
    return settings


def _check_policy(table: dict[str, Any]) -> None:
    known = [name for name in vars(Policy()) if name != "mask"]  # That one is a function.
    if unknown := table.keys() - known:
        raise ValueError(f"unknown setting {min(unknown)!r} under [policy]; there are {', '.join(known)}.")
    Policy(**table)  # It checks the values.
