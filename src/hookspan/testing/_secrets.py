"""Looks for secrets in what a cassette is about to hold, with the rules that scrub spans."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..privacy import Policy
from ..privacy.scrub import Scrubber
from ..privacy.secrets import REDACTED
from ._sandbox import DUMMY_KEY

# The API makes these, and they look random. Outside a tool's input, fields of these names are its own too.
_API_ID = r"\b(?:srvtoolu|mcptoolu|toolu|msg|req)_[A-Za-z0-9_]+"
_API_FIELDS = ("id", "tool_use_id", "signature", "data", "encrypted_content", "encrypted_index")
_HARMLESS = "<allowed>"


class SecretSearch:
    """Finds the secrets in a test's prompts and replies, but for the made-up ones that are `allowed`.

    It learns the secrets in this process's environment, so make it before a sandbox hides those.
    """

    def __init__(self, allowed: Sequence[str] = ()) -> None:
        self._allowed = sorted([*allowed, DUMMY_KEY], key=len, reverse=True)
        self._scrubber = Scrubber(Policy(max_bytes=sys.maxsize))
        self.secrets = self._scrubber.secrets
        self.secrets.learn(os.environ)

    def in_prompt(self, whole: str, kept: int) -> bool:
        """Whether the first `kept` characters hold a secret, or the start of one that the cut hides from the rules."""
        start = _shared_start(self._without_allowed(whole[:kept]), self._without_allowed(whole))
        clean = self._scrubber.scrub(self._without_allowed(whole))
        return not clean.startswith(start)

    def in_answer(self, answer: Mapping[str, Any]) -> Iterator[str]:
        """The places of the secrets in a message or an error, such as `content[1].input.command, line 2`."""
        searched = self._searched(answer)
        yield from _places(searched, self._scrubber.plain(searched), "")

    def _searched(self, value: Any, is_input: bool = False) -> Any:
        """A copy of `value` without the API's own random fields and the allowed secrets."""
        if isinstance(value, Mapping):
            return {
                self._without_allowed(name): self._searched(member, is_input or name == "input")
                for name, member in value.items()
                if is_input or name not in _API_FIELDS
            }
        if isinstance(value, list):
            return [self._searched(member, is_input) for member in value]
        if isinstance(value, str):
            return self._without_allowed(value)
        if str(value) in self._allowed:  # An allowed secret may be a number.
            return None
        return value

    def _without_allowed(self, text: str) -> str:
        for allowed in self._allowed:
            text = text.replace(allowed, _HARMLESS)
        return re.sub(_API_ID, _HARMLESS, text)


def _places(value: Any, clean: Any, place: str) -> Iterator[str]:
    """Where the scrub has redacted something. A place is named by the scrubbed keys, since a key may be the secret."""
    if isinstance(value, dict) and isinstance(clean, dict):
        for (name, member), (clean_name, clean_member) in zip(value.items(), clean.items(), strict=True):
            inner = f"{place}.{clean_name}".lstrip(".")
            if name != clean_name:
                yield inner
            yield from _places(member, clean_member, inner)
    elif isinstance(value, list) and isinstance(clean, list):
        for index, (member, clean_member) in enumerate(zip(value, clean, strict=True)):
            yield from _places(member, clean_member, f"{place}[{index}]")
    elif isinstance(clean, str) and clean.count(REDACTED) > str(value).count(REDACTED):
        line = _shared_start(str(value), clean).count("\n") + 1
        yield f"{place}, line {line}"


def _shared_start(one: str, other: str) -> str:
    return os.path.commonprefix([one, other])  # noqa: RUF071 - These are texts, not paths.
