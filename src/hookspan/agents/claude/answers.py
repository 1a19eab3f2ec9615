"""What a hook's answer does, and whether that is what its author meant.

The CLI checks an answer against a schema, and is silent about the result. A key that it does not know is dropped. A
known key with a wrong value, even None, makes it throw the whole answer away. And each event acts on only some of what
passes. In all three cases the agent goes on as if the hook had agreed.

So an answer is read twice: strictly, as the CLI reads it (`_effect`), and loosely, for anything that looks like an
attempt to refuse, to rewrite or to add context. An intent with no effect is a mistake. `tests/sdk/test_guards.py` holds
these rules to each pinned binary. What only the call itself can show is judged later, in `turns/effects.py`.
"""

from __future__ import annotations

import functools
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ... import tools
from ..._json import Json, mapping, string
from .slips import plain, slips_in

TOOL_EVENTS = ("PreToolUse", "PermissionRequest", "PermissionDenied", "PostToolUse", "PostToolUseFailure")
DECIDE_BEFOREHAND = ("PreToolUse", "PermissionRequest", "UserPromptSubmit")  # A late answer is of no use to these.
_CAN_BLOCK = (
    *("PreToolUse", "PostToolUse", "PostToolUseFailure", "PostToolBatch", "UserPromptSubmit", "UserPromptExpansion"),
    *("Stop", "SubagentStop", "PreCompact", "ConfigChange", "PreModelSwitch", "Elicitation", "ElicitationResult"),
    *("TaskCreated", "TaskCompleted", "TeammateIdle"),
)
_ONLY_TELL = (
    *("Notification", "SubagentStart", "SessionStart", "SessionEnd", "Setup", "StopFailure", "PostCompact"),
    *("PermissionDenied", "MessageDisplay", "PostModelSwitch", "InstructionsLoaded", "CwdChanged", "FileChanged"),
    *("DirectoryAdded", "WorktreeCreate", "WorktreeRemove"),
)
EVENTS = (*_CAN_BLOCK, *_ONLY_TELL, "PermissionRequest")
_CANNOT_STOP = ("PostToolUseFailure", "PermissionRequest", "Notification", "SubagentStart", "SessionEnd", "StopFailure")
_TAKE_NO_CONTEXT = ("PermissionRequest", "PreCompact", "SessionEnd")

# A type, or the words that are allowed.
_Schema = Mapping[str, type | tuple[str, ...]]
_TOP: _Schema = {
    **dict.fromkeys(["continue", "suppressOutput"], bool),
    **dict.fromkeys(["stopReason", "systemMessage", "reason"], str),
    "decision": ("approve", "block"),
    "hookSpecificOutput": dict,
}
_SPECIFIC: dict[str, _Schema] = {
    "PreToolUse": {
        "permissionDecision": ("allow", "deny", "ask", "defer"),
        "permissionDecisionReason": str,
        "updatedInput": dict,
        "additionalContext": str,
    },
    "PreModelSwitch": {"permissionDecision": ("allow", "deny", "ask"), "permissionDecisionReason": str},
    "PermissionRequest": {"decision": dict},
}
_PERMISSION: _Schema = {"behavior": ("allow", "deny"), "message": str, "interrupt": bool, "updatedInput": dict}
_BASH_OUTPUT: _Schema = {"stdout": str, "stderr": str, "interrupted": bool}
_KINDS = {bool: "true or false", str: "a string", dict: "a dict"}

_REFUSALS = ("deny", "denied", "block", "reject", "refuse", "forbid", "disallow", "prevent", "abort", "cancel", "stop")
_DECISION_KEYS = (
    "permissiondecision",
    "decision",
    "behavior",
    "behaviour",
    "permission",
    "action",
    "verdict",
    "result",
)
_CONSENT_KEYS = ("allow", "allowed", "approve", "approved", "permit", "permitted", "proceed", "ok")
_REWRITE_KEYS = ("updatedinput", "modifiedinput", "updatedtoolinput", "updatedtooloutput", "updatedmcptooloutput")

_PRE = '{"hookSpecificOutput": {"hookEventName": "PreToolUse", %s}}'
_FORMS = {
    ("PreToolUse", "refuse"): _PRE % '"permissionDecision": "deny", "permissionDecisionReason": "..."',
    ("PreToolUse", "ask"): _PRE % '"permissionDecision": "ask"',
    ("PreToolUse", "rewrite"): _PRE % '"updatedInput": {...}',
    ("PermissionRequest", "refuse"): (
        '{"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": {"behavior": "deny"}}}'
    ),
    ("PostToolUse", "rewrite"): (
        '{"hookSpecificOutput": {"hookEventName": "PostToolUse", "updatedToolOutput": <shaped as tool_response is>}}'
    ),
}

_encode = json.JSONEncoder(allow_nan=False).encode


@dataclass(slots=True)
class Verdict:
    """What the CLI does with an answer. `mistake` says why that is not what was meant, and what works.

    A `caution` is about an answer that works, though perhaps not as its author thinks.
    """

    decision: str | None = None
    reason: object = None
    updated_input: object = None
    updated_output: object = None  # As it was given, whether or not it fits the tool.
    rewrites_output: bool = False
    stops_turn: bool = False
    mistake: str | None = None
    caution: str | None = None


