"""Tells whether the very same process still runs, and not another that has its id."""

from __future__ import annotations

import psutil


def is_alive(pid: int, started: float) -> bool:
    """Whether the process runs whose `start_of` was `started`. One that we may not look at is taken to."""
    try:
        process = psutil.Process(pid)
        return abs(start_of(process) - started) < 1 and process.status() != psutil.STATUS_ZOMBIE
    except psutil.AccessDenied:
        return True
    except psutil.NoSuchProcess:
        return False


def start_of(process: psutil.Process) -> float:
    """When the process started, in seconds that stay the same for as long as it lives."""
    if psutil.LINUX:
        # Linux counts from the boot, and moves the time of that whenever the clock is set.
        return process.create_time() - psutil.boot_time()
    return process.create_time()


def this_process() -> tuple[int, float]:
    """What another process must give to `is_alive` to ask about this one."""
    process = psutil.Process()
    return process.pid, start_of(process)
