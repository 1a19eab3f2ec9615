"""Carries out a request to forget, by taking each of hookspan's files in turn."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from .. import _settings
from ..files.ledger import Ledger
from ..store.database import Database
from ..store.schema import BACKLOG_MIGRATIONS
from ..store.spans import SpanStore
from . import in_backlog, in_ledger, in_plain_files, in_store
from .scope import Request


@dataclass(frozen=True)
class Counts:
    """How much a request removes."""

    turns: int = 0
    spans: int = 0
    backlog_entries: int = 0
    ledger_entries: int = 0
    files: int = 0
    log_lines: int = 0

    def __bool__(self) -> bool:
        return any(vars(self).values())


class Eraser:
    """Forgets in the files under `home`. `patience` is how many seconds to wait for a database that is in use."""

    def __init__(self, home: Path, patience: float = Database.patience) -> None:
        self._home = home
        self._store = SpanStore(home, patience)
        self._backlog = Database(home / "spool.db", BACKLOG_MIGRATIONS, patience)
        self._ledger = Ledger(home, patience).database

    def count(self, request: Request) -> Counts:
        """What `erase` would remove."""
        request = self._with_hooks_sessions(request)
        with self._store.database.reading() as db:
            stored = in_store.find(db, request)
        with self._backlog.reading() as db:
            waiting = in_backlog.find(db, stored.scope)
        with self._ledger.reading() as db:
            written = in_ledger.find(db, stored.scope)
        others = in_plain_files.find(self._home, stored.scope)
        return Counts(
            turns=len(stored.turns),
            spans=len(stored.spans),
            backlog_entries=waiting.count,
            ledger_entries=written.count,
            files=len(others.files),
            log_lines=len(others.log_lines),
        )

    def erase(self, request: Request) -> None:
        """Removes the data, which stays in the databases' bytes until `compact`.

        The store comes last, since it knows the most of a user's sessions. So what fails on the way can be run again.
        """
        request = self._with_hooks_sessions(request)
        with self._store.database.reading() as db:
            scope = in_store.find(db, request).scope
        with ExitStack() as held:
            has_hooks = self._backlog.path.exists() or (self._home / "spool").exists()
            if has_hooks:
                from .._locks import locked  # Like the command hooks, it is not for Windows.

                held.enter_context(locked(str(self._home / "seal")))  # A flush would write back what it has read.
            in_plain_files.erase(self._home, in_plain_files.find(self._home, scope))
            if has_hooks:
                with self._backlog.writing() as db:
                    waiting = in_backlog.find(db, scope)
                    self._bill(waiting)
                    in_backlog.erase(db, waiting)
            if self._ledger.path.exists():
                with self._ledger.writing() as db:
                    in_ledger.erase(db, in_ledger.find(db, scope))
            in_store.erase(self._store.database, request)

    def compact(self) -> None:
        """Writes each database anew, so that what was erased is no longer in its bytes."""
        for database in self._store.database, self._backlog, self._ledger:
            database.compact()

    def _with_hooks_sessions(self, request: Request) -> Request:
        """The request, with the sessions that only the command hooks' files know to be its user's.

        The hooks learn of a user only from resource attributes, and may send their turns elsewhere than to the store.
        """
        if not request.users:
            return request
        with self._backlog.reading() as db:
            sessions = {
                *in_backlog.sessions_of(db, request.users),
                *in_plain_files.sessions_of(self._home, request.users),
            }
        return replace(request, users_conversations=frozenset(sessions))

    def _bill(self, waiting: in_backlog.Found) -> None:
        """Stores the turns that were on their way to the store, so that its bill has them. They are forgotten next."""
        turns = waiting.turns["copies"]
        if waiting.turns["outbox"] and not _settings.parsed(str(self._home)).get("endpoint"):
            turns = turns + waiting.turns["outbox"]
        if turns:
            self._store.add(turns)
