"""What may leave the machine, as the user chose it."""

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
    """The settings of the gate. Immutable; a wrong argument raises here, not in a traced run.

    Args:
        version: The allowlist version.
        content: Whether prompts, answers and tool data are exported. With None they are, unless
            `OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT` says otherwise.
        allow_fields: Hook fields to keep besides the version's own.
        deny_fields: Hook fields to drop, with every attribute that carries their data. Deny wins.
        private_tools: Tools whose input, output and error text are never exported: names, rules, matchers or globs.
        redact: Regular expressions whose matches are removed from every string.
        max_bytes: The largest size of an attribute, in UTF-8.
        mask: Your own function for each string and number of content, after the scrub. If it fails, that is dropped.
        instructions: Whether the system prompt and the tools' definitions are exported too. They are content.
        project: Whether the names of the project's folder and git branch are exported. The local store always has them.
        personal: The personal data to mask: True for all kinds, or a list of "email", "phone", "iban", "ssn" and "ip".
        pseudonym_key: A secret. With it, masked personal data and `user.id` become keyed hashes, which can be followed.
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
        for name, is_on in ("instructions", instructions), ("project", project):
            if not isinstance(is_on, bool):
                raise TypeError(f"{name} must be True or False, not {is_on!r}.")
        if type(max_bytes) is not int or max_bytes < _SMALLEST_BOUND:
            raise ValueError(f"max_bytes must be a whole number of at least {_SMALLEST_BOUND}, not {max_bytes!r}.")
        if mask is not None and (not callable(mask) or _is_async(mask)):
            raise TypeError(f"mask must be a plain function from a string to a string, not {mask!r}.")
        if pseudonym_key is not None and not isinstance(pseudonym_key, str):
            raise TypeError(f"pseudonym_key must be a string, not {type(pseudonym_key).__name__}.")
        if pseudonym_key is not None and not pseudonym_key.strip():
            raise ValueError("pseudonym_key is empty. Give a long random string, or leave it out.")
        vars(self).update(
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
            pseudonym_key=pseudonym_key and pseudonym_key.strip(),  # One from a file often ends in a newline.
        )
        for given in self.private_tools:
            globs_of(given)
        for name in self.deny_fields:
            if name not in INPUT and name not in OUTPUT and name not in self.allow_fields:
                warn_once(f"deny_fields names {name!r}, which no allowlist keeps, so it protects nothing. {_SEE}")

    def filter(self, payload: Mapping[str, Any]) -> dict[str, Any]:
        """A hook's input as its span would show it, for your own logs. Paths are scrubbed by its own `cwd`."""
        import json

        from .gate import Gate

        if not hasattr(payload, "items"):
            raise TypeError(f"filter() takes a hook's input, which is a dict, not {type(payload).__name__}.")
        gate = Gate(self)
        gate.paths.learn(payload)
        gate.paths.add_process()
        gate.secrets.learn(os.environ)
        kept = json.loads(gate.hook_json(gate.hook_input(payload)) or "{}")
        return kept if isinstance(kept, dict) else {}

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("A Policy cannot be changed; make a new one.")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Policy) and vars(self) == vars(other)

    def __hash__(self) -> int:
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
    """`policy`, less all that any of the `others` withholds. Its mask, key and what it opts into stay its own."""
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
    """The policy in force where code has given `policy`: the `variables` can withhold more than it, never less."""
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
    """The policy that the `HOOKSPAN_*` variables describe, on top of `defaults`, where what is off stays off."""
    given = dict(defaults)
    for variable in os.environ:
        name = variable.removeprefix("HOOKSPAN_")
        meant = [known for known in _VARIABLES if known[:4] == name[:4]] if name != variable else []
        if meant and name not in meant:
            warn_once(
                f"{variable} is no setting of hookspan's, and protects nothing. Did you mean HOOKSPAN_{meant[-1]}?"
            )
    for name in "content", "instructions", "project":
        if (is_on := switch(f"HOOKSPAN_{name.upper()}")) is not None:
            given[name] = is_on and given.get(name) is not False
    for name, variable in ("version", "HOOKSPAN_ALLOWLIST_VERSION"), ("max_bytes", "HOOKSPAN_MAX_BYTES"):
        if text := os.environ.get(variable, "").strip():
            if not text.isdecimal():
                raise ValueError(f"{variable} must be a whole number, not {text!r}.")
            given[name] = int(text)
    # A regular expression may hold commas, so patterns stand one to a line.
    for name, separator in ("allow_fields", ","), ("deny_fields", ","), ("private_tools", ","), ("redact", "\n"):
        items = [item.strip() for item in os.environ.get(f"HOOKSPAN_{name.upper()}", "").split(separator)]
        if any(items):
            given[name] = [*given.get(name, ()), *filter(None, items)]
    given["personal"] = [*_personal_kinds(given.get("personal", False)), *_personal_in_environment()]
    if key := os.environ.get("HOOKSPAN_PSEUDONYM_KEY", "").strip():
        given["pseudonym_key"] = key
    return Policy(**given)


def _personal_in_environment() -> tuple[str, ...]:
    """`HOOKSPAN_PERSONAL` is a switch, or else a list of kinds."""
    if is_switch("HOOKSPAN_PERSONAL"):
        return _personal_kinds(bool(switch("HOOKSPAN_PERSONAL")))
    kinds = os.environ["HOOKSPAN_PERSONAL"].replace(",", " ").split()
    return _personal_kinds(kinds, "HOOKSPAN_PERSONAL")


def _personal_kinds(chosen: bool | Iterable[str], setting: str = "personal") -> tuple[str, ...]:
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


def _is_async(function: object) -> bool:
    import inspect

    return inspect.iscoroutinefunction(function)


def _listed(name: str, items: Iterable[Any], *types: type) -> tuple[Any, ...]:
    if isinstance(items, (str, bytes)) or not hasattr(items, "__iter__"):
        raise TypeError(f"{name} must be a list of strings, not {items!r}.")
    listed = tuple(items)
    for item in listed:
        if not isinstance(item, types):
            raise TypeError(f"{name} must be a list of strings, but holds {item!r}.")
    return listed


def _compiled(pattern: str | re.Pattern[str]) -> re.Pattern[str]:
    try:
        compiled = re.compile(pattern)
        matches_nothing = compiled.fullmatch("")
    except (re.error, TypeError) as error:
        raise ValueError(f"The redact pattern {pattern!r} is not a valid text pattern: {error}.") from None
    if matches_nothing:
        raise ValueError(f"The redact pattern {pattern!r} matches the empty string, and so everywhere.")
    return compiled
