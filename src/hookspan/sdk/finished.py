"""Remembers the turns that this process has finished, so that an application can find one again from its result."""

from __future__ import annotations

import threading
from collections import OrderedDict
from dataclasses import dataclass

from .._recent import remember
from ..events import Usage

_REMEMBERED = 1024
_turns: OrderedDict[str, TracedTurn] = OrderedDict()  # By the uuid of the result.
_lock = threading.Lock()  # Clients may run in several threads.


@dataclass(frozen=True, slots=True)
class TracedTurn:
    """A turn that has ended: where its span is, and what it cost.

    Attributes:
        trace_id: The id of its trace, in hex.
        span_id: The id of its span, in hex.
        cost_usd: What was billed since the previous result, or None if that is not known.
        usage: The tokens that were billed since the previous result, or None if they are not known.
    """

    trace_id: str
    span_id: str
    cost_usd: float | None
    usage: Usage | None


def turn_of(message: object) -> TracedTurn | None:
    """Finds the traced turn that a `ResultMessage` ends, for example to store its trace id beside the answer.

    Args:
        message: Any message that the SDK has yielded.

    Returns:
        The turn. It is None for any other message than a `ResultMessage`, for a turn that was not traced, and once the
        process has finished 1,024 later turns.
    """
    uuid = getattr(message, "uuid", None)
    if not isinstance(uuid, str):
        return None
    return _turns.get(uuid)


def remember_turn(result_uuid: str, turn: TracedTurn) -> None:
    with _lock:
        remember(_turns, result_uuid, turn, _REMEMBERED)
