"""What a request tells the model besides the results of its calls: prompts, and the context that hooks add."""

from __future__ import annotations

from ..agents.entries import ContextEntry, Ending, Entry, PromptEntry
from ..events import Compacted


class Unsent:
    """Follows one agent's log, and keeps what it has gained since the model last answered."""

    def __init__(self) -> None:
        self._entries: list[PromptEntry | ContextEntry] = []
        # So many of the first entries are from turns that were cut short. They go out with the next request.
        self._left_over = 0
        self._answered_at = 0

    def note(self, entry: Entry) -> None:
        """Takes in the log's next entry. For a response, call `take` instead."""
        if isinstance(entry, PromptEntry):
            if not entry.joins:
                self._drop_prompts(unless_sent_with=entry)
            self._entries.append(entry)
        elif isinstance(entry, ContextEntry):
            self._entries.append(entry)
        elif isinstance(entry, Ending):
            self._turn_ended(entry)
        elif isinstance(entry, Compacted):
            self._compacted(entry)

    def take(self, at: int) -> list[PromptEntry | ContextEntry]:
        """Returns all that the request of a new response carried, and starts afresh. `at` is the response's time."""
        self._answered_at = at
        taken = self._entries
        self._entries = []
        self._left_over = 0
        return taken

    def _turn_ended(self, ending: Ending) -> None:
        if ending.failure is None:
            # A fork's copy of a log puts all responses with one id together, and so ahead of what they were told.
            self._entries = [entry for entry in self._entries if entry.at >= self._answered_at]
        elif ending.failure.type == "prompt_blocked":
            self._drop_blocked_prompt()
        else:
            self._left_over = len(self._entries)

    def _compacted(self, compaction: Compacted) -> None:
        """Drops what was sent to be summarised, which the next request does not carry."""
        if not compaction.keeps_latest:
            self.take(compaction.at)
        elif compaction.keeps_only_prompt:
            del self._entries[: self._left_over]
            self._left_over = 0

    def _drop_blocked_prompt(self) -> None:
        """Drops the latest prompt, and all that came after it.

        What was there before it, such as the context of a SessionStart hook, still goes out with the next one.
        """
        for place in reversed(range(self._left_over, len(self._entries))):
            if isinstance(self._entries[place], PromptEntry):
                del self._entries[place:]
                return

    def _drop_prompts(self, unless_sent_with: PromptEntry) -> None:
        """Drops the prompts that led to no response: they were taken back, or the agent answered them by itself."""

        def stays(entry: PromptEntry | ContextEntry) -> bool:
            if isinstance(entry, ContextEntry) or entry.joins or entry.task_id:
                return True
            return not entry.is_command and entry.prompt_id == unless_sent_with.prompt_id

        self._entries[self._left_over :] = filter(stays, self._entries[self._left_over :])
