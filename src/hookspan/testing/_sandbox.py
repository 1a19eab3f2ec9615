"""An environment in which the real binary reaches nothing but a local model."""

from __future__ import annotations

import os
import shutil
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ._model import ScriptedModel

if TYPE_CHECKING:
    from claude_agent_sdk import ClaudeAgentOptions

DUMMY_KEY = "dummy-key-for-the-scripted-model"


class Sandbox:
    """A throwaway home and workspace, a dummy key, and `model` (a `ScriptedModel` or a URL) as the API.

    The SDK hands the binary all of `os.environ`. So while the sandbox is open, every `ANTHROPIC_*`, `CLAUDE*`,
    `OTEL_*` and proxy variable is taken out of this process. It is no security boundary: tools really run.
    """

    def __init__(self, model: ScriptedModel | str) -> None:
        self._model = model

    def __enter__(self) -> Sandbox:
        url = self._model if isinstance(self._model, str) else self._model.url
        self.root = Path(tempfile.mkdtemp(prefix="hookspan-")).resolve()
        self.home, self.workspace, temp = (self.root / name for name in ("home", "workspace", "tmp"))
        for folder in (self.home, self.workspace, temp):
            folder.mkdir()
        self.env = {
            "HOME": str(self.home),
            "USERPROFILE": str(self.home),
            "TMPDIR": str(temp),
            "CLAUDE_CODE_TMPDIR": str(temp),
            "CLAUDE_CONFIG_DIR": str(self.home / ".claude"),
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": DUMMY_KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
        }
        self._hidden = {name: os.environ.pop(name) for name in list(os.environ) if _reaches_outside(name.upper())}
        return self

    def __exit__(self, *exc_info: object) -> None:
        os.environ.update(self._hidden)
        shutil.rmtree(self.root, ignore_errors=True)

    def options(self, **overrides: Any) -> ClaudeAgentOptions:
        """`ClaudeAgentOptions` for this sandbox. An `env` is added to the sandbox's own."""
        from claude_agent_sdk import ClaudeAgentOptions

        # With no permission mode, some versions ask the model to classify each call.
        defaults: dict[str, Any] = {"cwd": self.workspace, "permission_mode": "default", "setting_sources": []}
        return ClaudeAgentOptions(**defaults | overrides | {"env": self.env | overrides.get("env", {})})


def _reaches_outside(name: str) -> bool:
    return name.startswith(("ANTHROPIC_", "CLAUDE", "OTEL_", "XDG_")) or name.endswith("_PROXY")
