"""`--since`, `--until` and `--before`."""

from __future__ import annotations

import re
import time
from datetime import datetime, timedelta
from typing import Annotated

import typer

_HELP = "a date (2026-03-01), a time (2026-03-01T12:00), or an age (7d, 12h, 30m)."
_UNITS = {"m": 60, "h": 3600, "d": 86_400, "w": 604_800}

Since = Annotated[str | None, typer.Option("--since", metavar="WHEN", help=f"From {_HELP}")]
Until = Annotated[str | None, typer.Option("--until", metavar="WHEN", help=f"Up to and including {_HELP}")]
Before = Annotated[str | None, typer.Option("--before", metavar="WHEN", help=f"All that began before {_HELP}")]


def moment_of(text: str | None, end_of_day: bool = False) -> int | None:
    """The moment that a user typed, in nanoseconds since the epoch. With no zone, a time is local.

    With `end_of_day`, a bare date stands for the end of that day. Raises ValueError if the text cannot be read.
    """
    if text is None:
        return None
    text = text.strip()
    if age := re.fullmatch(r"(\d{1,4}) ?([mhdw])", text):
        return time.time_ns() - int(age[1]) * _UNITS[age[2]] * 10**9
    days_ago = {"today": 0, "yesterday": 1}.get(text.lower())
    if days_ago is not None:
        text = f"{datetime.now() - timedelta(days_ago):%Y-%m-%d}"
    text = re.sub(r"\A(\d{4})(\d\d)(\d\d)\Z", r"\1-\2-\3", text)
    try:
        moment = datetime.fromisoformat(text.replace("Z", "+00:00"))
        if moment.year > 2300:
            moment = moment.replace(year=2300, day=1)  # Past any time that can be stored.
        is_bare_date = len(text) == len("2026-03-01")
        if end_of_day and is_bare_date:
            moment += timedelta(days=1)
        return max(0, min(int(moment.timestamp() * 1e6) * 1000, 2**63 - 1))
    except (ValueError, OverflowError):
        raise ValueError(f"{text!r} is not {_HELP}") from None
