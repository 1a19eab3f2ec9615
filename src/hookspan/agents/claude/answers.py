"""What a hook's answer says."""

from __future__ import annotations

from dataclasses import dataclass

from ..._json import Json, mapping, string


@dataclass(slots=True)
class Verdict:
    decision: str | None = None
    reason: object = None
    updated_input: object = None


def verdict_of(answer: Json) -> Verdict:
    """From any of the ways to give one."""
    if answer.get("continue_", answer.get("continue")) is False:
        return Verdict("stop", answer.get("stopReason"))
    specific = mapping(answer.get("hookSpecificOutput"))
    if permission := mapping(specific.get("decision")):
        return Verdict(string(permission.get("behavior")), permission.get("message"), permission.get("updatedInput"))
    decision = string(specific.get("permissionDecision")) or string(answer.get("decision"))
    reason = specific.get("permissionDecisionReason") or answer.get("reason")
    return Verdict(decision, reason, specific.get("updatedInput"))
