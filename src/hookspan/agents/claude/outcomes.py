"""How a call or a turn really ended.

The CLI reports a denial, an interrupt and a failure alike, as a result with `is_error`. Newer versions add notes that
say which it was. With older ones there is only the wording, and a tool's own output can read like a refusal; such a
verdict is marked as a guess, which `CallResult.given` takes back if the tool was seen to run.
"""

from __future__ import annotations

import re

from ..._json import Json, mapping, string
from ...events import INTERRUPTED, Failure, Outcome
from ..entries import CallResult
from .commands import refusal_in

_EXIT_CODE = re.compile(r"Exit code (\d+)")
_TAG = re.compile(r"</?tool_use_error>")
_PERSON_STOPPED_IT = "The user doesn't want to "
_INTERRUPTS = (
    _PERSON_STOPPED_IT,
    "[Request interrupted by user",
    "Cancelled: parallel tool call",
    "Sibling tool call errored",
)
# Older versions report the signal by which they ended the command.
_KILLED_BY_INTERRUPT = re.compile(r"Exit code \d+\n\[Request interrupted by user")
_NEVER_RAN: tuple[tuple[str, Outcome, str], ...] = (
    ("Error: No such tool available", "error", "unknown_tool"),
    ("InputValidationError", "error", "invalid_input"),
    ("PreToolUse hook did not respond before its timeout", "denied", "hook_timeout"),
    (r"PreToolUse:\S+ hook error: ", "denied", "denied"),
    ("Permission to use ", "denied", "denied"),
    ("Claude requested permissions to ", "denied", "denied"),
    ("Tool permission request failed: ", "denied", "denied"),
    (r"(?!Exit code)[^\n]{0,500}(?:was blocked\. For security|requires? approval)", "denied", "denied"),
)


def was_cut_short(details: Json) -> bool:
    """A command that timed out or was interrupted can come without `is_error`."""
    return bool(details.get("timedOutAfterMs") or details.get("interrupted"))


def explain(result: CallResult, text: str, details: Json, notes: Json) -> None:
    """Fills in why a call did not succeed. `details` are the tool's own, and `notes` the CLI's."""
    text = _TAG.sub("", text)
    result.outcome, error_type, result.is_guess = _classify(text, details, notes)
    if result.outcome == "denied":
        result.denied_by = _refused_by(text, notes)
        result.refusal = refusal_in(text, result.at or 0, result.call_id)
    elif result.outcome == "interrupted" and text.startswith(_PERSON_STOPPED_IT):
        text = "The call was interrupted."  # The CLI's words are for the model, and read like a rejection.
    code = _EXIT_CODE.match(text)
    result.failure = Failure(error_type, text, int(code[1]) if code else None)


def allowed_by(notes: Json) -> str | None:
    """For a command, the frames do not tell a rule from the mode. None then, as for a CLI that notes nothing."""
    decision = mapping(notes.get("permission_decision"))
    source = string(decision.get("source")) or ""
    if decision.get("decision") != "accept":
        return None
    if source.startswith(("user", "hook")):
        return source[:4]
    if "ruleSource" in decision or decision.get("reason_type") == "rule":
        return "rule"
    return None if decision.get("reason_type") == "subcommandResults" else "mode"


def _classify(text: str, details: Json, notes: Json) -> tuple[Outcome, str, bool]:
    """The outcome, the error's type, and whether they are a guess."""
    decision = mapping(notes.get("permission_decision")).get("decision")
    if decision == "reject" or notes.get("refused_by") or notes.get("by_person"):
        return "denied", "denied", False
    for pattern, outcome, error_type in _NEVER_RAN:
        if decision != "accept" and re.match(pattern, text):
            return outcome, error_type, True
    reads_as_interrupt = text.startswith(_INTERRUPTS) or _KILLED_BY_INTERRUPT.match(text)
    if reads_as_interrupt or details.get("interrupted") or str(notes.get("call_ended")).startswith("stopped"):
        return "interrupted", "interrupted", False
    if details.get("timedOutAfterMs") or "Command timed out" in text[:200]:
        return "error", "timeout", False
    if notes.get("non_execution_kind") in ("interrupted", "cancelled"):
        return "interrupted", "interrupted", False
    if notes.get("non_execution_kind"):
        return "denied", "denied", False
    return "error", "exit_code" if _EXIT_CODE.match(text) else "tool_error", False


def _refused_by(text: str, notes: Json) -> str | None:
    """A rule, the permission mode or a person. A hook is left to be named by whoever saw it answer."""
    decision = mapping(notes.get("permission_decision"))
    if decision.get("decision") == "reject" and decision.get("source") != "hook":
        return string(notes.get("refused_by")) or string(decision.get("source"))
    if notes.get("by_person"):
        return "user"
    return "config" if text.startswith("Permission to use ") else None


def of_turn(result: Json) -> Failure | None:
    """From a `result` frame."""
    text = string(result.get("result")) or ""
    subtype = string(result.get("subtype")) or "success"
    if str(result.get("terminal_reason")).startswith("aborted"):
        return INTERRUPTED
    if result.get("num_turns") == 0 and re.match(r"\w+ operation blocked", text):
        return Failure("prompt_blocked", text.partition("\n\nOriginal prompt:")[0])
    if not result.get("is_error") and not subtype.startswith("error"):
        return None
    errors = "; ".join(error for error in result.get("errors") or () if isinstance(error, str))
    return Failure("api_error" if subtype == "success" else subtype, errors or text or subtype)


def of_task(status: object) -> Failure | None:
    if status == "completed":
        return None
    if status in ("stopped", "killed"):
        return Failure("interrupted", "The subagent was stopped.")
    return Failure("subagent_failed", "The subagent failed.")
