"""Finds the past sessions among a folder's logs, and reads each one whole.

Claude Code's subagents have been logged in four ways: in `SESSION/subagents/`, in `agent-*.jsonl` files beside their
session, as "sidechain" lines within it, and inside its `progress` lines. Each of Codex's has a log of its own that
names its parent. None of them is a session.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from .._json import Json, mapping, mappings, string
from ..events import Compacted
from .claude import lookups
from .claude.log import note_in
from .claude.transcript import Transcript
from .codex.log import Rollout
from .entries import Entry, SubagentNote
from .jsonl import time_of
from .log_files import Report, is_compressed, lines_of, logs_in, uncompressed

T = TypeVar("T")
# The provider, by how the id of a response of Claude's begins.
_CLOUDS = {"msg_bdrk_": "aws.bedrock", "msg_vrtx_": "gcp.vertex_ai"}
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
# How Claude Code names a file of its own to the model. The group is its config folder or its temporary folder.
_OWN_FILE = re.compile(
    r"(?:saved to: |written to: |output_file: |<output-file>)([^\n<>]{1,500}?)[/\\](?:projects|claude[-\d]*)[/\\]"
    r"[^/\\\n]{1,300}[/\\][0-9a-f-]{36}[/\\]"
)
_OPENING_OF_A_RESULT = 2000  # Characters. Such a name stands no later.
# What a reader may raise for a line that is JSON of an unexpected shape.
_DAMAGED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


@dataclass
class PastSession:
    """A session that was found on disk, as far as the first lines of its logs tell.

    `logs` has each file with its subagent's id, which is None for the session's own. `first_response` is the id of its
    first response, and a fork's is its parent's.
    """

    agent: str
    id: str
    logs: list[tuple[str | None, Path]] = field(default_factory=list)
    folder: str | None = None
    provider: str | None = None
    began: int = 0
    first_response: str | None = None
    is_fork: bool = False  # As far as its own log shows.
    size: int = 0  # Of all its logs, in bytes.
    changed: int = 0  # When the last of them was written to.
    parent: str | None = None  # While it is taken for a session, and is a subagent of Codex's.

    @property
    def main(self) -> Path:
        return self.logs[0][1]


def sessions_in(places: Iterable[Path], report: Report) -> list[PastSession]:
    """The sessions whose logs are in these files and folders.

    Each log is in one of the sessions, or is reported with the reason why it is not.
    """
    found = []
    for path in logs_in(places, report):
        try:
            if session := _opening_of(path, report):
                found.append(session)
        except OSError as error:
            report(f"{path} was skipped: {error.strerror}.")

    parents = {each.id: each.parent for each in found if each.parent}
    sessions: dict[tuple[str, str], PastSession] = {}
    for each in sorted(found, key=_precedence):
        for _ in range(16):  # A subagent may have subagents.
            each.id = parents.get(each.id) or each.id
        session = sessions.setdefault((each.agent, each.id), each)
        if session is each:
            continue
        if original := dict(session.logs).get(each.logs[0][0]):
            report(f"{each.main} was skipped: it is taken for a copy of {original}, which has the same id.")
            continue
        session.logs += each.logs
        session.size += each.size
        session.changed = max(session.changed, each.changed)
    return list(sessions.values())


def _precedence(log: PastSession) -> tuple[bool, bool, int]:
    """The order in which logs are taken. A session's own comes first.

    Of two copies, the one that the agent can add to comes first, or else the longer.
    """
    is_subagents = log.logs[0][0] is not None
    return is_subagents, is_compressed(log.main), -log.size


def read(session: PastSession, folders: set[str], report: Report) -> Iterator[tuple[str | None, Entry]]:
    """Each entry with the id of its subagent. `folders` gains those that the agent worked in, or was given."""
    for agent_id, path in session.logs:
        if session.agent != "claude":
            yield from read_log(path, _codex_reader(agent_id), folders, report)
            continue
        yield from read_log(path, _ClaudeLog(session, agent_id, path).entries, folders, report)
        if agent_id:
            yield agent_id, note_in(uncompressed(path).with_suffix(".meta.json"))


def read_log(path: Path, reader: Callable[[Json], Iterable[T]], folders: set[str], report: Report) -> Iterator[T]:
    """What `reader` makes of each line of one log. A damaged line is skipped, and reported."""
    bad = []
    for number, line in lines_of(path, report):
        try:
            if not line:
                raise ValueError("It is no JSON object.")
            folders.update(_folders_in(line))
            yield from reader(line)
        except _DAMAGED:
            bad.append(number)
    if len(bad) == 1:
        report(f"{path}: skipped line {bad[0]}, which could not be read.")
    elif bad:
        report(f"{path}: skipped line {bad[0]} and {len(bad) - 1} more, which could not be read.")


def _folders_in(line: Json) -> Iterator[str]:
    """The folders that a line of either agent's names: where it worked, those that it was given, and its own."""
    yield string(line.get("cwd")) or string(mapping(line.get("payload")).get("cwd")) or ""
    if "attachment" in line:
        environment = mapping(mapping(line["attachment"]).get("snapshot"))
        yield from filter(None, map(string, environment.get("additionalWorkingDirectories") or ()))
    if line.get("type") == "user":  # The log may have been copied, and this process has other folders than that one.
        for text in _texts_in(mapping(line.get("message")).get("content")):
            yield from _OWN_FILE.findall(text, 0, _OPENING_OF_A_RESULT)


def _texts_in(content: object) -> Iterator[str]:
    """The texts in a message's content, and in the tool results that it holds."""
    if isinstance(content, str):
        yield content
    for block in mappings(content):
        yield from _texts_in(block.get("text") or block.get("content"))


