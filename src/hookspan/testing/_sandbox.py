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
    """A context manager that gives the agent a throwaway home and workspace, a dummy key, and `model` as its API.

    The SDK hands the binary all of `os.environ`. So while the sandbox is open, every `ANTHROPIC_*`, `CLAUDE*`,
    `OTEL_*`, `XDG_*` and proxy variable is taken out of this process. It is no security boundary: tools really run. The
    attributes are set as it opens, and the folders are deleted as it closes.

    Args:
        model: A `ScriptedModel` that is already serving, or the URL of another stand-in for the API.

    Attributes:
        root: The temporary folder that holds the others.
        home: The agent's home folder. Its settings and transcripts are in `.claude` there.
        workspace: The agent's working folder, which starts empty.
        env: The variables that point the binary at these folders and at the model.
    """

    def __init__(self, model: ScriptedModel | str) -> None:
        self._model = model

    def __enter__(self) -> Sandbox:
        if isinstance(self._model, str):
            url = self._model
        else:
            url = self._model.url
        self.root = Path(tempfile.mkdtemp(prefix="hookspan-")).resolve()
        self.home = self.root / "home"
        self.workspace = self.root / "workspace"
        temp = self.root / "tmp"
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
        """Makes the options for an agent that runs in this sandbox.

        Args:
            **overrides: Any arguments of `ClaudeAgentOptions`. An `env` is added to the sandbox's own.

        Returns:
            Options that by default work in the workspace, use the `default` permission mode and load no settings files.
        """
        from claude_agent_sdk import ClaudeAgentOptions

        # With no permission mode, some versions ask the model to classify each call.
        defaults: dict[str, Any] = {"cwd": self.workspace, "permission_mode": "default", "setting_sources": []}
        arguments = defaults | overrides
        arguments["env"] = self.env | overrides.get("env", {})
        return ClaudeAgentOptions(**arguments)


def _reaches_outside(name: str) -> bool:
    """Whether this variable could lead the binary to the user's own account, settings or backend."""
    return name.startswith(("ANTHROPIC_", "CLAUDE", "OTEL_", "XDG_")) or name.endswith("_PROXY")
