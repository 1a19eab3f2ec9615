"""`hookspan import`: which sessions to import, in which order, and on how many cores."""

from __future__ import annotations

import os
import signal
import threading
import time
from collections import defaultdict
from collections.abc import Generator, Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from pathlib import Path

import psutil

from ...agents import hook_format
from ...agents.history import PastSession
from ...store.imports import Imports
from ...store.spans import SpanStore
from ...store.tombstones import digest, import_key
from .job import Job, Tally

_WORTH_A_PROCESS = 8_000_000  # Bytes of log.
_MOST_WORKERS = 32  # The store takes one writer at a time, and Windows no more than 61 workers.
_LIKELY_CAUSE = "most likely by the system for lack of memory"


def own_folders() -> list[Path]:
    """The folders in which Claude Code and Codex keep their logs, as far as they exist."""
    codex = Path(hook_format("codex").home())
    folders = Path(hook_format("claude").home(), "projects"), codex / "sessions", codex / "archived_sessions"
    return [folder for folder in folders if folder.is_dir()]


def due(job: Job, sessions: list[PastSession]) -> list[PastSession]:
    """The sessions that changed since their import, were imported only in part, or lack traces that may now fit."""
    imports = Imports(SpanStore(Path(job.home)))
    stamps = imports.stamps()
    lacking_spans: set[str] = set()
    if not job.bill_only:
        lacking_spans = imports.sessions_lacking_spans()

    def is_done(session: PastSession) -> bool:
        stamp, since = stamps.get(import_key(job.name_of(session)), ("", 0))
        return stamp in job.stamps_of(session) and since <= job.since and digest(session.id) not in lacking_spans

    return [session for session in sessions if not is_done(session)]


def run(job: Job, sessions: list[PastSession]) -> Iterator[tuple[int, Tally]]:
    """Imports the sessions. Yields each tally as it comes, with the bytes of log that it stands for."""
    # One more than there are cores, since one is mostly waiting for the store.
    workers = min((os.cpu_count() or 1) + 1, _MOST_WORKERS, _size_of(sessions) // _WORTH_A_PROCESS)
    # A parent must claim its responses before its forks do.
    for is_fork in False, True:
        families = _families([session for session in sessions if session.is_fork == is_fork])
        if workers < 2:
            for family in families:
                for session in family:
                    yield session.size, job.run([session])
            continue
        unfinished = yield from _run_in_workers(job, families, workers)
        if unfinished:
            yield 0, Tally(problems=[f"A worker was killed, {_LIKELY_CAUSE}. The rest is imported one at a time."])
            yield from _run_one_at_a_time(job, [session for family in unfinished for session in family])


def _run_in_workers(
    job: Job, families: list[list[PastSession]], workers: int
) -> Generator[tuple[int, Tally], None, list[list[PastSession]]]:
    """Imports each family in a worker. A worker that is killed ends them all, and this returns the families left."""
    if not families:
        return []
    unfinished = dict(enumerate(families))
    pool = ProcessPoolExecutor(min(workers, len(families)), initializer=_start_worker, initargs=(os.getpid(),))
    try:
        with suppress(BrokenProcessPool):
            numbers = {pool.submit(job.run, family): number for number, family in enumerate(families)}
            for done in as_completed(numbers):
                if not isinstance(done.exception(), BrokenProcessPool):
                    yield _size_of(unfinished.pop(numbers[done])), done.result()
    finally:
        pool.shutdown(cancel_futures=True)
    return list(unfinished.values())


def _run_one_at_a_time(job: Job, sessions: list[PastSession]) -> Iterator[tuple[int, Tally]]:
    """A lone worker has all the memory. If it is killed too, we know which session it had, and go on without that."""
    unfinished = [[session] for session in sessions]
    while True:
        unfinished = yield from _run_in_workers(job, unfinished, workers=1)
        if not unfinished:
            return
        (session,) = unfinished.pop(0)
        problem = f"{session.main} was skipped: its worker was killed, {_LIKELY_CAUSE}."
        yield session.size, Tally(problems=[problem], killed=1)


def _size_of(sessions: list[PastSession]) -> int:
    return sum(session.size for session in sessions)


def _families(sessions: list[PastSession]) -> list[list[PastSession]]:
    """Groups the sessions that open with the same response, each parent first.

    One worker takes a whole family, so that the parent claims its responses before its copies do. Where nothing else
    tells, the shorter is taken for the parent.
    """
    families = defaultdict(list)
    for session in sorted(sessions, key=lambda session: (session.began, session.size)):
        families[session.first_response or session.id].append(session)
    return list(families.values())


def _start_worker(parent: int) -> None:
    """A worker ends at once on Ctrl-C, or if the import is killed. The next import goes on from what it had stored."""

    def watch() -> None:
        while os.getppid() == started_by and psutil.pid_exists(parent):
            time.sleep(0.2)
        os._exit(1)

    started_by = os.getppid()
    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:  # As it is in a background job.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=watch, daemon=True).start()
