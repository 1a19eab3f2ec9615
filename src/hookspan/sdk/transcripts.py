"""Finds and follows the transcripts of one CLI process: the session's main one, and one for each subagent.

A frame carries a response's opening token count. The final one is only in a transcript, which the CLI writes a
little later. A `FollowedTranscript` therefore keeps what the file has said of each response until a conversation comes
to ask for it. The main transcript also shows which prompts the CLI really took in, and when.

The main transcript is `projects/PROJECT/SESSION.jsonl` in the CLI's own folder, and those of the subagents are in
`projects/PROJECT/SESSION/subagents/`.
"""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Callable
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
    """A transcript that the CLI is still writing. `find` says where the file is now, if it is not at `path`.

    Attributes:
        latest: The time of the last response in the file.
        shape: The hash of the system prompt and tools in the last request.
        hook_runs: The runs of command hooks that it has shown, until the connection takes them.
        summarised_results_at: The time of the last compaction that kept the prompt and no results.
        marks_writing_calls: Whether its CLI writes a `call-started` line for each call that may write.
    """

    def __init__(
        self, path: Path, *, since: int, find: Callable[[FollowedTranscript], Path | None], brief: bool = False
    ) -> None:
        super().__init__(path, since, brief)
        self.latest = 0
        self.shape: str | None = None
        self.hook_runs: list[HookRun] = []
        self.summarised_results_at = 0
        self.marks_writing_calls = False
        self._find = find
        self._responses: dict[Response, None] = {}  # An ordered set.
        self._index: ResponseIndex[Response] = ResponseIndex()
        self._unsent = Unsent()  # What will be new in the next response's request.

    def read(self) -> list[Entry]:
        """Returns the entries that are new, and keeps what they say of responses and hooks."""
        entries = super().read()
        if self.is_missing:
            path = self._find(self)
            if path and path != self.path:
                self.path = path
                entries = super().read()

        for entry in entries:
            if isinstance(entry, Block):
                self._note_block(entry)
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
        """Adds to a frame's result whether the call only reads, which decides whether it ran beside others."""
        may_write = self.take_start_of(result.call_id)
        if not self.marks_writing_calls or not self.found:
            return
        if not may_write and not result.shows_that_it_ran:
            return  # It may lack the line only because it failed before it started.
        result.only_reads = not may_write

    def forget(self, response: Response) -> None:
        """Frees a response that no conversation will ask for again."""
        del self._responses[response]
        self._index.remove(response)

    def forget_before(self, at: int) -> None:
        """Frees the responses that ended before this time."""
        earlier = [response for response in self._responses if response.ended < at]
        for response in earlier:
            self.forget(response)

    def _note_block(self, block: Block) -> None:
        response = self._index.find(block)
        if response is None:
            at = block.at or 0
            response = Response(id=block.response_id, ended=at, told=self._unsent.take(at))
            self._index.add(response)
            self._responses[response] = None
        response.add(block)
        self.latest = max(self.latest, response.ended)
        if block.shape:
            self.shape = block.shape


@dataclass(frozen=True, slots=True)
class Resumed:
    """The earlier session that a connection continues.

    Attributes:
        session_id: Its id. None stands for the project's latest session.
        fork: Whether the connection goes on under a new id, in a transcript of its own.
    """

    session_id: str | None
    fork: bool


