"""What our opencode plugin (`plugin.js`) passes on, and where it is installed.

The two versions have other names for most things. Version 1 tells of a response through its "parts", and version 2
through "steps".
"""

from __future__ import annotations

import json
import os

from ... import tools
from ..._json import Json, count, mapping, mappings, nanoseconds, string
from ..hook_event import HookEvent, digest_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

    from ..hooks_file import Command, HooksFile

FIELDS = {
    **dict.fromkeys(["sessionID", "root", "parent", "parentID"], "session_id, and a subagent's ids"),
    **dict.fromkeys(["callID", "id", "call"], "tool_use_id"),
    **dict.fromkeys(["args", "input"], "tool_input"),
    **dict.fromkeys(["parts", "item"], "prompt"),
    **dict.fromkeys(["assistantMessageID", "inboxID"], "message_id or prompt_id"),
    **dict.fromkeys(["at", "started"], "times"),
    **dict.fromkeys(["tokens", "cost", "finish"], "a model call's figures"),
    **dict.fromkeys(["part", "info"], "read for the same facts as version 2 sends at the top"),
    "tool": "tool_name",
    "agent": "agent_type",
    "result": "tool_response, and the exit code",
    "text": "last_assistant_message",
    "status": "tells a failed call",
    "metadata": "read for the id of a subagent",
    "reply": "a permission's decision",
    **dict.fromkeys(
        ["location", "subpath", "files", "patterns", "always", "resources", "save"], "dropped: local paths"
    ),
    **dict.fromkeys(
        ["messageID", "projectID", "requestID", "slug", "version", "snapshot", "time", "ordinal", "executed"],
        "dropped: opencode's own bookkeeping",
    ),
    **dict.fromkeys(["rawFinish", "permission"], "dropped: another field says the same"),
}
# Our name for each event of which only the kind matters.
_PLAIN = {
    "start": "SessionStart",
    "end": "SessionEnd",
    "session.idle": "Stop",
    "session.execution.started": "Woken",
    "session.execution.succeeded": "Stop",
    "session.execution.interrupted": "Interrupt",
    **dict.fromkeys(["question.asked", "form.created"], "Elicitation"),
    **dict.fromkeys(["question.replied", "question.rejected", "form.replied", "form.cancelled"], "ElicitationResult"),
}

# opencode's ids for those providers that the GenAI conventions name otherwise.
_PROVIDERS = {
    "amazon-bedrock": "aws.bedrock",
    "azure": "azure.ai.openai",
    "azure-cognitive-services": "azure.ai.inference",
    "google": "gcp.gemini",
    "google-vertex": "gcp.vertex_ai",
    "google-vertex-anthropic": "gcp.vertex_ai",
    "mistral": "mistral_ai",
    "moonshotai": "moonshot_ai",
    "xai": "x_ai",
}


def translate(payload: Json, event: str, env: Mapping[str, str]) -> HookEvent | None:
    """The payload as a `HookEvent`. A subagent's is put in the session at the root of its tree."""
    said = _translate(str(payload.get("hook_event_name")), payload)
    own = payload.get("sessionID")
    root = payload.get("root") or own
    if said is None or (own == root and said.kind == "SubagentStart"):
        return None
    said.update(session=root, cwd=payload.get("cwd"), at=nanoseconds(payload.get("at")))
    if own != root:  # A subagent has a session of its own.
        parent = payload.get("parent")
        said.update(agent_id=own)
        if parent != root:
            said.update(parent_agent_id=parent)
        if said.kind == "Stop":
            said.kind = "SubagentStop"
    return said


def _translate(kind: str, payload: Json) -> HookEvent | None:
    """What the event says, apart from whose session it is and when."""
    info = mapping(payload.get("info")) or payload  # Version 2 sends at the top what version 1 has in `info`.
    if kind in _PLAIN:
        return HookEvent(kind=_PLAIN[kind])
    if kind == "session.created":
        return HookEvent(kind="SubagentStart", agent_type=info.get("agent"))
    if _is_prompt(kind, payload):
        return _prompt(payload)
    if kind in ("session.error", "session.execution.failed"):
        return _failed_turn(mapping(payload.get("error")))
    if kind == "permission.asked":
        return HookEvent(kind="PermissionRequest", call_id=payload.get("call"))
    if kind == "permission.replied":
        return _permission_result(payload)
    if kind in ("before", "after", "session.tool.failed", "session.tool.progress"):
        return _tool(kind, payload)
    if kind == "message.part.updated":
        return _part(mapping(payload.get("part")))
    if kind == "session.tool.called":
        return _model(info, call_id=info.get("id"))
    if kind.startswith(("session.step.", "session.text.", "session.tool.", "message.updated")):
        return _model(info, call_id=None)
    return None


def _is_prompt(kind: str, payload: Json) -> bool:
    if kind == "session.inbox.enqueued":
        return mapping(payload.get("item")).get("type") == "user"
    return kind == "chat.message"


def _prompt(payload: Json) -> HookEvent:
    item = mapping(payload.get("item"))
    prompt = _text(payload.get("parts")) or string(mapping(item.get("payload")).get("text"))
    prompt_id = payload.get("inboxID") or mapping(payload.get("message")).get("id")
    return HookEvent(kind="UserPromptSubmit", prompt=prompt, digest=digest_of(prompt), prompt_id=prompt_id, joins=True)


