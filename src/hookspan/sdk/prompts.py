"""Works out which prompts each turn took, which the CLI does not say. That decides whose request its span goes under.

- Prompts that queue up behind a running turn merge into the next one, except slash commands.
- A prompt that is sent while a tool runs is handed to the model with the tool's result, and joins the running turn.
- When background work ends, the CLI *wakes*: it starts a turn of its own. That can race with an application's prompt.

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

_WAKES_WITHIN = 250 * MILLISECOND  # How soon after the end of background work we expect an idle CLI to start its turn.


@dataclass(slots=True, eq=False)
class QueuedPrompt:
    """Something that will start or join a turn: a prompt from the application, or the news that a task has ended.

    Attributes:
        text: What the application sent. It is empty for news.
        at: When it was sent, or when the task ended.
        caller: The context that it was sent in or, for news, that of the turn which launched the task.
        uuid: The id that the application gave its message, if any.
        task_id: The task that has ended. Only news has one.
    """

    text: str
    at: int
    caller: Context | None
    uuid: str | None = None
    task_id: str | None = None

    @property
    def is_command(self) -> bool:
        return self.text.startswith("/")


class PromptQueue:
    """The application's prompts that are `waiting` for a turn, and the news of tasks that is. Both are oldest first."""

    def __init__(self) -> None:
        self.waiting: list[QueuedPrompt] = []
        self._news: list[QueuedPrompt] = []

    def add(self, prompt: QueuedPrompt) -> None:
        if prompt.task_id:
            self._news.append(prompt)
        else:
            self.waiting.append(prompt)

    def withdraw(self, prompt: QueuedPrompt | None) -> None:
        """Forgets a prompt that never reached the CLI."""
        self.waiting = [other for other in self.waiting if other is not prompt]

    def start_turn(self, *, free_since: int, text: str | None, origin: str | None) -> list[QueuedPrompt]:
        """Takes what a new turn began with: first what caused it, and then any prompts that were merged into that.

        Args:
            free_since: When the previous turn ended.
            text: The turn's prompt as the CLI has shown it, if it has.
            origin: Who the CLI says began the turn, if it has said.
        """
        if not self.waiting or self._was_woken(free_since, text, origin):
            return self._take_news(text)

        first = self._place_of(text)
        taken = [self.waiting[first]]
        for prompt in self.waiting[first + 1 :]:
            if not _is_merged(prompt, into=taken, free_since=free_since, text=text):
                break
            taken.append(prompt)
        # This drops the prompts before the first too. They went into an earlier turn unnoticed.
        self.waiting = self.waiting[first + len(taken) :]
        return taken

    def absorb(self, before: int) -> list[QueuedPrompt]:
        """Takes the prompts that were sent before this time, while tools ran, and so join the running turn."""
        if not self.waiting and not self._news:
            return []
        # News of that time reaches the model in the same way, and so will wake no turn.
        self._news = [news for news in self._news if news.at >= before]
        taken = [prompt for prompt in self.waiting if prompt.at < before and not prompt.is_command]
        self.waiting = [prompt for prompt in self.waiting if prompt not in taken]
        return taken

    def correct(
        self, *, guessed: list[QueuedPrompt], logged: list[PromptEntry] | None, uuids: list[str] | None
    ) -> list[QueuedPrompt]:
        """Returns the prompts that really joined a turn that has ended, and leaves all the others waiting.

        Args:
            guessed: The prompts that seemed to join it.
            logged: All that the transcript shows it to have taken besides its own prompt. None if the transcript is
                not whole, in which case the guess stands.
            uuids: The result's own list of the prompts that it answers, if it has one. It names only those with a uuid.
        """
        unclaimed = [replace(entry) for entry in logged or ()]  # Copies, since `_claim` changes them.
        joined: list[QueuedPrompt] = []
        still_waiting: list[QueuedPrompt] = []
        for prompt in sorted([*guessed, *self.waiting], key=lambda prompt: prompt.at):
            if prompt.uuid and uuids is not None:
                has_joined = prompt.uuid in uuids
            elif logged is None:
                has_joined = prompt in guessed
            else:
                has_joined = _claim(unclaimed, prompt)
            if has_joined:
                joined.append(prompt)
            else:
                still_waiting.append(prompt)
        self.waiting = still_waiting
        return joined

    def _was_woken(self, free_since: int, text: str | None, origin: str | None) -> bool:
        """Whether the CLI began the turn by itself although a prompt is waiting, by the best evidence that there is."""
        if origin is not None:
            return origin != "user"
        if text is not None:
            return text.startswith(WAKE_PREFIX)

        # There are only the times. News got in first if it came just before the prompt did, or was waiting when the
        # CLI became free just before that. Older news may be of a kind that wakes no turn.
        sent_at = self.waiting[0].at
        for news in self._news:
            in_line_since = news.at
            if sent_at > free_since:
                in_line_since = max(news.at, free_since)
            head_start = sent_at - in_line_since
            if 0 <= head_start < _WAKES_WITHIN:
                return True
        return False

    def _place_of(self, text: str | None) -> int:
        """The place in the queue of the prompt that `text` begins with. Failing that, it is the oldest one's."""
        if text:
            for place, prompt in enumerate(self.waiting):
                if text.startswith(prompt.text):
                    return place
        return 0

    def _take_news(self, text: str | None) -> list[QueuedPrompt]:
        """Takes the news that woke a turn, and returns the first piece. One turn can tell of several tasks."""
        if not self._news:
            return []
        taken = [news for news in self._news if text and str(news.task_id) in text]
        if not taken:  # The text names no task, so take the latest.
            taken = [self._news[-1]]
        first = taken[0]
        # Older news has had its chance, and will wake no turn now.
        self._news = [news for news in self._news if news not in taken and news.at > first.at]
        return [first]


def _is_merged(prompt: QueuedPrompt, *, into: list[QueuedPrompt], free_since: int, text: str | None) -> bool:
    """Whether the CLI has merged a prompt with those before it. Its `text` shows merged prompts a line apart."""
    if text is not None:
        return text.startswith("\n".join(each.text for each in (*into, prompt)))
    had_to_queue = prompt.at < free_since
    return had_to_queue and not prompt.is_command and not into[0].is_command


def _claim(entries: list[PromptEntry], prompt: QueuedPrompt) -> bool:
    """Takes the prompt off the front of the first entry that begins with it, and returns whether there was one.

    Merged prompts stand in one entry, a line apart. So what is left of an entry is there for the next prompt to claim.
    """
    for entry in entries:
        was_sent_in_time = prompt.at <= entry.at + MILLISECOND
        if entry.text and was_sent_in_time and f"{entry.text}\n".startswith(f"{prompt.text}\n"):
            entry.text = entry.text[len(prompt.text) + 1 :]
            return True
    return False
