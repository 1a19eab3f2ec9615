"""Tools that keep failing with like messages."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from .. import _names as names
from .. import tools
from ..store.spans import StoredSpan
from .finding import Finding
from .measures import gist_of, tool_of, with_quote

_FEWEST = 3
_LONGEST_LINE = 300
_WRAPPING = re.compile(r"\AExit code:? -?\d+|</?tool_use_error>")
_QUOTED = re.compile(r"""(?<!\w)(['"`]).*?\1""")
# A word with one of these is a number, an id, a path or a file's name.
_PARTICULAR = re.compile(r"[\d/\\]|\w\.\w|\b[a-f]{8,}\b")


def is_error(span: StoredSpan) -> bool:
    """A call that was denied or interrupted is none, and neither is one whose outcome is not known."""
    return span.attributes.get(names.TOOL_OUTCOME) == "error"


def tool_errors(spans: Iterable[StoredSpan]) -> Iterator[Finding]:
    """One finding for each tool and kind of message. `spans` are in order of start."""
    groups = defaultdict(list)
    for call in filter(is_error, spans):
        groups[call.name, _likeness(call)].append(call)

    for calls in groups.values():
        if len(calls) < _FEWEST:
            continue
        latest = calls[-1]
        lines = _telling_lines(latest) or [_without_message(latest)]
        yield Finding(
            kind="tool_error",
            count=len(calls),
            trace_id=latest.trace_id,
            span_id=latest.span_id,
            summary=with_quote(f"{tool_of(latest)} failed {len(calls):,} times", lines[-1]),
            advice=_advice(latest),
        )


def _likeness(call: StoredSpan) -> tuple[str, ...]:
    return tuple(map(_pattern_of, _telling_lines(call))) or (_without_message(call),)


def _telling_lines(call: StoredSpan) -> list[str]:
    """A tool gives its reason first, and may then quote its input. A program may give it first or last."""
    message = _WRAPPING.sub("", call.description or "").strip()
    if not message:
        return []
    lines = [message.partition("\n")[0]]
    if "\n" in message and tools.is_shell(tool_of(call)):
        lines.append(message.rpartition("\n")[2])
    return [line[:_LONGEST_LINE] for line in lines]


def _pattern_of(line: str) -> str:
    """The line without what differs from one time to the next."""
    words = _QUOTED.sub("", line).lower().split()
    return " ".join(word for word in words if not _PARTICULAR.search(word))


def _without_message(call: StoredSpan) -> str:
    """What is known of a failure that printed nothing, or whose content was off."""
    if names.EXIT_CODE not in call.attributes:
        return str(call.attributes.get(names.ERROR_TYPE, "error"))
    program = gist_of(call).split()[:1]
    return " ".join([*program, f"exited with code {call.attributes[names.EXIT_CODE]}"])


def _advice(call: StoredSpan) -> str:
    tool = tool_of(call)
    if call.attributes.get(names.ERROR_TYPE) == "unknown_tool":
        return "The agent has no such tool. Add it, or take its name out of the prompts."
    if call.attributes.get(names.EXIT_CODE) == 127:
        return "A command was not found. Install it, or name the right one in the agent's instructions."
    if tools.is_shell(tool):
        return "If the set-up is at fault, mend it, or put the command that works in the agent's instructions."
    if tools.is_mcp(tool):
        return "Check the server, and have the tool's description and its errors say what a right call looks like."
    if tools.is_file_writer(tool):
        return "Have the agent read a file just before it edits it, and check that nothing else rewrites the file."
    return "Remove the cause that the error names, or tell the agent how to avoid it."
