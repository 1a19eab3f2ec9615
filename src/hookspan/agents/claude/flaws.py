"""Finds, before any run, the settings that the CLI rejects and the hooks in them that cannot guard.

Whether a matcher can fire depends on a session's tools, and is `matchers.py`'s business.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import NoReturn

from ..._json import Json, mapping, parse, string
from ...events import BrokenGuard
from ...tools import CLAUDE_TOOLS
from ..hooks_file import MARK
from . import settings_schema
from .answers import DECIDE_BEFOREHAND, EVENTS, TOOL_EVENTS
from .configured import ConfiguredHook, configured, hook_of
from .matchers import event_meant_by
from .settings import files_named_by_manifest, plugin_files, read_text

_DECIDE_A_CALL = ("PreToolUse", "PermissionRequest")
_UNSUPPORTED = {("PermissionRequest", "agent"), ("SessionStart", "agent"), ("SessionStart", "prompt")}
_RULE = re.compile(r"(?s)([\w-]+)(?:\(.*\))?")
_HOLD_GUARDS = ("hooks", "permissions", "deny", "ask", *EVENTS)
_REFUSES = re.compile(r"""(?i)exit\w*[\s(=]+2\b|return 2\b|["'](?:deny|block)\\?["']""")
_LONGEST_SCRIPT = 200_000


@dataclass(frozen=True)
class Flaw:
    """One thing that is wrong with the settings, told in two ways.

    `guard` is fit for a span. `message` has the file's path and the fix, and is for a person at this machine.
    """

    guard: BrokenGuard
    message: str


@dataclass(frozen=True)
class Source:
    """Settings as they were written. `label` stands for them on a span: "user", "project", "options" and so on."""

    label: str
    where: str  # A path, or words that say where the text came from.
    text: str = ""
    read_error: str | None = None


def source_at(label: str, path: str) -> Source:
    """Reads a settings file. One that is not there has no settings, and nothing wrong with it."""
    try:
        return Source(label, path, read_text(path))
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return Source(label, path)
    except OSError as error:
        return Source(label, path, read_error=error.strerror)


def sources_at(paths: Mapping[str, str]) -> list[Source]:
    """Reads the files that `paths` has by their labels, each once.

    In the home folder, the user's file is also the project's.
    """
    labels = {path: label for label, path in paths.items()}
    return [source_at(label, path) for path, label in labels.items()]


def sources_of_plugins(folders: Iterable[str]) -> list[Source]:
    """Reads the files in which these plugins may have hooks."""
    sources = []
    for folder in dict.fromkeys(map(os.path.realpath, folders)):
        sources += [source_at("plugin", path) for path in plugin_files([folder])]
        for path in files_named_by_manifest(folder):
            if not os.path.exists(path):
                sources.append(Source("plugin", path, read_error="plugin.json names it, and it is missing"))
    return sources


def flaws_in(sources: list[Source], project: str = ".") -> list[Flaw]:
    """Every flaw in these settings, each once.

    A later source wins over an earlier one. `project` is the folder in which the hooks run.
    """
    flaws: list[Flaw] = []
    for source in sources:
        flaws += _in_source(source)
        flaws += _not_waited_for(source, project)
    return list(dict.fromkeys([*flaws, *_switched_off(sources)]))


def misspelt_event(event: str, name: str, about: str) -> Iterator[Flaw]:
    """The flaw of the hook `name`, if its `event` is a slip of the pen. `about` says which hook that is."""
    if meant := event_meant_by(event):
        message = f"The {about} never fires: there is no event {event}. Did you mean {meant}?"
        yield Flaw(BrokenGuard(meant, name, "never_fires"), message)


def missing_plugin(path: str) -> Flaw:
    message = f"There is no plugin at {path}, so the agent runs without its hooks and tools. Correct the path."
    return Flaw(BrokenGuard("settings", "plugin", "missing"), message)


def flaws_only_the_cli_found(keys: Mapping[str, str | None], sources: list[Source]) -> list[Flaw]:
    """A flaw for each file that the CLI says it ignores, and that we took for valid.

    The CLI knows all of its schema, and we only a part. `keys` has the key at fault in each such file, by its path.
    """
    flaws = []
    for path, key in keys.items():
        source = _source_named(path, sources)
        if any(flaw.guard.flaw == "rejected" for flaw in _in_source(source)):
            continue
        why = "it is not valid"
        if key:
            why = f'the value of "{key}" is not one that it takes'
        flaws.append(_rejected(source, why))
    return flaws


def _source_named(path: str, sources: list[Source]) -> Source:
    """The source that the CLI means by `path`. It keeps settings that were given as text under a name of its own."""
    for source in reversed(sources):
        if os.path.realpath(source.where) == os.path.realpath(path):
            return source
    for source in reversed(sources):
        if not os.path.isabs(source.where):
            return source
    return Source("other", path)


def _in_source(source: Source) -> Iterator[Flaw]:
    """The flaws that one source has by itself. One that is not a JSON object is looked at no further."""
    if source.read_error:
        yield _rejected(source, f"it cannot be read ({source.read_error}). Make it a file that this user may read")
        return
    if not source.text.strip():
        return
    try:
        document = json.loads(source.text, parse_constant=_refuse_constant)
    except (ValueError, RecursionError) as error:
        yield _rejected(source, _why_not_json(source.text, error))
        return
    if not isinstance(document, dict):
        yield _rejected(source, "it must hold one object, in { }")
        return
    if source.label not in ("plugin", "managed"):  # The CLI reads those by other rules.
        yield from (_rejected(source, error) for error in settings_schema.errors_in_settings(document))
    yield from _in_top_keys(source, document)
    yield from _repeated_keys(source)
    for hook in configured([(source.where, document)]):
        yield from misspelt_event(hook.event, hook.name, f"hook {hook.name} in {source.where}")
    for event, groups in mapping(document.get("hooks")).items():
        if event in EVENTS and groups is not None:
            yield from _in_event(source, event, groups)


def _refuse_constant(word: str) -> NoReturn:
    raise ValueError(word)  # Python would take NaN and Infinity.


def _why_not_json(text: str, error: Exception) -> str:
    """Where the text stops being JSON, with the fix for the two commonest causes."""
    if not isinstance(error, json.JSONDecodeError):
        return "it is not JSON. Look for NaN, Infinity or very deep nesting"
    before = text[: error.pos].rstrip()
    rest = text[error.pos :]
    fix = f"{error.msg.removesuffix(' at').removesuffix(' starting')} there"
    if rest.startswith(("//", "/*", "#")):
        fix = "JSON has no comments, so remove that one"
    elif (before.endswith(",") and rest.startswith(("}", "]"))) or re.match(r",\s*[}\]]", rest):
        fix = "Remove the trailing comma before the bracket"
    return f"it is not JSON at line {error.lineno}, column {error.colno}. {fix}"


def _repeated_keys(source: Source) -> Iterator[Flaw]:
    """Of a key that is written twice, as after pasting a second guard in, the CLI keeps only the last."""
    lost: list[str] = []

    def note_repeats(pairs: list[tuple[str, object]]) -> Json:
        kept = dict(pairs)
        lost.extend(key for key, value in pairs if key in _HOLD_GUARDS and value and value != kept[key])
        return kept

    json.loads(source.text, object_pairs_hook=note_repeats)
    for key in lost:
        event = "settings"
        if key in EVENTS:
            event = key
        message = f'"{key}" is written twice in {source.where}, and Claude Code reads only the last. Merge them.'
        yield Flaw(BrokenGuard(event, source.label, "repeated_key"), message)


def _in_top_keys(source: Source, document: Json) -> Iterator[Flaw]:
    """Finds hooks that stand at the wrong level of the file, and misspelt keys at its top."""
    for event in EVENTS:
        if document.get(event):
            message = (
                f"The {event} hooks in {source.where} never fire, and newer versions ignore the whole file for that. "
                f'Put "{event}" inside "hooks": {{ }}.'
            )
            yield Flaw(BrokenGuard(event, source.label, "never_fires"), message)
    # A plugin's manifest may give the paths of its hooks.
    if source.label != "plugin" and document.get("hooks") and not isinstance(document["hooks"], dict):
        message = f'The hooks in {source.where} never fire: "hooks" must be an object with a list for each event.'
        yield Flaw(BrokenGuard("settings", source.label, "never_fires"), message)
    guard = BrokenGuard("settings", source.label, "misspelt_key")
    yield from _slips(guard, source.where, document, ["hooks", "permissions", "disableAllHooks"])
    yield from _slips(guard, source.where, mapping(document.get("permissions")), settings_schema.PERMISSIONS)


def _in_event(source: Source, event: str, groups: object) -> Iterator[Flaw]:
    """Finds the flaws in one event's list of groups, each of which is a matcher and its hooks."""
    if not isinstance(groups, list):
        yield _invalid(source, event, f"hooks.{event}", "it must be a list, in [ ]")
        return
    for number, group in enumerate(groups):
        place = f"hooks.{event}[{number}]"
        if errors := list(settings_schema.errors_in_group(group)):
            yield _invalid(source, event, place, "; ".join(errors))
            continue
        guard = BrokenGuard(event, source.label, "misspelt_key")
        yield from _slips(guard, f"{place} of {source.where}", group, settings_schema.GROUP)
        for index, entry in enumerate(group["hooks"]):
            if errors := list(settings_schema.errors_in_hook(entry)):
                yield _invalid(source, event, f"{place}.hooks[{index}]", "; ".join(errors))
            else:
                yield from _in_valid_hook(source, event, string(group.get("matcher")), entry)


def _in_valid_hook(source: Source, event: str, matcher: str | None, entry: Json) -> Iterator[Flaw]:
    hook = hook_of(entry, event, matcher, source.where)
    if MARK in hook.command:
        return
    about = f"{event} hook {hook.name} in {source.where}"
    guard = BrokenGuard(event, hook.name, "misspelt_key")
    yield from _slips(guard, f"the {about}", entry, settings_schema.keys_of(entry))
    if why := _why_it_never_fires(event, matcher, entry):
        yield Flaw(BrokenGuard(event, hook.name, "never_fires"), f"The {about} never fires: {why}.")


def _not_waited_for(source: Source, project: str) -> Iterator[Flaw]:
    """Finds the guards that run in the background, where they cannot refuse.

    A logger may well run in the background. A guard that is missed here is caught when it does try to refuse.
    """
    for hook in configured([(source.where, parse(source.text))]):
        if hook.is_async and hook.event in DECIDE_BEFOREHAND and _may_refuse(hook, project):
            message = (
                f"The {hook.event} hook {hook.name} in {source.where} cannot refuse anything, since the CLI does not "
                'wait for it. Remove "async" or "asyncRewake".'
            )
            yield Flaw(BrokenGuard(hook.event, hook.name, "not_waited_for"), message)


def _may_refuse(hook: ConfiguredHook, project: str) -> bool:
    """Whether its command line, or the script that it names, has the words of a refusal."""
    script, _ = hook.script_in(project)
    path = os.path.join(project, script)
    code = ""
    with suppress(OSError):
        if os.path.isfile(path) and os.path.getsize(path) <= _LONGEST_SCRIPT:
            code = read_text(path)
    return bool(_REFUSES.search(hook.command) or _REFUSES.search(code))


def _why_it_never_fires(event: str, matcher: str | None, entry: Json) -> str | None:
    """Why a valid hook never runs, if its type or its "if" is one that cannot apply."""
    if (event, entry["type"]) in _UNSUPPORTED:
        return f'{event} does not support the type "{entry["type"]}". Use a command'
    condition = string(entry.get("if"))
    if condition is None:
        return None
    if event not in TOOL_EVENTS:
        return f'"if" is matched against a tool call, and {event} has none. Remove it'
    if condition.startswith("mcp__"):
        return None
    rule = _RULE.fullmatch(condition.strip())
    if rule is None:
        return '"if" must be one permission rule, such as "Bash(git *)"'
    tool = rule[1]
    for known in CLAUDE_TOOLS:
        if tool != known and tool.lower() == known.lower():
            return f'its "if" names no tool. Spell it {known}'
    if matcher == "Bash" and tool != "Bash" and tool in CLAUDE_TOOLS:
        return f'its "if" is for {tool}, and its matcher for Bash. Make them agree'
    return None


def _switched_off(sources: list[Source]) -> Iterator[Flaw]:
    """Finds a `disableAllHooks` that switches guards off. Whoever switches off mere observers loses no protection."""
    switched_off_by = None
    hooks = []
    for source in sources:
        document = parse(source.text)
        if source.label != "managed":
            hooks += configured([(source.where, document)])
        if source.label != "plugin" and "disableAllHooks" in document:  # The last source that has the key decides.
            switched_off_by = None
            if document["disableAllHooks"] is True:
                switched_off_by = source

    if switched_off_by is None:
        return
    if names := [hook.name for hook in hooks if hook.event in _DECIDE_A_CALL]:
        where = switched_off_by.where
        message = f'"disableAllHooks" in {where} switches off {", ".join(names)}. Remove it to be guarded.'
        yield Flaw(BrokenGuard("settings", switched_off_by.label, "switched_off"), message)


def _slips(guard: BrokenGuard, where: str, fields: Json, known: Iterable[str]) -> Iterator[Flaw]:
    for written, meant in settings_schema.slips_in(fields, known):
        yield Flaw(guard, f'Claude Code ignores the key "{written}" in {where}. Did you mean "{meant}"?')


def _rejected(source: Source, why: str) -> Flaw:
    message = f"Claude Code ignores all of {source.where}, with its hooks and permission rules: {why}."
    return Flaw(BrokenGuard("settings", source.label, "rejected"), message)


def _invalid(source: Source, event: str, place: str, why: str) -> Flaw:
    """The flaw of an invalid entry at `place`. Under an event that decides a call, it costs the whole file."""
    if event in _DECIDE_A_CALL and source.label not in ("plugin", "managed"):
        return _rejected(source, f"at {place}, {why}")
    message = f"Claude Code skips {place} in {source.where}, and an older version skips the whole file: {why}."
    return Flaw(BrokenGuard(event, source.label, "invalid"), message)
