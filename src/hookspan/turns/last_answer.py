"""The last answer of a turn or a subagent."""

from __future__ import annotations

from dataclasses import replace

from ..agents.entries import Block
from ..tools import ANSWER_TOOL
from .responses import Response


def finish_last_response(last: Response, handed_back: Block) -> None:
    """Gives a subagent's last response the final count that it was handed back with.

    Before Claude Code 2.1.358, a subagent's own log may keep the provisional count for good.
    """
    if last.is_final or last.usage is None or handed_back.usage is None:
        return
    # What is handed back has no id. But no two responses of one conversation have the same input.
    is_same_response = replace(handed_back.usage, output_tokens=last.usage.output_tokens) == last.usage
    if is_same_response:
        last.finish(handed_back.usage, handed_back.stop_reason)


def answer_of(last: Response | None) -> object:
    """What a turn or a subagent answered: the text of its last response, or the structured answer in it."""
    if last is None:
        return None
    return structured_answer_in(last) or last.text or None


def structured_answer_in(response: Response) -> object:
    """The response's structured answer, if any. That is the input of a call, which the agent must have accepted."""
    for call in response.calls:
        if call.name == ANSWER_TOOL and call.result and call.result.outcome == "ok":
            return call.input
    return None
