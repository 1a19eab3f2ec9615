"""What the CLI demands of a settings file, and the words for a value that falls short.

The CLI drops a key that it does not know. A known key of the wrong type makes it ignore the whole file, in silence. Its
schema has hundreds of keys and changes with each version, so this has all of a hook's, and of the others only those
that people commonly write. `tests/sdk/test_broken_settings.py` holds them to each pinned binary.

No message here quotes a value, since any may be a secret.
"""

from __future__ import annotations

import difflib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from ..._json import Json, mapping, number


class _Kind(NamedTuple):
    """What a key's value may be: in words for a message, and as a test."""

    description: str
    accepts: Callable[[object], bool]


def _one_of(*words: str) -> _Kind:
    return _Kind("one of " + ", ".join(f'"{word}"' for word in words), lambda value: value in words)


_STRING = _Kind("a string", lambda value: isinstance(value, str))
_FLAG = _Kind("true or false, with no quotes", lambda value: isinstance(value, bool))
_OBJECT = _Kind("an object, in { }", lambda value: isinstance(value, dict))
_LIST = _Kind("a list, in [ ]", lambda value: isinstance(value, list))
_NUMBER = _Kind("a number, with no quotes", lambda value: number(value) is not None)
_SECONDS = _Kind("a number of seconds above 0, with no quotes", lambda value: (number(value) or 0) > 0)
_STRINGS = _Kind("a list of strings", lambda value: isinstance(value, list) and all(map(_STRING.accepts, value)))
_URL = _Kind("a whole URL", lambda value: isinstance(value, str) and bool(re.match(r"\s*[A-Za-z][\w+.-]*:", value)))

_SETTINGS = {
    **dict.fromkeys(["model", "apiKeyHelper", "outputStyle", "language"], _STRING),
    **dict.fromkeys(["permissions", "env", "statusLine", "enabledPlugins", "sandbox"], _OBJECT),
    **dict.fromkeys(["disableAllHooks", "allowManagedHooksOnly", "enableAllProjectMcpServers"], _FLAG),
    **dict.fromkeys(["includeCoAuthoredBy", "alwaysThinkingEnabled", "respectGitignore", "spinnerTipsEnabled"], _FLAG),
    "cleanupPeriodDays": _NUMBER,
}
PERMISSIONS = {
    **dict.fromkeys(["allow", "deny", "ask", "additionalDirectories"], _LIST),
    "defaultMode": _one_of("default", "manual", "acceptEdits", "plan", "auto", "dontAsk", "bypassPermissions"),
}
GROUP = {"matcher": _STRING, "hooks": _LIST}

_ANY_HOOK = {"type": _STRING, "timeout": _SECONDS, "if": _STRING, "statusMessage": _STRING, "once": _FLAG}
_BY_TYPE = {
    "command": {
        "command": _STRING,
        "args": _STRINGS,
        "shell": _one_of("bash", "powershell"),
        "async": _FLAG,
        "asyncRewake": _FLAG,
    },
    "http": {"url": _URL, "headers": _OBJECT, "allowedEnvVars": _STRINGS},
    "prompt": {"prompt": _STRING, "model": _STRING},
    "agent": {"prompt": _STRING, "model": _STRING},
    "mcp_tool": {"server": _STRING, "tool": _STRING, "input": _OBJECT},
}
_REQUIRED = {
    "command": ["command"],
    "http": ["url"],
    "prompt": ["prompt"],
    "agent": ["prompt"],
    "mcp_tool": ["server", "tool"],
}


def errors_in_settings(document: Json) -> Iterator[str]:
    """What is invalid outside the file's hooks."""
    yield from _wrong_values(document, _SETTINGS)
    yield from _wrong_values(mapping(document.get("permissions")), PERMISSIONS)


def errors_in_group(group: object) -> Iterator[str]:
    """What is invalid in one item of an event's list, apart from the hooks in it."""
    form = '{"matcher": "...", "hooks": [{"type": "command", "command": "..."}]}'
    if not isinstance(group, dict):
        yield f"it must be an object, as in {form}"
    elif "hooks" not in group:
        yield f'it needs an inner "hooks" list{_written_as("hooks", group)}, as in {form}'
    else:
        yield from _wrong_values(group, GROUP)


def errors_in_hook(hook: object) -> Iterator[str]:
    """What is invalid in one item of an inner `hooks` list."""
    types = _one_of(*_BY_TYPE)
    if not isinstance(hook, dict):
        yield 'it must be an object, as in {"type": "command", "command": "..."}'
        return
    if not types.accepts(hook.get("type")):
        yield f'it needs a "type"{_written_as("type", hook)} that is {types.description}'
        return
    for key in _REQUIRED[hook["type"]]:
        if key not in hook:
            yield f'it needs a "{key}"{_written_as(key, hook)}'
    yield from _wrong_values(hook, keys_of(hook))


def keys_of(hook: Json) -> Mapping[str, _Kind]:
    """The keys that a hook of a known type may have."""
    return _ANY_HOOK | _BY_TYPE[hook["type"]]


def slips_in(fields: Json, known: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each key that is one slip from a known one that is absent, with that one. `_hooks` is set aside on purpose."""
    known = list(known)
    absent = {key.lower(): key for key in known if key not in fields}
    for key in fields:
        if key in known or len(key) > 32 or not key[:1].isalpha():
            continue
        plain = re.sub(r"[\s_-]", "", key.lower())
        for meant in difflib.get_close_matches(plain, absent, n=1, cutoff=0.8):
            yield key, absent[meant]


def _written_as(key: str, fields: Json) -> str:
    """A remark that quotes the misspelling of `key` in `fields`, or "" if there is none."""
    for written, _ in slips_in(fields, [key]):
        return f' (not "{written}")'
    return ""


def _wrong_values(fields: Json, kinds: Mapping[str, _Kind]) -> Iterator[str]:
    for key, kind in kinds.items():
        if key in fields and not kind.accepts(fields[key]):
            yield f'"{key}" must be {kind.description}'
