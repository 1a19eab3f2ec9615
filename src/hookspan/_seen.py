"""The files in `seen/`, where a session's first hook leaves what it found out for the later ones."""

from __future__ import annotations

import os

FOLDER = "seen"


def session_file(home: str, agent: str, session: str) -> str:
    """The path of a session's file. The locks of the session's follower have the same name, and a suffix."""
    return os.path.join(home, FOLDER, f"{agent}-{in_hex(session)}")


def in_hex(session: str) -> str:
    """A session's id as it stands in a file's name. Of a very long one, only the end."""
    return session.encode(errors="replace").hex()[-128:]


def session_of(file_name: str) -> str:
    """The session's id, from the name of a `session_file`. Raises ValueError for any other name."""
    return bytes.fromhex(file_name.partition("-")[2]).decode()
