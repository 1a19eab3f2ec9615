"""Reads `private_tools`, in any of the ways in which Claude Code's settings name a tool."""

from __future__ import annotations

import functools
import re

from .. import tools

# A permission rule on one of these paths covers more tools than it names.
_RULES_ALSO_COVER = {"edit": ("write", "multiedit", "notebookedit"), "read": ("grep", "glob")}
# One of several names that bars, commas or spaces part, and the argument that it has if it is a rule.
_NAME_AND_ARGUMENT = r"([^|,\s(]+)\s*(\(.*?\)(?=\s*(?:[|,\s]|\Z))|\(.*)?"
_GLOB = r"[\w*?.:\[\]!-]+"


@functools.lru_cache(maxsize=256)
def globs_of(given: str) -> tuple[str, ...]:
    """Globs in lower case for all that an entry of `private_tools` may mean.

    Where it could mean several things, it means them all, since a tool that is wrongly public is the worse mistake.
    It raises ValueError if the entry can name no tool.
    """
    text = given.strip().lower().removeprefix("^").removesuffix("$")
    text = re.sub(r"\A\((?:\?:)?([^()]*)\)\Z", r"\1", text)  # A matcher's group.
    globs: list[str] = []
    for name, argument in re.findall(_NAME_AND_ARGUMENT, text):
        glob = name.replace(".*", "*").replace(".+", "*")
        is_group_in_name = argument and glob.endswith("_")  # As in `mcp__(a|b)`, which is no rule.
        if is_group_in_name or not re.fullmatch(_GLOB, glob):
            raise _names_no_tool(given)
        globs.append(glob)
        if argument:  # A rule such as `Bash(git:*)` makes the whole tool private.
            globs += _RULES_ALSO_COVER.get(glob, ())
        globs += _as_mcp_tools(glob)
    if not globs:
        raise _names_no_tool(given)
    return tuple(globs)


def _as_mcp_tools(glob: str) -> list[str]:
    """The MCP tools that a name may mean. Their full names are `mcp__SERVER__TOOL`."""
    if not glob.startswith("mcp__"):
        return [f"mcp__*__{glob}", f"mcp__{glob}__*"]
    plain = glob.replace(".", "_").replace(":", "_").removesuffix("__")  # As the CLI spells a server's name.
    return [plain, f"{plain}__*"]


def _names_no_tool(given: str) -> ValueError:
    return ValueError(
        f"private_tools has {given!r}, which names no tool. Give a name (Bash), a rule (Bash(git:*)), "
        "an MCP server (mcp__payroll) or a glob (mcp__*__delete*)."
    )


def matches(given: str, tool: str) -> bool:
    """Whether an entry of `private_tools` covers this tool, under any of its names."""
    from fnmatch import fnmatchcase

    return any(fnmatchcase(name, glob) for name in tools.aliases(tool) for glob in globs_of(given))


def concerns_server(given: str, server: str | None) -> bool:
    """Whether `given` covers this MCP server, or names it for one of its tools. None stands for any server."""
    from fnmatch import fnmatchcase

    own_tools = {tool.lower() for tool in tools.KNOWN}
    for glob in globs_of(given):
        if glob == "*":
            return True
        if not glob.startswith("mcp__"):
            continue
        servers, _, tool = glob.removeprefix("mcp__").partition("__")
        if servers == "*" and tool not in ("", "*"):
            continue  # A tool of that name on any server.
        if server is None and servers not in own_tools:
            return True
        if server is not None and fnmatchcase(re.sub(r"[^a-z0-9_-]", "_", server.lower()), servers):
            return True
    return False