class Transcripts:
    """Knows where the transcripts of one connection are.

    Args:
        config: The CLI's own folder.
        since: When the connection was made. What a transcript has from before then is left unread.
        resumed: The earlier session that the connection continues, if any.

    Attributes:
        session_id: The session whose transcript is followed.
        main: That transcript. It is None until both the session and its project are known.
        are_whole_at_result: Whether this CLI has written its transcripts by the time that it sends a result. The CLI
            of SDK 0.1.x may not have. It is known by its `assistant` frames, which have no time.
    """

    def __init__(self, config: Path, *, since: int, resumed: Resumed | None) -> None:
        self.session_id: str | None = None
        self.main: FollowedTranscript | None = None
        self.are_whole_at_result = False
        self._projects = config / "projects"
        self._project: Path | None = None
        self._since = since
        self._resumed = resumed
        self._prompts: list[PromptEntry] = []

    @property
    def expects_main(self) -> bool:
        """Whether the main transcript is worth waiting for after a result. There is none with a remote CLI, say."""
        if self.main is None:
            return False
        return self.main.found or not self.are_whole_at_result

    def started_in(self, cwd: str) -> None:
        """Works out the project's folder from the one that the CLI was started in, unless a hook has named it."""
        if self._project is None:
            self._project = self._projects / re.sub("[^A-Za-z0-9]", "-", cwd)

    def follow(self, session_id: str | None, path: str | None = None) -> None:
        """Follows the session's transcript, whose `path` a hook may have given. After /clear that is a new file."""
        if not session_id or session_id == self.session_id:
            return
        if path:
            self._project = Path(path).parent
        elif self._project is None:
            self._project = self._project_of_subagents(session_id)
        if self._project:
            self.session_id = session_id
            file = self._project / f"{session_id}.jsonl"
            self.main = FollowedTranscript(file, since=self._since, find=_find_main, brief=True)

    def search_if_missing(self) -> None:
        """Looks in all projects for a main transcript that is not where we expected it.

        We cannot work out the name of every project's folder, and a session may have begun in another project.
        """
        if self.main is None or self.main.found or self.session_id is None:
            return
        if path := self._search(self.session_id):
            self.main.path = path
            self._project = path.parent

    def read_main(self, *, since: int, after: str | None) -> list[PromptEntry]:
        """Reads on in the main transcript, and returns its recent prompts. It forgets the others for good.

        A prompt is recent if it is from the time `since` or later, or if it follows the block whose uuid is `after`.
        """
        if self.main:
            self._prompts += [entry for entry in self.main.read() if isinstance(entry, PromptEntry)]
        self._prompts = [prompt for prompt in self._prompts if prompt.at >= since or (after and prompt.after == after)]
        return self._prompts

    def of_subagent(self, agent_id: str, since: int | None) -> FollowedTranscript | None:
        """A new reader of a subagent's transcript. There is none until the main transcript is known."""
        if self.main is None:
            return None
        self.search_if_missing()
        path = subagent_path(self.main.path, agent_id)
        return FollowedTranscript(path, since=since or self._since, find=partial(_find_subagent, self.main))

    def of_resumed_session(self) -> Path | None:
        """The transcript that a resumed or forked session took its running totals from."""
        if self._resumed is None:
            return None
        if self._resumed.session_id:
            return self._search(self._resumed.session_id)
        if self.main is None:
            return None
        if not self._resumed.fork:
            return self.main.path
        # It forked from the project's latest session, which is now the latest but for its own.
        others = [path for path in self.main.path.parent.glob("*.jsonl") if path != self.main.path]
        return max(others, key=os.path.getmtime, default=None)

    def of_earlier_turns(self, session_id: str | None) -> Path | None:
        """The transcript in which to look for a deferred call: the resumed session's, or else this session's."""
        if self._resumed and self._resumed.session_id:
            return self._search(self._resumed.session_id)
        if session_id:
            return self._search(session_id)
        if self.main:
            return self.main.path
        return None

    def _project_of_subagents(self, session_id: str) -> Path | None:
        """Finds the project by the session's folder for subagents, which is there before its own transcript is."""
        folder = self._in_any_project(glob.escape(session_id))
        if folder is None:
            return None
        return folder.parent

    def _search(self, session_id: str) -> Path | None:
        """Finds a session's transcript, in this project or else in any."""
        if not re.fullmatch(r"[\w-]+", session_id):  # It goes into a path and a pattern.
            return None
        name = f"{session_id}.jsonl"
        if self._project and os.path.isfile(self._project / name):
            return self._project / name
        return self._in_any_project(name)

    def _in_any_project(self, pattern: str) -> Path | None:
        try:
            return next(self._projects.glob(f"*/{pattern}"), None)
        except OSError:
            return None


def _find_main(main: FollowedTranscript) -> Path | None:
    """Where the CLI has moved the main transcript to."""
    if not main.found:
        return None  # It has not moved. It has not been written yet.
    return moved_to(main.path)


def _find_subagent(main: FollowedTranscript, own: FollowedTranscript) -> Path | None:
    """Where a subagent's transcript is. It moves with the main one, and a workflow has a folder for its subagents."""
    folder = subagent_path(main.path, "").parent
    name = own.path.name
    for path in (folder / name, *folder.glob(f"workflows/*/{name}")):
        if os.path.isfile(path):
            return path
    return None
