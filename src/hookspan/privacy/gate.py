"""The one place that every value passes before it is exported. A fault in it drops the value.

It applies the allowlist, then the scrub, then the user's mask, and then the bound.

The allowlist speaks of hook fields, but the same data also reaches spans by other roads: a command is a hook's
`tool_input`, a tool span's arguments and a part of the model's response. So whoever builds an attribute first asks
`allows` about the hook field with that data, and then passes the value through `text`, `json` or `label`.

Some fields quote others. Write's result repeats its input, for example, so it is kept only where `tool_input` is.
`_is_kept` and `_repeated_by` hold those rules.

The gate decides only what a span says. Which spans there are, and their parents and outcomes, is settled before it.
"""

from __future__ import annotations

import itertools
import json
import re
from collections.abc import Mapping

from .. import _names, tools
from .._faults import contained, warn_once
from .._json import string
from . import tool_names
from .allowlist import DROPPED, INPUT, METADATA, NESTED, OUTPUT, Field
from .bounds import fit_json, fit_text
from .call_outputs import Outputs
from .mask import Mask
from .private_calls import PRIVATE, PrivateCalls
from .scrub import Scrubber
from .secrets import REDACTED, hides
from .switches import captures_content

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .policy import Policy

_MOST_FIELDS = 256
_MOST_NESTING = 3
_LONGEST_JSON = 1_000_000
_LONGEST_LABEL = 256
_MOST_REMEMBERED_TOOLS = 256
_SIDES = {False: INPUT, True: OUTPUT}  # By the `output` argument: a hook's payload, or its answer.
_NESTED = {output: frozenset(name for name in side if side[name].kind == NESTED) for output, side in _SIDES.items()}
_FLAT = {output: frozenset(side) - _NESTED[output] for output, side in _SIDES.items()}
# A subagent's prompt and answer travel as its launching tool's input and result. That result quotes the input.
_SUBAGENT_REPEATS = {"tool_input": ("prompt",), "tool_response": ("prompt", "tool_input", "last_assistant_message")}
_RESULTS = ("tool_response", "error")
_EXIT_LINE = r"Exit code -?\d+"
# The prompt of a woken turn reports what background work was asked and what it answered.
_WAKE_REPEATS = ("tool_input", "tool_response", "last_assistant_message")