def verdict_of(event: str, answer: object, payload: Json) -> Verdict:
    if not hasattr(answer, "items"):
        return Verdict(mistake=f"A hook must return a dict, not {type(answer).__name__}. Return {{}} to do nothing.")
    if not answer:
        return Verdict()
    given: Any = answer
    sent = {{"continue_": "continue", "async_": "async"}.get(name, name): value for name, value in given.items()}
    try:
        text = _encode(sent)
    except (TypeError, ValueError, RecursionError) as error:
        return Verdict(mistake=f"The answer cannot be sent: {error}. It must be plain JSON data.")
    if event != "PostToolUse" and len(text) < 256:  # Only that event's verdict depends on the payload.
        return _usual_verdict(event, text)
    return _verdict(event, json.loads(text), payload)


def verdict_of_printed(event: str, answer: Json, tool: str) -> Verdict:
    """Of a hook that is no callback. No SDK respells its keys, and we do not see the output that it was shown."""
    return _verdict(event, answer, {"tool_name": tool})


@functools.lru_cache(maxsize=128)
def _usual_verdict(event: str, text: str) -> Verdict:
    """A guard gives the same few answers over and over."""
    return _verdict(event, json.loads(text), {})


def _verdict(event: str, sent: Json, payload: Json) -> Verdict:
    fault = _schema_fault(sent)
    verdict = Verdict() if fault else _effect(event, sent, payload)
    if event not in EVENTS:
        return verdict
    slips = slips_in(sent)
    slip = next((slip for slip in slips if slip.matters), None)
    intent = _intent(sent)
    is_refusal = verdict.decision in ("deny", "block")

    if intent and not _is_met(intent, verdict):
        why = slip or fault or _why(event, intent, sent)
        verdict.mistake = f"The answer has no effect: {why}. {_advice(event, intent)}"
    elif slip and not is_refusal:
        verdict.mistake = f"Part of the answer is lost: {slip}."
    elif lost := _lost_context(event, sent, fault):
        verdict.mistake = f"Its context never reaches the model: {lost}"
    elif slips and not verdict.caution:
        verdict.caution = f"Part of the answer is lost: {slips[0]}."
    return verdict


def _lost_context(event: str, answer: Json, fault: str | None) -> str | None:
    """Why the model is not told what the answer has for it, and what works."""
    has_context = any(name == "additionalcontext" and value for name, value in _fields(answer, depth=0))
    if not has_context:
        return None
    if event in _TAKE_NO_CONTEXT:
        return f"{event} takes none. Add it from another event, such as PostToolUse."
    specific = _specific(answer)
    if not fault and specific.get("additionalContext") and specific["hookEventName"] == event:
        return None
    why = fault or f"additionalContext is read only in a hookSpecificOutput for {event}"
    return f'{why}. Return {{"hookSpecificOutput": {{"hookEventName": "{event}", "additionalContext": "..."}}}}.'


def _schema_fault(answer: Json) -> str | None:
    """Why the CLI throws all of the answer away, if it does."""
    if answer.get("async") is True:
        return "an answer with async is not waited for"
    specific = _specific(answer)
    event = specific.get("hookEventName")
    if fault := _wrong_value(answer, _TOP):
        return fault
    if "hookSpecificOutput" in answer and event not in EVENTS:
        return "hookSpecificOutput needs the event's name in hookEventName"
    if event == "PermissionRequest" and "behavior" not in mapping(specific.get("decision")):
        return 'its decision must be a dict with a "behavior"'
    fault = _wrong_value(specific, _SPECIFIC.get(str(event), {"additionalContext": str}))
    return fault or (_wrong_value(specific["decision"], _PERMISSION) if event == "PermissionRequest" else None)


def _specific(answer: Json) -> Json:
    return mapping(answer.get("hookSpecificOutput"))


def _wrong_value(fields: Json, schema: _Schema) -> str | None:
    for name, wanted in schema.items():
        if name in fields and not (
            fields[name] in wanted if isinstance(wanted, tuple) else type(fields[name]) is wanted
        ):
            allowed = " or ".join(f'"{word}"' for word in wanted) if isinstance(wanted, tuple) else _KINDS[wanted]
            return f"{name} must be {allowed}, or left out"
    return None


