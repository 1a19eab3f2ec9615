"""The one gate: the allowlist, then the scrub, then the user's mask, then the bound. A fault in it drops the value.

The allowlist speaks of hook fields, but the same data also reaches spans by other roads: a command is a hook's
`tool_input`, a tool span's arguments and a part of the model's response. So whoever builds an attribute first asks
`allows` about the hook field with that data, and then passes the value through `text`, `json` or `label`.

Some fields quote others. Write's result repeats its input, for example, so it is kept only where `tool_input` is.
`_judge` and `_repeated_by` hold those rules.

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
from .allowlist import CONTENT, DROPPED, INPUT, METADATA, NESTED, OUTPUT, Field
from .bounds import fit_json, fit_text
from .mask import Mask
from .outputs import Outputs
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
        self._mask = Mask(policy.mask) if policy.mask else None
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
        kept = self._select(payload, tool, False, 0)
        if "prompt" in kept and not self.allows_prompt(kept["prompt"]):
            del kept["prompt"]
        if kept.get("error") is not None:
            kept["error"] = self.without_output(kept["error"], string(payload.get("tool_name")) or tool)
            if kept["error"] is None:
                del kept["error"]
        event = payload.get("hook_event_name")
        is_withheld_result = event == "SubagentStop" and (
            self.calls.is_private_tool("Agent") or not self.allows("tool_response")
        )
        is_withheld_error = event == "StopFailure" and not self.allows("error")
        if is_withheld_result or is_withheld_error:
            kept.pop("last_assistant_message", None)
        return kept

    def without_output(self, error: Any, tool: str | None) -> Any:
        """A command's error holds what it printed, which `tool_response` governs. `tool` is the one that ran, if any.

        Only a leading exit code can be told from the output. One that timed out or was stopped may have none.
        """
        if self.allows("tool_response"):
            return error
        if isinstance(error, str) and (exit_line := re.match(_EXIT_LINE, error)):
            return exit_line[0]
        return None if tools.is_shell(tool) else error

    def hook_output(self, output: Mapping[str, Any], tool: str | None) -> dict[str, Any]:
        return self._select(output, tool, True, 0)

    def unreviewed(self, payload: Mapping[str, Any], output: bool = False, depth: int = 0) -> list[str]:
        """The names in `payload` that neither an allowlist version nor the policy has a word for."""
        known, names = OUTPUT if output else INPUT, []
        if _FLAT[output].issuperset(payload):
            return []
        for name in itertools.islice(payload, _MOST_FIELDS):
            if name not in known:
                if name not in self.policy.allow_fields and name not in self.policy.deny_fields:
                    names.append(name if isinstance(name, str) else type(name).__name__)
            elif known[name].kind == NESTED and depth < _MOST_NESTING:
                for member in _mappings(payload[name]):
                    names += [f"{name}.{inner}" for inner in self.unreviewed(member, output, depth + 1)]
        return sorted(set(names)) if names else names

    @contained
    def text(self, value: object) -> str | None:
        """Content: a string as bounded text, and anything else as JSON."""
        if not isinstance(value, str):
            return None if value is None else self.json(value)
        if self.max_bytes < len(value) < _LONGEST_JSON and value.startswith(("{", "[")):
            try:  # Text that is JSON stays so when it is cut.
                return self.json(json.loads(value))
            except (ValueError, RecursionError):
                pass
        clean = self.clean(value)
        return None if clean is None else fit_text(clean, self.max_bytes)

    @contained
    def json(self, value: object) -> str:
        return fit_json(self.clean(value), self.max_bytes)

    @contained
    def hook_json(self, kept: Mapping[str, Any], output: bool = False) -> str:
        """What `hook_input` or `hook_output` kept. Its ids and fixed words are no content, and pass no mask."""
        clean = self.scrubber.plain(kept)
        return fit_json(
            self._masked_fields(clean, OUTPUT if output else INPUT) if self._mask else clean, self.max_bytes
        )

    def clean(self, value: object) -> Any:
        """Content as plain data, scrubbed and masked but not yet bounded."""
        scrubbed = self.scrubber.plain(value)
        return self._mask(scrubbed) if self._mask else scrubbed

    def check_private_tools(self, known: list[str], pending_servers: list[str]) -> None:
        """`known` are a session's tools. The MCP servers in `pending_servers` may yet add some."""
        for given in self.policy.private_tools:
            is_unknowable = pending_servers and "mcp__" in given.lower()
            is_named = any(tool_names.matches(given, tool) for tool in (*known, *tools.KNOWN))
            if not (is_named or is_unknowable):
                warn_once(
                    f"private_tools has {given!r}, which matches no tool of this session, so it protects nothing."
                )

    def label(self, value: str | None, field: str = "") -> str | None:
        """A name or an id. `field` is the hook field that carries the same, and which the policy may deny."""
        if not value or field in self.policy.deny_fields:
            return None
        clean = self.scrubber.seen.short.get(value) if type(value) is str else None
        return clean if clean and len(clean) <= 64 and clean.isascii() else self._new_label(value)

    @contained
    def bounded(self, scrubbed: object) -> str:
        """For our own structures around values that have each passed `clean`."""
        return fit_json(scrubbed, self.max_bytes)

    @contained
    def attribute(self, name: str, value: object) -> object:
        """One of the application's own attributes."""
        if name == _names.USER_ID:
            value = self.scrubber.personal.user_id(value)
        if isinstance(value, (list, tuple)) and any(isinstance(item, str) for item in value):
            if hides(name, value):
                return REDACTED
            return self.labels([self.scrubber.plain(str(item), name) for item in value])
        if isinstance(value, str):
            return REDACTED if hides(name, value) else fit_text(self.scrubber.plain(value, name), self.max_bytes)
        return self.scrubber.personal.numeric_attribute(value, name)

    def file_names(self, paths: list[str]) -> tuple[str, ...]:
        """These are content."""
        return self.labels([path for path in self.clean(paths[:_MOST_FIELDS]) if path] if self._mask else paths)

    def labels(self, values: list[str]) -> tuple[str, ...]:
        """As many of `values` as fit in one attribute."""
        kept, room = [], self.max_bytes
        for value in values:
            label = self.label(value) or ""
            room -= len(label.encode()) + 4
            if room < 0:
                break
            kept.append(label)
        return tuple(kept)

    @contained
    def _new_label(self, value: str) -> str:
        return fit_text(self.scrubber.plain(value), min(256, self.max_bytes))

    def _masked_fields(self, value: Any, known: Mapping[str, Field]) -> Any:
        if isinstance(value, list):
            return [self._masked_fields(member, known) for member in value]
        if not isinstance(value, dict) or self._mask is None:
            return value
        masked = {}
        for name, member in value.items():
            kind = known[name].kind if name in known else CONTENT
            masked[name] = self._masked_fields(member, known) if kind == NESTED else member
            if kind not in (METADATA, NESTED):
                masked[name] = self._mask(member)
        return masked

    def _kept_fields(self, tool: str | None, output: bool) -> frozenset[str]:
        kept = self._kept.get((output, tool))
        if kept is None:
            if len(self._kept) > 256:
                self._kept.clear()
            known = OUTPUT if output else INPUT
            names = (*known, *self.policy.allow_fields)
            kept = self._kept[output, tool] = frozenset(n for n in names if self._judge(n, tool, known.get(n)))
        return kept

    def _judge(self, name: str, tool: str | None, field: Field | None) -> bool:
        policy = self.policy
        listed = field is not None and field.kind != DROPPED and field.since <= policy.version
        if name in policy.deny_fields or not (listed or name in policy.allow_fields):
            return False
        if field is not None and field.kind in (METADATA, NESTED):
            return True
        repeats = field.repeats if field is not None and field.kind == CONTENT else ()
        repeats += _repeated_by(tool, name)
        may_quote_any_tool = name == "compact_summary" or (name in _RESULTS and tools.reports_on_tasks(tool))
        if may_quote_any_tool and policy.private_tools:
            return False
        if not self.content or self.calls.is_private_tool(tool):
            return False
        return all(self._judge(repeated, None, INPUT[repeated]) for repeated in repeats)

    def _tool_of_call(self, payload: Mapping[str, Any], tool: str | None) -> str | None:
        return self.calls.judge(
            string(payload.get("tool_name")) or tool,
            call_id=string(payload.get("tool_use_id")),
            input_=payload.get("tool_input"),
            result=payload.get("tool_response") or payload.get("error"),
        )

    def _select(self, payload: Mapping[str, Any], tool: str | None, output: bool, depth: int) -> dict[str, Any]:
        if not output and (depth or tool != PRIVATE):
            tool = self._tool_of_call(payload, tool)
        self.outputs.learn(payload.get("tool_input"), payload.get("tool_response"), payload.get("error"))
        allowed = self._kept_fields(tool, output)
        kept = {name: value for name, value in payload.items() if name in allowed}
        for name in _NESTED[output].intersection(kept):
            value = kept[name]
            if not (isinstance(value, str) and value.isalpha()):
                members = _mappings(value) if depth < _MOST_NESTING else []
                selected = [self._select(member, tool, output, depth + 1) for member in members]
                kept[name] = selected if isinstance(value, (list, tuple)) else next(iter(selected), None)
        # In a batch, a failed call's error is its response, and a refusal quotes the call.
        if depth and not output and not allowed.issuperset(("error", "tool_input")):
            kept.pop("tool_response", None)
        return kept


def _repeated_by(tool: str | None, name: str) -> tuple[str, ...]:
    """The fields whose data this tool also puts in the field `name`."""
    if tools.is_subagent(tool):
        return _SUBAGENT_REPEATS.get(name, ())
    if name == "tool_input":
        return ("last_assistant_message",) if tool == tools.ANSWER_TOOL else ()
    if name == "tool_response" and (tool == tools.SKILL_TOOL or tools.reports_on_tasks(tool)):
        return _SUBAGENT_REPEATS[name]
    return ("tool_input",) if name in _RESULTS and tools.echoes_input(tool) else ()


def _mappings(value: object) -> list[Mapping[str, Any]]:
    members = value[:_MOST_FIELDS] if isinstance(value, (list, tuple)) else [value]
    return [member for member in members if isinstance(member, Mapping)]