class Gate:
    """Applies `policy` for one agent, whose folders and secrets it is told through `paths` and `secrets`."""

    def __init__(self, policy: Policy, length_limit: int | None = None, *, is_awaited: bool = True) -> None:
        """`length_limit` is where the OpenTelemetry SDK would cut an attribute, and so break its JSON.

        `is_awaited` says that an agent waits for the gate, which then limits its work on each value.
        """
        self.policy = policy
        self.max_bytes = min(policy.max_bytes, length_limit or policy.max_bytes)
        self._mask: Mask | None = None
        if policy.mask:
            self._mask = Mask(policy.mask)
        self.content = captures_content(policy.content)
        self.instructions = self.content and policy.instructions
        self.scrubber = Scrubber(policy, is_awaited=is_awaited)
        self.paths = self.scrubber.paths
        self.secrets = self.scrubber.secrets
        self.calls = PrivateCalls(policy.private_tools)
        self.outputs = Outputs(self.secrets)
        self._kept: dict[tuple[bool, str | None], frozenset[str]] = {}

    def allows(self, field: str, tool: str | None = None, output: bool = False) -> bool:
        """Whether the data of a hook field may be exported, in any attribute. `tool` is the call it belongs to."""
        return field in self._kept_fields(tool, output)

    def allows_prompt(self, text: object) -> bool:
        """Whether this prompt may be exported. One that wakes the agent with news of a task quotes that task's data."""
        if isinstance(text, str) and text.startswith(tools.WAKE_PREFIX):
            return not self.policy.private_tools and all(self.allows(name) for name in ("prompt", *_WAKE_REPEATS))
        return self.allows("prompt")

    def tool_of_hook(self, payload: Mapping[str, Any], tool: str | None) -> str | None:
        """The tool whose privacy a hook shares, since its answer or its exception may quote all that it was shown."""
        if not self.policy.private_tools:
            return string(payload.get("tool_name")) or tool
        batch = [self._tool_of_call(call, None) for call in _mappings(payload.get("tool_calls"))]
        if any(self.calls.is_private_tool(each) or tools.reports_on_tasks(each) for each in batch):
            return PRIVATE
        server = payload.get("mcp_server_name")
        if server and self.calls.is_private_server(server):
            return PRIVATE
        is_news_of_task = str(payload.get("prompt")).startswith(tools.WAKE_PREFIX)
        if is_news_of_task or tool == PRIVATE:
            return PRIVATE
        return self._tool_of_call(payload, tool)

    def hook_input(self, payload: Mapping[str, Any], tool: str | None = None) -> dict[str, Any]:
        """The fields of `payload` that the allowlist keeps, not yet scrubbed."""
        kept = self._select(payload, tool, output=False, depth=0)
        if "prompt" in kept and not self.allows_prompt(kept["prompt"]):
            del kept["prompt"]
        if kept.get("error") is not None:
            kept["error"] = self.without_output(kept["error"], string(payload.get("tool_name")) or tool)
            if kept["error"] is None:
                del kept["error"]
        # At these two events, the last message is really a call's result, or an error.
        event = payload.get("hook_event_name")
        is_withheld_result = event == "SubagentStop" and (
            self.calls.is_private_tool("Agent") or not self.allows("tool_response")
        )
        is_withheld_error = event == "StopFailure" and not self.allows("error")
        if is_withheld_result or is_withheld_error:
            kept.pop("last_assistant_message", None)
        return kept

    def without_output(self, error: Any, tool: str | None) -> Any:
        """A call's error, less what its command printed if `tool_response` is withheld. `tool` is the one that ran.

        Only a leading exit code can be told from the output. A command that timed out or was stopped may have none.
        """
        if self.allows("tool_response"):
            return error
        if isinstance(error, str) and (exit_line := re.match(_EXIT_LINE, error)):
            return exit_line[0]
        if tools.is_shell(tool):
            return None
        return error

    def hook_output(self, output: Mapping[str, Any], tool: str | None) -> dict[str, Any]:
        """The fields of a hook's answer that the allowlist keeps, not yet scrubbed."""
        return self._select(output, tool, output=True, depth=0)

    def unreviewed(self, payload: Mapping[str, Any], output: bool = False, depth: int = 0) -> list[str]:
        """The names in `payload` that no allowlist version has, and that the policy neither allows nor denies."""
        if _FLAT[output].issuperset(payload):
            return []  # As it nearly always is.
        known = _SIDES[output]
        names = set()
        for name in itertools.islice(payload, _MOST_FIELDS):
            if not isinstance(name, str):
                names.add(type(name).__name__)
            elif name not in known:
                if name not in self.policy.allow_fields and name not in self.policy.deny_fields:
                    names.add(name)
            elif known[name].kind == NESTED and depth < _MOST_NESTING:
                for member in _mappings(payload[name]):
                    names.update(f"{name}.{inner}" for inner in self.unreviewed(member, output, depth + 1))
        return sorted(names)

    @contained
    def text(self, value: object) -> str | None:
        """Content, ready to export: a string as text, and anything else as JSON."""
        if value is None:
            return None
        if not isinstance(value, str):
            return self.json(value)
        if self.max_bytes < len(value) < _LONGEST_JSON and value.startswith(("{", "[")):
            try:  # Text that is JSON stays so when it is cut.
                return self.json(json.loads(value))
            except (ValueError, RecursionError):
                pass
        clean = self.clean(value)
        if clean is None:  # The mask has failed.
            return None
        return fit_text(clean, self.max_bytes)

    @contained
    def json(self, value: object) -> str:
        """Content, ready to export as JSON. It is still valid JSON if it had to be cut."""
        return fit_json(self.clean(value), self.max_bytes)

    @contained
    def hook_json(self, kept: Mapping[str, Any], output: bool = False) -> str:
        """What `hook_input` or `hook_output` kept, ready to export as JSON."""
        clean = self.scrubber.plain(kept)
        if self._mask:
            clean = _with_content_masked(clean, _SIDES[output], self._mask)
        return fit_json(clean, self.max_bytes)

    def clean(self, value: object) -> Any:
        """Content as plain data, scrubbed and masked but not yet bounded."""
        scrubbed = self.scrubber.plain(value)
        if self._mask:
            return self._mask(scrubbed)
        return scrubbed

    def check_private_tools(self, known: list[str], pending_servers: list[str]) -> None:
        """Warns of each entry of `private_tools` that matches nothing, since it is probably misspelled.

        `known` are a session's tools. The MCP servers in `pending_servers` may yet add some.
        """
        for given in self.policy.private_tools:
            is_unknowable = pending_servers and "mcp__" in given.lower()
            is_named = any(tool_names.matches(given, tool) for tool in (*known, *tools.KNOWN))
            if not (is_named or is_unknowable):
                warn_once(
                    f"private_tools has {given!r}, which matches no tool of this session, so it protects nothing."
                )

    def label(self, value: str | None, field: str = "") -> str | None:
        """A name or an id, ready to export. It is no content, so it is scrubbed but not masked.

        `field` is the hook field that carries the same, and which the policy may deny.
        """
        if not value or field in self.policy.deny_fields:
            return None
        # The same few labels come with every span. One of at most 64 bytes fits under any bound.
        if type(value) is str:
            clean = self.scrubber.seen.short.get(value)
            if clean and len(clean) <= 64 and clean.isascii():
                return clean
        return self._new_label(value)

    @contained
    def bounded(self, scrubbed: object) -> str:
        """A structure of our own as JSON that fits. Each value in it must have passed `clean`."""
        return fit_json(scrubbed, self.max_bytes)

    @contained
    def attribute(self, name: str, value: object) -> object:
        """One of the application's own attributes, ready to export. Its name may show it to be a secret."""
        if name == _names.USER_ID:
            value = self.scrubber.personal.user_id(value)
        if isinstance(value, (list, tuple)) and any(isinstance(item, str) for item in value):
            if hides(name, value):
                return REDACTED
            return self.labels([self.scrubber.plain(str(item), name) for item in value])
        if isinstance(value, str):
            if hides(name, value):
                return REDACTED
            return fit_text(self.scrubber.plain(value, name), self.max_bytes)
        return self.scrubber.personal.numeric_attribute(value, name)

    def file_names(self, paths: list[str]) -> tuple[str, ...]:
        """As many of `paths` as fit in one attribute. Unlike other labels they are content, and so pass the mask."""
        if self._mask:
            paths = [path for path in self.clean(paths[:_MOST_FIELDS]) if path]
        return self.labels(paths)

    def labels(self, values: list[str]) -> tuple[str, ...]:
        """As many of `values` as fit in one attribute."""
        kept = []
        room = self.max_bytes
        for value in values:
            label = self.label(value) or ""
            room -= len(label.encode()) + 4  # With two quotes, a comma and a space.
            if room < 0:
                break
            kept.append(label)
        return tuple(kept)

    @contained
    def _new_label(self, value: str) -> str:
        return fit_text(self.scrubber.plain(value), min(_LONGEST_LABEL, self.max_bytes))

    def _kept_fields(self, tool: str | None, output: bool) -> frozenset[str]:
        """The fields that may be exported for a call of this tool. They are worked out once for each."""
        kept = self._kept.get((output, tool))
        if kept is not None:
            return kept
        if len(self._kept) > _MOST_REMEMBERED_TOOLS:
            self._kept.clear()
        known = _SIDES[output]
        names = (*known, *self.policy.allow_fields)
        kept = frozenset(name for name in names if self._is_kept(name, tool, known.get(name)))
        self._kept[output, tool] = kept
        return kept

    def _is_kept(self, name: str, tool: str | None, field: Field | None) -> bool:
        """Whether one field may be exported. `field` is what the allowlist says of it, if anything."""
        if not self._is_listed(name, field):
            return False
        if field is not None and field.kind in (METADATA, NESTED):
            return True

        # All else is content, including what only `allow_fields` names.
        if not self.content or self.calls.is_private_tool(tool):
            return False
        if self.policy.private_tools and _may_quote_any_tool(tool, name):
            return False
        repeats = _repeated_by(tool, name)
        if field is not None:
            repeats += field.repeats
        return all(self._is_kept(repeated, None, INPUT[repeated]) for repeated in repeats)

    def _is_listed(self, name: str, field: Field | None) -> bool:
        """Whether the policy's own lists, or else its version of the allowlist, let a field through."""
        if name in self.policy.deny_fields:
            return False
        if name in self.policy.allow_fields:
            return True
        return field is not None and field.kind != DROPPED and field.since <= self.policy.version

    def _tool_of_call(self, payload: Mapping[str, Any], tool: str | None) -> str | None:
        """The tool of the call in a payload, or PRIVATE if that call leads to private data."""
        return self.calls.judge(
            string(payload.get("tool_name")) or tool,
            call_id=string(payload.get("tool_use_id")),
            input_=payload.get("tool_input"),
            result=payload.get("tool_response") or payload.get("error"),
        )

    def _select(self, payload: Mapping[str, Any], tool: str | None, output: bool, depth: int) -> dict[str, Any]:
        """The fields that the allowlist keeps of a payload, of an answer, or of an object `depth` levels inside one."""
        is_call_of_batch = depth > 0 and not output
        # Each call of a batch is judged on its own, even if the batch as a whole is private.
        if is_call_of_batch or (not output and tool != PRIVATE):
            tool = self._tool_of_call(payload, tool)
        self.outputs.learn(payload.get("tool_input"), payload.get("tool_response"), payload.get("error"))

        allowed = self._kept_fields(tool, output)
        kept = {name: value for name, value in payload.items() if name in allowed}
        for name in _NESTED[output].intersection(kept):
            kept[name] = self._select_nested(kept[name], tool, output, depth + 1)
        # In a batch, a failed call's error is its response, and a refusal quotes the call.
        if is_call_of_batch and not allowed.issuperset(("error", "tool_input")):
            kept.pop("tool_response", None)
        return kept

    def _select_nested(self, value: object, tool: str | None, output: bool, depth: int) -> object:
        """What is kept of a field that has fields of its own. It may be one object, or a list of them."""
        if isinstance(value, str) and value.isalpha():
            return value  # A `decision` may also be a single word.
        selected = []
        if depth <= _MOST_NESTING:
            selected = [self._select(member, tool, output, depth) for member in _mappings(value)]
        if isinstance(value, (list, tuple)):
            return selected
        if not selected:
            return None
        return selected[0]


