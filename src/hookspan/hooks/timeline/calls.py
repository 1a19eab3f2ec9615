"""Finds the tool call that a log entry or a hook event is about, and tells it the news.

Most have the call's id. Copilot's hooks and Claude Code's PermissionRequest do not, so those are paired by a digest of
the input. Some models number their calls anew in each turn, so an id stands for the latest call that had it.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable

from ... import tools
from ...agents.entries import CallResult, exited
from ...agents.hook_event import HookEvent, digest_of
from ...events import Failure, Outcome, ToolRequest
from .runs import Call, Run


class CallIndex:
    """The tool calls of one agent, across its runs. A `run` that a method is given is the agent's last."""

    def __init__(self) -> None:
        self._by_id: dict[str | None, Call] = {}
        self._early_starts: dict[str, int] = {}  # By the id of a call that no response has asked for yet.
        self._result_numbers = itertools.count()

    def get(self, call_id: str | None) -> Call | None:
        """The latest call with this id."""
        if not call_id:
            return None
        return self._by_id.get(call_id)

    def forget(self, calls: list[Call]) -> None:
        """Lets go of calls of which no more news will come, so that they can leave memory."""
        for call in calls:
            if self._by_id.get(call.id) is call:
                del self._by_id[call.id]

    # What the log says.

    def requested(self, run: Run, request: ToolRequest, at: int) -> Call:
        """The call that this request asks for. It is new, unless a hook or an earlier entry has told of it."""
        call = self.get(request.id)
        if call and call.run is run:
            is_id_reused = call.is_in_response and call.logged is not None
            if not is_id_reused:
                return call

        if None in self._by_id:  # Some hook has told of a call without its id.
            without_id = [call for call in run.calls if call.id is None]
            if call := _most_like(without_id, digest_of(request.input), request.name):
                call.id = request.id
                self._by_id[call.id] = call
                return call
        return self._add(Call(id=request.id, run=run, started=at, name=request.name, input=request.input))

    def requested_in_response(self, run: Run, request: ToolRequest, at: int) -> Call:
        """As `requested`, for a request that is part of a model response."""
        call = self.requested(run, request, at)
        call.is_in_response = True
        if not call.began_running:
            call.began_running = self._early_starts.pop(request.id, None)
        return call

    def note_early_start(self, call_id: str, at: int) -> None:
        """Keeps the time at which a call began to run, until the response that asked for it comes."""
        self._early_starts[call_id] = at

    def add_logged_result(self, call: Call, result: CallResult) -> None:
        call.logged = result
        call.result_number = next(self._result_numbers)
        call.launched = result.launched or call.launched
        if result.refusal:
            call.hook_runs.append(result.refusal)
        if result.outcome == "denied" and result.at:
            call.answer(result.at, "deny")

    # What hooks say.

    def is_second_delivery(self, event: HookEvent, run: Run) -> bool:
        """Whether this PreToolUse hook was delivered before."""
        if not event.call_id:
            return any(call.stamp == event.stamp and call.digest == event.digest for call in run.calls)
        call = self.get(event.call_id)
        if call is None or call.run is not run:
            return False
        return call.has_pre_hook and event.prompt_id in (None, run.prompt_id)

    def add_pre_hook(self, event: HookEvent, run: Run) -> None:
        """Takes a PreToolUse hook, which gives the call its start."""
        call = self._find(event, run, is_candidate=lambda call: not call.has_pre_hook and call.ended is None)
        if call is None or call.run is not run:
            call = self._add(Call(id=event.call_id, run=run, started=event.at, name=""))
            _adopt_hook_runs(call)
        if not call.has_pre_hook:
            call.has_pre_hook = True
            call.started = event.at
            call.stamp = event.stamp
            call.digest = event.digest
            _describe(call, event)

    def add_post_hook(self, event: HookEvent, run: Run) -> None:
        """Takes a PostToolUse or PostToolUseFailure hook. The first that knows the outcome stands."""
        call = self._find(event, run, is_candidate=lambda call: call.has_pre_hook and call.reported is None)
        if call is None:
            if not event.call_id and any(each.digest == event.digest for each in run.calls):
                return  # It was delivered twice.
            call = self._add(Call(id=event.call_id, run=run, started=event.at, name="", digest=event.digest))
        call.files = event.files or call.files
        if call.reported and call.reported.outcome != "unknown":
            return

        if event.duration is not None:
            began_running = event.at - event.duration
            call.answer(began_running, "allow")  # It ran, so a person who was asked had allowed it by then.
            if not call.has_pre_hook:
                call.started = began_running
        _describe(call, event)
        call.reported = _result_of(event, was_refused=call.decision == "deny")

    def add_permission(self, event: HookEvent, run: Run) -> None:
        """Takes a request for a person's permission, or their answer."""
        call = self._find(event, run, is_candidate=lambda call: call.ended is None and call.asked is None)
        if call is None:
            return
        if event.kind == "PermissionRequest":
            call.asked = call.asked or event.at
        else:
            call.answer(event.at, event.decision)

    def close_batch(self, event: HookEvent) -> None:
        """Takes a PostToolBatch hook, which also gives an end to the calls that had no Post hook of their own."""
        for call_id in event.batch:
            if call := self.get(call_id):
                call.closed = call.closed or event.at

    def add_effects(self, event: HookEvent, run: Run) -> None:
        """Takes news of the subagent that a call launched, or of the files that it changed."""
        if call := self._find(event, run, is_candidate=lambda call: call.stamp == event.stamp):
            call.launched = event.launched or call.launched
            call.files = event.files or call.files

    def _add(self, call: Call) -> Call:
        call.run.calls.append(call)
        self._by_id[call.id] = call
        return call

    def _find(self, event: HookEvent, run: Run, is_candidate: Callable[[Call], bool]) -> Call | None:
        """The call with the event's id. Only an event with no id is compared with the run's candidates."""
        if event.call_id:
            return self.get(event.call_id)
        candidates = [call for call in run.calls if is_candidate(call)]
        return _most_like(candidates, event.digest, event.tool_name)


