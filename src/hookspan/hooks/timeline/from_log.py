"""What each kind of entry in an agent's log does to its `Assembly`. The table at the end lists the kinds."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ...agents import entries as log
from ...events import INTERRUPTED, Compacted, Incident, ModelChanged, ModelRetried
from .assembly import Assembly
from .runs import Run


def take_entry(assembly: Assembly, entry: log.Entry) -> None:
    """Takes the next entry of the log."""
    if isinstance(entry, log.PromptEntry):
        take_prompt(assembly, entry)
        return
    assembly.unsent.note(entry)  # This is all that is done with the context that a hook adds.
    if handler := _HANDLERS.get(type(entry)):
        handler(assembly, entry)


# Prompts.


def take_prompt(assembly: Assembly, prompt: log.PromptEntry, hooked_at: int | None = None) -> Run | None:
    """Takes a prompt from the log, and returns its run. A command that is answered on the side has none.

    `hooked_at` is the time of the prompt's UserPromptSubmit hook, if it had one.
    """
    run = assembly.last
    if run and run.only_compacts and not run.prompts and prompt.is_command:
        # The log has /compact after the compaction that it caused, which has begun the run already.
        run.started = min(run.started, prompt.at)
    elif run and not run.is_over and _joins(prompt, run):
        run.resume()
    elif run and run.is_running and run.open_calls and prompt.is_command and hooked_at is None:
        return None  # Such as /cost, typed while a tool runs.
    else:
        run = assembly.begin_run(_start_of_run(prompt, hooked_at, previous=run))
    run.is_logged = True
    assembly.add_prompt(run, prompt)
    return run


def _joins(prompt: log.PromptEntry, run: Run) -> bool:
    """Whether the prompt goes to the model within this run."""
    if prompt.joins:
        return True
    if run.responses:
        return False
    if not run.prompts:
        return True
    # This comes before the test of the ids, because a fork gives all the prompts that it copies one id.
    if run.prompts[0].is_command:
        return False
    if prompt.prompt_id is not None and prompt.prompt_id == run.prompt_id:
        return True
    return prompt.task_id is not None and run.awaits_more_news


def _start_of_run(prompt: log.PromptEntry, hooked_at: int | None, previous: Run | None) -> int:
    """A run starts at its prompt's hook, unless that fired while the agent was still busy with the previous run."""
    free_since = 0
    if previous:
        free_since = previous.last_moment
    if hooked_at is not None and free_since < hooked_at < prompt.at:
        return hooked_at
    if prompt.joins:  # It is dated when it was queued, which may be several runs ago.
        return max(prompt.at, free_since)
    return prompt.at


# Responses and tool calls.


def _take_block(assembly: Assembly, block: log.Block) -> None:
    """Only a new response can resume or begin a run. More of a known one goes to its run, however late it is."""
    at = block.at or 0
    run = assembly.last
    if run is None or not assembly.has_response_of(block):
        run = assembly.run_for_work(at, began=block.requested_at)
    run.is_logged = True
    run.saw_life(at)
    assembly.add_block(block, at)


def _take_call_request(assembly: Assembly, entry: log.CallRequest) -> None:
    assembly.resume_if_deferred(entry.request.id, entry.at)
    run = assembly.run_for_work(entry.at)
    assembly.calls.requested(run, entry.request, entry.at)


def _take_call_start(assembly: Assembly, entry: log.CallStart) -> None:
    assembly.resume_if_deferred(entry.call_id, entry.at)
    call = assembly.calls.get(entry.call_id)
    if call is None:
        # This line is written at once, and those of the response that asks for the call only when that has ended.
        assembly.calls.note_early_start(entry.call_id, entry.at)
        return
    call.began_running = entry.at
    if call.asked and call.answered is None:  # It runs, so the person has allowed it.
        call.answer(max(entry.at, call.asked), "allow")
        assembly.is_waiting = False


