"""Counters of failures, whose every series is exported at zero before it rises.

Prometheus' `increase()` compares the samples of one series, so it misses a series that starts at 1. A series that can
be foreseen gets its zero ahead of time. Many cannot: a label may be an exception's class, or a tenant that is new.
Such a series gets its zero when it first fails, and the failure is held back until a reader has collected that zero.
It is then counted under its own labels, one collection late.

A failure is counted at once wherever holding it back could lose it: when nothing is known to collect the metrics again.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Mapping
from dataclasses import dataclass

from opentelemetry.metrics import CallbackOptions, Counter, Meter, MeterProvider, Observation

from .._faults import contained

Labels = Mapping[str, str | bool | int | float]

# Reentrant, because a signal's handler may count a failure while its thread is counting another.
_lock = threading.RLock()
_waiting_rooms: weakref.WeakKeyDictionary[Meter, _WaitingRoom] = weakref.WeakKeyDictionary()


class FailureCounter:
    """A counter whose series are each exported at zero before they rise.

    All counters of one name and meter share what they know of their series. If `follow` was not called for the meter,
    nothing is held back.
    """

    def __init__(self, meter: Meter, name: str, unit: str, description: str) -> None:
        self._name = name
        self._counter = meter.create_counter(name, unit, description)
        self._room = _waiting_rooms.get(meter)

    def expect(self, labels: Labels) -> None:
        """Gives a series its zero."""
        self._counter.add(0, labels)
        if self._room:
            self._room.series(self._name, self._counter, labels)

    def add(self, count: float, labels: Labels) -> None:
        """Counts failures: at once, or after the collection that takes their series' zero."""
        self.expect(labels)
        if self._room:
            self._room.add(count, self._room.series(self._name, self._counter, labels))
        else:
            self._counter.add(count, labels)


def follow(meter: Meter, provider: MeterProvider, *, is_ours: bool = False) -> None:
    """Lets the counters that are made from now on hold failures back, by following the provider's collections.

    A provider that `is_ours` is sure to be collected. An application's may be read only once, by a test or at the end
    of a script, so nothing is held back before its first collection.
    """
    # OpenTelemetry has no public way to tell a provider's last collection, after which nothing may stay held.
    if not hasattr(provider, "_shutdown"):
        return
    with _lock:
        if meter in _waiting_rooms:
            return
        room = _WaitingRoom(provider, is_ours)
        _waiting_rooms[meter] = room
    # This gauge never has a value, so it is not exported. Its callback runs as each collection begins.
    meter.create_observable_gauge("hookspan.collection", [room.collection_began])


def is_holding() -> bool:
    """Whether a failure waits for another collection of a provider that is ours."""
    with _lock:
        return any(room.is_ours and room.held for room in _waiting_rooms.values())


@dataclass(eq=False)
class _Series:
    """One counter with one set of labels."""

    counter: Counter
    labels: Labels
    first_collection: int  # The number of the one that takes its zero.


class _WaitingRoom:
    """The series of one meter, and the failures that wait for their zero to be collected."""

    def __init__(self, provider: MeterProvider, is_ours: bool) -> None:
        self.is_ours = is_ours
        self.held: dict[_Series, float] = {}  # How much each series is still to rise by.
        self._provider = weakref.ref(provider)
        self._series: dict[object, _Series] = {}
        self._collections = 0  # How many have begun.

    def series(self, name: str, counter: Counter, labels: Labels) -> _Series:
        """The series with this name and these labels. The next collection will be the first to see a new one."""
        new = _Series(counter, labels, first_collection=self._collections + 1)
        return self._series.setdefault((name, frozenset(labels.items())), new)

    def add(self, count: float, series: _Series) -> None:
        """Holds the count back if its series' zero has yet to be collected and will be. Otherwise counts it now."""
        with _lock:
            will_be_collected = self.is_ours or self._collections > 0
            if will_be_collected and self._collections < series.first_collection:
                self.held[series] = self.held.get(series, 0) + count
                return
        series.counter.add(count, series.labels)

    def collection_began(self, options: CallbackOptions) -> list[Observation]:
        """The callback of the gauge by which we hear of collections. It observes nothing."""
        self._release()
        return []

    @contained
    def _release(self) -> None:
        """Counts the failures whose zero an earlier collection has taken, or all of them if this one is the last."""
        is_last = getattr(self._provider(), "_shutdown", False)
        with _lock:
            self._collections += 1
            ready = [series for series in self.held if is_last or series.first_collection < self._collections]
            counts = [(series, self.held.pop(series)) for series in ready]
        for series, count in counts:
            series.counter.add(count, series.labels)
