"""Reads `private_tools`, in any of the ways in which Claude Code's settings name a tool."""

from __future__ import annotations

import functools
import re

from .. import tools

# A permission rule on one of these paths covers more tools than it names.
_RULES_ALSO_COVER = {"edit": ("write", "multiedit", "notebookedit"), "read": ("grep", "glob")}


@functools.lru_cache(maxsize=256)
def globs_of(given: str) -> tuple[str, ...]:
    """Globs in lower case for all that `given` may mean, or a ValueError if it can name no tool."""
    text = given.strip().lower().removeprefix("^").removesuffix("$")
    text = re.sub(r"\A\((?:\?:)?([^()]*)\)\Z", r"\1", text)  # A matcher's group.
    globs: list[str] = []
    for name, argument in re.findall(r"([^|,\s(]+)\s*(\(.*?\)(?=\s*(?:[|,\s]|\Z))|\(.*)?", text):
        glob = name.replace(".*", "*").replace(".+", "*")
        if not re.fullmatch(r"[\w*?.:\[\]!-]+", glob) or (argument and glob.endswith("_")):
            globs = []
            break
        # A rule with an argument, such as `Bash(git:*)`, makes the whole tool private.
        globs += [glob, *(_RULES_ALSO_COVER.get(glob, ()) if argument else ())]
        if glob.startswith("mcp__"):
            plain = glob.replace(".", "_").replace(":", "_").removesuffix("__")  # As the CLI spells a server's name.
            globs += [plain, f"{plain}__*"]
        else:
            globs += [f"mcp__*__{glob}", f"mcp__{glob}__*"]
    if not globs:
        raise ValueError(
            f"private_tools has {given!r}, which names no tool. Give a name (Bash), a rule (Bash(git:*)), "
            "an MCP server (mcp__payroll) or a glob (mcp__*__delete*)."
        )
    return tuple(globs)


def matches(given: str, tool: str) -> bool:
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
