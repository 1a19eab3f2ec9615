"""What is true of a tool call: when it began, which input ran, and who let it run."""

from __future__ import annotations

import itertools
from collections.abc import Hashable
from dataclasses import dataclass

from .. import events as ev
from .. import tools
from ..agents.entries import CallResult


def runs_side_by_side(name: str, input_: object, *, only_reads: bool | None = None) -> bool:
    """Whether the agent runs this call together with its neighbours of the same kind, and not by itself.

    `only_reads` is the agent's own verdict on a command or an MCP tool, where it is known.
    """
    if tools.is_reader(name) or tools.is_subagent(name):
        return True
    if only_reads is not None and (tools.is_shell(name) or tools.is_mcp(name)):
        return only_reads
    return tools.is_reading_command(name, input_)


class CallOrder:
    """Works out when one agent's calls began, where nothing shows it, from when the calls before them ended.

    A call waits for all that were requested before it, unless it and they run side by side. Tell this class of each
    request in order, and of each end in order.
    """

    def __init__(self) -> None:
        self.last_end = 0
        self._last_end_of_a_lone_call = 0
        self._overlapped: dict[Hashable, bool] = {}  # Of each open call: whether a later one has ended before it.

    def note_request(self, call: Hashable) -> None:
        self._overlapped[call] = False

    def start_of(self, requested_at: int, *, side_by_side: bool) -> int:
        """The earliest time at which a call can have begun, by the ends that have been noted so far."""
        if side_by_side:
            return max(requested_at, self._last_end_of_a_lone_call)
        return max(requested_at, self.last_end)

    def note_end(self, call: Hashable, result: CallResult, *, requested_at: int, at: int, side_by_side: bool) -> int:
        """Notes that a call has ended at `at`, and returns when it began."""
        earlier = list(itertools.takewhile(lambda other: other is not call, self._overlapped))
        was_overlapped = self._overlapped.pop(call, False)
        if result.failure and result.failure.type == "unknown_tool":
            return min(requested_at, at)  # That is answered at once, out of turn, and holds nothing up.

        # Two calls that end out of order ran side by side, whatever they look like.
        self._overlapped.update(dict.fromkeys(earlier, True))
        side_by_side = side_by_side or was_overlapped or bool(earlier)
        started = self.start_of(requested_at, side_by_side=side_by_side)
        self.last_end = max(self.last_end, at)
        if not side_by_side:
            self._last_end_of_a_lone_call = self.last_end
        return min(started, at)

    def forget(self, call: Hashable) -> None:
        """Takes a call out of the order, so that nothing waits for it."""
        self._overlapped.pop(call, None)


@dataclass(slots=True)
class CallInput:
    """A call's input on its way from the model to the tool, past hooks that may rewrite it."""

    tool: str
    requested: object
    _latest: object = None
    _latest_at: int = 0

    def note_rewrite(self, input_: object, at: int) -> None:
        """A hook asked for this input, or the agent showed it, as when it asks for permission. The latest word wins."""
        if at >= self._latest_at:
            self._latest = input_
            self._latest_at = at

    def is_known(self, was_changed: bool | None) -> bool:
        """Whether the input that ran is known. It is not if a rewrite held and nothing has shown that rewrite."""
        return not was_changed or self._latest is not None

    def what_ran(self, was_changed: bool | None) -> object:
        """The input that the tool got. `was_changed` is the agent's word on whether any rewrite held, if it gives one.

        It is None if the input was changed and nothing says to what: the model's own would be a command that never ran.
        """
        # A question's input only gains its answers, and the agent does not always call that a change.
        is_question = tools.is_question(self.tool)
        if was_changed is False and not is_question:
            return self.requested
        if self._latest is not None:
            return self._latest
        if was_changed and not is_question:
            return None
        return self.requested


def allowed_by(ending: ev.ToolEnded, *, approvers: list[str], mode: str | None, is_ruled: bool | None) -> str | None:
    """Who let a call run: "user", "hook", "rule", or the name of the permission mode.

    The agent's own word, in `ending`, wins. Without it, it is the first of those that could have. `approvers` were
    seen to allow the call. `is_ruled` says whether an allow rule covers it, and is None where the rules are not known.
    """
    if ending.allowed_by == "mode":
        return mode
    if ending.allowed_by:
        return ending.allowed_by
    never_ran = ending.failure is not None and ending.failure.came_before_running
    if never_ran or ending.outcome not in ("ok", "error"):
        return None
    for approver in "user", "hook":
        if approver in approvers:
            return approver
    if is_ruled is None:
        return None
    if is_ruled and mode != "bypassPermissions":
        return "rule"
    return mode
