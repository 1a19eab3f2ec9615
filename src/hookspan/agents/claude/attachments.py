"""The transcript's `attachment` lines that add something to the model's next request."""

from __future__ import annotations

from ..._json import Json, mapping, mappings, string
from ...events import AddedContext, ToolRequest

_FILES = ("file", "directory", "already_read_file", "pdf_reference")
# What a command hook prints at these events goes to the model as it is.
_PRINTS_CONTEXT = ("SessionStart", "UserPromptSubmit", "UserPromptExpansion")


def file_in(attachment: Json) -> str | None:
    """The name of the file or folder that a prompt attached with `@`."""
    if attachment.get("type") not in _FILES:
        return None
    relative = string(attachment.get("displayPath"))
    absolute = string(attachment.get("filename") or attachment.get("path"))
    # A path that climbs out of the working directory spells out folders that the scrub only knows from their root.
    if relative and not relative.startswith(("../", "..\\")):
        return relative
    return absolute or relative


def failed_servers_in(attachment: Json) -> list[str]:
    """The MCP servers that the CLI says did not start. It says so when its list of tools changes."""
    if attachment.get("type") != "deferred_tools_delta":
        return []
    failed = [each.get("name") for each in mappings(attachment.get("failedMcpServers"))]
    needing_login = attachment.get("needsAuthMcpServers")
    if isinstance(needing_login, list):
        failed += needing_login
    return [name for name in failed if isinstance(name, str)]


def context_in(attachment: Json) -> AddedContext | None:
    """What a hook of any type told the model."""
    kind = attachment.get("type")
    event = str(attachment.get("hookEvent"))
    content = attachment.get("content")
    tool = None
    if "ToolUse" in event or event.startswith("Permission"):
        tool = string(str(attachment.get("hookName")).partition(":")[2])

    if kind == "hook_additional_context" and isinstance(content, list):
        return AddedContext(text="\n".join(filter(string, content)), tool=tool)
    if kind == "hook_success" and event in _PRINTS_CONTEXT and isinstance(content, str) and content:
        return AddedContext(text=content)
    if kind == "hook_blocking_error" and event.startswith(("PostTool", "Stop")):  # These can only give feedback.
        reason = string(mapping(attachment.get("blockingError")).get("blockingError"))
        return AddedContext(text=reason or "", field="reason", tool=tool)
    return None


def deferred_call_in(attachment: Json) -> ToolRequest:
    """The call that a `hook_deferred_tool` attachment is about."""
    return ToolRequest(
        id=str(attachment.get("toolUseID")),
        name=string(attachment.get("toolName")) or "",
        input=attachment.get("toolInput"),
    )
