"""Starts a backend's own program on loopback, and waits for what it does in its own time."""

import os
import socket
import subprocess
import time
from contextlib import contextmanager

import httpx


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


def eventually(read, seconds=60):
    """The first value of `read()` that is true. A server that is not up yet is asked again."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        try:
            if value := read():
                return value
        except httpx.TransportError:
            pass
        time.sleep(0.2)
    raise AssertionError(f"That did not happen within {seconds} seconds.")


@contextmanager
def serving(command, *, port, home, env=None):
    """Runs `command` with none of our variables, and gives a client for its `port`."""
    env = {"PATH": os.environ["PATH"], "HOME": str(home), **(env or {})}
    with subprocess.Popen(command, env=env, cwd=home) as server:
        try:
            with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=30) as http:
                yield http
        finally:
            server.kill()
