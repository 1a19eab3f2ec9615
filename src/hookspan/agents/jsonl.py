"""Reads logs that have a JSON object on each line, with its time in `timestamp`."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import BinaryIO

from .._json import MILLISECOND, Json, parse

FIRST_LOOK = 64 * 1024  # How many bytes of a log's end are looked at first.


def time_of(line: Json) -> int | None:
    """The time of a line or a frame in nanoseconds, to the millisecond. None if it has none that can be true."""
    text = line.get("timestamp") or line.get("written_at")
    if not isinstance(text, str):
        return None
    try:
        seconds = datetime.fromisoformat(text.replace("Z", "+00:00")).timestamp()
    except (ValueError, OverflowError):
        return None
    if not 0 < seconds < 9e9:  # A later time would not fit 64 bits.
        return None
    return round(seconds * 1000) * MILLISECOND


def lines_since(path: str, since: int) -> Iterator[tuple[int, Json]]:
    """The lines from the time `since` on, each with its time. A log that cannot be read has none."""
    with suppress(OSError), open(path, "rb") as file:
        file.seek(skip_history(file, since))
        for line in map(parse, file):
            at = time_of(line)
            if at and at >= since:
                yield at, line


def skip_history(file: BinaryIO, since: int) -> int:
    """The offset of a line shortly before the time `since`.

    A resumed session's history may be huge, so this looks from the end, twice as far back each time.
    """
    size = os.fstat(file.fileno()).st_size
    back = FIRST_LOOK
    while back < size:
        file.seek(size - back)
        file.readline()  # The rest of the line that we landed in.
        for line in file:
            at = time_of(parse(line))
            if at and at < since:
                return file.tell()
            if at:
                break
        back *= 2
    return 0
