"""Finds and follows the transcripts of one CLI process.

A frame carries a response's opening token count. The final one is only in a transcript, which the CLI writes a
little later. A `FollowedTranscript` therefore keeps what the file has said of each response until a conversation comes
to ask for it. The main transcript also shows which prompts the CLI really took in, and when.
"""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ..agents.claude.lookups import moved_to
from ..agents.claude.transcript import Transcript, subagent_path
from ..agents.entries import Block, CallResult, Entry, HookRun, PromptEntry
from ..events import Compacted
from ..turns.inputs import Unsent
from ..turns.responses import Response, ResponseIndex


class FollowedTranscript(Transcript):
    """`find` says where the file is now, if it is not at `path`."""

    def __init__(
        self, path: Path, since: int, find: Callable[[FollowedTranscript], Path | None], brief: bool = False
    ) -> None:
        super().__init__(path, since, brief)
        self._find = find
        self.shape: str | None = None  # Of the last request.
        self.hook_runs: list[HookRun] = []  # Until someone takes them.
        self.latest = 0  # The time of the last response in the file.
        self.summarised_results_at = 0  # The time of the last compaction that kept the prompt and no results.
        self.marks_writing_calls = False  # Whether it has a `call-started` line for each call that may write.
        self._responses: dict[Response, None] = {}  # An ordered set.
        self._index: ResponseIndex[Response] = ResponseIndex()
        self._unsent = Unsent()

    def read(self) -> list[Entry]:
        entries = super().read()
        if self.is_missing and (path := self._find(self)) and path != self.path:
            self.path = path
            entries = super().read()
        for entry in entries:
            if isinstance(entry, Block):
                self._note(entry)
            elif isinstance(entry, HookRun):
                self.hook_runs.append(entry)
            else:
                self._unsent.note(entry)
            if isinstance(entry, Compacted) and entry.keeps_only_prompt:
                self.summarised_results_at = entry.at
        return entries

    def response_with(self, block: Block) -> Response | None:
        """What the file has so far of the response that this frame's block belongs to."""
        return self._index.find(block)

    def explain(self, result: CallResult) -> None:
        """Adds to a frame's result what only the transcript knows."""
        may_write = self.take_start_of(result.call_id)
        if self.marks_writing_calls and self.found and (may_write or not result.failure):
            result.only_reads = not may_write

    def forget(self, response: Response) -> None:
        del self._responses[response]
        self._index.remove(response)

    def forget_before(self, at: int) -> None:
        for response in [response for response in self._responses if response.ended < at]:
            self.forget(response)

    def _note(self, block: Block) -> None:
        response = self._index.find(block)
        if response is None:
            response = Response(id=block.response_id, ended=block.at or 0, told=self._unsent.take(block.at or 0))
            self._index.add(response)
            self._responses[response] = None
        response.add(block)
        self.latest = max(self.latest, response.ended)
        self.shape = block.shape or self.shape


@dataclass(frozen=True, slots=True)
class Resumed:
    """The session that a connection continues. Without an id, it is the project's latest."""

    session_id: str | None
    fork: bool


class Transcripts:
    """`since` is when the process was connected: what is older is history."""

    def __init__(self, config: Path, since: int) -> None:
        self.session_id: str | None = None
        self.main: FollowedTranscript | None = None
        self._projects = config / "projects"
        self._project: Path | None = None
        self._since = since
        self._prompts: list[PromptEntry] = []

    def started_in(self, cwd: str) -> None:
        self._project = self._project or self._projects / re.sub("[^A-Za-z0-9]", "-", cwd)

    def follow(self, session_id: str | None, path: str | None = None) -> None:
        """Follows the session's transcript. After /clear that is a new file."""
        if not session_id or session_id == self.session_id:
            return
        if path:
            self._project = Path(path).parent
        elif self._project is None:
            self._project = self._project_of_subagents(session_id)
        if self._project:
            self.session_id = session_id
            self.main = FollowedTranscript(self._project / f"{session_id}.jsonl", self._since, _find_main, brief=True)

    def search_if_missing(self) -> None:
        """For the folder names that we cannot work out, and for sessions that began in another project."""
        if self.main is None or self.main.found or self.session_id is None:
            return
        if path := self._search(self.session_id):
            self.main.path = path
            self._project = path.parent

    def read_prompts(self, since: int, after: str | None) -> list[PromptEntry]:
        """Reads on in the main transcript, and gives its prompts from the time `since` or the block `after`."""
        if self.main:
            self._prompts += [entry for entry in self.main.read() if isinstance(entry, PromptEntry)]
        self._prompts = [prompt for prompt in self._prompts if prompt.at >= since or (after and prompt.after == after)]
        return self._prompts

    def of_subagent(self, agent_id: str, since: int | None) -> FollowedTranscript | None:
        if self.main is None:
            return None
        self.search_if_missing()
        find = partial(_find_subagent, self.main)
        return FollowedTranscript(subagent_path(self.main.path, agent_id), since or self._since, find)

    def history(self, resumed: Resumed) -> Path | None:
        """The transcript that a resumed or forked session took its running totals from."""
        if resumed.session_id:
            return self._search(resumed.session_id)
        if self.main is None:
            return None
        if not resumed.fork:
            return self.main.path
        others = (path for path in self.main.path.parent.glob("*.jsonl") if path != self.main.path)
        return max(others, key=os.path.getmtime, default=None)

    def _project_of_subagents(self, session_id: str) -> Path | None:
        """A session has a folder for its subagents before its own transcript is written."""
        with suppress(OSError):
            for folder in self._projects.glob(f"*/{glob.escape(session_id)}"):
                return folder.parent
        return None

    def _search(self, session_id: str) -> Path | None:
        if not re.fullmatch(r"[\w-]+", session_id):
            return None
        name = f"{session_id}.jsonl"
        if self._project and os.path.isfile(self._project / name):
            return self._project / name
        try:
            return next(self._projects.glob(f"*/{name}"), None)
        except OSError:
            return None


def _find_main(main: FollowedTranscript) -> Path | None:
    return moved_to(main.path) if main.found else None  # Else it has not been written yet.


def _find_subagent(main: FollowedTranscript, own: FollowedTranscript) -> Path | None:
    """It moves with the main one. A workflow keeps those of its subagents in a folder of its own."""
    folder = subagent_path(main.path, "").parent
    places = [folder / own.path.name, *folder.glob(f"workflows/*/{own.path.name}")]
    return next(filter(os.path.isfile, places), None)
