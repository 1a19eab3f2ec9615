"""Builds the attributes that carry content: prompts, answers, tools' inputs and results, and hooks' answers.

The policy is written in terms of hook fields. So each attribute asks the gate about the hook field that has the same
data: a call's arguments are `tool_input`, and an answer is `last_assistant_message`. Messages have the form that
OpenTelemetry's GenAI conventions give them.

A `launcher` is the tool whose call started a subagent, and None for a turn. The subagent's prompt is that call's
input and its answer is that call's result, so they are withheld whenever those are.
"""

from __future__ import annotations

from collections.abc import Mapping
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
# The fields of a hook's answer that replace a call's output, and those in which the hook may quote that output.
_NEW_OUTPUTS = ("updatedToolOutput", "updatedMCPToolOutput")
_FREE_TEXTS = ("additionalContext", "systemMessage", "stopReason", "reason", "message")


def of_agent(gate: Gate, agent: AgentNode, answer: object, failed: bool) -> Attributes:
    """The prompts and the answer of a turn or a subagent."""
    attributes: dict[str, Any] = {}
    prompts = [text for text in agent.prompts if _allows_prompt(gate, text, agent.tool)]
    if prompts:
        attributes[names.INPUT_VALUE] = gate.text("\n".join(prompts))
        messages = [_message("user", _text(gate.clean(text))) for text in prompts]
        attributes[names.INPUT_MESSAGES] = gate.bounded(messages)

    text = _answer_text(gate, answer, agent.tool)
    if text:
        message = _message("assistant", _text(text))
        if failed:
            message["finish_reason"] = "error"
        else:
            message["finish_reason"] = "stop"
        attributes[names.OUTPUT_VALUE] = text
        attributes[names.OUTPUT_MESSAGES] = gate.bounded([message])
    return attributes


def _answer_text(gate: Gate, answer: object, launcher: str | None) -> str | None:
    if not answer or not _allows_answer(gate, launcher):
        return None
    is_structured = not isinstance(answer, str)  # The model gives such an answer through a tool, which may be private.
    if is_structured and not gate.allows(_REPLY, tools.ANSWER_TOOL):
        return None
    return gate.text(answer)


def of_configuration(gate: Gate, event: TurnConfigured) -> Attributes:
    """What a turn runs with. The system prompt and the tools' definitions are among it only if the policy asks."""
    attributes: dict[str, Any] = {
        names.DEAD_MATCHERS: gate.labels(list(event.dead_matchers)) or None,
        names.BROKEN_GUARDS: gate.labels([str(guard) for guard in event.broken_guards]) or None,
        names.REQUEST_MODEL: gate.label(event.model, "model"),
        names.FINGERPRINT: event.fingerprint,
        names.SKILL_NAME: gate.label(event.skill),
    }
    given = event.instructions
    if not gate.instructions or given is None:
        return attributes
    if given.system and gate.allows("prompt"):
        attributes[names.SYSTEM_INSTRUCTIONS] = gate.json([_text(text) for text in given.system])
    if given.tools:
        attributes[names.TOOL_DEFINITIONS] = gate.json([_definition(gate, tool) for tool in given.tools])
    return attributes


def place_of(gate: Gate, event: TurnConfigured) -> tuple[str | None, str | None]:
    """The project and the branch of a turn. The project is the name of its folder."""
    folder = (event.folder or "").replace("\\", "/")
    folder = folder.partition("/.claude/worktrees/")[0]  # Claude Code's own worktrees belong to the project above.
    folder = folder.rstrip("/")
    project: str | None
    if gate.paths.is_home(folder):
        project = HOME  # That folder's name is the user's.
    else:
        project = gate.label(folder.rpartition("/")[2])

    if event.branch == "HEAD":  # Git's word for a checkout that is on no branch.
        return project, None
    return project, gate.label(event.branch)


