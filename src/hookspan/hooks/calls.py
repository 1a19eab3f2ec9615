"""Finds the tool call that a log entry or a hook event is about, and tells it the news.

Most have the call's id. Copilot's hooks and Claude Code's PermissionRequest do not, so those are paired by a digest of
the input. Some models number their calls anew in each turn, so an id stands for the latest call that had it.
"""

from __future__ import annotations

from collections.abc import Callable

from .. import tools
from ..agents.entries import CallResult, exited
from ..agents.hook_event import HookEvent, digest_of
from ..events import Failure, ToolRequest
from .runs import Call, Run


class Calls:
    def __init__(self) -> None:
        self._by_id: dict[str | None, Call] = {}

    def get(self, call_id: str | None) -> Call | None:
        return self._by_id.get(call_id) if call_id else None

    def forget(self, calls: list[Call]) -> None:
        for call in calls:
            if self._by_id.get(call.id) is call:
                del self._by_id[call.id]

    def requested(self, run: Run, request: ToolRequest, at: int) -> Call:
        """The model asked for this call. A hook may have told of it already."""
        call = self.get(request.id)
        if call and call.run is run and not (call.is_in_response and call.logged):
            return call
        call = None
        if None in self._by_id:  # Some call was told of without its id.
            nameless = [call for call in run.calls if call.id is None]
            call = _most_like(nameless, digest_of(request.input), request.name)
        if call is None:
            return self._add(Call(request.id, run, at, request.name, request.input))
        call.id = request.id
        self._by_id[call.id] = call
        return call

    def is_repeat(self, event: HookEvent, run: Run) -> bool:
        """Whether this PreToolUse hook was delivered before."""
        if event.call_id:
            call = self.get(event.call_id)
            return (
                call is not None and call.has_pre_hook and call.run is run and event.prompt_id in (None, run.prompt_id)
            )
        return any((call.stamp, call.digest) == (event.stamp, event.digest) for call in run.calls)

    def before(self, event: HookEvent, run: Run) -> None:
        call = self._find(event, run, lambda call: not call.has_pre_hook and call.ended is None)
        if call is None or call.run is not run:
            call = self._add(Call(event.call_id, run, event.at, ""))
        if not call.has_pre_hook:
            call.has_pre_hook = True
            call.started = event.at
            call.stamp = event.stamp
            call.digest = event.digest
            _describe(call, event)

    def after(self, event: HookEvent, run: Run) -> None:
        call = self._find(event, run, lambda call: call.has_pre_hook and call.reported is None)
        if call is None:
            if not event.call_id and any(each.digest == event.digest for each in run.calls):
                return  # It was delivered twice.
            call = self._add(Call(event.call_id, run, event.at, "", digest=event.digest))
        call.files = event.files or call.files
        if call.reported and call.reported.outcome != "unknown":
            return
        if event.duration is not None:
            call.answer(event.at - event.duration, "allow")
            if not call.has_pre_hook:
                call.started = event.at - event.duration
        _describe(call, event)
        call.reported = _result_of(event, was_refused=call.decision == "deny")

    def permission(self, event: HookEvent, run: Run) -> None:
        call = self._find(event, run, lambda call: call.ended is None and call.asked is None)
        if call and event.kind == "PermissionRequest":
            call.asked = call.asked or event.at
        elif call:
            call.answer(event.at, event.decision)

    def batch(self, event: HookEvent, run: Run) -> None:
        for call in filter(None, map(self.get, event.batch)):
            call.closed = call.closed or event.at

    def news(self, event: HookEvent, run: Run) -> None:
        """Of the subagent that a call launched, or the files that it changed."""
        if call := self._find(event, run, lambda call: call.stamp == event.stamp):
            call.launched = event.launched or call.launched
            call.files = event.files or call.files

    def _add(self, call: Call) -> Call:
        call.run.calls.append(call)
        self._by_id[call.id] = call
        return call

    def _find(self, event: HookEvent, run: Run, is_candidate: Callable[[Call], bool]) -> Call | None:
        if event.call_id:
            return self.get(event.call_id)
        return _most_like(list(filter(is_candidate, run.calls)), event.digest, event.tool_name)


def _describe(call: Call, event: HookEvent) -> None:
    """A hook has the input that the tool really got, which another hook may have rewritten."""
    call.name = event.tool_name or call.name
    call.launched = event.launched or call.launched
    if event.tool_input is not None:
        call.input = event.tool_input


def _most_like(calls: list[Call], digest: str | None, name: str | None) -> Call | None:
    """The first with the same input, or else the only one of the same tool."""
    for call in calls:
        if (call.digest or digest_of(call.input)) == digest:
            return call
    namesakes = [call for call in calls if call.name.lower() in tools.aliases(name or "")]
    return namesakes[0] if len(namesakes) == 1 else None


def _result_of(event: HookEvent, was_refused: bool) -> CallResult:
    call_id = event.call_id or ""
    content = event.error if event.tool_response is None else event.tool_response
    if event.outcome == "interrupted":
        return CallResult(call_id, event.at, content, "interrupted", Failure("interrupted", event.error))
    if was_refused or event.outcome == "denied":
        denied_by = "user" if was_refused else None
        return CallResult(call_id, event.at, content, "denied", Failure("denied", event.error), denied_by)
    if event.outcome == "error":
        failure = Failure("exit_code" if event.exit_code else "tool_error", event.error, event.exit_code)
        return CallResult(call_id, event.at, content, "error", failure)
    if event.outcome == "unknown":
        return CallResult(call_id, event.at, content, "unknown")
    return exited(call_id, event.at, event.exit_code or 0, content)