def _failed_turn(error: Json) -> HookEvent:
    if error.get("name") == "MessageAbortedError":
        return HookEvent(kind="Interrupt", error=_message(error))
    return HookEvent(kind="StopFailure", error=_message(error))


def _permission_result(payload: Json) -> HookEvent:
    decision = "allow"
    if payload.get("reply") == "reject":
        decision = "deny"
    return HookEvent(kind="PermissionResult", call_id=payload.get("call"), decision=decision)


def _tool(kind: str, payload: Json) -> HookEvent | None:
    """A call's start, its end, or the news of the subagent that it launched."""
    said = HookEvent(
        kind="PreToolUse",
        call_id=string(payload.get("callID") or payload.get("id")),
        tool_name=string(payload.get("tool")),
        tool_input=payload.get("args", payload.get("input")),
    )
    if kind == "before":
        return said
    if kind == "session.tool.progress":
        said.update(kind="Launched", launched=mapping(payload.get("metadata")).get("sessionID"))
        if not said.launched:
            return None
    elif kind == "after" and payload.get("status") != "error":
        _add_result(said, mapping(payload.get("result")))
    else:
        message = _message(payload.get("error")) or ""
        said.update(kind="PostToolUseFailure", error=message, outcome="error")
        if message.startswith(("Tool execution aborted", "Tool execution interrupted")):
            said.outcome = "interrupted"
    return said


def _add_result(said: HookEvent, result: Json) -> None:
    """Adds the call's output, and how it ended."""
    text = string(result.get("output")) or _text(result.get("content"))
    if result.get("isError"):
        said.update(kind="PostToolUseFailure", error=text, outcome="error")
        return
    metadata = mapping(result.get("metadata"))
    said.update(kind="PostToolUse", tool_response=text, outcome="ok", exit_code=count(metadata.get("exit")))
    said.update(launched=metadata.get("sessionId") or metadata.get("sessionID"))
    if said.exit_code is None and tools.is_shell(said.tool_name):  # It timed out, or goes on in the background.
        said.outcome = "unknown"


def _part(part: Json) -> HookEvent | None:
    """Reads a part of version 1: a failed call, a launched subagent, or a piece of a response."""
    state = mapping(part.get("state"))
    if state.get("status") == "error":
        return _tool("failed", {**part, **state})
    if launched := mapping(state.get("metadata")).get("sessionId"):
        return HookEvent(kind="Launched", call_id=part.get("callID"), launched=launched)
    piece = {"assistantMessageID": part.get("messageID"), "text": part.get("text"), "tool": part.get("tool")}
    return _model(piece, call_id=part.get("callID"))


def _model(step: Json, call_id: object) -> HookEvent:
    """A piece of a model's response. Each event has only some of the fields, and the last has the counts."""
    model = mapping(step.get("model"))
    said = HookEvent(kind="Model")
    said.update(
        response_id=step.get("assistantMessageID") or step.get("id"),
        model=step.get("modelID") or model.get("id"),
        provider=_provider(step.get("providerID") or model.get("providerID")),
        started=nanoseconds(step.get("started") or mapping(step.get("time")).get("created")),
        call_id=call_id,
        tool_name=step.get("tool"),
        last_assistant_message=step.get("text"),
    )
    tokens = mapping(step.get("tokens"))
    if step.get("error"):
        said.update(outcome="error", error=_message(step["error"]))
    elif tokens and step.get("finish"):
        said.tokens = _counts(tokens)
        said.update(cost=step.get("cost"), finish_reason=step.get("finish"))
    return said


def _counts(tokens: Json) -> list[int]:
    """The counts as `HookEvent.tokens` has them. opencode's input leaves out the cache, and its output reasoning."""
    cache = mapping(tokens.get("cache"))
    read = count(cache.get("read")) or 0
    written = count(cache.get("write")) or 0
    fresh = count(tokens.get("input")) or 0
    output = count(tokens.get("output")) or 0
    reasoning = count(tokens.get("reasoning")) or 0
    return [fresh + read + written, output + reasoning, read, written]


def _provider(name: object) -> str | None:
    return _PROVIDERS.get(str(name), string(name))


def _text(parts: object) -> str:
    """The text of these parts, without those that opencode made up itself."""
    texts = [string(part.get("text")) for part in mappings(parts) if not part.get("synthetic")]
    return "\n".join(filter(None, texts))


def _message(error: object) -> str | None:
    """An error's message. The error may be that text, or an object that has it at the top or under `data`."""
    if isinstance(error, str):
        return string(error)
    fields = mapping(mapping(error).get("data")) or mapping(error)
    return string(fields.get("message"))


def home() -> str:
    config = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return os.environ.get("OPENCODE_CONFIG_DIR") or os.path.join(config, "opencode")


def hooks_file(command: Command) -> HooksFile:
    from ..hooks_file import OwnFile

    with open(os.path.join(os.path.dirname(__file__), "plugin.js"), encoding="utf-8") as template:
        text = template.read().replace("COMMAND", json.dumps(command.argv))
    return OwnFile(os.path.join(home(), "plugins", "hookspan.js"), text)