def of_chat(gate: Gate, event: ModelAnswered, launcher: str | None) -> Attributes:
    """The messages that were new in a model call's request, and its response."""
    if not gate.content:
        return {}
    inputs = []
    for item in _allowed_inputs(gate, event):
        message = _input(gate, item, launcher)
        if message:
            inputs.append(message)

    parts = []
    for output in event.outputs:
        part = _output(gate, output, launcher)
        if part:
            parts.append(part)

    attributes = {}
    if inputs:
        attributes[names.INPUT_MESSAGES] = gate.bounded(inputs)
    if parts:
        finish_reason = gate.label(event.finish_reason) or "unknown"
        response = {"role": "assistant", "parts": parts, "finish_reason": finish_reason}
        attributes[names.OUTPUT_MESSAGES] = gate.bounded([response])
    return attributes


def arguments(gate: Gate, call: ToolNode) -> str | None:
    """A call's input as JSON, if it is known and allowed."""
    if call.input is None or not gate.allows("tool_input", call.tool):
        return None
    return gate.json(call.input)


def of_call(gate: Gate, call: ToolNode, event: ToolEnded) -> Attributes:
    """The input and the result of a call that has ended."""
    error_message = None
    exit_code = None
    if event.failure:
        error_message = event.failure.message
        exit_code = event.failure.exit_code
    gate.outputs.learn(call.input, event.result, error_message)  # First, since the output may itself be a secret.

    attributes: dict[str, Any] = {
        names.TOOL_ARGUMENTS: arguments(gate, call),
        names.TOOL_INPUT_CHANGED: event.input_was_changed or None,
    }
    if _allows_result(gate, call.tool, failed=event.outcome != "ok"):
        attributes[names.TOOL_RESULT] = gate.text(event.result)
    if call.failed_guards:
        each_once = list(dict.fromkeys(call.failed_guards))
        attributes[names.TOOL_FAILED_GUARDS] = gate.labels(each_once)
    attributes[names.EXIT_CODE] = exit_code
    attributes[names.SKILL_NAME] = gate.label(event.skill)
    return attributes


def of_files(gate: Gate, call: ToolNode, event: FilesChanged) -> Attributes:
    """What a call changed on disk. The files' names count as its input, and the numbers are no content."""
    paths = None
    if gate.allows("tool_input", call.tool):
        paths = gate.file_names(list(event.paths))
    return {
        names.FILES_PATHS: paths or None,
        names.FILES_COUNT: event.count or len(event.paths),
        names.FILES_ADDED: event.added,
        names.FILES_REMOVED: event.removed,
        names.FILES_SHARED: event.shared,
    }


def of_hook(gate: Gate, hook: HookNode, event: HookEnded) -> Attributes:
    """A hook's answer, the reason that it gave, and the fields that were dropped because no allowlist knows them."""
    attributes: dict[str, Any] = {}
    if isinstance(event.output, (dict, Mapping)):
        output: str | None = "{}"
        if event.output:
            output = gate.hook_json(gate.hook_output(event.output, hook.tool), output=True)
        attributes[names.OUTPUT_VALUE] = output
        if output and output != "{}":
            attributes[names.OUTPUT_TYPE] = JSON
    if event.reason:
        attributes[names.HOOK_REASON] = reason(gate, event.reason, hook.tool)
    if hook.unreviewed:
        attributes[names.UNREVIEWED_FIELDS] = gate.labels(hook.unreviewed)
    return attributes


def without_raw_output(event: HookEnded, *, has_rival: bool) -> HookEnded:
    """Takes out of a hook's end all that may quote the call's output, because this or another hook masked that.

    `has_rival` says that several hooks mask. Each one's new output then still has what the others took out.
    """
    dropped: tuple[str, ...] = _FREE_TEXTS
    if has_rival or not event.masks:
        dropped += _NEW_OUTPUTS
    failure = event.failure
    if failure and failure.type != "ignored_answer":  # That one's message is our own advice.
        failure = replace(failure, message=None)
    return replace(event, output=_without(event.output, dropped), reason=None, failure=failure)


def _without(answer: object, dropped: tuple[str, ...]) -> object:
    """A hook's answer without the `dropped` fields, at either of the levels where they can stand."""
    if not isinstance(answer, Mapping):
        return answer
    kept = {name: value for name, value in answer.items() if name not in dropped}
    specific = kept.get("hookSpecificOutput")
    if isinstance(specific, Mapping):
        kept["hookSpecificOutput"] = {name: value for name, value in specific.items() if name not in dropped}
    return kept


