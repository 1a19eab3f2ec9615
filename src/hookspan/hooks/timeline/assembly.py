"""The runs of one agent, the main one or a subagent, while they are being put together.

A run is a turn of the main agent, or one stretch of a subagent's work. Two sources tell of runs: the agent's log, and
the events that our hooks were sent. Either is enough for whole turns. An import has only the log. opencode has
only hooks, and unlike other agents' hooks, they tell of model responses too.

An `Assembly` holds what is known so far, and has the steps that both sources need. Three modules drive it:

    feeding       merges the two sources in order of time, and hands each item to one of the next two
    from_log      says what each kind of log entry does to the assembly
    from_hooks    says what each kind of hook event does to it

Both sources tell of the same tool calls. `calls.CallIndex` joins what they say of one call.

An agent has one run at a time, so nearly all news is about the last one. The hard question is whether news belongs to
that run or begins another, and the run's state (`RunState`, in `runs.py`) decides it:

    a prompt                      begins a run, unless it joins the last one
    a response or a new call      belongs to the running one; with none, the agent has begun a run by itself
    a Stop hook                   makes it STOPPED: another hook may still send the agent back to work
    a failure in the log          makes it STOPPED too, if the agent may try again
    the log's final ending        makes it OVER, as do a failure hook, the next run and the session's end

Work resumes a STOPPED run. A run that is OVER never resumes: later work begins another. But work that is dated just
after a run's end is one of that run's last entries, and joins it without changing its state.

Where two items must be matched by what they say, these modules compare digests that were taken before the gate. So no
privacy policy can change the shape of the result. Every time is in nanoseconds since the epoch.

A `HookRun` is not a run in this sense. It is the log's record that someone else's hook was executed.
"""

from __future__ import annotations

from ..._json import MILLISECOND, SECOND
from ...agents.entries import Block, HookRun, PromptEntry
from ...events import ToolRequest
from ...turns.inputs import Unsent
from ...turns.responses import Response, ResponseIndex
from .calls import CallIndex
from .exits import Exits
from .runs import Run

# How long after a run's end its last entries may be dated. Logs and hooks take their times at different moments.
_SLACK = 50 * MILLISECOND
_SLACK_AFTER_FAILURE = 2 * SECOND


class Assembly:
    """What is known so far of one agent's runs. Items must reach it in order of time.

    Attributes:
        agent_id: The subagent's id, or None for the main agent.
        stops_are_final: Whether a Stop hook makes a run OVER at once. It does for an agent that has no log which
            marks its endings, since no later word would come.
        is_continued: Whether earlier runs of the session have been exported and forgotten. News that belongs to no
            run is then late news of one of those.
        runs: The result, oldest first. All but the last are OVER.
        calls: Finds a tool call of any of the runs.
        exits: The totals that the agent's processes wrote as they exited.
        unsent: The prompts and the hooks' context that the next request will carry to the model.
        is_waiting: Whether the agent waits for a person. Only `hookspan sessions` shows it, and no span does.
    """

    def __init__(self, agent_id: str | None, *, stops_are_final: bool, is_continued: bool) -> None:
        self.agent_id = agent_id
        self.stops_are_final = stops_are_final
        self.is_continued = is_continued
        self.runs: list[Run] = []
        self.calls = CallIndex()
        self.exits = Exits()
        self.unsent = Unsent()
        self.is_waiting = False
        self._hooks_between_runs: list[HookRun] = []
        self._responses_of_last_run: ResponseIndex[Response] = ResponseIndex()
        # The next response answers this one's calls, even if it comes in a later run.
        self._previous_response: Response | None = None

    @property
    def last(self) -> Run | None:
        """The latest run, in whatever state."""
        if not self.runs:
            return None
        return self.runs[-1]

    @property
    def running(self) -> Run | None:
        """The latest run, if nothing has ended it yet."""
        run = self.last
        if run and run.is_running:
            return run
        return None

    def begin_run(self, at: int) -> Run:
        """Begins a run. The one before it is then over, whether or not anything has said so."""
        if self.last:
            self.last.conclude()
        self.exits.note_run_began(at)

        run = Run(started=at, agent_id=self.agent_id, latest=at, hook_runs=self._hooks_between_runs)
        self.runs.append(run)
        self._hooks_between_runs = []
        self._responses_of_last_run = ResponseIndex()
        self.is_waiting = False
        return run

    def run_for_work(self, at: int, began: int | None = None) -> Run:
        """The run that a piece of work from the log belongs to. This resumes or begins one if the work shows the need.

        `at` is when the work was logged. `began` is when it began, if that is known, and only dates a new run.
        """
        run = self.last
        if run is None or (run.is_over and _is_after_end(run, at)):
            # No prompt came first, so the agent went to work by itself.
            run = self.begin_run(began or at)
        elif run.is_stopped and (run.failure or _is_after_end(run, at)):
            # It was not the end after all: a hook refused the Stop, or the agent tried again after the failure.
            run.resume()
        # In any other case the run is running, or this is one of its last entries.
        run.saw_life(at)
        return run

    def resume_if_deferred(self, call_id: str | None, at: int) -> None:
        """Takes a sign of life of a call. One that a hook deferred runs in a turn of its own, as a new call of that."""
        call = self.calls.get(call_id)
        if call is None or call.logged is None or call.logged.outcome != "deferred":
            return
        run = self.run_for_work(at)
        if not run.prompts:
            run.origin = "deferred"
        self.calls.requested(run, ToolRequest(id=call.logged.call_id, name=call.name, input=call.input), at)

    def add_prompt(self, run: Run, prompt: PromptEntry) -> None:
        """Adds a prompt to the run, and to what the next request carries."""
        run.add_prompt(prompt)
        self.unsent.note(prompt)

    def has_response_of(self, block: Block) -> bool:
        """Whether the block continues a response that the last run has already."""
        return self._responses_of_last_run.find(block) is not None

    def add_block(self, block: Block, at: int) -> Response:
        """Adds a piece of a response to the last run, with the tool calls that it asks for. Returns the response."""
        run = self.runs[-1]
        response = self._responses_of_last_run.find(block)
        if response is None:
            response = self._begin_response(run, block, at)
        for request in response.add(block):
            response.calls.append(self.calls.requested_in_response(run, request, at))
        return response

    def forget_previous_response(self) -> None:
        """Keeps the results of the latest response's calls out of the next response's input."""
        self._previous_response = None

    def keep_for_next_run(self, hook_run: HookRun) -> None:
        """Holds the record of a hook that was executed while no run was open, until the next run begins."""
        self._hooks_between_runs.append(hook_run)

    def _begin_response(self, run: Run, block: Block, at: int) -> Response:
        """Begins a response. Its request carried all that was unsent, and the results of the previous one's calls."""
        response = Response(id=block.response_id, ended=at, told=self.unsent.take(at))
        if run.origin == "deferred" and not run.responses:
            response.answers = list(run.calls)  # The response that asked for them has only their deferral.
        elif self._previous_response:
            response.answers = self._previous_response.calls
        self._previous_response = response

        self._responses_of_last_run.add(response)  # This gives it its key.
        run.responses[response.key] = response
        return response


def _is_after_end(run: Run, at: int) -> bool:
    """Whether work at this time came after the run's end, and is not just one of its last entries, dated late."""
    assert run.ended is not None
    if run.failure:
        return at > run.ended + _SLACK_AFTER_FAILURE
    return at > run.ended + _SLACK
