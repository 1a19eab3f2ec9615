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
    with _lock:
        others = [other for other in _scrubbers.get(trace_id, ()) if other is not scrubber]
        remember(_scrubbers, trace_id, (scrubber, *others[: _AGENTS_PER_TRACE - 1]), _TRACES)


def scrubbers_of(trace_id: int) -> tuple[Scrubber, ...]:
    return _scrubbers.get(trace_id, ())


def vouch_for(attributes: Mapping[str, object], policy: Policy) -> None:
    """These are all the attributes that the tracker has set on one span."""
    if len(_vouched[0]) >= _SPANS:
        _vouched[:] = {}, _vouched[0]
    _vouched[0][_fingerprint(attributes)] = policy


def policy_of(attributes: Mapping[str, object]) -> Policy | None:
    """That of the gate which all of these have passed, if one has."""
    fingerprint = _fingerprint(attributes)
    newer, older = _vouched
    return (newer.get(fingerprint) or older.get(fingerprint)) if fingerprint else None


def _fingerprint(attributes: Mapping[str, object]) -> int:
    try:
        return hash(frozenset(attributes.items()))
    except TypeError:  # The tracker sets nothing that cannot be hashed.
        return 0
