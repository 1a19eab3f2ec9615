"""The detached process that a hook starts: it flushes, and then stays for as long as the session has work running.

No hook tells of a turn that a person stops while the model thinks, or of an agent that is killed. So one follower for
each session watches its records, its log, its process and (for Claude Code) its status file, and flushes when any of
them changes. It exits once no turn or subagent is running.
"""

from __future__ import annotations

import os
import time
from contextlib import suppress

from ..._json import SECOND
from ..._locks import next_in_line
from ..._seen import session_file
from ...agents.claude.settings import config_folder, idle_since
from ...agents.hook_event import HookEvent
from .. import flush, spool
from ..record import Record

_POLL_SECONDS = 0.25
_MOST_BUSY = 0.1  # The share of its time that a follower may spend on flushes, which grow with the turn.


def flush_and_follow(home: str, agent: str, session: str, has_ended: bool) -> None:
    """All that the detached process does. `has_ended` says that its hook told of an ending, so a flush is due now."""
    try:
        if has_ended:
            has_more = flush.seal(home, (agent, session))
            _send(home)
            if not has_more:
                return
        with next_in_line(session_file(home, agent, session)) as is_next:
            if is_next:
                _follow(home, agent, session)
    except Exception as error:
        if os.path.isdir(home):
            spool.log(home, f"A flush failed: {error}")


def _send(home: str) -> None:
    """A backend that fails must not end the follower. The spans wait for its next flush."""
    try:
        flush.send_unless_queued(home)
    except OSError as error:
        spool.log(home, f"A flush failed: {error}")


def _follow(home: str, agent: str, session_id: str) -> None:
    """Watches the session, and flushes when it changes, until nothing of it is running."""
    from ..delivery.backlog import Backlog

    backlog = Backlog(home)
    schedule = _Schedule()
    last_record = None
    seen = None  # The session's `seen` when `last_record` was read.
    noted_idle = 0
    while True:
        time.sleep(_POLL_SECONDS)
        if not os.path.isdir(home):
            return
        backlog.take_in()
        session = backlog.session(agent, session_id)
        if session is None or session.pid is None:
            return
        if session.seen != seen:
            seen = session.seen
            last_record = backlog.last_record(session)
        if last_record is None:  # Another flush has found the quiet point.
            return

        idle = _idle_since(agent, session.pid)
        if idle > max(noted_idle, session.progress.since):
            noted_idle = idle
            _note_idle(home, last_record, idle)

        schedule.look_at(signs_of_life=(seen, _size_of(last_record.event.log), noted_idle))
        if not (schedule.is_due or session.is_over):
            continue

        has_more = flush.seal(home, own=(agent, session_id), is_follower=True)
        schedule.note_flush()  # Before the wait for an endpoint, which must not slow the local store.
        _send(home)
        if not has_more:
            return


class _Schedule:
    """Says when a follower's next flush is due: after its session has changed, and not too soon after the last."""

    def __init__(self) -> None:
        self._looked_at = time.time_ns()
        self._changed_at = self._looked_at
        self._not_before = self._looked_at + SECOND
        self._signs_of_life: object = None
        self._has_news = True

    @property
    def is_due(self) -> bool:
        return self._has_news and self._looked_at >= self._not_before

    def look_at(self, signs_of_life: object) -> None:
        self._looked_at = time.time_ns()
        if signs_of_life != self._signs_of_life:
            self._signs_of_life = signs_of_life
            self._changed_at = self._looked_at
            self._has_news = True

    def note_flush(self) -> None:
        """Notes the end of a flush that began at the latest look."""
        from ..spans.maker import SETTLING

        # A flush holds back what has only just ended, so one that came soon after a change needs another.
        self._has_news = self._looked_at - self._changed_at <= SETTLING
        worked = time.time_ns() - self._looked_at
        self._not_before = self._looked_at + max(SECOND // 2, int(worked / _MOST_BUSY))


def _idle_since(agent: str, pid: int) -> int:
    """When the agent went idle, or 0 if it is busy or does not say. Only Claude Code has a status file."""
    if agent != "claude":
        return 0
    return idle_since(config_folder(os.environ), pid) or 0


def _note_idle(home: str, like: Record, at: int) -> None:
    """Spools the news as an event, so that every later flush knows it too."""
    event = HookEvent(kind="Idle", session=like.event.session, at=at, log=like.event.log)
    spool.append(home, like.with_event(event))


def _size_of(log: str | None) -> int:
    with suppress(OSError, ValueError):
        return os.path.getsize(log or "")
    return 0