def _take_call_result(assembly: Assembly, result: log.CallResult) -> None:
    at = result.at or 0
    assembly.resume_if_deferred(result.call_id, at)
    call = assembly.calls.get(result.call_id)
    if call is None:
        return
    assembly.calls.add_logged_result(call, result)
    if run := assembly.running:
        run.saw_life(at)


# What else happens in a run.


def _take_compaction(assembly: Assembly, compaction: Compacted) -> None:
    """An automatic compaction is part of the run that needed it. One that the user asked for is a whole turn."""
    is_manual = compaction.trigger == "manual"
    if is_manual:
        run = _run_for_manual_compaction(assembly, compaction)
    else:
        run = assembly.run_for_work(compaction.at, began=compaction.started)
    run.is_logged = True
    run.compactions.append(compaction)
    run.saw_life(compaction.at)
    if compaction.keeps_only_prompt or not compaction.keeps_latest:
        assembly.forget_previous_response()  # The results of its calls were sent to be summarised.
    if is_manual:
        run.end(compaction.at)


def _run_for_manual_compaction(assembly: Assembly, compaction: Compacted) -> Run:
    run = assembly.running
    if run and not run.responses:  # The command has begun it.
        return run
    run = assembly.begin_run(compaction.started)
    run.origin = "user"
    return run


def _take_incident(assembly: Assembly, incident: Incident) -> None:
    if assembly.last:
        assembly.last.incidents.append(incident)


def _take_hook_run(assembly: Assembly, hook_run: log.HookRun) -> None:
    """Gives a run of someone else's hook to the call that it guarded, or else to the agent's run."""
    call = assembly.calls.get(hook_run.call_id)
    run = assembly.last
    if call:
        call.hook_runs.append(hook_run)
    elif run and not run.is_over:
        run.hook_runs.append(hook_run)
    else:  # Such as one at SessionStart, which comes before the turn that it prepares.
        assembly.keep_for_next_run(hook_run)


def _take_subagent_note(assembly: Assembly, note: log.SubagentNote) -> None:
    """A note is about the subagent as a whole, so each of its runs so far learns from it."""
    if note.at and not assembly.runs:
        assembly.begin_run(note.at)
    for run in assembly.runs:
        run.name = run.name or note.name
        run.call_id = run.call_id or note.call_id
        run.description = note.description
        run.workflow = note.workflow
        run.in_background = note.in_background
    if assembly.last and note.is_finished and assembly.last.has_answered:
        assembly.last.conclude()


# Endings.


def _take_ending(assembly: Assembly, ending: log.Ending) -> None:
    run = assembly.last
    if run is None:
        return
    if ending.failure is INTERRUPTED and run.is_stopped and run.has_broken_off:
        run.resume()  # It had gone on, to run the calls of the stream that was cut.
    run.last_words = ending.answer or run.last_words
    run.end(ending.at, ending.failure, for_good=ending.is_final)


def _take_continuation(assembly: Assembly, continuation: log.Continuation) -> None:
    """Someone else's Stop hook has sent the agent back to work."""
    run = assembly.last
    if run is None:
        return
    # The end of a command that forks is logged even if a hook has refused it just before.
    if not run.is_over or continuation.at <= (run.ended or 0):
        run.resume()
        run.saw_life(continuation.at)


def _take_totals(assembly: Assembly, totals: log.Totals) -> None:
    assembly.exits.add(totals)


_HANDLERS: dict[type, Callable[[Assembly, Any], None]] = {
    log.Block: _take_block,
    log.CallRequest: _take_call_request,
    log.CallStart: _take_call_start,
    log.CallResult: _take_call_result,
    Compacted: _take_compaction,
    ModelChanged: _take_incident,
    ModelRetried: _take_incident,
    log.HookRun: _take_hook_run,
    log.SubagentNote: _take_subagent_note,
    log.Ending: _take_ending,
    log.Continuation: _take_continuation,
    log.Totals: _take_totals,
}
