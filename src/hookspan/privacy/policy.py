"""The user's choices of what may leave the machine, and how those from code and from the environment combine.

Each command hook imports this module, so it imports slow modules only where they are needed.
"""

from __future__ import annotations

import os
import re

from .._faults import warn_once
from .allowlist import DEFAULT_VERSION, INPUT, OUTPUT, VERSIONS
from .switches import is_switch, switch
from .tool_names import globs_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping
    from typing import Any

PERSONAL_KINDS = ("email", "phone", "iban", "ssn", "ip")
_SMALLEST_BOUND = 64
_SEE = "`hookspan allowlist` lists the fields."
_VARIABLES = (
    "CONTENT",
    "INSTRUCTIONS",
    "PROJECT",
    "ALLOWLIST_VERSION",
    "MAX_BYTES",
    "ALLOW_FIELDS",
    "DENY_FIELDS",
    "PRIVATE_TOOLS",
    "REDACT",
    "PERSONAL",
    "PSEUDONYM_KEY",
)


class Policy:
    """Says what hookspan may export, and what it must withhold or mask.

    Under every policy, local paths, secrets and payment cards are scrubbed. A policy cannot be changed once it is made.
    A wrong argument raises here, and not later in a traced run.

    Args:
        version: The version of the allowlist, which is the list of hook fields that may be exported. A released
            version never changes, so name one to keep an upgrade from exporting more.
        content: Whether prompts, answers and tools' data are exported. With None they are, unless
            `OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT` says otherwise.
        allow_fields: Extra hook fields to export, on top of those that the allowlist keeps.
        deny_fields: Hook fields to withhold, along with every attribute that carries their data. A field that is
            both allowed and denied is withheld.
        private_tools: Tools whose input, output and error text are never exported. Each is a name (`Bash`), a
            permission rule (`Bash(git:*)`), a hook's matcher (`Edit|Write`), an MCP server (`mcp__payroll`) or a glob
            (`mcp__*__delete*`). A rule makes the whole tool private.
        redact: Regular expressions whose matches are removed from every string.
        max_bytes: The largest size of an attribute, in bytes of UTF-8. It is at least 64. A larger value is cut.
        mask: Your own function from a string to a string. It gets each string and number of content after the scrub.
            If it raises or returns anything else, that text is dropped.
        instructions: Whether the system prompt and the tools' definitions are exported too. They are content, so
            this has no effect while content is off.
        project: Whether the names of the project's folder and git branch are exported. The local store always has
            them.
        personal: The personal data to mask. True means all kinds, or give a list of `"email"`, `"phone"`, `"iban"`,
            `"ssn"` and `"ip"`.
        pseudonym_key: A secret. With it, masked personal data and `user.id` become keyed hashes, so that one person
            can be followed through traces without being named.

    Raises:
        TypeError: An argument has the wrong type, such as one string in place of a list.
        ValueError: The version or a kind of personal data is unknown, `max_bytes` is too small, a pattern is invalid
            or matches the empty string, an entry of `private_tools` can name no tool, or the key is empty.
    """

    # Not a dataclass, since importing that module would cost each command hook a fifth of its time.
    version: int
    content: bool | None
    allow_fields: tuple[str, ...]
    deny_fields: tuple[str, ...]
    private_tools: tuple[str, ...]
    redact: tuple[re.Pattern[str], ...]
    max_bytes: int
    mask: Callable[[str], str] | None
    instructions: bool
    project: bool
    personal: tuple[str, ...]
    pseudonym_key: str | None

    def __init__(
        self,
        version: int = DEFAULT_VERSION,
        content: bool | None = None,
        allow_fields: Iterable[str] = (),
        deny_fields: Iterable[str] = (),
        private_tools: Iterable[str] = (),
        redact: Iterable[str | re.Pattern[str]] = (),
        max_bytes: int = 16_384,
        mask: Callable[[str], str] | None = None,
        instructions: bool = False,
        project: bool = False,
        *,
        personal: bool | Iterable[str] = False,
        pseudonym_key: str | None = None,
    ) -> None:
        if type(version) is not int or version not in VERSIONS:
            raise ValueError(f"Unknown allowlist version {version!r}; this hookspan has {VERSIONS}.")
        if content is not None and not isinstance(content, bool):
            raise TypeError(f"content must be True, False or None, not {content!r}.")
        _check_bool("instructions", instructions)
        _check_bool("project", project)
        if type(max_bytes) is not int or max_bytes < _SMALLEST_BOUND:
            raise ValueError(f"max_bytes must be a whole number of at least {_SMALLEST_BOUND}, not {max_bytes!r}.")
        if mask is not None and (not callable(mask) or _is_async(mask)):
            raise TypeError(f"mask must be a plain function from a string to a string, not {mask!r}.")
        pseudonym_key = _checked_key(pseudonym_key)

        vars(self).update(  # Plain assignment would go through `__setattr__`, which refuses.
            version=version,
            content=content,
            allow_fields=_listed("allow_fields", allow_fields, str),
            deny_fields=_listed("deny_fields", deny_fields, str),
            private_tools=_listed("private_tools", private_tools, str),
            redact=tuple(_compiled(pattern) for pattern in _listed("redact", redact, str, re.Pattern)),
            max_bytes=max_bytes,
            mask=mask,
            instructions=instructions,
            project=project,
            personal=_personal_kinds(personal),
            pseudonym_key=pseudonym_key,
        )
        for given in self.private_tools:
            globs_of(given)  # It raises for one that can name no tool.
        _warn_of_needless_denials(self)

    def filter(self, payload: Mapping[str, Any]) -> dict[str, Any]:
        """Applies this policy to a hook's input, so that you can put it in your own logs.

        Args:
            payload: What a hook callback was given. Its `cwd` says which paths are the project's.

        Returns:
            A new dict with the fields that the hook's span would show, scrubbed, masked and cut to size.

        Raises:
            TypeError: `payload` is not a mapping.
        """
        import json

        from .gate import Gate

        if not hasattr(payload, "items"):
            raise TypeError(f"filter() takes a hook's input, which is a dict, not {type(payload).__name__}.")
        gate = Gate(self)
        gate.paths.learn(payload)
        gate.paths.add_process()
        gate.secrets.learn(os.environ)
        kept = json.loads(gate.hook_json(gate.hook_input(payload)) or "{}")
        if not isinstance(kept, dict):
            return {}
        return kept

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("A Policy cannot be changed; make a new one.")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Policy) and vars(self) == vars(other)

    def __hash__(self) -> int:
        # The mask may be any callable, and some cannot be hashed.
        return hash(tuple(value for name, value in vars(self).items() if name != "mask"))

    def __repr__(self) -> str:
        shown = {name: repr(value) for name, value in vars(self).items()}
        if self.pseudonym_key:
            shown["pseudonym_key"] = "<hidden>"
        return f"Policy({', '.join(f'{name}={value}' for name, value in shown.items())})"


