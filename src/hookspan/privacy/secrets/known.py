"""The secrets whose values we were shown, and the scrub that masks them and all that the finders find."""

from __future__ import annotations

import binascii
import functools
import json
import re

from ..._compiled import finder_of
from . import manifests, margins, pairs, places, tokens, unnamed
from .budget import Budget
from .names import STEMS
from .printed import Printed
from .values import compiled, is_random
from .verdicts import holds_secret

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping

REDACTED = "[redacted]"
_API_ID = r"(?:toolu|msg)_01[A-Za-z0-9]{22,24}"
_SHORTEST = 8  # Shorter values, such as "true" or "admin", would blot out ordinary words.


class Secrets:
    """Masks the secrets of one agent: those whose values it was shown, and those that a text gives away.

    It calls `changed` when it learns more, so that what was scrubbed earlier is not reused.
    """

    def __init__(self, changed: Callable[[], object] = lambda: None) -> None:
        self._changed = changed
        self.longest = 0
        self.met: set[str] = set()  # Those of `known_texts` that have stood in a text.
        self._values: set[str] = set()
        self._spellings: list[str] = []
        self._words: tuple[str, ...] = ()
        self._printed = Printed()

    def learn(self, variables: Mapping[str, object], is_given: bool = False) -> None:
        """Scrubs from now on the secrets among these variables or headers.

        What `is_given` to the agent on purpose, unlike what it inherits, is also a secret just for looking like one.
        """
        for name, value in variables.items():
            if not isinstance(name, str) or not isinstance(value, str) or len(value) < _SHORTEST:
                continue
            if name.upper().endswith("_HEADERS"):
                self.learn(dict(re.findall(r"([\w-]{1,64})\s{0,4}[:=]\s{0,4}([^,\n]+)", value)), is_given=True)
            elif holds_secret(name, value) or (is_given and _looks_like_key(value)):
                self.add(value)
            elif is_given or "@" in value:
                self.learn_from(value)

    def learn_given(self, given: Iterable[tuple[Mapping[str, object], str]]) -> None:
        """Each item has named values, and a command line."""
        for variables, line in given:
            self.learn(variables, is_given=True)
            self.learn_from(line)

    def learn_from(self, text: str) -> None:
        """Scrubs from now on, wherever they stand, the secrets that can be told in `text`."""
        for start, end in _find(text, Budget()):
            self.add(text[start:end])

    def add(self, value: str) -> None:
        """Scrubs `value` from now on, in each of its spellings."""
        bare = value.strip()
        scheme, _, rest = bare.replace("%20", " ", 1).partition(" ")
        if scheme.lower() in ("bearer", "basic", "token", "apikey"):
            bare = rest
        if len(bare) < _SHORTEST or bare in self._values:
            return
        self._values.add(bare)
        if len(bare) < 16 and bare.isalpha():  # Such as "postgres", which is also part of names and other secrets.
            self._words += (bare,)
        else:
            self._spellings = sorted({*self._spellings, *_spellings(bare)}, key=len, reverse=True)
            self.longest = max(self.longest, len(self._spellings[0]))
        self._changed()

    def add_printed(self, values: Iterable[str]) -> None:
        """Secrets from a call's output. They are no part of the `digest`, since any process can learn them again."""
        if self._printed.add(values):
            self.longest = max(self.longest, *map(len, self._printed.values))
            self._changed()

    def spellings(self) -> dict[str, str]:
        """Each way to write each known secret, with what stands for it."""
        return dict.fromkeys([*self._spellings, *self._printed.values], REDACTED)

    @property
    def digest(self) -> int:
        """Tells whether two of these know the same values. It is too short to give one away."""
        return binascii.crc32("\0".join(sorted(self._values)).encode(errors="replace")) & 0xFFFF

    @property
    def known_texts(self) -> tuple[str, ...]:
        """All that is scrubbed for its value alone."""
        return (*self._spellings, *self._words)

    def scrub(self, text: str, budget: Budget | None = None) -> str:
        """`text` with each secret masked."""
        if self._printed.values:
            text = self._printed.masked(text, REDACTED)
        if len(text) < _SHORTEST:
            return text
        for spelling in self._spellings:
            if spelling in text:
                self.met.add(spelling)
                text = text.replace(spelling, REDACTED)
        pieces = []
        done = 0
        for start, end in sorted(_find(text, budget or Budget())):
            if start >= done:
                pieces += [text[done:start], REDACTED]
            done = max(done, end)
        if pieces:
            text = "".join(pieces) + text[done:]
        for word in self._words:
            if word in text:
                self.met.add(word)
                text = compiled(rf"(?:\b|(?<=\\[nrt])){word}\b").sub(REDACTED, text)
        return text


def is_api_id(text: str) -> bool:
    """Whether all of `text` is the API's id of a call or a response. Each tool call brings two new ones."""
    return compiled(_API_ID).fullmatch(text) is not None


def _find(text: str, budget: Budget) -> list[tuple[int, int]]:
    if is_api_id(text):
        return []  # It only looks random.
    if margin := margins.margin_of(text):
        found = _find_in_lines(compiled(margin).sub("", text), budget)
        return margins.with_margins(found, text, margin)
    return _find_in_lines(text, budget)


def _find_in_lines(text: str, budget: Budget) -> list[tuple[int, int]]:
    ascii_ = text.encode("ascii", "replace")  # Unlike `text.lower()`, this keeps every character in its place.
    lowered = ascii_.lower().decode()
    found = list(tokens.find(text, ascii_, budget))
    if present := _literal_finder()(lowered):
        found += places.find(text, lowered, present, budget)
        found += manifests.find(text, present, budget)
        found += pairs.find(text, lowered, present, budget)
        found += unnamed.find(text, lowered, present, budget)
    return found


@functools.cache
def _literal_finder() -> Callable[[str], set[str]]:
    return finder_of(tuple({*places.TRIGGERS, *manifests.TRIGGERS, *unnamed.TRIGGERS, *STEMS}))


def _looks_like_key(value: str) -> bool:
    """Hex is left out, since a commit's id or a trace's is as likely."""
    is_mixed = value not in (value.lower(), value.upper())
    return is_mixed and "://" not in value and not value.startswith(("/", "{")) and is_random(value)


def _spellings(value: str) -> set[str]:
    """As it is, and in JSON, a URL and base64."""
    data = value.encode(errors="replace")
    in_url = re.sub(rb"[^\w.~-]", lambda byte: b"%%%02X" % ord(byte[0]), data).decode()
    whole_groups = data[: len(data) // 3 * 3]
    in_base64 = binascii.b2a_base64(whole_groups, newline=False).decode()
    return {value, json.dumps(value)[1:-1], in_url, in_base64}
