"""The folder that hooks append to. Each event is a file of its own, so that writers need no lock."""

from __future__ import annotations

import itertools
import json
import os
import time

from .record import FORMAT, Record, record_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

MOST_EVENTS = 20_000  # Every flush empties the folder, so only a flush that cannot run lets it fill.
_LOG_BYTES = 100_000  # Past this, `hooks.log` begins anew.
_ABANDONED_AFTER_SECONDS = 3600
_written = itertools.count()


def append(home: str, record: Record) -> None:
    """Writes a record to the spool. Raises OSError if that is full."""
    folder = os.path.join(home, "spool")
    make_folder(folder)
    # A folder's size is at least the number of its entries, and much quicker to learn.
    if os.stat(folder).st_size >= MOST_EVENTS and len(os.listdir(folder)) >= MOST_EVENTS:
        raise OSError(f"{folder} holds {MOST_EVENTS} events, so new ones are dropped. Run `hookspan flush`.")
    # Names give the order. opencode's times are whole milliseconds, so its error and its idle can have the same one.
    name = f"{record.event.at:020}-{time.time_ns():020}-{next(_written):06}-{os.urandom(8).hex()}.json"
    write_whole(os.path.join(folder, name), json.dumps(record.as_json()).encode())


def waiting(home: str) -> Iterator[tuple[str, Record]]:
    """Each event's file, oldest first, with its record. Newer formats are passed over, and damaged files set aside."""
    folder = os.path.join(home, "spool")
    if not os.path.isdir(folder):
        return
    for name in sorted(os.listdir(folder)):
        path = os.path.join(folder, name)
        try:
            record = _read(home, path)
        except FileNotFoundError:  # Another process has taken it in.
            continue
        except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            set_aside(home, name, error, path=path)
            continue
        if record:
            yield path, record


def _read(home: str, path: str) -> Record | None:
    """The record in a file. None if the file is still being written, or has a newer format."""
    if not path.endswith(".json"):
        if time.time() - os.stat(path).st_mtime > _ABANDONED_AFTER_SECONDS:  # A hook was killed as it wrote.
            os.unlink(path)
        return None
    with open(path, "rb") as file:
        stored = json.loads(file.read())
    if stored["format"] > FORMAT:
        log(home, f"{path} has format {stored['format']}. It was left as it is; upgrade hookspan.")
        return None
    return record_of(stored)


def set_aside(home: str, name: str, cause: object, path: str | None = None, text: str = "") -> None:
    """Keeps the file at `path`, or else `text`, where it holds nothing up, and reports it."""
    target = os.path.join(home, "set-aside", name)
    make_folder(os.path.dirname(target))
    try:
        if path:
            os.replace(path, target)
        else:
            write_whole(target, text.encode())
    except FileNotFoundError:  # Another process was quicker.
        return
    if isinstance(cause, Exception):
        cause = type(cause).__name__  # Its text might quote the payload.
    log(home, f"An event or span could not be used ({cause}), and was set aside as {target}.")


def make_folder(path: str) -> None:
    """Makes a folder and its parent, for this user alone."""
    if not os.path.isdir(path):
        os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)  # The mode applies to the last part only.
        os.makedirs(path, 0o700, exist_ok=True)


def write_whole(path: str, data: bytes, like: os.stat_result | None = None) -> None:
    """Writes a file so that a reader sees all of `data` or none.

    The file is private, unless it takes the owner and the mode of `like`. It is then one of the user's own, and is
    synced to disk too.
    """
    partial = f"{path}.{os.getpid()}.tmp"
    try:
        with open(partial, "wb", opener=_private) as file:
            file.write(data)
            if like:
                made = os.stat(partial)
                if (made.st_uid, made.st_gid) != (like.st_uid, like.st_gid):
                    os.chown(partial, like.st_uid, like.st_gid)
                os.chmod(partial, like.st_mode & 0o7777)
                file.flush()
                os.fsync(file.fileno())
        os.replace(partial, path)
    except OSError:
        if os.path.exists(partial):
            os.unlink(partial)
        raise


def log(home: str, message: str) -> None:
    """Adds a line to `hooks.log`, since hooks and flushes have nowhere to print. `hookspan doctor` shows the last."""
    make_folder(home)
    path = os.path.join(home, "hooks.log")
    one_line = " ".join(message.split())[:500]
    mode = "a"
    if os.path.exists(path) and os.path.getsize(path) > _LOG_BYTES:
        mode = "w"
    with open(path, mode, encoding="utf-8", errors="replace", opener=_private) as file:
        file.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {one_line}\n")


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
