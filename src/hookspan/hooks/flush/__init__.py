"""The flush: it seals what has finished, and delivers it. To seal is to make a span for good, and queue it.

A flush builds a session's timeline anew each time, from its records and its log. Both are forgotten only at a quiet
point, when no turn or subagent is running and every token is in a turn. Sealing and sending each have a lock of their
own, so that a slow backend holds up no sealing.

    follow      is the detached process that a hook starts, which flushes for as long as a turn runs
    sealing     makes one session's spans, and queues them in the backlog
    sources     reads the part of the agent's log that goes with the records
    leftovers   is the flush's part of `track_files`
    deliver     sends what is queued
    copies      gives the local store its copies, if it is used beside an endpoint
"""

from __future__ import annotations

import os
import time

from ..._json import SECOND
from ..._locks import locked, next_in_line
from .. import config, spool

TYPE_CHECKING = False  # The first lock is taken before the slow imports, so that `hookspan flush` finds it held.
if TYPE_CHECKING:
    from typing import Any

    from ..delivery.backlog import Backlog, Session

_ABANDONED_AFTER = 10 * SECOND  # By then, a session that is over would have had a flush of its own.


def flush(home: str) -> int:
    """Waits for a flush that is running, then does the rest. Returns the number of spans that it delivered."""
    seal(home)
    from pathlib import Path

    from ...forgetting.expiry import expire
    from . import copies

    expire(Path(home), is_by_hand=True)
    with copies.stored_around(home), locked(os.path.join(home, "send")):
        from .deliver import deliver

        return deliver(home)


def seal(home: str, own: tuple[str, str] | None = None, is_follower: bool = False) -> bool:
    """Seals what has finished. Returns whether the session `own` has more to come.

    `own` is the agent and the session whose hook started this flush. With none, every session is sealed.
    """
    os.makedirs(home, 0o700, exist_ok=True)
    with locked(os.path.join(home, "seal")):
        from ..delivery.backlog import Backlog

        settings = config.load(home)
        backlog = Backlog(home)
        backlog.take_in()
        if not is_follower:  # That one will look again.
            _wait_to_settle(backlog)

        has_more = False
        for session in backlog.sessions(unsealed=True):
            if own == (session.agent, session.id):
                has_more = _seal_one(home, backlog, session, settings, is_own=True, is_follower=is_follower)
            elif own is None or _is_abandoned(session):
                # Any other is left to its own flush, since that knows the secrets in its log.
                _seal_one(home, backlog, session, settings, is_own=False, is_follower=False)
        return has_more


def _is_abandoned(session: Session) -> bool:
    return time.time_ns() - session.seen > _ABANDONED_AFTER and session.is_over


def _seal_one(
    home: str, backlog: Backlog, session: Session, settings: dict[str, Any], *, is_own: bool, is_follower: bool
) -> bool:
    """Seals a session, and tries again after each bad record that it sets aside. Returns whether more is to come."""
    from ..delivery.backlog import UNUSABLE
    from .sealing import seal_session, set_aside_culprit

    while True:
        try:
            return seal_session(home, backlog, session, settings, is_own=is_own, is_follower=is_follower)
        except UNUSABLE as error:
            if not set_aside_culprit(home, backlog, session, error):
                spool.log(home, f"The events of a {session.agent} session stay in the spool: {error!r:.80}")
                return False


def send_unless_queued(home: str) -> None:
    """Delivers what waits, unless another flush is already in line to do so, or the backend is being given a pause."""
    from . import copies
    from .deliver import deliver, is_pausing

    _expire_if_due(home)
    with copies.stored_around(home), next_in_line(os.path.join(home, "send")) as is_next:
        if is_next and not is_pausing(home):
            deliver(home)


def _expire_if_due(home: str) -> None:
    from pathlib import Path

    from ...forgetting.expiry import expire
    from ...store.database import StoreError

    try:
        expire(Path(home))
    except (StoreError, ValueError, OSError) as error:
        spool.log(home, f"Old data was not removed: {error}")


def _wait_to_settle(backlog: Backlog) -> None:
    """Gives the agent time, after the latest event, to write the end of its log and to finish its hooks."""
    from ..spans.maker import SETTLING

    latest = max((session.seen for session in backlog.sessions(unsealed=True)), default=0)
    left = min(SETTLING, latest + SETTLING - time.time_ns())
    if left > 0:
        time.sleep(left / SECOND)
        backlog.take_in()
