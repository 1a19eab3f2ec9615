"""The last step of a flush: sends the spans that wait in the backlog, and notes there what became of each."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ...export import delivery
from ...export.reply import Reply
from .. import config, spool
from ..delivery.backlog import UNUSABLE, Backlog, Outgoing
from ..delivery.sender import BATCH, FLUSH_RETRIES, Sender

_PAUSE_SECONDS = 2
_LONGEST_PAUSE_SECONDS = 3600


def deliver(home: str) -> int:
    """Sends all that waits, and returns how many spans were taken.

    Raises OSError if some must wait on, or if the backend has rejected some for good.
    """
    return _Delivery(home).send_backlog()


class _Delivery:
    """Empties the backlog, and keeps count of what became of its spans."""

    def __init__(self, home: str) -> None:
        self._home = home
        self._backlog = Backlog(home)
        self._sender = Sender(home, config.load(home))
        self._taken = 0
        self._rejected = 0
        self._why_rejected = ""
        self._are_metrics_down = False

    def send_backlog(self) -> int:
        while batch := self._backlog.next_batch(BATCH):
            for part, reply in delivery.deliver(list(batch.items()), self._send, FLUSH_RETRIES):
                self._settle(dict(part), reply)
        if self._rejected:
            raise OSError(f"{self._rejections()}{self._taken} were delivered.")
        return self._taken

    def _send(self, numbered: Sequence[tuple[int, Outgoing]]) -> Reply:
        return self._sender.send([outgoing for _, outgoing in numbered])

    def _settle(self, part: dict[int, Outgoing], reply: Reply) -> None:
        """Notes in the backlog what became of the spans of one request."""
        if reply.verdict == "too large":  # It is a single span, since any more would have been halved.
            self._backlog.set_span_aside(next(iter(part)), reply.cause)
            return
        self._backlog.mark(list(part), delivered=reply.verdict == "taken")
        if reply.verdict != "taken":
            _pause(self._home, reply.retry_after or _PAUSE_SECONDS)
            waiting = self._backlog.undelivered()
            raise OSError(f"{self._rejections()}{reply.cause}. {waiting} spans stay in the spool for the next flush.")
        lost = reply.lost_of(len(part))
        self._taken += len(part) - lost
        self._rejected += lost
        self._why_rejected = reply.cause or self._why_rejected
        self._measure(list(part.values()))

    def _measure(self, spans: list[Outgoing]) -> None:
        """Sends the metrics of spans that were delivered. Metrics that fail are not kept for another flush."""
        if self._are_metrics_down:  # Each further batch of spans would wait for the retries too.
            return
        with suppress(*UNUSABLE):
            failure = self._sender.measure(spans)
            # A refusal is no news, since many backends take only traces.
            if failure and failure.verdict != "refused":
                spool.log(self._home, f"Some metrics were not exported: {failure.cause}.")
                self._are_metrics_down = failure.verdict == "later"

    def _rejections(self) -> str:
        if not self._rejected:
            return ""
        return f"{self._rejected} spans were dropped: {self._why_rejected}. "


def is_pausing(home: str) -> bool:
    """Whether the backend has lately failed, or asked us to wait. Only a flush by hand tries all the same."""
    path = Path(home, "pause")
    return path.exists() and time.time() < path.stat().st_mtime


def _pause(home: str, seconds: float) -> None:
    """Keeps detached flushes from sending for a while. The file's date says when the pause ends."""
    until = time.time() + min(seconds, _LONGEST_PAUSE_SECONDS)
    path = os.path.join(home, "pause")
    spool.write_whole(path, b"")
    os.utime(path, (until, until))