class Default:
    """The policy that `configure()` was given. It serves each client that has none of its own."""

    policy: Policy | None = None


def changed(policy: Policy, **settings: Any) -> Policy:
    """A copy with these settings in place of its own."""
    return Policy(**{**vars(policy), **settings})


def strictest(policy: Policy, *others: Policy) -> Policy:
    """A copy of `policy` that also withholds all that any of the `others` does.

    Its mask, its key and what it opts into stay its own.
    """
    every = (policy, *others)

    def union(name: str) -> list[Any]:
        return list(dict.fromkeys(item for each in every for item in getattr(each, name)))

    content = policy.content
    if any(each.content is False for each in others):
        content = False
    return changed(
        policy,
        version=min(each.version for each in every),
        content=content,
        deny_fields=union("deny_fields"),
        private_tools=union("private_tools"),
        redact=union("redact"),
        personal=union("personal"),
        max_bytes=min(each.max_bytes for each in every),
    )


def held_to(variables: Policy, policy: Policy | None) -> Policy:
    """The policy in force where code has given `policy`, and the environment `variables`.

    Whoever runs a program can make it withhold more than its code asks for, but never less.
    """
    if policy is None:
        return variables
    # A version and a bound always have a value, so the variables' defaults would overrule the code's choice.
    held = strictest(policy, changed(variables, version=policy.version, max_bytes=policy.max_bytes))
    return changed(
        held,
        instructions=policy.instructions and switch("HOOKSPAN_INSTRUCTIONS") is not False,
        project=policy.project and switch("HOOKSPAN_PROJECT") is not False,
        pseudonym_key=policy.pseudonym_key or variables.pseudonym_key,
    )


def policy_from_environment(**defaults: Any) -> Policy:
    """The policy that the `HOOKSPAN_*` variables describe, on top of `defaults`, which are arguments of `Policy`.

    A variable adds to a list and replaces a number or the key. It cannot turn on what `defaults` turn off.
    """
    _warn_of_misspelled_variables()
    settings = dict(defaults)
    for name in "content", "instructions", "project":
        is_on = switch(f"HOOKSPAN_{name.upper()}")
        if is_on is not None and settings.get(name) is not False:
            settings[name] = is_on
    for name, variable in ("version", "HOOKSPAN_ALLOWLIST_VERSION"), ("max_bytes", "HOOKSPAN_MAX_BYTES"):
        number = _number_in(variable)
        if number is not None:
            settings[name] = number
    # A regular expression may hold commas, so patterns stand one to a line.
    for name, separator in ("allow_fields", ","), ("deny_fields", ","), ("private_tools", ","), ("redact", "\n"):
        if items := _list_in(f"HOOKSPAN_{name.upper()}", separator):
            settings[name] = [*settings.get(name, ()), *items]
    settings["personal"] = [*_personal_kinds(settings.get("personal", False)), *_personal_in_environment()]
    if key := os.environ.get("HOOKSPAN_PSEUDONYM_KEY", "").strip():
        settings["pseudonym_key"] = key
    return Policy(**settings)