def _with_content_masked(value: Any, known: Mapping[str, Field], mask: Mask) -> Any:
    """A hook's fields with the user's mask applied. Their ids and fixed words are no content, and stay."""
    if isinstance(value, list):
        return [_with_content_masked(member, known, mask) for member in value]
    if not isinstance(value, dict):
        return value
    masked = {}
    for name, member in value.items():
        field = known.get(name)
        if field is not None and field.kind == METADATA:
            masked[name] = member
        elif field is not None and field.kind == NESTED:
            masked[name] = _with_content_masked(member, known, mask)
        else:
            masked[name] = mask(member)
    return masked


def _may_quote_any_tool(tool: str | None, name: str) -> bool:
    """Whether the field retells other calls, as a compaction's summary and a report on a background task do."""
    return name == "compact_summary" or (name in _RESULTS and tools.reports_on_tasks(tool))


def _repeated_by(tool: str | None, name: str) -> tuple[str, ...]:
    """The fields whose data this tool also puts in the field `name`."""
    if tools.is_subagent(tool):
        return _SUBAGENT_REPEATS.get(name, ())
    if name == "tool_input" and tool == tools.ANSWER_TOOL:
        return ("last_assistant_message",)
    if name == "tool_response" and (tool == tools.SKILL_TOOL or tools.reports_on_tasks(tool)):
        return _SUBAGENT_REPEATS[name]
    if name in _RESULTS and tools.echoes_input(tool):
        return ("tool_input",)
    return ()


def _mappings(value: object) -> list[Mapping[str, Any]]:
    """The objects in a value that is one object, or a list of them."""
    if isinstance(value, (list, tuple)):
        return [member for member in value[:_MOST_FIELDS] if isinstance(member, Mapping)]
    if isinstance(value, Mapping):
        return [value]
    return []
