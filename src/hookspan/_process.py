"""Tells whether the very same process still runs, and not another that has its id."""

from __future__ import annotations

import psutil


def is_alive(pid: int, started: float) -> bool:
    try:
        process = psutil.Process(pid)
        return abs(start_of(process) - started) < 1 and process.status() != psutil.STATUS_ZOMBIE
    except psutil.AccessDenied:
        return True
    except psutil.NoSuchProcess:
        return False


def start_of(process: psutil.Process) -> float:
    # Linux counts from the boot, and moves the time of that whenever the clock is set.
    return process.create_time() - (psutil.boot_time() if psutil.LINUX else 0)


def this_process() -> tuple[int, float]:
    process = psutil.Process()
    return process.pid, start_of(process)
