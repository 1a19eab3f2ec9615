"""What a turn runs with: its model, a fingerprint of its set-up and, if the policy asks, its instructions."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from .. import tools
from .._json import mapping, string
from ..agents.claude.frames import Init
from ..agents.claude.lookups import instructions_in
from ..agents.claude.settings import fingerprint_of
from ..events import Instructions, TurnConfigured
from .guarding import Guarding
from .transcripts import FollowedTranscript


class Configuration:
    def __init__(self, options: object = None, wants_instructions: bool = False) -> None:
        self._wants_instructions = wants_instructions
        self._prompt = getattr(options, "system_prompt", None)
        if path := mapping(self._prompt).get("path"):
            with suppress(OSError):
                self._prompt = Path(getattr(options, "cwd", None) or ".", path).read_text(errors="replace")
        # Not the built-in tools that `init` lists, since those also vary with the model.
        given = [getattr(options, name, None) for name in ("tools", "allowed_tools", "disallowed_tools")]
        self._tools = [sorted(map(str, each)) if isinstance(each, list) else each for each in given]
        self._shape: str | None = None
        self._as_sent: Instructions | None = None

    def of(self, turn_id: str, init: Init, guarding: Guarding) -> TurnConfigured:
        mcp_tools = sorted(filter(tools.is_mcp, init.tools))
        commands = [(hook.event, hook.matcher, hook.command) for hook in guarding.hooks]
        hooks = sorted(map(str, [*guarding.callbacks, *commands]))
        fingerprint = fingerprint_of(self._prompt, self._tools, mcp_tools, hooks, init.permission_mode)
        instructions = self._as_sent or self._as_given(init) if self._wants_instructions else None
        model = init.model and init.model.removesuffix("[1m]")
        return TurnConfigured(
            id=turn_id,
            dead_matchers=guarding.dead_matchers,
            model=model,
            fingerprint=fingerprint,
            skill=None,
            instructions=instructions,
            folder=init.cwd,
        )

    def news(self, transcript: FollowedTranscript | None) -> Instructions | None:
        """The instructions as they were really sent, once the transcript has new ones. Only newer CLIs write them."""
        if not (self._wants_instructions and transcript and transcript.shape) or transcript.shape == self._shape:
            return None
        self._shape = transcript.shape
        self._as_sent = instructions_in(transcript.path, transcript.shape)
        return self._as_sent

    def _as_given(self, init: Init) -> Instructions:
        text = string(self._prompt) or string(mapping(self._prompt).get("append"))
        return Instructions(system=[text] if text else [], tools=[{"name": name} for name in init.tools])
