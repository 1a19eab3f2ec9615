"""What a turn runs with: its model, a fingerprint of its set-up and, if the policy asks, its instructions."""

from __future__ import annotations

from .._faults import warn_once
from .._json import mapping, string
from ..agents.claude.frames import Init
from ..agents.claude.lookups import instructions_in
from ..events import Instructions, TurnConfigured
from .fingerprint import Fingerprint, system_prompt_of
from .guarding import Guarding
from .transcripts import FollowedTranscript


class Configuration:
    """Describes the set-up of each turn of one client.

    The instructions are the system prompt and the tools' definitions. The options and the `init` frame give only the
    application's own prompt and the tools' names. Those stand in until the transcript shows what was really sent.
    """

    def __init__(self, options: object = None, wants_instructions: bool = False) -> None:
        self._wants_instructions = wants_instructions
        project = str(getattr(options, "cwd", None) or ".")
        self._prompt = system_prompt_of(getattr(options, "system_prompt", None), project)
        self.fingerprint = Fingerprint(options)
        self._shape: str | None = None  # The transcript's digest of the instructions that were last read.
        self._as_sent: Instructions | None = None

    def of(self, turn_id: str, init: Init, guarding: Guarding) -> TurnConfigured:
        """The event that describes the turn which `init` opens. It also warns of MCP servers that did not start."""
        for server in init.failed_servers:
            warn_once(f"The MCP server {server!r} did not start ({init.servers[server]}), so its tools are missing.")

        instructions = None
        if self._wants_instructions:
            instructions = self._as_sent or self._as_given(init)
        model = init.model
        if model:
            model = model.removesuffix("[1m]")  # That asks for a long context, and is no part of the model's name.
        return TurnConfigured(
            id=turn_id,
            dead_matchers=guarding.dead_matchers,
            broken_guards=guarding.broken,
            model=model,
            fingerprint=self.fingerprint.of(init, guarding),
            skill=None,
            instructions=instructions,
            folder=init.cwd,
            servers=list(init.servers),
            failed_servers=init.failed_servers,
        )

    def news(self, transcript: FollowedTranscript | None) -> Instructions | None:
        """The instructions as they were really sent, once the transcript has new ones. Only newer CLIs write them."""
        if not self._wants_instructions or transcript is None:
            return None
        if not transcript.shape or transcript.shape == self._shape:
            return None
        self._shape = transcript.shape
        self._as_sent = instructions_in(transcript.path, transcript.shape)
        return self._as_sent

    def _as_given(self, init: Init) -> Instructions:
        """The application's system prompt, or what it appends to a preset, and the names of the tools."""
        tools = [{"name": name} for name in init.tools]
        text = string(self._prompt) or string(mapping(self._prompt).get("append"))
        if not text:
            return Instructions(system=[], tools=tools)
        return Instructions(system=[text], tools=tools)
