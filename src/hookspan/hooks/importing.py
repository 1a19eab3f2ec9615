"""`hookspan import`: which sessions to import, in which order, and on how many cores."""

from __future__ import annotations

import os
import signal
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

import psutil

from ..agents import hook_format
from ..agents.history import PastSession
from ..store.imports import Imports
from ..store.spans import SpanStore
from ..store.tombstones import import_key
from .past import Job, Outcome, stamp_of

_WORTH_A_PROCESS = 8_000_000  # Bytes of log.
_MOST_WORKERS = 32  # The store takes one writer at a time, and Windows no more than 61 workers.


def own_folders() -> list[Path]:
    codex = Path(hook_format("codex").home())
    folders = Path(hook_format("claude").home(), "projects"), codex / "sessions", codex / "archived_sessions"
    return [folder for folder in folders if folder.is_dir()]


def due(job: Job, sessions: list[PastSession]) -> list[PastSession]:
    """Those that have changed since they were imported, or were imported only in part."""
    stamps = Imports(SpanStore(Path(job.home))).stamps()

    def is_done(session: PastSession) -> bool:
        stamp, since = stamps.get(import_key(job.name_of(session)), ("", 0))
        return stamp == stamp_of(session) and since <= job.since

    return [session for session in sessions if not is_done(session)]


def run(job: Job, sessions: list[PastSession]) -> Iterator[tuple[int, Outcome]]:
    """Gives each outcome with the bytes that it stands for."""
    # One more than there are cores, since one is mostly waiting for the store.
    workers = min(
        (os.cpu_count() or 1) + 1, _MOST_WORKERS, sum(session.size for session in sessions) // _WORTH_A_PROCESS
    )
    # A parent must claim its responses before its forks do.
    for is_fork in False, True:
        families = _families([session for session in sessions if session.is_fork == is_fork])
        if workers < 2 or not families:
            yield from ((session.size, job.run([session])) for family in families for session in family)
            continue
        pool = ProcessPoolExecutor(workers, initializer=_start_worker, initargs=(os.getpid(),))
        try:
            sizes = {pool.submit(job.run, family): sum(each.size for each in family) for family in families}
            yield from ((sizes[done], done.result()) for done in as_completed(sizes))
        finally:
            pool.shutdown(cancel_futures=True)


def _families(sessions: list[PastSession]) -> list[list[PastSession]]:
    """Sessions that open with the same response. Where nothing else tells, the shorter is taken for the parent."""
    families = defaultdict(list)
    for session in sorted(sessions, key=lambda session: (session.began, session.size)):
        families[session.first_response or session.id].append(session)
    return list(families.values())


def _start_worker(parent: int) -> None:
    """On Ctrl-C a worker finishes its session. If the import is killed, it must not wait on for more."""

    def watch() -> None:
        while os.getppid() == started_by and psutil.pid_exists(parent):
            time.sleep(0.2)
        os._exit(1)

    started_by = os.getppid()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
