"""What a backtest found, as far as the gate lets it be shown."""

from __future__ import annotations

import json
import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, get_args

from .. import tools
from .._json import MILLISECOND, Json, mapping, string
from ..agents.claude.matchers import steps_of
from ..agents.entries import HookRun
from ..privacy import Gate
from .changes import Change, Kind
from .guards import NOT_ASKED, Guard

KINDS: tuple[Kind, ...] = get_args(Kind)
_MOST_GROUPS = 2000  # Of one kind. Calls that are like none of them are only counted.
# What differs between two reasons that say the same: quotations, paths and numbers.
_PARTICULARS = re.compile(r"""(?<!\w)'[^']*'|"[^"]*"|`[^`]*`|(?<!\S)\S*[/\\]\S*|\d+""")


@dataclass
class Group:
    """Calls that are alike, which the terminal shows as one example and a count."""

    example: Json
    count: int = 0


@dataclass
class Timing:
    """One guard's calls, and their nanoseconds."""

    calls: int = 0
    total: int = 0
    longest: int = 0

    @property
    def mean(self) -> int:
        return self.total // max(self.calls, 1)

    def add(self, run: HookRun) -> None:
        if run.failure and run.failure.type == NOT_ASKED:
            return
        self.calls += 1
        self.total += run.duration
        self.longest = max(self.longest, run.duration)


class Report:
    """The counts, groups and items of each kind of change, and each guard's time.

    The items wait in temporary files, since every call of a long history may have one.
    """

    def __init__(self, guards: list[Guard]) -> None:
        self.calls = 0
        self.sessions = 0
        self.in_doubt = 0  # Calls that a hook may have denied, for all that their log says.
        self.timings = {guard: Timing() for guard in guards}
        self.counts: Counter[Kind] = Counter()
        self._groups: dict[Kind, dict[object, Group]] = {kind: {} for kind in KINDS}
        self._files = {kind: tempfile.TemporaryFile("w+", encoding="ascii") for kind in KINDS}  # noqa: SIM115

    def add(self, change: Change, session_id: str, gate: Gate) -> None:
        item = _item_of(change, session_id, gate)
        self.counts[change.kind] += 1
        print(json.dumps(item), file=self._files[change.kind])
        groups = self._groups[change.kind]
        likeness = _likeness_of(item, change.kind)
        if likeness in groups or len(groups) < _MOST_GROUPS:
            groups.setdefault(likeness, Group(item)).count += 1

    def groups(self, kind: Kind) -> list[Group]:
        """The largest first."""
        return sorted(self._groups[kind].values(), key=lambda group: -group.count)

    def items(self, kind: Kind) -> Iterator[str]:
        """Each as one line of JSON."""
        file = self._files[kind]
        file.seek(0)
        return (line.rstrip("\n") for line in file)

    def close(self) -> None:
        for file in self._files.values():
            file.close()


def _item_of(change: Change, session_id: str, gate: Gate) -> Json:
    """A change as `--json` prints it. What the gate withholds is None."""
    call = change.call
    run = change.run
    tool = gate.calls.judge(call.tool, call_id=call.id, input_=call.input)
    shown_input = None
    if gate.allows("tool_input", tool):
        shown_input = _gated(call.input, gate)
    item: dict[str, Any] = {
        "tool_call_id": gate.label(call.id),
        "session_id": gate.label(session_id),
        "tool": gate.label(call.tool),
        "input": shown_input,
        "reason": _reason_of(change, gate, tool),
        "guard": run and run.name,
        "duration_ms": run and run.duration / MILLISECOND,
    }
    if run and change.kind == "rewritten":
        item["updated_input"] = None
        if gate.allows("updatedInput", tool, output=True):
            item["updated_input"] = _gated(run.updated_input, gate)
    if run and run.failure and change.kind == "failed":
        item["error_type"] = gate.label(run.failure.type)
        item["failed_open"] = change.is_open
    return item


def _gated(value: object, gate: Gate) -> object:
    return json.loads(gate.json(value) or "null")


def _reason_of(change: Change, gate: Gate, tool: str | None) -> str | None:
    """The words that explain a change. A guard's may quote the input, so they are shown only where that is."""
    shows_words = gate.allows("tool_input", tool) and all(
        gate.allows(field, tool, output=True) for field in ("reason", "permissionDecisionReason")
    )
    shows_errors = shows_words and gate.allows("error", tool)
    run = change.run
    if run is None:
        if not shows_errors:
            return None
        return gate.text(change.call.error)
    if change.kind != "failed" or run.failure is None:
        if not shows_words:
            return None
        return gate.text(run.reason)

    ours = str(gate.scrubber.plain(run.mistake))
    if not shows_errors or not run.failure.message or run.failure.message == run.mistake:
        return ours
    return f"{ours} {gate.text(run.failure.message) or ''}".strip()


def _likeness_of(item: Json, kind: Kind) -> object:
    """Calls are alike if one guard says much the same of them and, unless it failed, they run the same program."""
    fields = mapping(item["input"])
    reason = item["reason"] or ""
    for value in fields.values():
        if isinstance(value, str) and len(value) > 2:
            reason = reason.replace(value, "")
    program = None
    if kind != "failed" and tools.is_shell(item["tool"]):
        program = _program_of(string(fields.get("command")) or "")
    return item["guard"], item["tool"], item.get("failed_open"), program, _PARTICULARS.sub("", reason[:300])


def _program_of(command: str) -> str | None:
    """The first program that a shell command runs, but for `cd`."""
    for step in steps_of(command[:1000]):
        words = step.split()
        if words and words[0] != "cd":
            return words[0]
    return None
