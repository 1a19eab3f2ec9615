"""The attributes that carry content. Each asks the gate about the hook field with the same data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from .. import _names as names
from .. import tools
from ..events import (
    AddedContext,
    Answer,
    FilesChanged,
    HookEnded,
    ModelAnswered,
    Prompt,
    ToolEnded,
    ToolRequest,
    ToolResult,
    TurnConfigured,
)
from ..privacy import Gate
from ..privacy.paths import HOME
from .nodes import AgentNode, Attributes, HookNode, ToolNode, known

JSON = "application/json"
_REPLY = "last_assistant_message"
_NEW_OUTPUTS = ("updatedToolOutput", "updatedMCPToolOutput")
_FREE_TEXTS = ("additionalContext", "systemMessage", "stopReason", "reason", "message")


def of_agent(gate: Gate, agent: AgentNode, answer: object, failed: bool) -> Attributes:
    attributes: dict[str, Any] = {}
    if prompts := [text for text in agent.prompts if _allows_prompt(gate, text, agent.tool)]:
        attributes[names.INPUT_VALUE] = gate.text("\n".join(prompts))
        attributes[names.INPUT_MESSAGES] = gate.bounded([_message("user", _text(gate.clean(text))) for text in prompts])
    is_private = not isinstance(answer, str) and not gate.allows(_REPLY, tools.ANSWER_TOOL)
    if answer and not is_private and _allows_answer(gate, agent.tool) and (text := gate.text(answer)):
        attributes[names.OUTPUT_VALUE] = text
        message = {**_message("assistant", _text(text)), "finish_reason": "error" if failed else "stop"}
        attributes[names.OUTPUT_MESSAGES] = gate.bounded([message])
    return attributes


def of_configuration(gate: Gate, event: TurnConfigured) -> Attributes:
    attributes: dict[str, Any] = {
        names.DEAD_MATCHERS: gate.labels(list(event.dead_matchers)) or None,
        names.BROKEN_GUARDS: gate.labels([str(guard) for guard in event.broken_guards]) or None,
        names.REQUEST_MODEL: gate.label(event.model, "model"),
        names.FINGERPRINT: event.fingerprint,
        names.SKILL_NAME: gate.label(event.skill),
    }
    if gate.instructions and (given := event.instructions):
        system = [_text(text) for text in given.system] if gate.allows("prompt") else []
        definitions = [_definition(gate, tool) for tool in given.tools]
        attributes[names.SYSTEM_INSTRUCTIONS] = gate.json(system) if system else None
        attributes[names.TOOL_DEFINITIONS] = gate.json(definitions) if definitions else None
    return attributes


def place_of(gate: Gate, event: TurnConfigured) -> tuple[str | None, str | None]:
    """The folder's name, which Claude Code's own worktrees share, and the branch. Git calls a detached one HEAD."""
    folder = (event.folder or "").replace("\\", "/").partition("/.claude/worktrees/")[0].rstrip("/")
    project = HOME if gate.paths.is_home(folder) else gate.label(folder.rpartition("/")[2])
    return project, None if event.branch == "HEAD" else gate.label(event.branch)


def of_chat(gate: Gate, event: ModelAnswered, launcher: str | None) -> Attributes:
    """`launcher` is the tool that started the subagent which made this call."""
    if not gate.content:
        return {}
    inputs = [message for item in _allowed_inputs(gate, event) if (message := _input(gate, item, launcher))]
    # A subagent's frames leave out its text, which then comes from the transcript, after the calls that it led to.
    outputs = sorted(event.outputs, key=lambda item: isinstance(item, ToolRequest))
    parts = [part for item in outputs if (part := _output(gate, item, launcher))]
    output = {"role": "assistant", "parts": parts, "finish_reason": gate.label(event.finish_reason) or "unknown"}
    return {
        names.INPUT_MESSAGES: gate.bounded(inputs) if inputs else None,
        names.OUTPUT_MESSAGES: gate.bounded([output]) if parts else None,
    }


def arguments(gate: Gate, call: ToolNode) -> str | None:
    return gate.json(call.input) if call.input is not None and gate.allows("tool_input", call.tool) else None


def of_call(gate: Gate, call: ToolNode, event: ToolEnded) -> Attributes:
    gate.outputs.learn(call.input, event.result, event.failure and event.failure.message)
    result = _allows_result(gate, call.tool, event.outcome != "ok")
    return {
        names.TOOL_ARGUMENTS: arguments(gate, call),
        names.TOOL_INPUT_CHANGED: event.input_was_changed or None,
        names.TOOL_RESULT: gate.text(event.result) if result else None,
        names.TOOL_FAILED_GUARDS: gate.labels(list(dict.fromkeys(call.failed_guards))) if call.failed_guards else None,
        names.EXIT_CODE: event.failure.exit_code if event.failure else None,
        names.SKILL_NAME: gate.label(event.skill),
    }


def of_files(gate: Gate, call: ToolNode, event: FilesChanged) -> Attributes:
    paths = gate.file_names(list(event.paths)) if gate.allows("tool_input", call.tool) else ()
    return {
        names.FILES_PATHS: paths or None,
        names.FILES_COUNT: event.count or len(event.paths),
        names.FILES_ADDED: event.added,
        names.FILES_REMOVED: event.removed,
        names.FILES_SHARED: event.shared,
    }


def of_hook(gate: Gate, hook: HookNode, event: HookEnded) -> Attributes:
    output = None
    if isinstance(event.output, (dict, Mapping)):
        output = gate.hook_json(gate.hook_output(event.output, hook.tool), output=True) if event.output else "{}"
    return {
        names.OUTPUT_VALUE: output,
        names.OUTPUT_TYPE: JSON if output and output != "{}" else None,
        names.HOOK_REASON: reason(gate, event.reason, hook.tool) if event.reason else None,
        names.UNREVIEWED_FIELDS: gate.labels(hook.unreviewed) if hook.unreviewed else None,
    }


def without_raw_output(event: HookEnded, *, has_rival: bool) -> HookEnded:
    """The end of a hook that was shown an output which it or another hook masked, less all that may quote that.

    Where several hooks mask, each one's new output still has what the others took out.
    """
    dropped: tuple[str, ...] = _FREE_TEXTS
    if has_rival or not event.masks:
        dropped += _NEW_OUTPUTS
    failure = event.failure
    if failure and failure.type != "ignored_answer":  # That one's message is our own advice.
        failure = replace(failure, message=None)
    return replace(event, output=_without(event.output, dropped), reason=None, failure=failure)


def _without(answer: object, dropped: tuple[str, ...]) -> object:
    if not isinstance(answer, Mapping):
        return answer
    kept = {name: value for name, value in answer.items() if name not in dropped}
    if isinstance(specific := kept.get("hookSpecificOutput"), Mapping):
        kept["hookSpecificOutput"] = {name: value for name, value in specific.items() if name not in dropped}
    return kept


def reason(gate: Gate, text: object, tool: str | None) -> str | None:
    """Why a callback decided as it did. The agent passes that on as the call's error."""
    fields: Sequence[str] = ("reason", "permissionDecisionReason")
    allowed = text and gate.allows("error", tool) and all(gate.allows(name, tool, output=True) for name in fields)
    return gate.text(text) if allowed else None


