"""Which prompts a turn took. That decides whose request a turn's span goes under, and the CLI does not say.

- Prompts that queue up behind a running turn merge into the next one, except slash commands.
- A prompt that is sent while a tool runs is handed to the model with the tool's result, and joins the running turn.
- When background work ends, the CLI starts a turn of its own. That can race with a prompt of the application's.

`PromptQueue` guesses from times when a span must start (`start_turn`, `absorb`). At the turn's end it checks the guess
against the transcript (`correct`), since one wrong guess left standing would put every later turn under the wrong
request.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from opentelemetry.context import Context

from .._json import MILLISECOND
from ..agents.entries import PromptEntry
from ..tools import WAKE_PREFIX

_WAKES_WITHIN = 250 * MILLISECOND


@dataclass(slots=True, eq=False)
class QueuedPrompt:
    """A prompt from the application or, with a `task_id`, the news that background work has ended."""

    text: str
    at: int
    caller: Context | None
    uuid: str | None = None
    task_id: str | None = None

    @property
    def is_command(self) -> bool:
        return self.text.startswith("/")


class PromptQueue:
    def __init__(self) -> None:
        self.waiting: list[QueuedPrompt] = []
        self._wakes: list[QueuedPrompt] = []

    def add(self, prompt: QueuedPrompt) -> None:
        queue = self._wakes if prompt.task_id else self.waiting
        queue.append(prompt)

    def withdraw(self, prompt: QueuedPrompt | None) -> None:
        """It never reached the CLI."""
        self.waiting = [other for other in self.waiting if other is not prompt]

    def start_turn(self, free_since: int, text: str | None, woken: bool | None) -> list[QueuedPrompt]:
        """Takes the prompts of a turn that began after `free_since`. `text` and `woken` are evidence, if any."""
        if woken is None:
            woken = self._seems_woken(free_since) if text is None else text.startswith(WAKE_PREFIX)
        if woken or not self.waiting:
            return self._take_wake(text)
        # A prompt before the one that the CLI shows went into an earlier turn unnoticed.
        first = next((n for n, prompt in enumerate(self.waiting) if text and text.startswith(prompt.text)), 0)
        taken = [self.waiting[first]]
        for prompt in self.waiting[first + 1 :]:
            if text is None:
                is_merged = prompt.at < free_since and not prompt.is_command and not taken[0].is_command
            else:
                is_merged = text.startswith("\n".join(each.text for each in (*taken, prompt)))
            if not is_merged:
                break
            taken.append(prompt)
        self.waiting = self.waiting[first + len(taken) :]
        return taken

    def absorb(self, before: int) -> list[QueuedPrompt]:
        """Takes what was sent while tools ran."""
        if not (self.waiting or self._wakes):
            return []
        self._wakes = [wake for wake in self._wakes if wake.at >= before]
        taken = [prompt for prompt in self.waiting if prompt.at < before and not prompt.is_command]
        self.waiting = [prompt for prompt in self.waiting if prompt not in taken]
        return taken

    def correct(
        self, guessed: list[QueuedPrompt], logged: list[PromptEntry] | None, uuids: list[str] | None
    ) -> list[QueuedPrompt]:
        """The prompts that really joined a turn. `logged` is all else that it took in, if its transcript is whole."""
        unclaimed = [replace(entry) for entry in logged or ()]
        joined: list[QueuedPrompt] = []
        left: list[QueuedPrompt] = []
        for prompt in sorted([*guessed, *self.waiting], key=lambda prompt: prompt.at):
            if prompt.uuid and uuids is not None:
                has_joined = prompt.uuid in uuids
            elif logged is None:
                has_joined = prompt in guessed
            else:
                has_joined = _claim(unclaimed, prompt)
            (joined if has_joined else left).append(prompt)
        self.waiting = left
        return joined

    def _take_wake(self, text: str | None) -> list[QueuedPrompt]:
        named = [wake for wake in self._wakes if text and str(wake.task_id) in text]
        taken = named or self._wakes[-1:]
        self._wakes = [wake for wake in self._wakes if wake not in taken and wake.at > taken[0].at]
        return taken[:1]

    def _seems_woken(self, free_since: int) -> bool:
        """Whether background work ended just before the waiting prompt was sent, and so got in first."""
        if not self.waiting:
            return True
        sent = self.waiting[0].at
        return sent > free_since and any(0 <= sent - max(wake.at, free_since) < _WAKES_WITHIN for wake in self._wakes)


def _claim(entries: list[PromptEntry], prompt: QueuedPrompt) -> bool:
    """Takes the prompt off the front of the entry that has it. Merged prompts stand in one entry, a line apart."""
    for entry in entries:
        if entry.text and prompt.at <= entry.at + MILLISECOND and f"{entry.text}\n".startswith(f"{prompt.text}\n"):
            entry.text = entry.text[len(prompt.text) + 1 :]
            return True
    return False
