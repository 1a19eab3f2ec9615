"""Recovers from the transcript what a turn did while its client was closing.

The CLI works on while it is being closed, and no one reads its frames then.
"""

from __future__ import annotations

import time

from .. import events as ev
from ..agents.claude.transcript import Transcript
from ..agents.entries import Block, CallResult, Ending, Entry, PromptEntry
from .conversation import Conversation

_KILLED = (137, 143)  # What a command exits with when the CLI is shut down under it: SIGKILL and SIGTERM.


def replay(conversation: Conversation, since: int) -> None:
    """Adds the blocks and results of the first turn after `since`. The conversation ignores those that it has had."""
    if conversation.transcript is None:
        return
    now = time.time_ns()
    has_responded = False
    # Read the file anew: the conversation's own reader skips the text and the results, which frames usually bring.
    for entry in Transcript(conversation.transcript.path, since).read():
        if isinstance(entry, Block):
            conversation.add_block(entry, now, from_frame=False)
            has_responded = True
        elif isinstance(entry, CallResult):
            was_killed = entry.failure is not None and entry.failure.exit_code in _KILLED
            conversation.add_result(entry.given(interrupted=was_killed), now)
        elif has_responded and _is_between_turns(entry):
            return


def _is_between_turns(entry: Entry) -> bool:
    """Whether the entry is the prompt of another turn, or the interrupt that ended this one."""
    if isinstance(entry, PromptEntry):
        return entry.prompt_id is not None
    return isinstance(entry, Ending) and entry.failure is ev.INTERRUPTED
