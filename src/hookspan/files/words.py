"""Reduces a file to the words that no formatter would change, so that `reflow` can follow a line through one.

Each word is kept as a hash of two bytes. The ledger stores those, so a change here makes old versions look different.

A formatter moves words between lines, and changes what lies between them: spacing, the kind of quotes, trailing commas,
semicolons, and parentheses that only group. So those are left out, or all look alike. This knows no language, and errs
toward calling a change formatting only where it is punctuation of those kinds.
"""

from __future__ import annotations

import functools
import re
import zlib
from dataclasses import dataclass

WORD_BYTES = 2

# The named groups are what formatters respell:
#   number   `1.50`, `.5` or `0XFF`, whose zeros and case come and go
#   colour   the digits of `#FFF`, whose case does
#   filler   Python's `u` before a string, JSX's `{" "}`, and the length of a rule in a Markdown table
#   key      an object's key in quotes, which it may lose
#   seam     where a string goes on in the next line's, and the two may be made one
#   quote    any kind of quotes, with their escapes
#   nothing  a semicolon, a backslash that continues a line, or a trailing comma
_WORD = re.compile(
    rb"""
      (?<![\w.])(?P<number>\d[\d_]{0,40}\.(?:\d{1,40}|(?![A-Za-z_.]))|\.\d{1,40}|0[xXbBoO]\w{1,64})
    | (?<=\#)(?P<colour>[0-9A-Fa-f]{3,8}\b)
    | (?P<filler>[uU](?=['"])|\{['"][ ]['"]\}|(?<=[|: ]-)-{1,400}(?=[ :]{0,2}\|))
    | [\w\x80-\xff]+
    | (?<![\w'"])['"](?P<key>\w{1,100})['"](?=\s{0,80}:)
    | (?P<seam>(?<!['"])['"][ ]{0,8}\r?\n[ \t]{0,200}[fbr]{0,2}['"](?!['"]))
    | (?P<quote>(?:\\{0,8}['"])+)
    | (?P<nothing>;|\\(?=\r?\n)|,(?=\s{0,400}(?:(?:\#|//)[^\n]{0,400}\s{1,400})?(?:[)\]}>=]|\Z)))
    | [^ \t\r\f\v]
    """,
    re.VERBOSE,
)
_KEYWORDS = frozenset(
    b"and assert async await case del elif else except for from if import in is not of or raise return throw "
    b"typeof while with yield".split()
)
# Parentheses are needed around a loose operator that stands next to a tight one, and no formatter touches those.
_TIGHTNESS = {b"or": 1, b"|": 1, b"and": 2, b"&": 2, b"not": 3, b"+": 4, b"-": 4, b"*": 5, b"/": 5, b"%": 5, b"!": 6}


@dataclass(slots=True)
class _Group:
    """A pair of parentheses."""

    line: int  # Where it opens.
    offset: int  # Within that line's hashes.
    before: bytes  # The word before it.
    is_call: bool  # Those of a call always count. Others count only if they are needed.
    loosest: int = 9  # The tightness of the loosest operator directly inside it. This is above that of any.


class _Hashes:
    """Collects the hashes of a file's words, and leaves out the parentheses that a formatter may add or drop."""

    def __init__(self) -> None:
        self.lines = [bytearray()]
        self._open: list[_Group] = []
        self._just_closed: _Group | None = None  # Only the next word can tell whether it is needed.
        self._last = b""
        self._last_but_one = b""

    def add(self, word: bytes) -> None:
        if word == b"|" and self._last in (b"=", b":"):
            return  # A wrapped union type gains such a bar.
        if self._just_closed:
            self.settle_group(next_word=word)

        if word == b"(":
            self._open_group()
        elif word == b")" and self._open:
            self._close_group()
        else:
            self.lines[-1] += _hash(word)
            if self._open and word in _TIGHTNESS:
                group = self._open[-1]
                group.loosest = min(group.loosest, _TIGHTNESS[word])
        self._last_but_one = self._last
        self._last = word

    def settle_group(self, next_word: bytes) -> None:
        """If the group that has just closed is needed, its opening parenthesis becomes a word after all."""
        group = self._just_closed
        self._just_closed = None
        if group is None:
            return
        tightest_beside = max(_TIGHTNESS.get(group.before, 0), _TIGHTNESS.get(next_word, 0))
        if tightest_beside > group.loosest:
            self.lines[group.line][group.offset : group.offset] = _hash(b"(")

    def _open_group(self) -> None:
        end = self._last[-1:]
        follows_name = (end.isalnum() or end == b"_") and self._last not in _KEYWORDS
        # After `class A` and `new A`, empty parentheses come and go.
        is_call = follows_name and self._last_but_one not in (b"class", b"new")
        group = _Group(line=len(self.lines) - 1, offset=len(self.lines[-1]), before=self._last, is_call=is_call)
        self._open.append(group)
        if is_call:
            self.lines[-1] += _hash(b"(")

    def _close_group(self) -> None:
        group = self._open.pop()
        if group.is_call:
            self.lines[-1] += _hash(b")")
        else:
            self._just_closed = group


def words_of(data: bytes) -> list[bytes]:
    """For each line of a file, its words' hashes end to end."""
    hashes = _Hashes()
    for found in _WORD.finditer(data):
        word = _plain_spelling(found)
        if word == b"\n":
            hashes.lines.append(bytearray())
        elif word:
            hashes.add(word)
    hashes.settle_group(next_word=b"")
    return list(map(bytes, hashes.lines))


def _plain_spelling(found: re.Match[bytes]) -> bytes:
    """The one spelling that stands for all that a formatter may make of a word. It is empty if the word may go."""
    word = found[0]
    match found.lastgroup:
        case None:
            return word
        case "number" if b"." in word:
            return b"0" + word.lower().strip(b"0")
        case "number" | "colour":
            return word.lower()
        case "key":
            return found["key"]
        case "quote":
            return b'"'
        case "seam":
            return b"\n"
        case _:
            return b""


@functools.lru_cache(maxsize=1 << 14)
def _hash(word: bytes) -> bytes:
    return zlib.crc32(word).to_bytes(4, "big")[:WORD_BYTES]
