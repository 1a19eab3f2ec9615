"""Works out from a transcript how far a past call got: to its PreToolUse hooks, past them, or to its tool."""

from __future__ import annotations

import re
from enum import Enum, auto

from ... import tools
from ..._json import Json, mapping
from ..entries import CallResult, HookRun
from .messages import text_of
from .versions import NAMES_REFUSERS, STATES_EXIT_CODES, version_in

_OLDER_DENIAL = re.compile(r"Hook PreToolUse:\S+ denied this tool|\S+ operation blocked by hook:")
_CHECKED_BEFORE_HOOKS = "<tool_use_error>"  # As for an Edit whose text is not in the file.
_REJECTED = "The user doesn't want to "


class Fate(Enum):
    """How far a call got, and who stopped it."""

    NEVER_HOOKED = auto()  # Its tool was unknown, its input invalid, or it was cancelled before its turn.
    DENIED_BY_HOOK = auto()  # By one of PreToolUse.
    ASKED_IN_VAIN = auto()  # A PreToolUse hook asked, and there was nobody to approve.
    REFUSED_OTHERWISE = auto()  # By a rule, the mode, a person, `can_use_tool`, or a hook that was broken.
    REFUSED_BY_SOMEONE = auto()  # A CLI before 2.1.299 does not say by whom.
    FAILED_OR_REFUSED = auto()  # A CLI before 2.1.299 logs a refusal and a tool's own error alike.
    RAN = auto()


def fate_of(tool: str, result: CallResult, line: Json) -> Fate:
    """The fate of a call of `tool`. `line` is the transcript's line that has its `result`."""
    decision = mapping(line.get("permissionDecision"))
    if result.failure is None or decision.get("decision") == "accept":
        return Fate.RAN
    text = text_of(result.content)
    if decision.get("reasonCode") == "hook:PreToolUse" and decision.get("source") == "config":
        return Fate.ASKED_IN_VAIN  # The source of a hook's own denial is `hook`.
    if result.refusal:
        return _fate_of_refusal(result.refusal)
    if decision.get("reasonCode") == "hook:PreToolUse" or _OLDER_DENIAL.match(text):
        return Fate.DENIED_BY_HOOK
    if result.failure.type in ("unknown_tool", "invalid_input"):
        return Fate.NEVER_HOOKED
    if result.outcome == "denied":
        return Fate.REFUSED_OTHERWISE
    if text.startswith(_CHECKED_BEFORE_HOOKS):
        return Fate.NEVER_HOOKED
    if text.startswith(_REJECTED):
        return Fate.REFUSED_OTHERWISE
    if result.failure.type == "tool_error" and _is_silent_on_refusers(line):
        return _fate_of_bare_error(tool, line)
    return Fate.RAN


def _fate_of_refusal(run: HookRun) -> Fate:
    if run.event == "PreToolUse" and run.decision == "block":
        return Fate.DENIED_BY_HOOK
    return Fate.REFUSED_OTHERWISE


def _is_silent_on_refusers(line: Json) -> bool:
    version = version_in(line.get("version"))
    return bool(version) and version < NAMES_REFUSERS


def _fate_of_bare_error(tool: str, line: Json) -> Fate:
    """The fate of a call whose error has no exit code, and no sign of who refused it.

    From 2.1 on, a command that ran and failed begins its error with its exit code. So one without that was refused.
    """
    if tools.is_shell(tool) and version_in(line.get("version")) >= STATES_EXIT_CODES:
        return Fate.REFUSED_BY_SOMEONE
    return Fate.FAILED_OR_REFUSED
