"""Asks Codex whether its user trusts our hooks. It skips those that they do not, and says nothing."""

from __future__ import annotations

import json
import subprocess
import threading
from contextlib import suppress

from ... import __version__
from ..._json import Json, mapping, mappings, parse
from ...agents.hooks_file import MARK

_PATIENCE_SECONDS = 15
_LIST_ID = 2
_REQUESTS = (
    {"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "hookspan", "version": __version__}}},
    {"method": "initialized"},
    {"id": _LIST_ID, "method": "hooks/list", "params": {}},
)


def codex_trusts() -> bool | None:
    """Whether Codex will run all our hooks. None if it could not be asked, or lists none of them."""
    answer: Json = {}
    with suppress(OSError):
        answer = _ask_for_hooks()
    ours = []
    for folder in mappings(mapping(answer.get("result")).get("data")):
        ours += [hook for hook in mappings(folder.get("hooks")) if MARK in str(hook.get("command"))]
    if not ours:
        return None
    return all(hook.get("trustStatus") in ("trusted", "managed") and hook.get("enabled") for hook in ours)


def _ask_for_hooks() -> Json:
    """Starts Codex's app server, and returns its answer to `hooks/list`. That is empty if none came in time."""
    command = ["codex", "app-server"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        assert server.stdin
        assert server.stdout
        watchdog = threading.Timer(_PATIENCE_SECONDS, server.terminate)
        watchdog.start()
        try:
            server.stdin.write("".join(json.dumps(request) + "\n" for request in _REQUESTS).encode())
            server.stdin.flush()
            for line in server.stdout:
                message = parse(line)
                if message.get("id") == _LIST_ID:
                    return message
        finally:
            watchdog.cancel()
            server.terminate()
    return {}
