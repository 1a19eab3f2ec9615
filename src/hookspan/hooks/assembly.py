"""Builds the runs of the main agent, or of one subagent, from its log entries and hook events in order of time.

Either source is enough: a log alone gives whole turns, and so do hooks alone. Only opencode's tell of model calls.

    a prompt                     begins a run, unless it joins the running one
    a response or a new call     belongs to the running one; with none, the agent began a run by itself
    a Stop hook                  ends it, but not for good: another hook may send the agent back to work
    the log's own ending         ends it for good, as do a failure, the next prompt and the session's end

Nothing here looks at text, so no policy can change the result's shape.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from .. import tools
from .._json import MILLISECOND, SECOND
from ..agents import entries as log
from ..agents.hook_event import HookEvent
from ..charges import by_model
from ..events import INTERRUPTED, Answer, Compacted, Failure, Incident, ModelChanged, ModelRetried, ToolRequest, Usage
from ..turns.inputs import Unsent
from ..turns.responses import Response, ResponseIndex
from .calls import Calls
from .runs import UNKNOWN, Call, Exit, Run

# How long after a run's end its last entries may be dated. Logs and hooks take their times at different moments.
_SLACK = 50 * MILLISECOND
_SLACK_AFTER_FAILURE = 2 * SECOND
_DIALOGS = ("permission_prompt", "elicitation_dialog", "question")
_PASSING = ("Notification", "Model", "PreToolUse", "Launched", "Files")  # These may come while a person is asked.


class Assembly:
    """`stops_are_final` holds for an agent of which nothing would tell us that it went on after a Stop.

    With `is_continued`, earlier runs have been exported and forgotten, so what belongs to no run is one of theirs.
    """

    def __init__(self, agent_id: str | None, stops_are_final: bool, is_continued: bool) -> None:
        self.runs: list[Run] = []
        self.exits: list[Exit] = []
        self.is_waiting = False  # For a person.
        self._agent_id = agent_id
        self._stops_are_final = stops_are_final
        self._is_continued = is_continued
        self._calls = Calls()
        self._early_runs: list[log.HookRun] = []
        self._responses: ResponseIndex[Response] = ResponseIndex()  # Those of the last run.
        self._previous: Response | None = None  # The next response answers its calls, even in a later run.
        self._unsent = Unsent()
        self._result_numbers = itertools.count()
        self._early_starts: dict[str, int] = {}  # By the id of a call that has not been requested yet.

    @property
    def last(self) -> Run | None:
        return self.runs[-1] if self.runs else None

    def take_entry(self, entry: log.Entry) -> None:
        if isinstance(entry, log.PromptEntry):
            self.take_prompt(entry)
            return
        self._unsent.note(entry)
        if handler := _ON_ENTRY.get(type(entry)):
            handler(self, entry)

    def take_event(self, event: HookEvent) -> None:
        if handler := _ON_EVENT.get(event.kind):
            handler(self, event)
        elif event.kind in _ON_CALL and self.last:
            _ON_CALL[event.kind](self._calls, event, self.last)
        asks = event.kind == "PreToolUse" and tools.is_question(event.tool_name)
        if asks or event.kind in ("PermissionRequest", "Elicitation") or event.notification_type in _DIALOGS:
            self.is_waiting = True
        elif event.kind not in _PASSING:
            self.is_waiting = False
        if (run := self.last) and event.kind not in ("SessionStart", "SessionEnd"):
            _note_hook(run, event)

    def take_prompt(self, entry: log.PromptEntry, hook: HookEvent | None = None) -> None:
        """A prompt from the log, with its hook if it had one."""
        run = self.last
        if run and run.only_compacts and not run.prompts and entry.is_command:
            run.started = min(run.started, entry.at)  # The log has /compact after the compaction.
        elif run and not run.is_over and _joins(entry, run):
            run.resume()
        elif run and run.open_calls and run.ended is None and entry.is_command and not hook:
            return  # Such as /cost, which the agent answers on the side.
        else:
            free_since = max(run.latest, run.ended or 0) if run else 0
            run = self._begin(hook.at if hook and free_since < hook.at < entry.at else entry.at)
        run.is_logged = True
        _add_prompt(run, entry)
        self._unsent.note(entry)
        if hook:
            _note_hook(run, hook)

    def forget_calls(self, calls: list[Call]) -> None:
        """No more news of these will come."""
        self._calls.forget(calls)

    def _begin(self, at: int) -> Run:
        if self.last:
            self.last.conclude()
        if self.exits and self.exits[-1].until > at:
            self.exits[-1].until = at
        self.runs.append(Run(at, self._agent_id, latest=at, hook_runs=self._early_runs))
        self._early_runs = []
        self._responses = ResponseIndex()
        self.is_waiting = False
        return self.runs[-1]

    def _at_work(self, at: int, began: int | None = None) -> Run:
        """The run that work at the time `at` belongs to."""
        run = self.last
        if run and run.ended is not None:
            slack = _SLACK_AFTER_FAILURE if run.failure else _SLACK
            is_late_entry = at <= run.ended + slack
            if run.is_over and not is_late_entry:
                run = None
            elif not run.is_over and (run.failure or not is_late_entry):
                run.resume()
        run = run or self._begin(began or at)
        run.saw_life(at)
        return run

    # What the log says.

    def _block(self, block: log.Block) -> None:
        at = block.at or 0
        run = self.last
        if run is None or self._responses.find(block) is None:
            run = self._at_work(at, block.requested_at)
        run.is_logged = True
        run.saw_life(at)
        self._add_block(run, block, at)

    def _add_block(self, run: Run, block: log.Block, at: int) -> None:
        response = self._responses.find(block) or self._begin_response(run, block, at)
        for request in response.add(block):
            call = self._calls.requested(run, request, at)
            call.is_in_response = True
            call.began_running = call.began_running or self._early_starts.pop(request.id, None)
            response.calls.append(call)

    def _begin_response(self, run: Run, block: log.Block, at: int) -> Response:
        response = Response(id=block.response_id, ended=at, told=self._unsent.take(at))
        if self._previous:
            response.answers = self._previous.calls
        self._responses.add(response)
        run.responses[response.key] = response
        self._previous = response
        return response

    def _call_request(self, entry: log.CallRequest) -> None:
        self._calls.requested(self._at_work(entry.at), entry.request, entry.at)

    def _call_start(self, entry: log.CallStart) -> None:
        call = self._resumed(entry.call_id, entry.at)
        if call is None:  # The line is written at once, and those of the response only when that has ended.
            self._early_starts[entry.call_id] = entry.at
            return
        call.began_running = entry.at
        if call.asked and call.answered is None:
            call.answer(max(entry.at, call.asked), "allow")
            self.is_waiting = False

    def _call_result(self, result: log.CallResult) -> None:
        if (call := self._resumed(result.call_id, result.at or 0)) and (run := self.last):
            call.logged = result
            call.result_number = next(self._result_numbers)
            call.launched = result.launched or call.launched
            call.hook_runs += [result.refusal] if result.refusal else []
            if result.outcome == "denied" and result.at:
                call.answer(result.at, "deny")
            if run.ended is None:
                run.saw_life(result.at or 0)

    def _resumed(self, call_id: str, at: int) -> Call | None:
        """The call with this id. One that was deferred runs in a later turn, as a call of that one."""
        call = self._calls.get(call_id)
        if call and call.logged and call.logged.outcome == "deferred":
            return self._calls.requested(
                self._at_work(at), ToolRequest(id=call_id, name=call.name, input=call.input), at
            )
        return call

    def _compacted(self, event: Compacted) -> None:
        run = self.last
        if event.trigger == "manual" and not (run and run.ended is None and not run.responses):
            run = self._begin(event.started)
            run.origin = "user"
        run = run if run and event.trigger == "manual" else self._at_work(event.at, event.started)
        run.is_logged = True
        run.compactions.append(event)
        run.saw_life(event.at)
        if event.keeps_only_prompt or not event.keeps_latest:
            self._previous = None  # Its results were sent to be summarised.
        if event.trigger == "manual":
            run.end(event.at)

    def _incident(self, event: Incident) -> None:
        if self.last:
            self.last.incidents.append(event)

    def _totals(self, totals: log.Totals) -> None:
        if self.exits and self.exits[-1].until == math.inf:  # That process began no turn.
            earlier = self.exits.pop().totals.increment
            both = (
                None
                if None in (earlier, totals.increment)
                else [*(earlier or {}).items(), *(totals.increment or {}).items()]
            )
            totals = replace(totals, increment=None if both is None else by_model(both))
        self.exits.append(Exit(totals, int(self.exits[-1].until) if self.exits else 0))

    def _hook_run(self, entry: log.HookRun) -> None:
        owner = self._calls.get(entry.call_id) or self.last
        if owner and not (isinstance(owner, Run) and owner.is_over):
            owner.hook_runs.append(entry)
        else:  # Such as one at SessionStart, which comes before the turn that it prepares.
            self._early_runs.append(entry)

    def _ending(self, entry: log.Ending) -> None:
        if self.last:
            self.last.last_words = entry.answer or self.last.last_words
            self.last.end(entry.at, entry.failure, entry.is_final)

    def _continuation(self, entry: log.Continuation) -> None:
        if self.last and not self.last.is_over:
            self.last.resume()
            self.last.saw_life(entry.at)

    def _subagent_note(self, note: log.SubagentNote) -> None:
        if note.at and not self.runs:
            self._begin(note.at)
        for run in self.runs:
            run.name = run.name or note.name
            run.call_id = run.call_id or note.call_id
            run.description = note.description
            run.workflow = note.workflow
        if self.last and note.is_finished and self.last.has_answered:
            self.last.conclude()

    # What hooks say.

    def _prompt_submitted(self, event: HookEvent) -> None:
        """The log does not have this prompt, or not yet."""
        key = event.prompt_id, event.stamp
        earlier = next((run for run in self.runs if any(key) and (run.prompt_id, run.stamp) == key), None)
        if earlier and earlier.ended is not None:
            return  # It was delivered twice.
        run = self.last if self.last and self.last.ended is None else None
        if run and run.is_logged and (earlier or not event.prompt_id):
            return  # It was typed during the turn, and the log will say what became of it.
        is_repeat = run and not (any(key) or run.calls) and any(each.digest == event.digest for each in run.prompts)
        if run is None or not (earlier or event.joins or event.agent_id or is_repeat):
            run = self._begin(event.at)
        if not any(each.digest == event.digest for each in run.prompts):
            prompt = log.PromptEntry(event.at, event.prompt or "", event.prompt_id, event.origin, event.task_id)
            prompt.digest = event.digest
            prompt.joins = bool(run.prompts)
            _add_prompt(run, prompt)
            self._unsent.note(prompt)
        run.stamp = run.stamp or event.stamp

    def _started(self, event: HookEvent) -> None:
        if self.last is None or self.last.ended is not None:
            self._begin(event.at)

    def _stopped(self, event: HookEvent) -> None:
        run = self.last
        if run is None and event.stop_hook_active:  # The first Stop was exported before it was refused.
            run = self._begin(event.at)
        if run:
            run.last_words = event.last_assistant_message or run.last_words
            run.end(event.at, for_good=self._stops_are_final)

    def _failed(self, event: HookEvent) -> None:
        failure = INTERRUPTED if event.kind == "Interrupt" else Failure("api_error", event.error)
        run = self.last
        # The agent does not wait for this hook, so it may come when the next turn has begun.
        own = [each for each in self.runs if event.prompt_id and each.prompt_id == event.prompt_id]
        if own and own[-1] is not run and own[-1].failure:
            own[-1].end(event.at, failure)
            return
        went_on = run and run.is_over and not run.failure and event.at > (run.ended or 0) + SECOND
        if event.kind == "StopFailure" and self._agent_id is None and (went_on or (run is None and self._is_continued)):
            run = self._begin(event.at)
        if run:
            run.end(event.at, failure)

    def _came_to_rest(self, event: HookEvent) -> None:
        if self.last and event.kind == "Idle":  # With no word of an ending, a person stopped it.
            self.last.conclude(event.at, INTERRUPTED)
        elif self.last and (event.kind == "SessionEnd" or event.notification_type == "idle_prompt"):
            self.last.conclude(event.at, UNKNOWN)

    def _before_call(self, event: HookEvent) -> None:
        run = self.last
        if run and self._calls.is_repeat(event, run):
            return
        if run and run.ended is not None and not run.is_over and event.prompt_id in (None, run.prompt_id):
            run.resume()
        if run is None or run.ended is not None:
            run = self._begin(event.at)
        self._calls.before(event, run)

    def _after_call(self, event: HookEvent) -> None:
        if not (self.runs or self._is_continued):  # The hooks were installed while it ran.
            self._begin(event.at)
        if self.last:
            self._calls.after(event, self.last)

    def _model(self, event: HookEvent) -> None:
        """A piece of a response, from an agent that has no log."""
        if self.last is None or event.response_id is None:
            return
        block = log.Block(event.response_id, event.at, event.model, requested_at=event.started)
        if event.last_assistant_message:
            block.parts.append(Answer(text=event.last_assistant_message))
        if event.call_id:
            block.parts.append(ToolRequest(id=event.call_id, name=event.tool_name or "", input=None))
        if event.outcome == "error":
            block.failure = Failure("api_error", event.error)
        elif event.tokens:
            block.at = None  # These come only when its tools have ended, so this is not the response's end.
            block.usage = Usage(*event.tokens)  # type: ignore[arg-type]  # There are only counts.
            block.cost = event.cost
            block.stop_reason = event.finish_reason
            block.is_final = True
        self._add_block(self.last, block, event.at)


def _joins(entry: log.PromptEntry, run: Run) -> bool:
    is_same_prompt = entry.prompt_id is not None and entry.prompt_id == run.prompt_id
    if run.prompts and run.prompts[0].is_command and not entry.joins:  # A fork gives all its copies one prompt id.
        return False
    if entry.joins:
        return True
    # News of several tasks may go to the model in one request.
    is_more_news = entry.task_id is not None and all(prompt.task_id for prompt in run.prompts)
    return not run.responses and (is_same_prompt or is_more_news or not run.prompts)


def _add_prompt(run: Run, prompt: log.PromptEntry) -> None:
    if not run.prompts:
        run.origin = prompt.origin
        run.prompt_id = prompt.prompt_id
    run.permission_mode = prompt.permission_mode or run.permission_mode
    run.prompts.append(prompt)
    run.saw_life(prompt.at)


def _note_hook(run: Run, event: HookEvent) -> None:
    run.is_hooked = True
    run.permission_mode = event.permission_mode or run.permission_mode
    run.traceparent = run.traceparent or event.traceparent
    run.name = run.name or event.agent_type
    run.parent_agent_id = run.parent_agent_id or event.parent_agent_id
    if not run.prompts:
        run.prompt_id = run.prompt_id or event.prompt_id
    if run.ended is None:
        run.saw_life(event.at)


_ON_ENTRY: dict[type, Callable[[Assembly, Any], None]] = {
    log.Block: Assembly._block,
    log.CallRequest: Assembly._call_request,
    log.CallStart: Assembly._call_start,
    log.CallResult: Assembly._call_result,
    log.HookRun: Assembly._hook_run,
    log.Ending: Assembly._ending,
    log.Totals: Assembly._totals,
    Compacted: Assembly._compacted,
    **dict.fromkeys([ModelChanged, ModelRetried], Assembly._incident),
    log.Continuation: Assembly._continuation,
    log.SubagentNote: Assembly._subagent_note,
}
_ON_EVENT: dict[str, Callable[[Assembly, HookEvent], None]] = {
    "UserPromptSubmit": Assembly._prompt_submitted,
    **dict.fromkeys(["SubagentStart", "Woken"], Assembly._started),
    **dict.fromkeys(["Stop", "SubagentStop"], Assembly._stopped),
    **dict.fromkeys(["StopFailure", "Interrupt"], Assembly._failed),
    **dict.fromkeys(["Idle", "Notification", "SessionEnd"], Assembly._came_to_rest),
    "PreToolUse": Assembly._before_call,
    **dict.fromkeys(["PostToolUse", "PostToolUseFailure"], Assembly._after_call),
    "Model": Assembly._model,
}
_ON_CALL: dict[str, Callable[[Calls, HookEvent, Run], None]] = {
    "PostToolBatch": Calls.batch,
    **dict.fromkeys(["PermissionRequest", "PermissionResult"], Calls.permission),
    **dict.fromkeys(["Launched", "Files"], Calls.news),
}
