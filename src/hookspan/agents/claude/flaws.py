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
from . import schema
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
    """`guard` is fit for a span. `message` has the file's path and the fix, and is for a person at this machine."""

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
    """A file that is not there has no settings, and nothing wrong with it."""
    try:
        return Source(label, path, read_text(path))
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return Source(label, path)
    except OSError as error:
        return Source(label, path, read_error=error.strerror)


def sources_at(paths: Mapping[str, str]) -> list[Source]:
    """`paths` has each file by its label. In the home folder, the user's file is also the project's."""
    labels = {path: label for label, path in paths.items()}
    return [source_at(label, path) for path, label in labels.items()]


def sources_of_plugins(folders: Iterable[str]) -> list[Source]:
    sources = []
    for folder in dict.fromkeys(map(os.path.realpath, folders)):
        sources += [source_at("plugin", path) for path in plugin_files([folder])]
        for path in files_named_by_manifest(folder):
            if not os.path.exists(path):
                sources.append(Source("plugin", path, read_error="plugin.json names it, and it is missing"))
    return sources


def flaws_in(sources: list[Source], project: str = ".") -> list[Flaw]:
    """A later source wins over an earlier one. `project` is the folder in which the hooks run."""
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
    """The CLI knows all of its schema. `keys` has the key at fault in each file that it says it ignores."""
    by_path = {os.path.realpath(source.where): source for source in sources}
    in_text = [source for source in sources if not os.path.isabs(source.where)]
    flaws = []
    for path, key in keys.items():
        source = by_path.get(os.path.realpath(path))
        if source is None:  # It keeps settings that were given as text under a name of its own.
            source = in_text[-1] if in_text else Source("other", path)
        if any(flaw.guard.flaw == "rejected" for flaw in _in_source(source)):
            continue
        why = f'the value of "{key}" is not one that it takes' if key else "it is not valid"
        flaws.append(_rejected(source, why))
    return flaws


def _in_source(source: Source) -> Iterator[Flaw]:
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
        yield from (_rejected(source, error) for error in schema.errors_in_settings(document))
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
        event = key if key in EVENTS else "settings"
        message = f'"{key}" is written twice in {source.where}, and Claude Code reads only the last. Merge them.'
        yield Flaw(BrokenGuard(event, source.label, "repeated_key"), message)


def _in_top_keys(source: Source, document: Json) -> Iterator[Flaw]:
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
    yield from _slips(guard, source.where, mapping(document.get("permissions")), schema.PERMISSIONS)


def _in_event(source: Source, event: str, groups: object) -> Iterator[Flaw]:
    if not isinstance(groups, list):
        yield _invalid(source, event, f"hooks.{event}", "it must be a list, in [ ]")
        return
    for number, group in enumerate(groups):
        place = f"hooks.{event}[{number}]"
        if errors := list(schema.errors_in_group(group)):
            yield _invalid(source, event, place, "; ".join(errors))
            continue
        guard = BrokenGuard(event, source.label, "misspelt_key")
        yield from _slips(guard, f"{place} of {source.where}", group, schema.GROUP)
        for index, entry in enumerate(group["hooks"]):
            if errors := list(schema.errors_in_hook(entry)):
                yield _invalid(source, event, f"{place}.hooks[{index}]", "; ".join(errors))
            else:
                yield from _in_valid_hook(source, event, string(group.get("matcher")), entry)


def _in_valid_hook(source: Source, event: str, matcher: str | None, entry: Json) -> Iterator[Flaw]:
    hook = hook_of(entry, event, matcher, source.where)
    if MARK in hook.command:
        return
    about = f"{event} hook {hook.name} in {source.where}"
    yield from _slips(BrokenGuard(event, hook.name, "misspelt_key"), f"the {about}", entry, schema.keys_of(entry))
    if why := _why_it_never_fires(event, matcher, entry):
        yield Flaw(BrokenGuard(event, hook.name, "never_fires"), f"The {about} never fires: {why}.")


def _not_waited_for(source: Source, project: str) -> Iterator[Flaw]:
    """A logger may well run in the background. A guard that is missed here is caught when it does try to refuse."""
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
    """Only guards count: whoever switches off hooks that merely observe loses no protection."""
    documents = [(source, parse(source.text)) for source in sources]
    switches = [each for each in documents if each[0].label != "plugin" and "disableAllHooks" in each[1]]
    if not switches or switches[-1][1]["disableAllHooks"] is not True:
        return
    source = switches[-1][0]
    hooks = configured((each.where, document) for each, document in documents if each.label != "managed")
    if names := [hook.name for hook in hooks if hook.event in _DECIDE_A_CALL]:
        message = f'"disableAllHooks" in {source.where} switches off {", ".join(names)}. Remove it to be guarded.'
        yield Flaw(BrokenGuard("settings", source.label, "switched_off"), message)


def _slips(guard: BrokenGuard, where: str, fields: Json, known: Iterable[str]) -> Iterator[Flaw]:
    for written, meant in schema.slips_in(fields, known):
        yield Flaw(guard, f'Claude Code ignores the key "{written}" in {where}. Did you mean "{meant}"?')


def _rejected(source: Source, why: str) -> Flaw:
    message = f"Claude Code ignores all of {source.where}, with its hooks and permission rules: {why}."
    return Flaw(BrokenGuard("settings", source.label, "rejected"), message)


def _invalid(source: Source, event: str, place: str, why: str) -> Flaw:
    if event in _DECIDE_A_CALL and source.label not in ("plugin", "managed"):
        return _rejected(source, f"at {place}, {why}")
    message = f"Claude Code skips {place} in {source.where}, and an older version skips the whole file: {why}."
    return Flaw(BrokenGuard(event, source.label, "invalid"), message)