def _adopt_hook_runs(call: Call) -> None:
    """Takes over the other hooks that were quicker than ours. Only a deferred call has no response to come first."""
    if call.id:
        run = call.run
        call.hook_runs = [hook_run for hook_run in run.hook_runs if hook_run.call_id == call.id]
        run.hook_runs = [hook_run for hook_run in run.hook_runs if hook_run.call_id != call.id]


def _describe(call: Call, event: HookEvent) -> None:
    """Gives the call a hook's name and input. That is the input that the tool really got, after any rewrite."""
    call.name = event.tool_name or call.name
    call.launched = event.launched or call.launched
    is_emptied = event.tool_input == {} and tools.is_question(call.name)  # As a plan's is, once it is approved.
    if event.tool_input is not None and not (is_emptied and call.input):
        call.input = event.tool_input


def _most_like(calls: list[Call], digest: str | None, name: str | None) -> Call | None:
    """The first call with the same input, or else the only one of the same tool."""
    for call in calls:
        if (call.digest or digest_of(call.input)) == digest:
            return call
    of_same_tool = [call for call in calls if call.name.lower() in tools.aliases(name or "")]
    if len(of_same_tool) == 1:
        return of_same_tool[0]
    return None


def _result_of(event: HookEvent, was_refused: bool) -> CallResult:
    """The result that a Post hook reports. `was_refused` says that a person was asked, and said no."""
    call_id = event.call_id or ""
    content = event.tool_response
    if content is None:
        content = event.error

    def result(outcome: Outcome, failure: Failure | None = None, denied_by: str | None = None) -> CallResult:
        return CallResult(call_id, event.at, content=content, outcome=outcome, failure=failure, denied_by=denied_by)

    if event.outcome == "interrupted":
        return result("interrupted", Failure("interrupted", event.error))
    if was_refused:
        return result("denied", Failure("denied", event.error), denied_by="user")
    if event.outcome == "denied":
        return result("denied", Failure("denied", event.error))
    if event.outcome == "error" and event.exit_code:
        return result("error", Failure("exit_code", event.error, event.exit_code))
    if event.outcome == "error":
        return result("error", Failure("tool_error", event.error, event.exit_code))
    if event.outcome == "unknown":
        return result("unknown")
    return exited(call_id, event.at, code=event.exit_code or 0, output=content)
