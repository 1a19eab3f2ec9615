"""What the application tells the model in a run, so that a replay can tell when its replies have gone stale.

It is read from the application's options and never from the requests, which also hold the CLI's own prompt and tools.
Those change with each SDK version, folder and day.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from claude_agent_sdk import ClaudeAgentOptions

from .._json import mapping, string
from ..agents.claude.settings import fingerprint_of
from ..sdk.client import TracedClient
from ..sdk.fingerprint import Fingerprint, system_prompt_of
from ..sdk.options import settings_for
from ..sdk.patch import Claim
from ._labels import Labels

_DEFAULT_MODEL = "the CLI's default"
_TOOL_OPTIONS = ("tools", "allowed_tools", "disallowed_tools", "output_format")
_PROMPT_FLAGS = ("system-prompt", "append-system-prompt")
_TIME_OF_DAY = r"(?:[T ]\d\d:\d\d[\d:.]*)?"


@dataclass
class Setup:
    """What a run told the model. A cassette stores it, so the fields' names are part of the format.

    `model` is a name, and the rest are digests. `tools` and `subagents` have one for each name.
    """

    model: str
    system_prompt: str
    tools: dict[str, str]
    subagents: dict[str, str]

    def changes_since(self, recorded: Setup) -> Iterator[str]:
        """A sentence for each part that is not as it was recorded."""
        if self.model != recorded.model:
            yield f"The model was {recorded.model}, and is {self.model}."
        if _differ(recorded.system_prompt, self.system_prompt):
            yield "The system prompt has changed."
        if names := _changed_names(recorded.tools, self.tools):
            yield f"The tools have changed: {names}."
        if names := _changed_names(recorded.subagents, self.subagents):
            yield f"The subagents have changed: {names}."


class SetupClient(TracedClient):
    """A traced client that can say afterwards what its set-up was. Make it just before it connects."""

    def __init__(self, options: ClaudeAgentOptions, **keywords: Any) -> None:
        super().__init__(options, **keywords)
        # Now, because the agent may edit the files that these are read from.
        self._models = [_model_of(options)]
        self._prompt_flags = _prompt_flags_of(options)

    def _new_claim(self) -> Claim:
        self._claim = super()._new_claim()
        return self._claim

    async def set_model(self, model: str | None = None) -> None:
        await super().set_model(model)
        self._models.append(model or _DEFAULT_MODEL)

    def setup(self, labels: Labels) -> Setup:
        def digest(value: object) -> str:
            return _digest(labels.hide(value))

        assert self._claim.tap is not None
        fingerprint = self._claim.tap.fingerprint
        options = mapping(fingerprint.options)
        return Setup(
            model=", then ".join(self._models),
            system_prompt=digest([options.get("system_prompt"), self._prompt_flags]),
            tools={name: digest(tool) for name, tool in sorted(_tools_in(fingerprint).items())},
            subagents={name: digest(agent) for name, agent in sorted(mapping(options.get("agents")).items())},
        )


def _model_of(options: ClaudeAgentOptions) -> str:
    """The model as the application names it, since what an alias or the default stands for changes with the CLI."""
    named = [options.extra_args.get("model"), options.model, options.env.get("ANTHROPIC_MODEL")]
    for _, settings in reversed(settings_for(options, Path(options.env["CLAUDE_CONFIG_DIR"]))):
        named.append(string(mapping(settings.get("env")).get("ANTHROPIC_MODEL")))
        named.append(string(settings.get("model")))
    for name in named:
        if name:
            return name
    return _DEFAULT_MODEL


def _prompt_flags_of(options: ClaudeAgentOptions) -> dict[str, object]:
    """The text that `extra_args` gives as the system prompt or adds to it, directly or in a file."""
    texts: dict[str, object] = {}
    for flag in _PROMPT_FLAGS:
        if text := options.extra_args.get(flag):
            texts[flag] = text
        if path := options.extra_args.get(f"{flag}-file"):
            texts[flag] = system_prompt_of({"path": path}, str(options.cwd or "."))
    return texts


def _tools_in(fingerprint: Fingerprint) -> dict[str, object]:
    """The options, servers and MCP tools that decide which tools the model is offered, by name."""
    options = mapping(fingerprint.options)
    tools = {name: options[name] for name in _TOOL_OPTIONS if name in options}
    for server in mapping(options.get("mcp_servers")):
        # Only its name counts, because the command that starts a server differs from one machine to the next.
        tools[f"mcp__{server}"] = None
    for server, listed in fingerprint.listed_tools.items():
        for name, tool in mapping(listed).items():
            tools[f"mcp__{server}__{name}"] = tool
    return tools


def _digest(value: object) -> str:
    """The digest of `value`. One that holds today's date gets a second, with that date left out.

    The date may be fixed, or the application may put in each day's. One of the two still fits tomorrow either way.
    """
    text = json.dumps(value, sort_keys=True)
    now = datetime.now(timezone.utc)
    undated = re.sub(f"(?:{now.date()}|{now.astimezone().date()}){_TIME_OF_DAY}", "<today>", text)
    if undated == text:
        return fingerprint_of(text)
    return f"{fingerprint_of(text)} {fingerprint_of(undated)}"


def _differ(recorded: str, now: str) -> bool:
    """Whether two results of `_digest` have no digest in common."""
    return set(recorded.split()).isdisjoint(now.split())


def _changed_names(recorded: Mapping[str, str], now: Mapping[str, str]) -> str:
    changed = []
    for name in sorted({*recorded, *now}):
        if name not in recorded:
            changed.append(f"{name} (new)")
        elif name not in now:
            changed.append(f"{name} (gone)")
        elif _differ(recorded[name], now[name]):
            changed.append(name)
    return ", ".join(changed)
