"""The folder in which hookspan keeps its files."""

from __future__ import annotations

import os
from pathlib import Path


def home() -> Path:
    """`HOOKSPAN_HOME`, or else hookspan's folder in the system's place for a user's state. It may not exist yet."""
    if named := os.environ.get("HOOKSPAN_HOME"):
        return Path(named).expanduser().absolute()
    from platformdirs import user_state_path

    return user_state_path("hookspan", appauthor=False)
