"""Finds the PreToolUse callbacks that a target such as `app.agent:OPTIONS` or `guards.py:no_rm` stands for."""

from __future__ import annotations

import difflib
import importlib
import importlib.machinery
import importlib.util
import inspect
import os
import sys
import traceback
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from .._faults import contained
from .._json import number
from ..sdk.app_code import name_of
from ..sdk.closed import timeout_of
from .guards import EVENT, Guard

_WANTED = "Name a ClaudeAgentOptions, a function that makes one, or a hook callback"


class BadTarget(Exception):
    """Its message names the cause."""


def object_named(target: str) -> object:
    place, _, path = target.rpartition(":")
    if not place or not path:
        raise BadTarget(
            f"{target} is not MODULE:NAME, as in app.agent:OPTIONS or guards.py:no_rm. For a script, use --command."
        )
    found: object = _module_at(place)
    for name in path.split("."):
        try:
            found = getattr(found, name)
        except AttributeError:
            nearest = difflib.get_close_matches(name, dir(found), n=1)
            advice = "".join(f" Did you mean {each}?" for each in nearest)
            raise BadTarget(f"{place} has no attribute {path}.{advice}") from None
        except Exception as error:
            raise BadTarget(f"{target} raised {_with_class(error)}") from None
    return found


async def callbacks_in(found: object, target: str, timeout: float) -> dict[Guard, Any]:
    """Each guard with its callback. `timeout` is for those that have none of their own."""
    if _takes(found, arguments=0) and not _is_callback(found):
        found = await _made_by(found, target)
    callbacks: dict[Guard, Any] = {}
    namesakes: Counter[str] = Counter()
    for matcher, matcher_timeout, callback in _hooks_of(found, target):
        name = name_of(callback)
        namesakes[name] += 1
        if namesakes[name] > 1:
            name = f"{name}#{namesakes[name]}"
        # `fail_closed` needs a moment to refuse, once its own time is up.
        seconds = matcher_timeout or max(timeout, (timeout_of(callback) or 0) * 1.1)
        callbacks[Guard(number=len(callbacks), name=name, matcher=matcher, timeout=seconds)] = callback
    return callbacks


def described(error: BaseException) -> str:
    """An exception's words, and the line of the application that raised it."""
    words = contained(str)(error) or ""
    places = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    ours = os.path.dirname(__file__), os.path.dirname(importlib.__file__), "<"
    for file, line in reversed(places):
        if not file.startswith(ours):
            return f"{words} ({os.path.basename(file)}, line {line})".strip()
    return words


def _with_class(error: BaseException) -> str:
    return f"{type(error).__name__}: {described(error)}"


def _module_at(place: str) -> ModuleType:
    is_file = place.endswith(".py") or os.sep in place
    if is_file and not os.path.isfile(place):
        raise BadTarget(f"{place} does not exist.")
    sys.path.insert(0, os.getcwd())
    try:
        if is_file:
            return _module_in(Path(place).absolute())
        return importlib.import_module(place)
    except BaseException as error:  # A script may well call `sys.exit()`.
        if isinstance(error, ModuleNotFoundError) and f"{place}.".startswith(f"{error.name}."):
            raise BadTarget(f"There is no module {place} in the current folder, nor is one installed.") from None
        raise BadTarget(f"{place} could not be imported: {_with_class(error)}") from None


def _module_in(file: Path) -> ModuleType:
    """A file of a package is imported as part of that, so that its relative imports work."""
    names = [file.stem]
    root = file.parent
    while (root / "__init__.py").is_file() and root != root.parent:
        names.insert(0, root.name)
        root = root.parent
    sys.path.insert(0, str(root))
    if len(names) > 1:
        return importlib.import_module(".".join(names))
    # Not by its name, which may be that of a module that is loaded already.
    loader = importlib.machinery.SourceFileLoader(file.stem, str(file))
    spec = importlib.util.spec_from_loader(file.stem, loader)
    assert spec is not None
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(file.stem, module)
    loader.exec_module(module)
    return module


def _takes(function: Any, *, arguments: int) -> bool:
    try:
        inspect.signature(function).bind(*[None] * arguments)
    except (TypeError, ValueError):
        return False
    return True


async def _made_by(factory: Any, target: str) -> object:
    try:
        made = factory()
        if inspect.isawaitable(made):
            return await made
    except (Exception, SystemExit) as error:
        raise BadTarget(f"{target}() raised {_with_class(error)}") from None
    return made


def _hooks_of(found: Any, target: str) -> list[tuple[str | None, float | None, Any]]:
    """Each callback, after the matcher and the timeout of its `HookMatcher`."""
    if callable(found):
        if not _is_callback(found):
            raise BadTarget(
                f"{target} is neither a hook callback, which takes (payload, tool_use_id, context), "
                "nor a function that makes the options from no arguments."
            )
        return [(None, None, found)]
    if not hasattr(found, "hooks") and not isinstance(found, Mapping):
        raise BadTarget(f"{target} is of the type {type(found).__name__}. {_WANTED}.")

    by_event = getattr(found, "hooks", found) or {}
    if not isinstance(by_event, Mapping):  # It is one HookMatcher.
        by_event = {EVENT: [found]}
    try:
        hooks = [
            (group.matcher, number(group.timeout), callback)
            for group in by_event.get(EVENT) or ()
            for callback in group.hooks
        ]
    except (AttributeError, TypeError):
        raise BadTarget(f"The {EVENT} hooks of {target} must be a list of HookMatcher(matcher, [callback]).") from None
    if not all(isinstance(matcher, str | None) for matcher, _, _ in hooks):
        raise BadTarget(f'A matcher of {target} is no string. Write HookMatcher("Bash|Write", [callback]).')
    if not hooks:
        others = ", ".join(str(event) for event in by_event if event != EVENT) or "none"
        raise BadTarget(f"{target} has no {EVENT} hook. Its other events: {others}.")
    return hooks


def _is_callback(function: Any) -> bool:
    """It takes three arguments. So may a factory, but that has a default for each."""
    if inspect.isclass(function) or not _takes(function, arguments=3):
        return False
    parameters = inspect.signature(function).parameters.values()
    return any(parameter.default is parameter.empty for parameter in parameters)
