"""With `local = true`, hands the local store its copies of the spans that go to the endpoint.

The copies wait in a queue of their own, so each side gets every span once, whichever of them is down. Storing a span
again only replaces it, so this needs no lock, and may be killed anywhere.
"""

from __future__ import annotations

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ...store.database import StoreError
from ...store.spans import SpanStore
from .. import spool
from ..delivery.backlog import UNUSABLE, Backlog, outgoing_of

# Seconds to wait for another writer of the store: while the endpoint is still to be served, and afterwards.
BRIEF_PATIENCE = 0.25
_PATIENCE = 5
_BATCH = 64


@contextmanager
def stored_around(home: str) -> Iterator[None]:
    """Stores the copies before the block that serves the endpoint, which may hang. What fails is tried again after it.

    Raises OSError if some must wait on.
    """
    backlog = Backlog(home)
    with suppress(StoreError, ValueError):
        _store_all(home, backlog, BRIEF_PATIENCE)
    yield
    try:
        _store_all(home, backlog, _PATIENCE)
    except (StoreError, ValueError) as error:
        raise OSError(f"{error} {backlog.uncopied()} spans stay in the spool for the local store.") from error


def _store_all(home: str, backlog: Backlog, patience: float) -> None:
    while batch := backlog.next_copies(_BATCH):
        _store(home, SpanStore(Path(home), patience), list(batch.values()))
        backlog.forget_copies(list(batch))


def _store(home: str, store: SpanStore, texts: list[str]) -> None:
    """A damaged span is set aside, and costs only itself."""
    try:
        store.add([outgoing_of(json.loads(text)).for_store for text in texts])
    except UNUSABLE as error:
        if len(texts) == 1:
            spool.set_aside(home, f"span-{time.time_ns()}.json", error, text=texts[0])
            return
        for text in texts:
            _store(home, store, [text])
