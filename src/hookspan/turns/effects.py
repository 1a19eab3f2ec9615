"""Whether each hook of a call got what it asked for, by what the call then did.

An answer can be in perfect form and come to nothing. Of several rewrites or masks only one holds, a rewrite that comes
with `allow` is dropped when another hook asks, and the agent throws away one that does not fit the tool.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from .. import events as ev
from ..agents.entries import HookRun

_INVALID_REWRITE = (
    "Its new input does not fit the tool, so the call was refused. Return the whole input, not only what changes."
)
_DROPPED_REWRITE = (
    "Its rewrite was dropped, and the call ran with the model's own input. "
    "If another hook may answer ask, return updatedInput with no permissionDecision, or rewrite in that hook."
)
_OUTDONE_REWRITE = "The call ran with another hook's rewrite, since only one holds. Make all changes in one hook."
_DISCARDED_MASK = (
    "Its new output was discarded, and the model saw the tool's own. "
    "Return an updatedToolOutput with all the fields of tool_response."
)
_OUTDONE_MASK = "The model saw another hook's output, since only one holds. Make all changes in one hook."


def judge(runs: Sequence[HookRun], ending: ev.ToolEnded, *, requested: object, ran: object) -> None:
    """Marks the runs of one call that did not get what they asked for.

    `requested` is the model's input, and `ran` the one that the tool got, or None if that is not known.

    The agent's complaint about a rewrite or a mask names no hook. It is laid at the door of those that gave one, and
    keeps a span of its own only if none of them is known.
    """
    complaints = {run.complains_of: run for run in runs if run.complains_of}
    rewriters = [run for run in runs if run.updated_input is not None]
    maskers = [run for run in runs if run.updated_output is not None]
    _judge_rewrites(rewriters, complaints.get("input"), ending, requested=requested, ran=ran)
    _judge_masks(maskers, complaints.get("output"), ending)


def _judge_rewrites(
    rewriters: Sequence[HookRun], complaint: HookRun | None, ending: ev.ToolEnded, *, requested: object, ran: object
) -> None:
    if complaint:
        # The last rewrite is the one that the agent tried.
        culprit = max(rewriters, key=lambda run: run.at, default=complaint)
        culprit.fail("ignored_answer", _INVALID_REWRITE, closed=True)
    elif _has_run(ending):
        for run in rewriters:
            if mistake := _fault_of_rewrite(run, rewriters, ending, requested=requested, ran=ran):
                run.fail("ignored_answer", mistake)


def _judge_masks(maskers: Sequence[HookRun], complaint: HookRun | None, ending: ev.ToolEnded) -> None:
    was_discarded = complaint is not None
    if complaint and not maskers:
        complaint.fail("ignored_answer", _DISCARDED_MASK)
    for run in maskers:
        if mistake := _fault_of_mask(run, maskers, ending.result, was_discarded=was_discarded):
            run.fail("ignored_answer", mistake)


def _has_run(ending: ev.ToolEnded) -> bool:
    """Whether the tool ran. A rewrite of a call that was refused is beside the point, and no failure."""
    if ending.failure and ending.failure.came_before_running:
        return False
    return ending.outcome in ("ok", "error") or ending.was_running


def _fault_of_rewrite(
    run: HookRun, rewriters: Sequence[HookRun], ending: ev.ToolEnded, *, requested: object, ran: object
) -> str | None:
    """The message that says why this hook's rewrite did not hold. None if it held, or if we cannot tell.

    The agent tidies an input, as by making a path absolute. So it is not enough that another input ran.
    """
    if ran is None:
        return None
    asked = _fields(run.updated_input)
    original = _fields(requested)
    actual = _fields(ran)
    changes = [name for name in asked.keys() | original.keys() if asked.get(name) != original.get(name)]
    if all(actual.get(name) == asked.get(name) for name in changes):
        return None
    if ending.input_was_changed is False:
        return _DROPPED_REWRITE
    if any(_fields(rival.updated_input) == actual for rival in rewriters):
        return _OUTDONE_REWRITE
    if ending.input_was_changed is None and actual == original:
        return _DROPPED_REWRITE
    return None


def _fields(input_: object) -> dict[str, object]:
    """An input's fields without the flags that are off, which the agent fills in or leaves out as it likes."""
    if not isinstance(input_, Mapping):
        return {}
    return {name: value for name, value in input_.items() if value is not False and value is not None}


def _fault_of_mask(run: HookRun, maskers: Sequence[HookRun], result: object, *, was_discarded: bool) -> str | None:
    """The message that says why this hook's new output did not reach the model. None if it did, or if we cannot tell.

    The model gets a text that the tool makes of its output, so a mask is known by its words.
    """
    if was_discarded and len(maskers) == 1:
        return _DISCARDED_MASK
    seen = ""
    if isinstance(result, str):
        seen = result.strip()
    own_texts = set(_texts(run.updated_output))
    if seen in set(_texts(run.tool_output)) - own_texts:
        return _DISCARDED_MASK
    if _shows(run, seen):
        return None
    if was_discarded:
        return _DISCARDED_MASK
    if any(_shows(rival, seen) for rival in maskers if set(_texts(rival.updated_output)) != own_texts):
        return _OUTDONE_MASK
    return None


def _shows(run: HookRun, seen: str) -> bool:
    """Whether the text that the model saw has all the words of this hook's new output."""
    texts = list(_texts(run.updated_output))
    return bool(texts) and all(text in seen for text in texts)


def _texts(output: object) -> Iterator[str]:
    """Each piece of text in a tool's output, however deep it lies."""
    if isinstance(output, str) and output.strip():
        yield output.strip()
    elif isinstance(output, Mapping):
        yield from _texts([value for name, value in output.items() if name != "type"])
    elif isinstance(output, list):
        for member in output:
            yield from _texts(member)
