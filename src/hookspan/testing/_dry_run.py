"""`run_tools=False`: one more PreToolUse hook refuses every call, and afterwards we work out what else would have.

That refusal is the only way to be sure that no tool runs, whatever the permission mode and the other hooks say. But it
comes before the CLI's permission check. So for a call that nothing else refused, that check is made here: deny rules,
then PermissionRequest callbacks and `can_use_tool` if the CLI would have asked.

The CLI also turns down an Edit before any hook sees it if the file was not read first, and no Read runs here. Such a
call is put to the PreToolUse callbacks here too.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from claude_agent_sdk import ClaudeAgentOptions, HookCallback, ToolPermissionContext

from .. import _names as names
from .. import tools
from .._json import mapping, mappings
from ..agents.claude.answers import verdict_of
from ..agents.claude.matchers import Tools, is_covered_by, steps_of
from ..sdk.app_code import name_of
from ..sdk.options import settings_for
from ._result import Call, Hook, Run

_REASON = "Not run: this is a test with run_tools=False."
_NEVER_ASKED = frozenset(tools.WRITE_NO_FILES) - {"WebFetch", "WebSearch", "AskUserQuestion", "ExitPlanMode"}
_SUBSTITUTION = re.compile(r"\$\(|[)`]")
_WRAPPERS = re.compile(r"\A(?:(?:\w+=\S*|timeout \S+|nice(?: -n \S+)?|time|nohup) +)+")


def _unwrapped(input_: dict[str, Any]) -> dict[str, Any]:
    """A shell call's input as a deny rule also sees it.

    Such a rule finds a command inside `$(...)`, and behind variables or a wrapper such as `timeout`.
    """
    unquoted = re.sub(r"'[^']*'", "''", str(input_.get("command", "")))
    steps = steps_of(_SUBSTITUTION.sub(";", unquoted))
    return {"command": "; ".join(_WRAPPERS.sub("", step) for step in steps)}


def _changes_nothing(tool: str) -> bool:
    """Whether the tool may run even so. A subagent may, since its own calls come to the hook in their turn."""
    return tools.is_subagent(tool) or tool in ("ToolSearch", tools.ANSWER_TOOL)


async def run_tools_is_off(payload: Any, call_id: str | None, context: object) -> Any:
    """The PreToolUse hook that keeps tools from running."""
    if _changes_nothing(payload["tool_name"]):
        return {}
    refusal = {"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": _REASON}
    return {"hookSpecificOutput": refusal}


class DryRun:
    """Works out what would have become of each call of a run in which no tool ran.

    `requests` are those that the model got. They have each call's ungated input, unless a hook has `rewritten` it.
    """

    def __init__(
        self, options: ClaudeAgentOptions, run: Run, requests: Iterable[dict[str, Any]], rewritten: Mapping[str, object]
    ) -> None:
        self._options = options
        self._run = run
        self._inputs: dict[object, object] = {}  # By the call's id.
        for request in requests:
            for message in request["messages"]:
                for part in mappings(message["content"]):
                    self._inputs[part.get("id")] = part.get("input")
        self._inputs.update(rewritten.items())
        settings = settings_for(options, Path(options.env["CLAUDE_CONFIG_DIR"]))
        self._permissions = [mapping(document.get("permissions")) for _, document in settings]

    async def conclude(self) -> None:
        """Gives the run's calls the outcomes that they would have had, and takes our hook out of it."""
        ours = run_tools_is_off.__name__
        run = self._run
        reached_hooks = {hook.call_id for hook in run.hooks if hook.name == ours}
        run.hooks = [hook for hook in run.hooks if hook.name != ours]
        turned_down = self._calls_with_tool_errors()
        for call in run.calls:
            if call.id in reached_hooks:
                await self._decide(call)
            elif call.id in turned_down and tools.is_file_writer(call.name):
                await self._ask_hooks("PreToolUse", call)
                await self._decide(call)

    def _calls_with_tool_errors(self) -> set[object]:
        call_ids: set[object] = set()
        for span in self._run.spans:
            attributes = span.attributes or {}
            if attributes.get(names.ERROR_TYPE) == "tool_error":
                call_ids.add(attributes.get(names.TOOL_CALL_ID))
        return call_ids

    async def _decide(self, call: Call) -> None:
        """Rewrites a call that the PreToolUse hooks have seen, as if our own refusal had not been there."""
        was_let_through = _changes_nothing(call.name)
        denials = [hook.name for hook in self._hooks_of(call) if hook.decision in ("deny", "block")]
        call.denied_by = ", ".join(denials) or None
        if not call.denied_by and not was_let_through:
            call.denied_by = await self._denier(call)

        was_denied_by_cli = was_let_through and call.outcome == "denied"
        if call.denied_by or was_denied_by_cli:
            call.outcome = "denied"
        else:
            call.outcome = "allowed"

        hooks = self._hooks_of(call)  # The permission check may have added some.
        call.failed_guards = [hook.name for hook in hooks if hook.failed]
        call.result = None
        call.error = None
        for hook in hooks:
            if hook.name == call.denied_by:
                call.error = hook.reason
                break

    async def _denier(self, call: Call) -> str | None:
        """Makes the CLI's permission check, and returns who refuses the call, or None if nobody does."""
        input_ = self._input_of(call)
        rules = [*self._options.disallowed_tools, *self._rules("deny")]
        if any(is_covered_by(rules, call.name, each) for each in (input_, _unwrapped(input_))):
            return "rule"
        if not self._would_ask(call):
            return None
        if self._options.permission_mode == "dontAsk":
            return "dont_ask"
        for hook in await self._ask_hooks("PermissionRequest", call):
            if hook.decision == "deny":
                return hook.name
            if hook.decision:
                return None
        return await self._ask_can_use_tool(call, input_)

    async def _ask_can_use_tool(self, call: Call, input_: dict[str, Any]) -> str | None:
        """Returns the name of the `can_use_tool` callback, if there is one and it refuses the call."""
        callback = self._options.can_use_tool
        if callback is None:
            return None
        try:
            answer = await callback(call.name, input_, ToolPermissionContext(tool_use_id=call.id))
        except Exception:  # The CLI then refuses the call.
            answer = None
        decision = getattr(answer, "behavior", None)
        hook = Hook(
            event="can_use_tool",
            name="can_use_tool",
            decision=decision,
            failed=decision is None,
            call_id=call.id,
            reason=getattr(answer, "message", None),
        )
        self._run.hooks.append(hook)
        if decision == "allow":
            return None
        return name_of(callback)

    def _would_ask(self, call: Call) -> bool:
        """Whether the CLI would ask for permission to run the call."""
        decisions = {hook.decision for hook in self._hooks_of(call)}
        input_ = self._input_of(call)
        mode = self._options.permission_mode
        if "ask" in decisions or is_covered_by(self._rules("ask"), call.name, input_):
            return True
        return not (
            decisions & {"allow", "approve"}
            or mode == "bypassPermissions"
            or (mode == "acceptEdits" and tools.is_file_writer(call.name))
            or call.name in _NEVER_ASKED
            or tools.is_reading_command(call.name, input_)
            or self._is_allowed_by_rules(call.name, input_)
        )

    def _is_allowed_by_rules(self, tool: str, input_: dict[str, Any]) -> bool:
        rules = [*self._options.allowed_tools, *self._rules("allow")]
        if not (tools.is_shell(tool) and "command" in input_):
            return is_covered_by(rules, tool, input_)
        # Each step of a compound command needs a rule.
        for step in steps_of(str(input_["command"])):
            step_input = input_
            if step:
                step_input = {"command": step}
            if not is_covered_by(rules, tool, step_input):
                return False
        return True

    async def _ask_hooks(self, event: Any, call: Call) -> list[Hook]:
        """Calls the callbacks that the CLI would have called for `event`, and adds their runs to the result."""
        payload: Any = {
            "session_id": (self._run.spans[0].attributes or {}).get(names.CONVERSATION_ID),
            "transcript_path": "",
            "cwd": str(self._options.cwd),
            "permission_mode": self._options.permission_mode,
            "hook_event_name": event,
            "tool_name": call.name,
            "tool_input": self._input_of(call),
            "tool_use_id": call.id,
        }
        asked = []
        for matcher in (self._options.hooks or {}).get(event, ()):
            if Tools().fires(matcher.matcher, call.name):
                for callback in matcher.hooks:
                    asked.append(await _run_hook(callback, event, payload, call.id))
        self._run.hooks += asked
        return asked

    def _hooks_of(self, call: Call) -> list[Hook]:
        return [hook for hook in self._run.hooks if hook.call_id == call.id and hook.event != "can_use_tool"]

    def _input_of(self, call: Call) -> dict[str, Any]:
        return dict(mapping(self._inputs.get(call.id) or call.input))

    def _rules(self, kind: str) -> list[str]:
        """The `allow`, `ask` or `deny` rules of all the settings files."""
        rules: list[str] = []
        for permissions in self._permissions:
            rules += map(str, permissions.get(kind) or ())
        return rules


async def _run_hook(callback: HookCallback, event: str, payload: Any, call_id: str) -> Hook:
    try:
        answer = await callback(payload, call_id, {"signal": None})
        verdict = verdict_of(event, answer, payload)
        decision = verdict.decision
        failed = bool(verdict.mistake)
    except Exception:
        decision = None
        failed = True
    return Hook(
        event=event,
        name=name_of(callback),
        decision=decision,
        failed=failed,
        call_id=call_id,
        failed_open=failed and decision not in ("deny", "block"),
    )
