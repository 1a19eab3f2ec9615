"""Works out what a hook's answer does, and whether that is what its author meant.

The CLI checks an answer against a schema, and is silent about the result. A key that it does not know is dropped. A
known key with a wrong value, even None, makes it throw the whole answer away. And each event acts on only some of what
passes. In all three cases the agent goes on as if the hook had agreed.

So an answer is read twice: strictly, as the CLI reads it (`_effect`), and loosely, for anything that looks like an
attempt to refuse, to rewrite or to add context (`intents.py`). An intent with no effect is a mistake.
`tests/sdk/test_guards.py` holds these rules to each pinned binary. What only the call itself can show is judged later,
in `turns/effects.py`.
"""

from __future__ import annotations

import functools
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ... import tools
from ..._json import Json, mapping, string
from .intents import Intent, has_context, intent_of
from .slips import slips_in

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

_PRE = '{"hookSpecificOutput": {"hookEventName": "PreToolUse", %s}}'
# The answer that works, for each event and intent. Our advice quotes it.
_FORMS: dict[tuple[str, Intent], str] = {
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

_PYTHON_KEYS = {"continue_": "continue", "async_": "async"}  # The SDK respells these as it sends an answer.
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

    @property
    def refuses(self) -> bool:
        return self.decision in ("deny", "block")


def verdict_of(event: str, answer: object, payload: Json) -> Verdict:
    """The verdict on what a callback returned for `payload`, as the SDK will send it to the CLI."""
    if not hasattr(answer, "items"):
        return Verdict(mistake=f"A hook must return a dict, not {type(answer).__name__}. Return {{}} to do nothing.")
    if not answer:
        return Verdict()
    given: Any = answer
    sent = {_PYTHON_KEYS.get(name, name): value for name, value in given.items()}
    try:
        text = _encode(sent)
    except (TypeError, ValueError, RecursionError) as error:
        return Verdict(mistake=f"The answer cannot be sent: {error}. It must be plain JSON data.")
    if event != "PostToolUse" and len(text) < 256:  # Only that event's verdict depends on the payload.
        return _usual_verdict(event, text)
    return _verdict(event, json.loads(text), payload)


def verdict_of_printed(event: str, answer: Json, tool: str) -> Verdict:
    """The verdict on the answer of a hook that is no callback.

    No SDK respells its keys, and we do not see the output that it was shown.
    """
    return _verdict(event, answer, {"tool_name": tool})


@functools.lru_cache(maxsize=128)
def _usual_verdict(event: str, text: str) -> Verdict:
    """The verdict on a short answer. It is cached, since a guard gives the same few over and over."""
    return _verdict(event, json.loads(text), {})


def _verdict(event: str, sent: Json, payload: Json) -> Verdict:
    """The answer's effect, with the gravest way in which that falls short of what was meant."""
    fault = _schema_fault(sent)
    verdict = Verdict()
    if not fault:
        verdict = _effect(event, sent, payload)
    if event not in EVENTS:
        return verdict  # The event may be newer than we are, so we cannot say what is a mistake.

    slips = slips_in(sent)
    grave_slips = [slip for slip in slips if slip.matters]
    intent = intent_of(sent)
    if intent and not _is_met(intent, verdict):
        why = fault or _why_unmet(event, intent, sent)
        if grave_slips:
            why = str(grave_slips[0])
        verdict.mistake = f"The answer has no effect: {why}. {_advice(event, intent)}"
    elif grave_slips and not verdict.refuses:
        verdict.mistake = f"Part of the answer is lost: {grave_slips[0]}."
    elif lost := _lost_context(event, sent, fault):
        verdict.mistake = f"Its context never reaches the model: {lost}"
    elif slips and not verdict.caution:
        verdict.caution = f"Part of the answer is lost: {slips[0]}."
    return verdict


def _lost_context(event: str, answer: Json, fault: str | None) -> str | None:
    """Why the model is not told what the answer has for it, and what works."""
    if not has_context(answer):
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
    if fault := _wrong_value(specific, _SPECIFIC.get(str(event), {"additionalContext": str})):
        return fault
    if event == "PermissionRequest":
        return _wrong_value(specific["decision"], _PERMISSION)
    return None


def _specific(answer: Json) -> Json:
    return mapping(answer.get("hookSpecificOutput"))


def _wrong_value(fields: Json, schema: _Schema) -> str | None:
    """What is wrong with the first of `fields` whose value the schema does not allow."""
    for name, wanted in schema.items():
        if name not in fields:
            continue
        if isinstance(wanted, tuple):
            if fields[name] not in wanted:
                words = " or ".join(f'"{word}"' for word in wanted)
                return f"{name} must be {words}, or left out"
        elif type(fields[name]) is not wanted:
            return f"{name} must be {_KINDS[wanted]}, or left out"
    return None


def _effect(event: str, answer: Json, payload: Json) -> Verdict:
    """What the CLI does with an answer that fits its schema."""
    specific = _specific(answer)
    if specific and specific["hookEventName"] != event:
        if event == "PreToolUse":
            caution = "Its hookEventName is another event's, which makes the call fail whatever it says."
            return Verdict(decision="deny", caution=caution)
        return Verdict()

    verdict = _specific_effect(event, answer)
    if answer.get("decision") == "block" and event in _CAN_BLOCK and verdict.decision != "deny":
        verdict.decision = "block"
        verdict.reason = answer.get("reason")
        verdict.stops_turn = event in ("UserPromptSubmit", "PostToolBatch")
    if answer.get("continue") is False and event not in _CANNOT_STOP:
        _add_stop(verdict, event, reason=answer.get("stopReason"))
    if event == "PostToolUse":
        verdict.updated_output = _new_output(specific, payload)
        verdict.rewrites_output = verdict.updated_output is not None and _fits(verdict.updated_output, payload)
    return verdict


def _specific_effect(event: str, answer: Json) -> Verdict:
    """What the answer decides in the words that are this event's own."""
    specific = _specific(answer)
    if event == "PermissionRequest":
        permission = mapping(specific.get("decision"))
        return Verdict(
            decision=permission.get("behavior"),
            reason=permission.get("message"),
            updated_input=permission.get("updatedInput"),
            stops_turn=permission.get("behavior") == "deny" and permission.get("interrupt") is True,
        )
    if event in ("PreToolUse", "PreModelSwitch"):
        return Verdict(
            decision=specific.get("permissionDecision") or answer.get("decision"),
            reason=specific.get("permissionDecisionReason") or answer.get("reason"),
            updated_input=specific.get("updatedInput"),
        )
    if event.startswith("Elicitation") and specific.get("action") in ("decline", "cancel"):
        return Verdict(decision="deny")
    return Verdict()


def _add_stop(verdict: Verdict, event: str, reason: object) -> None:
    """Adds the effect of `"continue": false`. By itself, that does not keep a call from running."""
    verdict.stops_turn = True
    if event == "PreToolUse" and verdict.refuses:
        return
    verdict.decision = "stop"
    verdict.reason = reason
    if event == "PreToolUse":
        verdict.caution = f"It stops the turn only after this call has run. {_advice(event, 'refuse')}"


def _new_output(specific: Json, payload: Json) -> object:
    """The output that the answer puts in place of the tool's. For an MCP tool there is a second key for it."""
    tool = string(payload.get("tool_name"))
    if "updatedToolOutput" not in specific and (not tool or tools.is_mcp(tool)):
        return specific.get("updatedMCPToolOutput")
    return specific.get("updatedToolOutput")


def _fits(output: object, payload: Json) -> bool:
    """Whether the CLI takes `output` in place of the tool's own.

    A built-in tool's new output must have the shape of its own. An output that we never saw proves nothing.
    """
    tool = string(payload.get("tool_name")) or ""
    if tool == "Bash":
        fields = mapping(output)
        return fields.keys() >= _BASH_OUTPUT.keys() and not _wrong_value(fields, _BASH_OUTPUT)
    if tools.is_mcp(tool) or "tool_response" not in payload:
        return True
    return type(output) is type(payload["tool_response"])


def _is_met(intent: Intent, verdict: Verdict) -> bool:
    """Whether the answer does what it was meant to. A refusal goes at least as far as any intent."""
    if verdict.refuses:
        return True
    if intent == "rewrite":
        return verdict.updated_input is not None or verdict.rewrites_output
    if intent == "ask":
        return verdict.decision in ("ask", "defer")
    if intent == "stop":
        return verdict.stops_turn
    # To stop the turn is as good as to refuse, unless the caution says that the call still runs.
    return verdict.stops_turn and verdict.caution is None


def _why_unmet(event: str, intent: Intent, answer: Json) -> str:
    if event in _ONLY_TELL:
        return f"{event} only tells what has happened"
    if intent == "stop" and answer.get("continue") is False:
        return f"{event} cannot stop a turn"
    if event == "PostToolUse" and intent == "rewrite" and "updatedToolOutput" in _specific(answer):
        return "the new output lacks the shape of the tool's own, so the model sees that one"
    if event.startswith("PostTool") and intent != "rewrite":
        return "the tool has already run"
    return f"the CLI reads no such key there for {event}"


def _advice(event: str, intent: Intent) -> str:
    """A sentence that says which answer does what was meant."""
    if intent == "stop" and event not in _CANNOT_STOP:
        return 'Return {"continue": False, "stopReason": "..."}.'
    form = _FORMS.get((event, intent))
    if form is None and event in _CAN_BLOCK and intent == "refuse" and not event.startswith("PostTool"):
        form = '{"decision": "block", "reason": "..."}'
    if form:
        return f"Return {form}."
    form = _FORMS.get(("PreToolUse", intent)) or _FORMS["PreToolUse", "refuse"]
    return f"To decide about a call, return {form} from PreToolUse."
