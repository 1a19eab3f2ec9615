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
_LOG_BYTES = 100_000
_written = itertools.count()


def append(home: str, record: Record) -> None:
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
    for name in sorted(os.listdir(folder)) if os.path.isdir(folder) else ():
        path = os.path.join(folder, name)
        try:
            record = _read(home, path)
        except FileNotFoundError:
            continue
        except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            set_aside(home, name, error, path=path)
            continue
        if record:
            yield path, record


def _read(home: str, path: str) -> Record | None:
    if not path.endswith(".json"):
        if time.time() - os.stat(path).st_mtime > 3600:  # A hook was killed as it wrote.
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
    why = type(cause).__name__ if isinstance(cause, Exception) else cause  # An error's text might quote the payload.
    log(home, f"An event or span could not be used ({why}), and was set aside as {target}.")


def make_folder(path: str) -> None:
    if not os.path.isdir(path):
        os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)  # The mode applies to the last part only.
        os.makedirs(path, 0o700, exist_ok=True)


def write_whole(path: str, data: bytes, like: os.stat_result | None = None) -> None:
    """A reader sees all of `data` or none. The file is private, unless it takes the owner and mode of `like`."""
    partial = f"{path}.{os.getpid()}.tmp"
    try:
        with open(partial, "wb", opener=_private) as file:
            file.write(data)
            if like:
                if (like.st_uid, like.st_gid) != os.stat(partial)[4:6]:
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
    """Hooks and their flushes have nowhere to print. `hookspan doctor` shows the last line of this."""
    make_folder(home)
    path = os.path.join(home, "hooks.log")
    mode = "w" if os.path.exists(path) and os.path.getsize(path) > _LOG_BYTES else "a"
    with open(path, mode, encoding="utf-8", errors="replace", opener=_private) as file:
        file.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {' '.join(message.split())[:500]}\n")


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