def _definition(gate: Gate, tool: Mapping[str, Any]) -> dict[str, Any]:
    about = {"description": tool.get("description"), "parameters": tool.get("input_schema")}
    shown = known(about) if gate.allows("tool_input", str(tool.get("name"))) else {}
    return {"type": "function", "name": tool.get("name"), **shown}


def _allows_prompt(gate: Gate, text: str, launcher: str | None) -> bool:
    return gate.allows_prompt(text) and (launcher is None or gate.allows("tool_input", launcher))


def _allows_answer(gate: Gate, launcher: str | None) -> bool:
    return gate.allows(_REPLY) and (launcher is None or gate.allows("tool_response", launcher))


def _allows_result(gate: Gate, tool: str | None, failed: bool) -> bool:
    # A refusal quotes the call. A private tool is ruled out by the first test, so the last need not name it.
    return gate.allows("tool_response", tool) and (
        not failed or (gate.allows("error", tool) and gate.allows("tool_input"))
    )


def _text(text: str, kind: str = "text") -> dict[str, Any]:
    return {"type": kind, "content": text}


def _message(role: str, part: dict[str, Any]) -> dict[str, Any]:
    return {"role": role, "parts": [part]}


def _allowed_inputs(gate: Gate, event: ModelAnswered) -> list[Prompt | AddedContext | ToolResult]:
    """Context may quote a private result if it is about that call's tool, or about no single call."""
    private = {
        item.name
        for item in event.inputs
        if isinstance(item, ToolResult) and not gate.allows("additionalContext", _tool_of(gate, item), output=True)
    }

    def may_quote_private(item: object) -> bool:
        return isinstance(item, AddedContext) and bool(private) and (not item.tool or item.tool in private)

    return [item for item in event.inputs if not may_quote_private(item)]


def _tool_of(gate: Gate, item: ToolResult) -> str | None:
    return gate.calls.judge(item.name, call_id=item.id, input_=item.input, result=item.result)


def _input(gate: Gate, item: Prompt | AddedContext | ToolResult, launcher: str | None) -> dict[str, Any] | None:
    if isinstance(item, Prompt):
        if not _allows_prompt(gate, item.text, launcher):
            return None
        files = [{"type": "uri", "modality": "document", "uri": gate.clean(name)} for name in item.files]
        return {"role": "user", "parts": [_text(gate.clean(item.text)), *files]}
    if isinstance(item, AddedContext):
        if not gate.allows(item.field, item.tool or launcher, output=True):
            return None
        return _message("system", _text(gate.clean(item.text)))
    gate.outputs.learn_expected(item.id, item.result)
    part = {"type": "tool_call_response", "id": gate.label(item.id, "tool_use_id")}
    allowed = _allows_result(gate, _tool_of(gate, item), item.failed)
    return _message("tool", {**part, "response": gate.clean(item.result)} if allowed else part)


def _output(gate: Gate, item: Answer | ToolRequest, launcher: str | None) -> dict[str, Any] | None:
    if isinstance(item, Answer):
        return (
            _text(gate.clean(item.text), "reasoning" if item.reasoning else "text")
            if _allows_answer(gate, launcher)
            else None
        )
    gate.outputs.expect(item.id, item.input)
    part = {"type": "tool_call", "id": gate.label(item.id, "tool_use_id"), "name": gate.label(item.name, "tool_name")}
    tool = gate.calls.judge(item.name, call_id=item.id, input_=item.input)
    return {**part, "arguments": gate.clean(item.input)} if gate.allows("tool_input", tool) else part
