"""What the gates of this process tell `ScrubbingSpanExporter`, which sees only finished spans.

- Whose folders and secrets belong to which recent trace, for the spans that other code adds to it.
- Which attributes have passed a gate already. A name cannot tell, since a callback may set any attribute on our span.

The second spares our own spans another scrub, which would cost several times all the rest of tracing.
"""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Mapping

from .._recent import remember
from .policy import Policy
from .scrub import Scrubber

_TRACES = 1024
_AGENTS_PER_TRACE = 64
_SPANS = 4096  # A span that waits longer for its export is merely scrubbed again.
_scrubbers: OrderedDict[int, tuple[Scrubber, ...]] = OrderedDict()
_vouched: list[dict[int, Policy]] = [{}, {}]  # The newer and the older half.
_lock = threading.Lock()


def claim(trace_id: int, scrubber: Scrubber) -> None:
    """Notes that the agent whose folders and secrets `scrubber` knows has a span in this trace."""
    with _lock:
        others = [other for other in _scrubbers.get(trace_id, ()) if other is not scrubber]
        remember(_scrubbers, trace_id, (scrubber, *others[: _AGENTS_PER_TRACE - 1]), _TRACES)


def scrubbers_of(trace_id: int) -> tuple[Scrubber, ...]:
    """The scrubbers of the agents that have spans in a recent trace, the latest first."""
    return _scrubbers.get(trace_id, ())


def vouch_for(attributes: Mapping[str, object], policy: Policy) -> None:
    """Notes that `attributes`, which are all that the tracker has set on one span, have passed a gate."""
    newer = _vouched[0]
    if len(newer) >= _SPANS:
        _vouched[:] = {}, newer  # Dropping the older half at once needs no lock, and no bookkeeping for each span.
    _vouched[0][_fingerprint(attributes)] = policy


def policy_of(attributes: Mapping[str, object]) -> Policy | None:
    """The policy of the gate that a span's attributes have passed, or None if any was added or changed since."""
    fingerprint = _fingerprint(attributes)
    if not fingerprint:
        return None
    newer, older = _vouched
    return newer.get(fingerprint) or older.get(fingerprint)


def _fingerprint(attributes: Mapping[str, object]) -> int:
    try:
        return hash(frozenset(attributes.items()))
    except TypeError:  # The tracker sets nothing that cannot be hashed.
        return 0
