"""Seals what has finished, and delivers it. To seal is to make a span for good, and queue it in the backlog.

A flush builds a session's timeline anew each time, from its records and its log. Both are forgotten only at a quiet
point, when no turn or subagent is running and every token is in a turn.
"""

from __future__ import annotations

import os
import time

from ..._json import SECOND
from ..._locks import locked, next_in_line
from .. import config, spool

TYPE_CHECKING = False  # The first lock is taken before the slow imports, so that `hookspan flush` finds it held.
if TYPE_CHECKING:
    from ..delivery.backlog import Backlog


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
    """`own` is the agent and session whose hook started us. Returns whether that one has more to come."""
    os.makedirs(home, 0o700, exist_ok=True)
    with locked(os.path.join(home, "seal")):
        from ..delivery.backlog import UNUSABLE, Backlog
        from .sealing import seal_session, set_aside_culprit

        settings = config.load(home)
        backlog = Backlog(home)
        backlog.take_in()
        if not is_follower:  # That one will look again.
            _wait_to_settle(backlog)
        has_more = False
        for session in backlog.sessions(unsealed=True):
            # A session is left to its own flush where it will have one, since that knows the secrets in its log.
            is_own = own == (session.agent, session.id)
            is_abandoned = time.time_ns() - session.seen > 10 * SECOND and session.is_over
            if not (is_own or own is None or is_abandoned):
                continue
            while True:  # Once more after each bad record that is set aside.
                try:
                    is_running = seal_session(home, backlog, session, settings, is_own, is_follower and is_own)
                    has_more |= is_running and is_own
                    break
                except UNUSABLE as error:
                    if not set_aside_culprit(home, backlog, session, error):
                        spool.log(home, f"The events of a {session.agent} session stay in the spool: {error!r:.80}")
                        break
        return has_more


def send_unless_queued(home: str) -> None:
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
    from ..spans.maker import SETTLING

    latest = max((session.seen for session in backlog.sessions(unsealed=True)), default=0)
    left = min(SETTLING, latest + SETTLING - time.time_ns())
    if left > 0:
        time.sleep(left / SECOND)
        backlog.take_in()
