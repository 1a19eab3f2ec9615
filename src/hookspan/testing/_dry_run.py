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

from claude_agent_sdk import ClaudeAgentOptions, ToolPermissionContext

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
    """A deny rule also finds a command inside `$(...)`, and behind variables or a wrapper such as `timeout`."""
    unquoted = re.sub(r"'[^']*'", "''", str(input_.get("command", "")))
    steps = steps_of(_SUBSTITUTION.sub(";", unquoted))
    return {"command": "; ".join(_WRAPPERS.sub("", step) for step in steps)}


def _changes_nothing(tool: str) -> bool:
    """A subagent's own calls come to the hook in their turn."""
    return tools.is_subagent(tool) or tool in ("ToolSearch", tools.ANSWER_TOOL)


async def run_tools_is_off(payload: Any, call_id: str | None, context: object) -> Any:
    refusal = {"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": _REASON}
    return {} if _changes_nothing(payload["tool_name"]) else {"hookSpecificOutput": refusal}


class DryRun:
    """`requests` are those that the model got. They have each call's ungated input, unless it was `rewritten`."""

    def __init__(
        self, options: ClaudeAgentOptions, run: Run, requests: Iterable[dict[str, Any]], rewritten: Mapping[str, object]
    ) -> None:
        self._options = options
        self._run = run
        self._inputs = {
            part.get("id"): part.get("input")
            for request in requests
            for message in request["messages"]
            for part in mappings(message["content"])
        }
        self._inputs.update(rewritten)
        settings = settings_for(options, Path(options.env["CLAUDE_CONFIG_DIR"]))
        self._permissions = [mapping(document.get("permissions")) for _, document in settings]

    async def conclude(self) -> None:
        """Gives the run's calls the outcomes that they would have had, and takes our hook out of it."""
        ours = run_tools_is_off.__name__
        run = self._run
        seen = {hook.call_id for hook in run.hooks if hook.name == ours}
        run.hooks = [hook for hook in run.hooks if hook.name != ours]
        attributes = [span.attributes or {} for span in run.spans]
        unread = {
            each.get(names.TOOL_CALL_ID) for each in attributes if each.get(names.ERROR_TYPE) == "tool_error"
        } - seen
        for call in run.calls:
            if call.id in unread and tools.is_file_writer(call.name):
                await self._ask_hooks("PreToolUse", call)
            elif call.id not in seen:
                continue
            denials = [hook.name for hook in self._hooks_of(call) if hook.decision in ("deny", "block")]
            call.denied_by = ", ".join(denials) or (None if _changes_nothing(call.name) else await self._denier(call))
            call.failed_guards = [hook.name for hook in self._hooks_of(call) if hook.failed]
            if call.denied_by or call.outcome != "denied" or not _changes_nothing(call.name):
                call.outcome = "denied" if call.denied_by else "allowed"
            call.error = next((hook.reason for hook in self._hooks_of(call) if hook.name == call.denied_by), None)
            call.result = None

    async def _denier(self, call: Call) -> str | None:
        input_ = self._input_of(call)
        rules = [*self._options.disallowed_tools, *self._rules("deny")]
        if any(is_covered_by(rules, call.name, each) for each in (input_, _unwrapped(input_))):
            return "rule"
        if not self._would_ask(call):
            return None
        if self._options.permission_mode == "dontAsk":
            return "dont_ask"
        for hook in await self._ask_hooks("PermissionRequest", call):
            if hook.decision:
                return hook.name if hook.decision == "deny" else None
        callback = self._options.can_use_tool
        if callback is None:
            return None
        try:
            answer = await callback(call.name, input_, ToolPermissionContext(tool_use_id=call.id))
        except Exception:  # The CLI then refuses the call.
            answer = None
        decision = getattr(answer, "behavior", None)
        reason = getattr(answer, "message", None)
        self._run.hooks.append(Hook("can_use_tool", "can_use_tool", decision, decision is None, call.id, reason))
        return None if decision == "allow" else name_of(callback)

    def _would_ask(self, call: Call) -> bool:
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
        steps = steps_of(str(input_["command"])) if tools.is_shell(tool) and "command" in input_ else [None]
        return all(is_covered_by(rules, tool, {"command": step} if step else input_) for step in steps)

    async def _ask_hooks(self, event: Any, call: Call) -> list[Hook]:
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
            for callback in matcher.hooks if Tools().fires(matcher.matcher, call.name) else ():
                try:
                    verdict = verdict_of(event, await callback(payload, call.id, {"signal": None}), payload)
                    decision, failed = verdict.decision, bool(verdict.mistake)
                except Exception:
                    decision, failed = None, True
                failed_open = failed and decision not in ("deny", "block")
                asked.append(Hook(event, name_of(callback), decision, failed, call.id, failed_open=failed_open))
        self._run.hooks += asked
        return asked

    def _hooks_of(self, call: Call) -> list[Hook]:
        return [hook for hook in self._run.hooks if hook.call_id == call.id and hook.event != "can_use_tool"]

    def _input_of(self, call: Call) -> dict[str, Any]:
        return dict(mapping(self._inputs.get(call.id) or call.input))

    def _rules(self, kind: str) -> list[str]:
        return [str(rule) for permissions in self._permissions for rule in permissions.get(kind) or ()]
