"""One attempt to connect to the CLI, and the failed span that it leaves if it comes to nothing."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from .. import events as ev
from .._faults import contained
from .._json import mapping
from .app_code import causes_of, failure_of
from .keywords import Settings
from .options import extra_args

_CANCELLED = ev.Failure("cancelled", "Connecting was cancelled, or the application's own timeout ended it.")


@dataclass
class Attempt:
    """One attempt to connect.

    Attributes:
        started: When it began, in nanoseconds since the epoch.
        is_connected: Whether the CLI has granted the SDK's first request.
        refusal: The CLI's own word on why it will not start, which the SDK's exception may lack.
    """

    started: int = field(default_factory=lambda: time.time_ns())
    is_connected: bool = False
    refusal: str | None = None

    @contained
    def report_failure(self, error: BaseException, settings: Settings, options: object) -> None:
        """Makes the attempt's failed span. There may be no tap yet, so it opens a connection of its own for that."""
        at = time.time_ns()
        failure = _CANCELLED
        if isinstance(error, Exception):
            failure = failure_of(error)
        if self.refusal and self.refusal not in (failure.message or ""):
            failure = replace(failure, message=f"{self.refusal}\n{failure.message}")

        try:
            connection = settings.open_connection(options)
        except (AttributeError, TypeError, ValueError):
            # Options that are this wrong cannot tell the gate what to hide, so the message is left out.
            connection = settings.open_connection(None)
            failure = replace(failure, message=None)
        for file in _files_named(options, error):
            if isinstance(file, (str, os.PathLike)) and os.path.isabs(file):
                connection.gate.paths.add(os.path.dirname(file))
        connection.tracker.handle(ev.ConnectFailed(at=at, started=self.started, failure=failure))


def _files_named(options: object, error: BaseException) -> Iterator[object]:
    """What may be the path of a file that the message complains of, in a folder that the gate does not know."""
    for name in "cli_path", "settings", "mcp_servers":
        yield getattr(options, name, None)
    yield mapping(getattr(options, "system_prompt", None)).get("path")
    yield from extra_args(options).values()
    for cause in causes_of(error):
        yield getattr(cause, "filename", None)
