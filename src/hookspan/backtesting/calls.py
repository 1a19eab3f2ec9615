"""Reads a past session's calls, and rebuilds the payload that the CLI sent to the PreToolUse hooks for each.

A log has the model's own input, even where a hook rewrote it. That is what every hook got, since they run side by side.
"""

from __future__ import annotations

import bisect
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .. import tools
from .._json import Json, mapping, mappings, string
from ..agents.claude.fates import Fate, fate_of
from ..agents.claude.log import note_in
from ..agents.claude.messages import results_of, text_of
from ..agents.claude.opening import Opening, Place
from ..agents.claude.tidying import as_hooks_see_it
from ..agents.claude.versions import DETAILS_CALLS, version_in
from ..agents.entries import CallResult
from ..agents.history import PastSession, Speakers, read_log
from ..agents.jsonl import time_of
from ..agents.log_files import Report
from ..turns.calls import runs_side_by_side
from .guards import EVENT

_UNIQUE_ID = re.compile(r"toolu_(?:bdrk_|vrtx_)?01[A-Za-z0-9]{22}")  # Anthropic's. A gateway may repeat its own.
_BARE_CD = re.compile(r"cd [^;&|<>$`\n]*")
_DEFAULT_SUBAGENT = "general-purpose"


@dataclass(slots=True)
class PastCall:
    """A tool call from a log, with all that its PreToolUse payload needs.

    `about` has the payload's fields that do not describe the call itself. `error` is what a failed call returned.
    """

    id: str
    tool: str
    input: Json
    at: int
    cwd: str
    project: str
    response_id: str | None
    about: Json
    fate: Fate = Fate.RAN  # Also for a call with no result, which nothing is known to have stopped.
    error: str | None = None
    payload: bytes = b""

    @property
    def identity(self) -> int:
        """The same for the copy that a resumed or forked session has of this call."""
        if _UNIQUE_ID.fullmatch(self.id):
            return hash(self.id)
        return hash((self.id, self.at, self.tool, repr(self.input)))

    def complete(self) -> PastCall:
        """Makes the payload, once the folder in which the call began is known."""
        self.input = as_hooks_see_it(self.tool, self.input, self.cwd)
        payload = {
            **self.about,
            "cwd": self.cwd,
            "hook_event_name": EVENT,
            "tool_name": self.tool,
            "tool_input": self.input,
            "tool_use_id": self.id,
        }
        if tools.is_mcp(self.tool):
            payload["mcp_server"] = {"name": self.tool.removeprefix("mcp__").partition("__")[0]}
        # Spelt as the CLI spells it, since a shell script may search the text.
        self.payload = json.dumps(payload, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")
        return self


@dataclass
class _Conversation:
    """What is known so far of the main agent, or of one subagent."""

    agent_id: str | None
    agent_type: str | None
    opening: Opening
    cwd: str
    prompt_id: str | None = None
    open_calls: dict[str, PastCall] = field(default_factory=dict)
    started_calls: set[str] = field(default_factory=set)


class _Modes:
    """A session's permission mode at each moment. Only the main agent's lines say, and subagents share it."""

    def __init__(self) -> None:
        self._moments = [0]
        self._modes = ["default"]
        self._before_planning = "default"

    def at(self, moment: int) -> str:
        return self._modes[bisect.bisect_right(self._moments, moment) - 1]

    def note(self, line: Json, moment: int) -> None:
        attached = mapping(line.get("attachment")).get("type")
        mode = string(line.get("permissionMode"))
        if attached == "plan_mode":
            mode = "plan"
        elif attached == "plan_mode_exit" and self._modes[-1] == "plan":
            mode = self._before_planning
        if mode is None or mode == self._modes[-1]:
            return
        if mode != "plan":
            self._before_planning = mode
        self._moments.append(max(moment, self._moments[-1]))
        self._modes.append(mode)


class SessionCalls:
    """The calls of one session that reached PreToolUse. `folders` and `response_ids` fill as they are read."""

    def __init__(self, session: PastSession, report: Report) -> None:
        self.session = session
        self.folders: set[str] = set()
        self.response_ids: set[str | None] = set()
        self._report = report
        self._project = session.folder or str(Path.cwd())
        self._transcript = str(session.main)
        self._modes = _Modes()
        self._conversations: dict[str | None, _Conversation] = {}
        self._latest = session.began  # For a line that has no time of its own.

    def __iter__(self) -> Iterator[PastCall]:
        for agent_id, path in self.session.logs:
            try:
                yield from self._calls_in(path, agent_id)
            except OSError as error:
                self._report(f"{path} was skipped: {error.strerror}.")

    def _calls_in(self, path: Path, own_id: str | None) -> Iterator[PastCall]:
        speakers = Speakers(self.session, own_id)

        def calls_ended_by(line: Json) -> list[PastCall]:
            spoken = speakers.of(line)
            if spoken is None:
                return []
            agent_id, line, _ = spoken
            return self._read(self._conversation(agent_id, path), line)

        yield from read_log(path, calls_ended_by, self.folders, self._report)
        for conversation in self._conversations.values():
            yield from (call.complete() for call in conversation.open_calls.values())
        self._conversations.clear()

    def _conversation(self, agent_id: str | None, path: Path) -> _Conversation:
        if agent_id not in self._conversations:
            self._conversations[agent_id] = _Conversation(
                agent_id=agent_id,
                agent_type=note_in(path.with_suffix(".meta.json")).name,
                opening=Opening(path),
                cwd=self._project,
            )
        return self._conversations[agent_id]

    def _read(self, conversation: _Conversation, line: Json) -> list[PastCall]:
        """Takes in one line of a log, and returns the calls that it ends."""
        if conversation.opening.place_of(line) is Place.INHERITED:
            return []
        kind = line.get("type")
        conversation.cwd = string(line.get("cwd")) or conversation.cwd
        conversation.prompt_id = string(line.get("promptId")) or conversation.prompt_id
        if conversation.agent_id is None and ("permissionMode" in line or kind == "attachment"):
            self._modes.note(line, self._time_of(line))
        if kind == "assistant":
            self._open_calls(conversation, line)
        elif kind == "call-started":
            conversation.started_calls.add(str(line.get("toolUseId")))
        elif kind == "user" and conversation.open_calls:
            results = [result for result in results_of(line, None) if result.call_id in conversation.open_calls]
            ended = [self._end_call(conversation, result, line) for result in results]
            return [call.complete() for call in ended if call.fate is not Fate.NEVER_HOOKED]
        return []

    def _time_of(self, line: Json) -> int:
        self._latest = time_of(line) or self._latest
        return self._latest

    def _open_calls(self, conversation: _Conversation, line: Json) -> None:
        message = mapping(line.get("message"))
        response_id = string(message.get("id"))
        self.response_ids.add(response_id)
        for block in mappings(message.get("content")):
            call_id = string(block.get("id"))
            tool = string(block.get("name"))
            if block.get("type") == "tool_use" and call_id and tool:
                at = self._time_of(line)
                conversation.open_calls[call_id] = PastCall(
                    id=call_id,
                    tool=tool,
                    input=mapping(block.get("input")),
                    at=at,
                    cwd=conversation.cwd,
                    project=self._project,
                    response_id=response_id,
                    about=self._about(conversation, line, at),
                )

    def _about(self, conversation: _Conversation, line: Json, at: int) -> Json:
        """The payload's fields that describe the session and the agent at the moment `at`."""
        about: dict[str, Any] = {"session_id": self.session.id, "transcript_path": self._transcript}
        if conversation.prompt_id:
            about["prompt_id"] = conversation.prompt_id
        about["permission_mode"] = self._modes.at(at)
        if conversation.agent_id:
            about["agent_id"] = conversation.agent_id
            about["agent_type"] = conversation.agent_type or string(line.get("attributionAgent")) or _DEFAULT_SUBAGENT
        if conversation.agent_type == "fork":
            about["permission_mode"] = "bubble"  # The CLI's word for asking through the parent.
        if effort := string(line.get("effort")):
            about["effort"] = {"level": effort}
        if model := string(line.get("requestedModel")):
            about["model"] = model
        return about

    def _end_call(self, conversation: _Conversation, result: CallResult, line: Json) -> PastCall:
        call = conversation.open_calls[result.call_id]
        call.fate = fate_of(call.tool, result, line)
        if result.failure:
            call.error = text_of(result.content)
        self._move_waiting_calls(conversation, call, line)
        conversation.started_calls.discard(call.id)
        del conversation.open_calls[call.id]
        return call

    def _move_waiting_calls(self, conversation: _Conversation, ended: PastCall, line: Json) -> None:
        """The later calls of a response wait for this one, and begin in the folder that it left the agent in."""
        calls = list(conversation.open_calls.values())
        later = [call for call in calls[calls.index(ended) + 1 :] if call.cwd != conversation.cwd]
        if not later:
            return
        only_reads = None
        if conversation.agent_id is None and version_in(line.get("version")) >= DETAILS_CALLS:
            only_reads = ended.id not in conversation.started_calls
        elif _BARE_CD.fullmatch(string(ended.input.get("command")) or ""):
            only_reads = True
        has_waited = not runs_side_by_side(ended.tool, ended.input, only_reads=only_reads)
        for call in later:
            has_waited = has_waited or not runs_side_by_side(call.tool, call.input)
            if has_waited:
                call.cwd = conversation.cwd
