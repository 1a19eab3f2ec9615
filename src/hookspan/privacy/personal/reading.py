"""A text as a person would read it, so that one rule finds a value in JSON, in a URL and in coloured output."""

from __future__ import annotations

import bisect

from ..pseudonyms import PSEUDONYM
from ..secrets.values import compiled

_ESCAPE_CHARACTER = r"(?:\x1b|\\{1,4}(?:u001[bB]|x1[bB]|033))"
_DISGUISES = (
    r"(?=[\x1b\\%&<\xa0\xad\u2007-\u2015\u202f\u2212\uff0b-\uff20])(?:"  # Passes quickly over all else.
    rf"(?P<unseen>{_ESCAPE_CHARACTER}\[[0-9;]{{0,32}}[mK]|[\xad\u200b-\u200f])"
    r"|\\{1,4}u(?P<in_json>[0-9a-fA-F]{4})"
    r"|\\{1,8}(?P<escaped>[nrt\"'/])"
    r"|%(?:25)?(?P<in_url>0[9AD]|2[0-9A-F]|3[A-F]|40|[57][B-D])"
    r"|(?P<letter_in_url>(?:%[CD][0-9A-F]|%E[0-9A-F]%[89AB][0-9A-F])%[89AB][0-9A-F])"
    r"|&#(?P<in_html>[0-9]{2,3});"
    r"|(?P<space>&nbsp;|[\xa0\u2007-\u200a\u202f])"
    r"|(?P<dash>[\u2010-\u2015\u2212])"
    r"|(?P<wide>[\uff0b-\uff20])"
    rf"|(?P<pseudonym>{PSEUDONYM}))"
)
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t"}
_WIDE_TO_ASCII = 0xFEE0


class Found:
    """A stretch of a reading's text. `value` is the spelling that all spellings of it share."""

    def __init__(self, start: int, end: int, value: str = "") -> None:
        self.start = start
        self.end = end
        self.value = value


class Reading:
    """A text without its *disguises*: escapes, colour codes and look-alike characters. `text` is what is left."""

    def __init__(self, original: str) -> None:
        # Where each undone disguise ends, here and in the original. The text between two of them is the same in both.
        self._ends = [0]
        self._original_ends = [0]
        self._unseen: dict[int, int] = {}  # Where a run of colour codes starts in the original, by its place here.
        pieces = []
        if _may_have_disguises(original):
            for match in compiled(f"(?i){_DISGUISES}").finditer(original):
                before = original[self._original_ends[-1] : match.start()]
                plain = _undone(str(match.lastgroup), match[match.lastgroup or 0])
                pieces += [before, plain]
                self._ends.append(self._ends[-1] + len(before) + len(plain))
                self._original_ends.append(match.end())
                if not plain:
                    self._unseen.setdefault(self._ends[-1], match.start())
        self.text = "".join(pieces) + original[self._original_ends[-1] :]

    def in_original(self, found: Found) -> tuple[int, int]:
        """Where a find starts and ends in the original. Colour codes around it are left outside."""
        return self._place(found.start), self._unseen.get(found.end) or self._place(found.end)

    def _place(self, position: int) -> int:
        last = bisect.bisect_right(self._ends, position) - 1
        return self._original_ends[last] + position - self._ends[last]


def _may_have_disguises(text: str) -> bool:
    return not text.isascii() or any(sign in text for sign in "\x1b\\%&<")


def _undone(kind: str, disguise: str) -> str:
    """What a disguise stands for. `kind` is the name of its group in `_DISGUISES`."""
    if kind == "unseen":
        return ""
    if kind == "in_json":
        return Reading(chr(int(disguise, 16))).text  # It may in turn be a space or a dash.
    if kind == "escaped":
        return _ESCAPED.get(disguise, disguise)
    if kind == "in_url":
        return chr(int(disguise, 16))
    if kind == "letter_in_url":
        return Reading(bytes.fromhex(disguise.replace("%", "")).decode(errors="replace")).text
    if kind == "in_html":
        return chr(int(disguise))
    if kind == "wide":
        return chr(ord(disguise) - _WIDE_TO_ASCII)
    # A pseudonym can be all digits, and must not be taken for a number when its text is gated again.
    return {"space": " ", "dash": "-", "pseudonym": "\0"}[kind]
