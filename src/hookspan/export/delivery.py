"""The rules of delivery, for spans and metrics, from the client, the command hooks and the import alike.

| The reply is | So the batch is |
|---|---|
| later | tried again, after the time that the backend asks for or else a growing pause |
| too large | halved, and each half is delivered by itself |
| taken | done with. Even if some of it was rejected, OTLP forbids sending it again. |
| refused | not tried again |

The callers differ only in how long they can wait, and in what they do with a batch that did not arrive.
"""

from __future__ import annotations

import random
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from .reply import Reply

T = TypeVar("T")

FIRST_PAUSE = 0.25
_LONGEST_PAUSE = 4.0
_jitter = random.SystemRandom()  # Not the shared generator, whose sequence an application may have seeded.


def _sleep(seconds: float, reply: Reply) -> None:
    time.sleep(seconds)


@dataclass(frozen=True)
class Retries:
    """How long to go on trying one batch."""

    seconds: float = 10  # As long as OpenTelemetry's own exporter does.
    seconds_if_asked: float = 10  # For a backend that has said when to come back.
    wait: Callable[[float, Reply], None] = _sleep  # Is given the length of a pause, and the reply that led to it.


def deliver(
    batch: Sequence[T], send: Callable[[Sequence[T]], Reply], retries: Retries
) -> Iterator[tuple[Sequence[T], Reply]]:
    """Sends `batch`, and gives each part that it was sent in with the last reply to that part.

    A part is sent only when it is asked for, so a caller that stops at a failure leaves the rest unsent.
    """
    reply = _try_until_answered(batch, send, retries)
    if reply.verdict == "too large" and len(batch) > 1:
        middle = len(batch) // 2
        yield from deliver(batch[:middle], send, retries)
        yield from deliver(batch[middle:], send, retries)
    else:
        yield batch, reply


def _try_until_answered(batch: Sequence[T], send: Callable[[Sequence[T]], Reply], retries: Retries) -> Reply:
    began = time.monotonic()
    pause = FIRST_PAUSE
    while True:
        reply = send(batch)
        if reply.verdict != "later":
            return reply

        spent = time.monotonic() - began
        if reply.retry_after:
            seconds = max(reply.retry_after, FIRST_PAUSE)
            has_time = spent + seconds <= retries.seconds_if_asked
        else:
            # The jitter keeps processes that failed together from coming back together.
            seconds = min(pause * _jitter.uniform(0.75, 1.25), retries.seconds - spent)
            has_time = spent < retries.seconds
        if not has_time:
            return reply
        retries.wait(seconds, reply)
        pause = min(2 * pause, _LONGEST_PAUSE)
