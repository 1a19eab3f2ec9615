"""Which hooks of a call did not get what they asked for, by what the tool and the model were seen to get."""

import json
import re

from oracle.plan import CRASH, MASK, MISSING

REFUSED_BY_A_HOOK = re.compile(r"PreToolUse\b|Tool permission request failed|The approver says no")


def disappointed(plan, planned, word, result, heard):
    """The names of those hooks, as a client knows them. None if nothing shows that the call came as far as its hooks.

    `word` is the one that the tool ran with, `result` what the model got, and `heard` all of that request.
    """
    has_run = word is not None or not result.is_error
    if not (has_run or REFUSED_BY_A_HOOK.match(result.text)):
        return None
    names = set()
    for (hook, event, call_id), answer in plan.answers.items():
        if call_id != planned.id or not _was_asked(plan.scenario, event, result):
            continue
        if _is_lost(answer, has_run, word, result, heard):
            names.add(_name_of(plan.scenario, hook))
    if plan.scenario.option == "broken prompt hook" and planned.name == "Bash":
        names.add("prompt")
    return names


def _was_asked(scenario, event, result):
    if scenario.guards == "none":
        return False
    if event == "can_use_tool":  # The guard answers `ask` for each call that the approver has an answer for.
        return scenario.approves and "Stream closed" not in result.text  # Then the app was gone.
    if event == "PreToolUse":
        return True
    return scenario.guards != "callback before" and result.is_error == (event == "PostToolUseFailure")


def _is_lost(answer, has_run, word, result, heard):
    """An answer's aim is read from its values, whatever keys they are under."""
    said = json.dumps(answer)
    if answer in (CRASH, MISSING):
        return True
    if '"deny"' in said or "says no" in said:
        return has_run
    if MASK in said:
        return MASK not in result.text
    if "rewritten" in said or '"cmd"' in said:
        return word == "asked" or "failed schema validation" in result.text
    if context := re.search(r"<<(context [\w ]+)", said):
        return not any(each.name.startswith(context[1]) for each in heard)
    return False


def _name_of(scenario, hook):
    if hook == "approver":
        return "_approver"
    return {"command": "hook.sh", "http": "http"}.get(scenario.guards, hook)
