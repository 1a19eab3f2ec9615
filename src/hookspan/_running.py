"""What is still running in this process. Here `configure()` meets the traced clients, which it does not know."""

from __future__ import annotations

import os
import weakref
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any, Protocol

Watcher = Callable[[Any, Mapping[str, Any]], object]  # Takes an open span, and attributes that it does not have yet.


class Client(Protocol):
    def end(self) -> object: ...


watchers: list[Watcher] = []
# The project and branch of recent turns, by span id. They are for the local store, and so cannot go on the span.
places: OrderedDict[int, tuple[str | None, str | None]] = OrderedDict()
clients: weakref.WeakSet[Client] = weakref.WeakSet()


def end_all() -> None:
    """Ends every open span as interrupted."""
    ending = list(clients)
    clients.clear()
    for client in ending:
        client.end()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=clients.clear)  # Their spans are the parent's to end.
