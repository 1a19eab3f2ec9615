"""What is still running in this process. Here `configure()` meets the traced clients, which it does not know."""

from __future__ import annotations

import os
import weakref
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any, Protocol

# Takes an open span, attributes that it does not have yet, and its end if it has one and is only being held back.
Watcher = Callable[[Any, Mapping[str, Any], int | None], object]


class Client(Protocol):
    """A traced client, which can be told to end its open spans."""

    def end(self) -> object: ...


class Holder(Protocol):
    """Something that holds ended spans back, and can be told to let them go."""

    def release_all(self) -> object: ...


watchers: list[Watcher] = []
# The project and branch of recent turns, by span id. They are for the local store, and so cannot go on the span.
places: OrderedDict[int, tuple[str | None, str | None]] = OrderedDict()
clients: weakref.WeakSet[Client] = weakref.WeakSet()
holders: weakref.WeakSet[Holder] = weakref.WeakSet()


def release_all() -> None:
    """Lets go of every span that has ended and is held back."""
    for holder in list(holders):
        holder.release_all()


def end_all() -> None:
    """Ends every open span as interrupted."""
    ending = list(clients)
    clients.clear()
    for client in ending:
        client.end()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=clients.clear)  # Their spans are the parent's to end.
    os.register_at_fork(after_in_child=holders.clear)
