"""SQLite files that are private, versioned, shared between processes, and never written over."""

from __future__ import annotations

import random
import sqlite3
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from .._home import home as home
from .forks import connections

T = TypeVar("T")

_APPLICATION_ID = 0x686B7370  # "hksp"
STEP_SECONDS = 0.25  # How long a writer with much to do keeps the lock at a time.
_LONGEST_NAP = 0.03  # Seconds between two tries for the lock.
_jitter = random.SystemRandom()  # Forked workers would all draw the same numbers from a seeded generator.

Step = str | Callable[[sqlite3.Connection], None]  # Of a migration: a statement, or a function where SQL will not do.


class StoreError(Exception):
    """Its message names the file, the cause and what to do."""


class StoreBusyError(StoreError):
    """Another process has kept the file locked for longer than we were to wait. A later try may well succeed."""


def used_bytes(db: sqlite3.Connection) -> int:
    pragmas = "pragma_page_count, pragma_freelist_count, pragma_page_size"
    return int(db.execute(f"SELECT (page_count - freelist_count) * page_size FROM {pragmas}").fetchone()[0])


def let_others_write() -> None:
    """Goes between two steps. SQLite keeps no queue, so we would have the lock again before a waiting writer woke."""
    time.sleep(_LONGEST_NAP)


def _is_busy(error: Exception) -> bool:
    return "database is locked" in str(error)  # Python has the error's code only from 3.11 on.


@dataclass
class Database:
    """One SQLite file, with the migrations that bring it up to date.

    `migrations[n]` holds the steps that take the file from format n to n + 1. Released ones never change.
    """

    path: Path
    migrations: Sequence[Sequence[Step]]
    patience: float = 30  # Seconds to wait for another writer.
    _reuses_connections: bool = field(default=False, init=False)
    _idle: list[sqlite3.Connection] = field(default_factory=list, init=False)

    @contextmanager
    def reusing_connections(self) -> Iterator[None]:
        """Spares many small queries a new connection each, which has to read the whole schema first.

        It is for one thread, which must not fork meanwhile. No lock is held between two queries.
        """
        self._reuses_connections = True
        try:
            yield
        finally:
            self._reuses_connections = False
            while self._idle:
                self._idle.pop().close()

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """One transaction. The file is created, or brought up to date, if need be."""
        with self._explaining():
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not self.path.exists():  # Closing a file that this process has open in SQLite would drop its locks.
                self.path.touch(mode=0o600)
            with self._locked() as connection:
                self._migrate(connection)
                yield connection
                connection.execute("COMMIT")

    def write_in_steps(self, items: Iterable[T], write: Callable[[sqlite3.Connection, T], object]) -> None:
        """Calls `write` for each item, in as many short transactions as that takes, and lets other writers in between.

        An item is written whole or not at all.
        """
        left = deque(items)
        while left:
            with self.writing() as db:
                step_ends = time.monotonic() + STEP_SECONDS
                write(db, left.popleft())
                while left and time.monotonic() < step_ends:
                    write(db, left.popleft())
            if left:
                let_others_write()

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection | None]:
        """A connection to the file in its newest format, or None if nothing has been stored yet."""
        with self._explaining():
            if not self.path.exists():
                yield None
                return
            with self._connect() as connection:
                version = self._version(connection)
                if version == 0:
                    yield None
                    return
                if version < len(self.migrations):
                    with self.writing():  # That migrates it.
                        pass
                yield connection

    def check(self) -> None:
        """Raises StoreError unless the whole file can be read, and written to."""
        with self.writing() as db:
            (verdict,) = db.execute("PRAGMA quick_check(1)").fetchone()
            if verdict != "ok":
                raise sqlite3.DatabaseError(verdict)
            db.execute(f"PRAGMA user_version = {len(self.migrations)}")

    def compact(self) -> None:
        """Writes the file anew. Until then, what was deleted is still in its free pages and in the gaps of the rest."""
        if not self.path.exists():
            return
        with self._explaining(), self._connect() as connection:
            self._version(connection)
            connection.execute("VACUUM")
            # We keep no write-ahead log, but a tool that opens the file may have turned one on.
            is_blocked, _, _ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
            if is_blocked:
                raise sqlite3.OperationalError("another process is reading it")

    def _migrate(self, connection: sqlite3.Connection) -> None:
        version = self._version(connection)
        if version == len(self.migrations):
            return
        for migration in self.migrations[version:]:
            for step in migration:
                if isinstance(step, str):
                    connection.execute(step)
                else:
                    step(connection)
        connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        connection.execute(f"PRAGMA user_version = {len(self.migrations)}")

    @contextmanager
    def _locked(self) -> Iterator[sqlite3.Connection]:
        """A connection that has the write lock.

        SQLite could do the waiting, but a fork would then have to wait with it. It also tries less and less often, and
        so serves last whoever came first.
        """
        give_up_at = time.monotonic() + self.patience
        while True:
            with self._connect() as connection:
                connection.execute("PRAGMA busy_timeout = 0")
                try:
                    connection.execute("BEGIN IMMEDIATE")
                except sqlite3.OperationalError as error:
                    if not _is_busy(error) or time.monotonic() >= give_up_at:
                        raise
                else:
                    # A commit waits for readers.
                    connection.execute(f"PRAGMA busy_timeout = {self.patience * 1000:.0f}")
                    yield connection
                    return
            time.sleep(_jitter.uniform(_LONGEST_NAP / 2, _LONGEST_NAP))

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        if sqlite3.sqlite_version_info < (3, 35):
            raise StoreError(f"{self.path} needs SQLite 3.35 or newer, and this Python has {sqlite3.sqlite_version}.")
        with connections.one_open():
            if self._idle:
                connection = self._idle.pop()
            else:
                connection = sqlite3.connect(self.path, timeout=self.patience, isolation_level=None)
            try:
                yield connection
            except BaseException:
                connection.close()  # This undoes a transaction that was left open.
                raise
            if self._reuses_connections:
                self._idle.append(connection)
            else:
                connection.close()

    def _version(self, connection: sqlite3.Connection) -> int:
        """The file's format, which is 0 if it is new. Raises StoreError if it is another program's, or too new."""
        version, application, tables = connection.execute(
            "SELECT user_version, application_id, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_user_version, pragma_application_id"
        ).fetchone()
        # SQLite takes a file of one byte for an empty database.
        if application != _APPLICATION_ID and (version or application or tables or self.path.stat().st_size == 1):
            raise StoreError(f"{self.path} is not a file of hookspan's. It was left as it is; move it away.")
        if version > len(self.migrations):
            raise StoreError(
                f"{self.path} has format {version}, and this hookspan reads up to {len(self.migrations)}. "
                "It was left as it is; upgrade hookspan."
            )
        return int(version)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        """Turns SQLite's and the system's errors into a StoreError that says what to do."""
        try:
            yield
        except (sqlite3.OperationalError, OSError) as error:
            if _is_busy(error):
                raise StoreBusyError(f"{self.path} cannot be used: {error}. What it holds is unchanged.") from error
            advice = ""
            if "disk" in str(error):
                advice = " Is the disk full?"
            raise StoreError(f"{self.path} cannot be used: {error}.{advice} What it holds is unchanged.") from error
        except sqlite3.DatabaseError as error:
            raise StoreError(f"{self.path} is corrupt: {error}. It was left as it is; move it away.") from error