class Speakers:
    """Tells whose each line of one of Claude Code's logs is, since older CLIs put subagents' lines in the session's."""

    def __init__(self, session: PastSession, agent_id: str | None) -> None:
        self._agent_id = agent_id
        self._with_logs = dict(session.logs)
        self._sidechains: dict[object, str] = {}  # By each line's id.

    def of(self, line: Json) -> tuple[str | None, Json, str | None] | None:
        """The subagent's id, the line out of any wrapper, and the launching call if the wrapper names it.

        None for a copy of a line that a subagent has in a log of its own.
        """
        agent_id = self._agent_id
        call_id = None
        progress = mapping(line.get("data"))
        if progress.get("type") == "agent_progress":
            call_id = string(line.get("parentToolUseID"))
            agent_id = string(progress.get("agentId")) or str(call_id)
            line = {"timestamp": line.get("timestamp"), **mapping(progress.get("message"))}
        elif agent_id is None and line.get("isSidechain"):
            agent_id = (
                string(line.get("agentId")) or self._sidechains.get(line.get("parentUuid")) or str(line.get("uuid"))
            )
            self._sidechains[line.get("uuid")] = agent_id
        if agent_id != self._agent_id and agent_id in self._with_logs:
            return None
        return agent_id, line, call_id


class _ClaudeLog:
    """Reads one of Claude Code's files, with a `Transcript` for each conversation that has lines in it."""

    def __init__(self, session: PastSession, agent_id: str | None, path: Path) -> None:
        self._session = session
        self._path = path
        self._speakers = Speakers(session, agent_id)
        self._readers: dict[str | None, Transcript] = {}

    def entries(self, line: Json) -> Iterator[tuple[str | None, Entry]]:
        spoken = self._speakers.of(line)
        if spoken is None:
            return
        agent_id, line, call_id = spoken
        if agent_id not in self._readers:
            self._readers[agent_id] = Transcript(self._path, since=0)
        for entry in self._readers[agent_id].entries_of(line):
            if isinstance(entry, Compacted):
                entry = replace(entry, charges=lookups.charges_of(entry, uncompressed(self._session.main)))
            yield agent_id, entry
        if call_id:
            yield agent_id, SubagentNote(at=0, call_id=call_id)


def _codex_reader(agent_id: str | None) -> Callable[[Json], Iterator[tuple[str | None, Entry]]]:
    """A reader for the lines of one rollout. A line that has no time takes that of the one before."""
    rollout = Rollout()
    latest = 0

    def entries(line: Json) -> Iterator[tuple[str | None, Entry]]:
        nonlocal latest
        latest = time_of(line) or latest
        return ((agent_id, entry) for entry in rollout.entries(line, latest))

    return entries


def _opening_of(path: Path, report: Report) -> PastSession | None:
    """What a log's first lines say of it. None if it has no conversation, as an agent's other files have not."""
    stat = path.stat()
    name = uncompressed(path).stem
    damage: list[str] = []  # If the log is of use, this is reported when it is read whole.
    session = PastSession(agent="claude", id=name, logs=[(None, path)], size=stat.st_size, changed=stat.st_mtime_ns)
    has_json = False
    has_conversation = False
    for _, line in lines_of(path, damage.append):
        kind = line.get("type")
        has_json |= bool(line)
        session.began = session.began or time_of(line) or 0
        if kind == "session_meta":
            return _of_codex(session, mapping(line.get("payload")))
        if kind in ("user", "assistant") and not has_conversation:
            has_conversation = True
            _note_first_message(session, line)
        if kind == "assistant" and (response_id := string(mapping(line.get("message")).get("id"))):
            _note_first_response(session, response_id, time_of(line))
            break
    if has_conversation:
        return session
    if damage:
        report(damage[0])
    elif has_json:
        report(f"{path} was skipped: it holds no conversation.")
    else:
        report(f"{path} was skipped: no line of it is JSON.")
    return None


def _note_first_message(session: PastSession, line: Json) -> None:
    """Notes the folder and, if the log's name does not say, which session it belongs to."""
    session.folder = string(line.get("cwd"))
    path = session.main
    if path.name.startswith("agent-"):
        agent_id = uncompressed(path).stem.removeprefix("agent-")
        session.id = string(line.get("sessionId")) or path.parents[1].name
        session.logs = [(agent_id, path)]
    elif not _UUID.fullmatch(session.id) and _UUID.fullmatch(string(line.get("sessionId")) or ""):
        session.id = line["sessionId"]  # The file was renamed. Otherwise its name is surer, since lines get copied.


def _note_first_response(session: PastSession, response_id: str, at: int | None) -> None:
    session.first_response = response_id
    session.provider = _CLOUDS.get(response_id[:9], "anthropic")
    # A fork begins with a line of its own, and then has copies of its parent's older ones.
    session.is_fork = at is not None and at < session.began


def _of_codex(session: PastSession, about: Json) -> PastSession:
    """Fills `session` in from the `session_meta` line with which a rollout of Codex's begins."""
    session.agent = "codex"
    session.id = string(about.get("id")) or session.id
    session.folder = string(about.get("cwd"))
    if about.get("model_provider") == "openai":
        session.provider = "openai"
    session.is_fork = bool(about.get("forked_from_id"))
    spawn = mapping(mapping(mapping(about.get("source")).get("subagent")).get("thread_spawn"))
    session.parent = string(spawn.get("parent_thread_id") or about.get("parent_thread_id"))
    if session.parent:
        session.logs = [(session.id, session.main)]
    return session