def reason(gate: Gate, text: object, tool: str | None) -> str | None:
    """Why a callback decided as it did.

    Either of two fields can carry the reason, and the agent passes it on as the call's error. So all three must be
    allowed.
    """
    if not text or not gate.allows("error", tool):
        return None
    for field in "reason", "permissionDecisionReason":
        if not gate.allows(field, tool, output=True):
            return None
    return gate.text(text)


def _definition(gate: Gate, tool: Mapping[str, Any]) -> dict[str, Any]:
    """A tool's definition. Where its input is withheld, only its name is shown."""
    definition = {"type": "function", "name": tool.get("name")}
    if gate.allows("tool_input", str(tool.get("name"))):
        definition |= known({"description": tool.get("description"), "parameters": tool.get("input_schema")})
    return definition


def _allows_prompt(gate: Gate, text: str, launcher: str | None) -> bool:
    return gate.allows_prompt(text) and (launcher is None or gate.allows("tool_input", launcher))


def _allows_answer(gate: Gate, launcher: str | None) -> bool:
    return gate.allows(_REPLY) and (launcher is None or gate.allows("tool_response", launcher))


def _allows_result(gate: Gate, tool: str | None, failed: bool) -> bool:
    if not gate.allows("tool_response", tool):
        return False
    if not failed:
        return True
    # A failed call's result is its error, and a refusal quotes the call. A private tool was ruled out above.
    return gate.allows("error", tool) and gate.allows("tool_input")


def _text(text: str, kind: str = "text") -> dict[str, Any]:
    return {"type": kind, "content": text}


def _message(role: str, part: dict[str, Any]) -> dict[str, Any]:
    return {"role": role, "parts": [part]}


def _allowed_inputs(gate: Gate, event: ModelAnswered) -> list[Prompt | AddedContext | ToolResult]:
    """A request's new messages, less any context from a hook that may quote a private result among them.

    Context may do so if it is about that result's tool, or about no single call.
    """
    private_tools = set()
    for item in event.inputs:
        if isinstance(item, ToolResult) and not gate.allows("additionalContext", _tool_of(gate, item), output=True):
            private_tools.add(item.name)
    if not private_tools:
        return list(event.inputs)

    def may_quote_private(item: object) -> bool:
        return isinstance(item, AddedContext) and (not item.tool or item.tool in private_tools)

    return [item for item in event.inputs if not may_quote_private(item)]


def _tool_of(gate: Gate, item: ToolResult) -> str | None:
    return gate.calls.judge(item.name, call_id=item.id, input_=item.input, result=item.result)


def _input(gate: Gate, item: Prompt | AddedContext | ToolResult, launcher: str | None) -> dict[str, Any] | None:
    """One message of a request, or None if it is withheld. A withheld result still shows the id of its call."""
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
    part: dict[str, Any] = {"type": "tool_call_response", "id": gate.label(item.id, "tool_use_id")}
    if _allows_result(gate, _tool_of(gate, item), failed=item.failed):
        part["response"] = gate.clean(item.result)
    return _message("tool", part)


def _output(gate: Gate, item: Answer | ToolRequest, launcher: str | None) -> dict[str, Any] | None:
    """One part of a response, or None if it is withheld. A call whose input is withheld still shows its name."""
    if isinstance(item, Answer):
        if not _allows_answer(gate, launcher):
            return None
        if item.reasoning:
            return _text(gate.clean(item.text), kind="reasoning")
        return _text(gate.clean(item.text))

    gate.outputs.expect(item.id, item.input)
    part: dict[str, Any] = {
        "type": "tool_call",
        "id": gate.label(item.id, "tool_use_id"),
        "name": gate.label(item.name, "tool_name"),
    }
    tool = gate.calls.judge(item.name, call_id=item.id, input_=item.input)
    if gate.allows("tool_input", tool):
        part["arguments"] = gate.clean(item.input)
    return part
