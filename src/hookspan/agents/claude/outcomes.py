"""Works out how a call, a turn or a task really ended.

The CLI reports a denial, an interrupt and a failure alike, as a result with `is_error`. Newer versions add notes that
say which it was. With older ones there is only the wording, and a tool's own output can read like a refusal. Such a
verdict is marked as a guess, which `CallResult.given` takes back if the tool was seen to run.
"""

from __future__ import annotations

import re

from ..._json import Json, mapping, string
from ...events import COMPACTION_FAILED, INTERRUPTED, SUBAGENT_STOPPED, Failure, Outcome
from ..entries import CallResult
from .commands import refusal_in

_EXIT_CODE = re.compile(r"Exit code (\d+)")
_TAG = re.compile(r"</?tool_use_error>")
_PERSON_STOPPED_IT = "The user doesn't want to "
_INTERRUPTS = (
    _PERSON_STOPPED_IT,
    "[Request interrupted by user",
    "[Tool call not completed: your task was stopped",
    "Cancelled: parallel tool call",
    "Sibling tool call errored",
)
# The exit code is that of the signal by which the CLI ended the command: at an interrupt, or as it was shut down.
_KILLED_BY_THE_CLI = re.compile(
    r"Exit code \d+\n+(?:\[Request interrupted by user|This command was cut off: it was killed)"
)
# How the error of a call that never reached its tool begins, with the outcome and the error's type.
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
    """Whether a command timed out or was interrupted. Its result can then come without `is_error`."""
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
    exit_code = None
    if stated := _EXIT_CODE.match(text):
        exit_code = int(stated[1])
    result.failure = Failure(error_type, message=text, exit_code=exit_code)


def allowed_by(notes: Json) -> str | None:
    """Who allowed a call: "user", "hook", "rule" or "mode". None if the CLI's notes do not say."""
    decision = mapping(notes.get("permission_decision"))
    if decision.get("decision") != "accept":
        return None
    source = string(decision.get("source")) or ""
    if source.startswith("user"):  # Such as "user_temporary".
        return "user"
    if source.startswith("hook"):
        return "hook"
    if "ruleSource" in decision or decision.get("reason_type") == "rule":
        return "rule"
    if decision.get("reason_type") == "subcommandResults":
        return None  # For a shell command, the frames do not tell a rule from the mode.
    return "mode"


def _classify(text: str, details: Json, notes: Json) -> tuple[Outcome, str, bool]:
    """The outcome, the error's type, and whether they are a guess from the wording alone."""
    decision = mapping(notes.get("permission_decision")).get("decision")
    if decision == "reject" or notes.get("refused_by") or notes.get("by_person"):
        return "denied", "denied", False
    if decision != "accept":
        for pattern, outcome, error_type in _NEVER_RAN:
            if re.match(pattern, text):
                return outcome, error_type, True
    outcome, error_type = _classify_unrefused(text, details, notes)
    return outcome, error_type, False


def _classify_unrefused(text: str, details: Json, notes: Json) -> tuple[Outcome, str]:
    """The outcome and the error's type of a call that has no refuser noted, and does not read like a refusal."""
    reads_as_interrupt = text.startswith(_INTERRUPTS) or _KILLED_BY_THE_CLI.match(text)
    noted_as_interrupt = details.get("interrupted") or str(notes.get("call_ended")).startswith("stopped")
    if reads_as_interrupt or noted_as_interrupt:
        return "interrupted", "interrupted"
    if details.get("timedOutAfterMs") or "Command timed out" in text[:200]:
        return "error", "timeout"
    why_not_run = notes.get("non_execution_kind")
    if why_not_run in ("interrupted", "cancelled"):
        return "interrupted", "interrupted"
    if why_not_run:
        return "denied", "denied"
    if _EXIT_CODE.match(text):
        return "error", "exit_code"
    return "error", "tool_error"


def _refused_by(text: str, notes: Json) -> str | None:
    """Who refused a call: a rule, the permission mode or a person. A hook is named by whoever saw it answer."""
    decision = mapping(notes.get("permission_decision"))
    if decision.get("decision") == "reject" and decision.get("source") != "hook":
        return string(notes.get("refused_by")) or string(decision.get("source"))
    if notes.get("by_person"):
        return "user"
    if text.startswith("Permission to use "):
        return "config"
    return None


def of_turn(result: Json) -> Failure | None:
    """Why the turn of a `result` frame failed, or None if it did not.

    The frame's subtype alone does not tell: a blocked prompt, a request that the API refused and a /compact that failed
    all end as "success".
    """
    text = string(result.get("result")) or ""
    subtype = string(result.get("subtype")) or "success"
    if str(result.get("terminal_reason")).startswith("aborted"):
        return INTERRUPTED
    if result.get("num_turns") == 0 and (failure := _of_unanswered_turn(text)):
        return failure
    if not result.get("is_error") and not subtype.startswith("error"):
        return None
    return _of_error(result, subtype=subtype, text=text)


def _of_error(result: Json, *, subtype: str, text: str) -> Failure:
    """The failure of a turn that the CLI itself calls an error."""
    errors = "; ".join(error for error in result.get("errors") or () if isinstance(error, str))
    message = errors or text or subtype
    if subtype == "success":
        return Failure("api_error", message)
    return Failure(subtype, message)


def _of_unanswered_turn(text: str) -> Failure | None:
    """Why a turn that called no model failed, if the CLI's own words for it say that it did."""
    if re.match(r"\w+ operation blocked", text):
        return Failure("prompt_blocked", text.partition("\n\nOriginal prompt:")[0])
    return of_compaction(text)


def of_compaction(output: str) -> Failure | None:
    """Why /compact failed, if this is what it printed then."""
    if output.startswith("Error during compaction"):
        return Failure(COMPACTION_FAILED, output)
    return None


def of_task(status: object) -> Failure | None:
    """Why a task that ended with this status failed, or None if it completed."""
    if status == "completed":
        return None
    if status in ("stopped", "killed"):
        return SUBAGENT_STOPPED
    return Failure("subagent_failed", "The subagent failed.")