def _warn_of_misspelled_variables() -> None:
    """A misspelled setting would let data out in silence. It is known by having a real one's first four letters."""
    for variable in os.environ:
        if not variable.startswith("HOOKSPAN_"):
            continue
        name = variable.removeprefix("HOOKSPAN_")
        similar = [known for known in _VARIABLES if known[:4] == name[:4]]
        if similar and name not in similar:
            warn_once(
                f"{variable} is no setting of hookspan's, and protects nothing. Did you mean HOOKSPAN_{similar[-1]}?"
            )


def _warn_of_needless_denials(policy: Policy) -> None:
    """A denied field that would never be exported is probably a misspelling of one that is."""
    for name in policy.deny_fields:
        if name not in INPUT and name not in OUTPUT and name not in policy.allow_fields:
            warn_once(f"deny_fields names {name!r}, which no allowlist keeps, so it protects nothing. {_SEE}")


def _number_in(variable: str) -> int | None:
    text = os.environ.get(variable, "").strip()
    if not text:
        return None
    if not text.isdecimal():
        raise ValueError(f"{variable} must be a whole number, not {text!r}.")
    return int(text)


def _list_in(variable: str, separator: str) -> list[str]:
    items = os.environ.get(variable, "").split(separator)
    return [item.strip() for item in items if item.strip()]


def _personal_in_environment() -> tuple[str, ...]:
    """The kinds that `HOOKSPAN_PERSONAL` asks for. It is a switch, or else a list of them."""
    if is_switch("HOOKSPAN_PERSONAL"):
        return _personal_kinds(bool(switch("HOOKSPAN_PERSONAL")))
    kinds = os.environ["HOOKSPAN_PERSONAL"].replace(",", " ").split()
    return _personal_kinds(kinds, "HOOKSPAN_PERSONAL")


def _personal_kinds(chosen: bool | Iterable[str], setting: str = "personal") -> tuple[str, ...]:
    """The chosen kinds in one fixed order, so that equal choices make equal policies. `setting` is for errors."""
    if chosen is True:
        return PERSONAL_KINDS
    if chosen is False:
        return ()
    if isinstance(chosen, (str, bytes)) or not hasattr(chosen, "__iter__"):
        raise TypeError(f"{setting} must be True, False or a list such as ['email', 'phone'], not {chosen!r}.")
    kinds = {kind.lower() for kind in _listed(setting, chosen, str)}
    if unknown := kinds.difference(PERSONAL_KINDS):
        raise ValueError(
            f"{setting} has {min(unknown)!r}, but the kinds are {', '.join(PERSONAL_KINDS)}. "
            "Cards are always masked, and names need a `mask`."
        )
    return tuple(kind for kind in PERSONAL_KINDS if kind in kinds)


def _check_bool(name: str, value: object) -> None:
    if not isinstance(value, bool):
        raise TypeError(f"{name} must be True or False, not {value!r}.")


def _checked_key(key: str | None) -> str | None:
    if key is None:
        return None
    if not isinstance(key, str):
        raise TypeError(f"pseudonym_key must be a string, not {type(key).__name__}.")
    key = key.strip()  # One from a file often ends in a newline.
    if not key:
        raise ValueError("pseudonym_key is empty. Give a long random string, or leave it out.")
    return key


def _is_async(function: object) -> bool:
    import inspect

    return inspect.iscoroutinefunction(function)


def _listed(name: str, items: Iterable[Any], *types: type) -> tuple[Any, ...]:
    """The argument `name` as a tuple. A lone string is refused, since it would be read as a list of its letters."""
    if isinstance(items, (str, bytes)) or not hasattr(items, "__iter__"):
        raise TypeError(f"{name} must be a list of strings, not {items!r}.")
    listed = tuple(items)
    for item in listed:
        if not isinstance(item, types):
            raise TypeError(f"{name} must be a list of strings, but holds {item!r}.")
    return listed


def _compiled(pattern: str | re.Pattern[str]) -> re.Pattern[str]:
    """A pattern of `redact`, checked so that it cannot fail or match everywhere in a traced run."""
    try:
        compiled = re.compile(pattern)
        matches_nothing = compiled.fullmatch("")
    except (re.error, TypeError) as error:
        raise ValueError(f"The redact pattern {pattern!r} is not a valid text pattern: {error}.") from None
    if matches_nothing:
        raise ValueError(f"The redact pattern {pattern!r} matches the empty string, and so everywhere.")
    return compiled
