"""Reads logs that have a JSON object on each line, with its time in `timestamp`."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import BinaryIO

from .._json import MILLISECOND, Json, parse

FIRST_LOOK = 1 << 16


def time_of(line: Json) -> int | None:
    text = line.get("timestamp") or line.get("written_at")
    if not isinstance(text, str):
        return None
    try:
        seconds = datetime.fromisoformat(text.replace("Z", "+00:00")).timestamp()
    except (ValueError, OverflowError):
        return None
    return round(seconds * 1000) * MILLISECOND if 0 < seconds < 9e9 else None


def lines_since(path: str, since: int) -> Iterator[tuple[int, Json]]:
    """The lines from the time `since` on, each with its time. A log that cannot be read has none."""
    with suppress(OSError), open(path, "rb") as file:
        file.seek(skip_history(file, since))
        for line in map(parse, file):
            at = time_of(line)
            if at and at >= since:
                yield at, line


def skip_history(file: BinaryIO, since: int) -> int:
    """The start of a line shortly before `since`. A resumed session's history may be huge, so look from the end."""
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
