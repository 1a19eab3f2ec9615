"""Which calls do again what their agent has just done, to the same end."""

from __future__ import annotations

import hashlib
import json
import re
from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass

from .. import tools
from .._recent import remember
from ..agents.entries import CallResult

_REMEMBERED = 128
# A failure is always searched for timings. A success is far more common, and is searched only if it is this short.
_SHORT = 2000
_TIMING = re.compile(r"\d[\d.]{0,20}(?: ?(?:[mµn]?s|secs?|seconds?)\b|m[\d.]{1,20}s\b|:\d\d:\d\d[\d.,]*)")
_CHUNK_ID = re.compile(r"\AChunk ID: \w+")  # Codex begins each command's output with a new one.

Failures = list[tuple[str, str, int]]  # The digests of a call and of its failure, and how often it has come.


@dataclass(slots=True)
class _Seen:
    """How a call last ended: the digest of its `result`, and the `count` of times in a row that it has ended so."""

    result: str
    has_failed: bool
    count: int
    edits: int  # How many the session had seen by then.


class Repeats:
    """Follows one session. Show it the calls of all its agents, in the order in which they end.

    An `agent` is a subagent's run, or None for the main agent. `failures` are those of an earlier `Repeats`.
    """

    def __init__(self, failures: Iterable[tuple[str, str, int]] = ()) -> None:
        self._edits = 0
        self._seen: OrderedDict[tuple[str | None, str], _Seen] = OrderedDict()
        self._has_background_work = False
        for call, result, count in failures:
            self._seen[None, call] = _Seen(result=result, has_failed=True, count=count, edits=0)

    @property
    def failures(self) -> Failures:
        """The main agent's failures since the last edit, which is all that a later turn needs to go on counting."""
        return [
            (call, seen.result, seen.count)
            for (agent, call), seen in self._seen.items()
            if agent is None and seen.has_failed and seen.edits == self._edits
        ]

    def clear(self) -> None:
        self._seen.clear()

    def turn_began(self) -> None:
        """Forgets the main agent's successes. To look again when asked again is no loop, but to fail again is."""
        self._has_background_work = False
        for (agent, call), seen in list(self._seen.items()):
            if agent is None and not seen.has_failed:
                del self._seen[agent, call]

    def number_of(self, agent: str | None, tool: str, input_: object, result: CallResult) -> int | None:
        """Notes a call that has ended, and returns how many times it has now ended so. None for the first time."""
        if result.outcome in ("interrupted", "deferred"):
            return None
        has_failed = result.failure is not None
        self._has_background_work |= result.in_background
        if self._is_polling(tool, input_, has_failed):
            return None

        key = agent, _digest_of_call(tool, input_)
        outcome = _digest_of_result(result)
        earlier = self._seen.get(key)
        is_familiar = earlier is not None and earlier.result == outcome and earlier.has_failed == has_failed
        count = 1
        if earlier and is_familiar and earlier.edits == self._edits:
            count = earlier.count + 1
        if _is_edit(tool, input_, result, is_familiar):
            self._edits += 1
        if input_ is None or result.content is None:
            return None  # What is not known cannot be called the same.

        remember(self._seen, key, _Seen(outcome, has_failed, count, self._edits), _REMEMBERED)
        if count == 1:
            return None
        return count

    def _is_polling(self, tool: str, input_: object, has_failed: bool) -> bool:
        """Whether the call checks on work in the background, for which it is right to ask again and again."""
        if has_failed and not tools.is_shell(tool):
            return False  # It asks after a task that is not there.
        if tools.polls(tool, input_):
            return True
        if has_failed or not self._has_background_work:
            return False
        return tools.is_reading_command(tool, input_) or tools.reads_a_log(tool, input_)


def _is_edit(tool: str, input_: object, result: CallResult, is_familiar: bool) -> bool:
    """Whether the call may have changed something, after which it is no loop to try an earlier call again.

    Any command or MCP tool may have. But if it fails, or only gives what it gave before, it is taken for no edit
    unless it plainly writes.
    """
    if result.failure:
        return result.failure.exit_code is not None and tools.is_writing_command(tool, input_)
    if is_familiar:
        return tools.is_file_writer(tool) or tools.is_writing_command(tool, input_)
    return tools.may_write(tool, input_)


def _digest_of_call(tool: str, input_: object) -> str:
    if isinstance(input_, dict) and (tools.is_shell(tool) or tools.is_subagent(tool)):
        input_ = {name: value for name, value in input_.items() if name != "description"}  # It is only a caption.
    return _digest(tool + _as_json(input_))


def _digest_of_result(result: CallResult) -> str:
    """A digest that leaves out what differs between two runs of the same command, such as how long each took."""
    if isinstance(result.content, str):
        text = result.content
    else:
        text = _as_json(result.content)
    if result.failure or len(text) <= _SHORT:
        text = _TIMING.sub("", _CHUNK_ID.sub("", text))
    return _digest(text)


_as_json = json.JSONEncoder(sort_keys=True, default=str).encode


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
