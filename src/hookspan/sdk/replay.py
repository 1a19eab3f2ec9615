"""The CLI works on while it is being closed, and no one reads its frames then. Its transcript has that work."""

from __future__ import annotations

import time

from .. import events as ev
from ..agents.claude.transcript import Transcript
from ..agents.entries import Block, CallResult, Ending, PromptEntry
from .conversation import Conversation

_KILLED = (137, 143)  # What a command exits with when the CLI is shut down under it.


def replay(conversation: Conversation, since: int) -> None:
    if conversation.transcript is None:
        return
    now = time.time_ns()
    has_answered = False
    for entry in Transcript(conversation.transcript.path, since).read():
        if isinstance(entry, Block):
            conversation.add_block(entry, now, from_frame=False)
            has_answered = True
        elif isinstance(entry, CallResult):
            was_killed = entry.failure is not None and entry.failure.exit_code in _KILLED
            conversation.add_result(entry.given(interrupted=was_killed), now)
        elif has_answered and _is_between_turns(entry):
            return


def _is_between_turns(entry: object) -> bool:
    if isinstance(entry, PromptEntry):
        return entry.prompt_id is not None
    return isinstance(entry, Ending) and entry.failure is ev.INTERRUPTED
