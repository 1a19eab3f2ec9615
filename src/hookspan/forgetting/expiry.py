"""Carries out the setting `keep_days`: it forgets what has grown too old, without being asked each time."""

from __future__ import annotations

import os
import time
from pathlib import Path

from .. import _settings
from .._json import SECOND

_DAY = 86_400
# This file's time says when the work was last done. It holds the `keep_days` of then, or nothing if that was cut short.
_NOTE = "expired"
_PATIENCE = 1  # In seconds. Spans are waiting meanwhile, and there will be another chance.


def keep_days(home: Path) -> int | None:
    """How many days to keep data: the fewer of the variable's and `config.toml`'s. A mistake raises ValueError."""
    given = []
    if text := os.environ.get("HOOKSPAN_KEEP_DAYS", "").strip():
        if not text.isdecimal() or int(text) < 1:
            raise ValueError(f"HOOKSPAN_KEEP_DAYS must be a whole number of at least 1, not {text!r}.")
        given.append(int(text))
    if days := _settings.parsed(str(home)).get("keep_days"):
        given.append(days)
    return min(given, default=None)


def is_due(home: Path) -> bool:
    """Whether to expire now. That writes whole databases anew, so it is due once a day, or if the setting changed."""
    days = keep_days(home)
    if days is None:
        return False
    note = home / _NOTE
    if not note.exists() or note.read_bytes() != b"%d" % days:
        return True
    age = time.time() - note.stat().st_mtime
    return age >= _DAY or age < 0  # The clock may have been set back.


def expire(home: Path, is_by_hand: bool = False) -> None:
    """Forgets what is too old, if that is due. With `is_by_hand`, a user's command asks, so it is done at once."""
    days = keep_days(home)
    if days is None or not (is_by_hand or is_due(home)):
        return

    from ..store.database import Database
    from .erasing import Eraser
    from .scope import Request

    patience: float = _PATIENCE
    if is_by_hand:
        patience = Database.patience
    eraser = Eraser(home, patience)
    request = Request(before=max(0, time.time_ns() - days * _DAY * SECOND))
    note = home / _NOTE
    was_cut_short = note.exists() and not note.read_bytes()
    needs_compacting = was_cut_short or bool(eraser.count(request))
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    note.touch(mode=0o600)
    note.write_bytes(b"")
    eraser.erase(request)  # Even with nothing to remove, since that keeps an import from storing old turns.
    if needs_compacting:
        eraser.compact()
    note.write_bytes(b"%d" % days)