def _effect(event: str, answer: Json, payload: Json) -> Verdict:
    specific = _specific(answer)
    verdict = Verdict()
    if specific and specific["hookEventName"] != event:
        if event == "PreToolUse":
            verdict.decision = "deny"
            verdict.caution = "Its hookEventName is another event's, which makes the call fail whatever it says."
        return verdict
    if event == "PermissionRequest":
        permission = mapping(specific.get("decision"))
        verdict = Verdict(permission.get("behavior"), permission.get("message"), permission.get("updatedInput"))
        verdict.stops_turn = verdict.decision == "deny" and permission.get("interrupt") is True
    elif event in ("PreToolUse", "PreModelSwitch"):
        verdict.decision = specific.get("permissionDecision") or answer.get("decision")
        verdict.reason = specific.get("permissionDecisionReason") or answer.get("reason")
        verdict.updated_input = specific.get("updatedInput")
    elif event.startswith("Elicitation") and specific.get("action") in ("decline", "cancel"):
        verdict.decision = "deny"
    if answer.get("decision") == "block" and event in _CAN_BLOCK and verdict.decision != "deny":
        verdict.decision = "block"
        verdict.reason = answer.get("reason")
        verdict.stops_turn = event in ("UserPromptSubmit", "PostToolBatch")
    if answer.get("continue") is False and event not in _CANNOT_STOP:
        verdict.stops_turn = True
        if verdict.decision not in ("deny", "block") or event != "PreToolUse":
            verdict.decision = "stop"
            verdict.reason = answer.get("stopReason")
        if event == "PreToolUse" and verdict.decision == "stop":
            verdict.caution = f"It stops the turn only after this call has run. {_advice(event, 'refuse')}"
    if event == "PostToolUse":
        verdict.updated_output = _new_output(specific, payload)
        verdict.rewrites_output = verdict.updated_output is not None and _fits(verdict.updated_output, payload)
    return verdict


def _new_output(specific: Json, payload: Json) -> object:
    tool = string(payload.get("tool_name"))
    if "updatedToolOutput" not in specific and (not tool or tools.is_mcp(tool)):
        return specific.get("updatedMCPToolOutput")
    return specific.get("updatedToolOutput")


def _fits(output: object, payload: Json) -> bool:
    """A built-in tool's new output must have the shape of its own. An output that we never saw proves nothing."""
    tool = string(payload.get("tool_name")) or ""
    if tool == "Bash":
        fields = mapping(output)
        return fields.keys() >= _BASH_OUTPUT.keys() and not _wrong_value(fields, _BASH_OUTPUT)
    if tools.is_mcp(tool) or "tool_response" not in payload:
        return True
    return type(output) is type(payload["tool_response"])


def _intent(answer: Json) -> str | None:
    """One of "refuse", "stop", "ask" and "rewrite". To allow and to observe need no check."""
    fields = dict(_fields(answer, depth=0))
    for name, value in _fields(answer, depth=0):
        word = value.strip().lower() if isinstance(value, str) else ""
        is_no = value is False or (type(value) is int and value == 0) or word in ("false", "no")
        if name in _DECISION_KEYS and (word.startswith(_REFUSALS) or is_no):
            return "refuse"
        if (name in _CONSENT_KEYS and is_no) or (name.startswith(_REFUSALS) and value is True):
            return "refuse"
        if name == "continue" and is_no:
            return "stop"
        if name in _DECISION_KEYS and word in ("ask", "defer", "confirm"):
            return "ask"
    if "permissiondecisionreason" in fields and not any(name in fields for name in _DECISION_KEYS):
        return "refuse"
    return "rewrite" if any(fields.get(name) is not None for name in _REWRITE_KEYS) else None


def _fields(value: object, depth: int) -> Iterator[tuple[str, object]]:
    """Every field at any depth, under its name in lower case and without separators. A rewrite's data is not read."""
    for member in value if isinstance(value, list) else [value]:
        for name, inner in mapping(member).items():
            yield plain(name), inner
            if depth < 3 and plain(name) not in (*_REWRITE_KEYS, "content", "updatedpermissions"):
                yield from _fields(inner, depth + 1)


def _is_met(intent: str, verdict: Verdict) -> bool:
    refuses = verdict.decision in ("deny", "block")
    if intent == "rewrite":
        return refuses or verdict.updated_input is not None or verdict.rewrites_output
    if intent == "ask":
        return refuses or verdict.decision in ("ask", "defer")
    return refuses or (verdict.stops_turn and (intent == "stop" or verdict.caution is None))


def _why(event: str, intent: str, answer: Json) -> str:
    if event in _ONLY_TELL:
        return f"{event} only tells what has happened"
    if intent == "stop" and answer.get("continue") is False:
        return f"{event} cannot stop a turn"
    if event == "PostToolUse" and intent == "rewrite" and "updatedToolOutput" in _specific(answer):
        return "the new output lacks the shape of the tool's own, so the model sees that one"
    if event.startswith("PostTool") and intent != "rewrite":
        return "the tool has already run"
    return f"the CLI reads no such key there for {event}"


def _advice(event: str, intent: str) -> str:
    if intent == "stop" and event not in _CANNOT_STOP:
        return 'Return {"continue": False, "stopReason": "..."}.'
    form = _FORMS.get((event, intent))
    if form is None and event in _CAN_BLOCK and intent == "refuse" and not event.startswith("PostTool"):
        form = '{"decision": "block", "reason": "..."}'
    if form:
        return f"Return {form}."
    form = _FORMS.get(("PreToolUse", intent)) or _FORMS["PreToolUse", "refuse"]
    return f"To decide about a call, return {form} from PreToolUse."
