"""Hears of writes that the application's session store did not take.

The SDK makes up the message that says so, and it never passes the transport. At close nobody reads it at all.
"""

from __future__ import annotations

import time
from typing import Any

from .._json import string
from ..events import SessionStoreFailed
from .connection import Connection


class SessionStoreWatch:
    """Wraps the method by which one `Query` reports a failed write, and tells the tracker of each."""

    def __init__(self, query: Any, connection: Connection) -> None:
        self._query = query
        report = getattr(query, "report_mirror_error", None)
        if report is None:
            return

        def report_mirror_error(key: object, error: object, *args: Any, **kwargs: Any) -> Any:
            failed = SessionStoreFailed(
                at=time.time_ns(), message=string(error), is_in_turn=connection.turn is not None
            )
            connection.tracker.handle(failed)
            return report(key, error, *args, **kwargs)

        query.report_mirror_error = report_mirror_error

    @property
    def is_in_use(self) -> bool:
        """Whether the application gave this client a session store."""
        return hasattr(getattr(self._query, "_transcript_mirror_batcher", None), "flush")

    async def flush(self) -> None:
        """Writes what waits. The SDK does so before it passes on a result, and will then find nothing left."""
        await self._query._transcript_mirror_batcher.flush()
