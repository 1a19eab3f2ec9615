"""Asks Codex whether its user trusts our hooks. It skips those that they do not, and says nothing."""

from __future__ import annotations

import json
import subprocess
import threading
from contextlib import suppress

from ... import __version__
from ..._json import mapping, mappings, parse
from ...agents.hooks_file import MARK

_REQUESTS = (
    {"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "hookspan", "version": __version__}}},
    {"method": "initialized"},
    {"id": 2, "method": "hooks/list", "params": {}},
)


def codex_trusts() -> bool | None:
    """None if Codex could not be asked."""
    pipe, nothing = subprocess.PIPE, subprocess.DEVNULL
    with (
        suppress(OSError),
        subprocess.Popen(["codex", "app-server"], stdin=pipe, stdout=pipe, stderr=nothing) as server,
    ):
        assert server.stdin
        assert server.stdout
        watchdog = threading.Timer(15, server.terminate)
        watchdog.start()
        try:
            server.stdin.write("".join(json.dumps(request) + "\n" for request in _REQUESTS).encode())
            server.stdin.flush()
            answer = next((line for line in map(parse, server.stdout) if line.get("id") == 2), {})
        finally:
            watchdog.cancel()
            server.terminate()
        folders = mappings(mapping(answer.get("result")).get("data"))
        ours = [hook for each in folders for hook in mappings(each.get("hooks")) if MARK in str(hook.get("command"))]
        if ours:
            return all(hook.get("trustStatus") in ("trusted", "managed") and hook.get("enabled") for hook in ours)
    return None
